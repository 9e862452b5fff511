"""From whatever holds the caller's numbers to a 2-D array that the kernels can read.

Nothing is copied that can be read as it is. A missing value of any kind becomes NaN, which the
kernels meet without a pass of its own; text and other non-numbers are refused here.
"""

from __future__ import annotations

import mmap
import sys
from datetime import date, time, timedelta
from numbers import Complex, Real
from typing import Any

import numpy as np

from .rules import ParameterError
from .types import Array

MOST_ROWS = 2**40
MOST_COLUMNS = 2**31 - 1
# Where a frame must be copied, laying it out by rows repays a fit up to this many columns.
_NARROW = 32
_BLOCK_ROWS = 4096  # whose cache lines are still there for the next column
_LARGEST_COPY = 2**25
# NumPy has no bfloat16, so its bits go to the kernels in a record. NumPy needs them `widened`.
_BFLOAT16 = np.dtype([("bfloat16", np.uint16)], align=True)
_READABLE = frozenset([*map(np.dtype, "?bBhHiIlLqQefd"), _BFLOAT16])


def is_a(value: Any, module: str, *classes: str) -> bool:
    """isinstance for a library that may not be installed, and is not worth importing."""
    loaded = sys.modules.get(module)
    return loaded is not None and any(isinstance(value, getattr(loaded, c, ())) for c in classes)


def is_sparse(X: Any) -> bool:
    return is_a(X, "scipy.sparse", "sparray", "spmatrix")


def is_dask(X: Any) -> bool:
    if type(X) is np.ndarray:  # spares small calls the failed look-up
        return False
    return hasattr(type(X), "__dask_graph__") and X.__dask_graph__() is not None


def is_mapped(array: Any) -> bool:
    """Whether the values lie in a memory map."""
    if (owner := getattr(array, "base", None)) is None:
        return False
    while isinstance(owner, (np.ndarray, memoryview)):
        owner = owner.base if isinstance(owner, np.ndarray) else owner.obj
    return isinstance(owner, mmap.mmap)


def is_ready(X: Any) -> bool:
    """The quick test for the usual input, which needs no other."""
    return (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in _READABLE
        and X.flags.aligned
        and 0 < X.size <= MOST_COLUMNS
    )


def place(row: int, column: int, columns: Any = None) -> str:
    return f"row {row}, column {column if columns is None else repr(columns[column])}"


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected 2D array for {name}, got {len(shape)}D array of shape {shape} instead. "
            "Reshape your data with reshape(-1, 1) for one column or reshape(1, -1) for one row."
        )
    for size, most, what in (shape[0], MOST_ROWS, "sample"), (shape[1], MOST_COLUMNS, "feature"):
        if not 0 < size <= most:
            limit = f"maximum of {most} is allowed" if size else "minimum of 1 is required"
            raise ValueError(f"{name} has {size} {what}(s) (shape={shape}) while a {limit}.")


def widened(array: Array) -> Array:
    """The array, or a float64 copy if NumPy cannot compute with its dtype."""
    if array.dtype != _BFLOAT16:
        return array
    return (array["bfloat16"].astype(np.uint32) << 16).view(np.float32).astype(np.float64)


def read_table(X: Any, name: str, one_pass: bool = False) -> tuple[Array, list[Any] | None]:
    """A dense, non-empty array, and the names of its columns if X is a frame."""
    narrow = 0 if one_pass else _NARROW
    if is_a(X, "pandas", "DataFrame"):
        check_shape(X.shape, name)
        columns, dtypes = X.columns.tolist(), set(X.dtypes.to_numpy())
        # Only among NumPy's own dtypes does pandas convert a frame as it would each column.
        if all(isinstance(dtype, np.dtype) and dtype in _READABLE for dtype in dtypes) and (
            len(columns) > narrow or len(X) <= _BLOCK_ROWS or _is_one_block(X)
        ):
            return as_numbers(X.to_numpy(np.result_type(*dtypes)), name), columns
        parts = [series for _, series in X.items()]
    elif is_a(X, "polars", "DataFrame"):
        check_shape(X.shape, name)
        columns, (dtype, *others) = X.columns, set(X.dtypes)
        if not others and dtype.is_numeric() and not _is_int128(dtype):
            try:
                array = X.to_numpy(allow_copy=False)
            except RuntimeError:
                array = X.to_numpy(order="fortran" if len(columns) > narrow else "c")
            return as_numbers(array, name, columns), columns
        parts = X.get_columns()
    elif is_a(X, "pyarrow", "Table", "RecordBatch"):
        check_shape(X.shape, name)
        columns, parts = X.column_names, X.columns
    else:
        array = as_array(X, name)
        if array.ndim == 0 and array.dtype == object:
            raise TypeError(f"Expected 2D array, list or frame for {name}, got {type(X).__name__}.")
        check_shape(array.shape, name)
        return as_numbers(array, name), None
    # Each column is converted alone, never by way of objects.
    arrays = [as_array(part, name) for part in parts]
    if len(arrays) == 1 and arrays[0].ndim == 2:
        return read_table(arrays[0], name)
    return _join(arrays, columns, name, len(arrays) > narrow), columns


