"""The figures that show rows and centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from .._methods.summary_table import count
from ._inputs import Clustered, read_clustered
from ._style import colours_of, new_axes, whole_ticks
from ._text import name_axes, write
from ._view import Floats, View, view_of, visible_rows

_MAX_NUMBERED = 120  # With more centres than this, their numbers would hide the rows.
_MARKER_HEIGHT = 0.95  # of a centre over a histogram, as a share of the axes


def clusters(
    X: Any,
    result: Any,
    *,
    columns: Sequence[str] | None = None,
    metric: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows of X coloured by cluster, with numbered centres.

    `result` is a `Clustering` of X, a fitted estimator, or a label for each row. `columns` names
    the axes, by default after a frame's columns. One column gives a histogram; above two, rows are
    projected on their first two principal components. Under the cosine `metric`, which only plain
    labels need to be told, the rows are scaled to length 1.
    """
    given = read_clustered(X, result, columns, metric)
    view, points = _points(given)
    ax = ax or new_axes(1)[0]
    places = view(given.drawn(given.centers))
    _draw(ax, points, given.labels, places, colours_of(places), given.names)
    name_axes([ax], view.names)
    rows = count(len(points), "row") + ", scaled to length 1," * given.is_cosine
    ax.set_title(f"{rows} in {count(len(places), 'cluster')}")
    return ax


def _points(given: Clustered) -> tuple[View, Floats]:
    rows = given.unit_rows() if given.is_cosine else given.X
    scale = 1.0 if given.is_cosine or given.units is None else given.units.scale
    view = view_of(rows, given.columns, scale)
    return view, view(rows)


def history(
    X: Any,
    result: Any,
    *,
    columns: Sequence[str] | None = None,
    axes: Sequence[Axes] | None = None,
) -> Sequence[Axes]:
    """Draw a fit's start, its end with each centre's path, and its objective, on three axes.

    `result` is a `Clustering` or an estimator, fitted on X with `history=True`.
    """
    steps = getattr(result, "history_" if hasattr(result, "predict") else "history", None)
    if not steps:
        raise ValueError("the result has no history: fit with history=True")
    given = read_clustered(X, result, columns)
    view, points = _points(given)
    before, after, objective = axes = new_axes(3) if axes is None else axes
    paths = np.stack([view(given.drawn(step.centers)) for step in steps])
    colours = colours_of(paths[-1])
    _draw(before, points, None, paths[0], colours, given.names)
    _draw(after, points, given.labels, paths[-1], colours, given.names)
    name_axes([before, after], view.names)
    for path in paths.swapaxes(0, 1):
        if path.shape[1] == 1:  # Climb the histogram, to the marker at its top.
            place = (path[:, 0], np.linspace(0.03, _MARKER_HEIGHT, len(path)))
            after.plot(*place, ".-", c="black", lw=1, transform=after.get_xaxis_transform())
        else:
            after.plot(*path.T, ".-", c="black", lw=1, ms=4)
    before.sharex(after)
    before.sharey(after)
    before.set_title("Before: the first centres")
    after.set_title(f"After {count(steps[-1].iteration, 'iteration')}, with each centre's path")
    objective.plot([step.iteration for step in steps], [step.inertia for step in steps], ".-")
    objective.set(xlabel="iteration", ylabel="inertia", title="Objective")
    objective.xaxis.set_major_locator(whole_ticks())
    return axes


def _draw(
    ax: Axes,
    points: Floats,
    labels: NDArray[np.int32] | None,
    places: Floats,
    colours: Floats,
    names: list[str],
) -> None:
    """Draw rows, grey if they have no labels, and centres."""
    row_colours = colours
    if labels is None:
        labels, row_colours = np.zeros(len(points), np.int32), np.array([[0.7, 0.7, 0.7, 1]])
    if points.shape[1] == 1:
        _histogram(ax, points[:, 0], labels, row_colours)
        ax.vlines(places, 0, _MARKER_HEIGHT, "0.3", ":", lw=1, transform=ax.get_xaxis_transform())
        places = np.c_[places, np.full(len(places), _MARKER_HEIGHT)]
        transform = ax.get_xaxis_transform()
    else:
        rows = visible_rows(points)
        size = np.clip(12_000 / len(rows), 3, 36)
        x, y = points[rows].T
        ax.scatter(x, y, size, row_colours[labels[rows]], lw=0, rasterized=len(rows) > 5000)
        transform = ax.transData

    style: dict[str, Any] = {"transform": transform, "zorder": 3}
    x, y = places.T
    if len(places) > _MAX_NUMBERED:
        ax.scatter(x, y, 4, "black", lw=0, label="centres", **style)
        return
    font, width = (9, 2) if len(places) <= 20 else (5.5, 0.8)
    # Translucent, so that a row under its centre still shows.
    face, edges = [(1, 1, 1, 0.7)], (0.75 * colours[:, :3]).tolist()
    ax.scatter(x, y, (1.8 * font) ** 2, face, edgecolors=edges, lw=width, label="centres", **style)
    style |= {"size": font, "c": "black", "ha": "center", "va": "center_baseline", "clip_on": True}
    if max(map(len, names)) > 3:  # A word would not fit in its circle.
        style |= {"bbox": {"boxstyle": "round", "fc": "white", "ec": "0.4", "alpha": 0.85}}
    write([ax.text(x[j], y[j], "", **style) for j in range(len(places))], names)


def _histogram(ax: Axes, values: Floats, labels: NDArray[np.int32], colours: Floats) -> None:
    """Stacked bars, drawing only those that have rows."""
    edges = np.histogram_bin_edges(values, int(np.clip(2 * np.sqrt(len(values)), 20, 200)))
    bins = np.searchsorted(edges[1:-1], values, side="right")
    pairs, counts = np.unique(bins * len(colours) + labels, return_counts=True)
    bins, owners = np.divmod(pairs, len(colours))
    below = np.cumsum(counts) - counts
    bottoms = below - below[np.searchsorted(bins, bins)]
    ax.bar(edges[bins], counts, np.diff(edges)[bins], bottoms, align="edge", color=colours[owners])
    ax.set(ylabel="rows", ylim=(0, 1.15 * (bottoms + counts).max()))
    ax.yaxis.set_major_locator(whole_ticks())
