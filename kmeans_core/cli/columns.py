"""Choosing a table's columns, and turning them into the matrix to cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from . import vectors
from .reading import InputTable, stacked
from .reading.numbers import ANY_NUMBER, MISSING, is_missing, matches, parse
from .roles import why_no_measurement

_TOTAL = re.compile(r"(?i)(grand )?totals?:?|sum|summe|gesamt|合计|总计")


@dataclass(frozen=True)
class Matrix:
    """The numbers to cluster, and where they came from."""

    X: NDArray[Any]
    names: list[str]
    left_out: dict[str, str]  # column -> why
    kept: NDArray[np.bool_] | None  # the table's rows that are in X; None for all
    weights: NDArray[np.float64] | None = None
    vector_widths: dict[str, int] = field(default_factory=dict)  # of the columns of vectors


def find_columns(table: InputTable, wanted: Sequence[str]) -> list[str]:
    """What a flag such as `--columns` means: names or positions from 1, parted by commas."""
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


def to_matrix(
    table: InputTable,
    names: list[str],
    drop_missing: bool,
    excluded: Sequence[str] = (),
    weights: str | None = None,
) -> Matrix:
    """The columns `names`; or if that is empty, the vectors or every column of measurements."""
    left_out = dict.fromkeys(excluded, "excluded") | ({weights: "the weights"} if weights else {})
    offered = [name for name in names or table.names if name not in left_out]
    if not offered:
        raise ValueError("no column is left to cluster; see --columns, --exclude and --weights")
    vector = None if names else _the_vectors(table, offered)
    why_unused = f"beside the vectors in {vector}" if vector else "not asked for"
    if names or vector or isinstance(table.cells, np.ndarray):
        used = [vector] if vector else offered
        X, widths = _numbers(table, used)
    else:
        values = _values(table, table.cells)
        left_out = _not_measurements(table, table.cells, values) | left_out
        used = [name for name in offered if name not in left_out]
        if not used:
            reasons = listed([f"{name} ({why})" for name, why in left_out.items()], 5)
            raise ValueError(f"no column of numbers among {reasons}; see --separator, --columns")
        values = values[[table.positions[name] for name in used]] if left_out else values
        X, widths = _as_matrix(table.cells[used], values), {}
    unused = set(table.names).difference(used)
    left_out = {name: left_out.get(name, why_unused) for name in table.names if name in unused}
    sources = [name for name in used for _ in range(widths.get(name, 1))]
    kept = _complete_rows(table, X, sources, drop_missing)
    if table.lines is not None and table.format.skip_footer is None:
        _check_total_row(table, X)
    amounts = None
    if weights:
        amounts, kept = _weights(table, weights, kept, drop_missing)
    parts = [vectors.part_names(name, widths[name]) if name in widths else [name] for name in used]
    names = [name for part in parts for name in part]
    return Matrix(X if kept is None else X[kept], names, left_out, kept, amounts, widths)


def _the_vectors(table: InputTable, offered: list[str]) -> str | None:
    if isinstance(table.cells, np.ndarray) or table.lines is not None:
        return None
    found = [column.name for column in table.cells[offered] if vectors.holds_vectors(column)]
    if len(found) > 1:
        raise ValueError(f"the columns {listed(found)} hold vectors; name one with --columns")
    return found[0] if found else None


def _numbers(table: InputTable, names: list[str]) -> tuple[NDArray[Any], dict[str, int]]:
    """These columns side by side, and the widths of those that hold vectors."""
    if isinstance(table.cells, np.ndarray):
        places = [table.positions[name] for name in names]
        return (table.cells if names == table.names else table.cells[:, places]), {}
    cells = table.cells[names]
    if table.lines is not None or not any(map(vectors.holds_numbers, cells)):
        return _as_matrix(cells, _values(table, cells)), {}
    wide = {
        column.name: vectors.as_rows(column) for column in cells if vectors.holds_numbers(column)
    }
    parts = [wide[name] if name in wide else _numbers(table, [name])[0] for name in names]
    widths = {name: rows.shape[1] for name, rows in wide.items()}
    return (np.hstack(parts) if len(parts) > 1 else parts[0]), widths


def _as_matrix(cells: pl.DataFrame, values: NDArray[Any]) -> NDArray[Any]:
    return np.array(values.T, _float_type(cells), order="C")


def _float_type(cells: pl.DataFrame) -> type:
    return np.float32 if set(cells.dtypes) == {pl.Float32} else np.float64


def _weights(
    table: InputTable, name: str, kept: NDArray[np.bool_] | None, drop_missing: bool
) -> tuple[NDArray[np.float64], NDArray[np.bool_] | None]:
    """The weights of the rows that are kept, and which those are."""
    column = _numbers(table, [name])[0].astype(np.float64)
    if column.shape[1] > 1:
        raise ValueError(f"column {name} holds vectors, and a weight is one number")
    if (weighed := _complete_rows(table, column, [name], drop_missing)) is not None:
        kept = weighed if kept is None else kept & weighed
    if (negative := column[:, 0] < 0).any():
        place = table.place(int(negative.argmax()))
        raise ValueError(f"{place}, column {name}: a weight cannot be negative")
    weights = column[:, 0] if kept is None else column[kept, 0]
    if not weights.any():
        raise ValueError(f"column {name} gives no row a weight above 0")
    return weights, kept


def _values(table: InputTable, cells: pl.DataFrame) -> NDArray[Any]:
    """A row of floats for each column, with NaN for what is not a number."""
    if table.lines is not None:
        return parse(stacked(cells), table.format.decimal).reshape(cells.width, -1)
    values: NDArray[Any] = np.full((cells.width, cells.height), np.nan, _float_type(cells))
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
            why = why_no_measurement(table, i, values[i]) if filled else "empty"
        if why:
            reasons[column.name] = why
    return reasons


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
    if isinstance(cell, pl.Series):
        fault, cell = f"the vector is not {names.count(name):,} numbers", ""
    else:
        cell = "" if cell is None else str(cell).strip()
        fault = f"{cell[:60]!r} is not a number" if cell else "the cell is empty"
        if table.stored and not cell:  # calamine reads an error as an empty cell.
            fault += ", or holds an error such as #DIV/0!"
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
