"""The input's rows, plus a cluster column. What the writing had to change goes to the notes."""

import codecs
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

from .._data.types import Array
from .._methods.summary_table import count
from .columns import listed
from .reading import InputTable, distinct_names
from .reading.numbers import ANY_NUMBER, matches
from .typed import typed_columns
from .workbook import write_workbook


def check_suffix(suffix: str) -> None:
    if suffix in (".xls", ".xlsm", ".ods", ".json", ".gz", ".zip"):
        raise ValueError(f"--labels writes .csv, .tsv, .txt, .xlsx, .parquet or .npy, not {suffix}")


def write_labels(
    file: IO[bytes], suffix: str, table: InputTable, added: dict[str, Array], used: list[str]
) -> None:
    """Write in the format that `suffix` names. In `added`, a row that was skipped has -1."""
    if suffix == ".npy":
        np.save(file, added["cluster"])
        return
    names = distinct_names([*table.names, *added])[-len(added) :]
    new = pl.DataFrame(dict(zip(names, added.values(), strict=True))).select(
        pl.all().replace(-1, None)
    )
    header = [*(table.header or table.names), *names]
    if suffix == ".parquet":
        rows = _typed(table, used).hstack(new)
        own = [given or ours for given, ours in zip(header, rows.columns, strict=True)]
        if len(set(own)) == len(own):
            rows.columns = own
        rows.write_parquet(file)
        return
    flat = _flat_columns(table)
    header = [header[i] for i in flat] + names
    if suffix == ".xlsx":
        columns = table.stored or _typed(table, used).get_columns()
        write_workbook(file, header, [*(columns[i] for i in flat), *new])
    else:
        blocks = _delimited(table, header, flat, new, _separator(suffix, table))
        file.writelines(codecs.iterencode(blocks, table.format.encoding or "utf-8"))


def _typed(table: InputTable, used: list[str]) -> pl.DataFrame:
    return _frame(table, slice(None)) if table.lines is None else typed_columns(table, used)


def _frame(table: InputTable, rows: slice) -> pl.DataFrame:
    cells = table.cells[rows]
    if isinstance(cells, np.ndarray):
        return pl.DataFrame(cells.astype(cells.dtype.newbyteorder("=")), table.names, orient="row")
    return cells


def _flat_columns(table: InputTable) -> list[int]:
    """The positions of those whose values fit in a cell of a sheet."""
    dtypes = _frame(table, slice(1)).dtypes
    fits = [not (dtype.is_nested() or isinstance(dtype, pl.Binary)) for dtype in dtypes]
    if unfit := [name for name, fit in zip(table.names, fits, strict=True) if not fit]:
        table.notes.append(f"--labels lacks {listed(unfit)}: only .parquet holds lists and bytes")
    return [position for position, fit in enumerate(fits) if fit]


def _separator(suffix: str, table: InputTable) -> str:
    own = table.format.separator or ","
    if suffix == ".csv" and own != ";":
        return ","
    return "\t" if suffix == ".tsv" else own


def _delimited(
    table: InputTable, header: list[str], flat: list[int], new: pl.DataFrame, separator: str
) -> Iterator[str]:
    """Blocks of rows, so that a memory map is never copied whole."""
    guarded: list[str] = []
    if table.header:
        names = pl.DataFrame([_inert(pl.Series(header), guarded).to_list()], orient="row")
        yield names.write_csv(include_header=False, separator=separator)
    if table.format.decimal == ",":
        new = new.with_columns(
            pl.col(pl.Float64).cast(pl.String).str.replace(".", ",", literal=True)
        )
    step = max(64, 2**20 // len(table.names))
    for start in range(0, new.height, step):
        rows = _frame(table, slice(start, start + step))
        rows = rows[:, flat] if len(flat) < rows.width else rows
        rows = pl.DataFrame([*_with_inert_text(rows, guarded), *new.slice(start, step)])
        yield rows.write_csv(include_header=False, separator=separator)
    if guarded:
        table.notes.append(
            f"--labels puts an apostrophe before text such as {guarded[0][:30]!r} "
            f"({count(len(guarded), 'cell')}), so that a spreadsheet does not "
            "run it; .xlsx and .parquet keep it as it is"
        )


def _with_inert_text(rows: pl.DataFrame, guarded: list[str]) -> list[pl.Series]:
    columns = rows.to_dict()
    words = []
    for name, dtype in rows.schema.items():
        if isinstance(dtype, pl.Categorical | pl.Enum):
            columns[name] = columns[name].cast(pl.String)
        if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            words.append(name)
    if words:
        cells = pl.concat(columns[name] for name in words).rechunk()  # one pass for all
        inert = _inert(cells, guarded)
        changed = inert.ne_missing(cells).to_numpy().reshape(len(words), -1).any(1)
        for i in np.flatnonzero(changed):
            columns[words[i]] = inert.slice(int(i) * rows.height, rows.height).alias(words[i])
    return list(columns.values())


def _inert(cells: pl.Series, guarded: list[str]) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula, and list that."""
    formula = cells.str.contains(r"^\s*[-+=@].") & ~matches(cells, f"{ANY_NUMBER}|[-+][0-9 ]+")
    guarded += cells.filter(formula).to_list()
    cell = pl.first()
    inert = pl.when(formula).then("'" + cell).when(cell != "").then(cell)
    return cells.to_frame().select(inert).to_series()
