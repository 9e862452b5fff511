"""Scoring a range of k: once upwards, and then downwards through the leaders."""

from __future__ import annotations

from itertools import islice

from .._core.engine import LocalEngine
from .._core.reporting import steps
from .._core.results import Clustering
from .._data.options import Options
from .._data.types import Array
from .criteria import Criterion
from .resizing import grow, shrink

# The way down starts this far above a leader, and ends at least as far below it.
_REACH = 4
_MOST_REVIEWS = 5
_SAME = 1e-4  # objectives that differ by a smaller share count as one optimum
# Beyond this, only the centres of the leader and the latest k are kept.
_KEPT_BYTES = 2**24


class Scan:
    def __init__(self, engine: LocalEngine, judge: Criterion, ks: range, options: Options) -> None:
        self._engine, self._judge, self._ks, self._options = engine, judge, ks, options
        self._kept: dict[int, Array] = {}
        self._top = 0  # the largest k that has been seen

    def run(self) -> tuple[int, dict[int, float], Array]:
        """The best k, the scores of those that the rows allow, and the best one's centres."""
        self._grow()
        scores, reviewed = self._scores(self._top), set[int]()
        if not scores:
            sampled = "'s sample of max_samples rows" * bool(self._options.max_samples)
            raise ValueError(
                f"X{sampled} has too few distinct rows with weight to score "
                f"k={self._ks.start} by this criterion (n_samples={self._judge.n})."
            )
        while (best := _leader(scores)) not in reviewed and len(reviewed) < _MOST_REVIEWS:
            reviewed.add(best)
            self._review(best)
            scores = self._scores(self._top)
        return best, scores, self._centers(best)

    def _scores(self, most: int) -> dict[int, float]:
        return self._judge.scores(range(self._ks.start, min(self._ks.stop, most + 1)))

    def _see(self, clustering: Clustering) -> None:
        self._judge.see(clustering)
        k = len(clustering.centers)
        self._kept[k] = clustering.centers
        if len(self._kept) * clustering.centers.nbytes > _KEPT_BYTES:
            best = _leader(self._scores(self._top) or {k: 0})
            wanted = {best, best + _REACH, *range(k - _REACH, k + _REACH)}
            self._kept = {j: self._kept[j] for j in wanted & self._kept.keys()}

    def _grow(self) -> None:
        growth, ahead = grow(self._engine, self._options), self._judge.look_ahead
        for k in steps(range(1, self._ks.stop + ahead), "Trying k", self._options.verbose):
            clustering = next(growth, None)
            if clustering is None:
                self._judge.is_exact = True
                return
            self._top = k
            self._see(clustering)

    def _review(self, k: int) -> None:
        """Growth may spend two centres on a group, and so reach the elbow late. Merges mend it."""
        start, before = self._centers(min(k + _REACH, self._top)), list(self._judge.costs)
        for clustering in shrink(self._engine, start, self._options):
            size = len(clustering.centers)
            if clustering.inertia < self._judge.costs[size]:
                self._see(clustering)
                if self._judge.costs[size] < (1 - _SAME) * before[size]:
                    continue  # to stop here would leave a step in the curve, like an elbow
            if size <= k - _REACH:
                return

    def _centers(self, k: int) -> Array:
        if k not in self._kept:  # they were let go, but the growth repeats exactly
            self._kept[k] = next(islice(grow(self._engine, self._options), k - 1, None)).centers
        return self._kept[k]


def _leader(scores: dict[int, float]) -> int:
    return max(scores, key=scores.__getitem__)
