"""Records as a column of raw values for each field path."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
from msgspec import UNSET

from streameval.core.arrays import Array
from streameval.core.columns import Column
from streameval.core.messages import Rejected, Undecoded

Values = Column | list[Any]
"""Null in a column, and UNSET in a list, mean that the record lacks the field. Only a list tells that from null."""

ARROW_TYPES: dict[type, pa.DataType] = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}


class Part(NamedTuple):
    """Rows whose columns are of one type each."""

    columns: dict[str, Values]
    origins: Array
    """For each row, the index of its record."""


@dataclass
class Extracted:
    records: Undecoded
    parts: list[Part] = field(default_factory=list)
    skipped: int = 0
    rejected: list[Rejected] = field(default_factory=list)


def as_column(values: Values) -> Column | None:
    """None unless the values are plain and all of one type."""
    if not isinstance(values, list):
        return values
    found = set(map(type, values))
    types = found - {type(None), type(UNSET)}
    if not types:
        return pa.nulls(len(values))
    if len(types) == 1 and (kind := ARROW_TYPES.get(types.pop())):
        with suppress(OverflowError, UnicodeError):
            return pa.array([None if one is UNSET else one for one in values] if type(UNSET) in found else values, kind)
    return None


def values_at(values: Values, rows: Array) -> list[Any]:
    if isinstance(values, list):
        return values if len(rows) == len(values) else [values[at] for at in rows.tolist()]
    taken = values.take(rows)
    if pa.types.is_timestamp(taken.type):  # as a number, since a datetime holds neither nanoseconds nor every year
        taken = taken.cast(pa.timestamp("us", taken.type.tz), safe=False).cast(pa.int64())
    return [UNSET if value is None else value for value in taken.to_pylist()]
