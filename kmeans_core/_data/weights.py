"""sample_weight."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arrays import as_array, as_numbers, converted, widened
from .types import Array, Doubles

_FLOAT64 = np.dtype(np.float64)
_LIGHTEST = np.finfo(np.float64).tiny  # one over a subnormal weight would overflow


def read_weights(
    sample_weight: Any, n: int, first_row: int | None = None, on_disk: bool = False
) -> Doubles:
    """With `first_row`, the weights of one chunk: the caller checks the heaviest of all."""
    given = as_array(sample_weight, "sample_weight")
    if given.shape not in ((), (n,)):
        raise ValueError(f"sample_weight.shape == {given.shape}, expected {(n,)}.")
    column = widened(as_numbers(given.reshape(-1, 1), "sample_weight"))
    if given.ndim == 0:
        column = np.broadcast_to(column, (n, 1))
    if column.dtype != _FLOAT64 or not column.flags.c_contiguous:
        column = converted(column, _FLOAT64, on_disk)
    weights = column[:, 0]
    lightest, heaviest = weights.min(), weights.max()
    if not (lightest >= 0 and heaviest < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row "
            f"{row + (first_row or 0)}."
        )
    if first_row is None:
        check_heaviest(heaviest)
    if lightest < _LIGHTEST and has_subnormal(weights):
        return np.where(weights > 0, weights.clip(_LIGHTEST), 0)
    return weights


def has_subnormal(weights: Array) -> bool:
    return weights.dtype == _FLOAT64 and bool(((weights > 0) & (weights < _LIGHTEST)).any())


def is_in_range(heaviest: Any) -> Any:
    """For one largest weight, or an array of them."""
    return (heaviest >= 1e-100) & (heaviest <= 1e100)


def check_heaviest(heaviest: float) -> None:
    if heaviest == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    if not is_in_range(heaviest):
        raise ValueError(f"The largest sample_weight, {heaviest}, is outside 1e-100 to 1e100.")
