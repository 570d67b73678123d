"""A monitor's figures at one moment. Immutable, so any thread may read it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from streameval.core.metrics import Sample
from streameval.core.times import Micros
from streameval.decode.rejections import RejectionNote
from streameval.stats.profile import Profile
from streameval.stats.summary import SeriesSummary
from streameval.tasks import AnyTask


@dataclass(frozen=True, eq=False)
class WindowReport:
    name: str
    samples: list[Sample]
    models: dict[str, SeriesSummary]
    profiles: dict[str, Profile]


@dataclass(frozen=True, eq=False)
class Snapshot:
    task: AnyTask
    time: Micros
    windows: list[WindowReport]
    stream_samples: list[Sample]
    rejections: list[RejectionNote]

    @property
    def monitor(self) -> str:
        name: str = self.task.config.name
        return name

    def samples(self) -> Iterator[Sample]:
        for window in self.windows:
            yield from window.samples
        yield from self.stream_samples

    def details(self, window: WindowReport, model: str) -> dict[str, Any]:
        return self.task.details(window.models[model])
