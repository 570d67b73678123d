"""Batches to and from the ledger's tables, whose columns anyone can read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.batches import (
    IS_TRUE,
    NOT_STORED,
    PROXY_PREFIX,
    Duels,
    Early,
    Labels,
    Pairs,
    Predictions,
    Revisions,
)
from streameval.core.columns import Column, as_mask, kept_where
from streameval.core.config import Stream
from streameval.core.layout import Layout
from streameval.store.formats import CATEGORY_PREFIX, EXTRAS, NUMBER_PREFIX, SLICE_PREFIX

Recorded = Predictions | Labels | Pairs

PREDICTIONS, LABELS, PAIRS, DUELS, EARLY = TABLES = ("predictions", "labels", "pairs", "duels", "early")
TIME = pa.timestamp("us", "UTC")

_RIVAL_PREFIX = "rival:"


def table_of(batch: Recorded) -> str:
    if isinstance(batch, Early):
        return EARLY
    if isinstance(batch, Pairs):
        return DUELS if isinstance(batch, Duels) else PAIRS
    return LABELS if isinstance(batch, Labels) else PREDICTIONS


def micros_of(times: Column) -> Array:
    micros: Array = times.cast(pa.int64()).to_numpy().astype(float)
    return micros


class Codec:
    """Every row has `sequence`, its place in the order of writing, and `sign`, which is -1 where it takes one back."""

    def __init__(self, layouts: Mapping[Stream, Layout], slices: list[str], has_weights: bool) -> None:
        self._of_predictions, self._of_labels = layouts["predictions"], layouts["labels"]
        self._slices, self._has_weights = slices, has_weights

    def table(self, batch: Recorded, first_sequence: int) -> pa.RecordBatch:
        columns: dict[str, Any] = {"id": batch.id, "time": _times(batch.time)}
        if isinstance(batch, Pairs):
            columns |= {"prediction_time": _times(batch.predicted_at), "label_time": _times(batch.labelled_at)}
            columns |= self._of_predictions.columns(batch.prediction) | self._of_labels.columns(batch.label)
            columns |= {"weight": batch.weight.astype(float)}
        else:
            layout = self._of_labels if isinstance(batch, Labels) else self._of_predictions
            columns |= {"arrival": _times(batch.arrival)} | layout.columns(batch.payload)
        if not isinstance(batch, Labels):
            columns |= {"model": batch.model} | _prefixed(SLICE_PREFIX, batch.slices)
        if isinstance(batch, Predictions):
            only_text = {name for name in batch.categories if batch.numbers[name].null_count == len(batch)}
            numbers = {name: column for name, column in batch.numbers.items() if name not in only_text}
            columns |= _prefixed(NUMBER_PREFIX, numbers) | _prefixed(CATEGORY_PREFIX, batch.categories)
        if isinstance(batch, Duels):
            columns |= {"rival": batch.rival}
            columns |= _prefixed(_RIVAL_PREFIX, self._of_predictions.columns(batch.rival_prediction))
        sign = batch.sign if isinstance(batch, Pairs | Revisions) else np.ones(len(batch), np.int8)
        sequence = np.arange(first_sequence, first_sequence + len(batch))
        columns |= {"sign": sign} | batch.extras | {"sequence": sequence}
        for name in filter(_is_of_a_proxy, batch.extras) if isinstance(batch, Pairs) else ():
            assert isinstance(batch, Pairs)
            labels = self._of_labels.columns(pc.coalesce(batch.extras[name], batch.label))["label"]
            columns[name] = kept_where(labels, as_mask(batch.extras[name].is_valid()))
        if "sign" in batch.extras:  # only the labels that came with some duplicate have one
            columns["sign"] = batch.extras["sign"].fill_null(1)
        return pa.record_batch(columns)

    def schema(self, name: str) -> pa.Schema:
        """The columns that the table has even without a row."""
        text, payloads, numbers = pa.array([], pa.string()), pa.array([], pa.binary()), np.zeros(0)
        slices, signs = dict.fromkeys(self._slices, text), np.zeros(0, np.int8)
        empty: dict[str, Recorded] = {
            PREDICTIONS: Predictions(text, numbers, numbers, payloads, text, slices),
            LABELS: Labels(text, numbers, numbers, payloads),
            PAIRS: Pairs(text, numbers, signs, numbers, numbers, numbers, payloads, payloads, text, slices),
        }
        return self.table(empty[name], 0).schema

    def is_counted(self, column: str) -> bool:
        """Whether a recount needs it."""
        is_feature = column.startswith((NUMBER_PREFIX, CATEGORY_PREFIX))
        return column.partition(":")[2] in self._slices if is_feature else column not in ("id", "sequence")

    def batch(self, name: str, table: pa.RecordBatch) -> Recorded:
        """As today's config reads it. Predictions come as `Revisions`, since they have signs."""
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns.setdefault("id", pa.nulls(len(table), pa.string()))
        ids, time, sign = columns["id"], micros_of(columns["time"]), columns["sign"].to_numpy()
        extras = {key: columns[key] for key in (*EXTRAS, "delay", IS_TRUE) if key in columns}
        if name == LABELS:
            return Labels(ids, time, micros_of(columns["arrival"]), _read(self._of_labels, columns), extras)
        slices = {field: _slice_values(columns, field) for field in self._slices}
        if name == PREDICTIONS:
            known = (ids, time, micros_of(columns["arrival"]), _read(self._of_predictions, columns), columns["model"])
            categories = _unprefixed(CATEGORY_PREFIX, columns)
            numbers = dict.fromkeys(categories, pa.nulls(len(table), pa.float64()))
            numbers |= _unprefixed(NUMBER_PREFIX, columns)
            return Revisions(*known, slices, numbers, categories, extras, sign=sign)
        weight = extras.pop("weight").to_numpy()
        for key in filter(_is_of_a_proxy, columns):
            labels = self._of_labels.payloads({"id": ids, "label": pc.coalesce(columns[key], columns["label"])})
            extras[key] = kept_where(labels, as_mask(columns[key].is_valid()))
        pairs = Pairs(
            id=ids,
            time=time,
            sign=sign,
            weight=weight if self._has_weights else np.ones(len(time), np.int8),
            predicted_at=micros_of(columns["prediction_time"]),
            labelled_at=micros_of(columns["label_time"]),
            prediction=self._of_predictions.payloads(columns),
            label=self._of_labels.payloads(columns),
            model=columns["model"],
            slices=slices,
            extras=extras,
        )
        if name == PAIRS:
            return pairs
        if name == EARLY:
            return Early(**vars(pairs))
        theirs = self._of_predictions.payloads({"id": ids} | _unprefixed(_RIVAL_PREFIX, columns))
        return Duels(**vars(pairs), rival=columns["rival"], rival_prediction=theirs)


