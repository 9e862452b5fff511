"""Fitting sparse rows on the columns that hold values, as hashed features leave most empty.

Centres are dense, so each iteration costs k x columns on top of the stored values.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ._input import Data, read_data
from ._options import Options
from ._result import Clustering
from ._types import Indices

# The reference distance adds column j to partial sum j % 8. Columns keep that remainder, and
# their order within it, so every cost keeps its bits and `predict` agrees with the fit.
_PARTIAL_SUMS = 8


class Narrowed(NamedTuple):
    data: Data
    options: Options
    used: Indices  # the columns that hold values,
    places: Indices  # and where they stand in `data`

    def widen(self, result: Clustering, d: int) -> Clustering:
        centers = np.zeros((len(result.centers), d), dtype=result.centers.dtype)
        centers[:, self.used] = result.centers[:, self.places]
        return replace(result, centers=centers)


def narrow(data: Data, options: Options) -> Narrowed | None:
    """None unless it saves half the columns, and the fit is one that is sure to stay the same."""
    X, d = data.source, data.rows.d
    if not data.rows.sparse or d < 4096 or data.rows.stored_indices is not None:
        return None
    if options.history or options.callback or options.refine or not isinstance(options.init, str):
        return None
    is_used = np.zeros((-(-d // _PARTIAL_SUMS), _PARTIAL_SUMS), dtype=bool)
    is_used.ravel()[X.indices] = True
    if np.count_nonzero(is_used) > d // 2:
        return None
    ranks = is_used.cumsum(axis=0, dtype=np.int32)
    width = _PARTIAL_SUMS * max(1, int(ranks[-1].max()))
    place_of = ((ranks - 1) * _PARTIAL_SUMS + np.arange(_PARTIAL_SUMS, dtype=np.int32)).ravel()
    narrowed = type(X)((X.data, place_of[X.indices], X.indptr), shape=(X.shape[0], width))
    # `tol` scales with the mean variance of all d columns.
    tol = options.tol * width / d if options.stop == "shift" else options.tol
    used = np.flatnonzero(is_used)
    return Narrowed(
        read_data(narrowed, options, data.weights), replace(options, tol=tol), used, place_of[used]
    )
