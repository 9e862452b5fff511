"""Names for the array types in signatures. They are no strings, so any module can resolve them."""

from typing import Any, Protocol, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Doubles: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
Labels: TypeAlias = np.ndarray[Any, np.dtype[np.int32]]
Count: TypeAlias = int | np.integer[Any]
Indices: TypeAlias = np.ndarray[Any, np.dtype[np.intp]]


class HasArray(Protocol):
    def __array__(self) -> Any: ...


Table: TypeAlias = HasArray | list[Any] | tuple[Any, ...]
