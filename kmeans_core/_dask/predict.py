"""One pass over a collection, with centres that stay where they are."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn, cast

import dask.array as da
import numpy as np

from .._input import Data, check_heaviest, non_finite, read_centers
from .._options import Options, ParameterError
from .._predict import all_distances, nearest
from .._types import Array, Doubles, Labels
from .chunks import Chunks, Reader, read_chunks
from .cluster import exact_sum, open_cluster
from .row_order import no_fixed_order
from .shard import Shard

_NEAREST = np.dtype([("label", np.int32), ("distance", np.float64)], align=True)


class Measure:
    """Lazy Dask arrays, with the chunks of the rows, of what the local functions return."""

    def __init__(
        self,
        chunks: Chunks,
        centers: Array,
        options: Options,
        scaling: tuple[Doubles, Doubles] | None = None,
    ) -> None:
        if error := non_finite(centers, "centers"):
            raise error
        # The copy keeps a lazy result from following later changes to the centres.
        self._chunks, self._centers = chunks, centers.copy()
        self._reader = Reader.of(chunks, options, scaling)

    def labels(self) -> Labels:
        return self._map(nearest, np.empty(0, dtype=np.int32))

    def labels_and_distances(self) -> tuple[Labels, Doubles]:
        both = self._map(_nearest_with_distances, np.empty(0, dtype=_NEAREST))
        return both["label"], both["distance"]

    def all_distances(self) -> Array:
        k = len(self._centers)
        dtype = self._chunks.dtype if self._reader.scaling is None else np.dtype(np.float64)
        chunks = self._chunks.lengths, (k,)
        return self._map(all_distances, np.empty((0, k), dtype), new_axis=1, chunks=chunks)

    def total_cost(self, sample_weight: Any) -> float:
        with open_cluster(self._chunks, sample_weight, self._reader, keep=False) as cluster:
            answers = cluster.each(partial(Shard.total_cost, centers=self._centers))
            costs, heaviest = zip(*answers, strict=True)
            check_heaviest(max(heaviest))
            return max(costs) if self._reader.options.power == np.inf else exact_sum(costs)

    def _map(
        self, function: Callable[[Data, Array, Options], Array], empty: Array, **layout: Any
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
    function: Callable[[Data, Array, Options], Array],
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


def _nearest_with_distances(data: Data, centers: Array, options: Options) -> Array:
    both, distances = np.empty(data.rows.n, dtype=_NEAREST), np.empty(data.rows.n)
    both["label"] = nearest(data, centers, options, distances=distances)
    both["distance"] = distances
    return both


def assign(
    X: Any, centers: Any, return_distances: bool, out: Any, options: Options
) -> Labels | tuple[Labels, Doubles]:
    if out is not None:
        raise ParameterError("out cannot be used with Dask input: use dask.array.store.")
    chunks = read_chunks(X)
    measure = Measure(chunks, read_centers(centers, chunks.d, chunks.columns, options), options)
    return measure.labels_and_distances() if return_distances else measure.labels()
