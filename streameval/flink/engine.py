"""A monitor whose join and counting are Flink's: it fills the panes from the counts topic, and reports as any other."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Collection

import numpy as np

from streameval.core import metrics as m
from streameval.core.config import STREAMS, MonitorConfig
from streameval.core.counters import DELAY_BUCKETS, OUTCOMES
from streameval.core.errors import REASONS, Rejection
from streameval.core.messages import Messages, Rejected
from streameval.core.snapshot import Snapshot
from streameval.core.times import NEVER, SECOND, Duration, Micros
from streameval.decode.rejections import RejectionLog
from streameval.engine import checkpoint
from streameval.engine.edits import compare_settings
from streameval.flink.cells import LastValues, key_of
from streameval.flink.layout import Layout
from streameval.flink.records import COUNTER, Cell, read_key, read_value
from streameval.flink.tasks.counting import Changes
from streameval.report.reference import load_reference
from streameval.report.reporter import Reporter
from streameval.report.stream import report_stream
from streameval.stats.summary import Summary
from streameval.store.store import Store
from streameval.windows.panes import Panes
from streameval.windows.window import Window

_COUNTS = "counts"
"""The `stream` of the counts topic's own rejections."""
_DELAY_NAMES = [f"delay/{edge}" for edge in (*DELAY_BUCKETS, "inf")]
_COUNTER_NAMES = {f"{stream}/{name}" for stream in STREAMS for name in (*OUTCOMES, *REASONS, "correction")}
_UNKNOWN_TO_SQL = (m.WAITING_RECORDS, m.UNMATCHED)
_CELLS_PER_STEP = 50_000


