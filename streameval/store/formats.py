"""The stored state of a monitor, version 3. The classes that use it may change freely; these may not.

A manifest, in MessagePack, names every other file with its checksum. To change anything here, raise `VERSION`, and keep
a reader in `legacy/`.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from streameval.core.arrays import Array
from streameval.core.errors import REBUILD_HINT, StateError
from streameval.core.times import NEVER, Micros

VERSION = 3

SeriesName = tuple[str, str, str]

SLICE_PREFIX, NUMBER_PREFIX, CATEGORY_PREFIX = "slice:", "number:", "category:"
EXTRAS = {"weight": pa.float64(), "amount": pa.float64(), "source": pa.string()}
ROW_BITS = 24
"""An index file is little-endian 64-bit words. First come its sorted keys, each the high bits of an id's hash and then
these bits of row, counted from the file's first. The rest is a Bloom filter of the hashes."""

_ARRAY = 1


def entry_schema(slice_fields: list[str], extras: Mapping[str, Iterable[str]] = {}) -> pa.Schema:
    """A file of entries is one Arrow IPC record batch. Each task describes its own payloads.

    `extras` has, for each stream, those of `EXTRAS` that the config gives its records.
    """
    own = {stream: {name: EXTRAS[name] for name in extras.get(stream, ())} for stream in ("predictions", "labels")}
    record = {"time": pa.float64(), "payload": pa.binary()}
    slices = {SLICE_PREFIX + field: pa.string() for field in slice_fields}
    return pa.schema(
        {
            "id": pa.string(),
            "arrival": pa.float64(),
            "size": pa.int32(),
            "predictions": pa.list_(pa.struct(record | {"model": pa.string()} | slices | own["predictions"])),
            "labels": pa.list_(pa.struct(record | own["labels"])),
        }
    )


class File(Struct, frozen=True):
    name: str
    size: int
    crc32c: int


class Span(Struct):
    """The times in a file. `next` is at most the first of them that stream time has yet to pass."""

    first: Micros
    next: Micros
    last: Micros


class EntriesFile(Struct):
    file: File
    first_row: int
    rows: int
    arrivals: Span
    prediction_times: Span


class IndexFile(Struct):
    file: File
    first_row: int
    rows: int
    keys: int


class Join(Struct):
    entries: list[EntriesFile] = []
    index: list[IndexFile] = []
    next_row: int = 0
    forgotten_to: Micros = NEVER
    """An id whose latest arrival is at most this is forgotten, whether or not its file is gone."""
    settled_to: Micros = NEVER
    """The waits of the predictions made up to this time have ended."""

    @property
    def files(self) -> list[File]:
        return [one.file for one in self.entries] + [one.file for one in self.index]


class Settings(Struct):
    """The part of the config under which the state was made."""

    meaning: dict[str, Any]
    counting: dict[str, Any]
    windows: list[Micros]
    slices: list[str]
    memory: Micros | None = None
    removed_sources: dict[str, int | None] = {}
    """The priority of each source of labels that the config no longer names, or None if it was a proxy."""


class TopicPosition(Struct):
    id: str | None
    offsets: dict[int, int]
    lost: dict[int, int]
    resets: int


class Counters(Struct):
    records: dict[str, dict[str, int]]
    rejections: dict[str, dict[str, int]]
    waiting: dict[str, int]
    unmatched: dict[str, int]
    corrections: int
    delay_counts: list[int]
    delay_seconds: float
    late: dict[str, int] = {}
    by_source: dict[str, dict[str, int]] = {}


class Names(Struct):
    codes: dict[str, int]
    shared_until: dict[str, Micros]
    latest_overflow: Micros
    overflows: int


class Series(Struct):
    fields: dict[str, Names]
    latest: dict[SeriesName, Micros]


class Classes(Struct):
    codes: dict[str, int]
    overflows: int
    shown: int = 0


class Feature(Struct):
    entry: str
    latest: Micros
    categories: dict[str, Micros]


class Features(Struct):
    features: dict[str, Feature]
    overflows: int


class Hold(Struct):
    at: Micros
    until_read_to: Micros


class Clock(Struct):
    last_arrival: dict[str, Micros]
    started: Micros
    holds: dict[str, list[Hold]]


class Backfill(Struct):
    fingerprint: str
    """Of the records that it read."""
    covers: Micros
    """Records up to this time are taken to have been among them."""


class Table(Struct):
    name: str
    kind: str
    words: tuple[int, ...]
    fields: dict[str, Any]
    """As `stats/` has them. A table of tallies has the layouts of `stats/tally.py`."""


class Summary(Struct):
    """The file of a part."""

    names: list[SeriesName]
    name_of: Any
    spans: Any
    words: tuple[str, ...]
    tables: list[Table]


