"""Rounds in which a row meets only a short list of centres.

A round lists each row's nearest centres among those of a few cells, sweeps the rows along their
lists by Hartigan's prices, and then moves cheap centres into costly clusters (after e-means,
arXiv 2611.09501). All arithmetic here is correctly rounded and in a fixed order.
"""

from __future__ import annotations

import math

import numpy as np

from .._core.backend import kernels
from .._core.data import Data, read_data
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd
from .._core.prepared import Prepared
from .._data.draws import Random, draw_ranks
from .._data.options import Options
from .._data.types import Array, Doubles, Labels
from .tree import tree_centers

# With fewer centres, meeting them all costs no more.
LEAST_CLUSTERS = 256
MOST_ROWS = 2**31 - 1

_LIST, _PROBES = 4, 3  # a row's centres, and the cells that it first votes for
_ROWS_PER_FIRST_CELL = 32  # in the sample that the first cells come from
_CENTERS_PER_CELL, _MOST_MET = 16, 1024
_SWEEPS = 8
_MOVING = 0.8  # the share of the rows that may move in a sweep: if all did, they would overshoot
_FELT = 0.18  # in many dimensions, a centre's move is nearly square to most of its rows
# A large cluster's centre creeps, so sweeps aim ahead of it by up to this many of its last steps.
_LEAD, _ROWS_FOR_HALF_LEAD = 1.3, 40
_MOST_MOVED = 0.2  # of the centres, in a round
# Rows settle after a move, so a cut gains more and a removal costs less than they seem to.
_OPTIMISM = 0.65


