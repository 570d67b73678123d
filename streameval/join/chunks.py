"""The entries of consecutive rows, in memory or in a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.times import END, NEVER, Micros
from streameval.join.entries import Entries
from streameval.store.files import Files, Sink
from streameval.store.formats import EntriesFile, File, Span

Clock = Literal["arrivals", "prediction_times"]
"""The two kinds of time at which something falls due: an id is forgotten, and a prediction's wait ends."""


@dataclass
class Chunk:
    first_row: int
    rows: int
    size: int
    spans: dict[Clock, Span]
    file: File | None = None
    loaded: Entries | None = None

    @classmethod
    def of(cls, first_row: int, entries: Entries) -> "Chunk":
        spans: dict[Clock, Span] = {
            "arrivals": _span(entries.arrival),
            "prediction_times": _span(entries.predictions.time),
        }
        return cls(first_row, len(entries), entries.table.nbytes, spans, loaded=Entries(entries.table))

    @classmethod
    def restored(cls, stored: EntriesFile) -> "Chunk":
        spans: dict[Clock, Span] = {"arrivals": stored.arrivals, "prediction_times": stored.prediction_times}
        return cls(stored.first_row, stored.rows, stored.file.size, spans, stored.file)

    @property
    def stop_row(self) -> int:
        return self.first_row + self.rows

    def stored(self) -> EntriesFile:
        assert self.file
        return EntriesFile(self.file, self.first_row, self.rows, self.spans["arrivals"], self.spans["prediction_times"])

    def entries(self, files: Files) -> Entries:
        """A file is checked when it is first needed."""
        if self.loaded is None:
            assert self.file
            self.loaded = Entries(pa.ipc.open_file(files.read(self.file)).get_batch(0))
        return self.loaded

    def write(self, files: Files) -> None:
        table = self.entries(files).table

        def write_to(sink: Sink) -> None:
            with pa.ipc.new_file(sink, table.schema) as writer:
                writer.write_batch(table)

        self.file, self.loaded = files.write(f"{self.first_row}-{self.rows}.arrow", write_to), None

    def take_due(self, files: Files, clock: Clock, after: Micros, up_to: Micros) -> Array:
        """The rows that have a time in this range, counted from the chunk's first. The span then starts after it."""
        entries = self.entries(files)
        predictions = entries.table.column("predictions")
        times = entries.arrival if clock == "arrivals" else predictions.values.field("time").to_numpy()
        is_later = times > up_to
        self.spans[clock].next = float(times.min(where=is_later, initial=END))
        due = np.flatnonzero((times > after) & ~is_later)
        if clock == "arrivals":
            return due
        starts = predictions.offsets.to_numpy()
        return np.unique(starts.searchsorted(due[(due >= starts[0]) & (due < starts[-1])], side="right") - 1)


def merged(chunks: Sequence[Chunk], files: Files, schema: pa.Schema) -> Chunk:
    for chunk in chunks:
        if chunk.file:
            chunk.loaded = None  # read and checked again, so that damage cannot pass into a file with a new checksum
    parts = [chunk.entries(files).in_schema(schema) for chunk in chunks]
    return Chunk.of(chunks[0].first_row, Entries.concatenate(schema, parts))


def _span(times: Array) -> Span:
    first = float(times.min(initial=END))
    return Span(first, first, float(times.max(initial=NEVER)))
