"""Fitting sparse rows on the columns that hold values, as hashed features leave most empty.

Centres are dense, so each iteration costs k x columns on top of the stored values.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._core.backend import kernels
from .._core.data import Data, read_data
from .._core.results import Clustering, Iteration, snapshot
from .._core.tuning import TUNING
from .._data.options import Options
from .._data.types import Array, Indices

# The reference distance adds column j to one of a few partial sums, by its remainder. Columns
# keep that remainder, and their order within it, so every cost keeps its bits.
_PARTIAL_SUMS = kernels.CONSTANTS["partial_sums"]


class Narrowed(NamedTuple):
    data: Data
    used: Indices  # the columns that hold values,
    places: Indices  # and where they stand in `data`

    def options(self, options: Options) -> Options:
        if (callback := options.callback) is None:
            return options
        return replace(options, callback=lambda state: callback(self._wide_state(state)))

    def widen(self, result: Clustering) -> Clustering:
        history = result.history and tuple(map(self._wide_state, result.history))
        return replace(result, centers=self._wide(result.centers), history=history)

    def _wide_state(self, state: Iteration) -> Iteration:
        return snapshot(state.iteration, self._wide(state.centers), state.inertia, state.n_moved)

    def _wide(self, centers: Array) -> Array:
        wide = np.zeros((len(centers), self.data.n_columns), dtype=centers.dtype)
        wide[:, self.used] = centers[:, self.places]
        return wide


def narrow(data: Data, options: Options) -> Narrowed | None:
    """None unless it saves half the columns, and the fit is one that is sure to stay the same."""
    X, d = data.source, data.rows.d
    if d < TUNING.narrow_from_columns or data.rows.stored_indices is not None:
        return None
    if options.refine or options.fixed is not None or options.start in ("function", "centers"):
        return None
    is_used = np.zeros((-(-d // _PARTIAL_SUMS), _PARTIAL_SUMS), dtype=bool)
    is_used.ravel()[X.indices] = True
    if np.count_nonzero(is_used) > d // 2:
        return None
    ranks = is_used.cumsum(axis=0, dtype=np.int32)
    width = _PARTIAL_SUMS * max(1, int(ranks[-1].max()))
    place_of = ((ranks - 1) * _PARTIAL_SUMS + np.arange(_PARTIAL_SUMS, dtype=np.int32)).ravel()
    if width >= d:  # all the used columns may share one remainder
        return None
    narrowed = type(X)((X.data, place_of[X.indices], X.indptr), shape=(X.shape[0], width))
    used, narrow_data = np.flatnonzero(is_used), read_data(narrowed, options, data.weights)
    return Narrowed(replace(narrow_data, left_out=d - width), used, place_of[used])
