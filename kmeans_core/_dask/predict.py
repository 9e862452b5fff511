"""One pass over a collection, with centres that stay where they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, cast

import dask.array as da
import numpy as np

from .._core.data import Data, read_data
from .._core.predict import all_distances, nearest, nearest_few, nearest_shape
from .._data.arrays import non_finite
from .._data.centers import read_centers
from .._data.metrics import metric_of
from .._data.options import Measuring
from .._data.rules import ParameterError
from .._data.types import Array, Doubles, Labels
from .._data.weights import check_heaviest
from .chunks import Chunks, Read, Reader, read_chunks
from .row_order import no_fixed_order
from .shard import Shard
from .shards import combined_objective, open_shards

_NEAREST = np.dtype([("label", np.int32), ("distance", np.float64)], align=True)


class LazyPass:
    """Lazy Dask arrays, with the chunks of the rows, of what the local functions return."""

    def __init__(
        self,
        chunks: Chunks,
        centers: Array,
        options: Measuring,
        read_block: Read = read_data,
    ) -> None:
        if error := non_finite(centers, "centers"):
            raise error
        # The copy keeps a lazy result from following later changes to the centres.
        self._chunks, self._centers = chunks, centers.copy()
        self._reader = Reader.of(chunks, options, read_block)
        self._metric = metric_of(options.metric, options.p)

    def labels(self) -> Labels:
        return self._map(nearest, np.empty(0, dtype=np.int32))

    def labels_and_distances(self, shape: tuple[int, ...]) -> tuple[Labels, Doubles]:
        """`shape` is that of one row's labels."""
        layout = {"new_axis": 1, "chunks": (self._chunks.lengths, shape)} if shape else {}
        task = partial(_nearest_with_distances, shape)
        both = self._map(task, np.empty((0, *shape), dtype=_NEAREST), **layout)
        return both["label"], both["distance"]

    def all_distances(self) -> Array:
        k, dtype = len(self._centers), self._chunks.dtype
        chunks = self._chunks.lengths, (k,)
        return self._map(all_distances, np.empty((0, k), dtype), new_axis=1, chunks=chunks)

    def total_cost(self, sample_weight: Any) -> float:
        with open_shards(self._chunks, sample_weight, self._reader, keep=False) as shards:
            answers = shards.each(partial(Shard.total_cost, centers=self._centers))
            costs, heaviest = zip(*answers, strict=True)
            check_heaviest(max(heaviest))
            return combined_objective(self._metric, costs)

    def _map(
        self, function: Callable[[Data, Array, Measuring], Array], empty: Array, **layout: Any
    ) -> Array:
        if self._chunks.shuffled:
            _refuse_results_by_row()
        task = partial(
            _measure_chunk, function, self._centers, self._reader, self._chunks.first_rows(), empty
        )
        return cast("Array", self._chunks.blocks.map_blocks(task, meta=empty, **layout))


def refused_labels(chunks: Chunks) -> Any:
    """The labels of a fit on shuffled rows. Its centres are sound, so only computing them fails."""
    return da.map_blocks(
        _refuse_results_by_row, chunks=(chunks.lengths,), meta=np.empty(0, dtype=np.int32)
    )


def _refuse_results_by_row() -> NoReturn:
    raise no_fixed_order("X", "labels or distances would not line up with them")


def _measure_chunk(
    function: Callable[[Data, Array, Measuring], Array],
    centers: Array,
    reader: Reader,
    first_rows: list[int] | None,
    empty: Array,
    block: Any,
    block_id: Any = None,
) -> Array:
    if block.shape[0] == 0:
        return empty
    try:
        data = reader.read(block, first_rows[block_id[0]] if first_rows else 0)
        return function(data, centers, reader.options).astype(empty.dtype, copy=False)
    except ValueError as error:
        if first_rows:
            raise
        raise ValueError(f"In partition {block_id[0]}, counting from its start: {error}") from None


def _nearest_with_distances(
    shape: tuple[int, ...], data: Data, centers: Array, options: Measuring
) -> Array:
    both, distances = np.empty((data.n, *shape), dtype=_NEAREST), np.empty((data.n, *shape))
    find = nearest_few if shape else nearest
    both["label"] = find(data, centers, options, np.empty(both.shape, np.int32), distances)
    both["distance"] = distances
    return both


def assign(
    X: Any,
    centers: Any,
    n_nearest: int | None,
    return_distances: bool,
    out: Any,
    options: Measuring,
) -> Labels | tuple[Labels, Doubles]:
    if out is not None:
        raise ParameterError("out cannot be used with Dask input: use dask.array.store.")
    chunks, metric = read_chunks(X), metric_of(options.metric, options.p)
    centers = read_centers(centers, chunks.d, chunks.columns, metric)
    measure, shape = LazyPass(chunks, centers, options), nearest_shape(n_nearest, len(centers))
    if not (return_distances or shape):
        return measure.labels()
    both = measure.labels_and_distances(shape)
    return both if return_distances else both[0]
