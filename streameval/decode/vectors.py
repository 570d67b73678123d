"""Reading the values of a feature that are lists of numbers."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array, starts_of
from streameval.core.columns import Column, bytes_of, from_bytes, lengths_of
from streameval.core.vectors import as_vector
from streameval.decode.extracted import Values, as_column
from streameval.stats.vectors import MOST_DIMENSIONS, NUMBER, category_of

_LARGEST = 1e30
_FEWEST_IN_TEXT = 3
"""Text such as `[0, 5]` is a category."""


class Vectors(NamedTuple):
    packed: Column
    """Null where a value is none, or has a number that is not finite."""
    longest: int
    """Also among those that are too long."""

    def categories(self) -> Column:
        lengths, places = np.unique(lengths_of(self.packed) // NUMBER.itemsize, return_inverse=True)
        return pa.array([category_of(one) if one else None for one in lengths.tolist()], pa.string()).take(places)


def is_list_of_numbers(kind: pa.DataType) -> bool:
    is_list = pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)
    return bool(is_list and (pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)))


def read_vectors(values: Values) -> Vectors | None:
    """None if no value is a list of numbers."""
    if (column := as_column(values)) is not None:
        if is_list_of_numbers(column.type):
            return _of_column(column)
        if column.type != pa.string() or not np.any(bytes_of(column)[0] == ord("]")):
            return None
        values = column.to_pylist()
    if set(map(type, values)).isdisjoint((list, dict, tuple, str, np.ndarray)):
        return None
    found = list(map(_vector, values))
    if not (longest := max((len(one) for one in found if one is not None), default=0)):
        return None
    arrays = [_numbers(one) for one in found]
    return _packed(np.concatenate(arrays), np.array(list(map(len, arrays))), longest)


def _vector(value: Any) -> Any:
    is_sequence = isinstance(value, tuple) or (isinstance(value, np.ndarray) and value.ndim == 1)
    vector = as_vector(value) or (value if is_sequence else None)
    if vector is None or len(vector) < (_FEWEST_IN_TEXT if isinstance(value, str) else 1):
        return None
    return vector if isinstance(vector[0], int | float | np.number) and not isinstance(vector[0], bool) else None


def _numbers(vector: Any) -> Array:
    if vector is not None and len(vector) <= MOST_DIMENSIONS:
        with suppress(ValueError, TypeError, OverflowError):
            return np.fromiter(vector, float, len(vector))
    return np.zeros(0)


def _of_column(column: Column) -> Vectors:
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    numbers = column.flatten().to_numpy(zero_copy_only=False)
    return _packed(numbers, lengths, int(lengths.max(initial=0)))


def _packed(numbers: Array, lengths: Array, longest: int) -> Vectors:
    starts, is_fit = starts_of(lengths), (lengths > 0) & (lengths <= MOST_DIMENSIONS)
    with np.errstate(over="ignore"):
        numbers = np.ascontiguousarray(numbers, NUMBER)
    is_fit[starts.searchsorted(np.flatnonzero(~(np.abs(numbers) <= _LARGEST)), "right") - 1] = False
    packed = from_bytes(numbers.view(np.uint8), starts * NUMBER.itemsize)
    if not is_fit.all():
        packed = packed.take(pa.array(np.arange(len(packed)), mask=~is_fit))
    return Vectors(packed, longest)
