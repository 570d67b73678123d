"""One monitor: decode, join, windows, report. It does no I/O but through its store, and reads no clock."""

import heapq
import itertools
from collections.abc import Collection
from pathlib import Path

import numpy as np

from streameval.core.config import STREAMS, MonitorConfig, Stream
from streameval.core.errors import StateError
from streameval.core.messages import Decoded, Messages
from streameval.core.snapshot import Snapshot
from streameval.core.times import Duration, Micros
from streameval.decode.decoder import Decoder
from streameval.decode.extract import AvroReader
from streameval.decode.rejections import RejectionLog
from streameval.engine import checkpoint
from streameval.engine.edits import Edit, compare_settings, settings_of
from streameval.engine.recount import apply_edit
from streameval.join.join import Join, Joined
from streameval.join.rules import Rules
from streameval.report.reference import load_reference, save_reference
from streameval.report.reporter import Reporter
from streameval.report.stream import report_stream
from streameval.store.store import Store
from streameval.tasks import make_task
from streameval.windows.panes import Panes
from streameval.windows.series import MAX_SLICE_FIELDS
from streameval.windows.window import Window


class Engine:
    """Starts from the store's last checkpoint. One thread at a time may use it."""

    def __init__(self, config: MonitorConfig, store: Store, cache_bytes: int, avro: AvroReader | None = None) -> None:
        self.config = config
        self._store = store
        self.state = state = checkpoint.load_metadata(store)
        self.task = make_task(config, state.classes)
        settings = settings_of(config, self.task)
        edit = compare_settings(state.settings or settings, settings, config.name)
        if len({*state.series.slices, *config.slices}) > MAX_SLICE_FIELDS:
            raise StateError(f"monitor {config.name} has had over {MAX_SLICE_FIELDS} slice fields; use `--rebuild`")
        state.settings = settings
        if {"label_wait", "default_label"} & {*edit.changed_keys}:
            state.unqueued_from = b""

        self.decoders = {stream: Decoder(config, self.task, stream, avro) for stream in STREAMS}
        by_prediction, default_label = config.window_by == "prediction", settings.counting["default_label"]
        rules = Rules(config.label_wait.micros, config.memory, by_prediction, default_label)
        self._join = Join(rules, store, state.counters, cache_bytes, state.queue_serials)
        self.panes = Panes(config, self.task, state.series)
        self._reporter = Reporter(config, load_reference(config, self.task.reference_settings()))
        self._rejections = RejectionLog(config.name)
        self._removed_windows: list[Window] = []
        self._restore_panes(edit)

    def read(self, stream: Stream, messages: Messages, wall: Micros) -> None:
        self.ingest(stream, messages, self.decoders[stream].decode(messages, wall), wall)

    def ingest(self, stream: Stream, messages: Messages, decoded: Decoded, wall: Micros) -> None:
        counters = self.state.counters
        counters.records[stream]["skipped"] += decoded.skipped
        counters.records[stream]["rejected"] += len(decoded.rejected)
        for _, rejection in decoded.rejected:
            counters.rejections[stream][rejection.reason] += 1
        self._rejections.add(stream, decoded.rejected, messages, wall)
        if not decoded.ids:
            return
        self.state.clock.observe(self.config, stream, decoded.arrivals)
        if stream == "labels":
            self._count(self._join.add_labels(decoded))
        else:
            self._count(self._join.add_predictions(decoded, list(self.state.series.slices), self.state.now))

    def step_to(self, now: Micros) -> bool:
        """Move stream time on, and do a bounded part of the work that is then due. True if more may remain."""
        self.state.now = max(self.state.now, float(now))
        self.panes.advance(self.state.now)
        if self.state.unqueued_from is not None:
            self.state.unqueued_from = self._join.queue_stored(self.state.unqueued_from)
            return True
        joined = self._join.advance(self.state.now)
        if joined:
            self._count(joined)
        return joined is not None

    def advance(self, now: Micros) -> None:
        while self.step_to(now):
            self.spill_if_full()
        self.spill_if_full()

    @property
    def is_full(self) -> bool:
        return self._join.entries.is_full

    def spill_if_full(self) -> None:
        """The cache can be written only as part of a checkpoint, so a full one brings the checkpoint forward."""
        if self.is_full:
            self.checkpoint()

    def checkpoint(self) -> None:
        """Commit the join, the panes, the counters and `state.positions` as one. If it fails, discard this engine."""
        self.panes.flush()
        entries, queues = self._join.take_changes()
        self.state.queue_serials = self._join.serials
        panes = checkpoint.take_pane_changes(self.panes.windows + self._removed_windows)
        reserved = heapq.merge(queues, [checkpoint.metadata_change(self.state)], panes)
        self._store.commit(itertools.chain(entries, reserved))

    def report(self, may_be_stale: Collection[str] = ()) -> Snapshot:
        self.panes.flush()
        windows = self._reporter.report(
            self.task.frozen(), self.panes.summaries(may_be_stale), self.state.series.names()
        )
        stream = report_stream(self.config, self.state)
        return Snapshot(
            self.config, self.state.now, self.task.headline(), windows, stream, list(self._rejections.latest)
        )

    def save_reference(self, path: Path) -> None:
        """Each model's profile over the longest window."""
        self.panes.flush()
        summary = max(self.panes.windows, key=lambda window: window.length).summary()
        whole = {name.model: series for series, name in self.state.series.names().items() if not name.slice_by}
        profiles = {model: self.task.profile(summary.series(series)) for model, series in whole.items()}
        used = {model: profile for model, profile in profiles.items() if profile.predictions or profile.pairs}
        save_reference(path, self.task.reference_settings(), used)

    def _count(self, joined: Joined) -> None:
        weights = np.ones(len(joined.paired), np.int8)
        weights[joined.retractions] = -1
        self.panes.add_predictions(joined.predictions)
        self.panes.add_pairs(np.array(joined.times), weights, joined.paired, joined.labels)

    def _restore_panes(self, edit: Edit) -> None:
        self._removed_windows = [Window(Duration.of(length)) for length in edit.removed_windows]
        for window in self.panes.windows + self._removed_windows:
            checkpoint.load_panes(self._store, window)
        for window in self._removed_windows:
            window.clear()
        self.panes.advance(self.state.now)
        apply_edit(self.config.name, edit, self._join, self.panes, self._count)
