"""What every reader returns, and what the user can tell it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl
from numpy.typing import NDArray


@dataclass(frozen=True)
class Format:
    """The flags that describe a text file or a sheet. None leaves the matter to the reader."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    comment: str | None = None
    multiline: bool | None = None
    skip: int | None = None
    skip_footer: int | None = None
    sheet: str | None = None


@dataclass(frozen=True)
class InputTable:
    """A file's rows, as they were."""

    cells: pl.DataFrame | NDArray[Any]
    names: list[str]  # distinct, and the frame's column names
    header: list[str] | None = None  # the names as the file has them
    lines: pl.Series | None = None  # for text, each row's line number
    format: Format = Format()  # for text, with the separator and decimal mark that were found
    notes: list[str] = field(default_factory=list)  # what was passed over
    stored: list[Sequence[Any]] | None = None  # for a sheet, the columns with their cells' types

    @cached_property
    def positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        if self.lines is None:
            return f"row {row + 1}"
        return f"{'line' if self.stored is None else 'row'} {self.lines[row]}"


def stacked(cells: pl.DataFrame) -> pl.Series:
    """Text columns end to end, without a copy. An expression for each of thousands is slow."""
    return pl.concat(cells.get_columns())


def distinct_names(header: Iterable[str]) -> list[str]:
    """Name the blank columns x1, x2, ... by position, and number the repeats."""
    copies: dict[str, int] = {}  # by name, the last number that a repeat of it got
    for position, cell in enumerate(header, 1):
        stem = " ".join(cell.split())
        if re.fullmatch(r"|\*|\^.*\$", stem):  # polars would take * and ^...$ for patterns.
            stem = f"x{position}"
        name = stem
        while name in copies:
            copies[stem] += 1
            name = f"{stem}_{copies[stem]}"
        copies[name] = 1
    return list(copies)
