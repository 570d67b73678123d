"""Putting decoded records into the order of their times, on disk, since files may be in any order and any size."""

import pickle
from collections import defaultdict
from collections.abc import Iterator
from typing import IO, Any

from streameval.core.batches import Labels, Predictions
from streameval.core.config import STREAMS, Source, Stream
from streameval.core.layout import Layout
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import Micros
from streameval.engine.stretches import Extent, by_stretch, end_of


class TimeOrder:
    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._places: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        self._keys: dict[str, Stream] = {}
        self.extent = Extent()

    def add(self, source: Source, batch: Predictions | Labels, layout: Layout) -> None:
        self.extent.add(Extent.of(source.stream, batch, layout))
        self._keys[source.key] = source.stream
        for stretch, own in by_stretch(batch):
            self._places[stretch, source.key].append(self._scratch.tell())
            pickle.dump(own, self._scratch, pickle.HIGHEST_PROTOCOL)

    def stretches(self) -> Iterator[tuple[Micros, Iterator[tuple[str, Predictions | Labels]]]]:
        """The end of each that has records, and its batches."""
        for number in sorted({number for number, _ in self._places}):
            yield end_of(number), self._batches(number)

    def _batches(self, number: int) -> Iterator[tuple[str, Predictions | Labels]]:
        for key in sorted(self._keys, key=lambda key: STREAMS.index(self._keys[key])):
            parts: list[Any] = []
            size = 0
            for place in (places := self._places.get((number, key), [])):
                self._scratch.seek(place)
                parts.append(pickle.load(self._scratch))
                size += parts[-1].nbytes
                if size >= BATCH_BYTES or place == places[-1]:
                    yield key, parts[0].concatenate(parts)
                    parts, size = [], 0
