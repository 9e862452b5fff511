"""Starting centres, from the same random draws as scikit-learn's."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from .._core.data import read_data
from .._core.engine import LocalEngine
from .._core.lloyd import lloyd
from .._core.reporting import steps
from .._data.centers import Shape, copy_centers, read_start
from .._data.draws import Random
from .._data.metrics import metric_of
from .._data.options import Options
from .._data.types import Array, Indices
from .limits import engine_for
from .parallel_seeding import Ask, Part, draw_candidates


class Seeds(Protocol):
    """Rows to start from, here or on workers."""

    @property
    def shape(self) -> Shape: ...
    def for_caller(self) -> Any: ...
    def random(self, k: int, random: Random) -> Array: ...
    def plusplus(self, k: int, options: Options, random: Random) -> Array: ...
    def parallel(self, k: int, options: Options, random: Random) -> Array: ...


def start_centers(seeds: Seeds, k: int, options: Options, random: Random) -> Array:
    """A new array of k centres, as `options.init` asks. `options.fixed` is an array, or None."""
    init: Any = options.init
    fixed: Any = options.fixed
    free = k if fixed is None else k - len(fixed)
    if not free and options.start != "centers":
        return np.array(fixed)
    match options.start:
        case "random":
            return _after(fixed, seeds.random(free, random))
        case "k-means++":
            return seeds.plusplus(k, options, random)
        case "k-means||":
            return seeds.parallel(k, options, random)
        case "function":
            init = init(seeds.for_caller(), free, random_state=random)
    metric = metric_of(options.metric, options.p)
    if fixed is None:
        return read_start(init, k, seeds.shape, metric)
    centers = copy_centers(init, seeds.shape, metric, "init")
    if len(centers) == k and np.array_equal(centers[: len(fixed)], fixed):
        return centers
    if len(centers) != free:
        raise ValueError(
            f"With fixed, init must hold the other {free} centres, or all {k} with the fixed ones "
            f"first. It has {len(centers)}."
        )
    return _after(fixed, centers)


def _after(fixed: Array | None, centers: Array) -> Array:
    return centers if fixed is None else np.concatenate((fixed, centers))


@dataclass
class LocalSeeds:
    engine: LocalEngine
    trials: int | None = None

    @property
    def shape(self) -> Shape:
        return self.engine.data

    def for_caller(self) -> Any:
        return self.engine.data.for_caller()

    def random(self, k: int, random: Random) -> Array:
        n, weights = self.engine.data.n, self.engine.weights
        shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
        size = min(k, int(np.count_nonzero(shares)))
        drawn = random.choice(n, size=size, replace=False, p=shares)
        return self.engine.data.as_centers(np.resize(drawn.astype(np.intp), k))

    def plusplus(self, k: int, options: Options, random: Random) -> Array:
        fixed: Any = options.fixed
        chosen = plusplus_rows(self.engine, k, random, self.trials, options.verbose, fixed)
        return _after(fixed, self.engine.data.as_centers(chosen))

    def parallel(self, k: int, options: Options, random: Random) -> Array:
        data = self.engine.data
        part = Part(data, self.engine.weights, options)
        return parallel_centers(lambda ask: [ask(part)], k, options, random, data.left_out)


def parallel_centers(
    ask: Ask, k: int, options: Options, random: Random, left_out: int = 0
) -> Array:
    """k-means||: a few passes draw weighted candidates, and a small fit reduces them to k."""
    fixed: Any = options.fixed
    candidates, shares = draw_candidates(ask, k, random, options.verbose, left_out, fixed)
    if len(candidates) <= k:
        return candidates[np.arange(k) % len(candidates)]
    small = Options(
        metric=options.metric, p=options.p, n_threads=options.n_threads, max_iter=20, fixed=fixed
    )
    data = replace(read_data(candidates, small, shares / shares.max()), left_out=left_out)
    engine = engine_for(data, k, small)
    fits = []
    for _ in range(3 if k <= 200 else 1):  # luck matters with few clusters, and is cheap to retry
        engine.restart()
        fits.append(lloyd(engine, start_centers(LocalSeeds(engine), k, small, random), small))
    return min(fits, key=lambda fit: fit.inertia).centers


def plusplus_rows(
    engine: LocalEngine,
    k: int,
    random: Random,
    trials: int | None = None,
    verbose: int = 0,
    fixed: Array | None = None,
) -> Indices:
    """The rows that k-means++ picks, keeping the best of `trials` candidates in each round.

    With `fixed`, only the rows that make up k centres with those.
    """
    trials = trials or 2 + int(math.log(k))
    weights = engine.weights
    draws = random.random_sample(1 + (k - 1) * trials)
    if weights is None:
        first = int(draws[0] * engine.data.n)
    else:
        running = weights.cumsum()
        first = int(running.searchsorted(draws[0] * running[-1], side="right"))
        del running
    seeder, n_fixed = engine.seeder(trials), 0 if fixed is None else len(fixed)
    if fixed is None:
        seeder.start(first)
    else:
        seeder.start_at(fixed)
    chosen = [first] * k  # which stays where the rows have run out
    for place in steps(range(n_fixed or 1, k), "Seeding", verbose):
        row = seeder.add(draws[1 + (place - 1) * trials : 1 + place * trials], place == k - 1)
        if row < 0:
            break
        chosen[place] = row
    return np.array(chosen[n_fixed:], dtype=np.intp)