class Rounds:
    """For dense rows of positive weight, under a metric with means."""

    def __init__(self, data: Data, k: int, options: Options, random: Random) -> None:
        self._data, self._k, self._random = data, k, random
        self._options = Options(metric=options.metric, n_threads=options.n_threads, max_iter=1)
        self._prepared = Prepared(data, k, options)
        self._exact = self._prepared.exact()

    def start(self, centers: Array | None) -> None:
        """From these centres, or else from a tree, or from rows that are drawn from its top."""
        data, count = self._data, int(2 * math.sqrt(self._k))
        size = min(data.n, _ROWS_PER_FIRST_CELL * count)
        sample = data.take(draw_ranks(data.n, size, self._random))
        self._cells = tree_centers(sample, count, self._prepared.team)
        probes, costs = np.empty((data.n, _PROBES), np.int32), np.empty((data.n, _PROBES))
        search = kernels.NearestFew(self._prepared.screen, self._exact, _PROBES, probes, costs)
        search.label(self._cells)
        own = costs[:, 0] * (1 if data.weights is None else data.weights)
        given = centers is not None
        if centers is None:
            skewed = _is_skewed(own, self._k)
            centers = (
                tree_centers(data, self._k, self._prepared.team)
                if skewed
                else self._draw_centers(probes[:, 0], costs)
            )
        self.centers: Doubles = read_data(centers, self._options).rows.dense()
        del own
        typical = math.sqrt(np.median(costs[:: max(1, data.n // 1000), -1]))
        self._lists = kernels.ShortLists(
            self._prepared.screen, self._exact, data.weights, _LIST, typical
        )
        self._sums = kernels.Sums(data.rows, data.weights, self._k, self._prepared.team)
        keys = probes[:, 0] * count + probes[:, 1]
        self._renew(self._cell_of_centers(move=False), probes, keys, count * count)
        # Rounds put only so many idle centres to use, and a poor start may have far more.
        idle = np.bincount(self.labels, minlength=self._k) == 0
        if given and np.count_nonzero(idle) > _MOST_MOVED * self._k:
            drawn = self._draw_centers(probes[:, 0], costs)[idle]
            self.centers[idle] = read_data(drawn, self._options).rows.dense()
            self._renew(self._cell_of_centers(move=False), probes, keys, count * count)

    def _draw_centers(self, cell_of: Labels, costs: Doubles) -> Doubles:
        data, k = self._data, self._k
        # Between the cost and the distance: the best share of centres grows as about that.
        masses = np.sqrt(costs[:, 0])
        masses *= np.sqrt(masses)
        if data.weights is not None:
            masses *= data.weights
        order = np.argsort(cell_of.astype(np.uint16), kind="stable")
        running = masses[order].cumsum()
        places = (np.arange(k) + self._random.random_sample(k)) * (running[-1] / k)
        rows = order[running.searchsorted(places, "right").clip(max=data.n - 1)]
        # In many dimensions, where the nearest cells are about equally far, a centre on a row
        # would win no other row. So it goes only part of the way there from its cell.
        near, far = costs[rows, 0], costs[rows, -1]
        evenness = float(np.median(near / np.where(far > 0, far, 1)))
        centers = data.rows.take(rows).dense()
        cells = self._cells[cell_of[rows]]
        nearer: Doubles = centers + 0.75 * evenness * evenness * (cells - centers)
        return np.where(data.metric.is_center(nearer)[:, None], nearer, centers)

    def _cell_of_centers(self, *, move: bool) -> Labels:
        engine = LocalEngine(
            read_data(self.centers, self._options), len(self._cells), self._options
        )
        if move:
            return lloyd(engine, self._cells, self._options).labels
        engine.assign(self._cells)
        return engine.labels()

    def _renew(self, cell_of: Labels, probes: Labels, keys: Labels, n_keys: int) -> None:
        self._lists.renew(self.centers, cell_of, len(self._cells), probes, keys, n_keys, _MOST_MET)

    @property
    def labels(self) -> Labels:
        """Each row's centre, which is the best on its list but may not be the nearest of all."""
        return self._lists.labels

    def inertia(self) -> float:
        """The objective of those labels."""
        total = self._exact.total_cost(self.labels, self._data.weights)
        return total * self._data.metric.cost_factor

    def sweep(self) -> None:
        """Leave each centre at the mean of its rows."""
        sums, centers, ahead = self._sums, self.centers, self.centers.copy()
        sums.follow(self.labels)
        sums.write_means(centers, True)
        sizes = sums.tally()[0][:, None]
        lead = _LEAD * sizes / (sizes + _ROWS_FOR_HALF_LEAD)
        for left in reversed(range(_SWEEPS)):
            if left:
                ahead -= centers
                ahead *= -lead
                ahead += centers
            seed = int(self._random.randint(2**63, dtype=np.int64))
            self._lists.sweep(ahead if left else centers, sums.masses, seed, _MOVING, _FELT)
            np.copyto(ahead, centers)
            if not sums.follow(self.labels):
                break
            sums.write_means(centers)
        self._exact.set_centers(centers)

    def renew(self) -> None:
        """Move the centres that are of least use, and list each row's nearest anew."""
        stand_in = self._move_cheap_centers()
        if len(self._cells) < (count := self._k // _CENTERS_PER_CELL):
            points = read_data(self.centers, self._options)
            self._cells = tree_centers(points, count, self._prepared.team)
        cell_of = self._cell_of_centers(move=True)
        rank = np.empty(self._k, np.int32)
        rank[np.argsort(cell_of, kind="stable")] = np.arange(self._k)
        probes = self._lists.listed_cells(cell_of[stand_in])
        probes[:, 0] = cell_of[self.labels]
        self._renew(cell_of, probes, rank[self.labels], self._k)

    def _move_cheap_centers(self) -> Array:
        """Relabel their rows too. Returns, for each centre, itself or the heir to its place."""
        k, labels, weights = self._k, self.labels, self._data.weights
        own, rivals, rises = self._lists.runners_up()
        weight = 1 if weights is None else weights
        masses = np.maximum(self._sums.masses[rivals], weight)  # an empty rival is not free
        rises *= masses / (masses + weight)
        rises -= own
        if weights is not None:
            own *= weights
            rises *= weights
        prices, heirs = _OPTIMISM * np.bincount(labels, rises, k), np.arange(k)
        heirs[labels] = rivals
        most = int(_MOST_MOVED * k)
        costly = np.argsort(-np.bincount(labels, own, k), kind="stable")[: most * 3 // 2]
        del own, rises, masses
        sides = np.zeros(len(labels), np.int32)
        halves, gains = kernels.bisect(self._exact, labels, weights, costly, sides)
        gains[~self._data.metric.is_center(halves).all(axis=1)] = 0
        cuts = iter(np.argsort(-gains, kind="stable").tolist())
        stand_in, twins, busy = np.arange(k), np.arange(k, dtype=np.int32), set[int]()
        for cheap in np.argsort(prices, kind="stable")[:most].tolist():
            if cheap in busy or stand_in[heirs[cheap]] != heirs[cheap]:
                continue
            busy.update((cheap, int(heirs[cheap])))
            cut = next((cut for cut in cuts if costly[cut] not in busy), None)
            if cut is None or not gains[cut] > max(prices[cheap], 0):
                break
            busy.add(int(costly[cut]))
            self.centers[costly[cut]], self.centers[cheap] = halves[cut]
            stand_in[cheap], twins[costly[cut]] = heirs[cheap], cheap
        # A cut's halves may lie in cells that its rows would not think of.
        bereft = (stand_in != np.arange(k))[labels]
        np.copyto(labels, twins[labels], where=sides == 1)
        labels[bereft] = stand_in[rivals[bereft]]
        return stand_in


def _is_skewed(costs: Doubles, k: int) -> bool:
    """Whether k rows hold most of the cost. Draws would give them too few centres, or too many."""
    return bool(np.sort(np.partition(costs, -k)[-k:]).sum() >= costs.sum() / 2)
