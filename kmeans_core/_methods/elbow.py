"""Clear groups, from the objective alone: it falls steeply up to their number, and then stops."""

from __future__ import annotations

import math

import numpy as np

from .._data.metrics import Metric
from .._data.types import Array

LOOK_AHEAD = 3  # how many larger k a strength depends on
# Chance bends the curve by up to _CHANCE + _SAMPLING / sqrt(rows in a cluster), and the lattices
# that fit an evenly filled box by up to _LATTICE. All come from simulated data.
_CHANCE, _SAMPLING, _LATTICE = 1.6, 2.5, 3.0
_FEW_DISTINCT = 32
# With fewer rows in a cluster, chance reaches this greater strength.
ROWS_PER_CLUSTER, _AMONG_FEW = 5, 1.6


class Elbow:
    """The objective at k = 1, 2, 3, ..., and how sharply it bends."""

    def __init__(self, n: int, d: int, metric: Metric) -> None:
        self.costs = [math.inf]  # by k
        self.is_exact = False  # whether the last k gave each distinct row a centre
        self._n, self._d = n, d
        self._power = metric.p if metric.p < math.inf else 1
        self._are_groups = False

    def end_at(self, distinct_rows: Array) -> None:
        """A few repeated rows are groups. Many, or a whole grid of them, are rounded values."""
        self.is_exact, k = True, len(distinct_rows)
        if k < _FEW_DISTINCT and self._n >= 2 * k:
            levels = 1 + np.count_nonzero(np.diff(np.sort(distinct_rows, axis=0), axis=0), axis=0)
            levels = levels[levels > 1][:k].tolist()
            self._are_groups = len(levels) < 2 or math.prod(levels) > 1.5 * k

    def strength(self, k: int) -> float:
        """What the k-th centre gains over what the next ones do. Above 1 is more than chance."""
        costs, power = self.costs, self._power
        if k == 1:
            return 0.0
        if k == len(costs) - 1:  # No later gain exists.
            return (_FEW_DISTINCT / k) ** 2 if self._are_groups else 0.0
        later = costs[k + 1 : k + 1 + LOOK_AHEAD]
        earlier = reversed(costs[max(1, k - LOOK_AHEAD) : k])
        # Several centres on each side, since one gain alone may be luck.
        before = min((cost - costs[k]) / removed for removed, cost in enumerate(earlier, 1))
        after = max((costs[k] - cost) / added for added, cost in enumerate(later, 1))
        if before <= 0 or after <= 0:
            return 0.0
        # Rows spread evenly on a line bend the most without having groups: their cost is k^-power.
        on_a_line = (1 - ((k - 1) / k) ** power) / (1 - (k / (k + 1)) ** power)
        bend = min(before / after * ((k - 1) / k) ** power / on_a_line, 1e100)
        # In the units of squares. Lower powers are not raised to them: that would inflate chance.
        bend **= min(2 / power, 1)
        # The logarithm of the room that all the rows take up, over that of the k clusters.
        vacancy = (self._slope(1, k) * self._d - 1) * math.log(k)
        if bend < _LATTICE and vacancy < 0.1 + 2 / math.sqrt(self._n):
            bend = min(bend, 1.0)
        distinct = len(costs) - 1 if self.is_exact else self._n
        strength = float(bend / (_CHANCE + _SAMPLING * math.sqrt(k / distinct)))
        is_doubtful = self._n < ROWS_PER_CLUSTER * k and strength < _AMONG_FEW
        return min(strength, 1.0) if is_doubtful else strength

    def _slope(self, few: int, many: int) -> float:
        """How fast the clusters' radius falls with k, in logarithms: 1 / d for a filled box."""
        wide, narrow = (self.costs[k] / max(self._n - k, 1) for k in (few, many))
        if not (wide and narrow):
            return math.inf
        return (math.log(wide) - math.log(narrow)) / (self._power * math.log(many / few))

    def lies_ahead(self) -> bool:
        """Whether the fall is speeding up at the last k, as it does on the way to an elbow."""
        last = len(self.costs) - 1
        start = last * 3 // 4
        if start < 2 or self.is_exact or self._n < 10 * last:
            return False
        gains = -np.diff(self.costs[start - 1 :])
        if gains[-1] < gains.max() / 4:
            return False  # the elbow is behind
        return self._slope(start, last) > 1.3 * max(1 / self._d, self._slope(1, start)) + 0.06
