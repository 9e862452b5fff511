"""The input's rows, plus a cluster column."""

import codecs
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .reading import InputTable, distinct_names
from .reading.numbers import ANY_NUMBER, matches


def write_labels(
    file: IO[bytes], suffix: str, table: InputTable, labels: NDArray[np.int32]
) -> None:
    """Write in the format that `suffix` names. A row that was skipped has the label -1."""
    if suffix == ".npy":
        np.save(file, labels)
    elif suffix == ".parquet":
        pl.concat(_labelled(table, labels)).write_parquet(file)
    elif suffix in (".xlsx", ".xls", ".ods", ".json", ".gz", ".zip"):
        raise ValueError(f"--labels writes .csv, .tsv, .txt, .parquet or .npy, not {suffix}")
    else:
        blocks = _delimited(table, labels, _separator(suffix, table))
        file.writelines(codecs.iterencode(blocks, table.format.encoding or "utf-8"))


def _separator(suffix: str, table: InputTable) -> str:
    own = table.format.separator or ","
    if suffix == ".csv" and own != ";":
        return ","
    return "\t" if suffix == ".tsv" else own


def _labelled(table: InputTable, labels: NDArray[np.int32]) -> Iterator[pl.DataFrame]:
    """Blocks of rows, so that a memory map is never copied whole."""
    name = distinct_names([*table.names, "cluster"])[-1]
    step = max(64, 2**20 // len(table.names))
    for start in range(0, len(labels), step):
        rows = table.cells[start : start + step]
        if isinstance(rows, np.ndarray):
            rows = pl.DataFrame(
                rows.astype(rows.dtype.newbyteorder("=")), table.names, orient="row"
            )
        yield rows.hstack([pl.Series(name, labels[start : start + step]).replace(-1, None)])


def _delimited(table: InputTable, labels: NDArray[np.int32], separator: str) -> Iterator[str]:
    for index, rows in enumerate(_labelled(table, labels)):
        if index == 0 and table.header:
            names = _inert(pl.Series([*table.header, rows.columns[-1]])).to_list()
            header = pl.DataFrame([names], orient="row")
            yield header.write_csv(include_header=False, separator=separator)
        yield _with_inert_text(rows).write_csv(include_header=False, separator=separator)


def _with_inert_text(rows: pl.DataFrame) -> pl.DataFrame:
    columns = rows.to_dict()
    words = []
    for name, dtype in rows.schema.items():
        if dtype.is_nested() or isinstance(dtype, pl.Binary):
            raise ValueError("lists and bytes do not fit in text; write the labels as .parquet")
        if isinstance(dtype, pl.Categorical | pl.Enum):
            columns[name] = columns[name].cast(pl.String)
        if isinstance(dtype, pl.String | pl.Categorical | pl.Enum):
            words.append(name)
    if not words:
        return rows
    cells = pl.concat(columns[name] for name in words).rechunk()  # One pass, however many columns.
    inert = _inert(cells)
    for i in np.flatnonzero(inert.ne_missing(cells).to_numpy().reshape(len(words), -1).any(1)):
        columns[words[i]] = inert.slice(int(i) * rows.height, rows.height)
    return pl.DataFrame(columns)


def _inert(cells: pl.Series) -> pl.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = cells.str.contains(r"^\s*[-+=@].") & ~matches(cells, ANY_NUMBER)
    cell = pl.first()
    inert = pl.when(formula).then("'" + cell).when(cell != "").then(cell)
    return cells.to_frame().select(inert).to_series()
