"""The seam under the Lloyd loop: an object that owns rows with their labels, bounds and sums."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._data.options import Measuring
from .._data.types import Array, Doubles, Indices, Labels
from .backend import kernels
from .data import Data
from .parts import Assignment, Update
from .prepared import Prepared

_OPTIMUM = Update()


class FarRow(NamedTuple):
    cost: float
    row: int
    label: int


class Engine(Protocol):
    """What the loop needs of any data. Rows of zero weight get labels and count for nothing."""

    @property
    def shift(self) -> float:
        """The sum of the squared moves of the centres between the last two `assign` calls."""

    @property
    def n_empty(self) -> int:
        """How many clusters the last `assign` left without a row, of those that may move."""

    def empty(self) -> list[int]:
        """Which clusters those are."""

    def restart(self) -> None:
        """Forget the labels, so that the next `assign` is a first one."""

    def assign(self, centers: Array) -> int:
        """Label the rows, update the sums, and return how many rows changed cluster."""

    def update(self, centers: Array, everywhere: bool) -> None:
        """Move the centres of clusters that changed, or of all, to their rows' optimum."""

    def inertia(self) -> float:
        """The objective of the labels, at the centres of the last `assign`."""

    def variance(self) -> float:
        """The mean weighted variance of the columns."""

    def variance_within(self, centers: Array, inertia: float) -> float:
        """The same about the assigned centres, whose objective is `inertia`."""

    def sizes(self) -> Array:
        """The number of rows in each cluster."""

    def farthest(self, count: int) -> list[FarRow]:
        """Up to `count` rows that lie off their centres: farthest first, then lowest row."""

    def move(self, row: int, cluster: int) -> None:
        """Count a row in another cluster for the next `update`."""

    def labels(self) -> Any:
        """The labels of the last `assign`. The next one may overwrite them."""


class LocalEngine:
    """An Engine over rows in this process. Its bounds last while the number of centres does."""

    def __init__(
        self,
        data: Data,
        k: int,
        options: Measuring,
        assignment: Callable[[Prepared], Assignment] = Assignment,
        update: Update = _OPTIMUM,
    ) -> None:
        self.data, self.metric = data, data.metric
        self.weights = data.training_weights()
        self.total_weight = data.n if self.weights is None else float(self.weights.sum())
        self.shift = 0.0
        self.n_empty = 0
        self._prepared = Prepared(data, k, options)
        self._new_assignment, self._update = assignment, update
        self.n_fixed = update.n_fixed
        self._k = 0
        self._variance: float | None = None

    # What the loop needs

    def restart(self) -> None:
        """Forget the labels, bounds and sums, and keep what was prepared from the rows."""
        if self._k:
            self._k = 0
            del self._assignment, self._sums

    def assign(self, centers: Array) -> int:
        if len(centers) != self._k:
            self.restart()
            self._assignment: Assignment = self._new_assignment(self._prepared)
            self._sums: kernels.Sums = kernels.Sums(
                self.data.rows, self.weights, len(centers), self._prepared.team
            )
            self._k = len(centers)
        moved = self._sums.follow(self._assignment.label(centers))
        self.shift, self.n_empty = self._assignment.exact.shift, self._sums.empty
        if self.n_empty:
            self.n_empty = len(self.empty())
        return moved

    def empty(self) -> list[int]:
        empty: list[int] = np.flatnonzero(self.sizes() == 0).tolist()
        return [j for j in empty if j >= self.n_fixed]

    def update(self, centers: Array, everywhere: bool) -> None:
        self._update.move(self.data, self._sums, centers, everywhere)

    def inertia(self) -> float:
        return self._assignment.inertia()

    def variance(self) -> float:
        if self._variance is None:
            self._variance = self._per_value(self.squares(self._sums.mean()))
        return self._variance

    def variance_within(self, centers: Array, inertia: float) -> float:
        euclidean = self.metric.is_euclidean
        return self._per_value(inertia if euclidean else self.squares(centers, self.labels()))

    def _per_value(self, squares: float) -> float:
        return squares / (self.total_weight * self.data.n_columns)

    def sizes(self) -> Array:
        return self._sums.tally()[0]

    def farthest(self, count: int) -> list[FarRow]:
        costs = self.costs()
        self._assignment.keep_spare(costs)
        # The rows wanted are all in the `count` stretches with the highest peaks.
        stretch = 256
        peaks = np.maximum.reduceat(costs, np.arange(0, len(costs), stretch))
        highest = np.sort(np.argsort(-peaks, kind="stable")[:count])
        rows = (highest[:, None] * stretch + np.arange(stretch)).ravel()
        rows = rows[rows < len(costs)]
        noise = self.metric.rounding_cost(self.data.dtype)
        least = peaks[highest].min() if len(highest) == count else 0
        rows = rows[(costs[rows] >= least) & (costs[rows] > noise)]
        if len(rows) > count:
            rows = rows[costs[rows] >= np.partition(costs[rows], -count)[-count]]
        rows = rows[np.argsort(-costs[rows], kind="stable")[:count]]
        labels = self.labels()
        return list(map(FarRow, costs[rows].tolist(), rows.tolist(), labels[rows].tolist()))

    def move(self, row: int, cluster: int) -> None:
        self._sums.move(row, cluster)
        self._assignment.note_refill(row, cluster)

    def labels(self) -> Labels:
        return self._assignment.labels

    # What the methods ask of the last `assign`

    def costs(self) -> Doubles:
        """Each row's cost, unweighted; but 0 for a row without weight."""
        costs = np.empty(self.data.n)
        self._assignment.inertia(costs)
        if self.weights is not None:
            costs[self.weights == 0] = 0
        return costs

    def cluster_weights(self) -> Doubles:
        return self._sums.tally()[1]

    def totals(self) -> Doubles:
        """Each cluster's sums with all their digits, to be added to those of other rows."""
        return kernels.read_totals(self._sums)

    def bisect(self, clusters: Indices) -> tuple[Doubles, Doubles]:
        """Two centres for each of these clusters, and the fall in the sum of squares they bring."""
        halves, gains = kernels.bisect(
            self._assignment.exact, self.labels(), self.weights, clusters
        )
        if noise := self.metric.rounding_cost(self.data.dtype):
            gains[gains <= noise * self.cluster_weights()[clusters]] = 0
        gains[~self.metric.is_center(halves).all(axis=1)] = 0
        return halves, gains

    # And of any centres

    def squares(self, centers: Array, labels: Labels | None = None, out: Any = None) -> float:
        """The weighted squared distances to these centres as given; for no labels, to the first."""
        exact = kernels.ExactCosts(self.data.rows, 2, self._prepared.team)
        exact.set_centers(centers, as_given=True)
        return exact.total_cost(labels, self.weights, out)

    def mergers(self, centers: Array, weights: Doubles) -> tuple[Labels, Doubles]:
        """The partner that each centre is cheapest to merge with, and the price."""
        exact = self._prepared.exact()
        exact.set_centers(centers)
        return kernels.cheapest_mergers(exact, weights)

    def seeder(self, trials: int) -> kernels.Seeder:
        self._prepared.project()
        screen, boxes = self._prepared.screen, self._prepared.boxes()
        return kernels.Seeder(screen, boxes, self.metric.p, self.weights, trials)

    def release(self) -> None:
        """Make room for a method's own arrays. The next `assign` prepares the rows again."""
        self.restart()
        self._prepared.release()

    def work(self) -> tuple[float, float]:
        """The keys computed so far, and the close calls measured."""
        return self._prepared.screen.work()
