"""Reading a ledger as it stood at one moment, from any thread or process."""

import copy
import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.errors import StateError
from streameval.core.times import NEVER, Micros
from streameval.ledger.parquet import ParquetFile
from streameval.ledger.tables import TABLES, Codec, Recorded, micros_of
from streameval.store.failures import DamagedLedger
from streameval.store.formats import LedgerFile, Manifest
from streameval.store.store import Store

log = logging.getLogger(__name__)

_TRIES = 20


class Contents(NamedTuple):
    files: Sequence[LedgerFile]
    unwritten: Sequence[tuple[str, pa.RecordBatch]] = ()
    """Each with the name of its table."""


def committed(read_manifest: Callable[[], Manifest | None]) -> Callable[[], Contents]:
    """For a reader beside the daemon, which sees the ledger as of the last commit."""
    return lambda: Contents(manifest.ledger.files if (manifest := read_manifest()) else ())


class Records:
    """It maps its files into memory at once, so a merge that then deletes them does it no harm.

    `start` and `stop` are of a row's `time`: the first is in the range, and the second is not.
    """

    def __init__(
        self,
        store: Store,
        codec: Codec,
        contents: Callable[[], Contents],
        start: Micros = NEVER,
        stop: Micros = np.inf,
    ) -> None:
        self.codec, self.start, self.stop = codec, start, stop
        self._folders = {table: store.folder(f"ledger/{table}") for table in TABLES}
        for _ in range(_TRIES):
            seen = contents()
            self.files = [one for one in seen.files if one.last >= start and one.first < stop]
            self._unwritten = seen.unwritten
            self._contents = {one.file: self._folders[one.table].open(one.file) for one in self.files}
            if {*self.files} <= {*contents().files}:
                break

    def content(self, file: LedgerFile) -> pa.Buffer:
        """Raises `DamagedLedger`, which names the file."""
        try:
            return self._contents[file.file]()
        except StateError as error:
            raise DamagedLedger.of(error) from None

    def damaged(self, *tables: str) -> list[LedgerFile]:
        """Checks every file of those tables, and logs the name of each that is damaged."""
        found = []
        for file in (one for one in self.files if one.table in tables):
            try:
                self.content(file)
            except DamagedLedger as error:
                log.error("%s. What needs its rows is left out", error)
                found.append(file)
        return found

    def between(self, start: Micros, stop: Micros) -> "Records":
        """A part of its range, as it stood at the same moment."""
        part = copy.copy(self)
        part.start, part.stop = start, stop
        part.files = [one for one in self.files if one.last >= start and one.first < stop]
        return part

    def unwritten(self, table: str) -> list[pa.RecordBatch]:
        return [self._in_range(rows) for name, rows in self._unwritten if name == table]

    def latest_columns(self, table: str) -> list[str]:
        if unwritten := self.unwritten(table):
            return list(unwritten[-1].column_names)
        files = [one for one in self.files if one.table == table]
        return ParquetFile(self.content(files[-1])).columns if files else []

    def release(self, file: LedgerFile) -> None:
        """Ends its mapping, whose pages would pile up in a long scan. If it is needed again, it is read by name."""
        self._contents[file.file] = partial(self._folders[file.table].read, file.file)

    def rows_in(
        self, file: LedgerFile, newest_first: bool = False, is_wanted: Callable[[str], bool] | None = None
    ) -> Iterator[pa.RecordBatch]:
        parquet = ParquetFile(self.content(file))
        self.release(file)
        columns = list(filter(is_wanted, parquet.columns)) if is_wanted else None
        for number in list(parquet.groups(self.start, self.stop))[:: -1 if newest_first else 1]:
            if rows := self._in_range(parquet.group(number, columns)):
                yield rows

    def tables(self, table: str, is_wanted: Callable[[str], bool] | None = None) -> Iterator[pa.RecordBatch]:
        """A bounded number of rows at a time. A row comes before the one that takes it back."""
        for file in self.files:
            if file.table == table:
                yield from self.rows_in(file, is_wanted=is_wanted)
        yield from filter(len, self.unwritten(table))

    def batches(self, table: str) -> Iterator[Recorded]:
        return (self.codec.batch(table, rows) for rows in self.tables(table))

    def batches_to_count(self, table: str) -> Iterator[Recorded]:
        """Without their ids and features, which take most of the time to read."""
        return (self.codec.batch(table, rows) for rows in self.tables(table, self.codec.is_counted))

    def _in_range(self, rows: pa.RecordBatch) -> pa.RecordBatch:
        times = micros_of(rows["time"])
        is_wanted = (times >= self.start) & (times < self.stop)
        return rows if is_wanted.all() else rows.filter(is_wanted)
