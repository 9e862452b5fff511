"""Choosing screens and searches from the shape of the job. No choice here changes a result."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from ._backend import kernels, thread_count
from ._input import Data
from ._options import Options
from ._types import Array, Indices, Labels

_TILE = 32
# Of the 64 bytes a row that a fit may take beyond the size of X, these go to labels, the best
# start's labels, weights and the distances that refill a cluster.
_BOOKKEEPING_BYTES = 28
_BOX_BYTES = 48
_ON_DISK_BYTES_PER_ROW, _ON_DISK_BYTES = 48, 128 * 2**20


def team_size(data: Data, k: int, options: Options) -> int:
    """The threads for a job. Unless the caller has chosen, each must have work worth waking for."""
    rows = data.rows
    if options.n_threads is not None:
        return min(thread_count(options.n_threads), max(1, rows.n // _TILE))
    worthwhile = min(rows.n * (rows.stored_per_row + 8) * (k + 8) // 2_000_000, rows.n // _TILE)
    return min(thread_count(), worthwhile) if worthwhile > 1 else 1


class Strategy:
    """The screen of one data set, and the searches over it. `k` need only be typical."""

    def __init__(self, data: Data, k: int, options: Options, *, one_pass: bool = False) -> None:
        rows = self.rows = data.rows
        self.p = options.power
        self.threads = team_size(data, k, options)
        self._one_pass = one_pass
        # Cosine's factors, a sample's indices and the values behind a median need a place too.
        extra = 16 * (rows.unit + (rows.stored_indices is not None) + (self.p != 2))
        if data.on_disk:
            allowed = _ON_DISK_BYTES_PER_ROW + _ON_DISK_BYTES // rows.n - extra
        else:
            allowed = rows.stored_per_row * data.source.dtype.itemsize + 64 - extra
        self._room = max(0, allowed - _BOOKKEEPING_BYTES)  # per row, for codes and bounds
        # Boxes need their full size only while they are built, before any bookkeeping.
        self._boxed = self._wants_boxes(k) and allowed >= _BOX_BYTES
        self.screen = self._make_screen(k)

    def _wants_boxes(self, k: int) -> bool:
        rows = self.rows
        if rows.d > 3 or self.p != 2 or rows.sparse or not 1000 <= rows.n < 2**31:
            return False
        return k >= (200 if self._one_pass else 6)

    def _precision(self, k: int) -> kernels.Precision | None:
        """The precision to start with; the screen moves to a finer one if it must."""
        n, d, are_bytes = self.rows.n, self.rows.d, self.rows.are_bytes
        usable = kernels.usable_precisions(d, self.p)
        if not usable or n < _TILE // 4 or (n < _TILE and d > 1024):
            return None
        if d <= 4 or (self._one_pass and k <= 16 and not are_bytes):
            return usable[-1]
        if usable[0] == kernels.Precision.BYTES and (
            d < (48 if self._one_pass else 24) or n < 2048 or (k < 64 and not are_bytes)
        ):
            return usable[1]
        return usable[0]

    def _make_screen(self, k: int) -> kernels.Screen:
        rows = self.rows
        if rows.sparse and rows.longest_row <= 2**16:
            return kernels.SparseScreen(rows, self.threads)
        precision = None if rows.sparse else self._precision(k)
        if precision is None:
            return kernels.Screen(rows, self.p, self.threads)
        room = 0 if self._boxed or self._one_pass else self._room * (rows.n + _TILE)
        return kernels.DenseScreen(rows, self.p, self.threads, precision, room)

    @cached_property
    def boxes(self) -> kernels.Boxes | None:
        return kernels.Boxes(self.screen) if self._boxed else None

    def release(self) -> None:
        """Give up what was prepared from the rows. The next search prepares it again."""
        vars(self).pop("boxes", None)
        self.screen.limit(0)

    def search(self, ruler: kernels.Ruler, labels: Labels | None = None) -> kernels.Search:
        if labels is None:
            labels = np.zeros(self.rows.n + _TILE, dtype=np.int32)[: self.rows.n]
        if self.boxes is not None:
            return kernels.BoxSearch(self.boxes, ruler, labels)
        if self._one_pass:
            return kernels.Search(self.screen, ruler, labels)
        return kernels.Bounds(self.screen, ruler, labels, self._group)

    def _groups_wanted(self, k: int) -> int:
        d = self.rows.d
        if self.rows.sparse or self.rows.n < 1000:
            return 1
        if k < 48 and d >= 8 * k:
            return k  # the bounds are short beside the row that they may spare
        size = 16 if d >= 512 else 32 if d >= 96 else 64
        return k // size if k >= 4 * size else 1

    def _group(self, centers: Array) -> tuple[Labels, Labels] | None:
        """Share the room between bounds and codes. Codes come before all but a few bounds."""
        rows = self.rows
        groups = max(1, min(self._groups_wanted(len(centers)), self._room // 4 - 1))
        if groups > 4 and not rows.are_bytes:
            precision = kernels.Precision.PAIRS if self.p == 2 else kernels.Precision.FLOATS
            beside_codes = (self._room - kernels.code_bytes(rows.d, precision)) // 4 - 1
            if beside_codes >= 4:
                groups = min(groups, beside_codes)
        self.screen.limit((self._room - 4 * (1 + groups)) * (rows.n + _TILE))
        return group_centers(centers, groups) if groups > 1 else None


def group_centers(centers: Array, groups: int) -> tuple[Labels, Labels]:
    """Neighbouring centres in groups of nearly equal size: their indices, and group starts."""
    with np.errstate(all="ignore"):
        points = centers.astype(np.float32)
        parts = _bisect(points, np.arange(len(centers)), groups)
    starts = np.cumsum([0, *map(len, parts)])
    return np.concatenate(parts).astype(np.int32), starts.astype(np.int32)


def _bisect(points: Array, members: Indices, groups: int) -> list[Indices]:
    if groups == 1:
        return [members]
    # Cut across the main axis, which a few power iterations find. einsum keeps BLAS's threads out.
    centered = points[members]
    centered -= centered.mean(axis=0)
    along = np.einsum("ij,j->i", centered, centered[0])
    for _ in range(2):
        along = np.einsum("ij,j->i", centered, np.einsum("i,ij->j", np.sign(along), centered))
    members = members[np.argsort(along)]
    cut = len(members) * (groups // 2) // groups
    if len(members) >= 16 * groups:
        cut = (cut + 4) // 8 * 8  # whole strips of the kernel
    return _bisect(points, members[:cut], groups // 2) + _bisect(
        points, members[cut:], groups - groups // 2
    )
