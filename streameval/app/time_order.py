"""Putting decoded records into the order of their times, on disk, since files may be in any order and any size."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import IO, Any

import numpy as np

from streameval.core.arrays import run_starts
from streameval.core.batches import Labels, Predictions
from streameval.core.config import STREAMS, Stream
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import END, HOUR, NEVER, Micros

STRETCH: Micros = 12 * HOUR
"""Within one, the order does not matter: the join is blind to it, and the judge goes by each record's own time."""


class TimeOrder:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._places: defaultdict[tuple[int, Stream], list[int]] = defaultdict(list)
        self.records = self.timeless = 0
        self.last_time = NEVER

    def add(self, stream: Stream, batch: Predictions | Labels) -> None:
        order = np.argsort(batch.time, kind="stable")[: np.count_nonzero(batch.time < END)]
        self.records, self.timeless = self.records + len(order), self.timeless + len(batch) - len(order)
        self.last_time = max(self.last_time, float(batch.time[order].max(initial=NEVER)))
        stretches = batch.time[order] // STRETCH
        for start, stop in pairwise([*run_starts(stretches).tolist(), len(order)]):
            self._places[int(stretches[start]), stream].append(self._scratch.tell())
            pickle.dump(batch.take(order[start:stop]), self._scratch, pickle.HIGHEST_PROTOCOL)

    def stretches(self) -> Iterator[tuple[Micros, Iterator[tuple[Stream, Predictions | Labels]]]]:
        """The end of each that has records, and its batches."""
        for number in sorted({number for number, _ in self._places}):
            yield min((number + 1) * STRETCH, self.last_time), self._batches(number)

    def _batches(self, number: int) -> Iterator[tuple[Stream, Predictions | Labels]]:
        for stream in STREAMS:
            parts: list[Any] = []
            size = 0
            for place in (places := self._places.get((number, stream), [])):
                self._scratch.seek(place)
                parts.append(pickle.load(self._scratch))
                size += parts[-1].nbytes
                if size >= BATCH_BYTES or place == places[-1]:
                    yield stream, parts[0].concatenate(parts)
                    parts, size = [], 0