def _is_one_block(frame: Any) -> bool:
    """Whether pandas is likely to give a view. Its copies are laid out by column."""
    first, last = frame.iloc[:, 0].to_numpy().base, frame.iloc[:, -1].to_numpy().base
    return first is last and frame.dtypes.nunique() == 1


def _is_int128(polars_dtype: Any) -> bool:
    return str(polars_dtype).endswith("Int128")


def _join(arrays: list[Array], columns: list[Any], name: str, by_column: bool) -> Array:
    """Separate columns in one array."""
    for at, (values, column) in enumerate(zip(arrays, columns, strict=True)):
        if values.ndim != 1:
            raise ValueError(
                f"Column {column!r} of {name} holds arrays, not numbers. If those are the rows, "
                "pass that column alone."
            )
        arrays[at] = widened(as_numbers(values[:, None], name, [column]))[:, 0]
    dtype = np.result_type(*{array.dtype for array in arrays})
    if by_column:
        return np.array(arrays, dtype).T
    joined = np.empty((len(arrays[0]), len(arrays)), dtype)
    for first in range(0, len(joined), _BLOCK_ROWS):
        for target, values in zip(joined[first : first + _BLOCK_ROWS].T, arrays, strict=True):
            target[:] = values[first : first + _BLOCK_ROWS]
    return joined


def as_array(X: Any, name: str) -> Array:
    """An ndarray of any shape and dtype. A column of lists has a row for each."""
    if is_sparse(X):
        X = X.toarray()
    elif isinstance(X, (list, tuple)):
        return _from_sequence(X, name)
    elif is_a(X, "numpy.ma", "MaskedArray") and X.dtype.names is None and X.mask.any():
        X = np.where(X.mask, np.nan if X.dtype.kind in "biuf" else np.array(None), X.data)
    elif is_a(X, "torch", "Tensor"):
        X = _from_torch(X)
    elif is_a(X, "pyarrow", "Array", "ChunkedArray"):
        X = _from_arrow(X, name)
    elif is_a(X, "polars", "Series"):
        X = _from_polars(X)
    elif hasattr(X, "__dlpack__") and not hasattr(X, "__array__"):
        X = np.from_dlpack(X)
    array = np.asarray(X)
    if array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        return array.view(_BFLOAT16)
    if array.ndim == 1 and array.dtype == object and any(map(_is_row, array[:_BLOCK_ROWS])):
        return _from_sequence(array.tolist(), name)
    return array


def _is_row(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) == 1


def _from_torch(tensor: Any) -> Any:
    torch, tensor = sys.modules["torch"], tensor.detach().resolve_conj().resolve_neg()
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(_BFLOAT16)
    return tensor.double() if tensor.is_floating_point() and tensor.itemsize == 1 else tensor