class Part(Struct, array_like=True):
    layer: str
    block: tuple[Micros, Micros]
    step: Micros
    stops: tuple[Micros, Micros]
    file: File


class Timeline(Struct):
    parts: list[Part] = []
    next_file: int = 0
    panes: list[Micros] = []
    """The edges of the panes that were migrated from version 2."""


class Counts(Struct):
    """A layer of the timeline that holds the counts under one set of settings."""

    layer: str = "counts 0"
    counting: dict[str, Any] = {}
    """As in `Settings`, once an edit has ended them."""
    covers: list[tuple[Micros, Micros]] = field(default_factory=lambda: [(NEVER, math.inf)])
    """The times that it holds in full, in order. Each start is included, and each stop is not."""


class LedgerFile(Struct, frozen=True, array_like=True):
    table: str
    file: File
    rows: int
    first: Micros
    last: Micros
    owner: tuple[int, int] = (0, 1)
    """The shard that wrote it, and how many there were. It is zeros once they have been dealt anew."""


class Shared(Struct):
    """Where the files of the joins and of the ledger are, for a monitor that has shards."""

    uri: str
    name: str


class Ledger(Struct):
    """Its files are Parquet, with the columns of `ledger/tables.py`."""

    version: int = 1
    files: list[LedgerFile] = []
    next_file: int = 0
    next_sequence: int = 0
    columns: list[str] = []
    """All that any file has had."""
    oldest: Micros = math.inf
    reach: Micros = NEVER
    """It has every record of a later time."""
    paired_from: Micros = NEVER
    """Its pairs up to this time may be too few, since their predictions were gone when they were made."""
    given_from: Micros = NEVER
    """Its labels up to this time were not kept as they came."""


class Manifest(Struct):
    settings: Settings | None
    now: Micros
    positions: dict[str, TopicPosition]
    counters: Counters
    series: Series
    classes: Classes
    clock: Clock
    join: Join
    features: Features
    backfill: Backfill | None
    timeline: Timeline
    shards: list[Join]
    """On a cluster, these stand in for `join`."""
    shared: Shared | None
    ledger: Ledger
    layers: list[Counts]
    """The last is that of today's settings."""
    edits: int
    recount_from: Micros | None
    """While a recount is under way, the time that it goes back to."""
    counted_to: Micros
    """The records that arrived up to this time are in the timeline, though the join has not met them."""
    files: dict[str, File]
    """By what each holds: a `Judge`, and `Points`."""
    commits: int
    claim: File | None = None
    """A file in `shared` that is replaced at each start and checkpoint, so that no copy of a state can use it too."""


Points = list[tuple[Micros, list[tuple[str, dict[str, str], float]]]]
"""The history of version 2, which kept figures and not sums. Each has its metric, its labels and its value."""


class Watched(Struct):
    series: SeriesName
    first_tick: int
    last_tick: int
    heir_of: str | None
    inherited: dict[int, str]
    peaks: dict[str, dict[int, Any]]
    is_hourly: bool = False


class Finding(Struct):
    kind: str
    model: str | None
    metric: str
    slice_by: str | None
    slice: str | None
    start: Micros
    end: Micros | None
    before: float | None
    now: float | None
    summary: str
    feature: str | None = None
    suspects: list[dict[str, str | int | float | list[str] | None]] = []
    class_name: str | None = None
    onset: Micros | None = None
    latest: float | None = None
    segment: list[str] | None = None


class Case(Struct):
    subject: tuple[str, str, str, str] = field(name="topic")
    finding: Finding
    onset: int
    signal: int
    baseline: list[float] | None
    is_accepted: bool
    lead: int = 0
    stays_unlearnt: bool = False


class Judge(Struct):
    judged_to: int | None = None
    learning_since: int | None = None
    watched: list[Watched] = []
    cases: list[Case] = []
    stream_counts: dict[int, list[int]] = {}
    last_seen: dict[str, int] = {}
    gaps: dict[str, dict[int, int]] = {}
    source_ticks: dict[str, set[int]] = {}
    label_silences: list[tuple[int, int, int | None]] = []
    ages_since: int | None = None
    busy_ticks: dict[str, int] = {}
    first_seen: dict[str, int] = {}


def encode(value: Any) -> bytes:
    return msgspec.msgpack.encode(value, enc_hook=_pack_array)


def decode(value: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=kind, ext_hook=_unpack_array)
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise StateError(f"the state is damaged ({error}). {REBUILD_HINT}") from None


def _pack_array(array: Array) -> msgspec.msgpack.Ext:
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((array.dtype.str, array.shape, array.tobytes())))


def _unpack_array(code: int, data: memoryview) -> Array:
    dtype, shape, content = msgspec.msgpack.decode(data)
    return np.frombuffer(content, dtype).reshape(shape)
