"""algorithm="hierarchical": many good centres from a small share of the pairs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.data import Data
from .._core.lloyd import Watcher
from .._core.reporting import steps
from .._core.results import Clustering
from .._data.draws import Random
from .._data.options import Options
from .._data.types import Array
from .final_pass import FinalPass, use_every_cluster
from .short_lists import LEAST_CLUSTERS, MOST_ROWS, Rounds

# A round is many sweeps, so it must gain this many times `tol` to earn another.
_TOL_PER_ROUND = 100
_MOST_SETBACKS = 4


def suits_short_lists(data: Data, k: int) -> bool:
    weights = data.training_weights()
    usable = data.n if weights is None else np.count_nonzero(weights)
    dense = data.metric.has_means and not data.rows.sparse
    return bool(dense and LEAST_CLUSTERS <= k <= usable <= MOST_ROWS)


def descend(
    data: Data, k: int, start: Array | None, options: Options, random: Random
) -> Clustering:
    """The best round's centres and inertia, and the last one's labels of the rows with weight."""
    if (weights := data.training_weights()) is not None and not weights.all():
        data = data.take(np.flatnonzero(weights))
    tol = options.tol * (1 if options.stop == "objective" else _TOL_PER_ROUND)
    tol /= 10 * options.refine or 1
    rounds, watcher = Rounds(data, k, options, random), Watcher(replace(options, stop="shift"))
    rounds.start(start)
    labels = np.full(data.n, -1, np.int32)

    def finish_round(iteration: int) -> Clustering:
        moved = int(np.count_nonzero(rounds.labels != labels))
        np.copyto(labels, rounds.labels)
        centers, inertia = rounds.centers.astype(data.dtype), rounds.inertia()
        reason = watcher.see(iteration, centers, inertia, moved) or "max_iter"
        return Clustering(centers, labels, inertia, iteration, reason)

    best = last = finish_round(0)
    setbacks = 0
    for iteration in steps(range(1, options.max_iter + 1), "Round", options.verbose):
        if last.stop_reason != "max_iter":
            break
        if iteration > 1:
            rounds.renew()
        rounds.sweep()
        before, last = last.inertia, finish_round(iteration)
        # Rows and centres move all at once, so a round can lose. The next mostly makes that good.
        setbacks += last.inertia >= best.inertia
        best = last if last.inertia < best.inertia else best
        settled = abs(before - last.inertia) <= tol * before or setbacks == _MOST_SETBACKS
        if settled and last.stop_reason == "max_iter":
            last = replace(last, stop_reason="objective")
    return replace(last, centers=best.centers, inertia=best.inertia, history=watcher.history)


def with_exact_labels(data: Data, rough: Clustering, options: Options) -> Clustering:
    final = FinalPass(data, rough.centers, options)
    if options.empty == "relocate":
        final = use_every_cluster(data, final, options)
    return replace(rough, centers=final.centers, labels=final.labels, inertia=final.inertia)
