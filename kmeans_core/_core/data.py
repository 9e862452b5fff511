"""Checked rows, as the kernels see them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._data.arrays import is_dask, is_mapped, is_ready, is_sparse, non_finite, read_table, widened
from .._data.metrics import EUCLIDEAN, NO_DIRECTION, WITH_MEANS, Metric, metric_of
from .._data.options import Measuring
from .._data.scaling import Scaling
from .._data.sparse import is_sparse_frame, read_sparse
from .._data.types import Array, Doubles, Indices
from .._data.weights import read_weights
from .backend import kernels, thread_count

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


@dataclass(slots=True)
class Data:
    """Checked rows. NaN and infinity are left for the kernels to meet: see `explaining`."""

    rows: kernels.Rows
    source: Any  # the 2-D array or CSR matrix that `rows` reads
    metric: Metric
    columns: Any = None  # a frame's column names
    weights: Doubles | None = None
    zero_rows: Indices | None = None  # those that cannot be scaled to length 1
    first_row: int | None = None  # where the rows begin, if they are one chunk of a collection
    left_out: int = 0  # columns of zeros that the caller's rows have besides these

    @property
    def n(self) -> int:
        return self.rows.n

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

    def explaining(self, centers: Array | None = None) -> Explaining:
        """A context for all work on these rows."""
        return Explaining(self, centers)


@dataclass(slots=True)
class Explaining:
    """Names the cause when a kernel has met a cost that float64 cannot hold."""

    data: Data
    centers: Array | None

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if not isinstance(error, kernels.CostError):
            return
        data, found = self.data, None
        if isinstance(error, kernels.NonFiniteError):
            found = non_finite(data.source, "X", data.columns, data.first_row or 0)
            if found is None and self.centers is not None:
                found = non_finite(self.centers, "centers")
        raise found or out_of_range(error) from None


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


def _read_rows(X: Any, name: str, metric: Metric, dense: bool, one_pass: bool = False) -> Data:
    if name == "X" and is_dask(X):
        raise ValueError(
            "X is a Dask collection, and this call would load all of it into memory. kmeans, "
            "KMeans.fit, assign, predict, transform and score run on Dask; for the rest, pass "
            "X.compute() or a sample."
        )
    columns = None
    if metric.has_means and not dense and is_sparse_frame(X):
        X, columns = X.sparse.to_coo(), X.columns.tolist()
    if not is_sparse(X):
        array, columns = read_table(X, name, one_pass)
        return Data(kernels.Rows(array), array, metric, columns)
    X, *arrays = read_sparse(X, name)
    if not metric.has_means:
        raise ValueError(
            f"Sparse input does not support the {metric.name} metric; use {WITH_MEANS}."
        )
    return Data(kernels.Rows(arrays[0], arrays[1], arrays[2], X.shape[1]), X, metric, columns)


def read_data(
    X: Any, options: Measuring, sample_weight: Any = None, name: str = "X", one_pass: bool = False
) -> Data:
    """`one_pass` says that the rows will be read too seldom to repay a better layout."""
    metric = metric_of(options.metric, options.p)
    if is_ready(X):
        data = Data(kernels.Rows(X), X, metric)
    else:
        data = _read_rows(X, name, metric, False, one_pass)
    if sample_weight is not None:
        data.weights = read_weights(sample_weight, data.n, on_disk=data.on_disk)
    if metric.unit_rows:
        data.rows, factors = data.rows.normalized(kernels.Team(thread_count(options.n_threads)))
        if not factors.all():
            data.zero_rows = np.flatnonzero(factors == 0)
    return data


def read_scaled(
    scaling: Scaling, d: int, X: Any, options: Measuring, sample_weight: Any = None
) -> Data:
    """`read_data` for a model of d columns that has its own units."""
    data = _read_rows(X, "X", EUCLIDEAN, dense=True)
    if data.rows.sparse:
        raise ValueError("This model standardizes its input, which would make sparse X dense.")
    # The caller reports another width, with the columns' names.
    values = scaling.apply(data.source) if data.d == d else data.source
    return replace(read_data(values, options, sample_weight), columns=data.columns)
