"""What a checkpoint holds besides the join's entries, and its form in the store."""

import dataclasses
import struct
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, field

from streameval.core.arrays import Array
from streameval.core.counters import Counters
from streameval.core.errors import REBUILD_HINT, StateError
from streameval.core.times import NEVER, Micros
from streameval.stats.counts import Counts
from streameval.stats.histogram import Histograms
from streameval.stats.summary import CountsTable, HistogramsTable, Summary
from streameval.store.store import METADATA, PANES, Change, Store, end_of
from streameval.tasks.classes.codes import Classes
from streameval.windows.clock import StreamClock
from streameval.windows.series import SeriesIndex
from streameval.windows.window import Window

_PANE_KEY = struct.Struct(">dq")
_TABLE_TYPES: dict[str, Any] = {"Counts": Counts, "Histograms": Histograms}
_HANDLES: dict[str, Any] = {"Counts": CountsTable, "Histograms": HistogramsTable}
_ARRAY = 1


class TopicPosition(Struct):
    id: str | None = None
    """Kafka's id of the topic, which changes when it is deleted and made again."""
    offsets: dict[int, int] = {}
    lost: dict[int, int] = {}
    resets: int = 0


class Settings(Struct):
    """The part of the config under which the state was made."""

    meaning: dict[str, Any]
    counting: dict[str, Any]
    windows: list[Micros]
    slices: list[str]


class Metadata(Struct):
    settings: Settings | None = None
    now: Micros = NEVER
    positions: dict[str, TopicPosition] = {}
    counters: Counters = field(default_factory=Counters)
    series: SeriesIndex = field(default_factory=SeriesIndex)
    classes: Classes = field(default_factory=Classes)
    clock: StreamClock = field(default_factory=StreamClock)
    queue_serials: list[int] = field(default_factory=lambda: [0, 0])
    unqueued_from: bytes | None = None
    """After an edit of the wait, the first stored id whose deadlines have not been queued anew."""


def load_metadata(store: Store) -> Metadata:
    return read_metadata(dict(store.scan(METADATA, end_of(METADATA))).get(METADATA))


def read_metadata(stored: bytes | None) -> Metadata:
    metadata: Metadata = Metadata() if stored is None else _decoded(stored, Metadata)
    return metadata


def metadata_change(metadata: Metadata) -> Change:
    return METADATA, msgspec.msgpack.encode(metadata)


def load_panes(store: Store, window: Window) -> None:
    prefix = _pane_key(window, 0)[:-8]
    for key, value in store.scan(prefix, prefix + b"\xff" * 9):
        tables = _decoded(value, dict[str, tuple[str, dict[str, Any]]])
        summary = Summary(
            {_HANDLES[kind](name): _TABLE_TYPES[kind](**fields) for name, (kind, fields) in tables.items()}
        )
        window.add(_PANE_KEY.unpack(key.removeprefix(PANES))[1], summary)
    window.changed.clear()


def take_pane_changes(windows: list[Window]) -> Iterator[Change]:
    """In key order, and encoded one by one, since together they can be large."""
    changed = sorted(
        (_pane_key(window, pane), at, pane) for at, window in enumerate(windows) for pane in window.changed
    )
    for window in windows:
        window.changed.clear()
    return ((key, _encoded(windows[at].pane(pane))) for key, at, pane in changed)


def _pane_key(window: Window, pane: int) -> bytes:
    return PANES + _PANE_KEY.pack(window.length, pane)


def _encoded(summary: Summary | None) -> bytes | None:
    if summary is None:
        return None
    tables = {
        handle.name: (
            type(table).__name__,
            {field.name: getattr(table, field.name) for field in dataclasses.fields(table)},
        )
        for handle, table in summary.tables.items()
    }
    return msgspec.msgpack.encode(tables, enc_hook=_pack_array)


def _decoded(value: bytes, kind: Any) -> Any:
    try:
        return msgspec.msgpack.decode(value, type=kind, ext_hook=_unpack_array)
    except (msgspec.DecodeError, ValueError, TypeError) as error:
        raise StateError(f"the state is damaged ({error}). {REBUILD_HINT}") from None


def _pack_array(array: Array) -> msgspec.msgpack.Ext:
    return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((array.dtype.str, array.shape, array.tobytes())))


def _unpack_array(code: int, data: memoryview) -> Array:
    dtype, shape, content = msgspec.msgpack.decode(data)
    return np.frombuffer(content, dtype).reshape(shape)
