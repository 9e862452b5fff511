"""Refusing the text formats that would pass for a table, and be misread."""

import re

import polars as pl

from .lines import LINE, TEXT
from .numbers import NUMBER


def check_not_arff(lines: pl.DataFrame) -> None:
    """Under its declarations an ARFF file is a table, so name the flags that read it."""
    if lines["text"].head(10_000).str.contains(r"(?i)^\s*@attribute\s").any():
        start = lines.filter(TEXT.str.contains(r"(?i)^\s*@data\b"))["line"].max()
        if start and lines.filter(LINE.gt(start), TEXT.str.contains(r"^\s*\{")).height:
            raise ValueError("the file is sparse ARFF; save it as CSV, Parquet or .npy")
        if start:
            raise ValueError(
                f"the file is ARFF; pass --skip {start!s} --comment % --no-header --decimal point "
                "to read its rows, and see --columns if its classes are numbers"
            )


def check_not_libsvm(head: pl.DataFrame) -> None:
    """In `0 1:0.5 7:2`, only the class would be taken for a number."""
    pairs = rf"^\s*[-+.,\deE]*(?:(?:^|\s+)(?:qid|\d+):{NUMBER['.']})+\s*(?:#.*)?$"
    filled = head["text"].filter(head["text"].str.contains(":", literal=True))
    rows = filled.filter(filled.str.contains(pairs))
    times_of_day = all(re.fullmatch(r"\s*(\S+\s+)?(\d\d?:[0-5]\d\s*)+", row) for row in rows)
    if 2 * len(rows) > len(filled) and not times_of_day:
        raise ValueError(
            "the file is LIBSVM (svmlight) text; save it as CSV, Parquet or .npy, or if it is a "
            "table after all, pass --separator"
        )
