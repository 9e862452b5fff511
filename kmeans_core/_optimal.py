"""The optimum for one column.

The least cost of m clusters is convex in m. So some penalty per cluster makes k the best number,
and the best cuts under that penalty are the best for k: neither time nor memory grows with k.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ._backend import kernels
from ._engine import LocalEngine
from ._types import Array, Doubles, Indices

# Totals are rounded at the scale of the bound. One that proves this much too high is replaced.
_LOOSE = 1024
# Bounds stay within these, clear of underflow and overflow.
_LOWEST, _HIGHEST = 1e-290, 1e290


class _Cuts(NamedTuple):
    at: Indices
    cost: float
    penalty: float

    @property
    def clusters(self) -> int:
        return len(self.at) - 1


def is_solvable(engine: LocalEngine, inertia: float) -> bool:
    rows = engine.data.rows
    euclidean = engine.strategy.p == 2 and not rows.unit
    return rows.d == 1 and euclidean and rows.n < 2**31 - 1 and inertia < _HIGHEST


def optimal_centers(engine: LocalEngine, k: int, inertia: float) -> Array:
    """The best k centres, ascending. `inertia` is that of any k centres."""
    values, weights = _distinct(engine.data.rows.dense().ravel(), engine.weights)
    centers = np.full((k, 1), values[-1], dtype=engine.data.dtype)
    if len(values) <= k:
        centers[: len(values), 0] = values
        return centers
    cuts = _best_cuts(kernels.Segmenter(values, weights), len(values), k, max(inertia, _LOWEST))
    sums = kernels.Sums(kernels.Rows(values[:, None]), weights, k, 1)
    sums.follow(np.repeat(np.arange(k, dtype=np.int32), np.diff(cuts)))
    sums.write_means(centers)
    return centers


def _distinct(column: Doubles, weights: Doubles | None) -> tuple[Doubles, Doubles]:
    """The distinct values that have weight, ascending, and their weights. Reorders `column`."""
    if weights is None:
        column.sort()
    else:
        order = np.argsort(column, kind="stable")
        order = order[weights[order] > 0]
        column[: len(order)] = column[order]
        column, weights = column[: len(order)], weights[order]
        del order
    starts = np.flatnonzero(np.concatenate(([True], column[1:] != column[:-1])))
    if weights is None:
        return column[starts], np.diff(starts, append=len(column)).astype(np.float64)
    return column[starts], np.add.reduceat(weights, starts)


def _best_cuts(segmenter: kernels.Segmenter, n: int, k: int, bound: float) -> Indices:
    """Search for the penalty. `bound` is at least the optimum, so twice that is always enough."""
    fewer: _Cuts | None = None
    more: _Cuts | None = None
    # In smooth data the cost falls as 1 / m^2, so the penalty that gives m is 2 cost / m ~ 1 / m^3.
    penalty, on_chord = 2 * bound / k, False
    while True:
        found = _Cuts(*segmenter.cut(penalty, 2 * bound + k * penalty), penalty)
        m = found.clusters
        if m <= k and _LOOSE * (tighter := max(found.cost, _LOWEST)) < bound:
            return _best_cuts(segmenter, n, k, tighter)
        if m == k:
            return found.at
        is_new = (fewer.clusters if fewer else 0) < m < (more.clusters if more else n + 1)
        if fewer and more and on_chord and not is_new:
            return _splice(fewer.at, more.at, k)
        fewer, more = (found, more) if m < k else (fewer, found)
        penalty *= m * m * m / (k * k * k)
        if fewer and more:
            # The chord's slope finds a number in between, or shows that all of them tie.
            is_wide = more.clusters - fewer.clusters > 12
            on_chord = not (is_wide and is_new and more.penalty < penalty < fewer.penalty)
            if on_chord:
                penalty = (fewer.cost - more.cost) / (more.clusters - fewer.clusters)
        elif not is_new:
            penalty *= 16 if more else 1 / 16
        penalty = min(penalty, 2 * bound)


def _splice(fewer: Indices, more: Indices, k: int) -> Indices:
    """Cuts for k clusters from two sets that are both best under one penalty.

    Where a cluster of `more` lies inside one of `fewer`, the two sets can trade tails. By the
    quadrangle inequality that does not raise the sum of their totals, so both results are best too.
    """
    extra = k + 1 - len(fewer)
    i = int(np.argmax(more[extra + 1 : k + 1] <= fewer[1:]))
    return np.concatenate((more[: i + extra + 1], fewer[i + 1 :]))
