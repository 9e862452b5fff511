"""Rows under labels that the caller brings, for the silhouette and the summary."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from .._core.backend import kernels
from .._core.data import Data
from .._core.parts import Update
from .._data.arrays import as_array
from .._data.types import Array, Doubles, Labels


def read_labels(labels: Any, n: int) -> tuple[Array, Labels]:
    """The distinct labels in order, and each row's place among them."""
    given = as_array(labels, "labels")
    if not given.ndim:
        raise ValueError(
            f"Expected a label for each row, such as a Clustering's .labels, but got one "
            f"{type(labels).__name__}."
        )
    if given.shape not in ((n,), (n, 1)):
        raise ValueError(f"labels has shape {given.shape}, but X has {n} rows.")
    given = given.ravel()
    if given.dtype.kind in "iu" and given.min() >= 0 and given.max() < n:  # without a sort
        present = np.bincount(given.astype(np.intp)) > 0
        return np.flatnonzero(present), (np.cumsum(present, dtype=np.int32) - 1)[given]
    try:
        names, places = np.unique(given, return_inverse=True)
    except TypeError as error:
        raise ValueError("labels must be all numbers or all text, with none missing.") from error
    if (names != names).any():
        raise ValueError(f"labels has a missing value at row {np.argmax(given != given)}.")
    return names, places.astype(np.int32)


def costs_at(data: Data, labels: Labels, centers: Array, team: kernels.Team) -> Doubles:
    """Each row's cost at the centre of its label, which need not be the nearest."""
    usable, costs = data.metric.is_center(centers), np.empty(data.n)
    exact = kernels.ExactCosts(data.rows, data.metric.p, team)
    exact.set_centers(np.where(usable[:, None], centers, 1.0))
    exact.total_cost(labels, None, costs)
    data.metric.to_costs(costs, data.zero_rows)
    if not usable.all():  # Under cosine, rows that cancel have no direction, and cost 1 in any.
        costs[~usable[labels]] = 1
    return costs


class Groups:
    """Labels are below k. Use it within `data.explaining()`."""

    def __init__(self, data: Data, labels: Labels, k: int, team: kernels.Team) -> None:
        self.data, self.labels, self.k, self.team = data, labels, k, team
        self._sums = kernels.Sums(data.rows, data.weights, k, team)
        self._sums.follow(labels)
        self.weights = self._sums.tally()[1]

    @cached_property
    def means(self) -> Doubles:
        """Of the rows as the kernels see them; zeros for a cluster without weight."""
        means = np.zeros((self.k, self.data.d))
        if self.data.metric.unit_rows:  # Sums would scale them to length 1.
            kernels.write_means_of_totals(kernels.read_totals(self._sums), means, False)
        else:
            self._sums.write_means(means, True)
        return means

    def centers(self) -> Doubles:
        """The optimum of each cluster under the metric."""
        centers = np.zeros((self.k, self.data.d))
        Update().move(self.data, self._sums, centers, True)
        return centers

    def to_means(self) -> kernels.ExactCosts:
        exact = kernels.ExactCosts(self.data.rows, self.data.metric.p, self.team)
        exact.set_centers(self.means, as_given=True)
        return exact

    def totals(self, values: Doubles) -> Doubles:
        """Each cluster's weighted sum of a value that each row has."""
        weights = self.data.weights
        weighted = values if weights is None else values * weights
        return np.asarray(np.bincount(self.labels, weighted, self.k), np.float64)
