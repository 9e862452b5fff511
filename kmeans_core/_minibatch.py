"""Mini-batch k-means: running means of small random batches, and then one pass over all rows.

Every number here comes from the kernels or from NumPy's correctly rounded operations, so the
result does not depend on the threads or the CPU.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._backend import kernels
from ._census import Census, use_every_cluster
from ._engine import LocalEngine
from ._fit import check_n_clusters, count_starts, draw_sample, warn
from ._input import Data
from ._lloyd import lloyd
from ._options import Options, RandomDraws
from ._predict import label_rows
from ._progress import steps
from ._refine import refine
from ._result import Clustering, Iteration, StopReason, snapshot
from ._running_means import Batch, Batching, Random, RunningMeans, draw_rows
from ._seeding import plusplus_rows, start_centers
from ._strategy import Strategy
from ._types import Array, Doubles


def _population(data: Data) -> int | Doubles:
    weights = data.training_weights()
    return data.rows.n if weights is None else weights.cumsum()


def _sample(data: Data, size: int, random: Random) -> Data:
    """Rows drawn by weight, which therefore have none; or all, if there are no more than that."""
    if size >= data.rows.n:
        return data
    return replace(data.take(draw_rows(_population(data), size, random)), weights=None)


def _seed(engine: LocalEngine, k: int, options: Options, random: Random) -> Array:
    plusplus = isinstance(options.init, str) and options.init == "k-means++"
    if not plusplus or engine.data.rows.d > 64:
        return start_centers(engine, k, options, random)
    # On narrow data, twice the usual trials cost little and avoid most poor optima.
    chosen = plusplus_rows(engine, k, random, 4 + 2 * int(math.log(k)), options.verbose)
    return engine.data.as_centers(chosen)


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


def _step_size(data: Data, k: int, options: Options, batching: Batching) -> int:
    """The rows in a step: one batch, unless so few would make steps slow or biased."""
    least = 0
    if data.rows.sparse:  # a step also visits every column of every centre
        least = 10 * data.rows.d // data.rows.stored_per_row
    elif options.power != 2:  # the optimum of a few rows is nearly their mean
        least = 32 * k
    return min(max(batching.batch_size, least), data.rows.n)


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
    data: Data, start: Array, size: int, options: Options, batching: Batching, random: Random
) -> _Training:
    n, k = data.rows.n, len(start)
    strategy = Strategy(data, k, options, one_pass=True)
    ruler = kernels.Ruler(data.rows, strategy.p, strategy.threads)
    search = kernels.BatchSearch(strategy.screen, ruler, np.empty(size, np.int32))
    costs, population = np.empty(size), _population(data)
    to_inertia = (n if isinstance(population, int) else float(population[-1])) / size
    to_inertia /= 2 if data.rows.unit else 1
    # A seed that is a row counts as one, so that a rare far row keeps its centre.
    means = RunningMeans(start, np.full(k, isinstance(options.init, str)), options, batching)
    plateau = _Plateau(size / n, options.tol if options.stop == "objective" else 0)
    patience = math.inf if batching.max_no_improvement is None else batching.max_no_improvement
    patience *= batching.batch_size / size
    least_shift = _least_shift(data, start, options, random)
    history: list[Iteration] = []
    reason: StopReason | None = None
    n_steps = 0
    for step in steps(range(options.max_iter * n // size), "Batch", options.verbose):
        batch = draw_rows(population, size, random)
        cost = search.label_batch(means.centers, batch, costs)
        if options.history or options.callback:
            inertia = float(costs.max()) if strategy.p == math.inf else cost * to_inertia
            state = snapshot(step, means.centers.astype(data.dtype), inertia, size)
            history += [state] * bool(options.history)
            if options.callback and options.callback(state):
                reason = "callback"
                break
        if ruler.shift <= least_shift:
            reason = "shift"
            break
        # Batch t weighs as t^2. With equal weights, rows that early centres mislabelled would
        # hold the means back for ever.
        fading = (step + 1) / (step + 2)
        means.counts *= fading * fading
        means.add(
            Batch(data.rows.take(batch), None, search.labels, costs), strategy.threads, random
        )
        n_steps += 1
        if step and plateau.length(cost) >= patience:  # the first cost is that of the seeds
            reason = "objective"
            break
    kept = tuple(history) if options.history else None
    return _Training(means.centers.astype(data.dtype), n_steps, reason or "max_iter", kept)


def _least_shift(data: Data, start: Array, options: Options, random: Random) -> float:
    """tol times the variance of a sample, which far values may inflate only so much."""
    if not options.tol or options.stop != "shift":
        return -1
    engine = LocalEngine(_sample(data, 4096, random), len(start), options)
    engine.assign(start)
    within = engine.variance_within(start, engine.inertia())
    return options.tol * min(engine.variance(), 100 * len(start) * within)


def fit_batches(
    data: Data, k: int, options: Options, batching: Batching
) -> tuple[Clustering, int, Doubles]:
    """The clustering, the number of steps, and the weight of each cluster."""
    check_n_clusters(k, data.rows.n)
    try:
        with RandomDraws(options.random_state) as random:
            return _fit(data, int(k), options, batching, random)
    except kernels.CostError as error:
        raise data.explain(error) from None


def _fit(
    data: Data, k: int, options: Options, batching: Batching, random: Random
) -> tuple[Clustering, int, Doubles]:
    sample = draw_sample(data, k, options, random)
    start = _start(sample, k, options, batching, random, count_starts(options, auto=3))
    size = _step_size(sample, k, options, batching)
    whole = size == sample.rows.n
    if whole:  # every batch is all the rows
        result = lloyd(LocalEngine(sample, k, options), start, options)
        training = _Training(result.centers, result.n_iter, result.stop_reason, result.history)
    else:
        training = _train(sample, start, size, options, batching, random)
    epochs = -(-training.n_steps * size // sample.rows.n)
    census = Census(data, training.centers, options)
    if training.stop_reason != "callback":
        if not whole and census.ruled_by_rare_rows():
            census = _include_rare_rows(data, census, options, random)
        if options.refine:
            census = Census(data, _refined(data, census.centers, options, random), options)
    if options.empty == "relocate":
        census = use_every_cluster(data, census, options)
    result = Clustering(
        census.centers,
        census.labels,
        census.inertia,
        epochs,
        training.stop_reason,
        training.history,
    )
    return result, training.n_steps, census.counts


def _full_iterations(options: Options) -> Options:
    return replace(options, tol=options.tol or Options().tol, history=False, callback=None)


def _include_rare_rows(data: Data, census: Census, options: Options, random: Random) -> Census:
    """Cluster anew all the rows that batches miss, with a sample that stands for the others."""
    k, weights = len(census.centers), data.training_weights()
    size = min(max(4096, 100 * k), data.rows.n)
    rare = census.rare_rows(size)
    running = np.ones(data.rows.n) if weights is None else weights.copy()
    rare_weights, running[rare] = running[rare], 0
    running.cumsum(out=running)
    drawn = draw_rows(running, size, random) if running[-1] else rare[:0]
    few = data.take(np.concatenate([rare, drawn]))
    few.weights = np.concatenate([rare_weights, np.full(len(drawn), running[-1] / size)])
    del running, weights
    engine = LocalEngine(few, k, options)
    start = _seed(engine, k, options, random)
    after = Census(data, lloyd(engine, start, _full_iterations(options)).centers, options)
    return after if after.inertia < census.inertia else census


def _refined(data: Data, centers: Array, options: Options, random: Random) -> Array:
    engine, options = LocalEngine(data, len(centers), options), _full_iterations(options)
    return refine(engine, lloyd(engine, centers, options), options, random).centers


def first_means(
    data: Data, k: int, options: Options, batching: Batching, random: Random
) -> RunningMeans:
    """Where a stream of batches starts."""
    check_n_clusters(k, data.rows.n)
    start = _start(data, int(k), options, batching, random, 1)
    return RunningMeans(start, np.zeros(len(start)), options, batching)
