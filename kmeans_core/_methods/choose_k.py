"""choose_k: grow the clustering one centre at a time, score each k, and finish the best."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from .._core.data import read_data
from .._core.engine import LocalEngine
from .._core.reporting import warn
from .._core.results import Clustering
from .._data.draws import RandomDraws
from .._data.metrics import metric_of
from .._data.options import Options, refuse
from .._data.rules import N_CLUSTERS, ParameterError, one_of
from .criteria import CRITERIA, count_rows
from .fit import draw_sample, fit
from .scan import Scan

DEFAULT_MAX_K = 128
_CRITERION = one_of(*CRITERIA)


@dataclass(frozen=True, eq=False)
class Choice:
    """The k with the highest score, the score of every k tried, and that k's clustering."""

    k: int
    scores: dict[int, float] = field(repr=False)
    criterion: str
    clustering: Clustering = field(repr=False)


def choose(
    X: Any, min_k: int, max_k: int | None, criterion: str, sample_weight: Any, options: Options
) -> Choice:
    min_k = N_CLUSTERS.check("min_k", min_k)
    max_k = N_CLUSTERS.or_else(None).check("max_k", max_k)
    _check(min_k, max_k, criterion, options)
    data = read_data(X, options, sample_weight)
    with data.explaining(), RandomDraws(options.random_state) as random:
        sample = draw_sample(data, min_k, options, random)
        # Under cosine a zero row costs the same at every k, which would skew ratios of costs.
        sample = replace(sample, weights=sample.training_weights())
        engine = LocalEngine(sample, max_k or 64, options)
        judge = CRITERIA[criterion](engine, random)
        n, least = count_rows(engine), max(min_k, judge.least_k)
        most = max_k or max(min(DEFAULT_MAX_K, n // 2), least)
        most = min(most, n - judge.least_k + 1)
        k, scores, centers = Scan(engine, judge, range(least, most + 1), options).run()
        del engine, sample
    if least < most < n // 2 and not judge.is_exact and (k == most or judge.wants_more(most)):
        warn(f"The best k may lie beyond {most}, the edge of the search. Raise max_k.", UserWarning)
    finishing = replace(options, init=centers, n_init=1)
    return Choice(k, scores, criterion, fit(data, k, finishing))


def _check(min_k: int, max_k: int | None, criterion: str, options: Options) -> None:
    _CRITERION.check("criterion", criterion)
    least = max(min_k, CRITERIA[criterion].least_k)
    if max_k is not None and max_k < least:
        raise ParameterError(f"max_k={max_k} is below {least}, the least k for this search.")
    if max_k is None and min_k >= DEFAULT_MAX_K:
        raise ParameterError(f"min_k={min_k} needs a max_k: the default is {DEFAULT_MAX_K}.")
    if options.start != "k-means++" or options.n_init not in ("auto", 1):
        raise ParameterError("choose_k grows each k from the last, so it takes no init or n_init.")
    refuse("choose_k", options.constraints, "give kmeans a number of clusters")
    if criterion == "calinski_harabasz" and not metric_of(options.metric, options.p).has_means:
        raise ParameterError(
            f"criterion='calinski_harabasz' compares variances, so it needs the euclidean or "
            f"cosine metric, not {options.metric!r}."
        )
