"""Columns that are no measurements: ids, names, and the classes that some clustering gave."""

import re
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .reading import InputTable
from .reading.numbers import ANY_NUMBER, matches

_IDENTIFIER = re.compile(
    r"(?i:#|id|idx|index|no\.?|nr\.?|row[ _.]?(id|names?|no|num|number)?|unnamed: \d+|\.\.\.1"
    r"|level_0|__index_level_\d+__|.*[ _.-]id|id[ _.-]?(#|no\.?|nr\.?|number)|.*[ _.]id ?#)"
    r"|.*[a-z]I[Dd]|编号|序号"
)
_NUMBER_OF_OR_ID = re.compile(r"(?i:.+[ _.-](no|nr|num|number)\.?|.+#)|.*[a-z](No|Nr|Number)\.?")
_CLASSES = re.compile(r"(?i)(cluster|class|label)(_\d+)?")
_DISTANCE = re.compile(r"distance(_\d+)?")
_NAME = re.compile(r"(?i)(.*[ _.])?(name|title)|.*(?-i:[a-z]Name)|姓名|名称")
_LONGEST_NAME = 60


def why_no_measurement(table: InputTable, position: int, values: NDArray[Any]) -> str:
    """For a column of numbers, by its name and its values; or nothing."""
    name, before = "", ""
    if table.header:
        name, before = table.header[position].strip(), ["", *table.header][position].strip()
    if len(table.names) == 1:
        return ""
    if _DISTANCE.fullmatch(name) and before.startswith("cluster") and _CLASSES.fullmatch(before):
        return "distances from an earlier run"
    certain = table.header and (_IDENTIFIER.fullmatch(name) if name else position == 0)
    possible = name.lower().endswith("id") if name else position == 0  # USERID, but also lipid
    if not (certain or possible or _CLASSES.fullmatch(name) or _NUMBER_OF_OR_ID.fullmatch(name)):
        return ""
    numbers = values[~np.isnan(values)]
    if not len(numbers) or (numbers != np.floor(numbers)).any():
        return ""
    if _CLASSES.fullmatch(name):
        return "labels of groups"
    if certain:
        found = True
    elif possible:
        found = len(numbers) >= 10 and numbers[0] in (0, 1) and (np.diff(numbers) == 1).all()
    else:  # Account No., but also Rooms No.
        found = numbers.min() >= 1000 or len(np.unique(numbers)) > 0.9 * len(numbers)
    return "row numbers or ids" if found else ""


def row_names(table: InputTable, left_out: list[str]) -> pl.Series | None:
    """The unused column that tells rows apart best: names, else ids, else other distinct text."""

    def rank(name: str) -> int:
        is_id = _IDENTIFIER.fullmatch(name) or _NUMBER_OF_OR_ID.fullmatch(name)
        return 0 if _NAME.fullmatch(name) else 1 if is_id or name.lower().endswith("id") else 2

    if isinstance(table.cells, np.ndarray):
        return None
    for name in sorted(left_out, key=rank)[:20]:
        column = table.cells[name]
        if not (column.dtype.is_integer() or column.dtype in (pl.String, pl.Categorical, pl.Enum)):
            continue
        if rank(name) == 2 and _has_numbers(column):
            continue  # measurements that were not asked for
        cells = column.cast(pl.String).fill_null("").str.strip_chars()
        sample = cells.head(10_000)
        if (
            sample.n_unique() >= len(sample) * (1 if rank(name) == 2 else 0.75)
            and not (sample.str.len_chars() > _LONGEST_NAME).any()
        ):
            return cells
    return None


def _has_numbers(column: pl.Series) -> bool:
    return bool(matches(column.head(20).cast(pl.String), ANY_NUMBER).any())
