"""Whether rows cannot be told from one Gaussian or from an evenly filled box.

Those are the two usual models of data without groups (Tibshirani, Walther and Hastie 2001). Each is
put to standard tests of fit. The arithmetic is elementwise, so that no BLAS decides.
"""

from __future__ import annotations

import math
from statistics import NormalDist

import numpy as np

from .._core.data import Data
from .._data.draws import RandomDraws, draw_ranks
from .._data.types import Doubles

_LEVEL = 0.001  # the chance that one family of tests rejects data which fits its model
_LEAST_ROWS = 40  # With fewer the tests pass almost anything, which then shows nothing.
_MOST_ROWS, _MOST_VALUES = 20_000, 2**19
_POWER_ROUNDS = 12
_TINY = 1e-100  # keeps 0 / 0 at 0


def is_shapeless(data: Data) -> bool:
    rows = np.arange(data.n) if data.weights is None else np.flatnonzero(data.weights)
    size = min(max(2 * _LEAST_ROWS, _MOST_VALUES // data.d), _MOST_ROWS)
    if len(rows) > size:
        with RandomDraws(0) as random:
            rows = rows[draw_ranks(len(rows), size, random)]
    sample = data.take(rows)
    shares = np.ones(sample.n) if sample.weights is None else sample.weights
    shares = shares / shares.sum()
    n = round(1 / (shares * shares).sum())  # the rows that the weights are worth
    if n < _LEAST_ROWS:
        return False
    columns, deviations = _standardized_columns(sample, shares)
    if not len(columns):
        return True
    quantiles = _quantiles(columns, shares, n)
    if _are_normal(quantiles) and _is_normal_in_main_plane(columns * deviations, shares, n):
        return True
    # The bound of Davidson and Szarek on the largest singular value of independent columns
    limit = 1 + math.sqrt(len(columns) / n) + math.sqrt(-2 * math.log(_LEVEL) / n)
    return _are_uniform(quantiles) and _main_axis(columns, shares)[1] <= limit


def _standardized_columns(sample: Data, shares: Doubles) -> tuple[Doubles, Doubles]:
    """Those that vary, one in each row of the result; and their relative deviations."""
    columns = sample.rows.dense().T
    spans = np.ptp(columns, axis=1)
    columns, spans = np.ascontiguousarray(columns[spans > 0]), spans[spans > 0, None]
    columns -= (columns * shares).sum(axis=1, keepdims=True)
    columns /= spans  # so that the squares stay within float64
    deviations = np.sqrt((columns * columns * shares).sum(axis=1, keepdims=True)) + _TINY
    return columns / deviations, deviations * (spans / spans.max(initial=0))


def _is_normal_in_main_plane(columns: Doubles, shares: Doubles, n: int) -> bool:
    """A Gaussian's rows are Gaussian along any axes that follow from their covariance alone."""
    first, length = _main_axis(columns, shares)
    if not _are_normal(_quantiles(first[None], shares, n)):
        return False
    rest = columns - (columns * (first * shares)).sum(axis=1, keepdims=True) * first
    second, width = _main_axis(rest, shares)
    if width < 1e-6 * length:
        return True
    beyond = [math.exp(-square / 2) for square in (first * first + second * second).tolist()]
    return _are_uniform(_quantiles(np.array([beyond]), shares, n))  # the share of rows farther out


def _main_axis(columns: Doubles, shares: Doubles) -> tuple[Doubles, float]:
    """Each row's place along the first principal axis, in deviations; and that deviation."""
    axis = np.random.RandomState(0).random_sample(len(columns)) - 0.5
    for _ in range(_POWER_ROUNDS):
        along = (columns * axis[:, None]).sum(axis=0) / (math.sqrt((axis * axis).sum()) + _TINY)
        axis = (columns * (along * shares)).sum(axis=1)
    deviation = math.sqrt((along * along * shares).sum())
    return along / (deviation + _TINY), deviation


def _quantiles(columns: Doubles, shares: Doubles, n: int) -> Doubles:
    """n evenly spaced quantiles of each; with equal shares, its sorted values."""
    if n == len(shares):
        return np.sort(columns, axis=1)
    places, orders = (np.arange(n) + 0.5) / n, np.argsort(columns, axis=1, kind="stable")
    return np.array(
        [
            column[order[np.searchsorted(np.cumsum(shares[order]), places)]]
            for column, order in zip(columns, orders, strict=True)
        ]
    )


def _are_normal(quantiles: Doubles) -> bool:
    """The test of Shapiro and Francia, with Royston's (1993) law for it."""
    count, n = quantiles.shape
    normal = NormalDist()
    expected = np.array([normal.inv_cdf((i + 0.625) / (n + 0.25)) for i in range(n)])
    offsets = quantiles - quantiles.mean(axis=1, keepdims=True)
    squares = (offsets * offsets).sum(axis=1) * (expected * expected).sum()
    u, v = math.log(n), math.log(math.log(n))
    law = NormalDist(-1.2725 + 1.0521 * (v - u), 1.0308 - 0.26758 * (v + 2 / u))
    least_fit = 1 - math.exp(law.inv_cdf(1 - _LEVEL / count))
    return bool((np.square((offsets * expected).sum(axis=1)) > least_fit * squares).all())


def _are_uniform(quantiles: Doubles) -> bool:
    """Kuiper's test, which unlike Kolmogorov's is as keen on a gap as on a slope."""
    count, n = quantiles.shape
    offsets = quantiles - quantiles[:, :1]
    errors = offsets / (offsets[:, -1:] + _TINY) - np.arange(n) / (n - 1)
    square = n * float(np.ptp(errors, axis=1).max()) ** 2
    return bool(square < 1 or 2 * (4 * square - 1) * math.exp(-2 * square) > _LEVEL / count)
