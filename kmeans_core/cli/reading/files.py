"""A file of any supported kind to a table."""

import io
import mmap
import sys
from pathlib import Path

import numpy as np
import polars as pl

from .lines import Bytes
from .sheets import read_sheet
from .table import Format, InputTable, distinct_names
from .text import read_text

STANDARD_STREAM = Path("-")
_NPY, _PARQUET, _ZIP = b"\x93NUMPY", b"PAR1", b"PK\x03\x04"
_COMPOUND = b"\xd0\xcf\x11\xe0"  # an old workbook, or one with a password


def read_table(path: Path, format: Format) -> InputTable:
    """Read `path`, whose first bytes tell its kind."""
    data = _contents(path)
    start = data[: len(_NPY)]
    if start == _NPY:
        return _read_npy(io.BytesIO(data) if isinstance(data, bytes) else path)
    if start.startswith(_PARQUET) and (data[-4:] == _PARQUET or path.suffix == ".parquet"):
        return _read_parquet(bytes(data))
    if start.startswith((_ZIP, _COMPOUND)):
        return read_sheet(bytes(data), format)
    if format.sheet is not None:
        raise ValueError("--sheet needs a workbook, and the file is text")
    return read_text(data, format)


def _contents(path: Path) -> Bytes:
    if path == STANDARD_STREAM:
        return sys.stdin.buffer.read()
    with path.open("rb") as file:
        if path.is_file() and path.stat().st_size:  # Pipes and empty files cannot be mapped.
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return file.read()


def _read_npy(source: Path | io.BytesIO) -> InputTable:
    try:
        array = np.load(source, mmap_mode="r" if isinstance(source, Path) else None)
    except (ValueError, EOFError) as error:
        raise ValueError(f"the file is not a whole .npy array of numbers: {error}") from error
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
        raise ValueError(
            f"expected rows and columns of real numbers, not {array.dtype} of shape {array.shape}"
        )
    array = array.reshape(len(array), -1)
    return InputTable(array, distinct_names([""] * array.shape[1]))


def _read_parquet(data: bytes) -> InputTable:
    try:
        cells = pl.read_parquet(data)
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"the file is not whole Parquet: {error}") from error
    if cells.is_empty():
        raise ValueError("the file has no rows")
    header = cells.columns
    cells.columns = distinct_names(header)
    return InputTable(cells, cells.columns, header)