def concatenated(tables: list[pa.Table | pa.RecordBatch]) -> pa.Table:
    """A column that some lack is null in them, or for a slice `NOT_STORED`."""
    slices = {name for table in tables for name in table.column_names if name.startswith(SLICE_PREFIX)}
    whole = []
    for table in map(pa.table, tables):
        for name in sorted(slices.difference(table.column_names)):
            table = table.append_column(name, pa.repeat(NOT_STORED, len(table)))
        whole.append(table)
    return pa.concat_tables(whole, promote_options="permissive")


def _is_of_a_proxy(name: str) -> bool:
    return name.startswith(PROXY_PREFIX)


def _times(micros: Array) -> Column:
    return pa.array(micros.astype(np.int64), TIME)


def _prefixed(prefix: str, columns: Mapping[str, Column]) -> dict[str, Column]:
    return {prefix + name: column for name, column in columns.items()}


def _unprefixed(prefix: str, columns: Mapping[str, Column]) -> dict[str, Column]:
    return {name.removeprefix(prefix): column for name, column in columns.items() if name.startswith(prefix)}


def _read(layout: Layout, columns: Mapping[str, Column]) -> Column:
    payloads = layout.payloads(columns)
    return layout.read_again(columns["given"], payloads) if "given" in columns else payloads


def _slice_values(columns: Mapping[str, Column], field: str) -> Column:
    """A field that was stored only as a feature can be a slice too."""
    values = columns.get(SLICE_PREFIX + field, pa.repeat(NOT_STORED, len(columns["id"])))
    names = (CATEGORY_PREFIX + field, NUMBER_PREFIX + field)
    if as_feature := [columns[name].cast(pa.string()) for name in names if name in columns]:
        return pc.if_else(pc.equal(values, NOT_STORED).fill_null(False), pc.coalesce(*as_feature), values)
    return values
