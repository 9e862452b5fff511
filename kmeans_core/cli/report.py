"""An outcome for people, and for programs."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from textwrap import fill
from types import SimpleNamespace
from typing import Any

import numpy as np
import polars as pl
from rich.console import Console

from .._data.types import Array
from .._methods.choose_k import Choice
from .._methods.summary_table import Column, as_text, printable, shortened, text_table
from .columns import listed
from .jobs import Outcome
from .roles import row_names
from .vectors import part_names

_FILE_WIDTH = 100
_DOMINANT = 0.9  # the share of the variance with which one column decides the clusters
_WHY_STOPPED = {
    "labels": "no row changed its cluster",
    "shift": "the centres had settled, to within --tol",
    "objective": "the inertia fell by less than --tol",
    "max_iter": "it reached --max-iter before it settled",
    "optimal": "this is the proven optimum",
}


def status(work: str) -> AbstractContextManager[object]:
    """A spinner on standard error."""
    return Console(stderr=True).status(work)


def as_json(outcome: Outcome, asked: SimpleNamespace) -> dict[str, Any]:
    matrix, fit, summary = outcome.matrix, outcome.fit, outcome.summary
    facts = {
        "k": len(outcome.centers),
        "columns": matrix.names,
        "left_out": matrix.left_out,
        "n_rows": len(matrix.X),
        "skipped_rows": (_skipped(outcome) + 1).tolist(),
        "notes": _notes(outcome),
        "standardized": outcome._units is not None,
        "centers": outcome.unscaled(outcome.centers).tolist(),
        "sizes": summary.sizes.tolist(),
        "costs": summary.costs.tolist(),
        "explained": summary.explained,
        "silhouette": _finite(summary.silhouette),
        "silhouettes": list(map(_finite, summary.silhouettes.tolist())),
        "silhouette_rows": summary.silhouette_rows,
        "typical_rows": _typical_rows(outcome),
        "traits": summary.traits(),
    }
    if summary.weights is not None:
        facts["weights"] = summary.weights.tolist()
    if fit:
        facts |= {"inertia": fit.inertia, "n_iter": fit.n_iter, "stop_reason": fit.stop_reason}
        facts["refined"] = bool(outcome.options.get("refine"))
    else:
        facts["labels"] = outcome.for_table(outcome.labels).tolist()
    if choice := outcome.choice:
        scores = {k: _finite(score) for k, score in choice.scores.items()}
        facts |= {"criterion": choice.criterion, "scores": scores}
        facts |= {"firm": choice.firm, "runners_up": choice.runners_up}
    if outcome.history and asked.history:
        facts["history"] = [
            step._asdict() | {"centers": outcome.unscaled(step.centers).tolist()}
            for step in outcome.history
        ]
    if asked.members:
        facts["members"] = _members(outcome)
        if (names := _row_names(outcome)) is not None:
            facts["member_names"] = [_named(rows, names) for rows in facts["members"]]
    return facts


def _finite(value: float) -> float | None:
    """JSON has no NaN, and no infinity, which a perfect fit may score."""
    return value if np.isfinite(value) else None


def show(outcome: Outcome, asked: SimpleNamespace, stderr: bool) -> None:
    console = Console(stderr=stderr)
    # Only a terminal needs its lines broken; in a file, a sentence stays on one for grep.
    width = console.width if console.is_terminal or "COLUMNS" in os.environ else _FILE_WIDTH
    for paragraph in _paragraphs(outcome, asked, width):
        if console.is_terminal and "\n" not in paragraph:
            paragraph = fill(paragraph, width, subsequent_indent="  ", break_on_hyphens=False)
        print(paragraph, file=console.file)


def _paragraphs(outcome: Outcome, asked: SimpleNamespace, width: int) -> Iterator[str]:
    yield from _about_input(outcome)
    names = _row_names(outcome)
    title = "typical row" if names is None else f"typical ({names.name})"
    typical = _named([row or 1 for row in _typical_rows(outcome)], names)
    yield "\n" + as_text(outcome.summary, width, Column(title, typical))
    if (steps := outcome.history) and asked.history:
        columns = [
            Column("iteration", [str(step.iteration) for step in steps]),
            Column("inertia", [f"{step.inertia:.7g}" for step in steps]),
            Column("rows moved", [f"{step.n_moved:,}" for step in steps]),
        ]
        yield "\n".join(["", *text_table(columns, width)])
    if fit := outcome.fit:
        units = " (in standardized units)" if outcome._units else ""
        refined = ", after refining" if outcome.options.get("refine") else ""
        yield f"\nInertia: {fit.inertia:.7g}{units}{refined}"
        yield f"Iterations: {fit.n_iter}; stopped because {_WHY_STOPPED[fit.stop_reason]}"
    if asked.members:
        yield ""
        title, gap = ("rows", " ") if names is None else (f"by {shortened(names.name)}", ", ")
        for cluster, rows in enumerate(_members(outcome)):
            yield f"Cluster {cluster}, {title}: " + gap.join(map(printable, _named(rows, names)))


def _about_input(outcome: Outcome) -> Iterator[str]:
    table, matrix = outcome.table, outcome.matrix
    yield f"Rows: {len(matrix.X):,}"
    yield f"Columns: {listed(_whole_columns(outcome))}" + " (standardized)" * bool(outcome._units)
    if matrix.left_out:
        yield "Left out: " + listed([f"{name} ({why})" for name, why in matrix.left_out.items()])
    if len(skipped := _skipped(outcome)):
        places = [table.place(row) for row in skipped[:5].tolist()] + ["..."] * (len(skipped) > 5)
        yield f"Rows skipped: {len(skipped):,} ({', '.join(places)})"
    for note in _notes(outcome):
        yield f"Note: {note}"
    if outcome.choice:
        yield _about_choice(outcome.choice)


def _whole_columns(outcome: Outcome) -> list[str]:
    widths = outcome.matrix.vector_widths
    parts = {part for name, width in widths.items() for part in part_names(name, width)}
    wide = [f"{name} (vectors of {width:,})" for name, width in widths.items()]
    return wide + [name for name in outcome.matrix.names if name not in parts]


def _notes(outcome: Outcome) -> list[str]:
    deviations = outcome.summary.deviations
    if not outcome.fit or outcome._units or np.count_nonzero(deviations) < 2:
        return outcome.table.notes
    variances = np.square(deviations / deviations.max())
    if (share := 1 / variances.sum()) < _DOMINANT:
        return outcome.table.notes
    shown = f"{share:.0%}" if share < 0.99 else "over 99%"
    return [
        *outcome.table.notes,
        f"{outcome.matrix.names[variances.argmax()]} holds {shown} of the variance, so the other "
        "columns hardly count; --standardize makes them count equally",
    ]


def _about_choice(choice: Choice) -> str:
    chose = f"Chose k = {choice.k} from {min(choice.scores)} to {max(choice.scores)}"
    if choice.criterion != "elbow":
        chose += f", by the {choice.criterion} criterion"
    if choice.firm:
        return f"{chose}: the groups stand out clearly"
    if len(choice.scores) == 1:
        return f"Chose k = {choice.k}, the only k in the range (-k sets another)"
    verdict = "the evidence is weak" if choice.k > 1 else "the rows show no sign of groups"
    rivals = " and ".join(map(str, choice.runners_up))
    return f"{chose}: {verdict}{f'; next best: {rivals}' * bool(rivals)} (-k sets another)"


def _row_names(outcome: Outcome) -> pl.Series | None:
    return row_names(outcome.table, list(outcome.matrix.left_out))


def _named(rows: list[int], names: pl.Series | None) -> list[str]:
    """For rows that are counted from 1."""
    if names is None:
        return list(map(str, rows))
    found = names.gather(np.array(rows, np.int64) - 1)
    return [name or f"row {row}" for name, row in zip(found, rows, strict=True)]


def _typical_rows(outcome: Outcome) -> list[int | None]:
    """Counted from 1 among the table's; None for an empty cluster."""
    rows, kept = outcome.summary.typical_rows, outcome.matrix.kept
    places = rows if kept is None else np.flatnonzero(kept)[rows]
    return [int(place) + 1 if row >= 0 else None for row, place in zip(rows, places, strict=True)]


def _skipped(outcome: Outcome) -> Array:
    kept = outcome.matrix.kept
    return np.empty(0, np.intp) if kept is None else np.flatnonzero(~kept)


def _members(outcome: Outcome) -> list[list[int]]:
    """Each cluster's rows, counted from 1 among the table's."""
    rows = (
        np.argsort(outcome.for_table(outcome.labels), kind="stable")[len(_skipped(outcome)) :] + 1
    )
    return [part.tolist() for part in np.split(rows, np.cumsum(outcome.summary.sizes)[:-1])]
