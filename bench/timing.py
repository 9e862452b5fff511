"""Timing a call, and running jobs in fresh processes. Nothing here knows about k-means."""

import multiprocessing
import os
import resource
import signal
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any, TypeVar

from bench import CHECKOUT

T = TypeVar("T")

DATA = CHECKOUT.parent / "shared" / "data"  # the default of --data
BUDGET = 0.4  # Seconds that are filled with repeats.
CONTENDER_BUDGET = 2.0  # Seconds within which a possible winner gets at least three runs.
SHORTEST_LIMIT = 2.0
LONGEST_LIMIT = 120.0


@dataclass
class Measurement:
    """A time, or with `cut_off` a lower bound on it, or only a `note` that says why none."""

    seconds: float | None = None
    cut_off: bool = False
    runs: int = 0
    peak_bytes: int | None = None
    inertia: float | None = None
    n_iter: int | None = None
    note: str = ""


def time_limit(rival: float) -> float:
    """Well past the time to beat, so that a cut-off never changes who is the fastest."""
    return min(max(1.5 * rival, SHORTEST_LIMIT), LONGEST_LIMIT)


def _peak_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def best_time(call: Callable[[], T], rival: float = inf) -> tuple[Measurement, T]:
    """The best of several runs, and the first run's result and growth of peak memory.

    For a job of `Host.measure`: the process is killed if the first run passes `time_limit(rival)`.
    """
    before = _peak_bytes()
    signal.setitimer(signal.ITIMER_REAL, time_limit(rival))  # Unhandled, so it stops native code.
    start = perf_counter()
    result = call()
    best = spent = perf_counter() - start
    signal.setitimer(signal.ITIMER_REAL, 0)
    peak, runs = _peak_bytes() - before, 1
    while spent < BUDGET or (runs < 3 and best < 2 * rival and spent < CONTENDER_BUDGET):
        start = perf_counter()
        call()
        time = perf_counter() - start
        best, spent, runs = min(best, time), spent + time, runs + 1
    return Measurement(best, runs=runs, peak_bytes=peak), result


def timed(call: Callable[[], T], budget: float = 0.2, runs: int = 2) -> tuple[float, T]:
    """The best of the runs that fill the budget, at least so many; and the last one's result."""
    best, spent = inf, 0.0
    while True:
        start = perf_counter()
        result = call()
        time = perf_counter() - start
        best, spent, runs = min(best, time), spent + time, runs - 1
        if runs <= 0 and spent >= budget:
            return best, result
        del result  # or the next run would find no freed memory


def seconds(call: Callable[[], object], budget: float = 0.2, runs: int = 2) -> float:
    return timed(call, budget, runs)[0]


def in_turns(*calls: Callable[[], object], budget: float = 0.3) -> list[float]:
    """The best time of each, from at least two rounds, so that all meet the same noise."""
    rounds: list[list[float]] = []
    while len(rounds) < 2 or sum(map(sum, rounds)) < budget:
        rounds.append([seconds(call, 0, 1) for call in calls])
    return [min(times) for times in zip(*rounds, strict=True)]


def prepare_environment(threads: int) -> None:
    """Set what every process started from now on inherits."""
    for name in [name for name in os.environ if name.startswith("OPENBLAS_")]:
        del os.environ[name]
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(threads)
    if sys.platform == "linux":  # intelex's thread pool reads only the affinity.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])


def _measure_in_fork(job: Callable[[float], Measurement], rival: float) -> Measurement:
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=lambda: sender.send(job(rival)))
    child.start()
    child.join()  # A measurement is far smaller than the pipe's buffer.
    if child.exitcode == -signal.SIGALRM:
        return Measurement(time_limit(rival), cut_off=True)
    if child.exitcode != 0:
        return Measurement(note=f"it failed with exit code {child.exitcode}")
    measurement: Measurement = receiver.recv()
    return measurement


class Host(ProcessPoolExecutor):
    """One contestant's process. It imports the library once, and forks for each measurement."""

    def __init__(self) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))

    def run(self, function: Callable[..., T], *args: Any) -> T:
        """For imports only: thread pools that are started here would not survive a fork."""
        return self.submit(function, *args).result()

    def measure(self, job: Callable[[float], Measurement], rival: float = inf) -> Measurement:
        """Run `job(rival)`, which must pickle, in a fresh process that may crash or be cut off."""
        return self.run(_measure_in_fork, job, rival)
