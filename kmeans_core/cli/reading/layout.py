"""Finding a table in the first lines of a text: its separator, its header and its first row."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from statistics import mode

import polars as pl

from .cells import Dialect
from .numbers import ANY_NUMBER, is_missing, is_number, matches
from .table import Format, stacked


@dataclass(frozen=True)
class Record:
    """One row of cells. A quoted cell may carry it over several lines."""

    line: int
    last_line: int
    cells: list[str]  # less outer spaces, and the empty ones at the end
    numeric: list[bool]  # for each cell
    span: int  # the number of cells, with the empty ones

    @cached_property
    def numbers(self) -> int:
        return sum(self.numeric)

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


@dataclass(frozen=True)
class Layout:
    header: Record | None
    first_line: int
    width: int
    above: list[Record]  # titles and counts


def as_records(rows: pl.DataFrame, dialect: Dialect) -> list[Record]:
    """The rows that have a filled cell."""
    rows = rows.with_columns(span=dialect.widths(rows))
    records = []
    # Rows of like width go together, or one wide row would have all the others padded.
    for _, group in rows.group_by(pl.col("span").log(4).floor()):
        cells = stacked(dialect.split(group, max(group["span"]))).rechunk().fill_null("")
        texts, numeric = cells.str.strip_chars().to_list(), matches(cells, ANY_NUMBER).to_list()
        for i, (line, text, span) in enumerate(group.iter_rows()):
            row = texts[i :: group.height]
            while row and not row[-1]:
                row.pop()
            if row:
                flags = numeric[i :: group.height][: len(row)]
                records.append(Record(line, line + text.count("\n"), row, flags, span))
    return sorted(records, key=lambda record: record.line)


def find_separator(
    head: pl.DataFrame, records_by: Callable[[str], list[Record]], decimal: str | None
) -> str:
    """The mark that splits most lines and yields the most numbers; failing that, spaces."""
    lines: list[tuple[int, str]] = head.tail(40).rows()

    def numbers_by(separator: str) -> int:
        records = records_by(separator)[-40:]
        rows = [record for record in records if len(record.cells) > 1 and record.numbers]
        return sum(row.numbers for row in rows) if 2 * len(rows) >= len(records) - 1 else 0

    marks = [mark for mark in "\t;|," if any(mark in text for _, text in lines)]
    best = max(marks, key=numbers_by, default=None)
    if not best or not numbers_by(best):
        if numbers_by(" "):
            return " "
        # One column, or few rows under many titles.
        return next((mark for mark in "\t;|, " if mark in lines[-1][1].strip()), "\t")
    if best == "\t" and _tabs_only_line_up(lines):
        return " "
    return _comma_or_blank(lines, decimal) if best == "," else best


def _tabs_only_line_up(head: list[tuple[int, str]]) -> bool:
    """Whether the lines are even when split at all blanks, but ragged when split at tabs."""
    by_blank = {len(text.split()) for _, text in head}
    by_tab = {text.count("\t") for _, text in head}
    return len(by_blank) == 1 < len(by_tab)


def _comma_or_blank(head: list[tuple[int, str]], decimal: str | None) -> str:
    """Tell 1,5 as two cells from 1,5 as one and a half."""
    words = [[word for word in text.split() if "," in word] for _, text in head]
    if decimal == "." or not all(is_number(w) and "." not in w for line in words for w in line):
        return ","
    if decimal == "," or any(len(line) > 1 for line in words):
        return " "
    for line, text in head:
        if not is_number(text.strip()) or re.search(",0[0-9]", text):
            raise ValueError(
                f"line {line} ({text!r}) leaves open whether commas part cells or mark decimals; "
                "pass --separator comma, or --decimal comma"
            )
    return ","


def find_layout(records: list[Record], comments: list[Record], format: Format) -> Layout:
    """Sort the first records into titles, a header and rows."""
    blanks = format.separator == " "
    rows = [record for record in records if record.numbers] or records
    width = mode(len(record.cells) for record in reversed(rows))
    start = _first_below_titles(records, width, blanks) if format.skip is None else 0
    first, *rest = records[start:]
    is_header = _is_header(first, rest, blanks) if format.header is None else format.header
    if not is_header:
        # A last column that is mostly empty shows only in the rows' trailing separators.
        spanned = mode(row.span for row in rows)
        width = max(width, min(spanned, max(len(row.cells) for row in rows)))
        header = None if format.header is False else _names_in(comments, first, width)
        return Layout(header, first.line, width, records[:start])
    if len(first.cells) == width - 1 and _has_row_names(rest):
        first = replace(first, cells=["", *first.cells])
    if len(first.cells) < width:
        raise ValueError(
            f"line {first.line} names {len(first.cells)} columns, but the rows have {width} cells; "
            f"see --separator, or if the line is a title pass --skip {first.line}"
        )
    return Layout(first, first.last_line + 1, max(width, len(first.cells)), records[:start])


def _first_below_titles(records: list[Record], width: int, blanks: bool) -> int:
    """The index of the header or, without one, of the first row."""

    def is_row(record: Record) -> bool:
        if blanks and len(record.cells) != width:  # A title may have numbers among its words.
            return 1 < record.numbers == record.filled
        return record.numbers >= min(2, usual_numbers) and record.filled >= min(2, width)

    usual_numbers = max(1, mode(record.numbers for record in reversed(records)))
    first_row = next((i for i, record in enumerate(records) if is_row(record)), 0)
    # "Results, 2024" looks like a row, but not if an empty line and then names come under it.
    for i, (above, record) in enumerate(pairwise(records[:10]), 1):
        if is_number(above.cells[0]) or (_is_names(above) and above.filled >= width):
            break
        if record.line > above.last_line + 1 and _is_names(record) and record.filled >= width:
            first_row = max(first_row, i + 1)
    while first_row and _is_damaged_row(records[first_row - 1], width, blanks):
        first_row -= 1
    names = [i for i in range(first_row) if _may_name(records[i], records[i + 1 :], width, blanks)]
    if not names:
        return first_row
    # Of several, the fullest. Then the first of a run, so that what follows it is never lost.
    best = max(reversed(names), key=lambda i: min(records[i].filled, width))
    while best - 1 in names and _is_twin(records[best - 1], records[best]):
        best -= 1
    return best


def _is_names(record: Record) -> bool:
    return not record.numbers and not all(map(is_missing, record.cells))


def _is_damaged_row(record: Record, width: int, blanks: bool) -> bool:
    if all(map(is_missing, record.cells)):
        return True
    if blanks:
        return record.numbers > 0 and len(record.cells) == width
    return record.numbers > 0 and (record.filled > 1 or not record.cells[0])


def _may_name(record: Record, below: list[Record], width: int, blanks: bool) -> bool:
    if not blanks:
        return record.filled >= min(2, width) or len(record.cells) == width
    return len(record.cells) == width or (len(record.cells) == width - 1 and _has_row_names(below))


def _is_twin(above: Record, record: Record) -> bool:
    return above.last_line + 1 == record.line and above.filled == record.filled


def _has_row_names(rows: list[Record]) -> bool:
    """Whether rows start as R's write.table starts them, under a header that is one cell short."""
    firsts = [row.cells[0] for row in rows]
    counted = firsts == [str(number) for number in range(1, len(rows) + 1)]
    return counted or not any(map(is_number, firsts))


