"""Filling the panes from the counts topic, for a monitor whose join and counting are Flink's."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from streameval.core import metrics as m
from streameval.core.config import COUNTS, STREAMS, MonitorConfig
from streameval.core.counters import DELAY_BUCKETS, OUTCOMES
from streameval.core.errors import REASONS, Rejection
from streameval.core.messages import Messages, Records, Rejected
from streameval.core.metrics import Sample
from streameval.core.times import NEVER, SECOND, Micros
from streameval.engine.checkpoint import State
from streameval.engine.edits import Edit
from streameval.engine.filler import Filler
from streameval.flink.cells import LastValues, key_of
from streameval.flink.layout import Layout
from streameval.flink.records import COUNTER, PAIR_CELL, PREDICTION_CELL, Cell, read_key, read_value
from streameval.flink.tasks.counting import Changes
from streameval.stats.summary import Summary
from streameval.store.formats import Settings
from streameval.store.store import Change, Store
from streameval.windows.panes import Panes

_DELAY_NAMES = [f"delay/{edge}" for edge in (*DELAY_BUCKETS, "inf")]
_COUNTER_NAMES = {f"{stream}/{name}" for stream in STREAMS for name in (*OUTCOMES, *REASONS, "correction")}
_UNKNOWN_TO_SQL = (m.WAITING_RECORDS, m.UNMATCHED, m.LATE_RECORDS)
_CELLS_PER_STEP = 50_000
_SIGNS_OF_LIFE = {PREDICTION_CELL: ("predictions",), PAIR_CELL: ("labels", "matches")}


class Counted(Filler):
    def __init__(self, config: MonitorConfig, store: Store, state: State, cache_bytes: int = 256 << 20) -> None:
        super().__init__(config, store, state)
        self._layout = layout = Layout(config, state.classes)
        self.task = layout.counting.task
        self._kinds = {cells.kind for cells in layout.counting.prediction_cells() + layout.counting.pair_cells()}
        meaning = {"task": f"{config.task}, counted in {layout.topic} by the Flink job {layout.job}"}
        self.settings = Settings(meaning, {}, [window.micros for window in config.windows], config.slices)
        self._last = LastValues(store, cache_bytes)

    def restore(self, panes: Panes, edit: Edit) -> None:
        """The stored cells are all that the panes hold, so a new window is filled as far back as the longest was."""
        if edit.needs_recount:
            for window in panes.all_windows:
                window.clear()
            stored, onlooker, panes.onlooker = self._last.stored_cells(), panes.onlooker, None
            while cells := list(itertools.islice(stored, _CELLS_PER_STEP)):
                self._add_changes(cells, panes)
            panes.onlooker = onlooker

    def prepare(self, name: str, records: Records) -> Records:
        return records

    def fill(self, name: str, prepared: Messages, panes: Panes, wall: Micros) -> None:
        """Values are absolute, so reading one again changes nothing."""
        cells: dict[bytes, Cell] = {}
        values: dict[bytes, list[int]] = {}
        rejected, oldest = [], panes.start
        keys = [None] * len(prepared) if prepared.keys is None else prepared.keys.to_pylist()
        for at, (raw_key, raw_value) in enumerate(zip(keys, prepared.values.to_pylist(), strict=True)):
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
        self._reject(rejected, prepared, wall)
        changed = []
        for cell, now, before in zip(cells.values(), values.values(), self._last.replace(values), strict=True):
            change = [new - old for new, old in zip(now, before, strict=True)]
            if cell.kind == COUNTER:
                # A count that falls has started afresh in Flink. Prometheus's counters only rise.
                added, delay_millis = (now if change[0] < 0 else change)[:2]
                self._count(cell.label, added, delay_millis)
                self._tell_of(cell.label, added)
            elif any(change):
                changed.append((cell, change))
        self._add_changes(changed, panes)
        self.is_full = self._last.is_full

    def take_changes(self, panes: Panes) -> Iterable[Change]:
        self.is_full = False
        return self._last.take_changes(panes.start)

    def stream_samples(self, usual: list[Sample]) -> list[Sample]:
        samples = [sample for sample in usual if sample.metric not in _UNKNOWN_TO_SQL]
        labels = {"monitor": self.config.name, "stream": COUNTS}
        if unusable := self.state.counters.rejections.get(COUNTS):
            samples.append(m.RECORDS(sum(unusable.values()), **labels, outcome="rejected"))
            samples += [m.REJECTIONS(count, **labels, reason=reason) for reason, count in unusable.items()]
        return samples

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
            self.state.counters.rejections.setdefault(COUNTS, dict.fromkeys(REASONS, 0))[rejection.reason] += 1
        self.rejections.add(COUNTS, rejected, messages.locate, wall)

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

    def _tell_of(self, counter: str, added: int) -> None:
        """A counter has no pane, so its records are taken to have come with the latest ones."""
        stream, name = counter.split("/")
        what = "matches" if stream == "delay" else f"{stream}_rejected" if name in REASONS else stream
        latest = self.state.clock.last_arrival.get("labels" if stream == "delay" else stream, NEVER)
        if name != "skipped" and added > 0:
            self.on_records(what, np.array([max(latest, self.state.now) if name in REASONS else latest]), added)

    def _add_changes(self, changed: list[tuple[Cell, list[int]]], panes: Panes) -> None:
        groups = defaultdict(list)
        for cell, change in changed:
            groups[cell.pane, cell.kind, cell.slice_by].append((cell, change))
        tables = defaultdict(list)
        for (pane, kind, slice_by), members in groups.items():
            cells, times = [cell for cell, _ in members], np.full(len(members), pane * SECOND)
            slices = {slice_by: pa.array([cell.slice for cell in cells])} if slice_by else {}
            series = panes.series_of(pa.array([cell.model for cell in cells]), slices, times)[-1]
            panes.index.touch(series, times)
            codes = self._layout.counting.codes
            details = np.array([(*codes(cell), cell.bits, cell.bucket, cell.bin, cell.rank) for cell in cells])
            amounts = np.array([change for _, change in members])
            tables[pane, kind].append((series, *details.T, amounts[:, 0], amounts[:, 1:]))
        for (pane, kind), parts in tables.items():
            changes = Changes(*map(np.concatenate, zip(*parts, strict=True)))
            for what in _SIGNS_OF_LIFE.get(kind, ()):  # in a catch-up, only the cells tell when the streams flowed
                self.on_records(what, np.array([pane * SECOND]))
            panes.add_summary(pane * SECOND, Summary(self._layout.counting.summarise(kind, changes)))


def own_cells(config: MonitorConfig, keys: list[bytes | None]) -> tuple[int, set[str]]:
    """How many of the records with these keys this monitor's job wrote, and what is wrong with any others of its."""
    job, count, faults = Layout(config).job, 0, set()
    for key in keys:
        try:
            count += read_key(key, config.name, job) is not None
        except Rejection as rejection:
            faults.add(f"{f'`{rejection.field}`' if rejection.field else 'a record'} {rejection.cause}")
    return count, faults
