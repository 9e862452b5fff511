"""Starting centres, from the same random draws as scikit-learn's."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from ._backend import kernels
from ._engine import LocalEngine
from ._input import read_data, read_start
from ._lloyd import lloyd
from ._options import Options
from ._parallel_seeding import Ask, Part, draw_candidates
from ._progress import steps
from ._types import Array, Doubles, Indices


def start_centers(
    engine: LocalEngine, k: int, options: Options, random: np.random.RandomState
) -> Array:
    """A new array of k centres, as `options.init` asks."""
    data, init = engine.data, options.init
    if isinstance(init, str):
        if init == "k-means||":
            part = Part(data, engine.weights, options)
            return parallel_centers(
                lambda question: [question(part)], k, options, random, data.left_out
            )
        if init == "random":
            chosen = _random_rows(data.rows.n, k, engine.weights, random)
        else:
            chosen = plusplus_rows(engine, k, random, verbose=options.verbose)
        return data.as_centers(chosen)
    if callable(init):
        init = init(data.for_caller(), k, random_state=random)
    return read_start(init, k, data, options)


def parallel_centers(
    ask: Ask, k: int, options: Options, random: np.random.RandomState, left_out: int = 0
) -> Array:
    """k-means||: a few passes draw weighted candidates, and a small fit reduces them to k."""
    candidates, shares = draw_candidates(ask, k, random, options.verbose, left_out)
    if len(candidates) <= k:
        return candidates[np.arange(k) % len(candidates)]
    small = Options(metric=options.metric, p=options.p, n_threads=options.n_threads, max_iter=20)
    data = replace(read_data(candidates, small, shares / shares.max()), left_out=left_out)
    engine = LocalEngine(data, k, small)
    fits = []
    for _ in range(3 if k <= 200 else 1):  # luck matters with few clusters, and is cheap to retry
        engine.restart()
        fits.append(lloyd(engine, start_centers(engine, k, small, random), small))
    return min(fits, key=lambda fit: fit.inertia).centers


def _random_rows(n: int, k: int, weights: Doubles | None, random: np.random.RandomState) -> Indices:
    shares = np.full(n, 1 / n) if weights is None else weights / weights.sum()
    drawn = random.choice(n, size=min(k, int(np.count_nonzero(shares))), replace=False, p=shares)
    return np.resize(drawn.astype(np.intp), k)


def plusplus_rows(
    engine: LocalEngine,
    k: int,
    random: np.random.RandomState,
    trials: int | None = None,
    verbose: int = 0,
) -> Indices:
    """The rows that k-means++ picks, keeping the best of `trials` candidates in each round."""
    trials = trials or 2 + int(math.log(k))
    strategy, weights = engine.strategy, engine.weights
    draws = random.random_sample(1 + (k - 1) * trials)
    if weights is None:
        first = int(draws[0] * engine.data.rows.n)
    else:
        running = weights.cumsum()
        first = int(running.searchsorted(draws[0] * running[-1], side="right"))
        del running
    seeder = kernels.Seeder(strategy.screen, strategy.boxes, strategy.p, weights, trials)
    seeder.start(first)
    chosen = [first] * k  # which stays where the rows have run out
    for place in steps(range(1, k), "Seeding", verbose):
        row = seeder.add(draws[1 + (place - 1) * trials : 1 + place * trials], place == k - 1)
        if row < 0:
            break
        chosen[place] = row
    return np.array(chosen, dtype=np.intp)
