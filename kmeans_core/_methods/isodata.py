"""The ISODATA method (Ball and Hall 1965): k-means that drops, merges and splits clusters."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.backend import kernels
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd, unwatched
from .._core.reporting import steps
from .._core.results import Clustering
from .._data.draws import Random
from .._data.options import Options
from .._data.types import Array, Doubles, Labels
from .criteria import ElbowOrSilhouette, count_rows
from .resizing import merged
from .scan import Scan
from .seeding import LocalSeeds, start_centers

# The halves of a normal cluster lie 1.6 deviations apart. With min_distance at this many times
# max_std, a cluster that is too wide stays split, and the parts of a narrower one merge.
_DISTANCE_PER_STD = 1.5
_BLOCK_VALUES = 2**17


class Thresholds(NamedTuple):
    min_size: int
    max_std: float
    min_distance: float


def prepare(
    engine: LocalEngine,
    guess: int,
    max_std: float | None,
    min_distance: float | None,
    options: Options,
    random: Random,
) -> tuple[Array, Thresholds]:
    """The starting centres, and the thresholds that hold unless the caller has set them."""
    if max_std is not None or min_distance is not None:
        if max_std is None:
            max_std = (min_distance or 0) / _DISTANCE_PER_STD
        if min_distance is None:
            min_distance = max_std * _DISTANCE_PER_STD
        return start_centers(LocalSeeds(engine), guess, options, random), Thresholds(
            1, max_std, min_distance
        )
    centers = lloyd(
        engine, _find_groups(engine, guess, options, random), unwatched(options)
    ).centers
    sizes = engine.sizes()
    widest = max(_deviation(engine, centers, j) for j in np.flatnonzero(sizes).tolist())
    closest = _nearest(engine, centers)[1].min() if len(centers) > 1 else 2.5 * widest
    thresholds = Thresholds(max(1, int(sizes.min()) // 4), 1.2 * widest, 0.7 * float(closest))
    if options.start in ("function", "centers"):
        centers = start_centers(LocalSeeds(engine), guess, options, random)
    return centers, thresholds


def _find_groups(engine: LocalEngine, guess: int, options: Options, random: Random) -> Array:
    """Centres for choose_k's answer near the guess; or where that is one cluster, for the guess."""
    most = max(min(3 * guess, count_rows(engine) // 2), guess)
    scan = Scan(engine, ElbowOrSilhouette(engine, options, random), options)
    scan.run(most)
    # Only clear evidence, which scores 1 or more, can take k above the guess or far below it.
    near = [k for k, s in scan.scores.items() if (k <= most if s >= 1 else guess / 3 <= k <= guess)]
    k = max(near, key=scan.scores.__getitem__, default=max(scan.scores))
    if k == 1 and guess > 2 and len(scan.scores) > 1:
        starting = replace(options, init="k-means++")
        return start_centers(LocalSeeds(engine), min(guess, len(scan.scores)), starting, random)
    return scan.centers(k)


def isodata(
    engine: LocalEngine,
    centers: Array,
    thresholds: Thresholds,
    max_merges: int | None,
    max_rounds: int,
    options: Options,
) -> Clustering:
    """Iterate to convergence and change the clusters, until no threshold asks for a change.

    Splitting ends after `max_rounds` of it, or when it comes round to a clustering for the second
    time. Dropping and merging go on, so `min_size` and `min_distance` always hold.
    """
    quiet, n_iter = replace(unwatched(options), empty="keep"), 0
    split_from: set[tuple[int, float]] = set()
    for _ in steps(range(max_rounds + 1), "Round", options.verbose):
        changed: Array | None = centers
        while changed is not None:
            result = lloyd(engine, centers := changed, quiet)
            n_iter += result.n_iter
            changed = _drop(engine, centers, thresholds.min_size)
            if changed is None:
                changed = _merge(engine, centers, thresholds.min_distance, max_merges)
        state = len(centers), result.inertia
        if state in split_from or len(split_from) == max_rounds:
            break
        split_from.add(state)
        if (changed := _split(engine, centers, thresholds)) is None:
            break
        centers = changed
    return replace(result, n_iter=n_iter)


def _drop(engine: LocalEngine, centers: Array, min_size: int) -> Array | None:
    sizes = engine.sizes()
    tiny = min(int(np.count_nonzero(sizes < min_size)), len(centers) - 1)
    # Only the smaller half goes: its rows may lift the others over the threshold.
    dropped = np.argsort(sizes, kind="stable")[: (tiny + 1) // 2]
    return np.delete(centers, dropped, axis=0) if tiny else None


def _merge(engine: LocalEngine, centers: Array, limit: float, most: int | None) -> Array | None:
    if len(centers) == 1:
        return None
    partners, distances = _nearest(engine, centers)
    weights, fewer = engine.cluster_weights(), centers.copy()
    gone, used = list[int](), set[int]()
    for a in np.argsort(distances, kind="stable").tolist():
        b = int(partners[a])
        if distances[a] >= limit or len(gone) == most:
            break
        if used.isdisjoint((a, b)):
            fewer[a] = merged(engine, centers, weights, a, b)
            used.update((a, b))
            gone.append(b)
    return np.delete(fewer, gone, axis=0) if gone else None


def _split(engine: LocalEngine, centers: Array, thresholds: Thresholds) -> Array | None:
    """Cut each wide cluster in two, unless its halves would be merged or dropped at once."""
    large = np.flatnonzero(engine.sizes() >= 2 * thresholds.min_size)
    halves, gains = engine.bisect(large)
    large, halves = large[gains > 0], halves[gains > 0]
    if not len(large):
        return None
    exact = kernels.ExactCosts(kernels.Rows(halves[:, 0]), engine.metric.p, kernels.Team(1))
    exact.set_centers(halves[:, 1])
    costs = np.empty(len(large))
    exact.total_cost(np.arange(len(large), dtype=np.int32), None, costs)
    wide = [
        place
        for place in np.flatnonzero(_distances(engine, costs) >= thresholds.min_distance).tolist()
        if _deviation(engine, centers, int(large[place])) > thresholds.max_std
    ]
    more = np.concatenate((centers, halves[wide, 1]), dtype=centers.dtype)
    more[large[wide]] = halves[wide, 0]
    return more if wide else None


def _nearest(engine: LocalEngine, centers: Array) -> tuple[Labels, Doubles]:
    """Each centre's nearest neighbour, and how far it is."""
    partners, prices = engine.mergers(centers, np.ones(len(centers)))  # then half the cost
    return partners, _distances(engine, 2 * prices)


def _distances(engine: LocalEngine, costs: Doubles) -> Doubles:
    p = engine.metric.p
    # Python's power, since the last bit of NumPy's varies with the CPU.
    return costs if p == math.inf else np.array([cost ** (1 / p) for cost in costs.tolist()])


def _deviation(engine: LocalEngine, centers: Array, j: int) -> float:
    """The largest standard deviation of a column in cluster j, about its centre."""
    rows, weights = engine.data.rows, engine.weights
    members = np.flatnonzero(engine.labels() == j)
    squares, total, step = np.zeros(rows.d), 0.0, max(1, _BLOCK_VALUES // rows.d)
    for first in range(0, len(members), step):
        block = members[first : first + step]
        shares = np.ones(len(block)) if weights is None else weights[block]
        offsets = rows.take(block).dense() - centers[j]
        squares += (offsets * offsets * shares[:, None]).sum(axis=0)
        total += shares.sum()
    return math.sqrt(squares.max() / total)
