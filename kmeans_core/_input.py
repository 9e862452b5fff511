"""Checking the caller's arrays, once, and handing them to the kernels without a copy."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from ._arrays import (
    as_array,
    as_numbers,
    check_shape,
    converted,
    is_a,
    is_dask,
    is_mapped,
    is_ready,
    is_sparse,
    place,
    read_table,
    refusal,
    widened,
)
from ._backend import kernels, thread_count
from ._columns import in_order_of
from ._options import Options
from ._types import Array, Doubles, Indices

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
NO_DIRECTION = "metric='cosine' needs a row of positive weight that is not all zero."


class Shape(Protocol):
    """What centres must fit in rows, be they here or on workers."""

    @property
    def d(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def columns(self) -> Any: ...


@dataclass(slots=True)
class Data:
    """Checked rows. NaN and infinity are left for the kernels to meet: see `explain`."""

    rows: kernels.Rows
    source: Any  # the 2-D array or CSR matrix that `rows` reads
    columns: Any = None  # a frame's column names
    weights: Doubles | None = None
    zero_rows: Indices | None = None  # for cosine: the rows that have no direction
    first_row: int | None = None  # where the rows begin, if they are one chunk of a collection
    left_out: int = 0  # columns of zeros that the caller's rows have besides these

    @property
    def d(self) -> int:
        return self.rows.d

    @property
    def n_columns(self) -> int:
        """The width of the caller's rows."""
        return self.rows.d + self.left_out

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of results."""
        return _FLOAT32 if self.source.dtype == _FLOAT32 else _FLOAT64

    @property
    def rounding_cost(self) -> float:
        """A unit centre is rounded after scaling, so it misses even its own row by up to this."""
        return 16 * float(np.finfo(self.dtype).eps) ** 2 if self.rows.unit else 0

    @property
    def on_disk(self) -> bool:
        return is_mapped(self.source)

    def for_caller(self) -> Any:
        """The rows for a function of the caller's, which cannot change them through this."""
        if self.rows.stored_indices is not None:
            return widened(self.source[self.rows.stored_indices])
        if self.rows.sparse:
            return self.source.copy()
        view = widened(self.source).view()
        view.flags.writeable = False
        return view

    def take(self, indices: Indices) -> Data:
        """A view of some rows. Under cosine, none of them may be a zero row."""
        weights = None if self.weights is None else self.weights[indices]
        return replace(self, rows=self.rows.take(indices), weights=weights, zero_rows=None)

    def as_centers(self, indices: Indices) -> Array:
        """A dense copy of some rows, in the dtype of results."""
        return self.rows.take(indices).dense().astype(self.dtype, copy=False)

    def training_weights(self) -> Doubles | None:
        """The weights, with none for a zero row: it has no direction to pull a centre in."""
        if self.zero_rows is None:
            return self.weights
        weights = np.ones(self.rows.n) if self.weights is None else self.weights.copy()
        weights[self.zero_rows] = 0
        if self.first_row is None and not weights.any():
            raise ValueError(NO_DIRECTION)
        return weights

    def explain(self, error: kernels.CostError, centers: Array | None = None) -> ValueError:
        """The error for the user, after a kernel has met a cost that float64 cannot hold."""
        if isinstance(error, kernels.VanishingError):
            return out_of_range(error)
        found = non_finite(self.source, "X", self.columns, self.first_row or 0)
        if found is None and centers is not None:
            found = non_finite(centers, "centers")
        return found or out_of_range(error)


def out_of_range(error: kernels.CostError) -> ValueError:
    """The error for the user, where finite values gave a cost that float64 cannot hold."""
    if isinstance(error, kernels.VanishingError):
        return ValueError(
            "The values are too small or too close together: their squared distances (or "
            "powers, for minkowski) underflow float64. Rescale the data."
        )
    return ValueError(
        "The values are too large: their squared distances (or powers, for minkowski) "
        "overflow float64. Rescale the data."
    )


