"""All that a checkpoint holds, to and from the form in which it is stored."""

from typing import Any

import msgspec
from msgspec import Struct, field

from streameval.core.counters import Counters
from streameval.core.messages import TopicPosition
from streameval.core.times import NEVER, Micros
from streameval.join.clock import StreamClock
from streameval.store import formats
from streameval.store.files import load, save
from streameval.store.store import Store
from streameval.tasks.class_codes import Classes
from streameval.timeline.features import WatchedFeatures
from streameval.timeline.series import SeriesIndex


class State(Struct):
    """`formats.Manifest` describes the fields."""

    settings: formats.Settings | None = None
    now: Micros = NEVER
    positions: dict[str, TopicPosition] = {}
    counters: Counters = field(default_factory=Counters)
    series: SeriesIndex = field(default_factory=SeriesIndex)
    classes: Classes = field(default_factory=Classes)
    clock: StreamClock = field(default_factory=StreamClock)
    join: formats.Join = field(default_factory=formats.Join)
    features: WatchedFeatures = field(default_factory=WatchedFeatures)
    backfill: formats.Backfill | None = None
    timeline: formats.Timeline = field(default_factory=formats.Timeline)
    shards: list[formats.Join] = []
    shared: formats.Shared | None = None
    claim: formats.File | None = None
    ledger: formats.Ledger = field(default_factory=formats.Ledger)
    layers: list[formats.Counts] = field(default_factory=lambda: [formats.Counts()])
    edits: int = 0
    recount_from: Micros | None = None
    counted_to: Micros = NEVER
    files: dict[str, formats.File] = {}
    commits: int = 0

    @property
    def counts(self) -> formats.Counts:
        """Those under today's settings."""
        return self.layers[-1]

    @classmethod
    def of(cls, manifest: formats.Manifest | None) -> "State":
        return msgspec.convert(manifest, cls, from_attributes=True) if manifest else cls()

    def manifest(self) -> formats.Manifest:
        return msgspec.convert(self, formats.Manifest, from_attributes=True)


class Attachments:
    """The parts of a state that are large and seldom change. Each is a file of its own, which the state names."""

    def __init__(self, store: Store, state: State) -> None:
        self._files, self._state = store.folder("attachments"), state
        self._files.restore(state.files.values())

    def get(self, name: str, kind: Any) -> Any:
        file = self._state.files.get(name)
        return file and load(self._files, file, kind)

    def put(self, name: str, value: Any) -> None:
        if old := self._state.files.pop(name, None):
            self._files.discard(old)
        if value is not None:
            self._state.files[name] = save(self._files, f"{name}-{self._state.commits}", value)
