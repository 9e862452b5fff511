"""A text as a frame of numbered lines, with the columns `line` and `text`."""

import mmap
import re
from collections.abc import Iterator

import numpy as np
import polars as pl

Bytes = bytes | mmap.mmap

LINE, TEXT = pl.col("line"), pl.col("text")
_BLOCK_BYTES = 2**23


def numbered_lines(data: Bytes, encoding: str | None) -> pl.DataFrame:
    """Every line, counted from 1."""
    # With the line end as separator, each line is one cell. Under a header, polars cannot mistake
    # a start such as x^2 for the mark of compressed data.
    blocks = (
        pl.read_csv(b"text\n" + block, separator="\n", quote_char=None, infer_schema=False)
        for block in _blocks(_as_utf8(data, encoding))
    )
    return pl.concat(blocks).fill_null("").with_row_index("line", 1)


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


def _blocks(data: Bytes) -> Iterator[bytes]:
    """Whole lines, a few megabytes at a time, so that no step copies all of a file."""
    start = 0
    while stop := data.find(b"\n", start + _BLOCK_BYTES) + 1:
        yield data[start:stop]
        start = stop
    yield data[start:]
