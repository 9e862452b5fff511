"""refine=True: searching on from Lloyd's local optimum.

A round has two parts. Breaths (after Fritzke 2020) and swaps mend the large faults, for any metric:
they move centres from where they are least useful to where the error is largest. Where clusters
are small enough for single rows to matter, Hartigan's moves and local swaps follow.

Effort is counted and never timed, so the result depends on the data and the seed alone.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from .._core.backend import kernels
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd, unwatched
from .._core.reporting import steps
from .._core.results import Clustering, StopReason, snapshot
from .._data.draws import Random
from .._data.options import Options
from .._data.types import Array, Doubles
from .hierarchical import descend, suits_short_lists
from .optimal import is_solvable, optimal_centers

# The halves of a split cluster start this share of the way to one of its rows, and get this many
# iterations to show their worth.
_NUDGE, _DRIFT = 0.125, 3
# What a try costs before Lloyd's loop takes over, and likewise seeding, in iterations.
_OVERHEAD = 10
# The failed tries that end a round: few where the local search follows, or k is small.
_PATIENCE, _PATIENCE_ALONE = 5, 25
# Small data may take this much work, though it is many times its plain fit. Each is some tens of
# milliseconds: the first in rows x columns x centres, the second in rows x columns.
_LLOYD_WORK, _LOCAL_WORK = 2e10, 2e7
# Beyond this mean number of rows in a cluster, Lloyd's loop gains more in the same time.
_LARGEST_LOCAL_CLUSTER = 1000


def refine(engine: LocalEngine, plain: Clustering, options: Options, random: Random) -> Clustering:
    """The best clustering that the search finds from `plain`, which it never makes worse."""
    k = len(plain.centers)
    search = _Search(engine, plain, options)
    if is_solvable(engine.data.n, engine.data.d, options):
        engine.release()  # the sorted values and their cuts take the room
        centers, distinct = optimal_centers(engine.data, k, plain.inertia)
        if distinct:
            with search.trial():
                search.attempt(centers)
                return search.result("optimal")
    # The local search knows of no limits and no fixed centres.
    passes = 0 if options.constraints else _local_passes(engine, k)
    patience = _PATIENCE if passes else min(2 * k + 1, _PATIENCE_ALONE)
    for _ in steps(
        range(options.refine if k > max(1, engine.n_fixed) else 0), "Refining", options.verbose
    ):
        if not options.constraints and suits_short_lists(engine.data, k):
            with search.trial():
                search.attempt(_descend(engine, search.best, options, random))
        _move_centers(search, plain.n_iter, patience, random)
        if passes and not search.is_over:
            with search.trial():
                search.attempt(_search_locally(engine, search.best, passes, random))
        if search.is_over:
            break
    return search.result(search.best.stop_reason)


class _Search:
    """The best clustering so far. Every candidate gets here through Lloyd's loop."""

    def __init__(self, engine: LocalEngine, plain: Clustering, options: Options) -> None:
        self.engine, self.best = engine, plain
        engine.restart()  # so that it leaves the labels of `plain` alone
        self._options, self._stopped = options, False
        self._history = list(plain.history or ())
        self._unwatched = unwatched(options)
        self.may_breathe = not options.limits  # which are for one number of clusters

    @property
    def is_over(self) -> bool:
        return self._stopped or not self.best.inertia

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Near the limits of float64 a candidate may be unmeasurable, which only rules it out."""
        try:
            yield
        except kernels.CostError:
            self.engine.restart()

    def attempt(self, centers: Array) -> int:
        """Iterate from these centres, and keep the outcome if it is better. Returns n_iter."""
        found = lloyd(self.engine, centers, self._unwatched)
        if found.inertia < self.best.inertia:
            self._report(found)
            self.best = replace(found, labels=found.labels.copy(), n_iter=self.best.n_iter + 1)
        return found.n_iter

    def _report(self, found: Clustering) -> None:
        options = self._options
        if options.history or options.callback:
            moved = found.labels != self.best.labels
            if self.engine.weights is not None:
                moved &= self.engine.weights > 0
            n_moved = int(np.count_nonzero(moved))
            state = snapshot(self.best.n_iter + 1, found.centers, found.inertia, n_moved)
            if options.history:
                self._history.append(state)
            self._stopped = bool(options.callback and options.callback(state))

    def result(self, reason: StopReason) -> Clustering:
        history = tuple(self._history) if self._options.history else None
        return replace(
            self.best, stop_reason="callback" if self._stopped else reason, history=history
        )


def _descend(engine: LocalEngine, start: Clustering, options: Options, random: Random) -> Array:
    engine.release()  # the lists and their codes take the room
    patient = Options(metric=options.metric, n_threads=options.n_threads, refine=True)
    return descend(engine.data, len(start.centers), start.centers, patient, random).centers


def _local_passes(engine: LocalEngine, k: int) -> float:
    """The budget of the local search, in passes over the rows; 0 where it would not pay."""
    rows = engine.data.rows
    if not engine.metric.has_means or rows.n > min(_LARGEST_LOCAL_CLUSTER * k, 2**31 - 1):
        return 0
    one_pass = rows.n * (rows.d + 4)
    # Gains are rare after a few passes for each centre; tiny data can afford more.
    wanted = k * (6 + 50_000 / one_pass)
    # This many take about as long as two plain fits, which skip a sparse row's zeros.
    like_plain = min(4 + k / 4, 100) * rows.stored_per_row / rows.d
    passes = min(wanted, max(_LOCAL_WORK / one_pass, like_plain))
    return passes if passes >= 3 else 0


def _search_locally(engine: LocalEngine, start: Clustering, passes: float, random: Random) -> Array:
    engine.restart()  # its bounds make room for the lists of rows
    seed = int(random.randint(2**63, dtype=np.int64))
    rows, k = engine.data.rows, len(start.centers)
    found = kernels.search_locally(rows, engine.weights, start.labels, k, seed, passes)
    means = found.astype(engine.data.dtype, order="C")
    np.copyto(means, start.centers, where=~engine.metric.is_center(means)[:, None])
    return means


def _move_centers(search: _Search, plain_iterations: int, patience: int, random: Random) -> None:
    """Try breaths and swaps until `patience` of them have failed, or the iterations are used up."""
    engine, k = search.engine, len(search.best.centers)
    rows = engine.data.rows
    one_iteration = rows.n * (rows.stored_per_row + 8) * (k + 8)
    iterations = max(2 * (plain_iterations + _OVERHEAD), _LLOYD_WORK / one_iteration)
    depth, failures = min(max(k // 8, min(k // 2, 3)), k - engine.n_fixed), 0
    while failures < patience and iterations > 0 and not search.is_over:
        before, used = search.best.inertia, 0
        # Breaths come first; where they fail, mostly swaps, which reach farther.
        propose = _swap if failures % 3 or not search.may_breathe else _breath
        with search.trial():
            used = search.attempt(propose(engine, search.best.centers, depth, random))
        gain = 1 - search.best.inertia / before
        # A try that mends real faults is free: each moved centre saved a good part of a cluster.
        if gain < min(depth / (4 * k), 0.01):
            iterations -= used + _OVERHEAD
        if gain < 1e-4:
            depth, failures = max(1, depth // 2), failures + 1


def _breath(engine: LocalEngine, centers: Array, depth: int, random: Random) -> Array:
    """Add centres, and remove as many. A split that does not pay is undone, so it rarely harms."""
    more, split = _split_costly(engine, centers, depth, random)
    for _ in range(_DRIFT):
        engine.assign(more)
        engine.update(more, True)
    return np.delete(more, _cheapest(engine, more, 1, [])[: len(split)], axis=0)


def _swap(engine: LocalEngine, centers: Array, depth: int, random: Random) -> Array:
    """Move centres whether it seems to pay or not. The engine keeps its bounds and sums."""
    k = len(centers)
    more, split = _split_costly(engine, centers, depth, random)
    freed = _cheapest(engine, centers, 1 + random.random_sample(k), split)[: len(split)]
    more[freed] = more[k:]
    return more[:k]


def _split_costly(
    engine: LocalEngine, centers: Array, count: int, random: Random
) -> tuple[Array, list[int]]:
    """The centres with up to `count` of them split in two, and which. New halves come last."""
    engine.assign(centers)
    costs = engine.costs()
    if engine.weights is not None:
        costs *= engine.weights
    draws, luck = random.random_sample((2, len(centers)))
    errors, rows = kernels.draw_by_cluster(engine.labels(), costs, draws)
    # Luck in the ranks makes a second try differ from the first.
    split = np.argsort(-errors / (1 + luck), kind="stable")[:count]
    split = split[errors[split] > 0]
    step = _NUDGE * (engine.data.rows.take(rows[split]).dense() - centers[split])
    with np.errstate(over="ignore"):
        more = np.concatenate((centers, centers[split] + step), dtype=centers.dtype)
        more[split] -= step
    more[: engine.n_fixed] = centers[: engine.n_fixed]
    return more, split.tolist()


def _cheapest(
    engine: LocalEngine, centers: Array, luck: Doubles | float, kept: list[int]
) -> list[int]:
    """The engine's free clusters, from the cheapest to give up. `kept` ones and heirs are last."""
    partners, prices = engine.mergers(centers, engine.cluster_weights())
    heir_of, protected = partners.tolist(), set(kept)
    spare, needed = list[int](), list[int]()
    for j in np.argsort(prices / luck, kind="stable").tolist():
        if j < engine.n_fixed:
            continue
        if j in protected:
            needed.append(j)
        else:
            spare.append(j)
            protected.add(heir_of[j])
    return spare + needed
