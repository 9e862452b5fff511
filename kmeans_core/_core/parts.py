"""The two parts that an engine is handed: how rows get labels, and how centres follow them."""

from __future__ import annotations

from functools import partial

from .._data.types import Array, Doubles, Labels
from .backend import kernels
from .data import Data
from .prepared import Prepared


class Assignment:
    """Each row goes to its nearest centre. A subclass may override `label`."""

    def __init__(self, prepared: Prepared, out: Labels | None = None) -> None:
        self.data = prepared.data
        self.exact = prepared.exact()  # which holds the centres of the last `label`
        self._search = prepared.search(self.exact, out)

    def label(self, centers: Array) -> Labels:
        """Label the rows. The next call may overwrite the result."""
        self._search.label(centers)
        self.labels = self._search.labels
        if self.data.zero_rows is not None:
            # Such a row ties with every centre, so no bound of it is ever relied on.
            self.labels[self.data.zero_rows] = 0
        return self.labels

    def inertia(self, row_costs: Doubles | None = None) -> float:
        """The weighted objective. Each row's own cost is written to `row_costs`."""
        measure = partial(self.exact.total_cost, self.labels)
        return self.data.metric.objective(measure, self.data, row_costs)

    def write_costs(self, row_costs: Doubles) -> None:
        """Each row's own cost, even where the objective would overflow."""
        self.exact.write_costs(self.labels, row_costs)
        self.data.metric.to_costs(row_costs, self.data.zero_rows)

    def keep_spare(self, costs: Doubles) -> None:
        """Zero the costs of rows that must not leave their cluster to refill an empty one."""

    def note_refill(self, row: int, cluster: int) -> None:
        """The next centres will be those of the last labels with this change."""


class Update:
    """Each centre goes to the optimum of its rows. A subclass may override `move`."""

    n_fixed = 0  # so many of the first centres never move, and are never refilled

    def move(self, data: Data, sums: kernels.Sums, centers: Array, everywhere: bool) -> None:
        """Move the centres of the clusters that changed, or of all."""
        if data.metric.has_means:
            sums.write_means(centers, everywhere)
        else:
            kernels.write_minimizers(sums, data.metric.p, centers, everywhere)