def non_finite(source: Any, name: str, columns: Any = None, offset: int = 0) -> ValueError | None:
    step = max(1, 2**20 // source.shape[1]) if isinstance(source, np.ndarray) else source.shape[0]
    for first in range(0, source.shape[0], step):
        block = source[first : first + step]
        if isinstance(block, np.ndarray):
            block = widened(block)
            rows, places = np.nonzero(~np.isfinite(block))
        else:
            stored = block.tocoo()
            rows, places = (axis[~np.isfinite(stored.data)] for axis in (stored.row, stored.col))
        if len(rows):
            row, column = first + int(rows[0]), int(places[0])
            what = "NaN (a missing value)" if np.isnan(block[row - first, column]) else "infinity"
            row += offset
            return ValueError(f"Input {name} contains {what} at {place(row, column, columns)}.")
    return None


def _read_sparse(X: Any, name: str) -> Data:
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
    values = np.ascontiguousarray(as_numbers(X.data[:, None], name)[:, 0])
    return Data(kernels.Rows(values, np.ascontiguousarray(columns, np.int32), starts, d), X)


def _read_rows(X: Any, name: str, may_be_sparse: bool) -> Data:
    if name == "X" and is_dask(X):
        raise ValueError(
            "X is a Dask collection, and this call would load all of it into memory. kmeans, "
            "KMeans.fit, assign, predict, transform and score run on Dask; for the rest, pass "
            "X.compute() or a sample."
        )
    if is_sparse(X):
        return _read_sparse(X, name)
    if may_be_sparse and is_a(X, "pandas", "DataFrame") and _has_sparse_columns(X):
        return replace(_read_sparse(X.sparse.to_coo(), name), columns=X.columns.tolist())
    array, columns = read_table(X, name)
    return Data(kernels.Rows(array), array, columns)


def _has_sparse_columns(frame: Any) -> bool:
    return bool(frame.size) and all(
        is_a(dtype, "pandas", "SparseDtype")
        and dtype.kind in "biuf"
        and dtype.fill_value is not sys.modules["pandas"].NA
        and dtype.fill_value == 0
        for dtype in frame.dtypes.to_numpy()
    )


def read_weights(
    sample_weight: Any, n: int, first_row: int | None = None, on_disk: bool = False
) -> Doubles:
    """With `first_row`, the weights of one chunk: the caller checks the heaviest of all."""
    given = as_array(sample_weight, "sample_weight")
    if given.shape not in ((), (n,)):
        raise ValueError(f"sample_weight.shape == {given.shape}, expected {(n,)}.")
    column = widened(as_numbers(given.reshape(-1, 1), "sample_weight"))
    if given.ndim == 0:
        column = np.broadcast_to(column, (n, 1))
    if column.dtype != _FLOAT64 or not column.flags.c_contiguous:
        column = converted(column, _FLOAT64, on_disk)
    weights = column[:, 0]
    heaviest = weights.max()
    if not (weights.min() >= 0 and heaviest < np.inf):
        row = int(np.argmin((weights >= 0) & (weights < np.inf)))
        raise ValueError(
            f"sample_weight must be finite and not negative, but is {weights[row]} at row "
            f"{row + (first_row or 0)}."
        )
    if first_row is None:
        check_heaviest(heaviest)
    return weights


def check_heaviest(heaviest: float) -> None:
    if heaviest == 0:
        raise ValueError("sample_weight is all zero: at least one weight must be non-zero.")
    if not 1e-100 <= heaviest <= 1e100:
        raise ValueError(f"The largest sample_weight, {heaviest}, is outside 1e-100 to 1e100.")


def read_data(
    X: Any, options: Options, sample_weight: Any = None, name: str = "X", *, dense: bool = False
) -> Data:
    """With `dense`, as under a metric that needs it, a frame's sparse columns are filled in."""
    if is_ready(X):
        data = Data(kernels.Rows(X), X)
    else:
        data = _read_rows(X, name, options.power == 2 and not dense)
        if data.rows.sparse and options.power != 2:
            raise ValueError(
                f"Sparse input supports the euclidean and cosine metrics, not {options.metric!r}."
            )
    if sample_weight is not None:
        data.weights = read_weights(sample_weight, data.rows.n, on_disk=data.on_disk)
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
        values = np.subtract(widened(data.source), mean, dtype=np.float64)
        values /= scale
    return replace(read_data(values, options), columns=data.columns, weights=data.weights)


def read_centers(
    centers: Any, d: int | None, columns: Any, options: Options, name: str = "centers"
) -> Array:
    """Centres for rows of d columns. If both are frames, their columns are matched by name."""
    array: Array = centers
    if not is_ready(centers):
        array, own_columns = read_table(centers, name)
        array = widened(array)
        if columns is not None and own_columns is not None:
            array = array[:, in_order_of(list(columns), own_columns, name)]
    if d is not None and array.shape[1] != d:
        raise ValueError(
            f"The shape of {name} {array.shape} does not match the number of features of the "
            f"data {d}."
        )
    # The first column mostly spares a look at the others.
    if options.metric == "cosine" and not (array[:, 0].all() or (directed := array.any(1)).all()):
        raise ValueError(f"Row {directed.argmin()} of {name} is all zero, so it has no cosine.")
    return array


def read_start(init: Any, k: int, rows: Shape, options: Options, name: str = "init") -> Array:
    """A copy of the starting centres, in the dtype of the result."""
    centers, dtype = read_centers(init, rows.d, rows.columns, options, name), rows.dtype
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
        raise non_finite(centers, f"{name} (as {dtype})") or ValueError()
    return centers
