"""Scores for the number of clusters. Each sees k = 1, 2, 3, ... in turn; higher is better."""

from __future__ import annotations

import math

import numpy as np

from .._core.backend import kernels
from .._core.engine import LocalEngine
from .._core.results import Clustering
from .._data.draws import Random, draw_ranks
from .._data.types import Array, Doubles

_SILHOUETTE_ROWS = 2000


class Criterion:
    least_k = 2
    look_ahead = 0  # how many larger k a score depends on

    def __init__(self, engine: LocalEngine, random: Random) -> None:
        self.n = count_rows(engine)
        self.costs = [math.inf]  # the objective, by k
        self.is_exact = False  # whether the last k gave each distinct row a centre

    def see(self, clustering: Clustering) -> None:
        """Take note of the next k, or of a better clustering for an earlier one."""
        k = len(clustering.centers)
        self.costs[k : k + 1] = [clustering.inertia]

    def scores(self, ks: range) -> dict[int, float]:
        raise NotImplementedError

    def wants_more(self, k: int) -> bool:
        """Whether there are signs of more than k groups, which no score up to k can show."""
        return False


def count_rows(engine: LocalEngine) -> int:
    return engine.data.n if engine.weights is None else int(np.count_nonzero(engine.weights))


def _has_valley(engine: LocalEngine, centers: Array) -> bool:
    """Whether far fewer rows lie midway between two centres than level with either."""
    along, other = np.empty((2, engine.data.n))
    for center, out in zip(centers, (along, other), strict=True):
        engine.squares(center[None], None, out)
    # The difference of squares runs from -length at one centre to +length at the other.
    along -= other
    length = math.fsum(np.square(centers[0] - centers[1], dtype=np.float64))
    if engine.weights is not None:
        along[engine.weights == 0] = np.inf
    first, middle, last = (
        np.count_nonzero((along > (at - 1 / 3) * length) & (along <= (at + 1 / 3) * length))
        for at in (-1, 0, 1)
    )
    peak = min(first, last)
    return bool(middle < 0.4 * peak and peak - middle > 3.5 * math.sqrt(peak + middle))


