"""The engine's parts for clusters of limited size, and for centres that stay put."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from .._core.backend import kernels
from .._core.data import Data
from .._core.engine import LocalEngine
from .._core.parts import Assignment, Update
from .._core.prepared import Prepared
from .._data.limits import Limits, read_limits
from .._data.options import Limiting, Options
from .._data.types import Array, Doubles, Indices, Labels
from .transport import Transport, median
from .whole_rows import whole_rows


class LimitedAssignment(Assignment):
    """The cheapest labels that keep to the limits. While those do not bind, it is its base."""

    def __init__(self, prepared: Prepared, limits: Limits) -> None:
        super().__init__(prepared)
        self._prepared, self._limits = prepared, limits
        self._transport = Transport(prepared, self.exact, limits)
        self._refills: dict[int, int] = {}

    def label(self, centers: Array) -> Labels:
        transport, network = self._transport, self._transport.network
        earlier = self._earlier_labels()
        is_free = not transport.prices.any()
        if is_free:
            if not hasattr(self, "_search"):
                self._search = self._prepared.search(self.exact)
            network.follow(super().label(centers))
            if self._limits.allow(network.loads):
                return self.labels
            del self._search  # whose bounds would miss the moves to come
        else:
            self.exact.set_centers(centers)
        transport.solve(centers, self._typical_cost(centers), is_free)
        self.labels = network.labels
        if self._limits.units is not None:
            self._round(earlier)
        return self.labels

    def _earlier_labels(self) -> Labels | None:
        """Those that the present centres were made from, where `_round` needs them."""
        if self._limits.units is None or not self.exact.k:
            return None
        labels = self.labels.copy()
        while self._refills:
            labels.put(*self._refills.popitem())
        return labels

    @cached_property
    def _few_rows(self) -> tuple[Indices, kernels.ExactCosts]:
        n, units = self.data.n, self._limits.units
        rows = np.arange(0, n, n // 256 + 1) if units is None else np.flatnonzero(units)
        rows = rows[:: len(rows) // 257 + 1].copy()
        view = self.data.rows.take(rows)
        return rows, kernels.ExactCosts(view, self.data.metric.p, kernels.Team(1))

    def _typical_cost(self, centers: Array) -> float:
        """The scale of the search for prices: the median cost of the last labels."""
        rows, exact = self._few_rows
        exact.set_centers(centers)
        costs, labels = np.empty(len(rows)), self.labels[rows]
        for others in labels, (labels + 1) % len(centers):  # for rows that lie on their centres
            exact.total_cost(others, None, costs)
            if costs.any():
                return median(costs[costs > 0])
        return 1

    def _round(self, earlier: Labels | None) -> None:
        """Rounding saves a varying amount, so the earlier labels may still be the cheaper."""
        network = self._transport.network
        labels, found = network.labels.copy(), whole_rows(network.split_rows())
        labels[list(found)] = list(found.values())
        if earlier is not None:
            cost = partial(self.exact.total_cost, weights=self.data.weights)
            labels = min(labels, earlier, key=cost)
        network.follow(labels)

    def keep_spare(self, costs: Doubles) -> None:
        limits, loads = self._limits, self._transport.network.loads
        if limits.least.any():
            units = 1 if limits.units is None else limits.units
            costs[(loads - limits.least)[self.labels] < units] = 0
            # A second row might be one too many for its cluster.
            farthest = costs.argmax()
            costs[:farthest] = costs[farthest + 1 :] = 0

    def note_refill(self, row: int, cluster: int) -> None:
        self._refills[row] = cluster


class FixedUpdate(Update):
    """The first centres stay as they are."""

    def __init__(self, n_fixed: int) -> None:
        self.n_fixed = n_fixed

    def move(self, data: Data, sums: kernels.Sums, centers: Array, everywhere: bool) -> None:
        fixed = centers[: self.n_fixed].copy()
        super().move(data, sums, centers, everywhere)
        centers[: self.n_fixed] = fixed


def engine_for(data: Data, k: int, options: Options) -> LocalEngine:
    """An engine with the parts that the options call for."""
    if not options.constraints:
        return LocalEngine(data, k, options)
    limits = read_limits(options, k, data.n, data.weights)
    assignment = Assignment if limits is None else partial(LimitedAssignment, limits=limits)
    fixed: Any = options.fixed
    update = Update() if fixed is None else FixedUpdate(len(fixed))
    return LocalEngine(data, k, options, assignment, update)


def share_out(
    data: Data,
    centers: Array,
    options: Limiting,
    labels: Labels | None = None,
    distances: Doubles | None = None,
) -> Labels:
    """What `nearest` is without limits."""
    limits = read_limits(options, len(centers), data.n, data.weights)
    assert limits is not None
    if labels is None:
        labels = np.empty(data.n, dtype=np.int32)
    with data.explaining(centers):
        assignment = LimitedAssignment(Prepared(data, len(centers), options), limits)
        labels[:] = assignment.label(centers)
        if distances is not None:
            assignment.inertia(distances)
            data.metric.to_distances(distances)
    return labels
