"""Refusing the text formats that would pass for a table, and be misread."""

import polars as pl

from .lines import LINE, TEXT

_CONVERT = "save it as CSV, Parquet or .npy, or if it is a table after all, pass --separator"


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


def check_is_table(head: pl.DataFrame) -> None:
    """In each of these formats, some of the numbers would be clustered and the others not."""
    texts = head["text"].str.strip_chars()
    if texts[0].lower().startswith("%%matrixmarket"):
        raise ValueError("the file is MatrixMarket text; save it as CSV, Parquet or .npy")
    if texts[0] in ("[", "{") or 2 * texts.str.contains(r"^[\[{].*[\]}],?$").sum() > len(texts):
        raise ValueError(f"the file is JSON, or other rows in brackets; {_CONVERT}")
    if _is_libsvm(texts):
        raise ValueError(f"the file is LIBSVM (svmlight) or libffm text; {_CONVERT}")


def _is_libsvm(texts: pl.Series) -> bool:
    """`0 1:0.5 7:2`, or with fields `0 1:1:0.5`."""
    pair = r"(?:qid|\d+)(?::[-+]?(?:[.\d][-+.\de]*|nan|inf(?:inity)?))+"
    filled = texts.filter(texts.str.contains(":", literal=True))
    rows = filled.filter(filled.str.contains(rf"(?i)^[-+.,\de]*(?:(?:^|\s+){pair})+\s*(?:#.*)?$"))
    # `1 10:11 20:15` may be either, but a header, a padded 09 or a lone time a row is a clock.
    are_times = rows.str.contains(r"^(?:\S+\s+)?(?:\d\d?(?::[0-5]\d)+\s*)+$").all()
    has_header = texts.head(1).str.contains(r"^[^:#]*\pL\pL").any()
    is_lone = not rows.str.contains(r":\S*\s+\d+:").any()
    is_clock = are_times and (has_header or is_lone or rows.str.contains(r"\b0\d").any())
    return 2 * len(rows) > len(filled) and not is_clock
