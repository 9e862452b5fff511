"""Choosing a table's columns, and turning them into the matrix to cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .reading import InputTable, stacked
from .reading.numbers import ANY_NUMBER, MISSING, is_missing, matches, parse

_IDENTIFIER = re.compile(
    r"(?i:#|id|idx|index|no\.?|nr\.?|row[ _.]?(id|names?|no|num|number)?|unnamed: \d+|\.\.\.1"
    r"|level_0|__index_level_\d+__|.*[ _.]id)|.*[a-z]I[Dd]|编号|序号"
)
_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum|summe|gesamt|合计|总计")


@dataclass(frozen=True)
class Matrix:
    """The numbers to cluster, and where they came from."""

    X: NDArray[Any]
    names: list[str]
    left_out: dict[str, str]  # column -> why
    kept: NDArray[np.bool_] | None  # the table's rows that are in X; None for all


def find_columns(table: InputTable, wanted: Sequence[str]) -> list[str]:
    """The names that `--columns` means: names or positions from 1, parted by commas."""
    found = []
    for group in wanted:
        for word in [group] if group in table.positions else map(str.strip, group.split(",")):
            span = re.fullmatch(r"([1-9]\d*)(?:-(\d+))?", word)
            if word in table.positions:
                found.append(word)
            elif span and int(span[1]) <= int(span[2] or span[1]) <= len(table.names):
                found += table.names[int(span[1]) - 1 : int(span[2] or span[1])]
            else:
                raise ValueError(f"no column {word!r}; the file has {listed(table.names)}")
    return list(dict.fromkeys(found))


def listed(items: Sequence[object], limit: int = 20) -> str:
    """The first items, for a message."""
    rest = f" and {len(items) - limit:,} more" if len(items) > limit else ""
    return ", ".join(map(str, items[:limit])) + rest


def to_matrix(table: InputTable, names: list[str], drop_missing: bool) -> Matrix:
    """The columns `names`, or if that is empty every column of measurements."""
    unasked = set(table.names).difference(names) if names else set()
    left_out = {name: "not asked for" for name in table.names if name in unasked}
    if isinstance(table.cells, np.ndarray):
        names = names or table.names
        X = table.cells
        if names != table.names:
            X = X[:, [table.positions[name] for name in names]]
    else:
        cells = table.cells[names] if names else table.cells
        values = _values(table, cells)
        if not names:
            left_out = _not_measurements(table, cells, values)
            names = [name for name in table.names if name not in left_out]
            values = values[[table.positions[name] for name in names]] if left_out else values
        if not names:
            reasons = listed([f"{name} ({why})" for name, why in left_out.items()], 5)
            raise ValueError(f"no column of numbers among {reasons}; see --separator, --columns")
        single = set(cells[names].dtypes) == {pl.Float32}
        X = np.array(values.T, np.float32 if single else np.float64, order="C")
    kept = _complete_rows(table, X, names, drop_missing)
    if table.lines is not None and table.format.skip_footer is None:
        _check_total_row(table, X)
    return Matrix(X if kept is None else X[kept], names, left_out, kept)


def _values(table: InputTable, cells: pl.DataFrame) -> NDArray[Any]:
    """A row of floats for each column, with NaN for what is not a number."""
    if table.lines is not None:
        return parse(stacked(cells), table.format.decimal).reshape(cells.width, -1)
    single = set(cells.dtypes) == {pl.Float32}
    values = np.full((cells.width, cells.height), np.nan, np.float32 if single else np.float64)
    for row, column in zip(values, cells, strict=True):
        if column.dtype.is_float():
            row[:] = column.to_numpy()
        elif column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.String):
            row[:] = column.cast(pl.Float64, strict=False).to_numpy()
    return values


def _not_measurements(
    table: InputTable, cells: pl.DataFrame, values: NDArray[Any]
) -> dict[str, str]:
    """A column is text if it has more words than numbers. With fewer, the words are typos."""
    unread = np.isnan(values)
    missing, words = unread.copy(), np.zeros_like(unread)
    if table.lines is not None and unread.any():
        others = stacked(cells).filter(pl.Series(unread.ravel()))
        missing[unread] = matches(others, MISSING).to_numpy()
        words[unread] = ~matches(others, f"{MISSING}|{ANY_NUMBER}").to_numpy()
    reasons = {}
    for i, column in enumerate(cells):
        filled = len(column) - np.count_nonzero(missing[i])
        if table.lines is None and not column.dtype.is_numeric():
            why = "text" if column.dtype == pl.String else str(column.dtype.base_type()).lower()
        elif 2 * np.count_nonzero(words[i]) > filled:
            why = f"text, such as {column[int(words[i].argmax())].strip()[:30]!r}"
        else:
            why = _why_row_numbers(table, i, values[i]) if filled else "empty"
        if why:
            reasons[column.name] = why
    return reasons


def _why_row_numbers(table: InputTable, position: int, values: NDArray[Any]) -> str:
    """Whole numbers with no name or one like `id`; or where the name only hints, a count."""
    name = table.header[position] if table.header else ""
    certain = table.header and (_IDENTIFIER.fullmatch(name) if name else position == 0)
    possible = name.lower().endswith("id") if name else position == 0  # USERID, but also lipid
    if len(table.names) == 1 or not (certain or possible):
        return ""
    numbers = values[~np.isnan(values)]
    if certain:
        found = (numbers == np.floor(numbers)).all()
    else:
        found = len(numbers) >= 10 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    return "row numbers or ids" if found else ""


def _complete_rows(
    table: InputTable, X: NDArray[Any], names: list[str], drop_missing: bool
) -> NDArray[np.bool_] | None:
    """Which rows have all their numbers; None if all have."""
    if X.dtype.kind != "f":
        return None
    step = 1 + 2**22 // X.shape[1]  # X may be larger than memory.
    kept = np.concatenate([np.isfinite(X[i : i + step]).all(1) for i in range(0, len(X), step)])
    if kept.all():
        return None
    if drop_missing and kept.any():
        return kept
    row = int(kept.argmin())
    name = names[np.isfinite(X[row]).argmin()]
    cell = table.cells[row, table.positions[name]]
    cell = "" if cell is None else str(cell).strip()
    fault = f"{cell[:60]!r} is not a number" if cell else "the cell is empty"
    advice = f"mend it, or skip such rows ({np.count_nonzero(~kept):,}) with --drop-missing"
    if not kept.any():
        advice = "no row has all its numbers, so see --columns, --separator and --decimal"
    elif table.lines is not None and row == 0 and not is_missing(cell):
        advice += "; for a line of names or titles, see --header and --skip"
    elif table.lines is not None and re.fullmatch(r"[-+\d]+[.,][\d.,]+", cell):
        advice += "; see also --decimal"
    raise ValueError(f"{table.place(row)}, column {name}: {fault}; {advice}")


def _check_total_row(table: InputTable, X: NDArray[Any]) -> None:
    """A spreadsheet's row of totals would get a cluster of its own."""
    assert isinstance(table.cells, pl.DataFrame)
    named = any(_TOTAL.fullmatch((cell or "").strip()) for cell in table.cells.row(-1))
    # Among few rows, such as 0, 1, 10, 11, the last is often the sum by chance.
    summed = len(X) >= 10 and X[-1].all() and np.allclose(X[-1], X[:-1].sum(0), 1e-4, 0)
    if named or summed:
        raise ValueError(
            f"{table.place(len(X) - 1)} looks like a row of totals; "
            "pass --skip-footer 1 to leave it out, or --skip-footer 0 to keep it"
        )
