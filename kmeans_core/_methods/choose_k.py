"""choose_k: grow the clustering one centre at a time, score each k, and finish the best."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from .._core.data import Data, read_data
from .._core.engine import LocalEngine
from .._core.reporting import warn
from .._core.results import Clustering
from .._data.draws import Random, RandomDraws
from .._data.metrics import EUCLIDEAN, WITH_MEANS, metric_of
from .._data.options import Options, refuse
from .._data.rules import N_CLUSTERS, ParameterError, one_of
from .criteria import CRITERIA, Criterion
from .fit import draw_sample, fit
from .scan import DEFAULT_MAX_K, Scan, default_max_k

_SEARCH_ROWS, _WIDE_SEARCH_ROWS, _SEARCH_VALUES = 50_000, 10_000, 2**21
_CRITERION = one_of(*CRITERIA)


@dataclass(frozen=True, eq=False, repr=False)
class Choice:
    """The k with the highest score, and its clustering.

    `firm` says whether the data clearly has that many groups. `scores` and `inertias` have every k
    of the range; where the search took a sample, the inertias are estimates.
    """

    k: int
    scores: dict[int, float]
    criterion: str
    clustering: Clustering
    firm: bool = False
    inertias: dict[int, float] = field(default_factory=dict)

    @property
    def runners_up(self) -> list[int]:
        """The two next best k above 1 that score above 0; none if the choice is firm."""
        scores = {} if self.firm else self.scores
        others = [k for k, score in scores.items() if k not in (1, self.k) and score > 0]
        return sorted(others, key=self.scores.__getitem__, reverse=True)[:2]

    def __repr__(self) -> str:
        rivals = f", runners_up={self.runners_up}" if self.runners_up else ""
        return f"Choice(k={self.k}, firm={self.firm}{rivals}, criterion={self.criterion!r})"


def choose(
    X: Any, min_k: int, max_k: int | None, criterion: str, sample_weight: Any, options: Options
) -> Choice:
    min_k = N_CLUSTERS.check("min_k", min_k)
    max_k = N_CLUSTERS.or_else(None).check("max_k", max_k)
    _check(min_k, max_k, criterion, options)
    data = read_data(X, options, sample_weight)
    with data.explaining(), RandomDraws(options.random_state) as random:
        sample = _search_rows(data, min_k, max_k or 0, options, random)
        searching = options
        if criterion == "elbow" and data.metric.p == math.inf:
            # One row sets that objective, so it falls in steps, and each looks like an elbow.
            searching = replace(options, metric="euclidean", p=None)
            sample = replace(sample, metric=EUCLIDEAN)
        engine = LocalEngine(sample, 64, searching)
        judge = CRITERIA[criterion](engine, searching, random)
        least = max(min_k, judge.least_k)
        most = max_k or max(default_max_k(judge.n), least)
        scan = Scan(engine, judge, searching)
        if max_k is None and criterion == "elbow":  # Very clear groups may have as few as two rows.
            scan.run(farthest := max(most, min(DEFAULT_MAX_K, judge.n // 2)))
            most = max([most, *(k for k, s in scan.strengths.items() if s > 1 and k <= farthest)])
        else:
            scan.run(most)
        scores = {k: score for k, score in scan.scores.items() if least <= k <= most}
        if not scores:
            sampled = "'s sample of max_samples rows" * bool(options.max_samples)
            raise ValueError(
                f"X{sampled} has too few distinct rows with weight to score "
                f"k={least} by this criterion (n_samples={judge.n})."
            )
        k = max(scores, key=scores.__getitem__)
        centers, firm = scan.centers(k), scan.strengths[k] > 1
        if least < most:
            _warn_of_edge(scan, judge, most, k == most and (bool(max_k) or k == DEFAULT_MAX_K))
        scale = _scale(data, engine)
        inertias = {k: scale * scan.costs[k] for k in scores}
        del engine, sample, judge, scan
    finishing = replace(options, init=centers, n_init=1)
    return Choice(k, scores, criterion, fit(data, k, finishing), firm, inertias)


def _search_rows(data: Data, min_k: int, max_k: int, options: Options, random: Random) -> Data:
    if options.max_samples:
        sample = draw_sample(data, min_k, options, random)
    else:
        with RandomDraws(0) as fixed:  # The answer is the data's, whatever the seed.
            size = max(_SEARCH_VALUES // data.rows.stored_per_row, _WIDE_SEARCH_ROWS)
            size = max(min(size, _SEARCH_ROWS), 10 * max_k)
            sample = draw_sample(data, min_k, replace(options, max_samples=size), fixed)
    # Under cosine a zero row costs the same at every k, which would skew ratios of costs.
    return replace(sample, weights=sample.training_weights())


def _scale(data: Data, engine: LocalEngine) -> float:
    """From the objective of the engine's rows to that of all."""
    if engine.metric.p == math.inf:
        return 1
    weights = data.training_weights()
    return (data.n if weights is None else float(weights.sum())) / engine.total_weight


def _warn_of_edge(scan: Scan, judge: Criterion, most: int, is_at_edge: bool) -> None:
    """The scan may have seen past the range."""
    clearest = max(scan.strengths, key=scan.strengths.__getitem__)
    if most < clearest <= judge.n // 2 and scan.strengths[clearest] > 1:
        sign = f": {clearest} groups stand out"
    elif judge.elbow.lies_ahead() or (
        is_at_edge and most < judge.n // 2 and not judge.elbow.is_exact
    ):
        sign = ""
    else:
        return
    message = f"The best k may lie beyond {most}, the edge of the search{sign}. Raise max_k."
    warn(message, UserWarning)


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
            f"criterion='calinski_harabasz' compares variances, so it needs the metric "
            f"{WITH_MEANS}, not {options.metric!r}."
        )
