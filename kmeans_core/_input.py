"""Checking the caller's arrays, once, and handing them to the kernels without a copy."""

from __future__ import annotations

import mmap
import sys
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._backend import kernels, thread_count
from ._options import Options
from ._types import Array, Doubles, Indices

MOST_ROWS = 2**40
MOST_COLUMNS = 2**31 - 1
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_READABLE = frozenset(np.dtype(code) for code in "?bBhHiIlLqQefd")


@dataclass(slots=True)
class Data:
    """Checked rows. NaN and infinity are left for the kernels to meet: see `explain`."""

    rows: kernels.Rows
    source: Any  # the 2-D array or CSR matrix that `rows` reads
    columns: Any = None  # a frame's column names
    weights: Doubles | None = None
    zero_rows: Indices | None = None  # for cosine: the rows that have no direction

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of results."""
        return _FLOAT32 if self.source.dtype == _FLOAT32 else _FLOAT64

    @property
    def on_disk(self) -> bool:
        owner = getattr(self.source, "base", None)
        while isinstance(owner, np.ndarray):
            owner = owner.base
        return isinstance(owner, mmap.mmap)

    def for_caller(self) -> Any:
        """The rows for a function of the caller's, which cannot change them through this."""
        if self.rows.stored_indices is not None:
            return self.source[self.rows.stored_indices]
        if self.rows.sparse:
            return self.source.copy()
        view = self.source.view()
        view.flags.writeable = False
        return view

    def take(self, indices: Indices) -> Data:
        """A view of some rows. Under cosine, none of them may be a zero row."""
        weights = None if self.weights is None else self.weights[indices]
        return replace(self, rows=self.rows.take(indices), weights=weights, zero_rows=None)

    def training_weights(self) -> Doubles | None:
        """The weights, with none for a zero row: it has no direction to pull a centre in."""
        if self.zero_rows is None:
            return self.weights
        weights = np.ones(self.rows.n) if self.weights is None else self.weights.copy()
        weights[self.zero_rows] = 0
        if not weights.any():
            raise ValueError("metric='cosine' needs a row of positive weight that is not all zero.")
        return weights

    def explain(self, error: kernels.CostError, centers: Array | None = None) -> ValueError:
        """The error for the user, after a kernel has met a cost that float64 cannot hold."""
        if isinstance(error, kernels.VanishingError):
            return ValueError(
                "The values are too small or too close together: their squared distances (or "
                "powers, for minkowski) underflow float64. Rescale the data."
            )
        found = _non_finite(self.source, "X", self.columns)
        if found is None and centers is not None:
            found = _non_finite(centers, "centers")
        return found or ValueError(
            "The values are too large: their squared distances (or powers, for minkowski) "
            "overflow float64. Rescale the data."
        )


