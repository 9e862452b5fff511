"""Numbers as people write them: with a decimal point or comma, and marks between thousands."""

import re

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .table import stacked

_SPACES = " \u00a0\u202f'\u2019"


def _pattern(decimal: str, group: str) -> str:
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}{_SPACES}][0-9]{{3}})+)"
    return f"[-+\u2212]?(?:{whole}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE][-+]?[0-9]+)?"


# These patterns mean the same to Python and to polars.
NUMBER = {".": _pattern(".", ","), ",": _pattern(",", ".")}
ANY_NUMBER = "|".join(NUMBER.values())
SPREADSHEET_ERROR = r"#(?:N/A|[A-Z/0]+[!?])"
MISSING = rf"(?i:|[-?.]|n/?a|[-+]?nan|null|none|[-+]?inf(?:inity)?|{SPREADSHEET_ERROR})"


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either decimal mark."""
    return re.fullmatch(ANY_NUMBER, cell) is not None


def is_missing(cell: str) -> bool:
    """Whether a cell is one of the usual stand-ins for a number."""
    return re.fullmatch(MISSING, cell) is not None


def matches(cells: pl.Series, pattern: str) -> pl.Series:
    """Whether each cell, less the spaces around it, is wholly `pattern`."""
    return cells.fill_null("").str.contains(rf"^\s*(?:{pattern})\s*$")


def find_decimal(cells: pl.DataFrame, lines: pl.Series, separator: str) -> str | None:
    """The decimal mark that reads the most cells of a sample; None if no cell has a mark."""
    step = max(1, cells.height * min(cells.width, 500) // 50_000)
    sample = stacked(cells.gather_every(step) if step > 1 else cells)
    point, comma = (matches(sample, NUMBER[mark]) for mark in ".,")
    points, commas = int((point & ~comma).sum()), int((comma & ~point).sum())
    if points or commas:
        return "." if points >= commas else ","
    # What is left looks like 1,234 or 1.234. Each separator has its usual decimal mark.
    usual, unusual = (",", ".") if separator == ";" else (".", ",")
    doubtful = (point & sample.str.contains(unusual, literal=True)).arg_true()
    if len(doubtful):
        column, row = divmod(doubtful[0], len(sample) // cells.width)
        raise ValueError(
            f"line {lines[row * step]}, column {cells.columns[column]}: the mark in "
            f"{sample[doubtful[0]]!r} may be for decimals or for thousands; "
            "pass --decimal point or --decimal comma"
        )
    return usual if (point & sample.str.contains(usual, literal=True)).any() else None


def parse(cells: pl.Series, decimal: str | None) -> NDArray[np.float64]:
    """Text as float64, with NaN for what is not a number."""
    plain = pl.first()
    if decimal == ",":  # Spoil 1.234, which is a thousand here, for the second pass to read.
        plain = plain.str.replace(".", "_", literal=True).str.replace(",", ".", literal=True)
    values = _as_floats(cells, plain)
    unread = np.isnan(values)
    if not unread.any():
        return values
    # The slow reading, for numbers with spaces around them or marks between thousands.
    dressed = pl.first().str.strip_chars()
    if decimal:
        changes = dict.fromkeys(_SPACES + ".,", "") | {decimal: ".", "\u2212": "-"}
        dressed = pl.when(dressed.str.contains(f"^{NUMBER[decimal]}$")).then(dressed)
        dressed = dressed.str.replace_many(changes)
    values[unread] = _as_floats(cells.filter(pl.Series(unread)), dressed)
    return values


def _as_floats(cells: pl.Series, spelling: pl.Expr) -> NDArray[np.float64]:
    # A lazy query shares one column among the threads.
    query = cells.to_frame().lazy().select(spelling.cast(pl.Float64, strict=False))
    return query.collect().to_series().fill_null(np.nan).to_numpy(writable=True)
