"""Scoring k from 1 upwards, in stages: each grows the clustering, and shrinks it round its leaders.

The stages end where the number of rows says, and their scores are final. So a score does not depend
on how far the search goes.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from .._core.engine import LocalEngine
from .._core.reporting import steps
from .._core.results import Clustering
from .._data.options import Options
from .._data.types import Array
from .criteria import SMALL_K, Criterion
from .elbow import LOOK_AHEAD, ROWS_PER_CLUSTER
from .resizing import grow, shrink

DEFAULT_MAX_K = 128
_FIRST_STAGE = 24
# The way down starts this far above a leader, and ends at least as far below it.
_REACH = 4
_MOST_REVIEWS = 5
_SAME = 1e-4  # objectives that differ by a smaller share count as one optimum
# Beyond this, only the centres of the leaders and the latest k are kept.
_KEPT_BYTES = 2**24


def default_max_k(n: int) -> int:
    """Among few rows, it allows clusters of two."""
    return min(DEFAULT_MAX_K, max(n // ROWS_PER_CLUSTER, min(SMALL_K, n // 2)))


def _stage_ends(n: int) -> Iterator[int]:
    yield min(_FIRST_STAGE, max(SMALL_K, default_max_k(n)))
    end = default_max_k(n) if default_max_k(n) > _FIRST_STAGE else 2 * _FIRST_STAGE
    while True:
        yield end
        end += min(end, 2 * DEFAULT_MAX_K)


class Scan:
    def __init__(self, engine: LocalEngine, judge: Criterion, options: Options) -> None:
        self.scores: dict[int, float] = {}  # as far as the last stage went
        self.costs: dict[int, float] = {}  # of the clusterings that were scored
        self.strengths: dict[int, float] = {}  # of the elbow
        self._engine, self._judge, self._options = engine, judge, options
        self._kept: dict[int, Array] = {}
        self._top = 0  # the largest k that has been seen
        self._done = 0  # and that has been scored

    def run(self, most: int) -> None:
        """Score every k up to `most` that the rows allow, and perhaps some more."""
        judge = self._judge
        for end in _stage_ends(judge.n):
            self._grow(end + _REACH + LOOK_AHEAD)
            reviewed = set[int]()
            while (k := self._leader()) and k not in reviewed and len(reviewed) < _MOST_REVIEWS:
                reviewed.add(k)
                self._review(k)
            ks = self._open(end)
            self.scores |= judge.scores(ks)
            self.strengths |= {k: judge.elbow.strength(k) for k in ks}
            for k in range(self._done + 1, ks.stop):
                self.costs[k] = judge.own[k][1] if k in judge.own else judge.elbow.costs[k]
            self._done = end
            if end >= min(most, self._top):
                return

    def centers(self, k: int) -> Array:
        return self._judge.own[k][0] if k in self._judge.own else self._grown(k)

    def _open(self, most: int) -> range:
        """The k up to `most` that have been seen, can be scored, and have not been."""
        least_k = self._judge.least_k
        most = min(most, self._top, self._judge.n - least_k + 1)
        return range(max(self._done + 1, least_k), most + 1)

    def _leader(self) -> int:
        ahead = 0 if self._judge.elbow.is_exact else LOOK_AHEAD
        return max(self._open(self._top - ahead), key=self._judge.promise, default=0)

    def _see(self, clustering: Clustering) -> None:
        self._judge.see(clustering)
        k = len(clustering.centers)
        self._kept[k] = clustering.centers
        if len(self._kept) * clustering.centers.nbytes > _KEPT_BYTES:
            leader, best = self._leader(), max(self.scores, key=self.scores.__getitem__, default=0)
            wanted = {best, leader, leader + _REACH, self._top, *range(k - _REACH, k + _REACH)}
            self._kept = {j: self._kept[j] for j in wanted & self._kept.keys()}

    def _grow(self, top: int) -> None:
        growth = grow(self._engine, self._options, self._kept.get(self._top))
        if self._top:
            next(growth)  # where the last stage stopped
        for k in steps(range(self._top + 1, top + 1), "Trying k", self._options.verbose):
            if (clustering := next(growth, None)) is None:
                self._judge.elbow.end_at(self._kept[self._top])
                return
            self._top = k
            self._see(clustering)

    def _review(self, k: int) -> None:
        """Growth may spend two centres on a group, and so reach the elbow late. Merges mend it."""
        costs = self._judge.elbow.costs
        start, before = self._grown(min(k + _REACH, self._top)), list(costs)
        for clustering in shrink(self._engine, start, self._options):
            size = len(clustering.centers)
            if clustering.inertia < costs[size]:
                costs[size] = clustering.inertia
                if size > self._done:
                    self._see(clustering)
                if costs[size] < (1 - _SAME) * before[size]:
                    continue  # to stop here would leave a step in the curve, like an elbow
            if size <= k - _REACH:
                return

    def _grown(self, k: int) -> Array:
        if k not in self._kept:  # they were let go
            self._kept[k] = next(islice(grow(self._engine, self._options), k - 1, None)).centers
        return self._kept[k]
