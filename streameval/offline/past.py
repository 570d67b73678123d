"""A monitor's ledger as the input of `replay` and `backtest`, read under today's config or under other settings."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

import pyarrow.compute as pc
from msgspec import structs

from streameval.core.batches import Labels, Predictions, Revisions
from streameval.core.columns import as_mask
from streameval.core.config import Config, MonitorConfig, Source, StreamConfig
from streameval.core.errors import ConfigError, StateError
from streameval.core.findings import Finding
from streameval.core.messages import Delivery
from streameval.core.paths import FeaturePath
from streameval.core.snapshot import Notice
from streameval.core.times import DAY, MAX_CLOCK_SKEW, NEVER, Micros, iso, wall_clock
from streameval.engine.edits import PAIRING_KEYS, complete_after, paired_from, task_and_edits
from streameval.engine.engine import Engine, Setup
from streameval.engine.state import State
from streameval.ledger.conditions import features_in
from streameval.ledger.period import OpenRecords, Period
from streameval.ledger.records import Records, committed
from streameval.ledger.tables import LABELS, PREDICTIONS, Codec
from streameval.offline.scratch import scratch_store
from streameval.offline.stored import stored_faults, stored_findings, stored_ledger
from streameval.store.store import Store, read_manifest
from streameval.tasks import AnyTask, make_task
from streameval.timeline.baseline import Span

_MEASURES = ("weight", "amount")
_READ_ON_ARRIVAL = ("negative", "classes")


class Past:
    """`config` is what is asked about. `written` is the same monitor without the keys of `--set`."""

    def __init__(self, whole: Config, config: MonitorConfig, written: MonitorConfig) -> None:
        from streameval.cluster.dealing import shared_folder  # slow to import, and files need none

        self.config = _with_one_source_of_predictions(config)
        self.folder, manifest = stored_ledger(whole.state_dir, written)
        self._shared = shared_folder(whole, manifest.shared)
        self._ledger, self._now = manifest.ledger, manifest.now
        self.features = features_in(manifest.ledger.columns)
        self.last_time = max(manifest.now, *(one.last for one in manifest.ledger.files))
        _require_stored(config, written, manifest.ledger.columns)
        try:
            _, settings, self._edits = task_and_edits(config, State.of(manifest))
        except StateError as error:
            raise ConfigError(f"{str(error).partition(' Change it back')[0]} Give the records as files") from None
        self._has_other_pairs = bool(PAIRING_KEYS.intersection(self._edits)) or config.champion != written.champion
        self.removed_sources = settings.removed_sources

    @property
    def findings(self) -> list[Finding]:
        return stored_findings(self.folder)

    @property
    def faults(self) -> dict[str, list[Span]]:
        """What each model's baseline leaves out."""
        return stored_faults(self.folder)

    def records_of(self, period: Period) -> OpenRecords:
        """With the pairs that the config gives. If those are not the stored ones, the period's are made again."""
        if not (self._has_other_pairs and self.config.has_labels):
            return partial(self._records, make_task(self.config))
        config, reach = self.config, 2 * self.config.memory
        setup = Setup(has_ledger=True, removed_sources=self.removed_sources)
        engine = Engine(config.keeping_all(), scratch_store(), setup)
        start, stop = period.first - reach, period.last + reach + 1
        days = sorted({one.first // DAY * DAY for one in self._ledger.files if one.last >= start and one.first < stop})
        for first, last in pairwise([*days, math.inf]):
            engine.advance(min(first, self._now))
            last = min(last, stop)
            for source, batch in self.read(engine.task, max(first, start), last):
                engine.ingest(Delivery([(source.key, batch)], wall_clock()))
            engine.checkpoint()
        engine.advance(min(self._now, stop))
        engine.checkpoint()
        return engine.ledger.records

    def read(self, task: AnyTask, start: Micros, stop: Micros) -> Iterator[tuple[Source, Predictions | Labels]]:
        """The predictions and labels as they first came. The ledger does not say which source a prediction had."""
        records, sources = self._records(task, start, stop), self.config.sources("labels")
        for batch in records.batches(PREDICTIONS):
            assert isinstance(batch, Revisions)
            if first_read := as_predictions(self.config, batch):
                yield self.config.sources("predictions")[0], first_read
        for batch in records.batches(LABELS) if sources else ():
            assert isinstance(batch, Labels)
            for source in sources[1:] if "source" in batch.extras else ():
                is_own = as_mask(pc.equal(batch.extras["source"], source.name))
                own, batch = batch.take(is_own), batch.take(~is_own)
                yield from [(source, own)] if own else ()
            yield from [(sources[0], batch)] if batch else ()

    def notices(self, period: Period) -> Iterator[Notice]:
        """Where the period goes beyond the ledger."""
        complete = complete_after(self._ledger, self._edits)
        if self._has_other_pairs:
            complete = max(complete, paired_from(self.config, self._ledger.reach, self.last_time, self.last_time))
        if complete > NEVER and period.first <= complete:
            yield Notice("reach", f"the ledger has every pair only since {iso(complete)}, so earlier ones are missing")
        elif NEVER < period.first < self._ledger.oldest:
            yield Notice("reach", f"the period begins before the ledger's first record, of {iso(self._ledger.oldest)}")
        upgraded = self._ledger.given_from
        if self.config.features and self._ledger.oldest <= upgraded and period.first <= upgraded + self.config.memory:
            yield Notice("features", f"no features were stored up to {iso(upgraded)}, so they seem to be missing")
        if self.last_time + MAX_CLOCK_SKEW < period.last < math.inf:
            yield Notice("end", f"the period ends after the ledger, which goes up to {iso(self.last_time)}")

    def _records(self, task: AnyTask, start: Micros, stop: Micros) -> Records:
        codec = Codec(task.layouts, self.config.stored_slices, self.config.has_weights)
        return Records(
            Store(self.folder, self._shared), codec, committed(partial(read_manifest, self.folder)), start, stop
        )


def as_predictions(config: MonitorConfig, rows: Revisions) -> Predictions:
    """Those that take none back, with the features that the config watches."""
    entries = [FeaturePath(text) for text in config.features]
    numbers, categories = (
        {name: column for name, column in columns.items() if any(entry.covers(name) for entry in entries)}
        for columns in (rows.numbers, rows.categories)
    )
    fields = {name: column for name, column in vars(rows).items() if name != "sign"}
    batch = replace(Predictions(**fields), numbers=numbers, categories=categories)
    return batch if (rows.sign > 0).all() else batch.take(rows.sign > 0)


def _with_one_source_of_predictions(config: MonitorConfig) -> MonitorConfig:
    """The others would seem silent, since all that the ledger has comes from the first."""
    if len(config.sources("predictions")) == 1:
        return config
    fields: dict[str, str | list[str]] = {name: name for name in _MEASURES if config.maps(name, "predictions")}
    return structs.replace(config, predictions=StreamConfig(fields=fields))


def _require_stored(config: MonitorConfig, written: MonitorConfig, columns: list[str]) -> None:
    """What `--set` asks for must be in the ledger, or the answer would quietly be that of the old settings."""
    features, before = features_in(columns), {one.key: one.keys for one in written.sources()}
    fields = {name.partition(":")[2] for name in columns} - {""}
    for name in set(config.stored_slices).difference(written.stored_slices, fields):
        key = "slices" if name in config.slices else "unlabelled_where"
        raise ConfigError(f"--set {key}: the ledger has no field `{name}`. Give the records as files")
    for text in set(config.features).difference(written.features):
        if not any(map(FeaturePath(text).covers, features)):
            raise ConfigError(f"--set features: the ledger has no feature `{text}`. Give the records as files")
    for key in _READ_ON_ARRIVAL:
        if getattr(config, key, None) != getattr(written, key, None):
            raise ConfigError(f"--set {key}: the ledger has the records as they were read without it. Give the files")
    for source in config.sources():
        was, keys = before.get(source.key), source.keys
        if was is None or _reading(was, keys) != _reading(keys, keys):
            raise ConfigError(
                f"--set: the ledger has the records as `{source.key}` read them, and cannot read them another way. "
                "Give the records as files"
            )


def _reading(keys: StreamConfig, asked: StreamConfig) -> object:
    """All that decides what is stored of a record. A weight or an amount may be left out."""
    fields = {name: path for name, path in keys.fields.items() if name in asked.fields or name not in _MEASURES}
    return fields, keys.constants, keys.where, keys.jq, keys.timestamp_format
