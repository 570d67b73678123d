"""Reading a bounded part of a busy ledger: stretches of time, spread evenly over its records."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.times import END, NEVER
from streameval.ledger.conditions import Condition
from streameval.ledger.period import OpenRecords, Period, Selection
from streameval.ledger.tables import DUELS, PAIRS, PREDICTIONS
from streameval.timeline.baseline import Span

_TABLES = (PREDICTIONS, PAIRS, DUELS)
_STRETCHES = 32
_GOLDEN = (math.sqrt(5) - 1) / 2


class Stretches(NamedTuple):
    records: OpenRecords
    spans: Sequence[Span]
    share: float = 1
    """Roughly, of the records that were asked for."""

    @classmethod
    def of(cls, records: OpenRecords, spans: Sequence[Span], most_bytes: float = math.inf) -> "Stretches":
        """All of the spans, if their files are small enough. A file's rows are taken to lie evenly in its time."""
        files = [one for one in records(NEVER, END).files if one.table in _TABLES] if most_bytes < math.inf else []
        if not files:
            return cls(records, spans)
        firsts, stops, sizes = np.array([(one.first, min(one.last + 1, END), one.file.size) for one in files]).T
        edges, places = np.unique([firsts, stops], return_inverse=True)
        rates = np.cumsum(np.bincount(places.ravel(), np.ravel([sizes, -sizes] / (stops - firsts))))
        before = np.append(0, np.cumsum(rates[:-1].clip(0) * np.diff(edges)))
        ends = np.interp(np.reshape(spans, (-1, 2)), edges, before)
        if (total := float(np.diff(ends).sum())) <= most_bytes:
            return cls(records, spans)
        share, numbers = most_bytes / total, np.arange(_STRETCHES)
        # Each lies at another place in its part, or all might fall at the same hour of the day.
        starts = numbers + (numbers + 0.5) * _GOLDEN % 1 * (1 - share)
        taken = ends.min() + np.column_stack((starts, starts + share)) * np.ptp(ends) / _STRETCHES
        times = np.interp(taken, before, edges).round().tolist()
        cut = [(max(start, first), min(stop, last)) for start, stop in times for first, last in spans]
        return cls(records, [(start, stop) for start, stop in cut if start < stop], share)

    def rows(self, conditions: tuple[Condition, ...], slices: Collection[str]) -> Iterator[tuple[str, pa.RecordBatch]]:
        return Selection(self.records, Period(conditions=conditions), slices).rows(self.spans, *_TABLES)

    def caveats(self, subject: str) -> list[str]:
        share = f"{100 * self.share:.2g}%"
        text = f"{subject} is of a sample, since there are so many records: about {share} of them, spread over the time"
        return [text] if self.share < 1 else []
