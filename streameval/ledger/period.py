"""The rows of a span of time that meet some conditions, read in memory that does not grow with the ledger."""

import math
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.errors import ConfigError
from streameval.core.times import NEVER, Micros, wall_clock
from streameval.core.timestamps import typed_time
from streameval.join.hashing import hash_ids
from streameval.ledger.conditions import MODEL, Condition, meeting
from streameval.ledger.parquet import ParquetFile
from streameval.ledger.records import Records
from streameval.ledger.tables import PAIRS, PREDICTIONS, micros_of
from streameval.store.formats import LedgerFile

OpenRecords = Callable[[Micros, Micros], Records]
"""From a start to a stop."""

_MOST_KEY_BYTES = 128 << 20
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Period(NamedTuple):
    """Both of its ends are in it."""

    first: Micros = NEVER
    last: Micros = math.inf
    conditions: tuple[Condition, ...] = ()

    @property
    def is_narrowed(self) -> bool:
        """By more than its end."""
        return self.first > NEVER or bool(self.conditions)

    @classmethod
    def typed(cls, first: str | None, last: str | None, where: Iterable[str], names: tuple[str, str, str]) -> "Period":
        """`names` are what the user knows those three by."""
        now = wall_clock()
        period = cls(
            typed_time(first, names[0], now) if first and first.strip() else NEVER,
            typed_time(last, names[1], now) if last and last.strip() else math.inf,
            tuple(Condition.parse(text, names[2]) for text in where),
        )
        if period.first > period.last:
            raise ConfigError(f"{names[0]}: it lies after `{names[1]}`")
        return period


class Selection:
    """`slices` are the fields that pairs have too. A condition on any other is looked up in the pair's prediction."""

    def __init__(self, open_records: OpenRecords, period: Period, slices: Collection[str] = ()) -> None:
        self._open, self._period, self._meeting = open_records, period, partial(meeting, slices=slices)
        self._own = [one for one in period.conditions if one.field in (MODEL, *slices)]
        self._of_features = [one for one in period.conditions if one not in self._own]

    def rows(self, spans: Iterable[tuple[Micros, Micros]], *tables: str) -> Iterator[tuple[str, pa.RecordBatch]]:
        """Signed, and those of each span as of one moment. The predictions are looked up once for all the spans."""
        matches = None
        for start, stop in spans:
            records = self._open(max(start, self._period.first), min(stop, self._period.last + 1))
            matches = matches or self._matches()
            for table in tables:
                for rows in records.tables(table):
                    if rows := self._meeting(self._period.conditions, rows) if table == PREDICTIONS else matches(rows):
                        yield table, rows

    def standing_pairs(
        self, wanted_from: Callable[[], Micros] = lambda: NEVER, most_bytes: float = math.inf
    ) -> Iterator[pa.RecordBatch]:
        """Those that have not been taken back, roughly newest first. `wanted_from` may rise as they come."""
        records = self._open(self._period.first, self._period.last + 1)
        matches, netting = self._matches(), _Netting()
        for rows in _newest_first(records, wanted_from):
            if (own := matches(rows)) and (standing := netting.standing(own)):
                yield standing
            if (most_bytes := most_bytes - rows.nbytes) <= 0:
                return

    def _matches(self) -> Callable[[pa.RecordBatch], pa.RecordBatch]:
        if not self._of_features:
            return lambda pairs: self._meeting(self._own, pairs)
        predictions = _Predictions(self._open(NEVER, math.inf), self._of_features)
        return lambda pairs: (own := self._meeting(self._own, pairs)) and own.filter(predictions.has_those_of(own))


