"""Appending to the ledger. A file holds one table's rows of one day, and the monitor's commit names it."""

import logging
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from itertools import takewhile

import numpy as np
import pyarrow as pa

from streameval.core.arrays import distinct
from streameval.core.compaction import mergeable_tail
from streameval.core.errors import StateError
from streameval.core.times import DAY, HOUR, NEVER, SECOND, Micros
from streameval.ledger import parquet
from streameval.ledger.records import Contents, Records
from streameval.ledger.room import Room
from streameval.ledger.tables import TABLES, Codec, Recorded, concatenated, micros_of, table_of
from streameval.store import formats
from streameval.store.failures import DamagedLedger
from streameval.store.files import Files
from streameval.store.store import Store

log = logging.getLogger(__name__)

_MOST_UNWRITTEN_BYTES = 32 << 20
_MOST_MERGED_BYTES = 8 << 20


class Ledger:
    def __init__(
        self,
        monitor: str,
        store: Store,
        codec: Codec,
        stored: formats.Ledger,
        keep: Micros,
        room: Room | None,
        owner: tuple[int, int] = (0, 1),
    ) -> None:
        self._monitor, self._store, self._codec, self.keep, self._room = monitor, store, codec, keep, room
        self.owner, self.stored = owner, stored
        """All that a commit holds of it, once `write` has been called."""
        self.span = min(max(keep / 24, SECOND), DAY)
        """The most time that one file holds."""
        self._contents = Contents(tuple(stored.files))
        self._damaged: set[formats.LedgerFile] = set()
        for table in TABLES:
            self._folder(table).restore([one.file for one in stored.files if one.table == table], are_needed=False)

    @property
    def files(self) -> Collection[formats.LedgerFile]:
        return self._contents.files

    def records(self, start: Micros = NEVER, stop: Micros = np.inf) -> Records:
        """Any thread may ask."""
        return Records(self._store, self._codec, lambda: self._contents, start, stop)

    def append(self, batch: Recorded, now: Micros) -> None:
        stored, too_old = self.stored, now - self.keep if self.keep else np.inf
        if batch.time.min() <= too_old:
            stored.reach = max(stored.reach, float(batch.time[batch.time <= too_old].max()))
            if not (batch := batch.take(batch.time > too_old)):
                return
        rows = self._codec.table(batch, stored.next_sequence)
        stored.next_sequence += len(batch)
        stored.oldest = min(stored.oldest, float(batch.time.min()))
        stored.columns = list(dict.fromkeys([*stored.columns, *rows.column_names]))
        files, unwritten = self._contents
        self._contents = Contents(files, (*unwritten, (table_of(batch), rows)))
        if self._store.is_in_memory and self.keep == np.inf:  # writing would only compress it
            return
        if sum(rows.nbytes for _, rows in self._contents.unwritten) >= _MOST_UNWRITTEN_BYTES:
            self.write(now)

    def write(self, now: Micros) -> None:
        """Puts every row into a file, merges small files, and drops those that must give way."""
        by_day: defaultdict[tuple[str, int], list[pa.RecordBatch]] = defaultdict(list)
        for table, rows in self._contents.unwritten:
            days, places = distinct((micros_of(rows["time"]) // self.span).astype(np.int64))
            for at, day in enumerate(days.tolist()):
                by_day[table, day].append(rows if len(days) == 1 else rows.filter(places == at))
        new = [self._written(table, concatenated(parts)) for (table, _), parts in by_day.items()]
        self._replace([], new, unwritten=())
        for table, day in by_day:
            own = [
                one for one in self.files if (one.table, one.first // self.span, one.owner) == (table, day, self.owner)
            ]
            own = list(takewhile(lambda one: one not in self._damaged, own[::-1]))[::-1]
            self._merge(own[len(own) - mergeable_tail([one.file.size for one in own], _MOST_MERGED_BYTES) :])
        # On a cluster the driver does this, since several shards may have been given one file.
        if self.owner[1] == 1:
            ahead = now - self.keep + min(self.span, HOUR)  # so that a file is not written again at each checkpoint
            for one in [one for one in self.files if self.keep and one.first <= now - self.keep and one.last > ahead]:
                self._cut(one, ahead)
            self.drop(self.due(now))

    def due(self, now: Micros) -> list[formats.LedgerFile]:
        """The files that must give way, whole or in part."""
        too_old = now - self.keep if self.keep else np.inf
        for_room = self._room.cut(self._monitor, self._contents.files) if self._room else NEVER
        return [one for one in self.files if one.first <= too_old or one.last <= for_room]

    def drop(self, files: Collection[formats.LedgerFile]) -> None:
        if files:
            self.stored.reach = max(self.stored.reach, *(one.last for one in files))
            self._replace(files, [])
            self.stored.oldest = min((one.first for one in self.files), default=np.inf)

    def adopt(self, given: Collection[formats.LedgerFile], theirs: formats.Ledger) -> None:
        """What a shard on a cluster has made of the files that it was given."""
        stored, known, kept = self.stored, set(given), set(theirs.files)
        gone = known - kept
        # Its new files go last. In the place of one that has gone, they would be read too early.
        stored.files = [one for one in self.files if one not in gone] + [
            one for one in theirs.files if one not in known
        ]
        self._contents = Contents(tuple(stored.files))
        stored.columns = list(dict.fromkeys([*stored.columns, *theirs.columns]))
        stored.oldest = min((one.first for one in self.files), default=np.inf)
        for name in ("next_file", "next_sequence", "reach", "paired_from"):
            setattr(stored, name, max(getattr(stored, name), getattr(theirs, name)))

    def empty(self, *tables: str) -> None:
        """For tables that are to be made again. Their files stay on disk until the next commit."""
        unwritten = tuple(one for one in self._contents.unwritten if one[0] not in tables)
        self._replace([one for one in self.files if one.table in tables], [], unwritten)

    def _cut(self, file: formats.LedgerFile, time: Micros) -> None:
        if (rows := self._rows_of(file)) is not None:
            times = micros_of(rows["time"])
            self._replace([file], [self._written(file.table, rows.filter(times > time))])
            self.stored.reach = max(self.stored.reach, float(times[times <= time].max()))
            self.stored.oldest = min(one.first for one in self.files)

    def _rows_of(self, file: formats.LedgerFile) -> pa.Table | None:
        try:
            return parquet.ParquetFile(self._folder(file.table).read(file.file)).whole()
        except StateError as error:
            log.error("%s: %s", self._monitor, DamagedLedger.of(error))
            self._damaged.add(file)
            return None

    def _merge(self, files: list[formats.LedgerFile]) -> None:
        """They are the last of their table and day, so the merged file keeps the rows in order."""
        if len(files) < 2:
            return
        parts = [rows for rows in map(self._rows_of, files) if rows is not None]
        if len(parts) == len(files):
            self._replace(files, [self._written(files[0].table, concatenated(parts))])

    def _written(self, table: str, rows: pa.Table) -> formats.LedgerFile:
        self.stored.next_file += 1
        file = self._folder(table).write(f"{self.stored.next_file:010}.parquet", partial(parquet.write, rows))
        times = micros_of(rows["time"])
        return formats.LedgerFile(table, file, len(rows), float(times.min()), float(times.max()), self.owner)

    def _replace(
        self,
        old: Collection[formats.LedgerFile],
        new: list[formats.LedgerFile],
        unwritten: tuple[tuple[str, pa.RecordBatch], ...] | None = None,
    ) -> None:
        """In one assignment, so that a reader in another thread sees each row once. The rows keep their order."""
        gone, files = set(old), list(self.files)
        after = max((at + 1 for at, one in enumerate(files) if one in gone), default=len(files))
        self.stored.files = [*(one for one in files[:after] if one not in gone), *new, *files[after:]]
        self._contents = Contents(
            tuple(self.stored.files), self._contents.unwritten if unwritten is None else unwritten
        )
        for one in old:
            self._folder(one.table).discard(one.file)

    def _folder(self, table: str) -> Files:
        return self._store.folder(f"ledger/{table}")
