"""Records that are given as dicts."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from streameval.core.errors import Rejection
from streameval.core.messages import Documents

_BATCH = 10_000


def documents(records: Iterable[Mapping[str, Any]]) -> Iterator[Documents]:
    remaining = iter(records)
    while batch := [_plain(record) for record in islice(remaining, _BATCH)]:
        yield Documents(batch, "record {}".format)


def _plain(record: Any) -> Any:
    """The record with numpy's and pandas' values as Python's own."""

    def unwrap(value: Any) -> Any:
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, datetime):  # a subclass, such as pandas' Timestamp, or its NaT
            return datetime.fromisoformat(value.isoformat()) if value == value else None
        if type(value).__name__ == "NAType":  # pandas' missing value
            return None
        if isinstance(value, np.datetime64) or (not hasattr(value, "tolist") and _has_its_own_str(value)):
            return str(value)
        return value.tolist()

    try:
        return _as_json(msgspec.to_builtins(record, enc_hook=unwrap, builtin_types=(datetime, bytes)))
    except (AttributeError, TypeError, RecursionError):
        return Rejection("holds a value of a type that JSON could not carry", reason="malformed")


def _has_its_own_str(value: Any) -> bool:
    """As a path has, or pandas' periods, intervals and durations."""
    return any("__str__" in vars(kind) for kind in type(value).__mro__ if kind is not object)


def _as_json(value: Any) -> Any:
    """A dataframe says NaN where JSON says null."""
    if isinstance(value, dict):
        return {key: None if item != item else _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, list | tuple) else value
