"""Timestamps: ISO 8601, or an epoch number whose unit shows in its size."""

from datetime import UTC, date, datetime
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET

from streameval.core.arrays import Array
from streameval.core.errors import Rejection
from streameval.core.times import DAY, SECOND, Micros
from streameval.core.values import absent, number

_UNIT_EDGES = np.array([1e11, 1e14, 1e17])  # 1e11 is the year 5138 in seconds, and 1973 in milliseconds
_MICROS_PER_UNIT = np.array([1e6, 1e3, 1, 1e-3])
_EXCEL_DAYS_TO_1970 = 25569
_EARLIEST: Micros = -6e16  # the first century; anything before cannot be printed as a date


def read_timestamp(value: Any, pattern: str | None = None) -> Micros:
    """The time, or NaN where there is none."""
    if absent(value) or (isinstance(value, str) and not value.strip()):
        return np.nan
    if isinstance(value, str):
        value = _parse(value.strip(), pattern)
    if isinstance(value, date):
        when = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        return float(np.rint(_seconds(when) * SECOND))
    count = number(value, "timestamp")
    if pattern == "excel":
        moment = float(np.rint((count - _EXCEL_DAYS_TO_1970) * DAY / 1000)) * 1000
    else:
        moment = float(_from_epoch(np.array(count)))
    if moment < _EARLIEST:
        raise Rejection("lies before the year 100", "timestamp")
    return moment


def read_uniform_timestamps(values: list[Any]) -> Array | None:
    """The whole column at once, if it is all absent, all epoch numbers or all RFC 3339."""
    types = set(map(type, values))
    if types <= {type(UNSET), type(None)}:
        return np.full(len(values), np.nan)
    try:
        if types <= {int, float}:
            counts = np.fromiter(values, float, len(values))
            return _from_epoch(counts) if np.isfinite(counts).all() and counts.min() >= 0 else None
        moments = msgspec.convert(values, list[datetime])
        return np.rint(np.fromiter(map(_seconds, moments), float, len(values)) * SECOND)  # type: ignore[no-any-return]
    except (msgspec.ValidationError, OverflowError, ValueError):
        return None


def _seconds(when: datetime) -> float:
    return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp()


def _from_epoch(counts: Array) -> Array:
    moments: Array = np.rint(counts * _MICROS_PER_UNIT[_UNIT_EDGES.searchsorted(np.abs(counts), side="right")])
    return moments


def _parse(text: str, pattern: str | None) -> datetime | float:
    try:
        if pattern and "%" in pattern:
            return datetime.strptime(text, pattern)
        if pattern or (text.replace(".", "", 1).isdecimal() and len(text) != len("20260301")):
            return float(text)
        return datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    except ValueError:
        expected = "timestamp_format" if pattern else "ISO 8601 or an epoch number; set timestamp_format for others"
        raise Rejection(f"does not match {expected}", "timestamp") from None
