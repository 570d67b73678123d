"""Applying an edited config to a running daemon, one monitor at a time."""

import logging
import signal
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import structs

from streameval.cluster.readiness import require_cluster
from streameval.config.files import Stamps, included_paths, stamps_of
from streameval.config.load import Loaded, load_files
from streameval.config.monitor import require_topics_of
from streameval.core import logs
from streameval.core import metrics as m
from streameval.core.config import Config, MonitorConfig
from streameval.core.errors import ConfigError, Failure, StateError
from streameval.core.metrics import Sample
from streameval.daemon.engines import open_engine
from streameval.daemon.supervisor import MakeWorker, Supervisor
from streameval.engine.edits import effect_of_edits
from streameval.store.directory import stored_manifest
from streameval.store.store import Store

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_LOOKS = 1.0

WorkerOf = Callable[[Config, MonitorConfig], MakeWorker]


class Reloader:
    def __init__(self, path: Path, watch: bool) -> None:
        self._path, self._watch = path, watch
        self._patterns: list[str] = []
        self._named_files: list[str] = []
        self._next_look = 0.0
        self._has_failed = False
        self._needs_restart: list[str] = []
        self._is_asked = False
        signal.signal(signal.SIGHUP, self._ask)
        self.first = self._read()
        self._seen = self._when_read
        self._running = {one.name: _Version(self.first, one) for one in self.first.config.monitors}

    def samples(self) -> list[Sample]:
        keys = [m.CONFIG_NEEDS_RESTART(1, key=key) for key in self._needs_restart]
        return [m.CONFIG_RELOAD_FAILED(int(self._has_failed)), *keys]

    def attend(self, supervisor: Supervisor, worker_of: WorkerOf) -> None:
        """Reloads after a SIGHUP, or if watched files have changed."""
        if not (self._is_asked or self._files_have_changed()):
            return
        self._is_asked = False
        try:
            loaded = self._read()
            config = structs.replace(self.first.config, monitors=loaded.config.monitors)
            changed = self._checked_changes(loaded, config, supervisor)
        except Exception as error:  # whatever is wrong with the new config, the monitors go on
            self._has_failed = True
            trace = None if isinstance(error, Failure) else error
            log.error("the config was not reloaded, and nothing has changed: %s", error, exc_info=trace)
            return
        restarted = [self._restart(version, config, supervisor, worker_of) for version in changed]
        for name, fault in loaded.faults.items():  # it may be another fault than the last time
            supervisor.admit(name, loaded.alert_labels(name))
            supervisor.fail(name, fault)
        for name in set(supervisor.names).difference(loaded.written, loaded.faults):
            supervisor.remove(name)
            self._running.pop(name, None)
            log.info("%s: removed; its state is kept", name)
        before, now = self.first.top_level, loaded.top_level
        self._needs_restart = sorted(key for key in {*before, *now} if before.get(key) != now.get(key))
        for key in self._needs_restart:
            log.warning("`%s` has been edited, which takes effect only at a restart", key)
        self._has_failed = not all(restarted)
        log.info("the config is reloaded%s", ", but for the errors above" * self._has_failed)

    def _ask(self, *_: object) -> None:
        self._is_asked = True

    def _read(self) -> Loaded:
        """A stamp from before the reading wins, so that an edit made meanwhile brings another reload."""
        before = self._when_read = self._stamps()
        loaded = load_files(self._path, for_kafka=True)
        logs.keep_secret(loaded.config)
        self._patterns = loaded.config.include
        self._named_files = [path for monitor in loaded.config.monitors for path in _files_named_by(monitor)]
        self._when_read = {path: before.get(path, stamp) for path, stamp in self._stamps().items()}
        return loaded

    def _stamps(self) -> Stamps:
        return stamps_of([self._path, *included_paths(self._path, self._patterns), *self._named_files])

    def _files_have_changed(self) -> bool:
        """Only once two looks agree, since a file may be half written."""
        if not self._watch or time.monotonic() < self._next_look:
            return False
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        before, self._seen = self._seen, self._stamps()
        return before == self._seen != self._when_read

    def _checked_changes(self, loaded: Loaded, config: Config, supervisor: Supervisor) -> list["_Version"]:
        """The monitors to start: new, edited or stopped ones. Raises unless all that are new or edited could start."""
        for name, fault in loaded.faults.items():
            if name in self._running or name not in supervisor.failures:  # one that never ran holds up nobody else
                raise fault
        changed = []
        for monitor in config.monitors:
            version, running = _Version(loaded, monitor), self._running.get(monitor.name)
            is_edited = running is None or running.identity != version.identity
            if is_edited:
                require_topics_of(config, monitor, monitor.name)  # under the top-level keys that are in force
                _require_startable(config, monitor)
            if is_edited and monitor.shards > 1:
                if loaded.config.spark and not config.spark:
                    raise ConfigError(f"monitor {monitor.name}: `shards` needs a restart, since `spark` is new")
                require_cluster(config, monitor)
            if is_edited or monitor.name in supervisor.failures:
                changed.append(version)
        return changed

    def _restart(self, version: "_Version", config: Config, supervisor: Supervisor, worker_of: WorkerOf) -> bool:
        """Some edits are refused only as the state is opened. The monitor then goes on as it was."""
        name = version.monitor.name
        before = None if name in supervisor.failures else self._running.get(name)
        supervisor.stop([name])
        for attempt in filter(None, (version, before)):
            try:
                supervisor.admit(name, attempt.monitor.alerts.labels)
                supervisor.start(name, worker_of(config, attempt.monitor))
            except Exception as error:
                if before and attempt is version:
                    log.error("%s: the edit is refused, and it goes on as before: %s", name, error)
                else:
                    supervisor.fail(name, error)
            else:
                self._running[name] = attempt
                log.info("%s: started with its %s config", name, "new" if attempt is version else "old")
                return attempt is version
        return before is None


class _Version:
    def __init__(self, loaded: Loaded, monitor: MonitorConfig) -> None:
        self.monitor = monitor
        self.identity: tuple[Any, Stamps] = (loaded.written[monitor.name], stamps_of(_files_named_by(monitor)))


def _files_named_by(monitor: MonitorConfig) -> list[str]:
    return [path for path in (monitor.reference, *(one.keys.descriptor_file for one in monitor.sources())) if path]


def _require_startable(config: Config, monitor: MonitorConfig) -> None:
    open_engine(config, monitor, Store())
    try:
        stored = stored_manifest(Path(config.state_dir), monitor.name)
    except StateError:  # opening it will tell
        return
    if stored:
        effect_of_edits(monitor, stored)