def _newest_first(records: Records, wanted_from: Callable[[], Micros]) -> Iterator[pa.RecordBatch]:
    """Files whose times overlap come in the reverse order of their writing, so a retraction precedes its row."""
    yield from filter(len, records.unwritten(PAIRS)[::-1])
    files = [one for one in records.files if one.table == PAIRS]
    run_of, run, reached = {}, 0, NEVER
    for file in sorted(files, key=lambda one: one.first):
        run += file.first > reached
        run_of[file], reached = run, max(reached, file.last)
    for file in sorted(files, key=run_of.__getitem__)[::-1]:
        records.start = max(records.start, wanted_from())
        if file.last >= records.start:
            yield from records.rows_in(file, newest_first=True)


class _Netting:
    """It is given pairs in the reverse order of their writing, and remembers a retraction until its row has come."""

    def __init__(self) -> None:
        self._retracted = np.zeros(0, np.uint64)

    def standing(self, pairs: pa.RecordBatch) -> pa.RecordBatch:
        is_added = pairs["sign"].to_numpy() > 0
        if is_added.all() and not len(self._retracted):
            return pairs
        keys = prediction_keys(pairs, "prediction_time") * _ODD + micros_of(pairs["time"]).view(np.uint64)
        is_last = np.zeros(len(keys), bool)
        is_last[len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]] = True
        stands = is_added & is_last & ~np.isin(keys, self._retracted)
        seen, firsts = np.unique(keys, return_index=True)
        self._retracted = np.append(self._retracted[~np.isin(self._retracted, seen)], seen[~is_added[firsts]])
        return pairs.filter(stands)


class _Predictions:
    """The keys of those that meet some conditions, kept for the files last needed."""

    def __init__(self, records: Records, conditions: list[Condition]) -> None:
        self._records, self._conditions = records, conditions
        self._files = [one for one in records.files if one.table == PREDICTIONS]
        self._unwritten = self._keys_in(records.unwritten(PREDICTIONS))
        self._keys: OrderedDict[LedgerFile, Array] = OrderedDict()

    def has_those_of(self, pairs: pa.RecordBatch) -> Array:
        keys, times = prediction_keys(pairs, "prediction_time"), micros_of(pairs["prediction_time"])
        is_found, order = _among(self._unwritten, keys), np.argsort(times)
        times = times[order]
        for file in self._files:
            if len(own := order[times.searchsorted(file.first) : times.searchsorted(file.last, "right")]):
                is_found[own] |= _among(self._keys_of(file), keys[own])
        return is_found

    def _keys_of(self, file: LedgerFile) -> Array:
        if file not in self._keys:
            parquet = ParquetFile(self._records.content(file))
            self._records.release(file)
            columns = ["id", "time", MODEL, "sign", *(name for one in self._conditions for name in one.columns)]
            groups = parquet.groups(NEVER, math.inf)
            self._keys[file] = self._keys_in(parquet.group(one, list(dict.fromkeys(columns))) for one in groups)
            while len(self._keys) > 1 and sum(keys.nbytes for keys in self._keys.values()) > _MOST_KEY_BYTES:
                self._keys.popitem(last=False)
        self._keys.move_to_end(file)
        return self._keys[file]

    def _keys_in(self, batches: Iterable[pa.RecordBatch]) -> Array:
        """A row that takes a prediction back has no features, so it says nothing of them."""
        found = (meeting(self._conditions, rows) for rows in batches)
        keys = [prediction_keys(rows, "time")[rows["sign"].to_numpy() > 0] for rows in found if rows]
        return np.sort(np.concatenate([np.zeros(0, np.uint64), *keys]))


def prediction_keys(rows: pa.RecordBatch, predicted_at: str) -> Array:
    """A hash of what tells one prediction from the others."""
    times = micros_of(rows[predicted_at]).astype(np.int64).view(np.uint64)
    keys: Array = (hash_ids(rows["id"]) * _ODD + hash_ids(rows[MODEL])) * _ODD + times
    return keys


def _among(ordered: Array, keys: Array) -> Array:
    return ordered.take(ordered.searchsorted(keys), mode="clip") == keys if len(ordered) else np.zeros(len(keys), bool)
