"""What large rows gain from more threads: measured on this machine's, and modelled for more.

Run `python -m bench.scaling`; it prints Markdown tables.
"""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from math import log2
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

from bench import data, reference
from bench.data import Array, Row
from bench.engine import lloyd
from bench.tables import Lines, print_tables
from bench.timing import seconds

ROWS = [
    Row("pixels", data.patches(4_000_000, 1), "float32", 64),
    Row("2 columns", data.blobs(2_000_000, 2, 300, spread=20), "float64", 1000),
    Row("blobs", data.blobs(4_000_000, 10, 8), "float64", 8),
    Row("noise", data.noise(400_000, 32), "float32", 256),
    Row("patches", data.patches(200_000, 8), "float32", 1024),
    Row("large patches", data.patches(100_000, 16), "float32", 16),
]
TASKS = ["lloyd", "seed", "predict"]
FORK_SECONDS = 1e-6  # assumed for each job, and each doubling of the team

Call = Callable[..., Any]


def calls() -> Iterator[tuple[str, list[Call]]]:
    from kmeans_core import assign, kmeans_plusplus

    for row in ROWS:
        X = row.load(Path())
        yield (
            f"{row.name}, {len(X):,} x {X.shape[1]}, k={row.k:,}",
            [
                lloyd(X, row.k),
                partial(kmeans_plusplus, X, row.k, random_state=0),
                partial(assign, X, reference.trained_centers(X, row.k)),
            ],
        )


def measured(_: Path) -> Lines:
    from threadpoolctl import threadpool_limits

    from kmeans_core import info

    def gain(call: Call) -> str:
        with threadpool_limits(1):
            alone = seconds(call, 0.5)
        return f"{alone / seconds(call, 0.5):.1f}x"

    yield [f"{info()['threads']} threads over one", *TASKS]
    for name, of_row in calls():
        yield [name, *map(gain, of_row)]


class Trace(NamedTuple):
    teams: list[int]  # by job
    pieces: list[Array]  # their seconds, by job
    # The serial seconds around the jobs. The ends hold two clocks' offset, which their sum lacks.
    gaps: Array


def traced(call: Call, cores: int) -> Trace:
    """The call as it is cut up for so many cores. Each time is the least of three runs."""
    from kmeans_core._core import prepared
    from kmeans_core._core.backend import kernels

    runs = []
    for _ in range(3):
        jobs: list[tuple[int, Array]] = []
        with patch.object(prepared, "thread_count", return_value=cores):
            kernels.trace_jobs(jobs)
            start = perf_counter()
            call()
            clock = np.concatenate([[start], *(each for _, each in jobs), [perf_counter()]])
            kernels.trace_jobs(None)
        runs.append(np.diff(clock))
    spans = np.split(np.min(runs, axis=0), np.cumsum([len(each) for _, each in jobs]))
    gaps = np.array([span[0] for span in spans])
    return Trace([team for team, _ in jobs], [span[1:] for span in spans[:-1]], gaps)


def finish_time(pieces: Array, team: int) -> float:
    """As Team.run_share: each thread works through its share, and then helps with the others'."""
    shares = [deque(share.tolist()) for share in np.array_split(pieces, team)]
    threads = [(0.0, thread, thread) for thread in range(team)]
    for _ in pieces:
        time, thread, share = threads[0]
        while not shares[share]:
            share = (share + 1) % team
        heapq.heapreplace(threads, (time + shares[share].popleft(), thread, share))
    return max(threads)[0]


def modelled_gain(call: Call, cores: int) -> float:
    """The model knows nothing of caches, or of the memory bandwidth that cores share."""
    teams, pieces, gaps = traced(call, cores)
    forks = sum(team > 1 for team in teams) * FORK_SECONDS * log2(cores)
    parallel = gaps.sum() + forks + sum(map(finish_time, pieces, teams))
    return float((gaps.sum() + sum(map(np.sum, pieces))) / parallel)


def modelled(_: Path) -> Lines:
    def gains(call: Call) -> str:
        return " / ".join(f"{modelled_gain(call, cores):.1f}" for cores in (2, 16, 64))

    yield ["a model of 2 / 16 / 64 cores over one", *TASKS]
    for name, of_row in calls():
        yield [name, *map(gains, of_row)]


if __name__ == "__main__":
    print_tables(__doc__, measured, modelled)
