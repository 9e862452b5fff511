"""The figures by which to judge a clustering: its columns, its silhouettes and its k."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes

from .._core.backend import kernels, thread_count
from .._core.data import read_data
from .._methods.silhouette import sampled_silhouettes
from .._methods.summary import summary_of
from .._methods.summary_table import aligned, count, shortened, telling_columns
from ._inputs import read_clustered
from ._style import colours_in_turn, new_axes, whole_ticks
from ._text import name_ticks

_MOST_COLUMNS, _MOST_NAMED, _MOST_WRITTEN = 30, 40, 12  # of a profile; clusters; with values
_LEAST_K_SHOWN = 12


def profile(
    X: Any,
    result: Any,
    *,
    columns: Sequence[str] | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each cluster's mean in each column, coloured by how far it is from that of all rows.

    `result` is as for `clusters`. Of over 30 columns, those whose clusters differ most are shown.
    """
    given = read_clustered(X, result, columns, "euclidean")
    summary = summary_of(
        given.X, given.labels, None, given.columns, sample_weight, 1, given.options
    )
    shown, k = telling_columns(summary, _MOST_COLUMNS), len(summary.clusters)
    ax = ax or new_axes(1, profile_size(k, len(shown)))[0]
    contrasts = summary.contrasts[:, shown].T
    image = ax.imshow(contrasts, "RdBu_r", aspect="auto", interpolation="nearest", vmin=-2, vmax=2)
    ax.figure.colorbar(image, ax=ax, extend="both", label="deviations from the mean of all rows")
    for row, column in enumerate(shown if k <= _MOST_WRITTEN else []):
        for j, value in enumerate(aligned(summary.centers[:, column])):
            colour = "white" if abs(contrasts[row, j]) > 1.2 else "black"
            ax.text(j, row, value, ha="center", va="center", size=8, c=colour)
    named = np.arange(0, k, 1 + (k - 1) // _MOST_NAMED)
    names = [shortened(given.names[j]) for j in summary.clusters[named]]
    if k <= _MOST_WRITTEN:
        names = [f"{name}\n({size:,})" for name, size in zip(names, summary.sizes, strict=True)]
    name_ticks(ax.xaxis, named, names)
    names = [shortened(given.columns[i]) for i in shown]
    name_ticks(ax.yaxis, range(len(shown)), names)
    ax.tick_params(length=0, labelsize=9 if k <= _MOST_WRITTEN else 7)
    ax.set_xlabel("cluster" + " (rows)" * (k <= _MOST_WRITTEN))
    d = len(given.columns)
    some = f"\nin the {len(shown)} of {d:,} columns that differ most" * (len(shown) < d)
    ax.set_title(f"The means of {count(k, 'cluster')}{some}")
    return ax


def profile_size(k: int, d: int) -> tuple[float, float]:
    """In inches, with room for the names and the values."""
    return 4.5 + 0.6 * np.clip(k, 4, _MOST_WRITTEN), 1.6 + 0.27 * np.clip(d, 7, _MOST_COLUMNS)


def silhouette(
    X: Any,
    result: Any,
    *,
    metric: str | None = None,
    p: float | None = None,
    sample_weight: Any = None,
    sample_size: int | Literal["auto"] | None = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows' silhouettes, cluster by cluster from the highest down, and their mean.

    `result` is as for `clusters`, and `sample_size` as for `summarize`. An estimator knows its
    `metric`; a `Clustering` shows only the cosine.
    """
    given = read_clustered(X, result, None, metric, p)
    data = read_data(given.measured(), given.options, sample_weight)
    amounts = np.bincount(given.labels, data.weights)
    if len(present := np.flatnonzero(amounts)) < 2:
        raise ValueError("a silhouette needs at least two clusters")
    with data.explaining():
        rows, values = sampled_silhouettes(
            data, given.labels, sample_size, kernels.Team(thread_count())
        )
    ax = ax or new_axes(1)[0]
    # A band's height is its cluster's share, with a gap in which a tiny one's name has room.
    heights, gap = amounts / amounts.sum(), 0.3 / max(len(present), 8)
    colours, top, mean, middles = colours_in_turn(len(amounts)), 0.0, 0.0, []
    for j in present:
        inside = np.flatnonzero(given.labels[rows] == j)
        inside = inside[np.argsort(-values[inside])]
        shares = np.ones(len(inside)) if data.weights is None else data.weights[rows[inside]]
        shares = shares * (heights[j] / shares.sum())
        edges = top + np.r_[0, np.cumsum(shares)]
        ax.stairs(values[inside], edges, orientation="horizontal", fill=True, color=colours[j])
        mean += float(values[inside] @ shares)
        middles.append(top + heights[j] / 2)
        top += heights[j] + gap
    step = 1 + (len(present) - 1) // (_MOST_NAMED // 2)
    names = [shortened(given.names[j]) for j in present[::step]]
    name_ticks(ax.yaxis, middles[::step], names)
    ax.axvline(0, c="0.3", lw=0.8)
    ax.axvline(mean, c="black", ls="--", lw=1, label=f"mean {mean:z.2f}")
    sampled = "a sample of " * (len(rows) < data.n)
    ax.set(xlim=(min(-0.1, values.min() - 0.05), 1), ylim=(top, -gap), ylabel="cluster")
    ax.set_xlabel("silhouette (below 0: nearer to another cluster)")
    ax.set_title(f"Silhouettes of {sampled}{count(len(rows), 'row')}")
    ax.legend(loc="lower right")
    return ax


def scores(choice: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score and the inertia of each k around the answer of `choose_k`, and mark that."""
    ax = ax or new_axes(1)[0]
    last = max(min(choice.scores) + _LEAST_K_SHOWN - 1, 2 * choice.k, *choice.runners_up)
    ks = [k for k in sorted(choice.scores) if k <= last]
    (curve,) = ax.plot(ks, [choice.scores[k] for k in ks], ".-", c="C0", label="score")
    ax.axvline(choice.k, c="C3", ls=":")
    label = f"chosen: k = {choice.k}"
    (mark,) = ax.plot(choice.k, choice.scores[choice.k], "o", c="C3", label=label)
    ax.set_xlabel("number of clusters, k")
    ax.set_ylabel("score" + f" ({choice.criterion})" * (choice.criterion != "elbow"), c="C0")
    ax.xaxis.set_major_locator(whole_ticks())
    ax.set_title(_verdict(choice))
    right, inertias = ax.twinx(), [choice.inertias[k] for k in ks]
    (fall,) = right.plot(ks, inertias, "s--", c="0.45", ms=3, lw=1, label="inertia")
    right.set_ylabel("inertia", c="0.35")
    if inertias[0] > 20 * min(inertias) > 0:  # or the elbow would lie flat on the axis
        right.set_yscale("log")
    else:
        right.set_ylim(bottom=0)
    # Above the axes, where it hides neither curve.
    right.legend(
        handles=[curve, fall, mark],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=3,
        frameon=False,
        borderaxespad=0,
    )
    return ax


def _verdict(choice: Any) -> str:
    if choice.firm:
        return f"{choice.k} groups stand out\n"
    if choice.k == 1:
        return "No sign of groups\n"
    rivals = " and ".join(map(str, choice.runners_up))
    return f"Weak evidence for {choice.k} groups{f'; next come {rivals}' * bool(rivals)}\n"
