"""One pass over rows, with centres that stay where they are."""

from __future__ import annotations

import numpy as np

from .._data.options import Measuring
from .._data.rules import integer
from .._data.types import Array, Doubles, Labels
from .backend import kernels
from .data import Data
from .parts import Assignment
from .plan import is_few
from .prepared import Prepared, team_for


def label_rows(
    data: Data, centers: Array, options: Measuring, out: Labels | None = None
) -> Assignment:
    """May raise a CostError, for `Data.explaining`."""
    assignment = Assignment(Prepared(data, len(centers), options, one_pass=True), out)
    assignment.label(centers)
    return assignment


def nearest(
    data: Data,
    centers: Array,
    options: Measuring,
    labels: Labels | None = None,
    distances: Doubles | None = None,
) -> Labels:
    """Each row's nearest centre. The arrays to fill, if given, are contiguous."""
    if labels is None:
        labels = np.empty(data.rows.n, dtype=np.int32)
    if not _nearest_directly(data, centers, labels, distances):
        with data.explaining(centers):
            assignment = label_rows(data, centers, options, labels)
            if distances is not None:
                assignment.write_costs(distances)
    if distances is not None:
        data.metric.to_distances(distances)
    return labels


def nearest_shape(n_nearest: int | None, k: int) -> tuple[int, ...]:
    """The shape of one row's labels."""
    return () if n_nearest is None else (int(integer(1, k).check("n_nearest", n_nearest)),)


def nearest_few(
    data: Data, centers: Array, options: Measuring, labels: Labels, distances: Doubles | None = None
) -> Labels:
    """As `nearest`, with as many centres for each row as `labels` has columns, nearest first."""
    m = labels.shape[1]
    prepared = Prepared(data, len(centers), options, one_pass=True)
    with data.explaining(centers):
        kernels.NearestFew(prepared.screen, prepared.exact(), m, labels, distances).label(centers)
    if data.zero_rows is not None:
        labels[data.zero_rows] = np.arange(m)
    if distances is not None:
        data.metric.to_costs(distances, data.zero_rows)
        data.metric.to_distances(distances)
    return labels


def _nearest_directly(data: Data, centers: Array, labels: Labels, costs: Doubles | None) -> bool:
    """False if the plan is another, or the direct search lacks what these rows need."""
    rows = data.rows
    # It knows no zero rows, and lacks the arithmetic that gives a sparse row its cost.
    if data.zero_rows is not None or (rows.sparse and costs is not None):
        return False
    if not is_few(rows.n, rows.d, len(centers)):
        return False
    targets = kernels.Rows(centers)
    if rows.unit:
        targets = targets.normalized(kernels.Team(1))[0]
    done = kernels.nearest_directly(rows, targets, data.metric.p, labels, costs)
    if done and costs is not None:
        data.metric.to_costs(costs)
    return bool(done)


def total_cost(data: Data, centers: Array, options: Measuring) -> float:
    """The objective of the rows at their nearest centres."""
    with data.explaining(centers):
        return label_rows(data, centers, options).inertia()


def all_distances(data: Data, centers: Array, options: Measuring) -> Array:
    """The distance from every row to every centre."""
    metric, team = data.metric, team_for(data, len(centers), options)
    exact = kernels.ExactCosts(data.rows, metric.p, team)
    out = np.empty((data.n, len(centers)), dtype=data.dtype)
    with data.explaining(centers):
        exact.set_centers(centers)
        kernels.write_distances(exact, out, metric.cost_factor, metric.root)
    if data.zero_rows is not None:
        out[data.zero_rows] = metric.zero_row_cost
    return out
