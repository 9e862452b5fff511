"""The seam under the Lloyd loop: an object that owns rows with their labels, bounds and sums."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np

from ._backend import kernels
from ._input import Data
from ._options import Options
from ._strategy import Strategy
from ._types import Array, Doubles, Labels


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
        """The clusters that the last `assign` left without a row."""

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


class Labeller:
    """Nearest centres and their costs, in the units of the metric."""

    def __init__(self, data: Data, strategy: Strategy, out: Labels | None = None) -> None:
        self.data = data
        self.ruler = kernels.Ruler(data.rows, strategy.p, strategy.threads)
        self.search = strategy.search(self.ruler, out)
        # The midrange minimises the largest distance. It can make their sum rise.
        self._takes_largest = strategy.p == np.inf

    def labels(self) -> Labels:
        labels = self.search.labels
        if self.data.zero_rows is not None:
            # Such a row ties with every centre, so no bound of it is ever relied on.
            labels[self.data.zero_rows] = 0
        return labels

    def inertia(self, row_costs: Doubles | None = None) -> float:
        """The weighted objective. Each row's own cost is written to `row_costs`."""
        data = self.data
        if self._takes_largest:
            costs = np.empty(data.rows.n) if row_costs is None else row_costs
            self.ruler.total_cost(self.search.labels, None, costs)
            return float(costs.max(initial=0, where=data.weights is None or data.weights > 0))
        total = self.ruler.total_cost(self.search.labels, data.weights, row_costs)
        if not data.rows.unit:
            return total
        # Between unit vectors, one minus the cosine is half the squared distance. A zero row is
        # 1 from every centre by either measure, so it gets its other half back.
        if row_costs is not None:
            row_costs /= 2
        if data.zero_rows is not None:
            total += (
                len(data.zero_rows) if data.weights is None else data.weights[data.zero_rows].sum()
            )
            if row_costs is not None:
                row_costs[data.zero_rows] = 1
        return float(total / 2)


class LocalEngine:
    """An Engine over rows in this process. Its bounds last while the number of centres does."""

    def __init__(self, data: Data, k: int, options: Options) -> None:
        self.data = data
        self.weights = data.training_weights()
        self.total_weight = data.rows.n if self.weights is None else float(self.weights.sum())
        self.strategy = Strategy(data, k, options)
        self.shift = 0.0
        self.n_empty = 0
        self._k = 0
        self._variance: float | None = None

    def restart(self) -> None:
        """Forget the labels, bounds and sums, and keep what was prepared from the rows."""
        if self._k:
            self._k = 0
            del self.labeller, self.sums

    def assign(self, centers: Array) -> int:
        if len(centers) != self._k:
            self.restart()
            self.labeller: Labeller = Labeller(self.data, self.strategy)
            self.sums: kernels.Sums = kernels.Sums(
                self.data.rows, self.weights, len(centers), self.strategy.threads
            )
            self._k = len(centers)
        search = self.labeller.search
        search.label(centers)
        moved = self.sums.follow(search.labels)
        self.shift, self.n_empty = self.labeller.ruler.shift, self.sums.empty
        return moved

    def update(self, centers: Array, everywhere: bool) -> None:
        if self.strategy.p == 2:
            self.sums.write_means(centers, self.data.rows.unit, everywhere)
        else:
            kernels.Minimizer(self.sums, self.strategy.p, centers, everywhere)

    def inertia(self) -> float:
        return self.labeller.inertia()

    def squares(self, centers: Array, labels: Labels | None) -> float:
        """The weighted squared distances to these centres as given; for None, to the first."""
        ruler = kernels.Ruler(self.data.rows, 2, self.strategy.threads)
        ruler.aim(centers, as_given=True)
        return ruler.total_cost(labels, self.weights)

    def _mean_square(self, centers: Array, labels: Labels | None) -> float:
        return self.squares(centers, labels) / (self.total_weight * self.data.n_columns)

    def variance(self) -> float:
        if self._variance is None:
            self._variance = self._mean_square(self.sums.mean(), None)
        return self._variance

    def variance_within(self, centers: Array, inertia: float) -> float:
        if self.strategy.p == 2 and not self.data.rows.unit:
            return inertia / (self.total_weight * self.data.n_columns)
        return self._mean_square(centers, self.labeller.search.labels)

    def sizes(self) -> Array:
        return self.sums.tally()[0]

    def farthest(self, count: int) -> list[FarRow]:
        costs = np.empty(self.data.rows.n)
        self.labeller.inertia(costs)
        if self.weights is not None:
            costs[self.weights == 0] = 0
        # The rows wanted are all in the `count` stretches with the highest peaks.
        stretch = 256
        peaks = np.maximum.reduceat(costs, np.arange(0, len(costs), stretch))
        highest = np.sort(np.argsort(-peaks, kind="stable")[:count])
        rows = (highest[:, None] * stretch + np.arange(stretch)).ravel()
        rows = rows[rows < len(costs)]
        least = peaks[highest].min() if len(highest) == count else 0
        rows = rows[(costs[rows] >= least) & (costs[rows] > self.data.rounding_cost)]
        rows = rows[np.argsort(-costs[rows], kind="stable")[:count]]
        labels = self.labeller.search.labels
        return list(map(FarRow, costs[rows].tolist(), rows.tolist(), labels[rows].tolist()))

    def move(self, row: int, cluster: int) -> None:
        self.sums.move(row, cluster)

    def labels(self) -> Labels:
        return self.labeller.labels()
