"""Arrow columns of text and bytes, and the ways between them and numpy."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array, owners_of

Column: TypeAlias = pa.Array
Which = Array | slice
"""Some rows: their positions, a mask, or a slice."""


def take(column: Column, which: Which) -> Column:
    if isinstance(which, slice):
        return column[which]
    return column.filter(which) if which.dtype == bool else column.take(which)


def concatenate(columns: Sequence[Column]) -> Column:
    return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)


def as_mask(flags: Column) -> Array:
    """Null is false."""
    mask: Array = (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)
    return mask


def kept_where(column: Column, is_kept: Array) -> Column:
    """The column with null in its other rows."""
    return column if is_kept.all() else pc.if_else(is_kept, column, None)


def bytes_of(column: Column) -> tuple[Array, Array]:
    """The bytes behind a column of text or bytes, and where in them each value starts and the last one ends."""
    _, offsets, data = column.buffers()
    if not len(column):
        return np.zeros(0, np.uint8), np.zeros(1, np.int32)
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int32, len(column) + 1, 4 * column.offset)


def lengths_of(column: Column) -> Array:
    """In bytes."""
    return np.diff(bytes_of(column)[1])


def from_bytes(data: Array | bytes, starts: Array) -> Column:
    """The reverse of `bytes_of`. It copies none of the data."""
    buffers = [None, pa.py_buffer(starts.astype(np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(starts) - 1, buffers)


def pack(items: Array) -> Column:
    """Each item as a payload of its own."""
    return from_bytes(np.ascontiguousarray(items).view(np.uint8), np.arange(len(items) + 1) * items.itemsize)


def items_of(payloads: Column, dtype: np.dtype[Any]) -> Array:
    """The items of all the payloads, each of which is a packed array, as one array."""
    data, starts = bytes_of(payloads)
    return data[starts[0] : starts[-1]].view(dtype)


def unpack(payloads: Column, dtype: np.dtype[Any]) -> tuple[Array, Array]:
    """`items_of`, and for each item the row that it came from."""
    starts = bytes_of(payloads)[1]
    return items_of(payloads, dtype), owners_of((starts - starts[0]) // dtype.itemsize)


def distinct_values(column: Column) -> tuple[Column, Array]:
    """The distinct values in the order of their first rows, null among them, and each row's place there."""
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)


def read_distinct(column: Column, read: Callable[[Any], Any], kind: pa.DataType) -> Column:
    """Calls `read` once for each distinct value. A row is null where it rejects the value or gives None."""

    def attempt(value: Any) -> Any:
        try:
            return read(value)
        except Exception:  # reading that row by itself then gives the cause
            return None

    if column.null_count == len(column):
        return pa.repeat(pa.scalar(attempt(None), kind), len(column))
    values, places = distinct_values(column)
    results = pa.array([attempt(value) for value in values.to_pylist()], kind)
    return column if results.equals(values) else results.take(places)


def as_floats(column: Column) -> Array:
    """NaN for each row that is not a number."""
    if column.type not in (pa.float64(), pa.int64()):
        return np.full(len(column), np.nan)
    floats: Array = column.to_numpy(zero_copy_only=False) + 0.0  # the sum turns -0.0 into 0.0
    return floats
