"""The optimum for one column.

The least cost of m clusters is convex in m. So some penalty per cluster makes k the best number,
and the best cuts under that penalty are the best for k: neither time nor memory grows with k.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._core.backend import kernels
from .._core.engine import LocalEngine
from .._data.types import Array, Doubles, Indices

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
    return rows.d == 1 and engine.metric.is_euclidean and rows.n < 2**31 - 1 and inertia < _HIGHEST


def optimal_centers(engine: LocalEngine, k: int, inertia: float) -> Array:
    """The best k centres, ascending. `inertia` is that of any k centres."""
    engine.release()  # the sorted values and their cuts take the room
    values, weights = _distinct(engine.data.rows.dense().ravel(), engine.weights)
    centers = np.full((k, 1), values[-1], dtype=engine.data.dtype)
    if len(values) <= k:
        centers[: len(values), 0] = values
        return centers
    bound = max(inertia, _LOWEST)
    penalty = _guess_penalty(values, weights, k, bound)
    cuts = _best_cuts(kernels.Segmenter(values, weights), k, bound, penalty).at
    sums = kernels.Sums(kernels.Rows(values[:, None]), weights, k, kernels.Team(1))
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
    starts = _run_starts(column)
    if weights is None:
        return column[starts], np.diff(starts, append=len(column)).astype(np.float64)
    return column[starts], np.add.reduceat(weights, starts)


def _run_starts(column: Doubles) -> Indices:
    return np.flatnonzero(np.concatenate(([True], column[1:] != column[:-1])))


def _guess_penalty(values: Doubles, weights: Doubles, k: int, bound: float) -> float:
    """The penalty that suits a histogram of the values. It usually suits the values too."""
    # In smooth data the cost falls as 1 / m^2, so the penalty that gives m is 2 cost / m ~ 1 / m^3.
    penalty = 2 * bound / k
    # Bins of 1/256 of the clusters' radius raise the optimum by under 1%.
    with np.errstate(all="ignore"):
        bins = _run_starts(np.floor(values * (256 * np.sqrt(weights.sum()) / np.sqrt(bound))))
    if not k < len(bins) < len(values) // 4:
        return penalty
    histogram = kernels.Segmenter(values[bins], np.add.reduceat(weights, bins))
    return min(max(_best_cuts(histogram, k, bound, penalty).penalty, _LOWEST), 2 * bound)


def _best_cuts(segmenter: kernels.Segmenter, k: int, bound: float, penalty: float) -> _Cuts:
    """Search for the penalty from a guess. Twice `bound` is above the optimum, and so enough."""
    fewer: _Cuts | None = None
    more: _Cuts | None = None
    on_chord = False
    while True:
        found = _Cuts(*segmenter.cut(penalty, 2 * bound + k * penalty), penalty)
        m = found.clusters
        if m <= k and _LOOSE * (tighter := max(found.cost, _LOWEST)) < bound:
            return _best_cuts(segmenter, k, tighter, 2 * tighter / k)
        if m == k:
            return found
        is_new = (fewer.clusters if fewer else 0) < m < (more.clusters if more else np.inf)
        if fewer and more and on_chord and not is_new:
            return _Cuts(_splice(fewer.at, more.at, k), found.cost + (m - k) * penalty, penalty)
        fewer, more = (found, more) if m < k else (fewer, found)
        penalty *= m * m * m / (k * k * k)  # as for smooth data
        if fewer and more:
            # The chord's slope finds a number in between, or shows that all of them tie.
            is_wide = more.clusters - fewer.clusters > 12
            on_chord = not (is_wide and is_new and more.penalty < penalty < fewer.penalty)
            if on_chord:
                penalty = (fewer.cost - more.cost) / (more.clusters - fewer.clusters)
        elif not is_new:
            penalty *= 16 if more else 1 / 16
        if m > k:
            bound = max(bound, found.penalty)  # the optimum is at least that, whatever was rounded
        penalty = min(penalty, 2 * bound)


def _splice(fewer: Indices, more: Indices, k: int) -> Indices:
    """Cuts for k clusters from two sets that are both best under one penalty.

    Where a cluster of `more` lies inside one of `fewer`, the two sets can trade tails. By the
    quadrangle inequality that does not raise the sum of their totals, so both results are best too.
    """
    extra = k + 1 - len(fewer)
    i = int(np.argmax(more[extra + 1 : k + 1] <= fewer[1:]))
    return np.concatenate((more[: i + extra + 1], fewer[i + 1 :]))
