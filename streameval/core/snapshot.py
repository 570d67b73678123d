"""A monitor's figures at one moment. Nothing in it changes afterwards, so any thread may read it."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

from streameval.core.config import MonitorConfig
from streameval.core.errors import rejected_subject
from streameval.core.findings import Finding, SmallestDrop
from streameval.core.metrics import Sample
from streameval.core.times import HOUR, NEVER, Micros


class RejectionNote(NamedTuple):
    time: float
    stream: str
    where: str
    field: str
    reason: str
    cause: str

    def __str__(self) -> str:
        return f"{self.where}: {rejected_subject(self.field)} {self.cause} ({self.reason})"


class Notice(NamedTuple):
    """A sign that the config misreads the data. Its text names the likely mend, and quotes no id."""

    kind: str
    text: str


class Interval(NamedTuple):
    """A figure and its 95% interval."""

    value: float
    lower: float
    upper: float


class ModelReport(NamedTuple):
    pairs: int
    predictions: int
    intervals: dict[str, Interval]
    """For every metric that can have a floor or a ceiling."""
    details: Callable[[], dict[str, Any]]
    """Works out the curves and the confusion matrix, which are too large to keep ready."""
    slices: Callable[[], list[dict[str, Any]]]
    """Likewise each slice's headline figures, now and before."""
    features: Callable[[], list[dict[str, Any]]]
    """Likewise each feature's distribution."""


@dataclass(frozen=True, eq=False)
class WindowReport:
    name: str
    samples: list[Sample]
    models: dict[str, ModelReport]
    comparisons: list[dict[str, Any]]
    notices: list[Notice]

    @property
    def pairs(self) -> int:
        return sum(model.pairs for model in self.models.values())


class HistoryQuery(NamedTuple):
    lengths: dict[str, Micros]
    """Each point has the figures of so long before it, under these names."""
    every: Micros = HOUR
    start: Micros = NEVER
    stop: Micros = math.inf
    metrics: frozenset[str] | None = None
    """By default, the headline figures. An empty set asks for all, with those of classes and features."""
    model: str | None = None
    slice_by: str = ""
    slice: str | None = None


class ExampleQuery(NamedTuple):
    models: list[str]
    """The search may end once each of these has enough."""
    model: str | None
    kind: str | None
    slices: dict[str, str]
    is_bounded: bool
    """Whether to search only the newest pairs."""


class Point(NamedTuple):
    time: Micros
    samples: list[Sample]


@dataclass(frozen=True, eq=False)
class Snapshot:
    config: MonitorConfig
    time: Micros
    headline: list[Sample]
    windows: list[WindowReport]
    stream_samples: list[Sample]
    rejections: list[RejectionNote]
    notices: list[Notice]
    findings: Sequence[Finding]
    """Open and recent, in the order in which they opened."""
    caveats: Sequence[str]
    """What the judge cannot yet see."""
    smallest_drops: Sequence[SmallestDrop]
    history: Callable[[HistoryQuery], list[Point]]
    kinds_of_mistake: tuple[str, ...]
    examples: Callable[[ExampleQuery], pa.Table | None]
    """Reads recent mistakes from the ledger as it then is, newest first."""

    @property
    def monitor(self) -> str:
        return self.config.name

    @property
    def longest_window(self) -> WindowReport:
        lengths = [window.micros for window in self.config.windows]
        return self.windows[lengths.index(max(lengths))]

    def samples(self) -> Iterator[Sample]:
        for window in self.windows:
            yield from window.samples
        yield from self.stream_samples


class Backtest(NamedTuple):
    snapshot: Snapshot
    """At its end, with every finding."""
    start: Micros
    history: list[Point]
    faults: Mapping[str, Sequence[tuple[Micros, Micros]]] = {}
    """For each model, the time that its baseline leaves out."""


class Baseline(NamedTuple):
    """What a period is compared with."""

    snapshot: Snapshot
    start: Micros
    """It ends at its snapshot's time."""
