"""Codebook, and where its C interface is declared."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, Literal, overload

from ._core.backend import PACKAGE_FOLDER
from ._core.codebook import CodedCodebook
from ._core.data import read_data
from ._core.predict import nearest_shape
from ._data.arrays import is_dask, non_finite
from ._data.centers import column_names, read_centers
from ._data.columns import in_order_of
from ._data.metrics import metric_of
from ._data.options import MOST_THREADS, Measuring, MetricName, parse
from ._data.rules import FLAG, N_CLUSTERS
from ._data.types import Array, Doubles, Labels
from ._functions import assign, outputs


class Codebook:
    """An unchangeable copy of some centres, prepared for quick queries. Threads may share it.

    >>> codebook = Codebook([[10, 2], [1, 2]])
    >>> codebook.assign([[1, 5], [13, 6]]).tolist()
    [1, 0]
    """

    __slots__ = ("__weakref__", "_at_once", "_coded", "_columns", "_measure")

    def __init__(
        self, centers: Any, *, metric: MetricName = "euclidean", p: float | None = None
    ) -> None:
        if hasattr(self, "_coded"):  # C code may hold its address
            raise AttributeError("A Codebook cannot be changed.")
        options = parse(Measuring, {"metric": metric, "p": p})
        measure = metric_of(options.metric, options.p)
        array = read_centers(centers, None, None, measure)
        N_CLUSTERS.check("len(centers)", len(array))
        if error := non_finite(array, "centers"):
            raise error
        array = array.copy(order="C")
        array.flags.writeable = False
        self._measure: dict[str, Any] = {"metric": options.metric, "p": options.p}
        self._columns = column_names(centers)
        self._coded = CodedCodebook(array, measure)
        self._at_once = self._coded.calls.at_once

    @property
    def centers(self) -> Array:
        """The centres, read-only."""
        return self._coded.centers.view()

    @property
    def metric(self) -> MetricName:
        name: MetricName = self._measure["metric"]
        return name

    @property
    def p(self) -> float | None:
        power: float | None = self._measure["p"]
        return power

    @property
    def address(self) -> int:
        """Of the C struct `kmeans_codebook`. It is valid while this object lives."""
        return self._coded.calls.address

    @property
    def c_assign(self) -> Callable[..., int]:
        """The C function `kmeans_assign` as a ctypes function, which Numba can call."""
        from ctypes import CFUNCTYPE, c_int32, c_int64, c_void_p

        arguments = c_void_p, c_void_p, c_int32, c_int64, c_int64, c_int64, c_void_p, c_void_p
        return CFUNCTYPE(c_int32, *arguments)(self._coded.calls.function_address)

    @overload
    def assign(
        self,
        X: Any,
        *,
        n_nearest: int | None = None,
        return_distances: Literal[False] = False,
        out: Labels | None = None,
        n_threads: int | None = None,
    ) -> Labels: ...
    @overload
    def assign(
        self,
        X: Any,
        *,
        n_nearest: int | None = None,
        return_distances: Literal[True],
        out: Labels | tuple[Labels, Doubles] | None = None,
        n_threads: int | None = None,
    ) -> tuple[Labels, Doubles]: ...
    @overload
    def assign(
        self,
        X: Any,
        *,
        n_nearest: int | None = None,
        return_distances: bool,
        out: Labels | tuple[Labels, Doubles] | None = None,
        n_threads: int | None = None,
    ) -> Any: ...
    def assign(
        self,
        X: Any,
        *,
        n_nearest: int | None = None,
        return_distances: bool = False,
        out: Labels | tuple[Labels, Doubles] | None = None,
        n_threads: int | None = None,
    ) -> Any:
        """What the function `assign` gives for these centres."""
        if out is None and (
            n_threads is None or (type(n_threads) is int and 0 < n_threads <= MOST_THREADS)
        ):
            found = self._at_once(X, n_nearest, return_distances, n_threads)
            if found is not None:
                return found
        FLAG.check("return_distances", return_distances)
        options: dict[str, Any] = self._measure | {"n_threads": n_threads}
        if is_dask(X):
            centers = self._centers_for(column_names(X))
            return assign(
                X,
                centers,
                n_nearest=n_nearest,
                return_distances=return_distances,
                out=out,
                **options,
            )
        parsed = parse(Measuring, options)
        data = read_data(X, parsed)
        centers = self._centers_for(data.columns)
        if data.d != centers.shape[1]:
            raise ValueError(f"X has {data.d} columns, but the codebook has {centers.shape[1]}.")
        shape = (data.n, *nearest_shape(n_nearest, len(centers)))
        labels, distances = outputs(out, return_distances, shape, data, centers)
        self._coded.nearest(data, centers, parsed, labels, distances)
        return labels if distances is None else (labels, distances)

    def _centers_for(self, columns: list[Any] | None) -> Array:
        """Frames are matched by the names of their columns."""
        if columns is None or self._columns is None or list(columns) == self._columns:
            return self._coded.centers
        return self._coded.centers[:, in_order_of(list(columns), self._columns, "centers")]

    def __getstate__(self) -> dict[str, Any]:
        """Codes depend on the CPU, so they are made anew."""
        return {"centers": self._coded.centers, "columns": self._columns, **self._measure}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Codebook.__init__(self, state["centers"], metric=state["metric"], p=state["p"])
        self._columns = state["columns"]

    def __repr__(self) -> str:
        k, d = self._coded.centers.shape
        power = "" if self.p is None else f", p={self.p}"
        return f"Codebook(<{k} x {d} centres>, metric={self.metric!r}{power})"


def get_include() -> str:
    """The folder of kmeans_codebook.h and kmeans_codebook.pxd."""
    return os.path.join(PACKAGE_FOLDER, "include")
