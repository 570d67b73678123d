"""Filling the panes from predictions and labels: decode, then join."""

from collections.abc import Iterable

from streameval.core.batches import Labels, Predictions
from streameval.core.config import STREAMS, MonitorConfig, Stream
from streameval.core.messages import Records, Rejected
from streameval.core.times import END, Micros
from streameval.decode.decoder import Decoder
from streameval.decode.extract import AvroReader
from streameval.decode.extracted import Extracted
from streameval.engine import migration
from streameval.engine.checkpoint import State
from streameval.engine.edits import Edit, settings_of
from streameval.engine.filler import Filler
from streameval.engine.recount import apply_edit
from streameval.join.entry_log import EntryLog
from streameval.join.join import Join
from streameval.join.rules import Rules
from streameval.store.formats import entry_schema
from streameval.store.store import Change, Store
from streameval.tasks import make_task
from streameval.windows.panes import Panes

_MOST_UNSEALED_BYTES = 64 << 20


class Joining(Filler):
    def __init__(
        self,
        config: MonitorConfig,
        store: Store,
        state: State,
        cache_bytes: int = 256 << 20,
        avro: AvroReader | None = None,
        up_to: Micros = END,
        shares_records: bool = False,
    ) -> None:
        """Records timed after `up_to` are passed over. `shares_records` says that each is offered to both streams."""
        super().__init__(config, store, state)
        self.task = make_task(config, state.classes)
        self.settings = settings_of(config, self.task)
        self._up_to, self._shares_records = up_to, shares_records
        self._decoders: dict[str, Decoder] = {stream: Decoder(config, self.task, stream, avro) for stream in STREAMS}
        by_prediction, default_label = config.window_by == "prediction", self.settings.counting["default_label"]
        rules = Rules(config.label_wait.micros, config.memory, by_prediction, default_label)
        schema = entry_schema(list(dict.fromkeys([*state.series.slices, *config.slices])))
        log = EntryLog(store.files, state.join, schema, min(cache_bytes // 4, _MOST_UNSEALED_BYTES))
        self._join = Join(rules, log, state.counters, config.slices, state.join.settled_to)
        self._may_hold_old_keys = True

    def restore(self, panes: Panes, edit: Edit) -> None:
        if self.state.version == 1:
            migration.move_entries(self.config.name, self.config.task, self.store, self.state, self._join, panes)
        apply_edit(self.config.name, edit, panes, self._join.recount(self.state.now))

    def prepare(self, name: str, records: Records) -> Extracted:
        return self._decoders[name].extractor.extract(records)

    def fill(self, name: str, prepared: Extracted, panes: Panes, wall: Micros) -> None:
        stream = self._decoders[name].plan.stream
        usable, skipped, rejected = self._decoders[stream].decode(prepared, wall)
        faults = [one for one in rejected if not self._is_of_other_stream(stream, one)]
        self.state.counters.records[stream]["skipped"] += skipped + len(rejected) - len(faults)
        self.state.counters.count_rejected(stream, [rejection.reason for _, rejection in faults])
        self.rejections.add(stream, faults, prepared.records, wall)
        if batch := usable and self._in_time(usable):
            self.state.clock.observe(self.config, stream, batch.arrival)
            for joined in self._join.add(batch):
                panes.add(joined)

    def step(self, panes: Panes) -> bool:
        for joined in self._join.step_to(self.state.now):
            panes.add(joined)
        return self._join.is_behind(self.state.now)

    def take_changes(self, panes: Panes) -> Iterable[Change]:
        self.state.join = self._join.log.stored(self._join.settled_to)
        return ()

    def after_checkpoint(self) -> None:
        if self._may_hold_old_keys:
            migration.drop_old_keys(self.store)
            self._may_hold_old_keys = False

    def _in_time(self, batch: Predictions | Labels) -> Predictions | Labels:
        is_wanted = (batch.time <= self._up_to) | (batch.time == END)
        return batch if is_wanted.all() else batch.take(is_wanted)

    def _is_of_other_stream(self, stream: Stream, rejected: Rejected) -> bool:
        plan, rejection = self._decoders[stream].plan, rejected.rejection
        lacks_payload = rejection.reason == "missing_field" and rejection.field in map(
            plan.spelled, plan.payload_fields
        )
        return self._shares_records and lacks_payload
