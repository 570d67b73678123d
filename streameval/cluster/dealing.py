"""Dealing a monitor's waiting records out again, when `shards` or `spark.dir` has changed. It needs no Spark."""

import logging
import shlex
import uuid
from collections.abc import Callable
from functools import partial

import numpy as np
from msgspec import structs

from streameval.core.config import Config, MonitorConfig, SparkConfig
from streameval.core.errors import ConfigError, StateError, Unavailable
from streameval.engine.edits import task_and_edits
from streameval.engine.joins import open_join
from streameval.engine.state import Attachments, State
from streameval.join.hashing import hash_ids, shards_of
from streameval.ledger.tables import TABLES
from streameval.store import formats
from streameval.store.failures import outage_as_state_error
from streameval.store.files import Files
from streameval.store.shared import SharedFolder, without_secrets
from streameval.store.store import Store

log = logging.getLogger(__name__)

_CACHE_BYTES = 1 << 30
_FOLDERS = ("join", *(f"ledger/{table}" for table in TABLES))
_UNUSED = "unused-folders"
"""The attachment that lists the folders in `spark.dir` that are still to be emptied."""


def shared_folder(config: Config, stored: formats.Shared | None) -> SharedFolder | None:
    """Where a state's files are. Any credentials in the address are not stored, so they come from the config."""
    if stored is None:
        return None
    uri = config.spark.dir if config.spark and without_secrets(config.spark.dir) == stored.uri else stored.uri
    return SharedFolder(uri, stored.name)


def spark_section(config: Config, monitor: MonitorConfig) -> SparkConfig:
    if not config.spark:
        raise ConfigError(f"monitor {monitor.name}: `shards` needs the section `spark`, with a `dir`")
    return config.spark


def deal(config: Config, monitor: MonitorConfig, store: Store) -> None:
    """Leaves the store as the config wants it. One commit makes the change. The state must be in today's format."""
    state, wanted = State.of(store.manifest()), spark_section(config, monitor).dir if monitor.shards > 1 else None
    old = store.shared = shared_folder(config, state.shared)
    stays = (old and old.uri) == wanted
    new = old if stays else SharedFolder(wanted, f"{monitor.name}/{uuid.uuid4().hex[:8]}") if wanted else None
    attachments = Attachments(store, state)
    unused: list[formats.Shared] = attachments.get(_UNUSED, list[formats.Shared]) or []

    def commit(unused: list[formats.Shared]) -> None:
        state.commits += 1
        attachments.put(_UNUSED, unused or None)
        store.commit(state.manifest())

    if old:
        _claim(monitor, state, old, partial(commit, unused))
    if new and not stays:  # noted before anything is written there, so that a kill leaves nothing behind for good
        commit(unused := [*(one for one in unused if not _is_emptied(config, one)), _stored(new)])
        try:
            new.require_usable()
        except StateError:
            commit(unused[:-1])
            raise
    if not stays or len(state.shards or [state.join]) != monitor.shards:
        if state.settings:  # or else it is new
            log.info("%s: dealing the waiting records out among %d shard(s)", monitor.name, monitor.shards)
        known = [*unused, state.shared] if state.shared else unused
        _move(monitor, state, store, new, stays)
        commit(unused := [one for one in known if one != state.shared])
    if (left := [one for one in unused if not _is_emptied(config, one)]) != unused:
        commit(left)
    for name in _FOLDERS if new else ():
        store.folder_in(None, name).restore([])


def _claim(monitor: MonitorConfig, state: State, folder: SharedFolder, commit: Callable[[], None]) -> None:
    """Two daemons in one folder would delete each other's files. The first to start has it."""
    with outage_as_state_error():
        if (last := state.claim) and not folder.has_claim(last):
            raise StateError(
                f"monitor {monitor.name}: its folder {folder.name} in spark.dir is gone, or a copy of this state has "
                f"taken it over. Put it back, or start afresh with `--rebuild-monitor {shlex.quote(monitor.name)}`"
            )
        state.claim = folder.new_claim()
        commit()
        if last:
            folder.release_claim(last)


def _move(monitor: MonitorConfig, state: State, store: Store, new: SharedFolder | None, stays: bool) -> None:
    with outage_as_state_error():
        joins = _dealt(monitor, state, store.folder("join"), store.folder_in(new, "join"))
        state.join, state.shards = (formats.Join(), joins) if new else (joins[0], [])
        for at, one in enumerate(state.ledger.files):
            name = f"ledger/{one.table}"
            file = one.file if stays else _copied(one.file, store.folder(name), store.folder_in(new, name), state)
            state.ledger.files[at] = structs.replace(one, file=file, owner=(0, 0))
        if not stays:
            state.claim = new.new_claim() if new else None
    state.shared, store.shared = _stored(new) if new else None, new


def _stored(folder: SharedFolder) -> formats.Shared:
    return formats.Shared(without_secrets(folder.uri), folder.name)


def _is_emptied(config: Config, unused: formats.Shared) -> bool:
    """A `dir` that is out of reach is tried again at the next start."""
    folder = shared_folder(config, unused)
    assert folder
    try:
        folder.sweep(())
    except Unavailable as error:
        log.warning("the folder %s is no longer used, and stays for now: %s", unused.name, error)
        return False
    return True


def _dealt(monitor: MonitorConfig, state: State, source: Files, target: Files) -> list[formats.Join]:
    task, stored = task_and_edits(monitor, State.of(state.manifest()))[0], state.shards or [state.join]
    forgotten_to, settled_to = stored[0].forgotten_to, stored[0].settled_to  # all shards move in step
    empty = formats.Join(forgotten_to=forgotten_to, settled_to=settled_to)
    logs = [
        open_join(monitor, task, state, target, _CACHE_BYTES // monitor.shards, empty, state.counters).log
        for _ in range(monitor.shards)
    ]
    for one in stored:
        old = open_join(monitor, task, state, source, _CACHE_BYTES, one, state.counters).log
        for entries in filter(len, old.everything()):
            places, hashes = shards_of(entries.id, monitor.shards), hash_ids(entries.id)
            for shard in np.unique(places).tolist():
                logs[shard].append(entries.take(places == shard), hashes[places == shard], np.zeros(0, np.int64))
        old.forget(np.inf)
    return [one.stored(settled_to) for one in logs]


def _copied(file: formats.File, source: Files, target: Files, state: State) -> formats.File:
    try:
        content = source.read(file)
    except StateError as error:  # it stays named, and costs the answers that need it
        log.error("a file of the ledger could not be moved: %s", error)
        return file
    source.discard(file)
    state.ledger.next_file += 1
    return target.write(f"{state.ledger.next_file:010}.parquet", lambda sink: sink.write(content))
