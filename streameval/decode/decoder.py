"""One stream's raw values to a batch of predictions or labels. Every record ends up usable, skipped or rejected."""

import logging
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import UNSET

from streameval.core.arrays import Array
from streameval.core.batches import NOT_STORED, Labels, Predictions
from streameval.core.columns import Column, as_mask, read_distinct
from streameval.core.config import MonitorConfig, Source
from streameval.core.errors import Rejection, as_rejection
from streameval.core.messages import Messages, Rejected, Undecoded
from streameval.core.plan import Plan
from streameval.core.times import END, MAX_CLOCK_SKEW, Micros
from streameval.core.timestamps import TimeReader, read_timestamps
from streameval.core.values import absent, name, tidy
from streameval.decode.binary_formats import BinaryReader
from streameval.decode.extract import Extractor
from streameval.decode.extracted import Extracted, Part, Values, as_column, values_at
from streameval.decode.features import Admit, FeatureReader
from streameval.decode.given import Decodable, read_given
from streameval.decode.ids import read_ids
from streameval.decode.measures import read_measure
from streameval.decode.sightings import Sightings
from streameval.decode.verdicts import Verdicts
from streameval.stats.summary import MISSING

log = logging.getLogger(__name__)

DEFAULT_MODEL = "default"


class Decoded(NamedTuple):
    usable: Predictions | Labels | None
    skipped: int
    rejected: list[Rejected]


