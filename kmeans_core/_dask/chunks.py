"""A Dask array or frame, checked without computing it, as a list of chunks of whole rows."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Alias
from dask.utils import parse_bytes

from .._arrays import check_shape, is_a, is_dask
from .._input import Data, read_data, read_weights, standardized
from .._options import Options
from .._types import Doubles


@dataclass(frozen=True)
class Chunks:
    # A 1-D array as long as X, so that map_blocks pairs it with weights and labels. Its blocks
    # are really the chunks: arrays, sparse matrices or frames. Unknown lengths are NaN.
    blocks: Any
    d: int
    dtype: np.dtype[Any]  # of results
    columns: Any
    row_bytes: int  # 0 for sparse chunks, whose size is unknown

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(self.blocks.chunks[0])

    def first_rows(self) -> list[int] | None:
        """Where each chunk begins, if the lengths are known."""
        return None if math.isnan(self.blocks.size) else np.cumsum([0, *self.lengths]).tolist()

    def with_lengths(self, lengths: tuple[int, ...]) -> Chunks:
        return replace(self, blocks=_as_array(self.blocks.dask, self.blocks.name, lengths))

    def counted(self) -> Chunks:
        """The same with known lengths, which may take a pass over the rows."""
        if not math.isnan(self.blocks.size):
            return self
        lengths = self.blocks.map_blocks(_length, chunks=(1,), meta=np.empty(0, np.intp))
        return self.with_lengths(tuple(lengths.compute().tolist()))


def _length(block: Any) -> Any:
    return np.array(block.shape[:1])


def _as_array(graph: Any, name: str, lengths: tuple[float, ...]) -> Any:
    return da.Array(graph, name, (lengths,), meta=np.empty(0, dtype=object))


def read_chunks(X: Any) -> Chunks:
    if hasattr(type(X), "dims") and hasattr(type(X), "data"):
        X = X.data  # an xarray.DataArray
    if isinstance(X, da.Array):
        if X.ndim == 2 and math.isnan(X.shape[1]):
            raise ValueError("The number of columns is unknown: call X.compute_chunk_sizes().")
        check_shape(tuple(1 if math.isnan(size) else size for size in X.shape), "X")
        X = _whole_rows(X)
        example = np.zeros((1, X.shape[1]), X.dtype)
        row_bytes = example.nbytes if isinstance(X._meta, np.ndarray) else 0
        blocks = _join(X.to_delayed().ravel().tolist(), X.chunks[0])
        return Chunks(blocks, X.shape[1], read_data(example, Options()).dtype, None, row_bytes)
    if not is_a(X, "dask.dataframe", "DataFrame"):
        raise ValueError(f"X must be a Dask array or DataFrame, not a {type(X).__name__}.")
    check_shape((1, len(X.columns)), "X")
    try:
        dtype = read_data(X._meta_nonempty.head(1), Options()).dtype
    except (TypeError, ValueError):
        dtype = np.dtype(np.float64)  # Dask's made-up row is no evidence: the real ones will tell
    # Simplifying is enough to read only the columns in use. Optimizing would also merge
    # partitions, and labels could then not be assigned to the frame.
    parts, d = X.simplify().to_delayed(optimize_graph=False), len(X.columns)
    return Chunks(_join(parts, (math.nan,) * len(parts)), d, dtype, X.columns.tolist(), 8 * d)


def _join(parts: list[Any], lengths: tuple[float, ...]) -> Any:
    name = f"kmeans-rows-{uuid4().hex}"
    layer: dict[Any, Alias] = {
        (name, at): Alias((name, at), part.key) for at, part in enumerate(parts)
    }
    return _as_array(HighLevelGraph.from_collections(name, layer, parts), name, lengths)


def _whole_rows(X: Any) -> Any:
    """Join chunks across the columns, in fewer rows where they would grow too large."""
    if X.numblocks[1] == 1:
        return X
    joined = max(X.chunks[0]) * X.shape[1] * X.dtype.itemsize
    too_large = not math.isnan(X.size) and joined > parse_bytes(dask.config.get("array.chunk-size"))
    return X.rechunk({0: "auto", 1: -1} if too_large else {1: -1})


def aligned_weights(sample_weight: Any, lengths: tuple[int, ...]) -> Any:
    """None, or a Dask array with these chunks. Its values are checked chunk by chunk."""
    if sample_weight is None:
        return None
    n = sum(lengths)
    if not is_dask(sample_weight):
        if np.ndim(sample_weight) == 0:
            return da.full(n, read_weights(sample_weight, 1)[0], chunks=(lengths,))
        return da.from_array(read_weights(sample_weight, n), chunks=(lengths,), name=False)
    if hasattr(sample_weight, "to_dask_array"):
        sample_weight = sample_weight.to_dask_array()
    weights = da.asarray(sample_weight)
    if math.isnan(weights.size):
        weights = weights.copy().compute_chunk_sizes()
    if weights.shape != (n,):
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n,)}.")
    return weights.rechunk((lengths,))


@dataclass(frozen=True)
class Reader:
    """How a worker reads a chunk."""

    options: Options
    scaling: tuple[Doubles, Doubles] | None = None

    @classmethod
    def of(cls, options: Options, scaling: tuple[Doubles, Doubles] | None = None) -> Reader:
        # A task has one of Dask's threads, and Dask has as many threads as there are cores.
        threads = options.n_threads or 1
        return cls(Options(metric=options.metric, p=options.p, n_threads=threads), scaling)

    def read(self, block: Any, first_row: int, weights: Any = None) -> Data:
        try:
            data = read_data(block, self.options if self.scaling is None else Options())
        except ValueError as error:
            if not first_row:
                raise
            raise ValueError(
                f"In the chunk at row {first_row}, counting from its start: {error}"
            ) from None
        if self.scaling is not None:
            data = standardized(data, *self.scaling, self.options)
        if weights is not None:
            data.weights = read_weights(weights, data.rows.n, first_row)
        data.first_row = first_row
        return data
