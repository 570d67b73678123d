"""The files of a monitor that has shards, in a place that every executor reaches.

A task may run twice, so each file gets a name of its own. Nothing is deleted but by `sweep`, after a commit.
"""

import math
import os
import re
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from pathlib import Path
from weakref import WeakKeyDictionary

import pyarrow as pa
import pyarrow.fs
from crc32c import crc32c

from streameval.core.errors import Unavailable
from streameval.store.failures import damaged, outage_as_state_error
from streameval.store.files import Sink, sync
from streameval.store.formats import File

CLAIMS = "claims"

_MOST_CACHED_BYTES = 8 << 30
_FILES_KNOWN_SOUND = 1 << 16
_KEYS = re.compile(r"^((?!hdfs)\w+://)[^/@:]*:[^?]*@")
_SIGNED_QUERY = re.compile(r"\?(.*&)?sig=.*")

_unfetched: WeakKeyDictionary[Callable[[], pa.Buffer], str] = WeakKeyDictionary()
"""The paths of the objects that this process has opened, for as long as it may still read them."""
_opening = threading.Lock()


def without_secrets(uri: str) -> str:
    """A key may be typed with its slashes. In Azure, a name with no colon is the container.

    >>> without_secrets("s3://KEY:se/cr+et@bucket/a?region=eu-west-1")
    's3://bucket/a?region=eu-west-1'
    >>> without_secrets("abfs://container@account.dfs.core.windows.net/a?sv=1&sig=secret")
    'abfs://container@account.dfs.core.windows.net/a'
    """
    return _SIGNED_QUERY.sub("", _KEYS.sub(r"\1", uri))


class SharedFolder:
    """`uri` is the config's `spark.dir`, and `name` the monitor's own folder under it."""

    def __init__(self, uri: str, name: str) -> None:
        self.uri, self.name = uri, name

    def files(self, folder: str) -> "SharedFiles":
        return SharedFiles(self, folder)

    def require_usable(self) -> None:
        with outage_as_state_error():
            self.release_claim(self.new_claim())

    def new_claim(self) -> File:
        return self.files(CLAIMS).write("claim", lambda sink: sink.write(b"claim"))

    def has_claim(self, claim: File) -> bool:
        with self.opened("read") as (system, root):
            return bool(system.get_file_info(f"{root}/{CLAIMS}/{claim.name}").is_file)

    def release_claim(self, claim: File) -> None:
        with self.opened("write to") as (system, root):
            system.delete_file(f"{root}/{CLAIMS}/{claim.name}")

    def sweep(self, named: Collection[str]) -> None:
        """Deletes every file whose path, from this folder, is not among these."""
        with self.opened("tidy") as (system, root):
            for one in system.get_file_info(pyarrow.fs.FileSelector(root, allow_not_found=True, recursive=True)):
                if one.is_file and one.path.removeprefix(f"{root}/") not in named:
                    with suppress(FileNotFoundError):
                        system.delete_file(one.path)

    def remove(self) -> None:
        with self.opened("tidy") as (system, root):
            if system.get_file_info(root).type == pyarrow.fs.FileType.Directory:
                system.delete_dir(root)

    @contextmanager
    def opened(self, action: str) -> Iterator[tuple[pyarrow.fs.FileSystem, str]]:
        try:
            system, path = _system_of(self.uri)
            yield system, f"{path.rstrip('/')}/{self.name}"
        except (OSError, pa.ArrowException) as error:
            cause = str(error).replace(self.uri, without_secrets(self.uri))
            raise Unavailable(f"cannot {action} spark.dir, {without_secrets(self.uri)}: {cause}") from None


class Sweeper:
    """Deletes what the commits do not name, but not from under a query.

    A query maps the files of a folder at once. It fetches those of an object store only as it needs them, so there a
    file stays while this process has it open, and for `seconds` after the last commit that gave it to other processes.
    """

    def __init__(self, shared: SharedFolder, seconds: float, queried: Collection[str]) -> None:
        """`queried` are the files that a query may find by the last commit."""
        self._shared, self._seconds, self._queried = shared, seconds, set(queried)
        self._replaced_at: dict[str, float] = {}

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= min(self._replaced_at.values(), default=math.inf) + self._seconds

    def sweep(self, queried: Collection[str], others: Collection[str]) -> None:
        """After a commit, with the files that it names."""
        now = time.monotonic()
        with self._shared.opened("tidy") as (system, _):
            if not isinstance(system, pyarrow.fs.LocalFileSystem):
                self._replaced_at |= dict.fromkeys(self._queried.difference(queried), now)
        self._replaced_at = {path: at for path, at in self._replaced_at.items() if now < at + self._seconds}
        self._queried = set(queried)
        with _opening:
            still_open = list(_unfetched.values())
        self._shared.sweep({*queried, *others, *self._replaced_at, *still_open})