class Elbow(Criterion):
    """How sharply the objective stops falling at k, over what rows without groups can show.

    The k-th centre of k groups gains far more than any later one, whatever the groups' shape and
    the number of columns. One cluster scores 1, and so wins where no bend stands out.
    """

    least_k = 1
    look_ahead = 3
    # Chance bends the curve by up to _CHANCE + _SAMPLING / sqrt(rows in a cluster), and the
    # lattices that fit an evenly filled box by up to _LATTICE. All come from simulated data.
    _CHANCE, _SAMPLING, _LATTICE = 1.3, 2.0, 3.0
    _CLEAR = 4.0  # a score that chance does not reach
    _FEW_DISTINCT = 40

    def __init__(self, engine: LocalEngine, random: Random) -> None:
        super().__init__(engine, random)
        self._d = engine.data.rows.d
        self._power = engine.metric.p if engine.metric.p < math.inf else 1
        self._engine = engine
        self._two_peaks = False

    def see(self, clustering: Clustering) -> None:
        super().see(clustering)
        # With few rows a column, the best cut leaves a gap even in noise.
        if len(clustering.centers) == 2 and self.n >= 20 * self._d:
            self._two_peaks = _has_valley(self._engine, clustering.centers)

    def scores(self, ks: range) -> dict[int, float]:
        scores, ceiling = {}, math.inf
        for k in reversed(ks):
            if k == 1:
                scores[k] = 1.0
            elif k == len(self.costs) - 1:
                # No later gain exists. A few repeated rows are groups; many are rounded values.
                scores[k] = (self._FEW_DISTINCT / k) ** 2 / self._CHANCE if self.is_exact else 0.0
            else:
                # Where groups form groups of their own, the finest clear level wins.
                scores[k] = min(score := self._score(k), ceiling)
                if score >= self._CLEAR:
                    ceiling = 0.99 * scores[k]
        if self._two_peaks and 2 in scores:
            # Two groups in a row, one of them long, bend the curve no more than a line does.
            scores[2] = max(scores[2], 1.005)
        if len(ks) > 1 and self.wants_more(ks[-1]):
            scores[ks[-1]] = max(scores[ks[-1]], 1.01)
        return dict(reversed(scores.items()))

    def _score(self, k: int) -> float:
        costs, power = self.costs, self._power
        later = costs[k + 1 : k + 1 + self.look_ahead]
        before = costs[k - 1] - costs[k]
        after = max((costs[k] - cost) / added for added, cost in enumerate(later, 1))
        if before <= 0 or after <= 0:
            return 0.0
        # Rows spread evenly on a line bend the most without having groups: their cost is k^-power.
        on_a_line = (1 - ((k - 1) / k) ** power) / (1 - (k / (k + 1)) ** power)
        bend = min(before / after * ((k - 1) / k) ** power / on_a_line, 1e100)
        bend **= 2 / power  # in the units of squares, for every metric
        # The logarithm of the room that all the rows take up, over that of the k clusters.
        vacancy = (self._slope(1, k) * self._d - 1) * math.log(k)
        if bend < self._LATTICE and vacancy < 0.1 + self._SAMPLING / math.sqrt(self.n):
            bend = min(bend, 1.0)
        distinct = len(costs) - 1 if self.is_exact else self.n
        return float(bend / (self._CHANCE + self._SAMPLING * math.sqrt(k / distinct)))

    def _slope(self, few: int, many: int) -> float:
        """How fast the clusters' radius falls with k, in logarithms: 1 / d for a filled box."""
        wide, narrow = (self.costs[k] / max(self.n - k, 1) for k in (few, many))
        if not (wide and narrow):
            return math.inf
        return (math.log(wide) - math.log(narrow)) / (self._power * math.log(many / few))

    def wants_more(self, k: int) -> bool:
        """Whether the fall is speeding up beyond k, as it does on the way to an elbow."""
        last = len(self.costs) - 1
        start = min(k, last * 3 // 4)
        if start < 2 or k == last or self.is_exact or self.n < 5 * last:
            return False
        gains = -np.diff(self.costs[start - 1 :])
        if gains[-1] < gains.max() / 4:
            return False  # the elbow is behind
        return self._slope(start, last) > 1.3 * max(1 / self._d, self._slope(1, start)) + 0.06


class CalinskiHarabasz(Criterion):
    """The variance between the clusters over that within them."""

    def scores(self, ks: range) -> dict[int, float]:
        costs, n = self.costs, self.n
        return {
            k: (costs[1] - costs[k]) / costs[k] * (n - k) / (k - 1) if costs[k] else math.inf
            for k in ks
        }


class Silhouette(Criterion):
    """The mean silhouette of one sample of the rows, among themselves."""

    def __init__(self, engine: LocalEngine, random: Random) -> None:
        super().__init__(engine, random)
        size = min(self.n, _SILHOUETTE_ROWS)
        ranks = draw_ranks(self.n, size, random)
        weights = engine.weights
        self._sample = ranks if weights is None else np.flatnonzero(weights)[ranks]
        self._weights = np.ones(size) if weights is None else weights[self._sample]
        # Exact costs, unlike `transform`, have the same bits on every instruction set.
        rows, p = engine.data.rows.take(self._sample), engine.metric.p
        exact = kernels.ExactCosts(rows, p, kernels.Team(1))
        self._distances = np.empty((size, size))
        for i, out in enumerate(self._distances):
            exact.set_centers(rows.take(np.array([i], np.intp)).dense(), as_given=True)
            exact.total_cost(None, None, out)
            if (root := engine.metric.root) == 2:
                np.sqrt(out, out=out)
            elif root != 1:
                out[:] = [cost ** (1 / root) for cost in out.tolist()]  # NumPy's varies by CPU
            out *= self._weights[i]
        self._labels = np.full(size, -1)
        self._totals: dict[int, Doubles] = {}  # each row's distances to a cluster's rows
        self._scores: dict[int, float] = {}

    def see(self, clustering: Clustering) -> None:
        super().see(clustering)
        labels, weights = clustering.labels[self._sample], self._weights
        moved = labels != self._labels
        for j in {*labels[moved].tolist(), *self._labels[moved].tolist()} - {-1}:
            self._totals[j] = sum(
                (self._distances[i] for i in np.flatnonzero(labels == j)), np.zeros(len(labels))
            )
        self._labels = labels
        sizes = np.bincount(labels, weights)
        own, other = np.zeros(len(labels)), np.full(len(labels), np.inf)
        for j in np.flatnonzero(sizes).tolist():
            inside = labels == j
            np.copyto(own, self._totals[j], where=inside)
            np.minimum(other, self._totals[j] / sizes[j], out=other, where=~inside)
        with np.errstate(divide="ignore", invalid="ignore"):
            own /= sizes[labels] - weights
            values = np.nan_to_num((other - own) / np.maximum(own, other))  # a lone row scores 0
        self._scores[len(clustering.centers)] = float((values * weights).sum() / weights.sum())

    def scores(self, ks: range) -> dict[int, float]:
        return {k: self._scores[k] for k in ks}


CRITERIA: dict[str, type[Criterion]] = {
    "elbow": Elbow,
    "silhouette": Silhouette,
    "calinski_harabasz": CalinskiHarabasz,
}
