"""Holding each block to the shape or columns that its collection declares. Dask never does."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from .._data.arrays import is_a


def with_checked_shapes(array: Any, name: str) -> Any:
    """The same Dask array. Check before rechunking, which cuts blocks by their declared shapes."""
    return array.map_blocks(partial(_check_shape, name, array.chunks), meta=array._meta)


def _check_shape(
    name: str, chunks: tuple[tuple[float, ...], ...], block: Any, block_id: Any = None
) -> Any:
    declared = tuple(sizes[at] for sizes, at in zip(chunks, block_id, strict=True))
    shape = np.shape(block)
    if len(shape) == len(declared) and all(
        math.isnan(wanted) or size == wanted for size, wanted in zip(shape, declared, strict=True)
    ):
        return block
    if shape[:1] == (0,) and not declared[0] > 0:  # such as np.array([]), from an empty file
        return np.empty((0, *map(int, declared[1:])), block.dtype)
    raise ValueError(
        f"Block {block_id} of {name} has shape {shape}, but its Dask array declares "
        f"{declared}. Declare the real shape, for example with map_blocks(..., chunks=...)."
    )


def check_length(name: str, lengths: tuple[int, ...], block: Any, block_id: Any = None) -> Any:
    """The block, if it is still as long as when the rows were counted."""
    (at,) = block_id
    if block.shape[0] != lengths[at]:
        raise ValueError(
            f"Chunk {at} of {name} has {block.shape[0]} rows, but had {lengths[at]} when it was "
            "last computed. Fix its rows with persist(), or write them to a file."
        )
    return block


def in_declared_columns(columns: Any, number: int, partition: Any) -> Any:
    """A frame's partition, with its columns matched by name as Dask's own compute() does."""
    if not is_a(partition, "pandas", "DataFrame"):
        found = f"is a {type(partition).__name__}"
    elif partition.columns.equals(columns) or not len(partition):
        return partition
    elif partition.columns.is_unique and set(partition.columns) == set(columns):
        return partition[columns]
    else:
        found = f"has the columns {partition.columns.tolist()}"
    raise ValueError(
        f"Partition {number} of X {found}, but its Dask frame declares the columns "
        f"{columns.tolist()}. Declare the real ones, for example with "
        "map_partitions(..., meta=...)."
    )
