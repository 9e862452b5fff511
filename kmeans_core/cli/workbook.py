"""Columns to an .xlsx file, in which text is never a formula or a link."""

import math
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import IO, Any

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_TEXT = 1_048_575, 16_384, 32_767
_MOST_DIGITS = 15  # that a spreadsheet keeps of a whole number
_FIRST_YEAR = 1900  # of a spreadsheet's calendar
_DATE_STYLES = {
    datetime: "yyyy-mm-dd hh:mm:ss",
    date: "yyyy-mm-dd",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}


def write_workbook(file: IO[bytes], header: list[str], columns: list[Any]) -> None:
    from xlsxwriter import Workbook  # slow to import

    if len(columns[0]) > _MOST_ROWS or len(columns) > _MOST_COLUMNS:
        raise ValueError(
            f"a sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns; "
            "write the labels as .csv or .parquet"
        )
    book = Workbook(file, {"in_memory": True, "remove_timezone": True, "use_zip64": True})
    sheet, bold = book.add_worksheet("clusters"), book.add_format({"bold": True})
    styles = {kind: book.add_format({"num_format": style}) for kind, style in _DATE_STYLES.items()}
    for place, (name, cells) in enumerate(zip(header, columns, strict=True)):
        sheet.write_string(0, place, name, bold)
        longest = max(len(str(cell)) for cell in [name, *cells[:100]])
        sheet.set_column(place, place, min(longest + 2, 40))  # or a date would show as ####
        _write_column(sheet, place, cells, styles)
    sheet.freeze_panes(1, 0)
    book.close()


def _write_column(sheet: Any, place: int, cells: Iterable[Any], styles: dict[Any, Any]) -> None:
    for row, cell in enumerate(cells, 1):
        if isinstance(cell, float | Decimal) and math.isfinite(cell):
            sheet.write_number(row, place, cell)
        elif cell is None or cell == "" or cell != cell:
            continue
        elif isinstance(cell, bool):
            sheet.write_boolean(row, place, cell)
        elif isinstance(cell, int) and abs(cell) < 10**_MOST_DIGITS:
            sheet.write_number(row, place, cell)
        elif type(cell) in styles and getattr(cell, "year", _FIRST_YEAR) >= _FIRST_YEAR:
            sheet.write_datetime(row, place, cell, styles[type(cell)])
        elif len(text := str(cell)) <= _LONGEST_TEXT:
            sheet.write_string(row, place, text)
        else:
            raise ValueError(
                f"row {row} has a text of {len(text):,} characters, and a sheet's cell holds "
                f"{_LONGEST_TEXT:,}; write the labels as .csv or .parquet"
            )
