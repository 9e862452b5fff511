"""Centres that the caller gives."""

from __future__ import annotations

import sys
from typing import Any, Protocol

import numpy as np

from .arrays import is_a, is_dask, is_ready, non_finite, read_table, widened
from .columns import in_order_of
from .metrics import Metric
from .types import Array


class Shape(Protocol):
    """What centres must fit in rows, be they here or on workers."""

    @property
    def d(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def columns(self) -> Any: ...


def _as_frame(centers: Any) -> Any:
    """A Dask frame, and a list of a frame's rows, have the names of their columns too."""
    if is_dask(centers):
        return centers.compute()
    if isinstance(centers, (list, tuple)) and centers and is_a(centers[0], "pandas", "Series"):
        return sys.modules["pandas"].DataFrame(list(centers))
    return centers


def column_names(table: Any) -> list[Any] | None:
    """Those of a frame of any library, without reading its values."""
    frame = table if is_dask(table) else _as_frame(table)
    if is_a(frame, "pyarrow", "Table", "RecordBatch"):
        return list(frame.column_names)
    return list(frame.columns) if hasattr(type(frame), "columns") else None


def read_centers(
    centers: Any, d: int | None, columns: Any, metric: Metric, name: str = "centers"
) -> Array:
    """Centres for rows of d columns. If both are frames, their columns are matched by name."""
    array: Array = centers
    if not is_ready(centers):
        array, own_columns = read_table(_as_frame(centers), name)
        array = widened(array)
        if columns is not None and own_columns is not None:
            array = array[:, in_order_of(list(columns), own_columns, name)]
    if d is not None and array.shape[1] != d:
        raise ValueError(
            f"The shape of {name} {array.shape} does not match the number of features of the "
            f"data {d}."
        )
    metric.check_centers(array, name)
    return array


def read_start(init: Any, k: int, rows: Shape, metric: Metric, name: str = "init") -> Array:
    """A copy of the starting centres, in the dtype of the result."""
    centers = copy_centers(init, rows, metric, name)
    if len(centers) != k:
        raise ValueError(
            f"The shape of init {centers.shape} does not match the number of clusters {k}."
        )
    return centers


def read_fixed(fixed: Any, k: int, rows: Shape, metric: Metric) -> Array:
    centers = copy_centers(fixed, rows, metric, "fixed")
    if len(centers) > k:
        raise ValueError(f"fixed has {len(centers)} centres, but n_clusters={k} includes them.")
    return centers


def copy_centers(given: Any, rows: Shape, metric: Metric, name: str) -> Array:
    centers, dtype = read_centers(given, rows.d, rows.columns, metric, name), rows.dtype
    if centers.dtype == dtype:
        centers = centers.copy()
    else:
        with np.errstate(over="ignore"):
            centers = centers.astype(dtype, order="C")
    if not np.isfinite(centers).all():
        raise non_finite(centers, f"{name} (as {dtype})") or ValueError()
    return centers
