"""From a SciPy sparse matrix, or a frame of sparse columns, to arrays that the kernels trust."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from .arrays import as_numbers, check_shape, is_a, place, refusal
from .types import Array, Indices


def read_sparse(X: Any, name: str) -> tuple[Any, Array, Array, Indices]:
    """The matrix as CSR with sorted, distinct columns; and its values, columns and row starts."""
    check_shape(X.shape, name)
    X = X.tocsr()
    starts, (n, d) = np.ascontiguousarray(X.indptr, dtype=np.intp), X.shape
    columns = X.indices[: starts[-1]]
    # SciPy's own flags go stale when these arrays are changed, and the kernels trust them.
    if not (
        len(starts) == n + 1
        and starts[0] == 0
        and starts[-1] == len(columns) <= len(X.data)
        and (starts[1:] >= starts[:-1]).all()
        and (not len(columns) or 0 <= columns.min() <= columns.max() < d)
    ):
        raise ValueError(f"{name} is a broken sparse matrix: its indices do not fit {X.shape}.")
    in_order = np.empty(len(columns) + 1, dtype=bool)
    np.greater(columns[1:], columns[:-1], out=in_order[1:-1])
    in_order[starts] = True
    if not in_order.all():
        X = type(X)((X.data, X.indices, X.indptr), X.shape, copy=True)
        X.sum_duplicates()
        starts, columns = X.indptr.astype(np.intp), X.indices
    if X.dtype.kind == "c" and len(columns):
        at = (X.data.imag != 0).argmax()
        raise refusal(
            X.data[at], name, place(int(starts.searchsorted(at, "right")) - 1, columns[at])
        )
    values = np.ascontiguousarray(as_numbers(X.data[: len(columns), None], name)[:, 0])
    return X, values, np.ascontiguousarray(columns, np.int32), starts


def is_sparse_frame(frame: Any) -> bool:
    return (
        is_a(frame, "pandas", "DataFrame")
        and bool(frame.size)
        and all(
            is_a(dtype, "pandas", "SparseDtype")
            and dtype.kind in "biuf"
            and dtype.fill_value is not sys.modules["pandas"].NA
            and dtype.fill_value == 0
            for dtype in frame.dtypes.to_numpy()
        )
    )
