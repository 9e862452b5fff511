"""A workbook's sheet to a table. It is laid out as text, so that one reader finds every table."""

import io
from dataclasses import replace
from datetime import datetime, time
from typing import Any

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from .table import Format, InputTable
from .text import read_text


def read_sheet(data: bytes, format: Format) -> InputTable:
    """The sheet that `format` names, or else the first with rows of numbers, as a cover has not."""
    rows, notes = _rows(data, format.sheet)
    columns: list[Any] = list(zip(*rows, strict=True))
    while all(cell == "" for cell in columns[0]):
        del columns[0]
    # Where all decimals are stored as text, their mark has to be found as in any text.
    has_fractions = any(isinstance(cell, float) and cell % 1 for row in rows for cell in row)
    decimal = format.decimal or ("." if has_fractions else None)
    texts = pl.DataFrame(
        {
            str(i): [_spelled(cell, decimal or ".") for cell in column]
            for i, column in enumerate(columns)
        }
    )
    # One line for each row, so that a line's number is the row's.
    lines = texts.select(pl.all().str.replace_all(r"[\t\r\n]", " ").replace("", None))
    table = read_text(
        lines.write_csv(include_header=False, separator="\t").encode(),
        replace(
            format,
            encoding=None,
            separator="\t",
            decimal=decimal,
            comment=format.comment or "",
            multiline=False,
        ),
    )
    assert table.lines is not None
    kept, width = (table.lines - 1).to_list(), len(table.names)
    cells = texts[kept, :width]
    cells.columns = table.names
    return replace(
        table,
        cells=cells,
        format=replace(table.format, separator=",", encoding=format.encoding),
        notes=notes + [note.replace("line", "row", 1) for note in table.notes],
        stored=[[column[row] for row in kept] for column in columns[:width]],
    )


def _rows(data: bytes, wanted: str | None) -> tuple[list[list[Any]], list[str]]:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        if wanted is not None and wanted not in book.sheet_names:
            raise ValueError(f"no sheet {wanted!r}; the file has {', '.join(book.sheet_names)}")
        found = None
        for name in shown if wanted is None else [wanted]:
            rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            is_table = sum(float in map(type, row) for row in rows[:100]) > 1
            if is_table or (not found and any(cell != "" for row in rows for cell in row)):
                found = name, rows
            if is_table:
                break
    except CalamineError as error:
        raise ValueError(
            f"the file is an archive, or a workbook that is locked or not whole ({error}); "
            "save it as .xlsx, CSV, Parquet or .npy"
        ) from error
    if not found:
        raise ValueError("the file has no rows" if wanted is None else f"{wanted!r} has no rows")
    others = ", ".join(repr(other) for other in shown if other != found[0])
    note = f"this is the sheet {found[0]!r}; --sheet picks another of {others}"
    return found[1], [note] * bool(others and wanted is None)


def _spelled(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):  # A sheet has no other kind of number.
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
