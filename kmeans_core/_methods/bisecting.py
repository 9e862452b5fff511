"""Bisecting k-means (Steinbach, Karypis and Kumar 2000): split one cluster at a time by 2-means."""

from __future__ import annotations

import heapq
import math
from typing import Literal, NamedTuple

import numpy as np

from .._core.backend import kernels
from .._core.data import Data, read_data
from .._core.engine import LocalEngine
from .._core.prepared import team_for
from .._core.reporting import steps
from .._core.results import Clustering
from .._data.draws import Random, RandomDraws
from .._data.metrics import WITH_MEANS
from .._data.options import Options
from .._data.rules import ParameterError
from .._data.types import Array, Doubles, Indices
from .fit import check_n_clusters
from .hierarchical import with_exact_labels
from .seeding import LocalSeeds, start_centers

Strategy = Literal["biggest_inertia", "largest_cluster"]
Split = tuple[Array, tuple[float, float], tuple[float, float], int]  # as from two_means


class Leaf(NamedTuple):
    """In a heap, the next to be split comes first."""

    turn: float  # minus its score; or infinite, if it cannot be split
    path: tuple[int, ...]  # the side taken at each split
    rows: Indices


def fit_bisecting(data: Data, k: int, options: Options, strategy: Strategy) -> Clustering:
    """The centres are the leaves' means, from left to right. A row goes to the nearest of all."""
    check_n_clusters(k, data.n)
    if not data.metric.has_means:
        raise ParameterError(
            f"metric={options.metric!r} cannot be used with BisectingKMeans. Use {WITH_MEANS}."
        )
    weights, team = data.training_weights(), team_for(data, k, options)
    leaves = [Leaf(0, (), np.arange(data.n) if weights is None else np.flatnonzero(weights))]
    n_iter = 0
    with data.explaining(), RandomDraws(options.random_state) as random:
        for count in steps(range(2, k + 1), "Splitting", options.verbose):
            while len(leaves) < count and leaves[0].turn < math.inf:
                leaf = heapq.heappop(leaves)
                part = data if len(leaf.rows) == data.n else data.take(leaf.rows)
                sides, sizes, costs, used = _split(part, options, random, team)
                n_iter += used
                if not all(sizes):
                    heapq.heappush(leaves, leaf._replace(turn=math.inf))
                    continue
                scores = sizes if strategy == "largest_cluster" else costs
                for side, rows in enumerate(
                    (leaf.rows.compress(~sides), leaf.rows.compress(sides))
                ):
                    turn = -scores[side] if len(rows) > 1 else math.inf
                    heapq.heappush(leaves, Leaf(turn, (*leaf.path, side), rows))
        leaves.sort(key=lambda leaf: leaf.path)
        centers = _means(data, leaves, team)[np.arange(k) % len(leaves)]
        del leaves
        rough = Clustering(centers, np.empty(0, np.int32), 0, n_iter, "labels")
        return with_exact_labels(data, rough, options)


def _means(data: Data, leaves: list[Leaf], team: kernels.Team) -> Array:
    labels = np.zeros(data.n, np.int32)
    for label, leaf in enumerate(leaves):
        labels[leaf.rows] = label
    # A row stands in for a mean that has no direction.
    centers = data.as_centers(np.array([leaf.rows[0] for leaf in leaves]))
    sums = kernels.Sums(data.rows, data.training_weights(), len(leaves), team)
    sums.follow(labels)
    sums.write_means(centers)
    return centers


def _split(data: Data, options: Options, random: Random, team: kernels.Team) -> Split:
    """The best of the starts. A side stays empty only if the rows are all alike."""
    best = None
    for _ in range(int(options.n_init)):
        centers, limits = _start(data, options, random), (min(options.max_iter, 2**31), options.tol)
        found = kernels.two_means(data.rows, data.weights, centers, *limits, team)
        if not all(found[1]):  # as in Lloyd's loop, the farthest row refills it
            exact, costs = kernels.ExactCosts(data.rows, 2, team), np.empty(data.n)
            centers[:] = centers[int(not found[1][0])]
            exact.set_centers(centers)
            exact.total_cost(None, None, costs)
            if costs.max() > data.metric.rounding_cost(data.dtype):
                centers[1] = data.rows.take(costs.argmax(0, keepdims=True)).dense()[0]
                found = kernels.two_means(data.rows, data.weights, centers, *limits, team)
            elif _differ(data):
                raise kernels.VanishingError
        # A lead of under a millionth is rounding, where two starts have found the same split.
        if best is None or sum(found[2]) < sum(best[2]) * (1 - 1e-6):
            best = found
    assert best is not None
    return best


def _differ(data: Data) -> bool:
    """For rows that cost nothing at their centre: whether that is only because squares vanish."""
    if data.metric.unit_rows or data.source.dtype != np.float64:
        return False
    rows = data.for_caller()
    spans = rows.max(axis=0) - rows.min(axis=0)
    return bool(spans.max() > 0)


def _start(data: Data, options: Options, random: Random) -> Doubles:
    if options.start != "random" or data.weights is not None or data.n < 2:
        start = start_centers(LocalSeeds(LocalEngine(data, 2, options)), 2, options, random)
        return read_data(start, options).rows.dense()
    # The draws of RandomState.choice, without its passes over all the rows.
    first, second = (int(draw * data.n) for draw in random.random_sample(2).tolist())
    if first == second:
        second = int(random.random_sample() * (data.n - 1))
        second += second >= first
    return data.rows.take(np.array([first, second], np.intp)).dense()
