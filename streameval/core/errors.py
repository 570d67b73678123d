"""The failures that a user sees as a message, not as a traceback."""

import difflib
import shlex
import traceback
from collections.abc import Iterable
from typing import Literal, get_args

Reason = Literal["malformed", "missing_field", "bad_value", "future", "too_large"]
REASONS: tuple[Reason, ...] = get_args(Reason)
REBUILD_HINT = "`--rebuild-monitor NAME` sets it aside and refills from Kafka"
"""For one monitor's state. Whoever knows the monitor puts its name in."""


class Failure(Exception):
    """The job could not be done."""

    exit_code = 1


class ConfigError(Failure, ValueError):
    """The config or the command line is wrong."""

    exit_code = 2


class StateError(Failure):
    """The stored state cannot be opened, read or written."""

    def naming(self, monitor: str) -> "StateError":
        return StateError(str(self).replace("--rebuild-monitor NAME", f"--rebuild-monitor {shlex.quote(monitor)}"))


class Unavailable(Failure):
    """A service did not answer. The same call may succeed later."""


class Rejection(ValueError):
    """One record is unusable. The cause never quotes the payload, since it goes to logs."""

    def __init__(self, cause: str, field: str = "", reason: Reason = "bad_value") -> None:
        super().__init__(cause)
        self.cause = cause
        self.field = field
        self.reason = reason


def rejected_subject(field: str) -> str:
    """What a rejection's cause is said of."""
    return f"`{field}`" if field else "the record"


def nearest(word: str, known: Iterable[str]) -> str:
    """A suggestion to end an error message with."""
    names = sorted(known)
    close = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean `{close[0]}`?" if close else f"expected one of {', '.join(names)}"


def as_rejection(error: Exception) -> Rejection:
    """For a record on which the code itself failed. The error's own text may quote the record, so it is left out."""
    if isinstance(error, Rejection):
        return error
    place = traceback.extract_tb(error.__traceback__)[-1]
    return Rejection(f"caused {type(error).__name__} in {place.name}, line {place.lineno}; please report this")
