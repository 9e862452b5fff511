"""summarize: what each cluster holds, and what sets it apart."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.backend import kernels, thread_count
from .._core.data import Data, read_data
from .._data.centers import read_centers
from .._data.options import Measuring
from .._data.rules import ParameterError
from .._data.types import Doubles, Indices
from .groups import Groups, costs_at, read_labels
from .silhouette import sampled_silhouettes
from .summary_table import Summary

_BLOCK_VALUES = 2**16


def summary_of(
    X: Any,
    labels: Any,
    centers: Any,
    columns: Any,
    sample_weight: Any,
    sample_size: Any,
    options: Measuring,
) -> Summary:
    data = read_data(X, options, sample_weight)
    names, places = read_labels(labels, data.n)
    if centers is not None:
        centers = read_centers(centers, data.d, data.columns, data.metric).astype(np.float64)
        if not np.isin(names, np.arange(len(centers))).all():
            raise ValueError(
                f"With {len(centers)} centers, labels must be 0 to {len(centers) - 1}."
            )
        names, places = np.arange(len(centers)), names.astype(np.int32)[places]
    if columns is None:
        columns = data.columns or [f"column {i + 1}" for i in range(data.d)]
    if isinstance(columns, str) or len(columns) != data.d:
        raise ParameterError(f"columns must have a name for each of X's {data.d} columns.")
    team = kernels.Team(thread_count(options.n_threads))
    with data.explaining(centers):
        groups = Groups(data, places, len(names), team)
        whole = Groups(data, np.zeros(data.n, np.int32), 1, team)
        all_cost = _objectives(whole, costs_at(data, whole.labels, whole.centers(), team))[0]
        undefined = (groups.weights == 0) & (centers is None)
        centers = groups.centers() if centers is None else centers
        row_costs = costs_at(data, places, centers, team)
        costs = _objectives(groups, row_costs)
        by_cluster, silhouette, scored = _silhouettes(groups, sample_size)
        deviations = _deviations(data, whole.means[0])
    gaps = groups.means - whole.means
    contrasts = np.divide(gaps, deviations, out=np.zeros_like(gaps), where=deviations > 0)
    centers[undefined] = contrasts[groups.weights == 0] = np.nan
    inertia = data.metric.combined(costs.tolist())
    return Summary(
        clusters=names,
        columns=list(map(str, columns)),
        sizes=np.bincount(places, minlength=groups.k),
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


def _objectives(groups: Groups, costs: Doubles) -> Doubles:
    """Each cluster's, from the costs of the rows."""
    if groups.data.metric.p < math.inf:
        return groups.totals(costs)
    largest, weights = np.zeros(groups.k), groups.data.weights
    np.maximum.at(largest, groups.labels, costs * (weights is None or weights > 0))
    return largest


def _typical_rows(groups: Groups, costs: Doubles) -> Indices:
    """A row without weight is typical only of a cluster that has no others. No row is -1."""
    labels, weights = groups.labels, groups.data.weights
    if weights is not None:
        costs = np.where(weights > 0, costs, np.inf)
    least = np.full(groups.k, np.inf)
    np.minimum.at(least, labels, costs)
    nearest = np.flatnonzero(costs == least[labels])
    clusters, firsts = np.unique(labels[nearest], return_index=True)
    typical = np.full(groups.k, -1, np.intp)
    typical[clusters] = nearest[firsts]
    return typical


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
    rows, values = sampled_silhouettes(groups.data, groups.labels, size, groups.team)
    if np.count_nonzero(groups.weights) < 2:
        return np.full(groups.k, np.nan), math.nan, len(rows)
    labels, weights = groups.labels[rows], groups.data.weights
    shares = np.ones(len(rows)) if weights is None else weights[rows]
    with np.errstate(invalid="ignore"):  # NaN for a cluster without weight
        means = np.bincount(labels, values * shares, groups.k) / np.bincount(
            labels, shares, groups.k
        )
    return means, float(np.nansum(means * groups.weights) / groups.weights.sum()), len(rows)
