"""From the shape of a job to the way it is done. No choice here changes a result."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, Literal, NamedTuple

from .backend import kernels
from .data import Data
from .tuning import TUNING

ScreenName = Literal["none", "sparse", "int8", "int16", "float32", "float64"]
SearchName = Literal["direct", "flat", "bounds", "boxes"]

PRECISIONS: dict[ScreenName, kernels.Precision] = {
    "int8": kernels.Precision.INT8_CODES,
    "int16": kernels.Precision.INT16_CODES,
    "float32": kernels.Precision.FLOAT_CODES,
    "float64": kernels.Precision.DOUBLE_CODES,
}
_TILE = kernels.CONSTANTS["tile"]
_NARROWEST_PROJECTED = kernels.CONSTANTS["narrowest_projected"]
_FEWEST_AXES = kernels.CONSTANTS["fewest_axes"]

# The promise: the size of X and 64 bytes a row; for a memory map, 48 bytes a row and a fixed sum.
_EXTRA_BYTES, _ON_DISK_BYTES_PER_ROW, _ON_DISK_BYTES = 64, 48, 128 * 2**20
# Of a row's allowance, these go to its label, the best start's label, its weight, and the distance
# that refills a cluster.
_BOOKKEEPING_BYTES = 28
_BOX_BYTES = 48  # while boxes are built, which is before any bookkeeping
_BOUND_BYTES = 4


class Job(NamedTuple):
    n: int
    d: int
    k: int
    p: float = 2
    one_pass: bool = False
    are_bytes: bool = False
    stored_per_row: int | None = None  # for sparse rows: the mean,
    longest_row: int = 0  # and the most


class InstructionSet(NamedTuple):
    byte_dot: bool  # it multiplies and adds bytes in one step


class Plan(NamedTuple):
    """How the nearest centres are found."""

    screen: ScreenName  # to start with; it moves to a finer precision if it must
    search: SearchName
    groups: int  # the lower bounds of a row
    code_bytes: int  # the most that a row's code may keep between passes
    most_threads: int  # that the job has work for
    most_axes: int = 0  # of a projection, which is used if a sample shows that it pays


THIS_BUILD = InstructionSet(bool(kernels.CONSTANTS["byte_dot"]))


def plan_for(data: Data, k: int, one_pass: bool = False) -> Plan:
    rows = data.rows
    stored = rows.stored_per_row if rows.sparse else None
    job = rows.n, rows.d, k, data.metric.p, one_pass, rows.are_bytes, stored, rows.longest_row
    return _remembered_plan(job, _allowance(data))


@lru_cache(maxsize=256)
def _remembered_plan(job: tuple[Any, ...], allowance: int) -> Plan:
    return make_plan(Job(*job), allowance, THIS_BUILD)


def _allowance(data: Data) -> int:
    """The bytes that each row may take."""
    rows = data.rows
    # A unit row's factor, a sample's index and the values behind a median need a place too.
    extra = 16 * (rows.unit + (rows.stored_indices is not None) + (not data.metric.has_means))
    if data.on_disk:
        return _ON_DISK_BYTES_PER_ROW + _ON_DISK_BYTES // rows.n - extra
    return int(rows.stored_per_row * data.source.dtype.itemsize) + _EXTRA_BYTES - extra


def make_plan(job: Job, allowance: int, build: InstructionSet) -> Plan:
    """A pure function of the job, the bytes that a row may take, and the instruction set."""
    threads = threads_for(job.n, job.stored_per_row or job.d, job.k)
    if _wants_boxes(job) and allowance >= _BOX_BYTES:
        return Plan("float32", "boxes", 0, 0, threads)
    screen = _screen(job, build)
    axes = _most_axes(job, screen)
    if job.one_pass:
        search: SearchName = "direct" if is_few(job.n, job.d, job.k) else "flat"
        return Plan(screen, search, 0, 0, threads, axes)
    room = max(0, allowance - _BOOKKEEPING_BYTES)
    groups = _groups(job, room)
    return Plan(screen, "bounds", groups, max(0, room - _BOUND_BYTES * (1 + groups)), threads, axes)


def threads_for(n: int, values_per_row: int, k: int) -> int:
    return min(n * (values_per_row + 8) * (k + 8) // TUNING.work_per_thread, n // _TILE) or 1


def is_few(n: int, d: int, k: int) -> bool:
    """Whether one pass is too short to repay a screen."""
    return (n - TUNING.direct_rows) * k * (d + 24) < TUNING.direct_work


def _wants_boxes(job: Job) -> bool:
    least = TUNING.boxes_from_clusters_in_one_pass if job.one_pass else TUNING.boxes_from_clusters
    return (
        job.stored_per_row is None
        and job.n >= TUNING.boxes_from_rows
        and job.k >= least
        and kernels.takes_boxes(job.n, job.d, job.p)
    )


def _screen(job: Job, build: InstructionSet) -> ScreenName:
    n, d, k, t = job.n, job.d, job.k, TUNING
    if job.stored_per_row is not None:
        return "sparse" if kernels.takes_sparse_screen(job.longest_row) else "none"
    precisions = kernels.usable_precisions(d, job.p, build.byte_dot)
    usable = [name for name, precision in PRECISIONS.items() if precision in precisions]
    if not usable or n < t.screen_from_rows or (n < _TILE and d > t.widest_for_part_of_a_tile):
        return "none"
    if d <= t.float_up_to_columns or (
        job.one_pass and d * k <= t.float_up_to_values_in_one_pass and not job.are_bytes
    ):
        return "float32"
    is_mostly_reading = job.one_pass and d >= t.int8_in_one_pass_always_from_columns
    repays_int8 = (
        d >= (t.int8_from_columns_in_one_pass if job.one_pass else t.int8_from_columns)
        and n >= t.int8_from_rows
        and (k >= t.int8_from_clusters or is_mostly_reading or job.are_bytes)
    )
    return usable[usable[0] == "int8" and not repays_int8]


def _most_axes(job: Job, screen: ScreenName) -> int:
    """A power of two, or 0."""
    is_large = job.n >= TUNING.project_from_rows and job.d >= _NARROWEST_PROJECTED
    if not (is_large and screen in ("int8", "int16")):
        return 0
    if job.k * kernels.code_bytes(job.d, PRECISIONS[screen]) < 4 * TUNING.project_from_words:
        return 0
    most = min(max(job.d // 4, min(job.d // 2, 64)), job.k // 4)
    return 1 << most.bit_length() - 1 if most >= _FEWEST_AXES else 0


def _groups(job: Job, room: int) -> int:
    """Share a row's room between bounds and its code, which comes before all but a few bounds."""
    d, k, t = job.d, job.k, TUNING
    if job.stored_per_row is not None or job.n < t.groups_from_rows:
        return 1
    if k < t.bound_each_below_clusters and d >= t.bound_each_from_columns_per_cluster * k:
        wanted = k
    else:
        wanted = k // next(size for columns, size in t.group_sizes if d >= columns)
        wanted = wanted if wanted >= t.least_groups else 1
    code = kernels.code_bytes(d, PRECISIONS["int16" if job.p == 2 else "float32"])
    beside_code = (room - code) // _BOUND_BYTES - 1
    if beside_code >= t.least_groups and not job.are_bytes:
        wanted = min(wanted, beside_code)
    return max(1, min(wanted, room // _BOUND_BYTES - 1))
