"""A whole fit: sample, restarts, the loop, and the warning for clusters left empty."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from .._core.data import Data
from .._core.engine import Engine, LocalEngine
from .._core.lloyd import lloyd
from .._core.predict import label_rows
from .._core.reporting import warn
from .._core.results import Clustering, Iteration
from .._data.centers import read_fixed
from .._data.draws import Random, RandomDraws, draw_ranks
from .._data.options import Options, refuse
from .._data.rules import N_CLUSTERS, ParameterError
from .._data.types import Array, Count
from .final_pass import warn_of_empty
from .hierarchical import descend, suits_short_lists, with_exact_labels
from .limits import engine_for
from .optimal import goes_straight_to_optimum, optimal_fit
from .refine import refine
from .seeding import LocalSeeds, start_centers
from .used_columns import narrow


def check_n_clusters(k: Count, n: int) -> None:
    N_CLUSTERS.check("n_clusters", k)
    if n < k:
        raise ValueError(f"n_samples={n} should be >= n_clusters={k}.")


def count_starts(options: Options, auto: int = 10) -> int:
    if options.n_init == "auto":
        return auto if options.start in ("random", "function") else 1
    if options.n_init == 1 or options.start != "centers":
        return int(options.n_init)
    warn(
        "Explicit initial center position passed: performing only one init instead of "
        f"n_init={options.n_init}.",
        RuntimeWarning,
    )
    return 1


def fit(data: Data, k: Count, options: Options) -> Clustering:
    check_n_clusters(k, data.n)
    k = int(k)
    if options.fixed is not None:
        options = replace(options, fixed=read_fixed(options.fixed, k, data, data.metric))
    if options.algorithm == "hierarchical":
        refuse("algorithm='hierarchical'", ["Sparse X"] * data.rows.sparse, "it needs dense rows")
    with data.explaining():
        if goes_straight_to_optimum(data.n, data.d, options) and (
            found := optimal_fit(data, k, options)
        ):
            warn_if_empty(*found, options)
            return found[0]
        narrowed = narrow(data, options) if data.rows.sparse else None
        if narrowed is None:
            return _fit_rows(data, k, options)
        return narrowed.widen(_fit_rows(narrowed.data, k, narrowed.options(options)))


def _fit_rows(data: Data, k: int, options: Options) -> Clustering:
    with RandomDraws(options.random_state) as random:
        sample = draw_sample(data, k, options, random) if options.max_samples else data
        if options.algorithm == "hierarchical" and suits_short_lists(sample, k):
            return with_exact_labels(data, _best_descent(sample, k, options, random), options)
        engine = engine_for(sample, k, options)
        start = partial(start_centers, LocalSeeds(engine), k, options, random)
        plain, n_empty = best_of_starts(engine, k, options, start, _same_groups)
        result = plain
        if options.refine and plain.stop_reason != "callback":
            result = refine(engine, plain, options, random)
        del engine, start
    if sample is not data:
        if is_short_of_rows(plain, n_empty, options):
            return go_on_with_all_rows(engine_for(data, k, options), plain, options)
        # A gain on the sample can be a loss on all the rows.
        fits = [plain] if result.n_iter == plain.n_iter else [plain, result]
        result = min((_for_all_rows(data, fit, options) for fit in fits), key=lambda f: f.inertia)
    warn_if_empty(plain, n_empty, options)
    return result


def _best_descent(data: Data, k: int, options: Options, random: Random) -> Clustering:
    best = None
    for _ in range(count_starts(options)):
        start = None
        if options.start != "k-means++":
            start = start_centers(LocalSeeds(LocalEngine(data, k, options)), k, options, random)
        found = descend(data, k, start, options, random)
        best = found if best is None or found.inertia < best.inertia else best
        if found.stop_reason == "callback":
            return replace(best, stop_reason="callback")
    assert best is not None
    return best


def _for_all_rows(data: Data, of_sample: Clustering, options: Options) -> Clustering:
    assignment = label_rows(data, of_sample.centers, options)
    reason = "labels" if of_sample.stop_reason == "optimal" else of_sample.stop_reason
    return replace(
        of_sample, labels=assignment.labels, inertia=assignment.inertia(), stop_reason=reason
    )


def is_short_of_rows(result: Clustering, n_empty: int, options: Options) -> bool:
    """Whether a fit left clusters empty because it had too few distinct rows."""
    early = result.stop_reason == "callback" or (
        result.inertia and result.stop_reason == "max_iter"
    )
    return bool(n_empty) and options.empty == "relocate" and not early


def go_on_with_all_rows(engine: Engine, of_sample: Clustering, options: Options) -> Clustering:
    """Where a sample has too few distinct rows, the other rows fill the empty clusters."""
    done, watch = of_sample.n_iter, options.callback

    def counted_on(state: Iteration) -> Iteration:
        return state._replace(iteration=done + state.iteration)

    # It takes an iteration to fill a cluster, even if the sample has used them all.
    rest = replace(
        options,
        max_iter=max(1, options.max_iter - done),
        callback=watch and (lambda state: state.iteration and watch(counted_on(state))),
    )
    result = lloyd(engine, of_sample.centers.copy(), rest)
    warn_if_empty(result, engine.n_empty, options)
    history = result.history and (*(of_sample.history or ()), *map(counted_on, result.history[1:]))
    return replace(result, n_iter=done + result.n_iter, history=history)


def draw_sample(data: Data, k: int, options: Options, random: Random) -> Data:
    size = sample_size(data.n, k, options)
    if size is None:
        return data
    weights = data.training_weights()
    usable = data.n if weights is None else int(np.count_nonzero(weights))
    if size >= usable:
        return data
    ranks = draw_ranks(usable, size, random)
    return data.take(ranks if weights is None else np.flatnonzero(weights)[ranks])


def sample_size(n: int, k: int, options: Options) -> int | None:
    """How many of n rows to train on, or None for all."""
    size = options.max_samples
    if size is not None and size < k:
        raise ParameterError(f"max_samples={size} should be >= n_clusters={k}.")
    return None if size is None or size >= n else size


def best_of_starts(
    engine: Engine,
    k: int,
    options: Options,
    start: Callable[[], Array],
    same_groups: Callable[[Clustering, Clustering], bool],
) -> tuple[Clustering, int]:
    """The best fit, and how many of its clusters are empty."""
    best, n_empty = None, 0
    for _ in range(count_starts(options)):
        engine.restart()
        result = lloyd(engine, start(), options)
        if best is None or (result.inertia < best.inertia and not same_groups(result, best)):
            best, n_empty = result, engine.n_empty
        if result.stop_reason == "callback":
            best = replace(best, stop_reason="callback")
            break
        del result  # or its labels would stay through the next start
    assert best is not None
    return best, n_empty


def warn_if_empty(result: Clustering, n_empty: int, options: Options) -> None:
    if n_empty and options.empty == "relocate":
        early = result.inertia and result.stop_reason in ("max_iter", "callback")
        cause = f"The fit stopped early ({result.stop_reason})." if early else ""
        if options.limits and not cause:
            cause = f"X has too few distinct rows, or {options.limits[0]} leaves them none."
        warn_of_empty(len(result.centers), n_empty, cause)


def _same_groups(result: Clustering, other: Clustering) -> bool:
    """Whether the labels differ only in name, where scikit-learn keeps the earlier start."""
    labels, others = result.labels, other.labels
    renamed = np.empty(len(result.centers), dtype=np.int32)
    for stop in (4096, None):  # the first rows nearly always settle it
        renamed[labels[:stop]] = others[:stop]
        if not np.array_equal(renamed[labels[:stop]], others[:stop]):
            return False
    return True
