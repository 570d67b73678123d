"""Timestamps: ISO 8601, or an epoch number whose unit shows in its size."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import filterfalse, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.columns import Column, as_floats, as_mask, kept_where
from streameval.core.errors import ConfigError, Rejection
from streameval.core.times import DAY, END, SECOND, Duration, Micros
from streameval.core.values import absent, is_empty, number

_UNIT_EDGES = np.array([1e11, 1e14, 1e17])  # 1e11 is the year 5138 in seconds, and 1973 in milliseconds
_MICROS_PER_UNIT = np.array([1e6, 1e3, 1, 1e-3])
_TICKS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_RFC_3339 = r"^(19|20|21)\d\d-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d{1,9})?"  # nanoseconds overflow in other centuries
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EXCEL_DAYS_TO_1970 = 25569
_EARLIEST: Micros = -6e16  # the first century; anything before cannot be printed as a date
_ONLY_DIGITS = re.compile(r"(%[YymdjHMS])+")
_WHOLE_NUMBER = re.compile(r"([0-9]+)(\.0+)?")
_DAY_IN_DIGITS = re.compile(r"(19[7-9]|20\d)\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")
_FORMATS_BY_LENGTH = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # ten digits are seconds since 1970
_ENOUGH_TO_TELL = 100


class TimeReader:
    """Reads one source's timestamps. Its first ones tell whether a number such as 20260301 is a date or seconds."""

    def __init__(self, pattern: str | None) -> None:
        self._pattern = pattern
        self._has_dates: bool | None = None

    @property
    def is_settled(self) -> bool:
        return self._pattern is not None or self._has_dates is not None

    @property
    def reads_plainly(self) -> bool:
        """Whether `read_timestamps` gives the same."""
        return not (self._pattern or self._has_dates)

    def settle(self, values: Iterable[Any]) -> None:
        if not self.is_settled and (first := list(islice(filterfalse(is_empty, values), _ENOUGH_TO_TELL))):
            self._has_dates = sum(_format_of_digits(one) is not None for one in first) > 0.8 * len(first)

    def __call__(self, value: Any) -> Micros:
        return read_timestamp(value, _format_of_digits(value) if self._has_dates else self._pattern)


def read_timestamp(value: Any, pattern: str | None = None) -> Micros:
    """The time, or NaN where there is none."""
    if absent(value) or (isinstance(value, str) and not value.strip()):
        return np.nan
    if pattern and _ONLY_DIGITS.fullmatch(pattern):
        value = _as_digits(value, pattern)
    if isinstance(value, str):
        value = _parse(value.strip(), pattern)
    if isinstance(value, date):
        when = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        return float(((when if when.tzinfo else when.replace(tzinfo=UTC)) - _EPOCH) // timedelta(microseconds=1))
    count = number(value, "timestamp")
    if pattern == "excel":
        moment = float(np.rint((count - _EXCEL_DAYS_TO_1970) * DAY / 1000)) * 1000
    else:
        moment = float(_from_epoch(np.array(count)))
    if moment < _EARLIEST:
        raise Rejection("lies before the year 100", "timestamp")
    return moment


def typed_time(text: str, option: str, now: Micros) -> Micros:
    """A time as a user typed it: ISO 8601, an epoch number, or a duration before now."""
    with suppress(ValueError):
        if text.strip()[-1:].isalpha() and 0 < (length := Duration(text.strip()).micros) < END:
            return max(now - length, _EARLIEST)
    with suppress(Rejection):
        if abs(moment := read_timestamp(text)) < END:
            return moment
    raise ConfigError(
        f"{option}: {text!r} is neither ISO 8601, as in 2026-03-01T10:00:00Z, nor an epoch number, nor a duration ago, "
        "such as 2d"
    )


def read_timestamps(column: Column) -> Array:
    """The times of the rows that hold an epoch number or plain RFC 3339 text, and NaN for the others."""
    if column.type == pa.string():
        for zone, pattern in (("UTC", _RFC_3339 + r"(Z|[-+]\d\d:\d\d)$"), (None, _RFC_3339 + "$")):
            is_plain = as_mask(pc.match_substring_regex(column, pattern))
            if is_plain.any():
                with suppress(pa.ArrowInvalid):
                    return read_timestamps(kept_where(column, is_plain).cast(pa.timestamp("ns", zone)))
    if pa.types.is_timestamp(column.type):
        counts = column.cast(pa.int64()).fill_null(0).to_numpy()
        per_second = _TICKS_A_SECOND[column.type.unit]
        moments = counts // 1000 + 0.0 if per_second > SECOND else counts * (SECOND / per_second)
        return np.where(as_mask(column.is_valid()) & (moments >= _EARLIEST), moments, np.nan)
    moments = _from_epoch(as_floats(column))
    return np.where((moments >= _EARLIEST) & (moments < np.inf), moments, np.nan)


def _from_epoch(counts: Array) -> Array:
    moments: Array = np.rint(counts * _MICROS_PER_UNIT[_UNIT_EDGES.searchsorted(np.abs(counts), side="right")])
    return moments


def _as_digits(value: Any, pattern: str) -> Any:
    """A date that has been a number may have lost a zero in front. Other numbers stay epoch numbers."""
    width, digits = len(_EPOCH.strftime(pattern)), _digits_of(value)
    if len(digits) == width - 1 and not isinstance(value, str) and not pattern.startswith("%Y"):
        digits = "0" + digits
    return digits if len(digits) == width else value


def _format_of_digits(value: Any) -> str | None:
    digits = _digits_of(value)
    return _FORMATS_BY_LENGTH.get(len(digits)) if _DAY_IN_DIGITS.match(digits) else None


def _digits_of(value: Any) -> str:
    """Of a whole number, or of its text. Anything else has none."""
    is_plain = isinstance(value, str | float | Decimal) or (isinstance(value, int) and 0 < value < 1e14)
    whole = _WHOLE_NUMBER.fullmatch(str(value).strip()) if is_plain else None
    return whole[1] if whole else ""


def _parse(text: str, pattern: str | None) -> datetime | float:
    try:
        if pattern and "%" in pattern:
            return datetime.strptime(text, pattern)
        if pattern or (text.replace(".", "", 1).isdecimal() and len(text) != len("20260301")):
            return float(text)
        return datetime.fromisoformat(text.upper().removesuffix(" UTC"))
    except ValueError:
        usual = "ISO 8601 or an epoch number; set timestamp_format for others"
        expected = f"the timestamp_format {pattern}" if pattern else usual
        raise Rejection(f"does not match {expected}", "timestamp") from None
