"""The cheapest way to share rows out under limits, where a row may be split.

Give each centre a price, and send each row where cost + price is least. If the limits then hold,
with every dear cluster full and every cheap one at its least, no other labels cost less: that is
the duality of linear programming. A round lists the rows near a border, and routes those until
the limits hold. The next round checks the new prices against the options that were not listed.

Routing moves one row at a time. So prices that are far off are first mended on a sample.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np

from .._core.backend import kernels
from .._core.prepared import Prepared
from .._data.limits import Limits
from .._data.options import Measuring
from .._data.types import Array, Doubles, Indices

# These decide between equally cheap labels, so they stand here and not with the tuning.
_TIE = 2.0**-42  # of cost + price: well above the rounding that prices gather
_SAMPLE_RATIO = 6
_LEAST_SAMPLE = 3  # rows for each cluster
_FAR_OFF = 1.5
_OPTIONS_PER_MOVE, _SPARE_OPTIONS = 6, 24  # that a cluster's band should hold
_GOLDEN = (math.sqrt(5) - 1) / 2


class Transport:
    """Keeps `network` at the optimum, for the centres that `exact` holds."""

    def __init__(self, prepared: Prepared, exact: kernels.ExactCosts, limits: Limits) -> None:
        self._prepared, self._exact, self._limits = prepared, exact, limits
        self._n, self._k = prepared.data.n, len(limits.least)
        self.network = kernels.Network(self._n, self._k, limits.units)
        self.prices = np.zeros(self._k)
        self._bands = np.zeros(self._k)  # by cluster: how near a border a listed row is

    @cached_property
    def _scan(self) -> kernels.BorderScan:
        return kernels.BorderScan(self._prepared.screen, self._exact, self.network)

    @cached_property
    def _router(self) -> kernels.Router:
        return kernels.Router(self.network)

    def solve(self, centers: Array, typical_cost: float, is_labelled: bool) -> None:
        """`is_labelled` says that the rows are at their best centres for the prices already."""
        if not self._bands.any():
            self._bands = np.full(self._k, typical_cost / 4)
        if not is_labelled:
            self._scan.scan(self.prices, _TIE, self._bands)
        if self._is_far_off():
            self._take_prices_of_sample(centers, typical_cost)
            is_labelled = True
        if is_labelled:
            self._scan.scan(self.prices, _TIE, self._bands)
        self._settle(typical_cost)

    def _quotas(self) -> Indices:
        """The loads that the prices call for."""
        least, most = self._limits.least, self._limits.most
        free = np.minimum(np.maximum(self.network.loads, least), most)
        return np.where(self.prices > 0, most, np.where(self.prices < 0, least, free))

    def _misplaced(self) -> Doubles:
        """How many rows of mean weight each cluster has too many or too few."""
        rows: Doubles = np.abs(self.network.loads - self._quotas()) * (self._n / self._limits.total)
        return rows

    # The sample

    def _is_far_off(self) -> bool:
        """Whether more rows are misplaced than the chance in a sample would leave."""
        if self._n < _SAMPLE_RATIO * _LEAST_SAMPLE * self._k:
            return False
        return math.fsum(self._misplaced()) > _FAR_OFF * math.sqrt(
            _SAMPLE_RATIO * self._n * self._k
        )

    @cached_property
    def _sample(self) -> Transport:
        """One draw from each of many equal stretches of the weight."""
        limits, steps = self._limits, np.arange(self._n // (_SAMPLE_RATIO * self._k) * self._k)
        spots = (steps + steps * _GOLDEN % 1) * (limits.total / len(steps))
        drawn = spots.astype(np.intp).clip(max=limits.total - 1)
        if limits.units is not None:
            drawn = limits.units.cumsum().searchsorted(drawn, "right")
        rows, units = np.unique(drawn, return_counts=True)
        options = Measuring(n_threads=self._prepared.team.threads)
        prepared = Prepared(self._prepared.data.take(rows), self._k, options)
        return Transport(prepared, prepared.exact(), limits.for_sample(units))

    def _take_prices_of_sample(self, centers: Array, typical_cost: float) -> None:
        sample = self._sample
        is_new = not sample._bands.any()
        sample._exact.set_centers(centers)
        sample._start_from(self.prices)
        sample.solve(centers, typical_cost, True)
        if is_new:
            self._bands = sample._bands / 2
        self._start_from(sample.prices)

    def _start_from(self, prices: Doubles) -> None:
        self.prices = prices
        self._scan.scan(prices, _TIE)

    # The rounds

    def _settle(self, reach: float) -> None:
        """Each round adds options, reaches farther, or widens a tie, so there is a last one."""
        network, first_bands, tie, growth = self.network, self._bands, _TIE, 2.0
        first_options, bands = network.n_options.copy(), first_bands
        while (network.loads != (quotas := self._quotas())).any():
            before, n_options = self.prices, network.n_options.sum()
            is_done = self._route(quotas, reach)
            rises = self.prices - before
            wanted = _OPTIONS_PER_MOVE * (network.n_moves + self._misplaced())
            bands = np.where(wanted > network.n_options, np.minimum(2 * bands, 1e300), bands)
            self._scan.scan(self.prices, tie, bands, rises - rises.min())
            if not is_done:
                reach, growth = reach * growth, min(2 * growth, 2.0**16)
            elif network.n_options.sum() == n_options:
                tie *= 2
        factors = (_OPTIONS_PER_MOVE * network.n_moves + _SPARE_OPTIONS) / (first_options + 1)
        factors = factors.clip(0.25, np.where(network.n_moves, 2, 1))
        self._bands = (first_bands * factors).clip(1e-300, 1e300)

    def _route(self, quotas: Indices, reach: float) -> bool:
        least, most = self._limits.least, self._limits.most
        if not reach < 1e306:
            raise kernels.CostError
        prices = np.append(self.prices, 0)
        is_done = self._router.route(least, most, quotas, prices, reach)
        # Without a choice of quotas only differences count, and small prices have more digits.
        prices = prices[:-1] - (np.sort(prices[:-1])[self._k // 2] if least is most else prices[-1])
        # Undo what rounding has done to the signs.
        prices[((quotas < most) & (prices > 0)) | ((quotas > least) & (prices < 0))] = 0
        self.prices = prices
        return is_done
