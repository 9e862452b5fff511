"""Which build of the kernels runs, and on how many threads."""

import math
import os
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .tuning import TUNING

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__))

try:
    _machine = import_module(".._machine", __package__)
except ModuleNotFoundError as error:
    raise ImportError(
        f"kmeans_core was imported from {PACKAGE_FOLDER}, which has no compiled "
        "kernels. In a checkout, that folder hides the installed package: start Python in "
        "another folder or with -P, and run the tests as `pytest`, not `python -m pytest`."
    ) from error

AVAILABLE: tuple[str, ...] = _machine.instruction_sets()
INSTRUCTION_SET = os.environ.get("KMEANS_CORE_ISA") or AVAILABLE[-1]
if INSTRUCTION_SET not in AVAILABLE:
    raise ImportError(
        f"KMEANS_CORE_ISA is {INSTRUCTION_SET!r}, but this CPU runs only: {', '.join(AVAILABLE)}"
    )

if TYPE_CHECKING:
    from . import kernels
else:
    kernels = import_module(f".._kernels_{INSTRUCTION_SET}", __package__)
kernels.tune(vars(TUNING))

__all__ = ["PACKAGE_FOLDER", "build_info", "kernels", "thread_count", "unpin_thread"]

if _machine.openmp_runtime() == "libomp":
    # Wheels each carry a copy of libomp, and by default the second to start ends the process.
    # That may be another library's, so the setting has to stay. scikit-learn does the same.
    os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "True")

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_machine.before_fork, after_in_child=_machine.after_fork_in_child)


def _words(path: str) -> list[str]:
    try:
        with open(path) as file:
            return file.read().split()
    except OSError:
        return []


@cache
def cpu_quota(root: str = "/") -> float:
    """The CPUs that this process's cgroup and its ancestors allow, in cgroup v1 or v2."""
    quota = math.inf
    for entry in _words(f"{root}proc/self/cgroup"):
        controllers, _, group = entry.partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount, parts = "cpu" if controllers else "", group.split("/")
        for depth in range(1, len(parts) + 1):
            folder = f"{root}sys/fs/cgroup/{mount}{'/'.join(parts[:depth])}/"
            limit = _words(folder + "cpu.max") or [
                *_words(folder + "cpu.cfs_quota_us"),
                *_words(folder + "cpu.cfs_period_us"),
            ]
            if len(limit) == 2 and limit[0].isdigit():
                quota = min(quota, math.ceil(int(limit[0]) / int(limit[1])))
    return quota


_openmp_places = cache(_machine.openmp_places)


def _usable_cpus() -> int:
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    cpus, places = os.sched_getaffinity(0), _openmp_places()
    if cpus not in places:
        return len(cpus)
    # Under OMP_PROC_BIND or the like, the runtime has pinned this thread to one of its places.
    # Its team gets them all. Those from GOMP_CPU_AFFINITY may exceed the process's affinity.
    return min(len(cpus.union(*places)), int(_machine.openmp_cpus()))


def unpin_thread() -> None:
    """A new thread inherits the one place that OpenMP has pinned its parent to. Give it all."""
    if hasattr(os, "sched_getaffinity") and os.sched_getaffinity(0) in (places := _openmp_places()):
        os.sched_setaffinity(0, set[int]().union(*places))


def thread_count(n_threads: int | None = None) -> int:
    """`n_threads`, or what affinity, the CPU quota, OMP_NUM_THREADS and threadpoolctl allow."""
    if n_threads is not None:
        return int(n_threads) if _machine.openmp_runtime() else 1
    return int(min(_machine.openmp_threads(), _usable_cpus(), cpu_quota()))


def build_info() -> dict[str, Any]:
    """The version, the instruction set in use and those available, OpenMP and the threads."""
    return {
        "version": _machine.version(),
        "instruction_set": INSTRUCTION_SET,
        "available_instruction_sets": list(AVAILABLE),
        "openmp": _machine.openmp_runtime(),
        "threads": thread_count(),
    }
