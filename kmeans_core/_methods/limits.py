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
from .._data.types import Array, Doubles, Labels
from .bundles import Bundles, bundles_of
from .transport import Transport
from .whole_rows import Part, whole_rows


class LimitedAssignment(Assignment):
    """The cheapest labels that keep to the limits. While those do not bind, it is its base."""

    def __init__(self, prepared: Prepared, limits: Limits) -> None:
        super().__init__(prepared)
        self._prepared, self._limits = prepared, limits
        self._network = kernels.Network(self.data.n, len(limits.least), limits.units)
        self._is_free = True  # of prices
        self._bundles: Bundles | None = None
        self._refills: dict[int, int] = {}

    def label(self, centers: Array) -> Labels:
        earlier = self._earlier_labels()
        if self._is_free:
            if not hasattr(self, "_search"):
                self._search = self._prepared.search(self.exact)
            self._network.follow(super().label(centers))
            if self._limits.allow(self._network.loads):
                return self.labels
            del self._search  # whose bounds would miss the moves to come
        else:
            self.exact.set_centers(centers)
        self._solve(centers)
        if self._bundles is not None:
            self._round(*self._bundles.unpack(self._transport.network), earlier)
        elif self._limits.units is not None or earlier is not None:
            self._round(self._network.labels.copy(), self._network.split_rows(), earlier)
        self.labels = self._network.labels
        return self.labels

    @cached_property
    def _transport(self) -> Transport:
        """Made when the limits first bind."""
        self._bundles = bundles_of(self.data.rows, self._limits)
        if self._bundles is None:
            return Transport(self._prepared, self.exact, self._limits, self._network)
        limits = self._limits._replace(units=self._bundles.units)
        return Transport.of_some(self._prepared, self._bundles.rows, limits)

    def _solve(self, centers: Array) -> None:
        transport = self._transport
        if self._bundles is not None:
            transport.exact.set_centers(centers)
            if self._is_free:
                transport.network.follow(self.labels[self._bundles.rows])
        transport.optimize(centers, self._is_free)
        self._is_free = not transport.prices.any()

    def _earlier_labels(self) -> Labels | None:
        """Those that the present centres were made from, where `_round` needs them."""
        if not self.exact.k or (self.data.metric.has_means and self._limits.units is None):
            self._refills.clear()
            return None
        labels = self.labels.copy()
        while self._refills:
            labels.put(*self._refills.popitem())
        return labels

    def _round(self, labels: Labels, parts: list[Part], earlier: Labels | None) -> None:
        """Rounding saves a varying amount, so the earlier labels may still be the cheaper.

        They also win a tie: medians, and rows too light to count, could move for ever at no gain.
        """
        found = whole_rows(parts)
        labels[list(found)] = list(found.values())
        if earlier is not None:
            if self.data.weights is not None:
                np.copyto(earlier, labels, where=self.data.weights == 0)
            cost = partial(self.exact.total_cost, weights=self.data.weights)
            labels = min(earlier, labels, key=cost)
        self._network.follow(labels)

    def keep_spare(self, costs: Doubles) -> None:
        limits, loads = self._limits, self._network.loads
        if limits.units is not None:
            costs[limits.units == 0] = 0  # too light to count, so the prices would send it back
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
    fixed: Any = options.fixed
    update = Update() if fixed is None else FixedUpdate(len(fixed))
    limits = read_limits(options, k, data.n, data.weights, update.n_fixed)
    assignment = Assignment if limits is None else partial(LimitedAssignment, limits=limits)
    return LocalEngine(data, k, options, assignment, update)


def share_out(
    data: Data,
    centers: Array,
    options: Limiting,
    labels: Labels | None = None,
    distances: Doubles | None = None,
) -> Labels:
    """What `nearest` is without limits."""
    limits = read_limits(options, len(centers), data.n, data.weights, len(centers))
    assert limits is not None
    if labels is None:
        labels = np.empty(data.n, dtype=np.int32)
    with data.explaining(centers):
        assignment = LimitedAssignment(Prepared(data, len(centers), options), limits)
        labels[:] = assignment.label(centers)
        if distances is not None:
            assignment.write_costs(distances)
            data.metric.to_distances(distances)
    return labels
