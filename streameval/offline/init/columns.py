"""A sample as columns, and what each of them looks like."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from streameval.config.guesses import fields_in, likeliest_path
from streameval.core.errors import Rejection
from streameval.core.times import DAY, Micros, wall_clock
from streameval.core.timestamps import read_timestamp
from streameval.offline.init.samples import Sample
from streameval.sources.files.columns import is_nameless_index

_YEAR_1990: Micros = 20 * 365 * DAY
_DATES = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d")
_TIME_FORMATS = [date + time for date in _DATES for time in ("", " %H:%M", " %H:%M:%S")]
_TIME_FORMATS += ["%Y%m%d" + time for time in ("", "%H", "%H%M", "%H%M%S")]
_ENOUGH_TO_TELL = 500


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def as_name(value: Any) -> str:
    """As the decoder spells an id or a class."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


class Column:
    def __init__(self, path: str, by_row: dict[int, Any]) -> None:
        self.path, self.by_row, self.values = path, by_row, list(by_row.values())
        self.some = self.values[:: math.ceil(len(self.values) / _ENOUGH_TO_TELL)]
        self.is_list = _mostly(isinstance(one, list) for one in self.some)
        self.is_mapping = _mostly(isinstance(one, dict) for one in self.some)
        self.is_plain = not (self.is_list or self.is_mapping)
        self.is_numeric = _mostly(map(is_number, self.some))
        self.has_fractions = any(isinstance(one, float) and one % 1 for one in self.some)

    def suggests(self, *fields: str) -> bool:
        return any(likeliest_path(field, [self.path]) for field in fields)

    @cached_property
    def counts(self) -> Counter[str]:
        """Of its values, or of the items of its lists and the keys of its mappings."""
        return Counter(
            as_name(item) for one in self.values for item in (one if isinstance(one, list | dict) else [one])
        )

    @cached_property
    def items(self) -> list[Any]:
        """What its lists and mappings hold."""
        held = (one.values() if isinstance(one, dict) else one for one in self.some if isinstance(one, list | dict))
        return [item for one in held for item in one]

    @property
    def holds_numbers(self) -> bool:
        return _mostly(map(is_number, self.items))

    @property
    def holds_fractions(self) -> bool:
        return self.holds_numbers and any(is_number(one) and one % 1 for one in self.items)

    @property
    def width(self) -> int:
        return max((len(one) for one in self.some if isinstance(one, list | dict)), default=0)

    @cached_property
    def numbers(self) -> list[float]:
        return list(filter(is_number, self.values if self.is_plain else self.items))

    @cached_property
    def time_formats(self) -> list[str | None]:
        """Each `timestamp_format` under which it holds times. A number is a time only if its name says so."""
        if not self.is_plain or (self.is_numeric and not self.suggests("timestamp")):
            return []
        if _mostly(_is_time(one, None) for one in self.some):
            return [None]
        return [pattern for pattern in _TIME_FORMATS if all(_is_time(one, pattern) for one in self.some)]

    def time_at(self, row: int) -> Micros:
        try:
            return read_timestamp(self.by_row.get(row), self.time_formats[0])
        except Rejection:
            return math.nan


def columns_of(sample: Sample) -> list[Column]:
    found: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for at, row in enumerate(sample.rows):
        for path, value in fields_in(row):
            if value not in (None, "") and not (isinstance(value, float) and not math.isfinite(value)):
                found[path][at] = value
    found["$key"] = {at: key for at, key in enumerate(sample.keys) if key}
    return [Column(path, by_row) for path, by_row in found.items() if by_row and not is_nameless_index(path)]


def named(columns: Iterable[Column], *fields: str) -> Column | None:
    """The one whose name suggests a field, the first field that any does."""
    by_path = {column.path: column for column in columns}
    return next((by_path[path] for field in fields if (path := likeliest_path(field, by_path))), None)


def named_or_first(columns: list[Column], *fields: str) -> Column | None:
    return named(columns, *fields) or next(iter(columns), None)


def _mostly(answers: Iterable[bool]) -> bool:
    counts = Counter(answers)
    return counts[True] > 4 * counts[False]


def _is_time(value: Any, pattern: str | None) -> bool:
    try:
        return _YEAR_1990 < read_timestamp(value, pattern) < wall_clock() + DAY
    except Rejection:
        return False
