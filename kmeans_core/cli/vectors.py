"""Parquet columns whose cells are vectors, such as embeddings."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray


def holds_numbers(column: pl.Series) -> bool:
    """Whether the cells are lists of numbers."""
    return isinstance(column.dtype, pl.List | pl.Array) and column.dtype.inner.is_numeric()


def holds_vectors(column: pl.Series) -> bool:
    """Lists of floats do; and lists of integers if nearly all have one length, as tokens do not."""
    if not holds_numbers(column):
        return False
    lengths, width = _lengths(column)
    is_float = column.dtype.inner.is_float()  # type: ignore[attr-defined]
    return bool(width and (is_float or (lengths == width).sum() >= 0.9 * lengths.count()))


def _lengths(column: pl.Series) -> tuple[pl.Series, int]:
    """Each cell's, and the usual one."""
    lengths = column.arr.len() if isinstance(column.dtype, pl.Array) else column.list.len()
    return lengths, max(lengths.filter(lengths > 0).mode(), default=0)


def as_rows(column: pl.Series) -> NDArray[Any]:
    """A row of floats for each cell; of NaN for one that is empty or has an unusual length."""
    lengths, width = _lengths(column)
    if not width:
        return np.full((len(column), 1), np.nan)
    whole = (lengths == width).fill_null(False)
    values = (column if whole.all() else column.filter(whole)).explode()
    if values.dtype != pl.Float32:
        values = values.cast(pl.Float64)
    rows = values.to_numpy().reshape(-1, width)
    if len(rows) == len(column):
        return rows
    padded = np.full((len(column), width), np.nan, rows.dtype)
    padded[whole.to_numpy()] = rows
    return padded


def part_names(name: str, width: int) -> list[str]:
    return [f"{name}[{i}]" for i in range(width)]


def whole_name(name: str) -> str:
    """The column that a name such as embedding[7] is part of."""
    return re.sub(r"\[\d+\]$", "", name)
