"""The input's rows, plus a cluster column."""

import codecs
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .numbers import ANY_NUMBER, matches
from .table import Table, distinct_names


def write_labels(file: IO[bytes], suffix: str, table: Table, labels: NDArray[np.int32]) -> None:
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


def _separator(suffix: str, table: Table) -> str:
    own = table.format.separator or ","
    if suffix == ".csv" and own != ";":
        return ","
    return "\t" if suffix == ".tsv" else own


def _labelled(table: Table, labels: NDArray[np.int32]) -> Iterator[pl.DataFrame]:
    """Blocks of rows, so that a memory map is never copied whole."""
    name = distinct_names([*table.names, "cluster"])[-1]
    step = 1 + 2**20 // len(table.names)
    for start in range(0, len(labels), step):
        rows = table.cells[start : start + step]
        if isinstance(rows, np.ndarray):
            rows = pl.DataFrame(
                rows.astype(rows.dtype.newbyteorder("=")), table.names, orient="row"
            )
        yield rows.with_columns(pl.Series(name, labels[start : start + step]).replace(-1, None))


def _delimited(table: Table, labels: NDArray[np.int32], separator: str) -> Iterator[str]:
    def text(rows: pl.DataFrame) -> str:
        if any(dtype.is_nested() or dtype == pl.Binary for dtype in rows.dtypes):
            raise ValueError("lists and bytes do not fit in text; write the labels as .parquet")
        words = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
        return rows.with_columns(_inert(words)).write_csv(include_header=False, separator=separator)

    for index, rows in enumerate(_labelled(table, labels)):
        if index == 0 and table.header:
            yield text(pl.DataFrame([[*table.header, rows.columns[-1]]], orient="row"))
        yield text(rows)


def _inert(cells: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    formula = cells.str.contains(r"^\s*[-+=@].") & ~matches(cells, ANY_NUMBER)
    guarded = pl.when(formula).then("'" + cells).when(cells != "").then(cells)
    return guarded.name.keep()
