"""Lines to cells. polars splits them all, once they are in the strict form that it needs."""

import io
import re
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from .lines import LINE, TEXT
from .numbers import ANY_NUMBER, SPREADSHEET_ERROR

_BLOCK_BYTES = 2**24
_IN_QUOTES = '(?:[^"]|"")*'
_HAS_QUOTE = TEXT.str.contains('"', literal=True)


def is_comment(mark: str) -> pl.Expr:
    """Whether a line starts with `mark`, and not with a cell such as #N/A."""
    starts = TEXT.str.contains(rf"^\s*{pl.escape_regex(mark)}") & bool(mark)
    return starts & ~TEXT.str.contains(f"^{SPREADSHEET_ERROR}")


@dataclass(frozen=True)
class Dialect:
    """How a text's lines make rows and cells. The separator " " stands for any run of blanks."""

    separator: str
    comment: str
    multiline: bool

    @property
    def _gap(self) -> str:
        return r" \t" if self.separator == " " else pl.escape_regex(self.separator)

    @property
    def has_no_cells(self) -> pl.Expr:
        """Whether a row has no filled cell. A Markdown fence has none."""
        return TEXT.str.contains(rf'^(?:(?:"\s*")?[\s,;|{self._gap}])*(?:"\s*")?$|^```')

    @property
    def quotes_a_number(self) -> pl.Expr:
        """Whether a cell over several lines holds what would else be a cell with a number."""
        gap, number = f"[{self._gap}]", rf"\s*(?:{ANY_NUMBER})\s*"
        below, above = rf'\n(?:[^"]*{gap})?{number}(?:{gap}|\n)', rf'{gap}{number}(?:{gap}[^"]*)?\n'
        return TEXT.str.contains(f"{below}|{above}")

    def rows(self, lines: pl.DataFrame) -> pl.DataFrame:
        """The lines less their comments, with those that share a quoted cell joined."""
        if self.multiline and (continued := self._continued(lines)).any():
            row = pl.Series("row", np.cumsum(~continued))
            joined = lines.group_by(row, maintain_order=True).agg(LINE.first(), TEXT.str.join("\n"))
            lines = joined.drop("row")
        rows = lines.filter(~is_comment(self.comment))
        if self.comment and rows["text"].str.contains(f"{self.comment} ", literal=True).any():
            # A comment may also follow a row's last number, if its mark stands between spaces.
            cells = rf'(?:(?:[^"]|"[^"]*")*?[\s,;|])??(?:{ANY_NUMBER})'
            remark = rf"^({cells})\s+{pl.escape_regex(self.comment)} .*"
            return rows.with_columns(TEXT.str.replace(remark, "${1}"))
        return rows

    def _continued(self, lines: pl.DataFrame) -> NDArray[np.bool_]:
        """Which lines begin inside a quoted cell. A quote that no cell's end closes is text."""
        gap = self._gap
        whole_cell = rf' *(?:"{_IN_QUOTES}"(?:[^"{gap}][^{gap}]*)?|[^" {gap}][^{gap}]*)?[{gap}]'
        ends_open = f'^(?:{whole_cell})* *"{_IN_QUOTES}$'
        continued = np.zeros(lines.height, bool)
        quoted = lines.with_row_index().filter(_HAS_QUOTE)
        opens = quoted.select(TEXT.str.contains(ends_open) & ~is_comment(self.comment)).to_series()
        if not opens.any():
            return continued
        marks = quoted.with_columns(
            opens=opens,
            closes=TEXT.str.contains(f'^{_IN_QUOTES}" *(?:[{gap}]|$)'),
            reopens=('"' + TEXT).str.contains(ends_open),
        ).filter(~TEXT.str.contains(f"^{_IN_QUOTES}$"))
        opened = None
        for index, starts, closes, reopens in marks.drop("line", "text").iter_rows():
            if opened is not None and closes:
                continued[opened + 1 : index + 1] = True
                opened = index if reopens else None
            else:
                opened = index if starts else None
        return continued

    def widths(self, rows: pl.DataFrame) -> pl.Series:
        """How many cells each row has."""
        return self._widths(self._strict(rows["text"]))

    def _widths(self, strict: pl.Series) -> pl.Series:
        return strict.str.replace_all('"[^"]*"', "").str.count_matches(f"[{self._gap}]") + 1

    def split(self, rows: pl.DataFrame, width: int) -> pl.DataFrame:
        """`width` columns of text. A short row ends in nulls, and a long one is an error."""
        texts = self._strict(rows["text"])
        if texts.str.contains(rf"[{self._gap}]\s*$").any():
            texts = texts.str.replace(rf"(?:[{self._gap}]\s*)+$", "")
        header = self.separator.join(map(str, range(width)))
        step = 1 + _BLOCK_BYTES * len(texts) // (1 + int(texts.str.len_bytes().sum()))
        blocks = []
        for start in range(0, max(1, len(texts)), step):
            block = io.BytesIO()
            texts.slice(start, step).to_frame(header).write_csv(block, quote_style="never")
            try:
                blocks.append(
                    pl.read_csv(block.getvalue(), separator=self.separator, infer_schema=False)
                )
            except pl.exceptions.ComputeError as error:  # polars does not say which row.
                line = rows["line"].filter(self._widths(texts) > width)[0]
                raise ValueError(
                    f"line {line} has more than the table's {width} cells; quote a cell that "
                    f"contains {self.separator!r}, or see --separator and --skip"
                ) from error
        return pl.concat(blocks)

    def _strict(self, texts: pl.Series) -> pl.Series:
        """Rows as RFC 4180 has them: one separator between cells, and quotes only around them."""
        gap, separator = self._gap, pl.escape_regex(self.separator)
        has_quote = texts.str.contains('"', literal=True)
        if self.separator == " ":
            texts = texts.str.strip_chars()
            if texts.str.contains("  |\t").any():
                texts = texts.zip_with(has_quote, texts.str.replace_all(r"[ \t]{2,}|\t", " "))
        if not has_quote.any():
            return texts
        cell = f'(?:"{_IN_QUOTES}"|[^"{gap}]{"+" if self.separator == " " else "*"})'
        odd = (has_quote & ~texts.str.contains(f"^{cell}(?:{separator}{cell})*$")).arg_true()
        lead = f"[{gap}]+" if self.separator == " " else f"[{gap}]"
        loose_cell = re.compile(f'(^|{lead})( *"{_IN_QUOTES}"(?!"))?([^{gap}]*)')
        mended = [loose_cell.sub(self._requote, text) for text in texts.gather(odd)]
        return texts.clone().scatter(odd, mended) if mended else texts

    def _requote(self, cell: re.Match[str]) -> str:
        """Drop the spaces around a quoted cell, and keep a stray quote, as in 5" pipe, as text."""
        lead, quoted, rest = cell.groups("")
        text = quoted + rest
        if quoted and not rest.strip():
            text = quoted.lstrip()
        elif '"' in text:
            text = '"' + text.replace('"', '""') + '"'
        return self.separator + text if lead else text
