"""`state_dir`: one lock, one format version, and a store for each monitor."""

import fcntl
import logging
import os
import tempfile
import threading
import time
from pathlib import Path

from streameval.core.errors import REBUILD_HINT, StateError
from streameval.store.formats import METADATA, VERSION, Metadata, decode
from streameval.store.rocks import RocksStore, block_cache, peek

_MONITORS = "monitors"

log = logging.getLogger(__name__)


def stored_metadata(state_dir: Path, monitor: str) -> Metadata | None:
    """That of a monitor's last checkpoint, even while a daemon is using the folder."""
    path = state_dir / _MONITORS / monitor
    stored = peek(path, METADATA) if os.path.isdir(path) else None
    return decode(stored, Metadata) if stored else None


class StateDirectory:
    def __init__(self, path: Path, cache_bytes: int) -> None:
        self._path = path
        self._monitors = path / _MONITORS
        self._format = path / "format"
        self._writing_format = threading.Lock()
        self._cache = block_cache(cache_bytes)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / "lock").open("a")
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StateError(f"another streameval is using {path}; give each process its own state_dir") from None
        except OSError as error:
            raise StateError(f"cannot use {path} as state_dir: {error.strerror}") from None

    def set_aside(self, monitors: list[str] | None = None) -> None:
        """Move all of the state, or that of some monitors, to where nothing reads it."""
        paths = [self._monitors, self._format] if monitors is None else [self._monitors / name for name in monitors]
        if existing := [path for path in paths if path.exists()]:
            aside = Path(tempfile.mkdtemp(prefix=time.strftime("set-aside-%Y%m%dT%H%M%S-"), dir=self._path))
            for path in existing:
                path.rename(aside / path.name)
            log.warning("the old state is now in %s; delete it once you no longer need it", aside)

    def open(self, monitor: str) -> RocksStore:
        try:
            self._check_format()
            self._monitors.mkdir(exist_ok=True)
        except OSError as error:
            raise StateError(f"cannot use {self._path} as state_dir: {error.strerror}") from None
        return RocksStore(self._monitors / monitor, self._cache, self._raise_format)

    def unused(self, monitors: list[str]) -> list[Path]:
        return sorted(path for path in self._monitors.glob("*") if path.name not in monitors and "~" not in path.name)

    def close(self) -> None:
        self._lock.close()

    def _raise_format(self) -> None:
        """Only before a commit, so that a start which is refused leaves a state that the last release still opens."""
        with self._writing_format:
            if int(self._format.read_bytes()) < VERSION:
                self._write_format()

    def _write_format(self) -> None:
        draft = self._format.with_suffix(".new")
        with draft.open("w") as file:
            print(VERSION, file=file, flush=True)
            os.fsync(file.fileno())
        draft.replace(self._format)

    def _check_format(self) -> None:
        if not self._monitors.exists():
            self._write_format()
        version = self._format.read_bytes().strip() if self._format.exists() else b""
        if not version.isdigit() or int(version) < 1:
            raise StateError(f"the state in {self._path} is damaged: its file `format` is unreadable. {REBUILD_HINT}")
        if int(version) > VERSION:
            raise StateError(
                f"the state in {self._path} has format {int(version)}, from a newer streameval; this one reads up to "
                f"{VERSION}. Upgrade, or else {REBUILD_HINT}"
            )
