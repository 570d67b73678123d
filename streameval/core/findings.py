"""A finding is one thing that is wrong, from its start to its end."""

from typing import Literal, NamedTuple

from msgspec import Struct

from streameval.core.times import Micros

Kind = Literal[
    "drop",
    "past_limit",
    "challenger_worse",
    "slice_drop",
    "class_drop",
    "miscalibrated",
    "prediction_drift",
    "feature_broken",
    "stream",
]
_CRITICAL = ("drop", "past_limit", "challenger_worse")


Suspect = dict[str, str | int | float | list[str] | None]
"""A slice or a segment that explains a fall, a change of mix, a feature that broke, or a model that appeared."""


class SmallestDrop(NamedTuple):
    """What a model's stream can show in a day and in a week, in the units of `least_drop`."""

    model: str
    metric: str
    day: float
    week: float
    summary: str


class Finding(Struct, frozen=True, kw_only=True):
    """`before`, `now` and `summary` are as they were when it opened."""

    kind: Kind
    model: str | None = None
    metric: str
    slice_by: str | None = None
    slice: str | None = None
    feature: str | None = None
    class_name: str | None = None
    segment: list[str] | None = None
    """Its conditions."""
    onset: Micros | None = None
    """The best estimate of when the fault began."""
    start: Micros
    end: Micros | None = None
    before: float | None = None
    now: float | None = None
    latest: float | None = None
    """The figure when it was last judged."""
    summary: str
    suspects: list[Suspect] = []

    @property
    def severity(self) -> str:
        return "critical" if self.kind in _CRITICAL else "warning"
