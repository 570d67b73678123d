"""The headline figures over time."""

import msgspec

from streameval.core.findings import Point
from streameval.core.metrics import Sample
from streameval.core.times import Micros


class History:
    def __init__(self, points: dict[Micros, bytes]) -> None:
        self.stored = points
        self.changed: set[Micros] = set()

    def add(self, time: Micros, samples: list[Sample]) -> None:
        if samples:
            self.stored[time] = msgspec.msgpack.encode(
                [(one.metric.name, one.labels, float(one.value or 0)) for one in samples]
            )
            self.changed.add(time)

    def forget(self, before: Micros) -> None:
        while (oldest := next(iter(self.stored), before)) < before:
            del self.stored[oldest]
            self.changed.add(oldest)

    def points(self) -> list[Point]:
        return [Point(time, packed) for time, packed in self.stored.items()]
