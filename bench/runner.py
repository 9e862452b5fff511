"""Runs tasks on rows for every contestant."""

import os
import platform
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_info

from bench import reference
from bench.contestants import OURS, Contestant, SitsOut
from bench.data import Array, Row
from bench.results import Results, fastest_peer
from bench.timing import Host, Measurement, best_time

# The centres that each task is given. Of them, seed and fit use only the count.
TASKS: dict[str, Callable[[Array, int], Array]] = {
    "lloyd": reference.random_rows,
    "seed": reference.random_rows,
    "fit": reference.random_rows,
    "predict": reference.trained_centers,
}

Hosts = dict[type[Contestant], Host]


def describe_machine(threads: int) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return (
        f"{next(names, platform.processor())} ({platform.machine()}), "
        f"{threads} threads on {os.cpu_count()} CPUs, {platform.system()}, "
        f"Python {platform.python_version()}, NumPy {np.__version__}"
    )


def _introduce(contestant: type[Contestant]) -> str:
    """Its version, and the kernels of any BLAS it ships: an old one may not know the CPU."""
    numpy_pools = threadpool_info()
    version = contestant().version()
    blas = [p for p in threadpool_info() if p not in numpy_pools and p.get("architecture")]
    return "; ".join([version, *(f"BLAS {p['version']} for {p['architecture']}" for p in blas)])


@contextmanager
def start(contestants: Sequence[type[Contestant]], setup: dict[str, str]) -> Iterator[Hosts]:
    """Start a process for each contestant that is installed, and note its version in `setup`."""
    hosts = {contestant: Host() for contestant in contestants}
    present = {}
    try:
        for contestant, host in hosts.items():
            try:
                setup[contestant.name] = host.run(_introduce, contestant)
                present[contestant] = host
            except ImportError as error:
                print(f"{contestant.name} sits out: it is not installed ({error})")
                setup.setdefault(contestant.name, "not installed")
        yield present
    finally:
        for host in hosts.values():
            host.shutdown()


def _job(
    contestant: type[Contestant], task: str, data: Path, centers: Array, rival: float
) -> Measurement:
    warnings.simplefilter("ignore")  # Such as those about duplicate centres, once per repeat.
    prepare = getattr(contestant(), task)
    X = np.load(data)
    try:
        # A small call first, so that loading code counts as neither time nor memory.
        prepare(X[:256], centers[:3].copy())()
        call = prepare(X, centers)
    except SitsOut as reason:
        return Measurement(note=str(reason))
    measurement, answer = best_time(call, rival)
    inertia = reference.inertia(X, answer.centers, answer.labels)
    return replace(measurement, inertia=inertia, n_iter=answer.n_iter)


def run_row(
    row: Row, folder: Path, tasks: Sequence[str], hosts: Hosts, results: Results, resume: bool
) -> Iterator[str]:
    """Fill the row's cells in `results`, and yield each task when its cell is done."""
    try:
        X = row.load(folder)
    except (FileNotFoundError, ImportError) as error:
        print(f"{row.name} is skipped: its data is absent ({error})")
        return
    results.rows[row.name] = f"{len(X):,} x {X.shape[1]} {row.dtype}, k={row.k:,}"
    with TemporaryDirectory() as scratch:
        data = Path(scratch, "X.npy")
        np.save(data, X)
        # All are made first, so that this process's BLAS threads are at rest during the timing.
        starts = {task: TASKS[task](X, row.k) for task in tasks}
        for task, centers in starts.items():
            cell = results.cell(task, row.name)
            if not resume:
                for contestant in hosts:
                    cell.pop(contestant.name, None)
            for contestant, host in hosts.items():
                if task in contestant.tasks and contestant.name not in cell:
                    peer = fastest_peer(cell)
                    rival = peer[0] if peer and contestant.name != OURS else inf
                    job = partial(_job, contestant, task, data, centers)
                    cell[contestant.name] = host.measure(job, rival)
            yield task
