"""Delimited text to a table of cells, each row with its line number."""

import codecs
from collections import Counter
from dataclasses import replace
from functools import cache

import polars as pl

from .cells import Dialect, is_comment
from .foreign import check_is_table, check_not_arff
from .layout import Layout, Record, as_records, find_layout, find_separator, number_columns
from .lines import LINE, TEXT, Bytes, numbered_lines
from .numbers import find_decimal, is_missing, is_number
from .table import Format, InputTable, distinct_names

_HEAD_ROWS = 100  # decide the layout
_TOP_LINES = 10_000  # are searched for those rows


def read_text(data: Bytes, format: Format) -> InputTable:
    """Read a table, finding whatever `format` leaves open."""
    if not format.encoding and data[:3] == codecs.BOM_UTF8:
        format = replace(format, encoding="utf-8-sig")
    lines = numbered_lines(data, format.encoding).slice(format.skip or 0)
    check_not_arff(lines)
    dialect, records = _read_head(lines.head(_TOP_LINES), format)
    format = replace(format, separator=dialect.separator)
    rows = dialect.rows(lines)
    notes = _check_joined_lines(rows, dialect, records) if format.multiline is None else []
    layout = find_layout(records, _comments(lines.head(_TOP_LINES), dialect), format)
    if format.comment is None:
        notes += _check_comments(lines, rows, dialect, layout, records)

    every_row, rows = rows, _table_rows(rows, dialect, layout, format.skip_footer or 0)
    notes += _note_empty_rows(every_row, rows["line"], dialect, layout)
    cells = dialect.split(rows, layout.width)
    if format.skip is None:
        _check_count_line(layout, records[0], cells.height)
    header = layout.header.cells if layout.header else None
    cells.columns = names = distinct_names(header or [""] * layout.width)
    decimal = format.decimal or find_decimal(cells, rows["line"], dialect.separator)
    notes += [
        f"line {record.line} is above the table: {dialect.separator.join(record.cells)!r}"
        for record in layout.above
    ]
    return InputTable(cells, names, header, rows["line"], replace(format, decimal=decimal), notes)


def _read_head(top: pl.DataFrame, format: Format) -> tuple[Dialect, list[Record]]:
    """The text's dialect, and its first records."""
    comment = "#" if format.comment is None else format.comment
    dialect = Dialect(",", comment, format.multiline is not False)

    def first_rows(dialect: Dialect) -> pl.DataFrame:
        return dialect.rows(top).filter(~dialect.has_no_cells).head(_HEAD_ROWS)

    @cache
    def records_by(separator: str) -> list[Record]:
        candidate = replace(dialect, separator=separator)
        return as_records(first_rows(candidate), candidate)

    head = first_rows(replace(dialect, multiline=False))
    separator = format.separator
    if not separator and head.height:
        check_is_table(head)
        separator = find_separator(head, records_by, format.decimal)
    if not separator or not records_by(separator):
        raise ValueError("the file has no rows")
    return replace(dialect, separator=separator), records_by(separator)


def _comments(lines: pl.DataFrame, dialect: Dialect) -> list[Record]:
    """The comments among `lines`, as cells."""
    bare = TEXT.str.strip_chars_start().str.strip_prefix(dialect.comment)
    return as_records(lines.filter(is_comment(dialect.comment)).with_columns(bare), dialect)


def _table_rows(rows: pl.DataFrame, dialect: Dialect, layout: Layout, footer: int) -> pl.DataFrame:
    """The rows between the header and the footer, less the empty ones.

    In a single column an empty row is a missing value, which Excel saves as a blank line and
    pandas as "". Only blank lines before a headerless column's start or after its end are not.
    """
    top = max((row.last_line for row in [*layout.above, layout.header] if row), default=0)
    rows = rows.filter(LINE.gt(top))
    counts = ~dialect.has_no_cells | (TEXT.eq('""') & (layout.width == 1))
    filled = rows.filter(counts)
    filled = filled.head(max(0, filled.height - footer))
    if filled.is_empty():
        raise ValueError("the file has no rows of numbers")
    if layout.width > 1:
        return filled
    first = min(layout.first_line, filled["line"][0])
    return rows.filter(LINE.is_between(first, filled["line"][-1]))


def _note_empty_rows(
    rows: pl.DataFrame, kept: pl.Series, dialect: Dialect, layout: Layout
) -> list[str]:
    """Other readers count them, save for blank last lines, so labels may not line up."""
    rows = rows.filter(LINE.ge(layout.first_line))
    if layout.width == 1 or rows.height == len(kept):
        return []
    is_counted = LINE.lt(kept[-1]) | TEXT.str.contains("[,;|]")
    empty = rows.filter(dialect.has_no_cells & is_counted)["line"]
    return _passed_over(empty.to_list(), "is empty")


def _passed_over(lines: list[int], why: str) -> list[str]:
    return [f"line {line} {why}, and gets no label ({len(lines):,} in all)" for line in lines[:1]]


def _check_joined_lines(rows: pl.DataFrame, dialect: Dialect, head: list[Record]) -> list[str]:
    """Two stray quotes make a valid cell of the rows between them: refuse that, or note it."""
    joined = rows.filter(TEXT.str.contains("\n", literal=True))
    if joined.is_empty():
        return []
    columns = list(number_columns([record for record in head if record.numbers] or head))

    def is_row(record: Record) -> bool:
        if not columns or not record.numbers or record.span <= columns[-1]:
            return False
        cells = record.cells + [""] * record.span
        return 2 * sum(is_number(cells[i]) or is_missing(cells[i]) for i in columns) > len(columns)

    doubtful = joined.filter(dialect.quotes_a_number)
    apart = doubtful.with_columns(TEXT.str.split("\n")).explode("text")
    swallowed = Counter(row.line for row in as_records(apart, dialect) if is_row(row))
    swallowed.subtract(row.line for row in as_records(doubtful, dialect) if is_row(row))
    if line := min(+swallowed, default=None):
        raise ValueError(
            f"line {line} opens a quote that takes in lines which look like rows; pass "
            "--no-multiline if they are rows, or --multiline if they are one cell's text"
        )
    first = joined["line"][0]
    return [f"line {first} has a quoted cell over several lines (such rows: {len(joined):,})"]


def _check_comments(
    lines: pl.DataFrame, rows: pl.DataFrame, dialect: Dialect, layout: Layout, head: list[Record]
) -> list[str]:
    """Refuse to drop a line such as `#ff0000,1,2` on a guess, and note any other of full width."""
    tight = lines.filter(TEXT.str.contains(r"^\s*#\S"))
    if tight.is_empty():
        return []
    in_cells = rows.select(pl.int_ranges(LINE, LINE + TEXT.str.count_matches("\n") + 1))
    # `#7,8` is a row that was switched off, but only among rows that start with a number too.
    starts_with_number = 0 in number_columns([record for record in head if record.numbers] or head)
    noted = []
    for record in _comments(tight.join(in_cells.explode("line"), "line", "anti"), dialect):
        if not len(record.cells) <= layout.width <= record.span:
            continue
        is_switched_off = starts_with_number and record.numbers == layout.width
        if record.numbers and not is_switched_off and record.line >= layout.first_line - 1:
            raise ValueError(
                f"line {record.line} may be a comment or a row; pass --comment '#' or --comment ''"
            )
        if record.numbers or record.line >= layout.first_line:
            noted.append(record.line)
    return _passed_over(noted, "is taken for a comment (see --comment)")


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
