"""The optimum for one column, and for each of many. src/methods/levels.pxi has the method."""

from __future__ import annotations

import math

import numpy as np

from .._core.backend import kernels
from .._core.data import Data
from .._core.predict import label_rows
from .._core.results import Clustering, snapshot
from .._data.centers import read_start
from .._data.metrics import metric_of
from .._data.options import Options
from .._data.types import Array, Doubles, Labels


def is_solvable(n: int, d: int, options: Options) -> bool:
    """The optimum knows of no other metric, no limits and no fixed centres."""
    euclidean = metric_of(options.metric, options.p).is_euclidean
    return d == 1 and n < 2**31 - 1 and euclidean and not options.constraints


def goes_straight_to_optimum(n: int, d: int, options: Options) -> bool:
    """Whether a fit needs no start and no iteration."""
    return bool(options.refine) and is_solvable(n, d, options) and (options.max_samples or n) >= n


def optimal_fit(data: Data, k: int, options: Options) -> tuple[Clustering, int] | None:
    """The fit, and how many of its clusters are empty. None as for `optimal_centers`."""
    if options.start == "centers":
        read_start(options.init, k, data, data.metric)  # which checks it
    centers, distinct = optimal_centers(data, k)
    if not distinct:
        return None
    assignment = label_rows(data, centers, options)
    inertia, history = assignment.inertia(), None
    if options.history or options.callback:
        moved = data.n if data.weights is None else int(np.count_nonzero(data.weights))
        state = snapshot(0, centers, inertia, moved)
        history = (state,) if options.history else None
        if options.callback:
            options.callback(state)
    return Clustering(centers, assignment.labels, inertia, 0, "optimal", history), k - distinct


def optimal_centers(data: Data, k: int, inertia: float = math.inf) -> tuple[Array, int]:
    """The best k centres, ascending, and how many differ; 0 near the limits of float64.

    `inertia` is that of any k centres.
    """
    weights = None if data.weights is None else data.weights[None]
    ordered, weights = _in_order(data.rows.dense().T, weights)
    levels = np.empty((1, k), data.dtype)
    distinct = kernels.Levels(data.n, k, kernels.Team(1)).find(ordered, weights, levels, inertia)
    return levels.reshape(k, 1), int(distinct[0])


def optimal_levels(
    columns: Array, weights: Doubles | None, team: kernels.Team, out: tuple[Array, Labels, Doubles]
) -> Labels:
    """Write the centres, labels and inertia that `optimal_fit` gives for each row of `columns`.

    Returns how many of each one's centres differ, or 0 where it needs a fit of its own.
    """
    levels, labels, inertia = out
    solver = kernels.Levels(columns.shape[1], levels.shape[1], team)
    distinct = solver.find(*_in_order(columns.copy(), weights), levels)
    solver.label(columns, weights, levels, labels, inertia)
    distinct[~np.isfinite(inertia)] = 0
    return distinct


def _in_order(columns: Array, weights: Doubles | None) -> tuple[Doubles, Doubles | None]:
    """Each row's values in ascending order, and their weights. May reorder `columns`."""
    if weights is None:
        columns.sort(axis=1)
    else:
        order = np.argsort(columns, axis=1, kind="stable")
        columns, weights = (np.take_along_axis(each, order, 1) for each in (columns, weights))
    return np.ascontiguousarray(columns, np.float64), weights
