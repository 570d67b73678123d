"""The keys that say when a monitor, or one of its models, raises an alert."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field

from streameval.core.sections import Section
from streameval.core.times import SECOND, Duration, Micros

Share = Annotated[float, Meta(ge=0, le=1)]
LimitsByMetric = dict[str, float | dict[str, float]]
"""A metric that has classes takes a number for each class that it limits."""

_TAKEN_LABELS = {"alertname", "job", "instance", "pod", "monitor", "model", "kind", "severity", "metric"}
_TAKEN_LABELS |= {"slice_by", "slice", "feature", "class", "segment", "stream", "source", "topic", "limit"}


class Limit(NamedTuple):
    metric: str
    class_name: str | None
    """As the config spells it."""
    value: float
    is_floor: bool

    @property
    def side(self) -> str:
        return "floor" if self.is_floor else "ceiling"

    def excess(self, figure: Any) -> Any:
        """How far a figure, or each of an array, is on the wrong side."""
        return self.value - figure if self.is_floor else figure - self.value


def with_own_limits(shared: LimitsByMetric, own: LimitsByMetric) -> LimitsByMetric:
    """A model's limit for one class leaves the monitor's for the other classes."""
    merged = shared | own
    for metric, by_class in own.items():
        if isinstance(by_class, dict) and isinstance(of_monitor := shared.get(metric), dict):
            merged[metric] = of_monitor | by_class
    return merged


class ModelAlerts(Section, kw_only=True):
    least_drop: Share | None = None
    floors: LimitsByMetric = {}
    ceilings: LimitsByMetric = {}
    max_psi: Annotated[float, Meta(gt=0)] | None = None
    sensitivity: Literal["high", "normal", "low"] | None = None


class ModelConfig(Section, kw_only=True):
    """What one model of a monitor has of its own."""

    threshold: float | None = None
    alerts: ModelAlerts = field(default_factory=ModelAlerts)


class AlertsConfig(Section, kw_only=True):
    least_drop: Share = 0.02
    floors: LimitsByMetric = {}
    ceilings: LimitsByMetric = {}
    max_psi: Annotated[float, Meta(gt=0)] = 0.25
    predictions_silence: Duration | None = None
    labels_silence: Duration | None = None
    sensitivity: Literal["high", "normal", "low"] = "normal"
    baseline_since: str | None = None
    labels: Annotated[dict[str, str], Meta(max_length=32)] = {}

    def __post_init__(self) -> None:
        for name in self.labels:
            if not re.fullmatch(r"(?!__)[A-Za-z_][A-Za-z0-9_]*", name):
                raise ValueError(f"`labels`: {name!r} is no Prometheus label name; use letters, digits and _")
            if name in _TAKEN_LABELS:
                raise ValueError(f"`labels`: the alerts use `{name}` themselves; choose another name")
        try:
            _ = self.baseline_time
        except ValueError:
            raise ValueError(
                "`baseline_since` must be a date or a time, such as 2026-03-02 or 2026-03-02T14:00Z"
            ) from None

    @property
    def limits(self) -> list[Limit]:
        return [
            Limit(metric, class_name, value, is_floor)
            for is_floor, by_metric in ((True, self.floors), (False, self.ceilings))
            for metric, own in by_metric.items()
            for class_name, value in (own.items() if isinstance(own, dict) else [(None, own)])
        ]

    @property
    def baseline_time(self) -> Micros | None:
        if self.baseline_since is None:
            return None
        when = datetime.fromisoformat(self.baseline_since)
        return (when if when.tzinfo else when.replace(tzinfo=UTC)).timestamp() * SECOND
