"""algorithm="hierarchical": many good centres from a small share of the pairs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from .._core.data import Data
from .._core.lloyd import Watcher
from .._core.reporting import steps
from .._core.results import Clustering, StopReason
from .._data.draws import Random
from .._data.options import Options
from .._data.types import Array
from .final_pass import FinalPass, use_every_cluster
from .short_lists import LEAST_CLUSTERS, MOST_ROWS, Rounds

# A round is many sweeps, so it must gain this many times `tol` to earn another.
_TOL_PER_ROUND = 100


def suits_short_lists(data: Data, k: int) -> bool:
    weights = data.training_weights()
    usable = data.n if weights is None else np.count_nonzero(weights)
    dense = data.metric.has_means and not data.rows.sparse
    return bool(dense and LEAST_CLUSTERS <= k <= usable <= MOST_ROWS)


def descend(
    data: Data, k: int, start: Array | None, options: Options, random: Random
) -> Clustering:
    """Rounds on short lists. The labels and inertia are theirs, for the rows that have weight."""
    if (weights := data.training_weights()) is not None and not weights.all():
        data = data.take(np.flatnonzero(weights))
    tol = options.tol * (1 if options.stop == "objective" else _TOL_PER_ROUND)
    watcher = Watcher(replace(options, stop="objective", tol=tol / (10 * options.refine or 1)))
    rounds = Rounds(data, k, options, random)
    rounds.start(start)
    before = np.full(data.n, -1, np.int32)

    def report(iteration: int) -> StopReason | None:
        moved = int(np.count_nonzero(rounds.labels != before))
        np.copyto(before, rounds.labels)
        return watcher.see(iteration, rounds.centers.astype(data.dtype), rounds.inertia(), moved)

    n_iter, reason = 0, report(0)
    for n_iter in steps(range(1, 1 if reason else options.max_iter + 1), "Round", options.verbose):
        if n_iter > 1:
            rounds.renew()
        rounds.sweep()
        if reason := report(n_iter):
            break
    centers = rounds.centers.astype(data.dtype)
    return Clustering(
        centers, rounds.labels, watcher.inertia, n_iter, reason or "max_iter", watcher.history
    )


def with_exact_labels(data: Data, rough: Clustering, options: Options) -> Clustering:
    final = FinalPass(data, rough.centers, options)
    if options.empty == "relocate":
        final = use_every_cluster(data, final, options)
    return replace(rough, centers=final.centers, labels=final.labels, inertia=final.inertia)
