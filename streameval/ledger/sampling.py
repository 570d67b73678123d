"""Reading a bounded part of a busy ledger: stretches of time, spread evenly over its records."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.times import END, NEVER
from streameval.ledger.conditions import Condition
from streameval.ledger.parquet import MOST_ROWS_A_GROUP
from streameval.ledger.period import OpenRecords, Period, Selection
from streameval.ledger.tables import DUELS, PAIRS, PREDICTIONS
from streameval.store.formats import LedgerFile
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
        """All of the spans, if their files are small enough."""
        files = [one for one in records(NEVER, END).files if one.table in _TABLES] if most_bytes < math.inf else []
        return cls._within(records, spans, {one: one.file.size for one in files}, most_bytes, _STRETCHES)

    @classmethod
    def of_pairs(cls, records: OpenRecords, spans: Sequence[Span], most: int) -> "Stretches":
        """With about that many pairs at most. Each stretch costs the reading of a group of rows, or two."""
        reach = min(start for start, _ in spans), max(stop for _, stop in spans)
        files = {one: one.rows for one in records(*reach).files if one.table == PAIRS and one.last < END}
        return cls._within(records, spans, files, most, max(most // MOST_ROWS_A_GROUP, 1))

    @classmethod
    def _within(
        cls, records: OpenRecords, spans: Sequence[Span], files: dict[LedgerFile, int], most: float, count: int
    ) -> "Stretches":
        """`files` have their sizes. A file's rows are taken to lie evenly in its time."""
        if not files:
            return cls(records, spans)
        firsts, stops, sizes = np.array([(one.first, min(one.last + 1, END), size) for one, size in files.items()]).T
        edges, places = np.unique([firsts, stops], return_inverse=True)
        rates = np.cumsum(np.bincount(places.ravel(), np.ravel([sizes, -sizes] / (stops - firsts))))
        before = np.append(0, np.cumsum(rates[:-1].clip(0) * np.diff(edges)))
        ends = np.interp(np.reshape(spans, (-1, 2)), edges, before)
        if (total := float(np.diff(ends).sum())) <= most:
            return cls(records, spans)
        share, numbers = most / total, np.arange(count)
        # Each lies at another place in its part, or all might fall at the same hour of the day.
        starts = numbers + (numbers + 0.5) * _GOLDEN % 1 * (1 - share)
        taken = ends.min() + np.column_stack((starts, starts + share)) * np.ptp(ends) / count
        times = np.interp(taken, before, edges).round().tolist()
        cut = [(max(start, first), min(stop, last)) for start, stop in times for first, last in spans]
        return cls(records, [(start, stop) for start, stop in cut if start < stop], share)

    def rows(self, conditions: tuple[Condition, ...], slices: Collection[str]) -> Iterator[tuple[str, pa.RecordBatch]]:
        return Selection(self.records, Period(conditions=conditions), slices).rows(self.spans, *_TABLES)

    def caveats(self, subject: str) -> list[str]:
        share = f"{100 * self.share:.2g}%"
        text = f"{subject} is of a sample, since there are so many records: about {share} of them, spread over the time"
        return [text] if self.share < 1 else []
