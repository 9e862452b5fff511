"""The result of `summarize`, and how it reads in a terminal and in a notebook."""

import html
import math
import shutil
import textwrap
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.types import Array, Doubles, Indices

_MOST_CLUSTERS, _MOST_COLUMNS = 60, 60  # Nobody reads more.
_COLUMNS_OF_WIDE = 20
_NOTABLE, _MOST_TRAITS = 0.5, 3  # deviations from the whole; columns named for a cluster
_LONGEST_NAME = 44
_GAP = "  "


class Column(NamedTuple):
    title: str
    cells: list[str]
    is_text: bool = False


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What the clusters hold. Each array has an entry, or a row, for each of `clusters`."""

    clusters: Array  # the distinct labels, in order
    columns: list[str]
    sizes: Indices
    weights: Doubles | None
    centers: Doubles
    costs: Doubles
    inertia: float
    explained: float  # the share of one cluster's objective that these save
    silhouettes: Doubles
    silhouette: float
    silhouette_rows: int  # how many rows those come from
    typical_rows: Indices
    contrasts: Doubles  # a cluster's mean less that of all rows, in deviations
    deviations: Doubles  # of each column, over all rows

    def traits(self) -> list[dict[str, float]]:
        """For each cluster, the columns that set it apart most, with their contrasts."""
        return [dict(_traits(self.columns, contrasts)) for contrasts in self.contrasts]

    def __repr__(self) -> str:
        return as_text(self, shutil.get_terminal_size((100, 24)).columns)

    def _repr_html_(self) -> str:
        shown, across = _shown(self), _centers_across(self)
        sizes, traits = _facts(self, None), Column("set apart by", _trait_cells(self), True)
        tables = [_html_table([*sizes, traits]), _html_table(across, self.contrasts[:, shown].T)]
        notes = "<br>".join(map(html.escape, _notes(self)))
        return f"<div><p>{html.escape(_headline(self))}</p>{''.join(tables)}<p>{notes}</p></div>"


def as_text(summary: Summary, width: int, typical: Column | None = None) -> str:
    """`typical` names the typical rows, in place of their indices."""
    facts, across = _facts(summary, typical), partial(_centers_across, summary)
    down = [facts[0]] + [
        Column(shortened(summary.columns[i]), aligned(summary.centers[:_MOST_CLUSTERS, i]))
        for i in _shown(summary)
    ]
    lines = [*textwrap.wrap(_headline(summary), width), "", *text_table(facts, width), ""]
    layouts = (text_table(each, width) for each in (down, *map(across, (4, 3))))
    lines += ["Centres:", *min(layouts, key=lambda table: table.count(""))]  # in the fewest parts
    if len(summary.clusters) > 1:
        lines += ["", "Set apart by (mean less that of all rows, in standard deviations):"]
        names = facts[0].cells
        indent = max(map(_length, names))
        for name, contrasts in zip(names, summary.contrasts, strict=False):
            lines += _filled(f"  {_padded(name, indent)}", _phrases(summary, contrasts), width)
    for note in _notes(summary):
        lines += ["", *textwrap.wrap(note, width)]
    return "\n".join(lines)


def text_table(columns: list[Column], width: int) -> list[str]:
    """Whole cells, going on in a further table with the first column where `width` is too small."""

    def room(column: Column) -> int:
        return max(map(_length, [column.title, *column.cells]))

    key, *rest = columns
    blocks, used = [[key]], room(key)
    for column in rest:
        used += len(_GAP) + room(column)
        if used > width and len(blocks[-1]) > 1:
            blocks.append([key])
            used = room(key) + len(_GAP) + room(column)
        blocks[-1].append(column)
    lines = []
    for block in blocks:
        cells = [
            [_padded(cell, size, column.is_text) for cell in [column.title, *column.cells]]
            for column, size in zip(block, map(room, block), strict=True)
        ]
        title, *rows = map(_GAP.join, zip(*cells, strict=True))
        lines += ["", title, "-" * _length(title), *rows]
    return [line.rstrip() for line in lines[1:]]


def aligned(values: Array, digits: int = 4) -> list[str]:
    """Enough decimals for so many digits of a usual value, and one less of the values' spread."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    largest, median = float(abs(finite).max()), float(np.median(abs(finite)))
    sizes = [median if median > largest / 30 else largest, 10 * float(np.ptp(finite))]
    decimals = max(0, digits - 1 - math.floor(math.log10(min(filter(None, sizes), default=1000))))
    if decimals > 9 or largest >= 1e15:
        return _dashed(values, ".7g")
    return _dashed(values, f"z.{decimals}f")


def _dashed(values: Array, style: str) -> list[str]:
    return ["-" if math.isnan(value) else format(value, style) for value in values.tolist()]


def _headline(summary: Summary) -> str:
    n, k = int(summary.sizes.sum()), len(summary.clusters)
    line = f"{count(k, 'cluster')} of {count(n, 'row')}"
    if math.isnan(summary.silhouette):
        return line
    line += f": {summary.explained:.1%} of the variation explained; "
    line += f"silhouette {summary.silhouette:z.2f}"
    if summary.silhouette_rows < n:
        line += f" (from a sample of {summary.silhouette_rows:,} rows)"
    return line


