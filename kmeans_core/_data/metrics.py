"""Each metric's units, its zero rows, and its rule for centres.

The kernels know one thing: the *reference cost*, a p-norm to the power p. A Metric says what they
are to measure, and turns what they find into its own costs and distances.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, ClassVar

import numpy as np

from .rules import ParameterError
from .types import Array, Doubles, Indices

TotalCost = Callable[["Doubles | None", "Doubles | None"], float]
"""From weights and an array for each row's reference cost, to the weighted total of those."""


@dataclass(frozen=True)
class Metric:
    """Minkowski's for a finite p. A centre minimises the sum of its rows' costs."""

    name: str
    p: float

    unit_rows: ClassVar[bool] = False  # rows and centres are scaled to length 1
    cost_factor: ClassVar[float] = 1  # from the reference cost to this metric's
    zero_row_cost: ClassVar[float] = 1  # of a row that cannot be scaled to length 1, at any centre

    @cached_property
    def has_means(self) -> bool:
        """Whether a centre follows from the sum of its rows. Sparse rows and Dask need that."""
        return self.p == 2

    @cached_property
    def is_euclidean(self) -> bool:
        return self.p == 2 and not self.unit_rows

    @property
    def root(self) -> float:
        """A distance is this root of a cost."""
        return self.p

    def objective(self, total_cost: TotalCost, rows: Any, out: Doubles | None = None) -> float:
        """The inertia of `rows`, which have n, weights and zero_rows. Costs go to `out`."""
        total = total_cost(rows.weights, out)
        if out is not None:
            self.to_costs(out, rows.zero_rows)
        return total * self.cost_factor

    def to_costs(self, reference_costs: Doubles, zero_rows: Indices | None = None) -> None:
        """Convert in place."""
        if self.cost_factor != 1:
            reference_costs *= self.cost_factor
        if zero_rows is not None:
            reference_costs[zero_rows] = self.zero_row_cost

    def to_distances(self, costs: Doubles) -> None:
        """Convert in place. For a root other than 1 or 2, the last bit varies with the CPU."""
        if self.root != 1:
            costs **= 1 / self.root

    def combined(self, objectives: Sequence[float]) -> float:
        """The objective of several sets of rows together."""
        return math.fsum(objectives)

    def is_center(self, points: Array) -> Any:
        """Whether each point, along the last axis, can be a centre."""
        return np.ones(points.shape[:-1], dtype=bool)

    def check_centers(self, centers: Array, name: str) -> None:
        """Refuse given centres that cannot be."""

    def rounding_cost(self, dtype: np.dtype[Any]) -> float:
        """The most that a row can cost at a centre that was set to it."""
        return 0


class Largest(Metric):
    """Minkowski's for an infinite p. The objective is the largest distance, not their sum."""

    @property
    def root(self) -> float:
        return 1

    def objective(self, total_cost: TotalCost, rows: Any, out: Doubles | None = None) -> float:
        costs = np.empty(rows.n) if out is None else out
        total_cost(None, costs)
        return float(costs.max(initial=0, where=rows.weights is None or rows.weights > 0))

    def combined(self, objectives: Sequence[float]) -> float:
        return max(objectives)


class Cosine(Metric):
    """One minus the cosine, which between unit vectors is half their squared distance.

    A centre is the direction of its rows' mean. A row of zeros has no direction: it gets label 0
    and cost 1, and pulls no centre.
    """

    unit_rows = True
    cost_factor = 0.5

    @property
    def root(self) -> float:
        return 1

    def objective(self, total_cost: TotalCost, rows: Any, out: Doubles | None = None) -> float:
        total = super().objective(total_cost, rows, out)
        if (zeros := rows.zero_rows) is None:
            return total
        # A zero row's reference cost is 1, which the factor has scaled too.
        weight = len(zeros) if rows.weights is None else rows.weights[zeros].sum()
        return float(total + weight * (self.zero_row_cost - self.cost_factor))

    def is_center(self, points: Array) -> Any:
        return points.any(axis=-1)

    def check_centers(self, centers: Array, name: str) -> None:
        # The first column mostly spares a look at the others.
        if not (centers[:, 0].all() or (usable := self.is_center(centers)).all()):
            raise ValueError(f"Row {usable.argmin()} of {name} is all zero, so it has no cosine.")

    def rounding_cost(self, dtype: np.dtype[Any]) -> float:
        return 16 * float(np.finfo(dtype).eps) ** 2  # a centre is rounded after its scaling


NO_DIRECTION = "metric='cosine' needs a row of positive weight that is not all zero."
EUCLIDEAN = Metric("euclidean", 2.0)
_NAMED = {each.name: each for each in (EUCLIDEAN, Metric("manhattan", 1.0), Cosine("cosine", 2.0))}
NAMES_WITH_MEANS = tuple(name for name, metric in _NAMED.items() if metric.has_means)
WITH_MEANS = " or ".join(map(repr, NAMES_WITH_MEANS))  # for messages


@lru_cache(maxsize=32)
def metric_of(name: str, p: float | None) -> Metric:
    if name not in _NAMED:
        return (Largest if p == math.inf else Metric)(name, float(p or 2))
    if p not in (None, _NAMED[name].p):
        raise ParameterError(f"p={p} needs metric='minkowski', not {name!r}.")
    return _NAMED[name]