def _from_arrow(column: Any, name: str) -> Any:
    import pyarrow.compute

    kind, types = column.type, pyarrow.types
    if types.is_dictionary(kind):  # Arrow's own conversion gives its nulls a value
        return as_array(column.cast(kind.value_type), name)
    if (types.is_fixed_size_list(kind) or types.is_list(kind) or types.is_large_list(kind)) and (
        len(pyarrow.compute.list_value_length(column).unique()) == 1 and not column.null_count
    ):
        values = as_array(pyarrow.compute.list_flatten(column), name)
        return values.reshape(len(column), len(values) // len(column), *values.shape[1:])
    return column


def _from_polars(column: Any) -> Any:
    polars = sys.modules["polars"]
    if _is_int128(column.dtype):  # which NumPy lacks
        return column.cast(polars.Float64)
    if column.dtype == polars.List and len(lengths := column.list.len().drop_nulls().unique()) == 1:
        return column.list.to_array(lengths[0])
    return column


def _from_sequence(rows: Any, name: str) -> Array:
    # NumPy would drop the masks of these rows, and cannot read every tensor.
    kinds = {kind.__name__ for kind in set(map(type, rows))}
    if not kinds.isdisjoint(("MaskedArray", "Tensor", "Parameter")):
        rows = [as_array(row, name) for row in rows]
    try:
        array = np.asarray(rows)
    except ValueError as error:
        lengths = [len(row) if hasattr(row, "__len__") else None for row in rows]
        for row, length in enumerate(lengths):
            if length is None and _is_missing(rows[row]):
                raise ValueError(f"Input {name} contains a missing value at row {row}.") from None
        for row, length in enumerate(lengths):
            if length != lengths[0]:
                raise ValueError(
                    f"The rows of {name} differ in length: row 0 has {lengths[0] or 'no'} values "
                    f"and row {row} has {length or 'no'} values."
                ) from None
        raise ValueError(f"{name} must be rows of single numbers: {error}") from None
    # One text or complex value makes NumPy convert all the others, which hides where it is.
    return np.array(rows, dtype=object) if array.dtype.kind in "USc" else array


def as_numbers(array: Array, name: str, columns: Any = None) -> Array:
    """A 2-D array in a dtype and alignment that the kernels read."""
    dtype = array.dtype
    if dtype in _READABLE:
        return array if array.flags.aligned else converted(array, dtype, is_mapped(array))
    if dtype.kind == "O":
        return _from_objects(array, name, columns)
    if not array.size:  # the values of an all-zero sparse matrix
        return np.empty(array.shape)
    if dtype.kind == "c":
        row, column = divmod(int((array.imag != 0).argmax()), array.shape[1])
        raise refusal(array[row, column], name, place(row, column, columns))
    if dtype.kind in "biuf" and dtype.newbyteorder("=") in _READABLE:
        return converted(array, dtype.newbyteorder("="), is_mapped(array))
    if dtype.kind == "f" or np.can_cast(dtype, np.float64):  # long double, 8-bit floats
        with np.errstate(over="ignore"):
            return converted(array, np.dtype(np.float64), is_mapped(array))
    raise refusal(array[0, 0], name, place(0, 0, columns))


def converted(array: Array, dtype: np.dtype[Any], on_disk: bool) -> Array:
    """A copy of a 2-D array in this dtype. With `on_disk`, a large one is a temporary file."""
    if array.size * dtype.itemsize <= _LARGEST_COPY or not on_disk:
        return array.astype(dtype)
    from tempfile import TemporaryFile

    # Written rather than filled through a map, where a full disk would kill the process.
    with TemporaryFile() as file:
        step = max(1, 2**20 // array.shape[1])
        for first in range(0, len(array), step):
            file.write(array[first : first + step].astype(dtype, order="C").data)
        file.flush()
        return np.asarray(np.memmap(file, dtype, "r", shape=array.shape))


def _from_objects(array: Array, name: str, columns: Any) -> Array:
    kinds = set(map(type, array.ravel("K")))
    if all(issubclass(kind, (float, int, np.floating, np.bool_)) for kind in kinds):
        try:
            return array.astype(np.float64)
        except OverflowError:
            pass  # found below
    numbers = np.empty(array.shape)
    for (row, column), value in np.ndenumerate(array):
        # float() would read numeric-looking text, and a time or complex number in part.
        if _is_no_number(value):
            raise refusal(value, name, place(row, column, columns))
        try:
            numbers[row, column] = np.nan if _is_missing(value) else float(value)
        except (TypeError, ValueError, OverflowError) as error:
            where = place(row, column, columns)
            raise ParameterError(
                f"Input {name} contains no usable number at {where}: {error}"
            ) from None
    return numbers


def _is_missing(value: Any) -> bool:
    is_nan = isinstance(value, float) and value != value
    return is_nan or value is None or value is getattr(sys.modules.get("pandas"), "NA", None)


def _is_no_number(value: Any) -> bool:
    times = (date, time, timedelta, np.timedelta64, np.datetime64)
    return isinstance(value, (str, bytes, bytearray, *times)) or (
        isinstance(value, Complex) and not isinstance(value, Real)
    )


def refusal(value: Any, name: str, where: str) -> ValueError:
    if isinstance(value, (complex, np.complexfloating)):
        return ValueError(f"Complex data not supported: {name} contains {value} at {where}.")
    what = "text" if isinstance(value, (str, bytes)) else f"a {type(value).__name__}"
    return ValueError(
        f"Input {name} must hold numbers, but contains {what} ({str(value)[:40]!r}) at {where}."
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
