"""A Dask array or frame, checked without computing it, as a list of chunks of whole rows."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias, Task, TaskRef
from dask.utils import parse_bytes

from .._core.data import Data, read_data
from .._data.arrays import check_shape, is_a, is_dask, non_finite, widened
from .._data.options import Measuring, Options
from .._data.weights import read_weights
from .declared import check_length, in_declared_columns, with_checked_shapes
from .row_order import is_shuffled, no_fixed_order

Read = Callable[[Any, Measuring], Data]


@dataclass(frozen=True)
class Chunks:
    # A 1-D array as long as X, so that map_blocks pairs it with weights and labels. Its blocks
    # are really the chunks: arrays, sparse matrices or frames. Unknown lengths are NaN.
    blocks: Any
    d: int
    dtype: np.dtype[Any]  # of results
    columns: Any
    row_bytes: int  # 0 for sparse chunks, whose size is unknown
    shuffled: bool  # the rows may come in another order each time that they are computed

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(self.blocks.chunks[0])

    def first_rows(self) -> list[int] | None:
        """Where each chunk begins, if the lengths are known."""
        return None if math.isnan(self.blocks.size) else np.cumsum([0, *self.lengths]).tolist()

    def with_lengths(self, lengths: tuple[int, ...]) -> Chunks:
        return replace(self, blocks=_with_lengths(self.blocks, lengths, "X"))

    def in_float64(self) -> Chunks:
        return replace(self, dtype=np.dtype(np.float64))

    def counted(self) -> Chunks:
        """The same with known lengths, which may take a pass over the rows."""
        return self.with_lengths(_count_rows(self.blocks))


def _count_rows(blocks: Any) -> tuple[int, ...]:
    declared = blocks.chunks[0]
    lengths = blocks.map_blocks(_length, chunks=(1,), meta=np.empty(0, np.intp))
    if math.isnan(blocks.size):
        return tuple(lengths.compute().tolist())
    if 0 in declared:  # No pass reads these blocks, so only this checks that they are empty.
        lengths[np.equal(declared, 0)].compute()
    return tuple(declared)


def _with_lengths(blocks: Any, lengths: tuple[int, ...], name: str) -> Any:
    if blocks.chunks[0] == lengths:
        return blocks
    task = partial(check_length, name, lengths)
    return blocks.map_blocks(task, chunks=(lengths,), meta=blocks._meta)


def _length(block: Any) -> Any:
    return np.array(block.shape[:1])


def read_chunks(X: Any) -> Chunks:
    if hasattr(type(X), "dims") and hasattr(type(X), "data"):
        X = X.data  # an xarray.DataArray
    if isinstance(X, da.Array):
        if X.ndim == 2 and math.isnan(X.shape[1]):
            raise ValueError("The number of columns is unknown: call X.compute_chunk_sizes().")
        check_shape(tuple(1 if math.isnan(size) else size for size in X.shape), "X")
        shuffled = is_shuffled(X)
        X = _whole_rows(with_checked_shapes(X, "X"))
        example = np.zeros((1, X.shape[1]), X.dtype)
        row_bytes = example.nbytes if isinstance(X._meta, np.ndarray) else 0
        blocks = _join(X.to_delayed().ravel().tolist(), X.chunks[0])
        dtype = read_data(example, Options()).dtype
        return Chunks(blocks, X.shape[1], dtype, None, row_bytes, shuffled)
    if not is_a(X, "dask.dataframe", "DataFrame"):
        raise ValueError(f"X must be a Dask array or DataFrame, not a {type(X).__name__}.")
    check_shape((1, len(X.columns)), "X")
    try:
        dtype = read_data(X._meta_nonempty.head(1), Options()).dtype
    except (TypeError, ValueError):
        dtype = np.dtype(np.float64)  # Dask's made-up row is no evidence: the real ones will tell
    blocks, d = _partitions(X, partial(in_declared_columns, X.columns)), len(X.columns)
    return Chunks(blocks, d, dtype, X.columns.tolist(), 8 * d, is_shuffled(blocks))


def _partitions(frame: Any, read: Callable[[int, Any], Any]) -> Any:
    """A 1-D array whose blocks are `read(number, partition)`, for a frame or a series."""
    # Simplifying is enough to read only the columns in use. Optimizing would also merge
    # partitions, and labels could then not be assigned to the frame.
    parts = frame.simplify().to_delayed(optimize_graph=False)
    return _join(parts, (math.nan,) * len(parts), read)


def _join(
    parts: list[Any], lengths: tuple[float, ...], read: Callable[[int, Any], Any] | None = None
) -> Any:
    name = f"kmeans-rows-{uuid4().hex}"
    layer: dict[Any, Any] = {}
    for at, part in enumerate(parts):
        key = name, at
        layer[key] = Task(key, read, at, TaskRef(part.key)) if read else Alias(key, part.key)
    graph = HighLevelGraph.from_collections(name, layer, parts)
    return da.Array(graph, name, (lengths,), meta=np.empty(0, dtype=object))


def _whole_rows(X: Any) -> Any:
    """Join chunks across the columns, in fewer rows where they would grow too large."""
    if X.numblocks[1] == 1:
        return X
    joined = max(X.chunks[0]) * X.shape[1] * X.dtype.itemsize
    too_large = not math.isnan(X.size) and joined > parse_bytes(dask.config.get("array.chunk-size"))
    return X.rechunk({0: "auto", 1: -1} if too_large else {1: -1})


def check_weights_pair_up(chunks: Chunks, sample_weight: Any) -> None:
    """Weights meet their rows by position, so both need a fixed order."""
    lazy = is_dask(sample_weight)
    if chunks.shuffled and (lazy or np.ndim(sample_weight)):
        raise no_fixed_order("X", "sample_weight would not line up with them")
    if lazy and is_shuffled(sample_weight):
        raise no_fixed_order("sample_weight", "they would not line up with those of X")


def aligned_weights(sample_weight: Any, lengths: tuple[int, ...]) -> Any:
    """None, or a Dask array with these chunks. Its values are checked chunk by chunk."""
    if sample_weight is None:
        return None
    n = sum(lengths)
    if not is_dask(sample_weight):
        if np.ndim(sample_weight) == 0:
            return da.full(n, read_weights(sample_weight, 1)[0], chunks=(lengths,))
        return da.from_array(read_weights(sample_weight, n), chunks=(lengths,), name=False)
    if is_a(sample_weight, "dask.dataframe", "Series"):
        weights = _partitions(sample_weight, _values)  # not optimized either, so ordered as X is
    else:
        weights = da.asarray(sample_weight)
    if weights.ndim == 1:
        weights = with_checked_shapes(weights, "sample_weight")
        weights = _with_lengths(weights, _count_rows(weights), "sample_weight")
    if weights.shape != (n,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n,)}.")
    return weights.rechunk((lengths,))


def _values(number: int, partition: Any) -> Any:
    return np.asarray(partition)


@dataclass(frozen=True)
class Reader:
    """How a worker reads a chunk."""

    options: Options
    dtype: np.dtype[Any]  # of results, as the collection declares it
    read_block: Read

    @classmethod
    def of(cls, chunks: Chunks, options: Measuring, read_block: Read = read_data) -> Reader:
        # A task has one of Dask's threads, and Dask has as many threads as there are cores.
        threads = options.n_threads or 1
        options = Options(metric=options.metric, p=options.p, n_threads=threads)
        return cls(options, chunks.dtype, read_block)

    def read(self, block: Any, first_row: int, weights: Any = None) -> Data:
        try:
            data = self.read_block(block, self.options)
        except ValueError as error:
            if not first_row:
                raise
            raise ValueError(
                f"In the chunk at row {first_row}, counting from its start: {error}"
            ) from None
        if data.dtype != self.dtype:
            data = self._in_declared_dtype(data, first_row)
        if weights is not None:
            data.weights = read_weights(weights, data.n, first_row)
        data.first_row = first_row
        return data

    def _in_declared_dtype(self, data: Data, first_row: int) -> Data:
        """All chunks must share the centres' dtype. Widening to it loses nothing."""
        values = widened(data.source)
        if not np.can_cast(values.dtype, self.dtype):
            # A missing value widens a column, and is then the better cause to name.
            raise non_finite(data.source, "X", data.columns, first_row) or ValueError(
                f"A chunk of X holds {values.dtype} values, but the Dask collection declares "
                f"{self.dtype}. Declare the real dtype, with `dtype=` or `meta=`."
            )
        return replace(read_data(values.astype(self.dtype), self.options), columns=data.columns)
