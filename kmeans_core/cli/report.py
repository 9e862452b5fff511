"""An outcome for people, and for programs."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

import numpy as np
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table

from .._data.types import Array
from .columns import listed
from .jobs import Outcome

_MOST_COLUMNS = 60  # of centres; nobody reads more, and --json has them all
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
    matrix, fit = outcome.matrix, outcome.fit
    facts = {
        "k": len(outcome.centers),
        "columns": matrix.names,
        "left_out": matrix.left_out,
        "n_rows": len(matrix.X),
        "skipped_rows": (_skipped(outcome) + 1).tolist(),
        "notes": outcome.table.notes,
        "standardized": outcome._units is not None,
        "centers": outcome.unscaled(outcome.centers).tolist(),
        "sizes": _sizes(outcome).tolist(),
    }
    if fit:
        facts |= {"inertia": fit.inertia, "n_iter": fit.n_iter, "stop_reason": fit.stop_reason}
        facts["refined"] = bool(outcome.options.get("refine"))
    else:
        facts["labels"] = outcome.table_labels().tolist()
    if outcome.choice:
        # JSON has no infinity, which a perfect fit may score.
        scores = {k: s if np.isfinite(s) else None for k, s in outcome.choice.scores.items()}
        facts |= {"criterion": outcome.choice.criterion, "scores": scores}
    if outcome.history and asked.history:
        facts["history"] = [
            step._asdict() | {"centers": outcome.unscaled(step.centers).tolist()}
            for step in outcome.history
        ]
    if asked.members:
        facts["members"] = _members(outcome)
    return facts


def show(outcome: Outcome, asked: SimpleNamespace, stderr: bool) -> None:
    # Markup is off, so that a name such as [kg] stays as it is.
    console = Console(stderr=stderr, markup=False, emoji=False, highlight=False)

    def say(line: str) -> None:
        console.print(line, soft_wrap=True)

    for line in _about_input(outcome):
        say(line)
    names, centers = outcome.matrix.names, outcome.unscaled(outcome.centers)
    shown = len(names) if len(names) <= _MOST_COLUMNS else 6
    clusters = ("cluster", [str(cluster) for cluster in range(len(centers))])
    columns = [("size", [f"{size:,}" for size in _sizes(outcome)])]
    columns += [(names[i], _aligned(centers[:, i])) for i in range(shown)]
    _print_table(console, clusters, columns)
    if shown < len(names):
        say(f"These are {shown} of the {len(names):,} columns; --json has them all.")
    if (steps := outcome.history) and asked.history:
        inertia = ("inertia", [f"{step.inertia:.7g}" for step in steps])
        moved = ("rows moved", [f"{step.n_moved:,}" for step in steps])
        _print_table(console, ("iteration", [str(s.iteration) for s in steps]), [inertia, moved])
    if fit := outcome.fit:
        units = " (in standardized units)" if outcome._units else ""
        refined = ", after refining" if outcome.options.get("refine") else ""
        say(f"\nInertia: {fit.inertia:.7g}{units}{refined}")
        say(f"Iterations: {fit.n_iter}; stopped because {_WHY_STOPPED[fit.stop_reason]}")
    if asked.members:
        say("")
        for cluster, rows in enumerate(_members(outcome)):
            print(f"Cluster {cluster}, rows:", " ".join(map(str, rows)), file=console.file)


def _about_input(outcome: Outcome) -> Iterator[str]:
    table, matrix = outcome.table, outcome.matrix
    yield f"Rows: {len(matrix.X):,}"
    yield f"Columns: {listed(matrix.names)}" + (" (standardized)" if outcome._units else "")
    if matrix.left_out:
        yield "Left out: " + listed([f"{name} ({why})" for name, why in matrix.left_out.items()])
    if len(skipped := _skipped(outcome)):
        places = [table.place(row) for row in skipped[:5].tolist()] + ["..."] * (len(skipped) > 5)
        yield f"Rows skipped: {len(skipped):,} ({', '.join(places)})"
    for note in table.notes:
        yield f"Note: {note}"
    if choice := outcome.choice:
        tried = f"{min(choice.scores)} to {max(choice.scores)}"
        why = f"by the {choice.criterion} criterion" if choice.k > 1 else "as no groups stand out"
        yield f"Chose k = {choice.k} from {tried}, {why}; -k sets another"


def _print_table(
    console: Console, key: tuple[str, list[str]], columns: list[tuple[str, list[str]]]
) -> None:
    """Print whole cells, going on in a further table where the terminal is too narrow."""

    def width(column: tuple[str, list[str]]) -> int:
        return 3 + max(cell_len(column[0]), *map(len, column[1]))

    blocks = [[key]]
    for column in columns:
        if len(blocks[-1]) > 1 and sum(map(width, [*blocks[-1], column])) > console.width:
            blocks.append([key])
        blocks[-1].append(column)
    for block in blocks:
        heads = (Column(name, justify="right", overflow="fold") for name, _ in block)
        table = Table(*heads, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for row in zip(*(cells for _, cells in block), strict=True):
            table.add_row(*row)
        console.print("", table)


def _aligned(values: Array) -> list[str]:
    """Enough decimals for four digits of a usual value, and of the values' spread."""
    sizes = [size for size in (np.median(abs(values)), np.ptp(values)) if size] or [1000]
    decimals = max(0, 3 - int(np.floor(np.log10(min(sizes)))))
    if decimals > 9 or abs(values).max() >= 1e15:
        return [f"{value:.7g}" for value in values]
    return [f"{value:z.{decimals}f}" for value in values.tolist()]


def _sizes(outcome: Outcome) -> Array:
    return np.bincount(outcome.labels, minlength=len(outcome.centers))


def _skipped(outcome: Outcome) -> Array:
    kept = outcome.matrix.kept
    return np.empty(0, np.intp) if kept is None else np.flatnonzero(~kept)


def _members(outcome: Outcome) -> list[list[int]]:
    """Each cluster's rows, counted from 1 among the table's."""
    rows = np.argsort(outcome.table_labels(), kind="stable")[len(_skipped(outcome)) :] + 1
    return [part.tolist() for part in np.split(rows, np.cumsum(_sizes(outcome))[:-1])]
