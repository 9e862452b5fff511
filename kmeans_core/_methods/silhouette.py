"""The silhouette (Rousseeuw 1987): how much nearer a row is to its own cluster than to the next."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._core.backend import kernels, thread_count
from .._core.data import Data, read_data
from .._data.draws import RandomDraws
from .._data.options import Measuring
from .._data.rules import integer
from .._data.types import Doubles, Indices, Labels
from .groups import Groups, read_labels

_SAMPLE_SIZE = integer(1).or_else(None)
# What "auto" may spend: pairs of rows x values in a row, which is about a tenth of a second.
_WORK = 2**31
_MOST_ROWS, _LEAST_ROWS = 10_000, 1000


def checked_silhouettes(
    X: Any, labels: Any, options: Measuring, sample_size: int | None = None, seed: Any = None
) -> Doubles:
    """With scikit-learn's draws and refusals."""
    sample_size = _SAMPLE_SIZE.check("sample_size", sample_size)
    data = read_data(X, options)
    places = read_labels(labels, data.n)[1]
    if sample_size is not None:
        with RandomDraws(seed) as random:
            rows = random.permutation(data.n)[:sample_size].astype(np.intp)
        data, places = _take(data, rows), places[rows]
    if not 1 < (k := np.count_nonzero(np.bincount(places))) < data.n:
        raise ValueError(
            f"Number of labels is {k}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    with data.explaining():
        return silhouettes(data, places, kernels.Team(thread_count(options.n_threads)))


def sampled_silhouettes(
    data: Data, labels: Labels, size: Any, team: kernels.Team
) -> tuple[Indices, Doubles]:
    """About `size` of the rows with weight, always the same, and their silhouettes.

    A small cluster gets more than its share, up to a quarter of an equal one.
    """
    size = _SAMPLE_SIZE.or_else("auto").check("sample_size", size) or data.n
    if size == "auto":
        size = math.isqrt(_WORK // (8 + data.rows.stored_per_row))
        size = min(max(size, _LEAST_ROWS), _MOST_ROWS)
    rows = np.arange(data.n) if data.weights is None else np.flatnonzero(data.weights)
    if len(rows) > size:
        owners = labels[rows]
        sizes = np.bincount(owners)
        least = max(size / (4 * int(np.count_nonzero(sizes))), 8)
        chances = np.maximum(size / len(rows), least / np.maximum(sizes, 1))
        drawn = np.random.RandomState(0).random_sample(len(rows)) < chances[owners]
        missed = np.bincount(owners[drawn], minlength=len(sizes)) == 0
        rows = rows[drawn | missed[owners]]
    return rows, silhouettes(_take(data, rows), labels[rows], team)


def _take(data: Data, rows: Indices) -> Data:
    """`Data.take` for rows that may be all zero."""
    taken = data.take(rows)
    if data.zero_rows is not None:
        taken.zero_rows = np.flatnonzero(np.isin(rows, data.zero_rows))
    return taken


def silhouettes(data: Data, labels: Labels, team: kernels.Team) -> Doubles:
    """Each row's. All rows have weight. A lone row, or the only cluster's, gets 0."""
    names, labels = read_labels(labels, data.n)
    if len(names) == 1:
        return np.zeros(data.n)
    groups = Groups(data, labels, len(names), team)
    own, other = (_cosine_distances if data.metric.unit_rows else _distances)(groups)
    fellows = groups.weights[labels] - (1 if data.weights is None else data.weights)
    scored = (fellows > 0) & (np.bincount(labels)[labels] > 1)
    np.divide(own, fellows, out=own, where=scored)
    larger = np.maximum(own, other)
    return np.divide(other - own, larger, out=np.zeros(data.n), where=scored & (larger > 0))


def mean(values: Doubles, weights: Doubles | None = None) -> float:
    if weights is None:
        return math.fsum(values.tolist()) / len(values)
    return math.fsum((values * weights).tolist()) / math.fsum(weights.tolist())


def _distances(groups: Groups) -> tuple[Doubles, Doubles]:
    """Each row's total distance to its own cluster, and its least mean distance to another."""
    exact = groups.to_means()
    own, other, _ = kernels.mean_distances(exact, groups.labels, groups.data.weights)
    if not (np.isfinite(own).all() and np.isfinite(other).all()):
        raise kernels.NonFiniteError
    if not other.any() and (groups.means != groups.means[0]).any():
        raise kernels.VanishingError
    return own, other


def _cosine_distances(groups: Groups) -> tuple[Doubles, Doubles]:
    """The same without a pair of rows.

    With z = 1 for a row of zeros, 2 (1 - x.y) = |x - y|^2 + z(x) + z(y). Over a cluster of mean c,
    that averages to |x - c|^2 + z(x) + the mean of |y - c|^2 + z(y).
    """
    data, labels = groups.data, groups.labels
    exact, own = groups.to_means(), np.empty(data.n)
    zeros = np.empty(0, np.intp) if data.zero_rows is None else data.zero_rows
    exact.total_cost(labels, None, own)
    own[zeros] += 1
    spreads = groups.totals(own) / groups.weights
    other = kernels.least_other_cost(exact, labels, spreads)
    other[zeros] += 1
    own += spreads[labels]
    for distances in own, other:  # Rounding must not part rows that have one direction.
        distances[distances <= data.metric.rounding_cost(own.dtype)] = 0
    own *= groups.weights[labels]
    # That has put a row of zeros at 1 from itself.
    own[zeros] -= 2 * (1 if data.weights is None else data.weights[zeros])
    return own / 2, other / 2