class CountsEngine:
    """Starts from the store's last checkpoint. One thread at a time may use it."""

    def __init__(self, config: MonitorConfig, store: Store, cache_bytes: int) -> None:
        self.config = config
        self._store = store
        self.state = state = checkpoint.load_metadata(store)
        self._layout = layout = Layout(config, state.classes)
        self.task = layout.counting.task
        self._kinds = {cells.kind for cells in layout.counting.prediction_cells() + layout.counting.pair_cells()}
        meaning = {"task": f"{config.task}, counted in {layout.topic} by the Flink job {layout.job}"}
        settings = checkpoint.Settings(meaning, {}, [window.micros for window in config.windows], config.slices)
        edit = compare_settings(state.settings or settings, settings, config.name)
        state.settings = settings

        self._last = LastValues(store, cache_bytes)
        self.panes = Panes(config, self.task, state.series)
        self._reporter = Reporter(config, load_reference(config, self.task.reference_settings()))
        self._rejections = RejectionLog(config.name)
        self._removed_windows = [Window(Duration.of(length)) for length in edit.removed_windows]
        self._restore_panes(refill=bool(edit.added_windows))

    def read(self, messages: Messages, wall: Micros) -> int:
        """Values are absolute, so reading one again changes nothing. Returns how many cells the messages held."""
        cells: dict[bytes, Cell] = {}
        values: dict[bytes, list[int]] = {}
        rejected, oldest = [], self._oldest_pane
        for at, (raw_key, raw_value) in enumerate(zip(messages.keys or (), messages.values, strict=True)):
            try:
                cell = read_key(raw_key, self.config.name, self._layout.job)
                if cell and (cell.kind == COUNTER or cell.pane * SECOND >= oldest):
                    self._check(cell)
                    key, value = key_of(cell), read_value(raw_value)
                    cells[key], values[key] = cell, [value.count, *value.sums]
                    if cell.kind == COUNTER and value.latest:
                        self._note_arrival(cell, value.latest)
            except Rejection as rejection:
                rejected.append(Rejected(at, rejection))
        self._reject(rejected, messages, wall)
        changed = []
        for cell, now, before in zip(cells.values(), values.values(), self._last.replace(values), strict=True):
            change = [new - old for new, old in zip(now, before, strict=True)]
            if cell.kind == COUNTER:
                # A count that falls has started afresh in Flink. Prometheus's counters only rise.
                self._count(cell.label, *(now if change[0] < 0 else change)[:2])
            elif any(change):
                changed.append((cell, change))
        self._fill(changed)
        return len(cells)

    def step_to(self, now: Micros) -> bool:
        self.state.now = max(self.state.now, now)
        self.panes.advance(self.state.now)
        return False

    @property
    def is_full(self) -> bool:
        return self._last.is_full

    def checkpoint(self) -> None:
        """Commit the last values, the panes and `state.positions` as one. If it fails, discard this engine."""
        self.panes.flush()
        panes = checkpoint.take_pane_changes(self.panes.windows + self._removed_windows)
        reserved = heapq.merge([checkpoint.metadata_change(self.state)], panes)
        self._store.commit(itertools.chain(self._last.take_changes(self._oldest_pane), reserved))

    def report(self, may_be_stale: Collection[str] = ()) -> Snapshot:
        self.panes.flush()
        windows = self._reporter.report(
            self.task.frozen(), self.panes.summaries(may_be_stale), self.state.series.names()
        )
        stream = [sample for sample in report_stream(self.config, self.state) if sample.metric not in _UNKNOWN_TO_SQL]
        labels = {"monitor": self.config.name, "stream": _COUNTS}
        if unusable := self.state.counters.rejections.get(_COUNTS):
            stream.append(m.RECORDS(sum(unusable.values()), **labels, outcome="rejected"))
            stream += [m.REJECTIONS(count, **labels, reason=reason) for reason, count in unusable.items()]
        return Snapshot(
            self.config, self.state.now, self.task.headline(), windows, stream, list(self._rejections.latest)
        )

    @property
    def _oldest_pane(self) -> Micros:
        return min(window.start for window in self.panes.windows)

    def _check(self, cell: Cell) -> None:
        if cell.kind == COUNTER:
            if cell.label not in _COUNTER_NAMES and cell.label not in _DELAY_NAMES:
                raise Rejection("names an unknown counter")
        elif cell.kind not in self._kinds or (cell.slice_by and cell.slice_by not in self.config.slices):
            raise Rejection("names an unknown kind of cell or slice")
        else:
            self._layout.counting.codes(cell)

    def _reject(self, rejected: list[Rejected], messages: Messages, wall: Micros) -> None:
        for _, rejection in rejected:
            self.state.counters.rejections.setdefault(_COUNTS, dict.fromkeys(REASONS, 0))[rejection.reason] += 1
        self._rejections.add(_COUNTS, rejected, messages, wall)

    def _note_arrival(self, counter: Cell, latest: int) -> None:
        arrivals, stream = self.state.clock.last_arrival, counter.label.partition("/")[0]
        arrivals[stream] = max(arrivals.get(stream, NEVER), float(latest))

    def _count(self, counter: str, added: int, delay_millis: int) -> None:
        counters, (stream, name) = self.state.counters, counter.split("/")
        if counter in _DELAY_NAMES:
            counters.delay_counts[_DELAY_NAMES.index(counter)] += added
            counters.delay_seconds += max(delay_millis, 0) / 1000
        elif name in REASONS:
            counters.records[stream]["rejected"] += added
            counters.rejections[stream][name] += added
        elif name == "correction":
            counters.records[stream]["accepted"] += added
            counters.corrections += added
        else:
            counters.records[stream][name] += added

    def _fill(self, changed: list[tuple[Cell, list[int]]]) -> None:
        groups = defaultdict(list)
        for cell, change in changed:
            groups[cell.pane, cell.kind, cell.slice_by].append((cell, change))
        tables = defaultdict(list)
        for (pane, kind, slice_by), members in groups.items():
            cells, times = [cell for cell, _ in members], np.full(len(members), pane * SECOND)
            slices = {slice_by: [cell.slice for cell in cells]} if slice_by else {}
            series = self.panes.series_of([cell.model for cell in cells], slices, times)[-1]
            self.panes.index.touch(series, times)
            codes = self._layout.counting.codes
            details = np.array([(*codes(cell), cell.bits, cell.bucket, cell.bin, cell.rank) for cell in cells])
            amounts = np.array([change for _, change in members])
            tables[pane, kind].append((series, *details.T, amounts[:, 0], amounts[:, 1:]))
        for (pane, kind), parts in tables.items():
            changes = Changes(*map(np.concatenate, zip(*parts, strict=True)))
            self.panes.add_summary(pane * SECOND, Summary(self._layout.counting.summarise(kind, changes)))

    def _restore_panes(self, refill: bool) -> None:
        """The stored cells are all that the panes hold, so a new window is filled as far back as the longest was."""
        for window in self.panes.windows + self._removed_windows:
            checkpoint.load_panes(self._store, window)
            if refill or window in self._removed_windows:
                window.clear()
        self.panes.advance(self.state.now)
        stored = self._last.stored_cells()
        while refill and (cells := list(itertools.islice(stored, _CELLS_PER_STEP))):
            self._fill(cells)