def number_columns(rows: list[Record]) -> Iterator[int]:
    """The columns where at least half of the filled cells are numbers."""
    for column in range(max(len(row.cells) for row in rows)):
        reach = [row for row in rows if column < len(row.cells)]
        others = [row.cells[column] for row in reach if not row.numeric[column]]
        if len(reach) - len(others) >= max(1, sum(not is_missing(cell) for cell in others)):
            yield column


def _is_header(first: Record, rest: list[Record], blanks: bool) -> bool:
    """Whether the first record names the columns. Names may be numbers: 0, 1, 2, or years."""
    if not first.numbers or not rest:
        return _is_names(first)
    columns = [column for column in number_columns(rest) if column < len(first.cells)]
    names = [first.cells[column] for column in columns]
    if not any(map(is_number, names)):
        return bool(names)
    counting = [str(number) for number in range(len(first.cells))]
    if first.cells == ["", *counting[:-1]]:  # as pandas writes an array
        return True
    below = [row.cells[column] for row in rest for column in columns if column < len(row.cells)]
    is_year = re.compile("(18|19|20)[0-9][0-9]").fullmatch
    years = all(map(is_year, names)) and not any(map(is_year, below))
    counts = first.cells == counting and len(counting) > 1 + blanks
    if years or (counts and (len(counting) > 3 or not all(map(str.isdigit, below)))):
        raise ValueError(f"line {first.line} may be names or data; pass --header or --no-header")
    return False


def _names_in(comments: list[Record], first: Record, width: int) -> Record | None:
    """The last comment above the rows, if it has a name for each column, as NumPy writes it."""
    above = [comment for comment in comments if comment.line < first.line]
    if above and len(above[-1].cells) == width and not above[-1].numbers:
        return above[-1]
    return None
