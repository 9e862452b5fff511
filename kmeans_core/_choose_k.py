"""choose_k: grow the clustering one centre at a time, score each k, and finish the best."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from ._backend import kernels
from ._criteria import CRITERIA, count_rows
from ._engine import LocalEngine
from ._fit import draw_sample, fit, warn
from ._input import read_data
from ._options import N_CLUSTERS, Options, ParameterError, RandomDraws, one_of
from ._result import Clustering
from ._scan import Scan

DEFAULT_MAX_K = 128
_CRITERION = one_of(*CRITERIA)


@dataclass(frozen=True, eq=False)
class Choice:
    """The k with the highest score, the score of every k tried, and that k's clustering."""

    k: int
    scores: dict[int, float] = field(repr=False)
    criterion: str
    clustering: Clustering = field(repr=False)


def choose_k(
    X: Any,
    *,
    min_k: int = 1,
    max_k: int | None = None,
    criterion: str = "elbow",
    sample_weight: Any = None,
    **options: Any,
) -> Choice:
    """Find the number of clusters in X.

    Every k from `min_k` to `max_k` is scored; by default up to 128, or half the rows. A warning
    says when the best k may lie beyond that. `criterion` is "elbow", which answers 1 where it
    finds no groups, or "silhouette" (of at most 2,000 rows) or "calinski_harabasz", which start
    at 2.

    The options are those of `kmeans`, but for `init` and `n_init`. `metric`, `p`, `max_samples`,
    `verbose` and `n_threads` also apply to the search; the others only to the last fit.
    """
    parsed = Options.parse(options)
    min_k = N_CLUSTERS.check("min_k", min_k)
    max_k = N_CLUSTERS.or_else(None).check("max_k", max_k)
    _check(min_k, max_k, criterion, parsed)
    data = read_data(X, parsed, sample_weight)
    try:
        with RandomDraws(parsed.random_state) as random:
            sample = draw_sample(data, min_k, parsed, random)
            # Under cosine a zero row costs the same at every k, which would skew ratios of costs.
            sample = replace(sample, weights=sample.training_weights())
            engine = LocalEngine(sample, max_k or 64, parsed)
            judge = CRITERIA[criterion](engine, random)
            n, least = count_rows(engine), max(min_k, judge.least_k)
            most = max_k or max(min(DEFAULT_MAX_K, n // 2), least)
            most = min(most, n - judge.least_k + 1)
            k, scores, centers = Scan(engine, judge, range(least, most + 1), parsed).run()
            del engine, sample
    except kernels.CostError as error:
        raise data.explain(error) from None
    if least < most < n // 2 and not judge.is_exact and (k == most or judge.wants_more(most)):
        warn(f"The best k may lie beyond {most}, the edge of the search. Raise max_k.", UserWarning)
    finishing = replace(parsed, init=centers, n_init=1)
    return Choice(k, scores, criterion, fit(data, k, finishing))


def _check(min_k: int, max_k: int | None, criterion: str, options: Options) -> None:
    _CRITERION.check("criterion", criterion)
    least = max(min_k, CRITERIA[criterion].least_k)
    if max_k is not None and max_k < least:
        raise ParameterError(f"max_k={max_k} is below {least}, the least k for this search.")
    if max_k is None and min_k >= DEFAULT_MAX_K:
        raise ParameterError(f"min_k={min_k} needs a max_k: the default is {DEFAULT_MAX_K}.")
    default_init = isinstance(options.init, str) and options.init == "k-means++"
    if not default_init or options.n_init not in ("auto", 1):
        raise ParameterError("choose_k grows each k from the last, so it takes no init or n_init.")
    if criterion == "calinski_harabasz" and options.power != 2:
        raise ParameterError(
            f"criterion='calinski_harabasz' compares variances, so it needs the euclidean or "
            f"cosine metric, not {options.metric!r}."
        )