class SharedFiles:
    """They are read by mapping. Those of an object store are first copied to this machine, and kept for a while."""

    def __init__(self, shared: SharedFolder, folder: str) -> None:
        self._shared, self._folder = shared, folder

    def write(self, name: str, write_to: Callable[[Sink], None]) -> File:
        write_to(sink := pa.BufferOutputStream())
        content, name = sink.getvalue(), f"{uuid.uuid4().hex[:16]}_{name}"
        with self._shared.opened("write to") as (system, root):
            path = Path(root, self._folder, name)
            if is_local := isinstance(system, pyarrow.fs.LocalFileSystem):
                Path(root).mkdir(0o700, parents=True, exist_ok=True)
                path.parent.mkdir(parents=True, exist_ok=True)
            with system.open_output_stream(f"{root}/{self._folder}/{name}", compression=None) as stream:
                stream.write(content)
            if is_local:
                sync(path, path.parent)
            elif self._folder == "join":  # the next batch will need it
                _put_in_cache(name, content)
        return File(name, content.size, crc32c(content))

    def read(self, file: File) -> pa.Buffer:
        return self.open(file)()

    def open(self, file: File) -> Callable[[], pa.Buffer]:
        with self._shared.opened("read") as (system, root):
            if isinstance(system, pyarrow.fs.LocalFileSystem):
                with suppress(FileNotFoundError):
                    return partial(self._checked, file, _mapped(Path(root, self._folder, file.name)))
        fetch = cache(partial(self._fetched, file))
        with _opening:
            _unfetched[fetch] = f"{self._folder}/{file.name}"
        return fetch

    def discard(self, file: File) -> None:
        """The sweep after the next commit deletes it."""

    def restore(self, named: Collection[File], are_needed: bool = True) -> None:
        """Likewise for those that no commit names."""

    def sync(self) -> None:
        """`write` has made each one durable."""

    def remove_discarded(self) -> None:
        """See `discard`."""

    def _fetched(self, file: File) -> pa.Buffer:
        with self._shared.opened("read") as (system, root):
            with suppress(FileNotFoundError):
                os.utime(_cache() / file.name)
                return self._checked(file, _mapped(_cache() / file.name))
            try:
                with system.open_input_stream(f"{root}/{self._folder}/{file.name}", compression=None) as stream:
                    content = self._checked(file, stream.read_buffer())
            except FileNotFoundError:
                raise damaged(self._where(file), "is missing") from None
            _put_in_cache(file.name, content)
            return _mapped(_cache() / file.name)

    def _checked(self, file: File, content: pa.Buffer) -> pa.Buffer:
        """Once in each process, so that a batch does not pay for all the records that wait."""
        verdict = _verdict_on(file)
        if content.size != file.size or not (verdict or crc32c(content) == file.crc32c):
            raise damaged(self._where(file), "does not match its checksum")
        verdict.add("sound")
        return content

    def _where(self, file: File) -> str:
        return f"{self._shared.name}/{self._folder}/{file.name} in {without_secrets(self._shared.uri)}"


@cache
def _system_of(uri: str) -> tuple[pyarrow.fs.FileSystem, str]:
    system, path = pyarrow.fs.FileSystem.from_uri(uri)
    return system, path


@lru_cache(_FILES_KNOWN_SOUND)
def _verdict_on(file: File) -> set[str]:
    return set()


def _mapped(path: Path) -> pa.Buffer:
    with pa.memory_map(str(path)) as mapped:
        return mapped.read_buffer()


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="streameval-")


def _cache() -> Path:
    """The processes of an executor share a folder, which Spark deletes with it."""
    of_executor = (
        os.environ.get("SPARK_LOCAL_DIRS", "").split(",")[0] if "PYTHON_WORKER_FACTORY_SECRET" in os.environ else ""
    )
    folder = Path(of_executor or _scratch().name, "streameval")
    folder.mkdir(0o700, exist_ok=True)
    return folder


def _put_in_cache(name: str, content: pa.Buffer) -> None:
    draft = _cache() / f"{name}.{uuid.uuid4().hex}"
    draft.write_bytes(content)
    draft.replace(_cache() / name)
    room = _MOST_CACHED_BYTES
    with suppress(FileNotFoundError):  # another process is making room too
        for one in sorted(os.scandir(_cache()), key=lambda one: -one.stat().st_mtime):
            if (room := room - one.stat().st_size) < 0:
                os.unlink(one)
