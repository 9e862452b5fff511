"""Results as progress lines, Markdown tables and a chart."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median

from bench.contestants import OURS
from bench.results import Cell, Results, fastest_peer, ratio
from bench.timing import Measurement

Cells = dict[str, dict[str, Cell]]  # By task, then row.

LEGEND = """\
A ratio is the fastest peer's time over ours. Under each time stand the iterations, the inertia
relative to the lowest in its row, and the peak memory beyond the input. `>` marks a run that was
cut off, and `-` a contestant that sat out. [The method](../bench/README.md) has the details."""


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def format_time(measurement: Measurement) -> str:
    if measurement.seconds is None:
        return "-"
    seconds = float(f"{measurement.seconds:.3g}")
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{'> ' * measurement.cut_off}{seconds * scale:g} {unit}"


def format_ratio(cell: Cell) -> str:
    value, peer = ratio(cell), fastest_peer(cell)
    return f"{'> ' * cell[peer[1]].cut_off}{value:.2f}x" if value and peer else "-"


def _details(measurement: Measurement, cell: Cell) -> str:
    if measurement.inertia is None or measurement.peak_bytes is None:
        return ""
    lowest = min(m.inertia for m in cell.values() if m.inertia is not None)
    iterations = f"{measurement.n_iter} it, " if measurement.n_iter else ""
    inertia = measurement.inertia / lowest if lowest else measurement.inertia + 1
    return f"{iterations}{inertia:.5g}, {measurement.peak_bytes / 2**20:.0f} MiB"


def progress_line(task: str, row: str, cell: Cell) -> str:
    """Our result, if there is one, and the fastest peer's."""
    peer = fastest_peer(cell)
    names = [name for name in (OURS, peer and peer[1]) if name in cell]
    parts = [
        f"{name} {format_time(cell[name])} ({_details(cell[name], cell) or cell[name].note})"
        for name in names
        if name
    ]
    return f"{row:13}{task:8}{format_ratio(cell):>9}  " + "".join(f"{p:52}" for p in parts).rstrip()


def _ratios(cells: dict[str, Cell]) -> dict[str, float]:
    return {row: value for row, cell in cells.items() if (value := ratio(cell))}


def summary(cells: Cells) -> str:
    lines = []
    for task, task_cells in cells.items():
        if ratios := _ratios(task_cells):
            worst = min(ratios, key=ratios.__getitem__)
            mean = geometric_mean(ratios.values())
            count = f"{len(ratios)} of {len(task_cells)}"
            middle, least = median(ratios.values()), f"{ratios[worst]:.2f}x ({worst})"
            lines.append([task, f"{mean:.2f}x", f"{middle:.2f}x", least, count])
    return table(["task", "geometric mean", "median", "worst row", "rows"], lines)


def _task_table(cells: dict[str, Cell], shapes: dict[str, str]) -> str:
    names = sorted({n for cell in cells.values() for n in cell}, key=lambda n: (n != OURS, n))

    def entry(name: str, cell: Cell) -> str:
        measurement = cell.get(name, Measurement())
        details = _details(measurement, cell)
        return format_time(measurement) + (f"<br><sub>{details}</sub>" if details else "")

    lines = [
        [f"{row}<br><sub>{shapes[row]}</sub>", format_ratio(cell), *(entry(n, cell) for n in names)]
        for row, cell in cells.items()
    ]
    return table(["data", "ratio", *names], lines)


def markdown(results: Results, command: str) -> str:
    cells = [cell for task_cells in results.cells.values() for cell in task_cells.values()]
    notes = {f"- {name}: {m.note}." for cell in cells for name, m in cell.items() if m.note}
    parts = ["# Benchmark results", f"Written by `{command}`.", summary(results.cells), LEGEND]
    for task, task_cells in results.cells.items():
        parts += [f"## {task}", _task_table(task_cells, results.rows)]
    if notes:
        parts += ["## Why contestants sat out", "\n".join(sorted(notes))]
    parts += ["## Set-up", "\n".join(f"- {name}: {text}" for name, text in results.setup.items())]
    return "\n\n".join(parts) + "\n"


def chart(results: Results, path: Path) -> None:
    """One panel for each task, with a bar for each row that starts at the fastest peer's speed."""
    from matplotlib.figure import Figure

    ratios = {task: found for task, cells in results.cells.items() if (found := _ratios(cells))}
    if not ratios:
        print("No chart is drawn: no cell has a time for both kmeans-core and a peer.")
        return
    rows = list(results.rows)
    values = [value for found in ratios.values() for value in found.values()]
    figure = Figure((3 + 2.2 * len(ratios), 1.4 + 0.42 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(ratios), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (task, found) in zip(panels, ratios.items(), strict=True):
        for row, value in found.items():
            y, color = rows.index(row), "tab:blue" if value >= 1 else "tab:red"
            panel.barh(y, value - 1, left=1, height=0.6, color=color)
            label = format_ratio(results.cells[task][row])
            panel.text(1.1 * max(value, 1), y, label, va="center", fontsize=8)
        panel.axvline(1, color="black", linewidth=0.8)
        panel.set_title(f"{task}: {geometric_mean(found.values()):.1f}x on average", fontsize=11)
        panel.set(xscale="log", xlim=(0.8 * min(1, *values), 4 * max(1, *values)))
        panel.xaxis.set_major_formatter("{x:g}x")
        panel.tick_params(which="minor", labelbottom=False)
        panel.tick_params(left=False)
        panel.spines[["top", "right", "left"]].set_visible(False)
    labels = [f"{row}\n{results.rows[row]}" for row in rows]
    panels[0].set_yticks(range(len(rows)), labels, fontsize=8)
    panels[0].invert_yaxis()
    figure.suptitle("Speed of kmeans-core relative to the fastest peer")
    figure.savefig(path, dpi=130)
