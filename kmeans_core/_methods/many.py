"""Many problems at once. Each is an ordinary fit; the problems, not their rows, share the cores."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import Any

import numpy as np

from .._core.backend import kernels, thread_count, unpin_thread
from .._core.data import Data, read_data
from .._core.reporting import CANCELLED, steps
from .._core.results import Clustering, Clusterings
from .._core.tuning import TUNING
from .._data.arrays import as_array, is_dask, is_ready, is_sparse
from .._data.draws import RandomDraws, Turn, is_seed
from .._data.options import Options, refuse
from .._data.rules import N_CLUSTERS, ParameterError
from .._data.types import Array, Count
from .._data.weights import has_subnormal, is_in_range, read_weights
from .final_pass import warn_of_empty
from .fit import check_n_clusters, count_starts, fit, sample_size
from .optimal import goes_straight_to_optimum, optimal_levels


def fit_many(problems: Any, k: Count, sample_weight: Any, options: Options) -> Clusterings:
    k = N_CLUSTERS.check("n_clusters", k)
    watching = [name for name in ("history", "callback") if getattr(options, name)]
    refuse("kmeans_many", watching, "it watches one fit")
    problems = _read_problems(problems)
    weights = _one_for_each("sample_weight", sample_weight, len(problems))
    if (
        isinstance(problems, np.ndarray)
        and is_ready(problems[0])
        and problems.dtype.kind != "V"
        and options.start != "centers"
        and goes_straight_to_optimum(problems.shape[1], problems.shape[2], options)
        and problems.shape[1] <= TUNING.values_to_level_at_once
    ):
        return _level(problems, k, weights, options)
    tables, each = _read_tables(problems, k, weights, options), _options_for(len(problems), options)
    fits = _fit_all(tables, k, each, options)
    labels = [one.labels for one in fits]
    return Clusterings(
        np.stack([one.centers for one in fits]),
        np.stack(labels) if isinstance(problems, np.ndarray) else labels,
        np.array([one.inertia for one in fits]),
        np.array([one.n_iter for one in fits]),
    )


@contextmanager
def _naming(problem: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError) as error:
        if type(error) in (ValueError, TypeError, ParameterError):
            raise type(error)(f"Problem {problem}: {error}") from error
        error.add_note(f"In problem {problem}.")
        raise


def _entries(given: Any, name: str) -> Array | list[Any]:
    """A list, whose entries may differ in length; or an array of any shape."""
    holds_objects = getattr(given, "ndim", 0) == 1 and getattr(given, "dtype", None) == np.object_
    if isinstance(given, Iterator):  # which may refill one buffer, while we read all in place
        raise ValueError(f"{name} must be an array or a list, not an iterator.")
    if holds_objects or isinstance(given, (Sequence, ValuesView)):
        return list(given)
    return as_array(given, name)


def _read_problems(given: Any) -> Array | list[Any]:
    wanted = "problems must be a 3-D array, or a list of tables"
    is_grouped = hasattr(type(given), "get_group")  # which yields pairs of a name and a frame
    if is_dask(given) or is_sparse(given) or is_grouped or isinstance(given, (str, Mapping)):
        raise ValueError(f"{wanted}. Got a {type(given).__name__}.")
    problems = _entries(given, "problems")
    if isinstance(problems, np.ndarray) and problems.ndim != 3:
        raise ValueError(
            f"{wanted}. Got shape {problems.shape}. If each row of a matrix is a problem of "
            "one column, pass matrix[:, :, None]."
        )
    if not len(problems):
        raise ValueError(f"{wanted}, with at least one problem.")
    return problems


def _one_for_each(name: str, given: Any, count: int) -> Array | list[Any]:
    if given is None:
        return [None] * count
    each = _entries(given, name)
    found = len(each) if getattr(each, "ndim", 1) else f"only one {type(given).__name__}"
    if found != count:
        raise ValueError(f"{name} needs one entry for each of {count} problems. It has {found}.")
    return each


def _read_tables(problems: Any, k: int, weights: Any, options: Options) -> list[Data]:
    tables: list[Data] = []
    for i, (X, sample_weight) in enumerate(zip(problems, weights, strict=True)):
        with _naming(i):
            tables.append(data := read_data(X, options, sample_weight))
            check_n_clusters(k, data.n)
            if data.d != tables[0].d:
                raise ValueError(f"X has {data.d} columns, but problem 0 has {tables[0].d}.")
    return tables


def _options_for(count: int, options: Options) -> list[Options]:
    """`init` may hold centres for each problem."""
    options, init = replace(options, verbose=0), options.init
    is_list = isinstance(init, Sequence) and len(init) and np.ndim(init[0]) == 2
    if options.start == "centers" and (is_list or getattr(init, "ndim", 2) == 3):
        return [replace(options, init=own) for own in _one_for_each("init", init, count)]
    return [options] * count


def _fit_all(tables: list[Data], k: int, each: list[Options], options: Options) -> list[Clustering]:
    def fit_one(i: int, own: Options) -> Clustering:
        with _naming(i):
            return fit(tables[i], k, own)

    def fit_in_turn(i: int, turn: Turn | None) -> Clustering:
        try:
            return fit_one(i, replace(each[i], n_threads=1, random_state=turn or seed))
        finally:
            if turn:
                turn.end()

    seed, threads = options.random_state, thread_count(options.n_threads)
    progress = steps(range(len(tables)), "Problem", options.verbose)
    if not _repays_spreading(tables, k, options, threads):
        return [fit_one(i, each[i]) for i in progress]
    with RandomDraws(seed) as random:
        turns: dict[int, Turn] = {}
        for i, data in enumerate(tables):
            if not is_seed(seed) and (calls := _count_draws(data, k, options)):
                turns[i] = Turn(random, next(reversed(turns.values()), None), calls)
        cancelled = Event()
        pool = ThreadPoolExecutor(threads, initializer=_start_thread, initargs=(cancelled,))
        kernels.begin_handovers()
        try:
            futures = [pool.submit(fit_in_turn, i, turns.get(i)) for i in range(len(tables))]
            return [_result(futures[i], futures[-1]) for i in progress]
        finally:
            kernels.end_handovers()
            cancelled.set()
            pool.shutdown(wait=False, cancel_futures=True)
            for turn in turns.values():  # or one might wait for another that was cancelled
                turn.cancel()
            pool.shutdown()


def _start_thread(cancelled: Event) -> None:
    unpin_thread()
    CANCELLED.set(cancelled)


def _result(future: Future[Clustering], last: Future[Clustering]) -> Clustering:
    """Waking for every fit would take the GIL from the others; never waking would miss Ctrl-C."""
    while not future.done():
        wait((future, last), timeout=0.05)
    return future.result()


def _repays_spreading(tables: list[Data], k: int, options: Options, threads: int) -> bool:
    """A tiny fit mostly holds the GIL, and a large one has work for every thread."""
    if options.start == "function":  # which may not be safe on threads
        return False
    if not is_seed(options.random_state) and _draws_to_the_end(options):
        return False
    work = [_work(data, k, options) for data in tables]
    return (
        threads > 1
        and sum(work) >= TUNING.spread_from_work * len(work)
        and max(work) <= min(TUNING.spread_up_to_work, sum(work) / threads)
    )


def _work(data: Data, k: int, options: Options) -> float:
    """After a fit of a sample, all the rows get labels. Ctrl-C cannot end that on a thread."""
    sample = sample_size(data.n, k, options)
    rows = data.n if sample is None else max(sample, data.n / TUNING.passes_in_a_fit)
    return rows * (data.rows.stored_per_row + 8) * (k + 8)


def _draws_to_the_end(options: Options) -> bool:
    return bool(
        options.refine or options.algorithm == "hierarchical" or options.start == "k-means||"
    )


def _count_draws(data: Data, k: int, options: Options) -> int:
    """The most calls that a fit makes to its RandomState: for a sample, and for each start."""
    starts = 0 if options.start == "centers" else count_starts(options)
    return starts + (sample_size(data.n, k, options) is not None)


def _level(problems: Array, k: int, weights: Any, options: Options) -> Clusterings:
    """Problems of one column, whose whole fit is one kernel."""
    count, n, _ = problems.shape
    with _naming(0):
        check_n_clusters(k, n)
        dtype = read_data(problems[0], options).dtype
    centers, labels = np.empty((count, k, 1), dtype), np.empty((count, n), np.int32)
    found = Clusterings(centers, labels, np.empty(count), np.zeros(count, int))
    team = kernels.Team(min(thread_count(options.n_threads), count))
    step = team.threads * max(1, TUNING.values_to_level_at_once // n)
    for first in steps(range(0, count, step), "Block", options.verbose):
        block = slice(first, first + step)
        out = centers[block, :, 0], labels[block], found.inertia[block]
        distinct = optimal_levels(problems[block, :, 0], _stack(weights, block, n), team, out)
        for i in (first + np.flatnonzero(distinct == 0)).tolist():
            with _naming(i):
                one = fit(read_data(problems[i], options, weights[i]), k, options)
            centers[i], labels[i] = one.centers, one.labels
            found.inertia[i], found.n_iter[i] = one.inertia, one.n_iter
        if options.empty == "relocate":
            for used in np.unique(distinct[(distinct > 0) & (distinct < k)]).tolist():
                warn_of_empty(k, k - used)
    return found


def _stack(weights: Any, block: slice, n: int) -> Array | None:
    """The checked weights of some problems. Weights of 1 give the bits of none."""
    given = weights[block]
    if is_ready(given) and given.dtype.kind != "V" and given.shape[1] == n:
        heaviest = given.max(axis=1).astype(np.float64)
        if given.min() >= 0 and is_in_range(heaviest).all() and not has_subnormal(given):
            return np.ascontiguousarray(given, np.float64)
    elif all(own is None for own in given):
        return None
    stacked = np.empty((len(given), n))
    for i, own in enumerate(given):
        with _naming(block.start + i):
            stacked[i] = 1 if own is None else read_weights(own, n)
    return stacked
