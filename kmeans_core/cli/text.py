"""Delimited text to a table of cells, each row with its line number."""

import codecs
import re
from dataclasses import replace

import numpy as np

from .layout import Layout, Record, find_layout, find_separator, split_head
from .lines import Bytes, Lines
from .numbers import find_decimal, is_number
from .table import Format, Table, distinct_names


def read_text(data: Bytes, format: Format) -> Table:
    """Read a table, finding whatever `format` leaves open."""
    if not format.encoding and data[:3] == codecs.BOM_UTF8:
        format = replace(format, encoding="utf-8-sig")
    mark = "#" if format.comment is None else format.comment
    lines = Lines(_as_utf8(data, format.encoding), mark, format.skip or 0)
    head = lines.head()
    separator = format.separator or (find_separator(head, format.decimal) if head else ",")
    records = split_head(head, separator)
    if not records:
        raise ValueError("the file has no rows")
    format = replace(format, separator=separator)
    layout = find_layout(records, lines.first_comments(separator), format)

    cells, doubtful = lines.split(layout.first_line, separator, layout.width)
    if format.comment is None:
        _check_comments(doubtful, layout.width)
    cells = cells.head(max(0, cells.height - (format.skip_footer or 0)))
    if cells.is_empty():
        raise ValueError("the file has no rows of numbers")
    if format.skip is None:
        _check_count_line(layout, records[0], cells.height)

    header = layout.header.cells if layout.header else None
    line_numbers = cells.drop_in_place("line")
    cells.columns = names = distinct_names(header or [""] * layout.width)
    decimal = format.decimal or find_decimal(cells, line_numbers, separator)
    notes = [
        f"line {record.line} is above the table: {separator.join(record.cells)!r}"
        for record in layout.above
    ]
    return Table(cells, names, header, line_numbers, replace(format, decimal=decimal), notes)


def _as_utf8(data: Bytes, encoding: str | None) -> Bytes:
    if encoding or np.frombuffer(data, np.uint8).max(initial=0) > 127:  # ASCII is UTF-8 already.
        try:
            data = str(data, encoding or "utf-8").removeprefix("\ufeff").encode()
        except UnicodeError as error:
            raise ValueError(
                f"the file is not {encoding or 'UTF-8'} text; name its encoding with --encoding "
                "(Excel saves gbk in Chinese, cp1252 in Western Europe, or utf-16)"
            ) from error
    if data.find(b"\r") >= 0 and re.search(b"\r[^\n]", data):  # polars knows only \r\n and \n.
        return re.sub(b"\r{1,2}\n|\r", b"\n", data)
    return data


def _check_comments(comments: list[Record], width: int) -> None:
    """Refuse to drop a line such as `#ff0000,1,2` on a guess."""
    for record in comments:
        if len(record.cells) == width and 0 < record.numbers < width:
            raise ValueError(
                f"line {record.line} may be a comment or a row; pass --comment '#' or --comment ''"
            )


def _check_count_line(layout: Layout, top: Record, n_rows: int) -> None:
    """A line of numbers above the table must be its size, and its first row must not be."""
    for record in layout.above:
        if all(map(is_number, record.cells)) and record.cells[0] != str(n_rows):
            raise ValueError(
                f"line {record.line} is neither a row of {layout.width} cells nor the count of "
                f"the {n_rows} rows below; mend it, or pass --skip {record.line}"
            )
    size = [str(n_rows - 1), str(layout.width)][: layout.width]
    if top.line == layout.first_line and top.cells == size and n_rows > 3:
        raise ValueError(
            f"line {top.line} may be a row or the table's size; "
            f"pass --skip {top.line} to leave it out, or --skip 0 to keep it"
        )
