"""Limits on the sizes of clusters, checked against the rows and turned into whole units."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from .options import Limiting
from .rules import ParameterError
from .types import Doubles, Indices

_MOST_ROWS = 2**31 - 1
# Weights become integers that add up to about 2^60, so that loads are exact in any order.
_TOTAL_BITS = 60
# Limits such as `weights.sum() / k` can be met, though rounding may say otherwise.
_ROUNDING = 1e-12


class Limits(NamedTuple):
    """Each cluster's least and most load, which the rows can meet if they may be split."""

    least: Indices
    most: Indices
    total: int
    units: Indices | None  # of each row; None for one each

    def allow(self, loads: Indices) -> bool:
        return bool(((self.least <= loads) & (loads <= self.most)).all())

    def for_sample(self, units: Indices) -> Limits:
        """The same shares of other rows."""
        total = int(units.sum())
        least = [load * total // self.total for load in self.least.tolist()]
        most = [-(-load * total // self.total) for load in self.most.tolist()]
        return _tightened(np.array(least), np.array(most), total, units)


def read_limits(
    options: Limiting, k: int, n: int, weights: Doubles | None, n_fixed: int
) -> Limits | None:
    """None if the options set no limits. Only the first `n_fixed` clusters may be left no room."""
    if not options.limits:
        return None
    if n > _MOST_ROWS:
        raise ValueError(f"{options.limits[0]} takes at most {_MOST_ROWS} rows, but X has {n}.")
    least = _per_cluster("size_min", options.size_min, 0, k)
    most = _per_cluster("size_max", options.size_max, math.inf, k)
    if weights is None:
        if options.balanced:
            least, most = np.full(k, n // k), np.full(k, -(-n // k))
        least, most = np.ceil(least), np.floor(most)
        _check(least, most, n, f"X has {n} rows", 0, n_fixed)
        return _tightened(least.astype(np.intp), most.clip(max=n).astype(np.intp), n, None)
    heaviest = int(weights.argmax())
    # Two steps, since the sum of the units is exact where that of the weights depends on NumPy.
    scale = 2.0 ** (_TOTAL_BITS - 31 - math.frexp(weights[heaviest])[1])
    scale *= 2 ** (_TOTAL_BITS - int(_in_units(weights, scale, np.ceil).sum()).bit_length())
    units = _in_units(weights, scale)
    total = int(units.sum())
    if options.balanced:
        shares = np.full(k, total // k, dtype=np.intp)
        return _tightened(shares, shares, total, units)
    weight = total / scale
    _check(least, most, weight, f"the rows weigh {weight:.12g}", _ROUNDING + n * 2.0**-58, n_fixed)
    if weights[heaviest] > most.max():
        raise ValueError(
            f"size_max cannot be met: row {heaviest} alone weighs {weights[heaviest]:.12g}, and no "
            f"cluster may hold over {most.max():.12g}."
        )
    low, high = (_in_units(s.clip(max=2 * weight), scale).clip(max=total) for s in (least, most))
    return _tightened(low, high, total, units)


def _in_units(amounts: Doubles, scale: float, rounding: Any = np.rint) -> Indices:
    scaled = amounts * scale
    units: Indices = rounding(scaled, out=scaled).astype(np.intp)
    return units


def _per_cluster(name: str, given: Any, default: float, k: int) -> Doubles:
    sizes = np.asarray(default if given is None else given, dtype=np.float64)
    if sizes.ndim and len(sizes) != k:
        raise ParameterError(f"{name} has {len(sizes)} numbers, but there are {k} clusters.")
    return np.broadcast_to(sizes, k)


def _check(
    least: Doubles, most: Doubles, total: float, held: str, rounding: float, n_fixed: int
) -> None:
    if (least > most).any():
        j = int(np.argmax(least > most))
        raise ParameterError(
            f"size_min and size_max cannot be met: cluster {j} needs at least {least[j]:.12g}, "
            f"and may hold at most {most[j]:.12g}."
        )
    if sum(least.tolist()) > total * (1 + rounding):
        raise ValueError(f"size_min cannot be met: the clusters need {_sum(least)}, but {held}.")
    if sum(most.tolist()) < total * (1 - rounding):
        raise ValueError(f"size_max cannot be met: the clusters hold {_sum(most)}, but {held}.")
    if not most[n_fixed:].all():
        j = n_fixed + int(most[n_fixed:].argmin())
        raise ParameterError(
            f"size_max leaves no room for a row in cluster {j}, which is not fixed."
        )


def _sum(sizes: Doubles) -> str:
    total = f"{sum(sizes.tolist()):.12g}"
    equal = (sizes == sizes[0]).all()
    return f"{len(sizes)} x {sizes[0]:.12g} = {total}" if equal else f"{total} in all"


def _tightened(least: Indices, most: Indices, total: int, units: Indices | None) -> Limits:
    """Where one limit leaves no choice, both become that. The largest takes up any rounding."""
    for loads, sign in (least, 1), (most, -1):
        if sign * (surplus := sum(loads.tolist()) - total) >= 0:
            loads = loads.copy()
            loads[loads.argmax()] -= surplus
            return Limits(loads, loads, total, units)
    return Limits(least, most, total, units)
