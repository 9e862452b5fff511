"""Cells that were read as text, with the types that Parquet and a workbook can keep."""

from collections.abc import Sequence
from datetime import date, datetime
from typing import Any

import numpy as np
import polars as pl

from .reading import InputTable, stacked
from .reading.numbers import MISSING, matches, parse

# 007, +44 770 and 12E3 are not the numbers 7, 44,770 and 12,000.
_CODE = r"[-+]?0[0-9].*|\+[0-9 ]+|[0-9]+[eE][0-9]+"
_EXACT = 2**53


def typed_columns(table: InputTable, used: list[str]) -> pl.DataFrame:
    """A column becomes numbers if that loses nothing: no word, no typo and no code's spelling."""
    cells = table.cells
    assert isinstance(cells, pl.DataFrame)
    every, shape = stacked(cells), (cells.width, cells.height)
    values = parse(every, table.format.decimal).reshape(shape)
    unread = np.isnan(values)
    is_lost = unread.copy()
    is_lost[unread] = ~matches(every.filter(pl.Series(unread.ravel())), MISSING).to_numpy()
    measured, columns = set(used), []
    for i, column in enumerate(cells):
        is_measured = column.name in measured
        if table.stored and not is_measured:
            columns.append(_as_stored(column, table.stored[i], values[i]))
        elif (
            is_lost[i].any()
            or unread[i].all()
            or not (is_measured or _are_amounts(column, values[i], table.format.decimal))
        ):
            columns.append(column)
        else:
            columns.append(_as_numbers(column, values[i]))
    return pl.DataFrame(columns)


def _are_amounts(column: pl.Series, values: Any, decimal: str | None) -> bool:
    """A long whole number is an id. It stays text, since a float would round it."""
    is_long = abs(values) >= _EXACT
    has_long_id = is_long.any() and matches(column.filter(is_long), "[-+]?[0-9 ]+").any()
    return not (has_long_id or matches(column, _CODE).any() or _are_versions(column, decimal))


def _are_versions(column: pl.Series, decimal: str | None) -> bool:
    """Beside 1.9, the last zero of 1.10 means something. Beside 1.95, it only pads a price."""
    fractions = column.str.extract(rf"[{decimal or '.'}]([0-9]+)\s*$").drop_nulls()
    return fractions.str.contains(".0$").any() and fractions.str.len_bytes().n_unique() > 1


def _as_numbers(column: pl.Series, values: Any) -> pl.Series:
    numbers = pl.Series(column.name, values, nan_to_null=True)
    known = values[~np.isnan(values)]
    is_whole = (known == np.floor(known)).all() and (abs(known) < _EXACT).all()
    return numbers.cast(pl.Int64) if is_whole else numbers


def _as_stored(column: pl.Series, stored: Sequence[Any], values: Any) -> pl.Series:
    """A sheet has told the types; but a column of several kinds can only be text."""
    filled = [None if cell == "" else cell for cell in stored]
    kinds = set(map(type, filled)) - {type(None)}
    if kinds and kinds <= {int, float}:
        return _as_numbers(column, values)
    if kinds == {date, datetime}:
        return pl.Series(column.name, filled, pl.Datetime, strict=False)
    return pl.Series(column.name, filled) if len(kinds) == 1 else column
