"""The three figures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from .._data.arrays import is_sparse, read_table, widened
from .._data.scaling import Scaling
from ._text import name_axes
from ._view import Floats, View, view_of, visible_rows

_MAX_NUMBERED = 120  # With more centres than this, their numbers would hide the rows.
_MARKER_HEIGHT = 0.95  # of a centre over a histogram, as a share of the axes


def clusters(
    X: Any, result: Any, *, columns: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the rows of X coloured by cluster, with numbered centres.

    `result` is a `Clustering` of X, or a fitted estimator. `columns` names the axes, by default
    after a frame's columns. One column gives a histogram; above two, rows are projected on their
    first two principal components.
    """
    X, view, labels, centers = _unpack(X, result, columns)
    ax = ax or _new_axes(1)[0]
    places = view(centers)
    _draw(ax, view(X), labels, places, _colours(places))
    name_axes([ax], view.names)
    ax.set_title(f"{_count(len(labels), 'row')} in {_count(len(centers), 'cluster')}")
    return ax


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
    X, view, labels, _ = _unpack(X, result, columns)
    before, after, objective = axes = _new_axes(3) if axes is None else axes
    points = view(X)
    paths = np.stack([view(_units(result).undo(step.centers)) for step in steps])
    colours = _colours(paths[-1])
    _draw(before, points, None, paths[0], colours)
    _draw(after, points, labels, paths[-1], colours)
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
    after.set_title(f"After {_count(steps[-1].iteration, 'iteration')}, with each centre's path")
    objective.plot([step.iteration for step in steps], [step.inertia for step in steps], ".-")
    objective.set(xlabel="iteration", ylabel="inertia", title="Objective")
    objective.xaxis.set_major_locator(_whole_ticks())
    return axes


def scores(choice: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of each k that `choose_k` tried, and mark its choice."""
    ax = ax or _new_axes(1)[0]
    ax.plot(*zip(*sorted(choice.scores.items()), strict=True), ".-")
    ax.axvline(choice.k, c="C3", ls=":")
    ax.plot(choice.k, choice.scores[choice.k], "o", c="C3", label=f"chosen: k = {choice.k}")
    ax.set(xlabel="number of clusters, k", ylabel=f"score ({choice.criterion})")
    ax.xaxis.set_major_locator(_whole_ticks())
    ax.legend()
    return ax


def _new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot  # Slow to import, and of no use to a caller who brings axes.

    size = None if count == 1 else (4.4 * count, 4.2)
    return list(pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0])


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator(integer=True, steps=[1, 2, 5, 10])


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _unpack(
    X: Any, result: Any, columns: Sequence[str] | None
) -> tuple[Any, View, NDArray[np.int32], Floats]:
    """The rows as an array, their view and labels, and the centres in the rows' units."""
    if hasattr(result, "predict"):
        labels, centers = result.predict(X), result.cluster_centers_
    else:
        labels, centers = result.labels, result.centers
    X, own_columns = (X.tocsr(), None) if is_sparse(X) else read_table(X, "X")
    X, columns = widened(X), own_columns if columns is None else columns
    if X.shape != (len(labels), centers.shape[1]):
        raise ValueError(
            f"X has shape {X.shape}, but the result is for {(len(labels), centers.shape[1])}"
        )
    names = [f"column {i + 1}" for i in range(X.shape[1])] if columns is None else list(columns)
    if len(names) != X.shape[1]:
        raise ValueError(f"columns has {len(names)} names, but X has {X.shape[1]} columns")
    view = view_of(X, list(map(str, names)), _units(result).scale)
    return X, view, np.asarray(labels), _units(result).undo(centers)


def _units(result: Any) -> Scaling:
    """How the units of a result's centres differ from the data's."""
    return getattr(result, "_units", None) or Scaling(np.zeros(1), np.ones(1))


def _colours(places: Floats) -> Floats:
    """A colour for each centre. Once all are in use, each takes the one farthest from it."""
    palette = colormaps["tab20"](np.r_[0:20:2, 1:20:2])
    chosen = np.arange(len(places)) % len(palette)
    spread = places / (np.ptp(places, axis=0) + np.finfo(float).tiny)
    for centre in range(len(palette), min(len(places), 2000)):
        nearest = np.full(len(palette), np.inf)
        np.minimum.at(nearest, chosen[:centre], np.square(spread[:centre] - spread[centre]).sum(1))
        chosen[centre] = nearest.argmax()
    return np.asarray(palette[chosen])


def _draw(
    ax: Axes,
    points: Floats,
    labels: NDArray[np.int32] | None,
    places: Floats,
    colours: Floats,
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
    for number in range(len(places)):
        ax.text(x[number], y[number], str(number), **style)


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
    ax.yaxis.set_major_locator(_whole_ticks())
