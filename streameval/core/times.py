"""Times and durations.

Inside the engine both are whole microseconds held in floats: sums are exact, and a wait can be infinite.
"""

import math
import re
import time
from datetime import UTC, datetime, timedelta

from streameval.core.errors import ConfigError

Micros = float

SECOND: Micros = 1e6
MINUTE: Micros = 60 * SECOND
HOUR: Micros = 60 * MINUTE
DAY: Micros = 24 * HOUR
TICK: Micros = 5 * MINUTE
"""The judge looks this often, at times that are multiples of it."""
NEVER: Micros = -math.inf
END: Micros = 9e15
"""The time of a row that has none. It lies after every real time, and so inside every window."""
MAX_CLOCK_SKEW: Micros = 5 * MINUTE

_UNITS = {"y": 365 * DAY, "w": 7 * DAY, "d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": SECOND / 1000}
_DURATION = re.compile("".join(rf"(?:(\d{{1,15}}){unit})?" for unit in _UNITS))


def wall_clock() -> Micros:
    return float(time.time_ns() // 1000)


def iso(moment: Micros) -> str:
    when = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=moment)
    return when.isoformat(timespec="seconds").replace("+00:00", "Z")


def exact_time(moment: Micros) -> str:
    """In ISO 8601, to the microsecond."""
    return (datetime.fromtimestamp(0, UTC) + timedelta(microseconds=moment)).isoformat()


def spell(length: Micros) -> str:
    """A length for people to read, in its largest unit."""
    unit = next((unit for unit in "dhms" if length >= _UNITS[unit]), "ms")
    return f"{length / _UNITS[unit]:.3g}{unit}"


class Duration:
    """A length of time that remembers how the config spelled it."""

    def __init__(self, text: str) -> None:
        self.text = text
        match = _DURATION.fullmatch(text)
        if text == "all":
            self.micros: Micros = math.inf
        elif text == "0":
            self.micros = 0.0
        elif text and match:
            self.micros = sum(int(n or 0) * unit for n, unit in zip(match.groups(), _UNITS.values(), strict=True))
        else:
            raise ValueError(f"{text!r} is not a duration; write it as in Prometheus, such as 30s, 5m, 1h30m or 7d")

    @classmethod
    def of(cls, length: Micros) -> "Duration":
        return cls("all" if math.isinf(length) else f"{length / 1000:.0f}ms")

    @property
    def seconds(self) -> float:
        return self.micros / SECOND

    def __repr__(self) -> str:
        return self.text


def whole_ticks(text: str, option: str) -> Micros:
    """The length of a step of history, as a user typed it."""
    try:
        length = Duration(text).micros
    except ValueError as error:
        raise ConfigError(f"{option}: {error}") from None
    if not 0 < length < END or length % TICK:
        raise ConfigError(f"{option}: {text} is no multiple of 5m")
    return length
