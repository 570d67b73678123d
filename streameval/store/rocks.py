"""The store on disk, in RocksDB.

A commit is one sorted table file, written aside and then ingested. That is atomic and durable, about three times
cheaper than a write batch, and leaves no log to replay at a restart.
"""

import heapq
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import rocksdict

from streameval.core.errors import REBUILD_HINT, StateError
from streameval.store.failures import translated
from streameval.store.files import DiskFiles, Files
from streameval.store.formats import CHECKPOINT_NUMBER, MARK
from streameval.store.store import Change

_NUMBERED = "checkpoint-"
"""An empty file is named for the last checkpoint, since RocksDB takes a cut manifest for an earlier state."""


def block_cache(size_bytes: int) -> rocksdict.Cache:
    return rocksdict.Cache(size_bytes)


def _options(cache: rocksdict.Cache) -> rocksdict.Options:
    table = rocksdict.BlockBasedOptions()
    table.set_bloom_filter(10, False)
    table.set_block_cache(cache)
    # Indexes and filters grow with the number of ids, so they are paged through the cache like the data.
    table.set_index_type(rocksdict.BlockBasedIndexType.two_level_index_search())
    table.set_partition_filters(True)
    table.set_cache_index_and_filter_blocks(True)
    table.set_pin_top_level_index_and_filter(True)
    table.set_format_version(5)
    compaction = rocksdict.UniversalCompactOptions()
    compaction.max_size_amplification_percent = 100
    compaction.size_ratio = 20
    options = rocksdict.Options(raw_mode=True)
    options.set_block_based_table_factory(table)
    options.set_compaction_style(rocksdict.DBCompactionStyle.universal())
    options.set_universal_compaction_options(compaction)
    options.set_level_zero_file_num_compaction_trigger(6)
    options.set_compression_type(rocksdict.DBCompressionType.none())
    options.add_compact_on_deletion_collector_factory(0, 0, 0.3)
    options.set_keep_log_file_num(2)
    options.set_max_log_file_size(1 << 20)
    options.set_max_manifest_file_size(4 << 20)
    options.set_manifest_preallocation_size(0)
    options.create_if_missing(False)
    return options


def peek(path: Path, key: bytes) -> bytes | None:
    """One value, with no lock taken and nothing written."""
    with translated("read", path), tempfile.TemporaryDirectory() as links:
        # rocksdict rewrites its own JSON file at every opening, even a read-only one, so it is shown the others alone.
        for file in path.absolute().iterdir():
            if file.suffix != ".json":
                Path(links, file.name).symlink_to(file)
        value: bytes | None = _read_only(Path(links), _options(block_cache(1 << 20))).get(key)
    return value


class RocksStore:
    def __init__(self, path: Path, cache: rocksdict.Cache, before_commit: Callable[[], None] = lambda: None) -> None:
        self.files: Files = DiskFiles(path / "join")
        self._path, self._before_commit = path, before_commit
        self._next_table = path.with_name(f"{path.name}~next.sst")
        self._options = _options(cache)
        with translated("open", self._path):
            if path.exists():
                self._verify()
            else:
                self._create(cache)
            self._next_table.unlink(missing_ok=True)
            self._db = rocksdict.Rdict(str(path), self._options)
            self._number = int(self._db.get(CHECKPOINT_NUMBER) or 0)

    def get(self, keys: list[bytes]) -> list[bytes | None]:
        with translated("read", self._path):
            values: list[bytes | None] = self._db.get(keys)  # type: ignore[assignment, arg-type]
        return values

    def scan(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        with translated("read", self._path):
            cursor = self._db.iter()
            cursor.seek(start)
            while cursor.valid() and (key := cursor.key()) < stop:
                yield key, cursor.value()
                cursor.next()
            cursor.status()

    def commit(self, changes: Iterable[Change]) -> None:
        self._number += 1
        numbered = heapq.merge(changes, [(CHECKPOINT_NUMBER, b"%d" % self._number)], key=lambda change: change[0])
        try:
            with translated("write a checkpoint to", self._path):
                self.files.sync()
                self._write_table(numbered)
                self._before_commit()
                self._ingest_table()
                self._note_number()
                self.files.remove_discarded()
        finally:
            self._next_table.unlink(missing_ok=True)

    def drop(self, start: bytes, stop: bytes) -> None:
        with translated("write to", self._path):
            self._db.delete_range(start, stop)
            self._db.flush()
            self._db.compact_range(None, None)

    def copy_to(self, path: Path) -> None:
        """The last checkpoint, as a store of its own. Its files are links, so it takes next to no time or room."""
        draft = path.with_name(f"{path.name}~new")
        with translated("copy", self._path):
            shutil.rmtree(draft, ignore_errors=True)
            rocksdict.Checkpoint(self._db).create_checkpoint(str(draft))
            if (self._path / "join").exists():
                shutil.copytree(self._path / "join", draft / "join", copy_function=os.link)
            draft.rename(path)

    def close(self) -> None:
        self._db.cancel_all_background(True)
        with suppress(Exception):  # closing flushes, which after the cancel reports a shutdown; nothing is unflushed
            self._db.close()

    def _write_table(self, changes: Iterable[Change]) -> None:
        writer = rocksdict.SstFileWriter(self._options)
        writer.open(str(self._next_table))
        for key, value in changes:
            if value is None:
                del writer[key]
            else:
                writer[key] = value
        writer.finish()

    def _ingest_table(self) -> None:
        how = rocksdict.IngestExternalFileOptions()
        how.set_move_files(True)
        self._db.ingest_external_file([str(self._next_table)], how)

    def _note_number(self) -> None:
        earlier = list(self._path.glob(f"{_NUMBERED}*"))
        (self._path / f"{_NUMBERED}{self._number}").touch()
        for path in earlier:
            path.unlink()

    def _create(self, cache: rocksdict.Cache) -> None:
        """Made aside and renamed, so that a folder of this name is always a whole database."""
        draft, options = self._path.with_name(f"{self._path.name}~new"), _options(cache)
        shutil.rmtree(draft, ignore_errors=True)
        options.create_if_missing(True)
        with rocksdict.Rdict(str(draft), options) as db:
            db[MARK] = b"streameval"
            db.flush()
        draft.rename(self._path)

    def _verify(self) -> None:
        """Read-only first: opened for writing, RocksDB deletes the files that a damaged manifest no longer lists."""
        if not (self._path / "CURRENT").exists():
            raise StateError(f"the state in {self._path} is damaged: its file CURRENT is missing")
        db = _read_only(self._path, self._options)
        if db.get(MARK) is None:
            raise StateError(f"the state in {self._path} is damaged: its manifest lists no data")
        found = int(db.get(CHECKPOINT_NUMBER) or 0)
        for path in self._path.glob(f"{_NUMBERED}*"):
            if (last := path.name.removeprefix(_NUMBERED)).isdecimal() and found < int(last):
                raise StateError(
                    f"the state in {self._path} is damaged: its MANIFEST ends at checkpoint {found}, but {last} were "
                    f"taken. {REBUILD_HINT}"
                )


def _read_only(path: Path, options: rocksdict.Options) -> rocksdict.Rdict:
    return rocksdict.Rdict(str(path), options, access_type=rocksdict.AccessType.read_only(False))
