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
_BLUNT = 16  # times the total cost: prices above this hide differences that count
_FIRST_BAND = 1 / 32  # of a typical cost
_FIRST_REACH = 4  # in bands: how far a round may raise a price
_OPTIONS_PER_MOVE, _SPARE_OPTIONS = 2, 16  # that a cluster's band should hold
_SPARE_SHARE = 1 / 64  # and this share of its rows, since a wider band often spares a pass
_SAMPLE_RATIO = 6
_LEAST_SAMPLE = 3  # rows for each cluster
_FAR_OFF = 1.25  # times sqrt(ratio x n x k); a sample's prices leave about 0.3 times that misplaced
_GOLDEN = (math.sqrt(5) - 1) / 2


def median(values: Doubles) -> float:
    """The upper one, which is one of the values."""
    return float(np.sort(values)[len(values) // 2])


class Transport:
    """Keeps `network` at the optimum, for the centres that `exact` holds."""

    def __init__(
        self,
        prepared: Prepared,
        exact: kernels.ExactCosts,
        limits: Limits,
        network: kernels.Network,
    ) -> None:
        self._prepared, self.exact, self._limits, self.network = prepared, exact, limits, network
        self._n, self._k = n, k = prepared.data.n, len(limits.least)
        self.prices = np.zeros(k)
        self._bands = np.zeros(k)  # by cluster: how much dearer than the best an option may be
        has_sample = n >= _SAMPLE_RATIO * _LEAST_SAMPLE * k
        self._far_off = _FAR_OFF * math.sqrt(_SAMPLE_RATIO * n * k) if has_sample else math.inf

    @staticmethod
    def of_some(whole: Prepared, rows: Indices, limits: Limits) -> Transport:
        """For some of the rows, which weigh what `limits` says."""
        k = len(limits.least)
        prepared = Prepared(whole.data.take(rows), k, Measuring(n_threads=whole.team.threads))
        network = kernels.Network(len(rows), k, limits.units)
        return Transport(prepared, prepared.exact(), limits, network)

    @cached_property
    def _scan(self) -> kernels.BorderScan:
        return kernels.BorderScan(self._prepared.screen, self.exact, self.network)

    @cached_property
    def _router(self) -> kernels.Router:
        return kernels.Router(self.network)

    def optimize(self, centers: Array, is_labelled: bool) -> None:
        """`is_labelled` says that the rows are at their best centres for the prices already.

        Once a far row has had to join the others, the prices are of the size of its cost, and
        they stay so when it has left. All other costs then tie. Prices that grow from zero are at
        most a path's length, so about the total cost; unless they come from an unlucky sample.
        """
        self._solve(centers, self._typical_cost(centers), is_labelled)
        for may_sample in True, False:
            size = max(np.abs(self.prices).max(), self._scan.typical_cost)
            typical_cost = self._typical_cost(centers)
            if size <= _BLUNT * typical_cost:
                return
            total = self.exact.total_cost(self.network.labels)
            if not 0 < _BLUNT * total < size:
                return
            vars(self).pop("_sample", None)
            self._measure_by(typical_cost := min(typical_cost, total))
            self._bands = np.full(self._k, _FIRST_BAND * typical_cost)
            self._start_from(np.zeros(self._k))
            if may_sample:
                self._solve(centers, typical_cost, True)
            else:
                self._finish()

    @cached_property
    def _few_rows(self) -> tuple[Indices, kernels.ExactCosts]:
        n, units, data = self._n, self._limits.units, self._prepared.data
        rows = np.arange(0, n, n // 256 + 1) if units is None else np.flatnonzero(units)
        rows = rows[:: len(rows) // 257 + 1].copy()
        return rows, kernels.ExactCosts(data.rows.take(rows), data.metric.p, kernels.Team(1))

    def _typical_cost(self, centers: Array) -> float:
        """The scale of the search for prices: the median cost of the last labels."""
        rows, exact = self._few_rows
        exact.set_centers(centers)
        costs, labels = np.empty(len(rows)), self.network.labels[rows]
        for others in labels, (labels + 1) % self._k:  # for rows that lie on their centres
            exact.total_cost(others, None, costs)
            if costs.any():
                return median(costs[costs > 0])
        return 1

    def _solve(self, centers: Array, typical_cost: float, is_labelled: bool) -> None:
        self._measure_by(typical_cost)
        if not self._bands.any():
            self._bands += _FIRST_BAND * typical_cost
        if self._far_off == math.inf and not is_labelled:
            self._list_options_for_better_prices()
            is_near = True
        elif is_labelled and not self._is_far_off():
            self._list_options()
            is_near = True
        else:
            is_near = not is_labelled and self._list_options() <= self._far_off
        if not (is_near and self._settle(persist=False)):
            self._take_prices_of_sample(centers, typical_cost)
            self._finish()

    def _finish(self) -> None:
        self._list_options()
        self._settle(persist=True)

    def _measure_by(self, typical_cost: float) -> None:
        self._scan.tie, self._scan.typical_cost = _TIE, typical_cost

    def _list_options(self) -> int:
        """Returns how many rows had to change cluster. Past `_far_off`, it has given up."""
        return self._scan.scan(self.prices, self._bands, self._budgets(), None, self._far_off)

    def _list_options_for_better_prices(self) -> None:
        """Clusters too small for a sample follow their rows so far that no prices may be better."""
        if self._list_options() > self._n / 2:
            prices, misplaced = self.prices, math.fsum(self._misplaced())
            self._start_from(np.zeros(self._k))
            if math.fsum(self._misplaced()) > misplaced:
                self.prices = prices
            self._list_options()

    def _quotas(self) -> Indices:
        """The loads that the prices call for."""
        least, most = self._limits.least, self._limits.most
        free = np.minimum(np.maximum(self.network.loads, least), most)
        return np.where(self.prices > 0, most, np.where(self.prices < 0, least, free))

    def _misplaced(self) -> Doubles:
        """How many rows of mean weight each cluster has too many or too few."""
        rows: Doubles = np.abs(self.network.loads - self._quotas()) * (self._n / self._limits.total)
        return rows

    def _budgets(self) -> Doubles:
        """How many options each cluster should get, by its recent moves and those to come."""
        spare = _SPARE_OPTIONS + _SPARE_SHARE * self._n / self._k
        return _OPTIONS_PER_MOVE * (self.network.n_moves + 2 * self._misplaced()) + spare

    # The sample

    def _is_far_off(self) -> bool:
        return math.fsum(self._misplaced()) > self._far_off

    @cached_property
    def _sample(self) -> Transport:
        """One draw from each of many equal stretches of the weight."""
        limits, steps = self._limits, np.arange(self._n // (_SAMPLE_RATIO * self._k) * self._k)
        spots = (steps + steps * _GOLDEN % 1) * (limits.total / len(steps))
        drawn = spots.astype(np.intp).clip(max=limits.total - 1)
        if limits.units is not None:
            drawn = limits.units.cumsum().searchsorted(drawn, "right")
        rows, units = np.unique(drawn, return_counts=True)
        return self.of_some(self._prepared, rows, limits.for_sample(units))

    def _take_prices_of_sample(self, centers: Array, typical_cost: float) -> None:
        sample = self._sample
        is_new = not sample._bands.any()
        sample.exact.set_centers(centers)
        sample._measure_by(typical_cost)
        sample._start_from(self.prices)
        sample._solve(centers, typical_cost, True)
        if is_new:
            self._bands = sample._bands / 2
        self._start_from(sample.prices)

    def _start_from(self, prices: Doubles) -> None:
        self.prices = prices
        self._scan.scan(prices)

    # The rounds

    def _settle(self, *, persist: bool) -> bool:
        """Reach the optimum; or, unless it must `persist`, give up if that proves far off.

        Each round adds options, reaches farther, or widens a tie, so there is a last one.
        """
        network, n_short = self.network, 0
        first_options, bands = network.n_options.copy(), self._bands.copy()
        reach, moved = _FIRST_REACH * median(bands), 0
        while (network.loads != (quotas := self._quotas())).any() or moved:
            before, n_options = self.prices, network.n_options.sum()
            is_done = self._route(quotas, reach)
            rises, budgets = self.prices - before, self._budgets()
            bands = np.where(budgets > network.n_options, np.minimum(2 * bands, 1e300), bands)
            left = math.fsum(self._misplaced())
            moved = self._scan.scan(self.prices, bands, budgets, rises - rises.min())
            if not persist and self._is_far_off():
                return False
            if moved > self._n / 4:  # rows flock after prices that went too far
                reach, n_short = reach / 2, 0
            elif not is_done and moved <= max(left / 3, self._n / 16):
                # Ever faster, for a very far cluster.
                n_short += 1
                reach *= 2.0 ** (n_short // 6 + (moved < left))
            if moved and network.n_options.sum() == n_options:  # which only rounding can cause
                self._scan.tie *= 2
        factors = (self._budgets() / (first_options + 1)).clip(0.5, np.where(network.n_moves, 2, 1))
        self._bands = (self._bands * factors).clip(1e-300, 1e300)
        return True

    def _route(self, quotas: Indices, reach: float) -> bool:
        least, most = self._limits.least, self._limits.most
        if not reach < 1e306:
            raise kernels.CostError
        prices = np.append(self.prices, 0)
        is_done = self._router.route(least, most, quotas, prices, reach, self._scan.typical_cost)
        # Without a choice of quotas only differences count, and small prices have more digits.
        prices = prices[:-1] - (median(prices[:-1]) if least is most else prices[-1])
        # Undo what rounding has done to the signs.
        prices[((quotas < most) & (prices > 0)) | ((quotas > least) & (prices < 0))] = 0
        self.prices = prices
        return is_done
