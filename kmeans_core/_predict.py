"""One pass over rows, with centres that stay where they are."""

from __future__ import annotations

import numpy as np

from ._backend import kernels
from ._engine import Labeller
from ._input import Data
from ._options import Options
from ._strategy import Strategy, team_size
from ._types import Array, Doubles, Labels


def label_rows(data: Data, centers: Array, options: Options, out: Labels | None = None) -> Labeller:
    """May raise a CostError, for `Data.explain`."""
    if out is None:
        out = np.empty(data.rows.n, dtype=np.int32)
    labeller = Labeller(data, Strategy(data, len(centers), options, one_pass=True), out)
    labeller.search.label(centers)
    return labeller


def nearest(
    data: Data,
    centers: Array,
    options: Options,
    labels: Labels | None = None,
    distances: Doubles | None = None,
) -> Labels:
    """Each row's nearest centre. The arrays to fill, if given, are contiguous."""
    rows, p = data.rows, options.power
    if labels is None:
        labels = np.empty(rows.n, dtype=np.int32)
    # Setting up a screen costs about as much as measuring four rows, plus a fixed price.
    few = (rows.n - 4) * len(centers) * (rows.d + 24) < 20_000 and data.zero_rows is None
    few &= distances is None or not rows.sparse  # the ruler measures those in a way of its own
    if not (few and _nearest_directly(rows, centers, p, labels, distances)):
        try:
            labeller = label_rows(data, centers, options, labels)
            labeller.labels()
            if distances is not None:
                labeller.inertia(distances)
        except kernels.CostError as error:
            raise data.explain(error, centers) from None
    if distances is not None and not rows.unit and 1 < p < np.inf:
        distances **= 1 / p
    return labels


def _nearest_directly(
    rows: kernels.Rows, centers: Array, p: float, labels: Labels, costs: Doubles | None
) -> bool:
    targets = kernels.Rows(centers).normalized(1)[0] if rows.unit else kernels.Rows(centers)
    done = kernels.nearest_directly(rows, targets, p, labels, costs)
    if done and rows.unit and costs is not None:
        costs /= 2  # see Labeller.inertia
    return bool(done)


def total_cost(data: Data, centers: Array, options: Options) -> float:
    """The objective of the rows at their nearest centres."""
    try:
        return label_rows(data, centers, options).inertia()
    except kernels.CostError as error:
        raise data.explain(error, centers) from None


def all_distances(data: Data, centers: Array, options: Options) -> Array:
    """The distance from every row to every centre."""
    ruler = kernels.Ruler(data.rows, options.power, team_size(data, len(centers), options))
    out = np.empty((data.rows.n, len(centers)), dtype=data.dtype)
    try:
        ruler.aim(centers)
        kernels.Transform(ruler, out)
    except kernels.CostError as error:
        raise data.explain(error, centers) from None
    if data.zero_rows is not None:
        out[data.zero_rows] = 1
    return out
