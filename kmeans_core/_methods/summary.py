"""summarize: what each cluster holds, and what sets it apart."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.backend import kernels, thread_count
from .._core.data import Data, read_data
from .._data.options import Measuring
from .._data.rules import ParameterError, integer
from .._data.types import Doubles, Indices, Labels
from .groups import Groups, read_labels
from .silhouette import silhouettes, take
from .summary_table import Summary

_SAMPLE_SIZE = integer(2).or_else(None).or_else("auto")
# What "auto" may spend: pairs of rows x values in a row, which is a few tenths of a second.
_SILHOUETTE_WORK = 2**31
_MOST_ROWS, _LEAST_ROWS = 10_000, 1000
_BLOCK_VALUES = 2**16


def summary_of(
    X: Any, labels: Any, columns: Any, sample_weight: Any, sample_size: Any, options: Measuring
) -> Summary:
    sample_size = _SAMPLE_SIZE.check("sample_size", sample_size)
    data = read_data(X, options, sample_weight)
    names, places = read_labels(labels, data.n)
    if columns is None:
        columns = data.columns or [f"column {i}" for i in range(data.d)]
    if isinstance(columns, str) or len(columns) != data.d:
        raise ParameterError(f"columns must have a name for each of X's {data.d} columns.")
    team = kernels.Team(thread_count(options.n_threads))
    with data.explaining():
        groups = Groups(data, places, len(names), team)
        whole = Groups(data, np.zeros(data.n, np.int32), 1, team)
        all_cost = _costs(whole, whole.centers())[1][0]
        centers = groups.centers()
        row_costs, costs = _costs(groups, centers)
        by_cluster, silhouette, scored = _silhouettes(groups, sample_size)
        deviations = _deviations(data, whole.means[0])
    weighed = groups.weights > 0
    gaps = groups.means - whole.means
    contrasts = np.divide(gaps, deviations, out=np.zeros_like(gaps), where=deviations > 0)
    centers[~weighed] = contrasts[~weighed] = np.nan
    inertia = data.metric.combined(costs.tolist())
    return Summary(
        clusters=names,
        columns=list(map(str, columns)),
        sizes=np.bincount(places),
        weights=None if data.weights is None else groups.weights,
        centers=centers,
        costs=costs,
        inertia=inertia,
        explained=max(0.0, float(1 - inertia / all_cost)) if all_cost else 0.0,
        silhouettes=by_cluster,
        silhouette=silhouette,
        silhouette_rows=scored,
        typical_rows=_typical_rows(groups, row_costs),
        contrasts=contrasts,
        deviations=deviations,
    )


def _costs(groups: Groups, centers: Doubles) -> tuple[Doubles, Doubles]:
    """Each row's cost at its centre, and each cluster's objective."""
    data, costs = groups.data, np.empty(groups.data.n)
    groups.measuring(centers).total_cost(groups.labels, None, costs)
    data.metric.to_costs(costs, data.zero_rows)
    if data.metric.unit_rows:  # Rows that cancel have no direction, and cost 1 in any.
        costs[~data.metric.is_center(centers)[groups.labels]] = 1
    if data.metric.p < math.inf:
        return costs, groups.totals(costs)
    largest = np.zeros(groups.k)
    np.maximum.at(largest, groups.labels, costs * (data.weights is None or data.weights > 0))
    return costs, largest


def _typical_rows(groups: Groups, costs: Doubles) -> Indices:
    """A row without weight is typical only of a cluster that has no others."""
    labels, weights = groups.labels, groups.data.weights
    if weights is not None:
        costs = np.where(weights > 0, costs, np.inf)
    least = np.full(groups.k, np.inf)
    np.minimum.at(least, labels, costs)
    nearest = np.flatnonzero(costs == least[labels])
    return nearest[np.unique(labels[nearest], return_index=True)[1]]


def _deviations(data: Data, means: Doubles) -> Doubles:
    """Each column's weighted standard deviation."""
    weights = np.broadcast_to(1.0, data.n) if data.weights is None else data.weights
    if data.rows.sparse:
        return _sparse_deviations(data, means, weights)
    squares, step = np.zeros(data.d), 1 + _BLOCK_VALUES // data.d
    for first in range(0, data.n, step):
        block = np.arange(first, min(first + step, data.n), dtype=np.intp)
        offsets = data.rows.take(block).dense()
        offsets -= means
        offsets *= offsets
        if data.weights is not None:
            offsets *= weights[block, None]
        squares += offsets.sum(axis=0)
    return np.sqrt(squares / float(weights.sum()))


def _sparse_deviations(data: Data, means: Doubles, weights: Doubles) -> Doubles:
    X, total = data.source, weights.sum()
    counts = np.diff(X.indptr)
    values, columns = X.data[: X.indptr[-1]].astype(np.float64), X.indices[: X.indptr[-1]]
    if data.metric.unit_rows:
        unscaled = read_data(X, Measuring()).rows
        values *= unscaled.normalized(kernels.Team(1))[1].repeat(counts)
    shares = weights.repeat(counts)
    stored = np.bincount(columns, np.square(values - means[columns]) * shares, data.d)
    zeros = np.maximum(total - np.bincount(columns, shares, data.d), 0)
    return np.asarray(np.sqrt((stored + zeros * means * means) / total))


def _silhouettes(groups: Groups, size: Any) -> tuple[Doubles, float, int]:
    """Each cluster's mean silhouette, that of all rows, and how many rows they come from."""
    data = groups.data
    if size == "auto":
        size = math.isqrt(_SILHOUETTE_WORK // (8 + data.rows.stored_per_row))
        size = min(max(size, _LEAST_ROWS), _MOST_ROWS)
    rows = sample_of_each(groups.labels, data.weights, size or data.n)
    labels = groups.labels[rows]
    if np.count_nonzero(groups.weights) < 2:
        return np.full(groups.k, np.nan), math.nan, len(rows)
    values = silhouettes(take(data, rows), labels, groups.team)
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows]
    with np.errstate(invalid="ignore"):  # NaN for a cluster without weight
        means = np.bincount(labels, values * weights, groups.k) / np.bincount(
            labels, weights, groups.k
        )
    return means, float(np.nansum(means * groups.weights) / groups.weights.sum()), len(rows)


def sample_of_each(labels: Labels, weights: Doubles | None, size: int) -> Indices:
    """About `size` of the rows with weight, always the same. A small cluster gets more than its
    share, up to a quarter of an equal one, so that every cluster can be scored."""
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    if len(rows) <= size:
        return rows
    labels = labels[rows]
    sizes = np.bincount(labels)
    least = max(size / (4 * np.count_nonzero(sizes)), 8)
    chances = np.maximum(size / len(rows), least / np.maximum(sizes, 1))
    drawn = np.random.RandomState(0).random_sample(len(rows)) < chances[labels]
    missed = np.bincount(labels[drawn], minlength=len(sizes)) == 0
    return rows.compress(drawn | missed[labels])