class Decoder:
    """Each column is read at once as far as its values are plain, and the rest of them one by one."""

    def __init__(
        self,
        config: MonitorConfig,
        task: Decodable,
        source: Source,
        reader: BinaryReader | None = None,
        admit: Admit = lambda feature: False,
    ) -> None:
        self.plan = Plan(config, task, source)
        self._features = FeatureReader(self.plan, config.max_label_length, admit)
        self.extractor = Extractor(config, self.plan, reader)
        self._config, self._task, self._stream = config, task, source.stream
        self.sightings = Sightings(config, self.plan)
        self._time_reader = TimeReader(self.plan.timestamp_format)
        self._logged_faults: set[str] = set()

    def decode(self, extracted: Extracted, wall: Micros) -> Decoded:
        skipped, rejected = extracted.skipped, list(extracted.rejected)
        batches: list[Any] = []
        origins = []
        for part in extracted.parts:
            verdicts = Verdicts(len(part.origins))
            batch = self._read(part, extracted.records, wall, verdicts)
            self.sightings.add(part, verdicts.is_usable)
            skipped += int((~verdicts.is_usable).sum()) - len(verdicts.rejections)
            rejected += [self._explained(extracted.records, part, *item) for item in verdicts.rejections.items()]
            if verdicts.is_usable.any():
                batches.append(batch if verdicts.is_usable.all() else batch.take(verdicts.is_usable))
                origins.append(part.origins[verdicts.is_usable])
        usable = batches[0].concatenate(batches) if batches else None
        if usable and len(batches) > 1:  # of two labels at one time the later read wins, so the order matters
            usable = usable.take(np.argsort(np.concatenate(origins), kind="stable"))
        return Decoded(usable, skipped, sorted(rejected, key=lambda one: one.index_in_batch))

    def _read(self, part: Part, records: Undecoded, wall: Micros, verdicts: Verdicts) -> Predictions | Labels:
        task, config = self._task, self._config
        self._apply_where(part, verdicts)
        payload_values = [self._values(part, field) for field in self.plan.payload_fields]
        if self._stream == "labels" and isinstance(payload_values[0], list):
            is_null = np.array([label is None for label in payload_values[0]])
            self.sightings.null_labels += int((is_null & verdicts.is_usable).sum())
            verdicts.skip(is_null)
        id_parts = [part.columns[path.text] for path in self.plan.paths.get("id", [])] or [self._values(part, "id")]
        ids = (
            read_ids(id_parts, config.max_label_length, verdicts)
            if self.plan.needs_id
            else pa.repeat("", len(part.origins))
        )
        times, arrivals = self._times(part, records, wall, verdicts)
        self._count_overruled(part, verdicts)
        extras = {field: read_measure(field, self._values(part, field), verdicts) for field in self.plan.measures}
        if self._stream == "labels":
            extras |= {"source": pa.repeat(self.plan.source.name, len(ids))} if self.plan.source.name else {}
            whole = self._read_usable(payload_values, verdicts)
            payloads = verdicts.completed(whole, pa.binary(), self._label, *payload_values)
            if task.keeps_given:
                extras["given"] = read_given(payload_values[0], task.label_kind, verdicts)
            return Labels(ids, times, arrivals, payloads, extras)
        models = self._names(part, "model", DEFAULT_MODEL, verdicts)
        slices = {field: self._names(part, field, MISSING, verdicts) for field in config.slices}
        for field in config.stored_slices[len(slices) :]:
            slices[field] = _read_repeating(self._values(part, field), self._name_if_any, pa.string(), verdicts)
        whole = self._read_usable(payload_values, verdicts)
        payloads = verdicts.completed(whole, pa.binary(), task.read_prediction, *payload_values)
        numbers, categories, vectors, _ = features = self._features.read(part)
        self.sightings.add_features(features)
        return Predictions(ids, times, arrivals, payloads, models, slices, numbers, categories, extras, vectors)

    def _read_usable(self, values: list[Values], verdicts: Verdicts) -> Column | None:
        """Reading a structure may add classes, which a record that is left out must not do."""
        is_usable = verdicts.is_usable
        if is_usable.all() or not self._task.reads_structures:
            return self._read_whole(values)
        rows = np.flatnonzero(is_usable)
        whole = self._read_whole([values_at(one, rows) if isinstance(one, list) else one.take(rows) for one in values])
        return None if whole is None else whole.take(pa.array(is_usable.cumsum() - 1, mask=~is_usable))

    def _read_whole(self, values: list[Values]) -> Column | None:
        """None if the rows must be read one by one, which also finds any that the task fails on."""
        columns = [as_column(one) for one in values]
        try:
            if all(column is not None for column in columns):
                return self._task.read_columns(self._stream, *columns)
            if self._task.reads_structures:
                return self._task.read_columns(self._stream, *values)
        except Rejection:
            pass
        except Exception as error:
            if (cause := as_rejection(error).cause) not in self._logged_faults:
                self._logged_faults.add(cause)
                log.warning("%s: reading %s one by one, since a batch %s", self._config.name, self._stream, cause)
        return None

    def _values(self, part: Part, field: str) -> Values:
        if field in self.plan.constants:
            return [self.plan.constants[field]] * len(part.origins)
        return part.columns[self.plan.paths[field][0].text]

    def _count_overruled(self, part: Part, verdicts: Verdicts) -> None:
        for field, path in self.plan.overruled_paths.items():
            differs = partial(_differs, self.plan.constants[field])
            is_overruled = as_mask(_read_repeating(part.columns[path.text], differs, pa.bool_(), verdicts))
            self.sightings.overruled[field] += int((is_overruled & verdicts.is_usable).sum())

    def _apply_where(self, part: Part, verdicts: Verdicts) -> None:
        for path, allowed in self.plan.where.items():
            is_allowed = partial(is_among, allowed, self._config.max_label_length)
            holds = _read_repeating(part.columns[path.text], is_allowed, pa.bool_(), verdicts)
            verdicts.skip(~as_mask(holds))

    def _label(self, value: Any) -> bytes:
        if value is UNSET:
            raise Rejection("is missing", self._task.label_field, "missing_field")
        return self._task.read_label(value)

    def _names(self, part: Part, field: str, default: str, verdicts: Verdicts) -> Column:
        return _read_repeating(self._values(part, field), partial(self._name, field, default), pa.string(), verdicts)

    def _name(self, field: str, default: str, value: Any) -> str:
        is_missing = absent(value) or value != value  # NaN, as a dataframe has it
        return default if is_missing else tidy(name(value, field, self._config.max_label_length)) or default

    def _name_if_any(self, value: Any) -> str:
        """As in `where`, a value that is no name matches nothing, and costs no record."""
        try:
            return self._name("", MISSING, value)
        except Rejection:
            return NOT_STORED

    def _times(self, part: Part, records: Undecoded, wall: Micros, verdicts: Verdicts) -> tuple[Array, Array]:
        values, read = self._values(part, "timestamp"), self._time_reader
        times, is_given = np.full(len(part.origins), np.nan), np.ones(len(part.origins), bool)
        if (column := as_column(values)) is not None:
            is_given = as_mask(column.is_valid())
        if not read.is_settled:
            read.settle(values_at(values, np.flatnonzero(is_given & verdicts.is_usable)))
        if column is not None and (read.reads_plainly or pa.types.is_timestamp(column.type)):
            times = read_timestamps(column)
        if len(odd := np.flatnonzero(np.isnan(times) & is_given & verdicts.is_usable)):
            times[odd] = np.array(verdicts.read_each(odd, read, values), float)
        latest = wall + MAX_CLOCK_SKEW
        sent = np.full(len(times), np.nan)
        if isinstance(records, Messages) and records.arrivals is not None:
            sent = records.arrivals[part.origins]
            sent = np.where(np.isnan(sent), wall, sent)
            times = np.where(np.isnan(times), sent, times)
        for row in np.flatnonzero(times > latest).tolist():
            verdicts.reject(row, Rejection("is over 5 minutes ahead of the clock", "timestamp", "future"))
        times = np.where(np.isnan(times), END, times)
        return times, np.fmax(times, np.where(sent > latest, wall, sent))

    def _explained(self, records: Undecoded, part: Part, row: int, rejection: Rejection) -> Rejected:
        origin, cause = int(part.origins[row]), rejection.cause
        if rejection.reason == "missing_field" and (likely := self.extractor.likely_format(records, origin)):
            cause += f"; the record looks like `format: {likely}`"
        elif rejection.reason == "missing_field" and cause == "is missing":
            cause += self.plan.hint_for(rejection.field)
        return Rejected(origin, Rejection(cause, self.plan.spelled(rejection.field), rejection.reason))


def is_among(allowed: list[str], max_length: int, value: Any) -> bool:
    try:
        text = None if absent(value) else name(value, "", max_length)
    except Rejection:
        return False
    return not allowed if text is None else text in allowed or text.strip() in allowed


def _differs(constant: Any, value: Any) -> bool:
    def plain(one: Any) -> str:
        text = str(one).strip().lower().removesuffix(".0")
        return {"true": "1", "false": "0"}.get(text, text)

    return not absent(value) and plain(value) != plain(constant)


def _read_repeating(values: Values, read: Any, kind: pa.DataType, verdicts: Verdicts) -> Column:
    """For a field with few distinct values, such as a model's name."""
    column = as_column(values)
    return verdicts.completed(None if column is None else read_distinct(column, read, kind), kind, read, values)