def _non_finite(source: Any, name: str, columns: Any = None) -> ValueError | None:
    step = max(1, 2**20 // source.shape[1]) if isinstance(source, np.ndarray) else source.shape[0]
    for first in range(0, source.shape[0], step):
        block = source[first : first + step]
        if isinstance(block, np.ndarray):
            rows, places = np.nonzero(~np.isfinite(block))
        else:
            block = block.tocoo()
            rows, places = (axis[~np.isfinite(block.data)] for axis in (block.row, block.col))
        if len(rows):
            row, place = first + int(rows[0]), int(places[0])
            what = "NaN (a missing value)" if np.isnan(source[row, place]) else "infinity"
            column = place if columns is None else repr(columns[place])
            return ValueError(f"Input {name} contains {what} at row {row}, column {column}.")
    return None


def _is_sparse(X: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")
    return sparse is not None and sparse.issparse(X)


def _check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array for {name}, got {len(shape)}D array of shape {shape} instead. "
            "Reshape your data with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    if not (0 < shape[0] <= MOST_ROWS and 0 < shape[1] <= MOST_COLUMNS):
        for size, most, what in zip(
            shape, (MOST_ROWS, MOST_COLUMNS), ("sample", "feature"), strict=True
        ):
            if not 0 < size <= most:
                limit = f"maximum of {most} is allowed" if size else "minimum of 1 is required"
                raise ValueError(f"{name} has {size} {what}(s) (shape={shape}) while a {limit}.")


def _readable(array: Array, name: str) -> Array:
    """The array in a dtype and alignment that the kernels read."""
    if array.dtype in _READABLE and array.flags.aligned:
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} has dtype {array.dtype}.")
    if array.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold numbers, but has dtype {array.dtype}.")
    native = array.dtype.newbyteorder("=")
    return array.astype(native if native in _READABLE else _FLOAT64)


def read_array(X: Any, name: str) -> Array:
    """A dense, non-empty 2-D array that the kernels can read."""
    if type(X) is not np.ndarray:
        X = np.asarray(X.toarray() if _is_sparse(X) else X)
    _check_shape(X.shape, name)
    return _readable(X, name)


def _read_sparse(X: Any, name: str) -> Data:
    _check_shape(X.shape, name)
    X = X.tocsr()
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    values = np.ascontiguousarray(_readable(X.data, "X"))
    starts = np.ascontiguousarray(X.indptr, dtype=np.intp)
    columns = X.indices[: starts[-1]]
    if len(columns) and not 0 <= columns.min() <= columns.max() < X.shape[1]:
        raise ValueError(f"X is a broken sparse matrix: a column index is outside {X.shape}.")
    columns = np.ascontiguousarray(columns, dtype=np.int32)
    return Data(kernels.Rows(values, columns, starts, X.shape[1]), X)


def read_weights(sample_weight: Any, n: int) -> Doubles:
    try:
        weights = np.asarray(sample_weight).astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must hold real numbers: {error}") from None
    if weights.ndim == 0:
        weights = np.full(n, weights)
    if weights.shape != (n,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n,)}.")
    heaviest = weights.max()
    if not (weights.min() >= 0 and heaviest < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row {row}."
        )
    if heaviest == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    if not 1e-100 <= heaviest <= 1e100:
        raise ValueError(f"The largest sample_weight, {heaviest}, is outside 1e-100 to 1e100.")
    return np.require(weights, requirements=["C", "A"])


def read_data(X: Any, options: Options, sample_weight: Any = None, name: str = "X") -> Data:
    if _is_sparse(X):
        if options.power != 2:
            raise ValueError(
                f"Sparse input supports the euclidean and cosine metrics, not {options.metric!r}."
            )
        data = _read_sparse(X, name)
    else:
        array = read_array(X, name)
        data = Data(kernels.Rows(array), array, getattr(X, "columns", None))
    if sample_weight is not None:
        data.weights = read_weights(sample_weight, data.rows.n)
    if options.metric == "cosine":
        data.rows, factors = data.rows.normalized(thread_count(options.n_threads))
        if not factors.all():
            data.zero_rows = np.flatnonzero(factors == 0)
    return data


def standardized(data: Data, mean: Doubles, scale: Doubles, options: Options) -> Data:
    """A float64 copy of the rows, less `mean` and over `scale`."""
    if data.rows.sparse:
        raise ValueError("This model standardizes its input, which would make sparse X dense.")
    with np.errstate(over="ignore"):
        values = np.subtract(data.source, mean, dtype=np.float64)
        values /= scale
    return replace(read_data(values, options), columns=data.columns, weights=data.weights)


def read_centers(centers: Any, d: int | None, options: Options, name: str = "centers") -> Array:
    """Centres as given, for data of d columns."""
    array = read_array(centers, name)
    if d is not None and array.shape[1] != d:
        raise ValueError(
            f"The shape of {name} {array.shape} does not match the number of features of the "
            f"data {d}."
        )
    if options.metric == "cosine" and not (directed := array.any(axis=1)).all():
        raise ValueError(f"Row {directed.argmin()} of {name} is all zero, so it has no cosine.")
    return array


def read_start(
    init: Any, k: int, d: int, dtype: np.dtype[Any], options: Options, name: str = "init"
) -> Array:
    """A copy of the starting centres, in the dtype of the result."""
    centers = read_centers(init, d, options, name)
    if len(centers) != k:
        raise ValueError(
            f"The shape of init {centers.shape} does not match the number of clusters {k}."
        )
    if centers.dtype == dtype:
        centers = centers.copy()
    else:
        with np.errstate(over="ignore"):
            centers = centers.astype(dtype, order="C")
    if not np.isfinite(centers).all():
        raise _non_finite(centers, f"{name} (as {dtype})") or ValueError()
    return centers
