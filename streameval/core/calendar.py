"""Which hours are in a working day, and which in a weekend or a holiday."""

import re
from collections.abc import Container
from datetime import date, datetime
from functools import cache
from zoneinfo import ZoneInfo

from streameval.core.sections import Section

_SATURDAY = 5


class Calendar(Section, kw_only=True):
    timezone: str = "UTC"
    holidays: list[str] = []

    def __post_init__(self) -> None:
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"`timezone`: {self.timezone!r} is no time zone, such as America/New_York") from None
        for entry in self.holidays:
            _dates_of(entry)

    def hours_off(self, day: int) -> tuple[bool, ...]:
        """For each hour of a day in UTC, counted from the epoch."""
        return _hours_off(self.timezone, tuple(self.holidays), day)


@cache
def _hours_off(timezone: str, holidays: tuple[str, ...], day: int) -> tuple[bool, ...]:
    dates = (datetime.fromtimestamp((24 * day + hour + 0.5) * 3600, ZoneInfo(timezone)).date() for hour in range(24))
    return tuple(one.weekday() >= _SATURDAY or any(one in _dates_of(entry) for entry in holidays) for one in dates)


@cache
def _dates_of(entry: str) -> Container[date]:
    """A date, a country, or a country and one of its parts."""
    try:
        if re.match(r"\d", entry):
            return {date.fromisoformat(entry)}
        import holidays  # slow to import

        country, _, part = entry.upper().partition("-")
        return holidays.country_holidays(country, subdiv=part or None)
    except (ValueError, NotImplementedError):
        raise ValueError(
            f"`holidays`: {entry!r} is neither a date, such as 2026-11-27, nor a code, such as US or DE-BY"
        ) from None
