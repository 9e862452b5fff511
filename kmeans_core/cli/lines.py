"""A text's lines, split into cells. polars does the bulk, and Python the oddly quoted."""

import io
import mmap
import re
from collections.abc import Iterator

import polars as pl

from .layout import Line, Record, cell_reader, split_head
from .numbers import NUMBER, SPREADSHEET_ERROR

Bytes = bytes | mmap.mmap

_BLOCK_BYTES = 2**23
_HEAD_LINES = 100
_NEVER = "($.)"
_TEXT, _LINE = pl.col("text"), pl.col("line")
_HAS_QUOTE = _TEXT.str.contains('"', literal=True)
_HAS_CELLS = _TEXT.str.contains(r"[^\s,;|]") & ~_TEXT.str.starts_with("```")


class Lines:
    """Numbered lines, of which those that start with `mark` are comments."""

    def __init__(self, utf8: Bytes, mark: str, skip: int) -> None:
        blocks = (pl.read_lines(block, name="text") for block in _blocks(utf8))
        self._frame = pl.concat(blocks).with_row_index("line", 1).slice(skip)
        self._mark = mark
        escaped = pl.escape_regex(mark)
        self._is_comment = _TEXT.str.contains(rf"^\s*{escaped}" if mark else _NEVER)
        self._is_comment &= ~_TEXT.str.contains(f"^{SPREADSHEET_ERROR}")
        # A comment may also follow a row's last number, if its mark stands between spaces.
        self._remark = rf"((?:^|[\s,;|]){NUMBER['.']})\s+{escaped} .*" if mark else _NEVER

    def head(self) -> list[Line]:
        """The first lines that have cells."""
        quotes = pl.when(self._is_comment).then(0).otherwise(_TEXT.str.count_matches('"'))
        in_quotes = (quotes.cum_sum() % 2 == 1) & _HAS_QUOTE
        top = self._frame.head(100 * _HEAD_LINES).filter(_HAS_CELLS, ~self._is_comment | in_quotes)
        return [
            (line, re.sub(self._remark, r"\1", text) if f"{self._mark} " in text else text)
            for line, text in top.head(_HEAD_LINES).rows()
        ]

    def first_comments(self, separator: str) -> list[Record]:
        """The comments near the top, as cells."""
        return self._comments(self._frame.head(100 * _HEAD_LINES), separator)

    def _comments(self, lines: pl.DataFrame, separator: str) -> list[Record]:
        return [
            record
            for line, text in lines.filter(self._is_comment).rows()
            for record in split_head([(line, text.lstrip().removeprefix(self._mark))], separator)
        ]

    def split(self, first: int, separator: str, width: int) -> tuple[pl.DataFrame, list[Record]]:
        """The rows from line `first` on, as `line` and `width` cells; and lines such as `#x,1`."""
        body = self._frame.filter(_LINE.ge(first))
        rows = body.filter(_HAS_CELLS, ~self._is_comment)
        gap = r"\s" if separator == " " else pl.escape_regex(separator)
        cell = rf'(?:"(?:[^"]|"")*"|[^"{gap}]{"+" if separator == " " else "*"})'
        is_regular = _TEXT.str.contains(f"^{cell}(?:{pl.escape_regex(separator)}{cell})*$")
        quoted = rows.filter(_HAS_QUOTE)
        records = list(_quoted_records(body, quoted.filter(~is_regular)["line"], separator))
        taken = [line for record in records for line in range(record.line, record.last_line + 1)]
        is_free = ~_LINE.is_in(taken)

        parts = [self._split_plain(rows.filter(~_HAS_QUOTE, is_free), separator, width + 1)]
        schema = parts[0].schema  # The last column catches the cells of rows that are too long.
        if (quoted := quoted.filter(is_free)).height:
            try:
                parts.append(_split_quoted(quoted, separator, schema))
            except pl.exceptions.PolarsError:  # A row is too long, and polars does not say which.
                records += _quoted_records(body, quoted["line"], separator)
        if records:
            padded = [
                [record.line, *(record.cells + [""] * width)[:width], "".join(record.cells[width:])]
                for record in records
            ]
            parts.append(
                pl.DataFrame(dict(zip(schema, zip(*padded, strict=True), strict=True)), schema)
            )
        cells = parts[0]
        if len(parts) > 1:
            cells = (
                pl.concat(parts).filter(pl.any_horizontal(pl.exclude("line") != "")).sort("line")
            )
        excess = cells.drop_in_place(cells.columns[-1]).str.contains(rf"[^\s{gap}]")
        if excess.any():
            raise ValueError(
                f"line {cells['line'].filter(excess)[0]} has more than the table's {width} cells; "
                f"quote a cell that contains {separator!r}, or see --separator and --skip"
            )
        tight = self._frame.filter(_LINE.ge(first - 1), is_free, _TEXT.str.contains(r"^#[^\s#]"))
        return cells, self._comments(tight, separator)

    def _split_plain(self, lines: pl.DataFrame, separator: str, count: int) -> pl.DataFrame:
        text = _TEXT
        if lines["text"].str.contains(f"{self._mark} ", literal=True).any():
            text = text.str.replace(self._remark, "${1}")
        if separator == " ":
            text = text.str.strip_chars().str.replace_all(r"[ \t]{2,}|\t", " ")
        return lines.lazy().with_columns(text.str.splitn(separator, count)).unnest("text").collect()


def _blocks(data: Bytes) -> Iterator[bytes]:
    """Whole lines, a few megabytes at a time: polars would copy all of a file at once."""
    start = 0
    while stop := data.find(b"\n", start + _BLOCK_BYTES) + 1:
        yield data[start:stop]
        start = stop
    yield data[start:] or b"\n"


def _split_quoted(lines: pl.DataFrame, separator: str, schema: pl.Schema) -> pl.DataFrame:
    """Split lines that are whole records, and keep strictly to the rules for quotes."""
    text = io.BytesIO()
    header = separator.join(schema.names()[1:])
    lines.select(_TEXT.alias(header)).write_csv(text, quote_style="never")
    cells = pl.read_csv(text.getvalue(), separator=separator, infer_schema=False)
    return cells.insert_column(0, lines["line"])


def _quoted_records(lines: pl.DataFrame, starts: pl.Series, separator: str) -> Iterator[Record]:
    """Parse the records that begin on the lines `starts`, and may run on below them."""
    if starts.is_empty():
        return
    texts, offset = lines["text"].to_list(), lines["line"][0]
    start = line = 0

    def feed() -> Iterator[str]:
        nonlocal line
        while line - offset < len(texts):
            line += 1
            yield texts[line - offset - 1]
        raise ValueError(f"line {start} opens a quote that is never closed")

    reader = cell_reader(feed(), separator)
    for start in starts.to_list():
        if start >= line:
            line = start
            cells = next(reader)
            yield Record(start, line - 1, cells)