def _facts(summary: Summary, typical: Column | None) -> list[Column]:
    """A row for each cluster."""
    amounts = summary.sizes if summary.weights is None else summary.weights
    columns = [
        Column("cluster", [shortened(str(name)) for name in summary.clusters[:_MOST_CLUSTERS]]),
        Column("size", [f"{size:,}" for size in summary.sizes]),
        *([] if summary.weights is None else [Column("weight", aligned(summary.weights))]),
        Column("share", [f"{share:.1%}" for share in amounts / amounts.sum()]),
        Column("cost", aligned(summary.costs)),
    ]
    if not math.isnan(summary.silhouette):
        columns.append(Column("silhouette", _dashed(summary.silhouettes, "z.2f")))
    title, names, _ = typical or Column("typical row", list(map(str, summary.typical_rows)))
    rows = [
        shortened(name) if size else "-" for name, size in zip(names, summary.sizes, strict=True)
    ]
    columns.append(Column(shortened(title), rows))
    return [column._replace(cells=column.cells[:_MOST_CLUSTERS]) for column in columns]


def telling_columns(summary: Summary, most: int) -> Indices:
    """All the columns; or of more than `most`, those whose clusters differ most, in their order."""
    amounts = summary.sizes if summary.weights is None else summary.weights
    between = np.nansum(np.square(summary.contrasts) * amounts[:, None], axis=0)
    return np.sort(np.argsort(-between, kind="stable")[:most])


def _shown(summary: Summary) -> Indices:
    is_wide = len(summary.columns) > _MOST_COLUMNS
    return telling_columns(summary, _COLUMNS_OF_WIDE if is_wide else _MOST_COLUMNS)


def _centers_across(summary: Summary, digits: int = 4) -> list[Column]:
    """A row for each column of the data."""
    shown = _shown(summary)
    rows = [aligned(summary.centers[:_MOST_CLUSTERS, i], digits) for i in shown]
    return [Column("cluster", [shortened(summary.columns[i]) for i in shown], True)] + [
        Column(shortened(str(name)), list(cells))
        for name, cells in zip(summary.clusters, zip(*rows, strict=True), strict=False)
    ]


def _traits(columns: list[str], contrasts: Doubles) -> Iterator[tuple[str, float]]:
    for i in np.argsort(-abs(contrasts), kind="stable")[:_MOST_TRAITS]:
        if abs(contrasts[i]) >= _NOTABLE:
            yield columns[i], float(contrasts[i])


def _phrases(summary: Summary, contrasts: Doubles) -> list[str]:
    return [
        f"{'high' if contrast > 0 else 'low'} {shortened(name)} ({contrast:+.1f})"
        for name, contrast in _traits(summary.columns, contrasts)
    ] or ["-" if np.isnan(contrasts).all() else "near the average in every column"]


def _trait_cells(summary: Summary) -> list[str]:
    return [", ".join(_phrases(summary, each)) for each in summary.contrasts[:_MOST_CLUSTERS]]


def _filled(lead: str, phrases: list[str], width: int) -> list[str]:
    """Lines that break only between phrases."""
    lines = [lead + _GAP + phrases[0]]
    for phrase in phrases[1:]:
        if _length(f"{lines[-1]}, {phrase},") <= width:
            lines[-1] += f", {phrase}"
        else:
            lines[-1:] = [lines[-1] + ",", " " * _length(lead) + _GAP + phrase]
    return lines


def _notes(summary: Summary) -> Iterator[str]:
    if (k := len(summary.clusters)) > _MOST_CLUSTERS:
        yield f"These are the first {_MOST_CLUSTERS} of the {k:,} clusters."
    if (d := len(summary.columns)) > _MOST_COLUMNS:
        yield f"The centres show the {_COLUMNS_OF_WIDE} of the {d:,} columns that differ most."


def _html_table(columns: list[Column], contrasts: Doubles | None = None) -> str:
    """With `contrasts`, the cells after the first column are tinted: red if high, blue if low."""

    def cell(tag: str, text: str, column: Column, contrast: float = 0) -> str:
        style = f"text-align:{'left' if column.is_text else 'right'}"
        if abs(contrast) >= _NOTABLE:
            colour = "214,96,77" if contrast > 0 else "67,147,195"
            style += f";background:rgba({colour},{min(abs(contrast) / 4, 0.6):.2f})"
        return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'

    rows = ["".join(cell("th", column.title, column) for column in columns)]
    for i, name in enumerate(columns[0].cells):
        rows.append(cell("th", name, columns[0]))
        for j, column in enumerate(columns[1:]):
            rows[-1] += cell(
                "td", column.cells[i], column, 0 if contrasts is None else contrasts[i, j]
            )
    # The classes keep a notebook from reading a name such as $a$ as mathematics.
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table class="tex2jax_ignore mathjax_ignore">{body}</table>'


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(name: str) -> str:
    """On one line, without what a terminal would obey."""
    return name if name.isprintable() else "".join(c if c.isprintable() else " " for c in name)


def shortened(name: str) -> str:
    """A long name loses its middle."""
    name = printable(name)
    half = (_LONGEST_NAME - 3) // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[:half]}...{name[-half:]}"


def _length(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return len(text) + wide - sum(map(bool, map(unicodedata.combining, text)))


def _padded(text: str, width: int, left: bool = False) -> str:
    blanks = " " * (width - _length(text))
    return text + blanks if left else blanks + text
