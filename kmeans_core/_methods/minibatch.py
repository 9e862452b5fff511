"""Mini-batch k-means: running means of small random batches, and then one pass over all rows.

Every number here comes from the kernels or from NumPy's correctly rounded operations, so the
result does not depend on the threads or the CPU.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.backend import kernels
from .._core.data import Data
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd, tolerated_shift
from .._core.predict import label_rows
from .._core.prepared import Prepared
from .._core.reporting import steps, warn
from .._core.results import Clustering, Iteration, StopReason, snapshot
from .._data.draws import Random, RandomDraws
from .._data.options import Options
from .._data.types import Array, Doubles
from .final_pass import FinalPass, use_every_cluster
from .fit import check_n_clusters, count_starts, draw_sample
from .hierarchical import descend, suits_short_lists
from .refine import refine
from .running_means import Batch, Batching, RunningMeans, draw_batch
from .seeding import LocalSeeds, start_centers

_ROWS_PER_CENTER = 48


def _population(data: Data) -> int | Doubles:
    weights = data.training_weights()
    return data.n if weights is None else weights.cumsum()


def _sample(data: Data, size: int, random: Random) -> Data:
    """Rows drawn by weight, which therefore have none; or all, if there are no more than that."""
    if size >= data.n:
        return data
    return replace(data.take(draw_batch(_population(data), size, random)), weights=None)


def _seed(engine: LocalEngine, k: int, options: Options, random: Random) -> Array:
    # On narrow data, twice the usual trials cost little and avoid most poor optima.
    trials = 4 + 2 * int(math.log(k)) if engine.data.d <= 64 else None
    return start_centers(LocalSeeds(engine, trials), k, options, random)


def _start(
    data: Data, k: int, options: Options, batching: Batching, random: Random, starts: int
) -> Array:
    """The best of some seedings, each on a sample of its own, as judged on another."""
    size = batching.init_size or 3 * batching.batch_size
    if size < k:
        if batching.init_size:
            warn(
                f"init_size={size} should be larger than n_clusters={k}. Setting it to "
                "min(3*n_clusters, n_samples)",
                RuntimeWarning,
            )
        size = 3 * k
    seedings = (
        _seed(LocalEngine(_sample(data, size, random), k, options), k, options, random)
        for _ in range(starts)
    )
    if starts == 1:
        return next(seedings)
    judge = _sample(data, size, random)
    return min(seedings, key=lambda centers: label_rows(judge, centers, options).inertia())


def _for_rounds(options: Options) -> Options:
    return Options(metric=options.metric, n_threads=options.n_threads, verbose=options.verbose)


def _start_of_many(
    data: Data, k: int, options: Options, batching: Batching, random: Random
) -> tuple[Array, Doubles] | None:
    """Centres from rounds on short lists, and the rows behind each; None if those do not suit.

    A few batches hold too few rows to seed many centres well, and steps never make that good.
    """
    size = batching.init_size or max(_ROWS_PER_CENTER * k, 3 * batching.batch_size)
    if options.start != "k-means++" or count_starts(options) > 1 or not suits_short_lists(data, k):
        return None
    sample = _sample(data, size, random)
    if not suits_short_lists(sample, k):
        return None
    found = descend(sample, k, None, _for_rounds(options), random)
    return found.centers, np.bincount(found.labels, minlength=k).astype(np.float64)


def _step_size(data: Data, k: int, options: Options, batching: Batching) -> int:
    """The rows in a step: one batch, unless so few would make steps slow or biased."""
    least = 0
    if data.rows.sparse:  # a step also visits every column of every centre
        least = 10 * data.rows.d // data.rows.stored_per_row
    elif not data.metric.has_means:  # the optimum of a few rows is nearly their mean
        least = 32 * k
    return min(max(batching.batch_size, least), data.n)


class _Plateau:
    """Counts the batches since the cost, averaged over about an epoch, reached a new low."""

    def __init__(self, share: float, least_fall: float) -> None:
        self._rate, self._factor = min(2 * share, 1), 1 - least_fall
        self._average = self._lowest = math.inf
        self._batches = 0

    def length(self, cost: float) -> int:
        before = cost if self._average == math.inf else self._average
        self._average = before * (1 - self._rate) + cost * self._rate
        self._batches += 1
        if self._lowest == math.inf or self._average < self._lowest * self._factor:
            self._lowest, self._batches = self._average, 0
        return self._batches


class _Training(NamedTuple):
    centers: Array
    n_steps: int
    stop_reason: StopReason
    history: tuple[Iteration, ...] | None


def _train(
    data: Data,
    start: Array,
    seen: Doubles,
    size: int,
    options: Options,
    batching: Batching,
    random: Random,
) -> _Training:
    """`seen` counts the rows that each starting centre stands for."""
    n, k = data.n, len(start)
    prepared = Prepared(data, k, options, one_pass=True)
    exact = prepared.exact()
    search = kernels.BatchSearch(prepared.screen, exact, size)
    costs, population = np.empty(size), _population(data)
    to_inertia = (n if isinstance(population, int) else float(population[-1])) / size
    to_inertia *= data.metric.cost_factor
    head_start = 0
    if seen.sum() > k:
        # The rounds have put each centre where it gains most, however few its rows.
        batching = replace(batching, reassignment_ratio=0)
        head_start = 3 * int(seen.sum()) // size  # the steps after which so many rows count
    means = RunningMeans(start, seen, options, batching)
    plateau = _Plateau(size / n, options.tol if options.stop == "objective" else 0)
    patience = math.inf if batching.max_no_improvement is None else batching.max_no_improvement
    patience *= batching.batch_size / size
    least_shift = _least_shift(data, start, options, random)
    history: list[Iteration] = []
    reason: StopReason | None = None
    n_steps = 0
    for step in steps(range(options.max_iter * n // size), "Batch", options.verbose):
        batch = draw_batch(population, size, random)
        cost = search.label_batch(means.centers, batch, costs)
        if options.history or options.callback:
            inertia = float(costs.max()) if data.metric.p == math.inf else cost * to_inertia
            state = snapshot(step, means.centers.astype(data.dtype), inertia, size)
            history += [state] * bool(options.history)
            if options.callback and options.callback(state):
                reason = "callback"
                break
        if exact.shift <= least_shift:
            reason = "shift"
            break
        # Batch t weighs as t^2. With equal weights, rows that early centres mislabelled would
        # hold the means back for ever.
        fading = (head_start + step + 1) / (head_start + step + 2)
        means.counts *= fading * fading
        means.add(Batch(data.rows.take(batch), None, search.labels, costs), prepared.team, random)
        n_steps += 1
        if step and plateau.length(cost) >= patience:  # the first cost is that of the seeds
            reason = "objective"
            break
    kept = tuple(history) if options.history else None
    return _Training(means.centers.astype(data.dtype), n_steps, reason or "max_iter", kept)


def _least_shift(data: Data, start: Array, options: Options, random: Random) -> float:
    """What tol allows, going by a sample."""
    if not options.tol or options.stop != "shift":
        return -1
    engine = LocalEngine(_sample(data, 4096, random), len(start), options)
    engine.assign(start)
    return tolerated_shift(engine, options.tol, start, engine.inertia())


def fit_batches(
    data: Data, k: int, options: Options, batching: Batching
) -> tuple[Clustering, int, Doubles]:
    """The clustering, the number of steps, and the weight of each cluster."""
    check_n_clusters(k, data.n)
    with data.explaining(), RandomDraws(options.random_state) as random:
        return _fit(data, int(k), options, batching, random)


def _fit(
    data: Data, k: int, options: Options, batching: Batching, random: Random
) -> tuple[Clustering, int, Doubles]:
    sample = draw_sample(data, k, options, random)
    start, seen = _start_of_many(sample, k, options, batching, random) or (
        _start(sample, k, options, batching, random, count_starts(options, auto=3)),
        # A seed that is a row counts as one, so that a rare far row keeps its centre.
        np.full(k, float(options.start not in ("function", "centers"))),
    )
    size = _step_size(sample, k, options, batching)
    whole = size == sample.n
    if whole:  # every batch is all the rows
        result = lloyd(LocalEngine(sample, k, options), start, options)
        training = _Training(result.centers, result.n_iter, result.stop_reason, result.history)
    else:
        training = _train(sample, start, seen, size, options, batching, random)
    epochs = -(-training.n_steps * size // sample.n)
    final = FinalPass(data, training.centers, options)
    if training.stop_reason != "callback":
        # Many centres can spare some for a tail, so a lighter one is worth a second look.
        rarity = (10, 0.04) if seen.sum() > k else (100, 0.5)
        if not whole and final.ruled_by_rare_rows(*rarity):
            final = _include_rare_rows(data, final, options, random)
        if options.refine:
            final = FinalPass(data, _refined(data, final.centers, options, random), options)
    if options.empty == "relocate":
        final = use_every_cluster(data, final, options)
    result = Clustering(
        final.centers,
        final.labels,
        final.inertia,
        epochs,
        training.stop_reason,
        training.history,
    )
    return result, training.n_steps, final.counts


def _full_iterations(options: Options) -> Options:
    return replace(options, tol=options.tol or Options().tol, history=False, callback=None)


def _include_rare_rows(data: Data, final: FinalPass, options: Options, random: Random) -> FinalPass:
    """Cluster anew all the rows that batches miss, with a sample that stands for the others."""
    k, weights = len(final.centers), data.training_weights()
    # Rounds go on from the centres that there are, so they need fewer rows than a new seeding.
    by_rounds = suits_short_lists(data, k)
    size = min(max(4096, (32 if by_rounds else 100) * k), data.n)
    rare = final.rare_rows(size)
    running = np.ones(data.n) if weights is None else weights.copy()
    rare_weights, running[rare] = running[rare], 0
    running.cumsum(out=running)
    drawn = draw_batch(running, size, random) if running[-1] else rare[:0]
    few = data.take(np.concatenate([rare, drawn]))
    few.weights = np.concatenate([rare_weights, np.full(len(drawn), running[-1] / size)])
    del running, weights
    if by_rounds:
        centers = descend(few, k, final.centers, _for_rounds(options), random).centers
    else:
        engine = LocalEngine(few, k, options)
        centers = lloyd(
            engine, _seed(engine, k, options, random), _full_iterations(options)
        ).centers
    after = FinalPass(data, centers, options)
    return after if after.inertia < final.inertia else final


def _refined(data: Data, centers: Array, options: Options, random: Random) -> Array:
    engine, options = LocalEngine(data, len(centers), options), _full_iterations(options)
    return refine(engine, lloyd(engine, centers, options), options, random).centers


def first_means(
    data: Data, k: int, options: Options, batching: Batching, random: Random
) -> RunningMeans:
    """Where a stream of batches starts."""
    check_n_clusters(k, data.n)
    start = _start(data, int(k), options, batching, random, 1)
    return RunningMeans(start, np.zeros(len(start)), options, batching)
