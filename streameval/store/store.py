"""Where a monitor's state lives: folders of files that never change, and one manifest that names them."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from crc32c import crc32c

from streameval.store.failures import damaged, translated
from streameval.store.files import DiskFiles, Files, MemoryFiles, sync
from streameval.store.formats import Manifest, decode, encode
from streameval.store.legacy.rocks import holds_rocks, remove_rocks
from streameval.store.legacy.version_2 import OldState

if TYPE_CHECKING:  # its file systems are slow to import
    from streameval.store.shared import SharedFolder

_MANIFEST = "manifest"
_CHECKSUM_BYTES = 4


def read_manifest(path: Path) -> Manifest | None:
    """That of the last commit, with no lock taken and nothing written. None if there has been none."""
    if _is_legacy(path):
        return OldState(path).manifest()
    with translated("read", path):
        if not (path / _MANIFEST).exists():
            raise damaged(path / _MANIFEST, "is missing")
        stored = (path / _MANIFEST).read_bytes()
    checksum, content = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if not content or checksum != _checksum(content):
        raise damaged(path / _MANIFEST, "does not match its checksum")
    manifest: Manifest | None = decode(content, Manifest | None)
    return manifest


class Store:
    """For an engine that does not outlive its process. Given a scratch folder, it holds no files in memory."""

    def __init__(self, scratch: Path | None = None, shared: "SharedFolder | None" = None) -> None:
        self._path, self.shared = scratch, shared
        self._folders: dict[str, Files] = {}
        self._manifest = encode(None)

    @property
    def is_in_memory(self) -> bool:
        return self._path is None and self.shared is None

    def manifest(self) -> Manifest | None:
        manifest: Manifest | None = decode(self._manifest, Manifest | None)
        return manifest

    def old_state(self) -> OldState | None:
        """What an earlier release stored, until the first commit."""
        return None

    def folder(self, name: str) -> Files:
        return self.folder_in(self.shared if name.startswith(("join", "ledger")) else None, name)

    def folder_in(self, shared: "SharedFolder | None", name: str) -> Files:
        if shared:
            return shared.files(name)
        if name not in self._folders:
            self._folders[name] = DiskFiles(self._path / name) if self._path else MemoryFiles()
        return self._folders[name]

    def commit(self, manifest: Manifest) -> None:
        self._manifest = encode(manifest)
        for files in self._folders.values():
            files.remove_discarded()


class DiskStore(Store):
    _path: Path

    def __init__(self, path: Path, before_commit: Callable[[], None] = lambda: None) -> None:
        super().__init__(path)
        self._before_commit = before_commit
        with translated("open", path):
            if not path.exists():
                self._create()
            elif holds_rocks(path) and not _is_legacy(path) and self.manifest():
                remove_rocks(path)  # a kill came between the conversion's commit and this

    def manifest(self) -> Manifest | None:
        return read_manifest(self._path)

    def old_state(self) -> OldState | None:
        return OldState(self._path) if _is_legacy(self._path) else None

    def commit(self, manifest: Manifest) -> None:
        """A crash before the new manifest takes its name leaves the last commit whole."""
        with translated("write a checkpoint to", self._path):
            for files in self._folders.values():
                files.sync()
            self._before_commit()
            _write_manifest(self._path, manifest)
            for files in self._folders.values():
                files.remove_discarded()
            if holds_rocks(self._path):
                remove_rocks(self._path)

    def copy_to(self, path: Path) -> None:
        """The last commit, as a store of its own. Its files are links, so it takes next to no time or room."""
        draft = path.with_name(f"{path.name}~new")
        with translated("copy", self._path):
            shutil.rmtree(draft, ignore_errors=True)
            shutil.copytree(self._path, draft, copy_function=os.link, ignore=shutil.ignore_patterns("*.new"))
            draft.rename(path)

    def _create(self) -> None:
        """Made aside and renamed, so that a folder of this name always has a manifest."""
        draft = self._path.with_name(f"{self._path.name}~new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(mode=0o700)
        _write_manifest(draft, None)
        draft.rename(self._path)


def _is_legacy(path: Path) -> bool:
    return holds_rocks(path) and not (path / _MANIFEST).exists()


def _write_manifest(path: Path, manifest: Manifest | None) -> None:
    content, draft = encode(manifest), path / f"{_MANIFEST}.new"
    draft.write_bytes(_checksum(content) + content)
    sync(draft)
    draft.replace(path / _MANIFEST)
    sync(path)


def _checksum(content: bytes) -> bytes:
    return crc32c(content).to_bytes(_CHECKSUM_BYTES, "little")
