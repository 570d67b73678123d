"""One stream's messages to typed columns. Every record ends up usable, skipped or rejected."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from msgspec import UNSET

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Rejection
from streameval.core.messages import Decoded, Messages, Rejected
from streameval.core.plan import Plan
from streameval.core.times import END, MAX_CLOCK_SKEW, Micros
from streameval.core.timestamps import read_timestamp, read_uniform_timestamps
from streameval.core.values import absent, name
from streameval.decode.extract import AvroReader, Extracted, Extractor
from streameval.stats.summary import MISSING
from streameval.tasks import AnyTask

DEFAULT_MODEL = "default"


class _Verdicts:
    """The rows that have dropped out: rejected, or skipped (None). The first verdict on a row stands."""

    def __init__(self) -> None:
        self.of_row: dict[int, Rejection | None] = {}

    def read_each(self, read: Callable[..., Any], *columns: list[Any]) -> list[Any]:
        results = []
        for at, values in enumerate(zip(*columns, strict=True)):
            try:
                results.append(None if at in self.of_row else read(*values))
            except Rejection as rejection:
                self.of_row[at] = rejection
                results.append(None)
        return results


class Decoder:
    """Each column is first tried whole, which is fast and succeeds when it is uniform; then value by value."""

    def __init__(self, config: MonitorConfig, task: AnyTask, stream: Stream, avro: AvroReader | None = None) -> None:
        self.plan = Plan(config, task, stream)
        self.extractor = Extractor(config, stream, self.plan, avro)
        self._config = config
        self._task = task
        self._stream = stream

    def decode(self, messages: Messages, wall: Micros) -> Decoded:
        raw = self.extractor.extract(messages)
        verdicts = _Verdicts()
        self._apply_where(raw, verdicts)
        if self._stream == "labels":
            self._skip_null_labels(raw, verdicts)
        ids = self._ids(raw, verdicts)
        times, arrivals = self._times(raw, messages, wall, verdicts)
        decoded = Decoded(ids, times, arrivals, [], skipped=raw.skipped, rejected=raw.rejected)
        if self._stream == "labels":
            labels = self._column(raw, self._task.label_field)
            decoded.payloads = self._task.read_uniform_labels(labels) or verdicts.read_each(self._read_label, labels)
        else:
            decoded.models = self._shared_names(self._column(raw, "model"), "model", DEFAULT_MODEL, verdicts)
            for field in self._config.slices:
                decoded.slices[field] = self._shared_names(self._column(raw, field), field, MISSING, verdicts)
            columns = [self._column(raw, field) for field in self._task.prediction_fields]
            decoded.payloads = self._task.read_uniform_predictions(*columns) or verdicts.read_each(
                self._task.read_prediction, *columns
            )
        if verdicts.of_row:
            self._drop(decoded, verdicts, raw, messages)
        decoded.size = self._task.payload_bytes(decoded.payloads)
        return decoded

    def _column(self, raw: Extracted, field: str) -> list[Any]:
        if field in self.plan.constants:
            return [self.plan.constants[field]] * len(raw.origins)
        return raw.columns[self.plan.paths[field][0].text]

    def _apply_where(self, raw: Extracted, verdicts: _Verdicts) -> None:
        for path, allowed in self.plan.where.items():
            for at, value in enumerate(raw.columns[path.text]):
                try:
                    holds = not allowed if absent(value) else name(value, "", self._config.max_label_length) in allowed
                except Rejection:
                    holds = False
                if not holds:
                    verdicts.of_row[at] = None

    def _skip_null_labels(self, raw: Extracted, verdicts: _Verdicts) -> None:
        labels = self._column(raw, self._task.label_field)
        if type(None) in set(map(type, labels)):
            verdicts.of_row.update({at: None for at, label in enumerate(labels) if label is None})

    def _read_label(self, value: Any) -> Any:
        if value is UNSET:
            raise Rejection("is missing", self._task.label_field, "missing_field")
        return self._task.read_label(value)

    def _ids(self, raw: Extracted, verdicts: _Verdicts) -> list[bytes]:
        columns = [raw.columns[path.text] for path in self.plan.paths.get("id", [])] or [self._column(raw, "id")]
        parts = [self._id_parts(column, verdicts) for column in columns]
        if len(parts) > 1:
            # Escaped, so that ("a/b", "c") and ("a", "b/c") stay two ids.
            parts = [[text.replace("\\", "\\\\").replace("/", "\\/") for text in part] for part in parts]
            return ["/".join(row).encode() for row in zip(*parts, strict=True)]
        return list(map(str.encode, parts[0]))

    def _shared_names(self, values: list[Any], field: str, default: str, verdicts: _Verdicts) -> list[str]:
        """Models and slice values repeat, so each is read once, and all of its records share one string."""
        with suppress(Rejection, TypeError):
            names = {value: self._name(value, field, default) for value in set(values)}
            if names.keys().isdisjoint((0, 1)):  # which a set would confuse with false and true
                return list(map(names.__getitem__, values))
        return verdicts.read_each(lambda value: self._name(value, field, default), values)

    def _id_parts(self, values: list[Any], verdicts: _Verdicts) -> list[str]:
        types = set(map(type, values))
        if types == {str} or types == {int}:
            texts = values if types == {str} else list(map(str, values))
            lengths = set(map(len, texts))
            if min(lengths) > 0 and max(lengths) <= self._config.max_label_length and "".join(texts).isascii():
                return texts
        return [text or "" for text in verdicts.read_each(lambda value: self._name(value, "id", None), values)]

    def _name(self, value: Any, field: str, default: str | None) -> str:
        text = default if absent(value) else name(value, field, self._config.max_label_length) or default
        if text is None:
            raise Rejection("is missing", field, "missing_field")
        return text

    def _times(self, raw: Extracted, messages: Messages, wall: Micros, verdicts: _Verdicts) -> tuple[Array, Array]:
        values, pattern = self._column(raw, "timestamp"), self._config.stream(self._stream).timestamp_format
        times = None if pattern else read_uniform_timestamps(values)
        if times is None:
            times = np.array(verdicts.read_each(lambda value: read_timestamp(value, pattern), values), float)
        latest = wall + MAX_CLOCK_SKEW
        sent = np.full(len(times), np.nan)
        if messages.arrivals is not None:
            sent = np.nan_to_num(messages.arrivals[raw.origins], nan=wall)
            times = np.where(np.isnan(times), sent, times)
        for at in np.flatnonzero(times > latest).tolist():
            verdicts.of_row.setdefault(at, Rejection("is over 5 minutes ahead of the clock", "timestamp", "future"))
        times = np.nan_to_num(times, nan=END)
        return times, np.fmax(times, np.where(sent > latest, wall, sent))

    def _drop(self, decoded: Decoded, verdicts: _Verdicts, raw: Extracted, messages: Messages) -> None:
        for at, rejection in verdicts.of_row.items():
            if rejection is None:
                decoded.skipped += 1
                continue
            origin, cause = raw.origins[at], rejection.cause
            if rejection.reason == "missing_field" and (likely := self.extractor.likely_format(messages, origin)):
                cause += f"; the record looks like `format: {likely}`"
            decoded.rejected.append(
                Rejected(origin, Rejection(cause, self.plan.spelled(rejection.field), rejection.reason))
            )
        decoded.rejected.sort(key=lambda rejected: rejected.index_in_batch)
        usable = np.ones(len(raw.origins), bool)
        usable[list(verdicts.of_row)] = False
        decoded.keep(usable)
