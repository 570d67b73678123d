"""Turning batches into summaries. One call summarises a batch for all of its series and steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array, distinct, pieces
from streameval.core.batches import NOT_STORED, Duels, Early, Labels, Pairs, Predictions, Revisions, matching
from streameval.core.columns import Column, lengths_of
from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection, as_rejection
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import END, TICK
from streameval.stats.duels import weighted_duel_tables
from streameval.stats.rows import Rows
from streameval.stats.summary import AGE, PREDICTIONS, RIVAL, Summary
from streameval.stats.tables import Tables
from streameval.stats.weights import weighted_tables
from streameval.timeline.delays import TwoSided, summarise_delays
from streameval.timeline.series import MODELS, Admitted, SeriesIndex, Values, series_of
from streameval.timeline.tiers import Grid

Countable = Predictions | Pairs
Summarise = Callable[[Rows, Any], Tables]


class _Classes(Protocol):
    @property
    def names(self) -> list[str]: ...


class Summarising(Protocol):
    """`tasks/base.py` describes each member."""

    @property
    def classes(self) -> "_Classes": ...

    def read_label(self, value: Any) -> bytes: ...

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables: ...

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables: ...

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables: ...


class Fault(NamedTuple):
    """One row that the task failed on."""

    row: Countable
    cause: Rejection


class Summarised(NamedTuple):
    counts: Summary
    """For the timeline. It has predictions only for whole models."""
    by_label_time: Summary
    """For the judge. It has predictions by slice too, and each pair at the time that it was labelled.

    With a default label it also has series of `AGE`. A prediction counts with that label at the youngest age, and a
    real label changes it at the first age by which it had come. Both are filed that many ticks after the prediction.
    """
    faults: list[Fault]
    delays: Summary = Summary()


@dataclass
class Buffer:
    """Summarising costs much the same for ten rows as for ten thousand, so batches wait here."""

    _batches: dict[type, list[Any]] = field(default_factory=dict)
    nbytes: int = 0

    def add(self, batch: Countable | Labels) -> None:
        if len(batch):
            self._batches.setdefault(type(batch), []).append(batch)
            self.nbytes += batch.nbytes

    def take(self) -> Iterator[Countable | Labels]:
        """One batch of each kind. Models are admitted before their duels are counted."""
        batches, self._batches, self.nbytes = self._batches, {}, 0
        return (
            kind.concatenate(batches.pop(kind))
            for kind in (Predictions, Revisions, Labels, Pairs, Early, Duels)
            if kind in batches
        )


class Summariser:
    def __init__(
        self,
        config: MonitorConfig,
        task: Summarising,
        index: SeriesIndex,
        ages: Sequence[int] = (),
        unlabelled_where: Mapping[str, list[str]] = {},
    ) -> None:
        """`ages` are those at which the judge looks at the labels so far, in ticks."""
        self._config, self._task, self._index, self._ages = config, task, index, np.array(ages, np.int64)
        self._unlabelled_where = unlabelled_where
        self._two_sided = task if config.has_labels and isinstance(task, TwoSided) else None
        self._default_label = task.read_label(config.default_label) if ages else None
        for slice_by in config.slices:
            index.fields.setdefault(slice_by, Admitted())

    def summarise(self, batch: Countable, grid: Grid, ticks: Grid | None = None) -> Summarised:
        """`ticks` are the judge's, if there is one."""
        if isinstance(batch, Predictions):
            return self._of_predictions(batch, grid, ticks)
        if isinstance(batch, Early):
            models = self._index.admit(self._config, {MODELS: batch.model}, batch.predicted_at)[MODELS]
            by_age = self._by_age(batch, models, ticks) if ticks else Summary()
            return Summarised(Summary(), by_age, [], self._delays(batch, models, grid))
        delays = Summary()
        if isinstance(batch, Duels):
            models, rivals = map(self._index.fields[MODELS].known, (batch.model, batch.rival))
            count = _Counting(self._duel_tables, batch, batch.sign, models, {RIVAL: rivals}, self._words)
        else:
            fields = self._index.admit(self._config, {MODELS: batch.model, **self._slices(batch)}, batch.predicted_at)
            count = _Counting(self._pair_tables, batch, batch.sign * batch.weight, fields[MODELS], fields, self._words)
            if self._config.default_label is None:
                delays = self._delays(batch, fields[MODELS], grid)
        counts, faults = count.at(grid, batch.time)
        is_in_ticks = self._config.window_by == "label" and _fits_ticks(grid, batch.time)
        by_label_time = counts if is_in_ticks or ticks is None else count.at(ticks, batch.labelled_at)[0]
        return Summarised(counts, by_label_time, [] if isinstance(batch, Duels) else faults, delays)

    def _delays(self, batch: Countable, models: Values, grid: Grid) -> Summary:
        if self._two_sided is None:
            return Summary()
        cells = self._two_sided.cells_of(batch)
        return summarise_delays(self._config, batch, cells, models, grid, self._unlabelled_where)

    def _slices(self, batch: Predictions | Pairs) -> dict[str, Column]:
        """The fields that only `unlabelled_where` names get no series."""
        return {field: values for field, values in batch.slices.items() if field in self._config.slices}

    def _of_predictions(self, batch: Predictions, grid: Grid, ticks: Grid | None) -> Summarised:
        fields = self._index.admit(self._config, {MODELS: batch.model}, batch.time)
        fields |= {name: Values.commonest(column) for name, column in self._slices(batch).items() if ticks}
        signs = batch.sign if isinstance(batch, Revisions) else np.ones(len(batch), np.int8)
        count = _Counting(self._prediction_tables, batch, signs, fields[MODELS], fields, self._words)
        counts, faults = count.at(grid, batch.time)
        by_tick = counts if ticks is None or _fits_ticks(grid, batch.time) else count.at(ticks, batch.time)[0]
        if ticks and self._default_label is not None:
            pairs, models = self._by_default(batch, signs), fields[MODELS]
            if self._unlabelled_where:
                gets_default = ~matching(batch.slices, self._unlabelled_where)
                pairs, models = pairs.take(gets_default), models._replace(places=models.places[gets_default])
            by_tick = Summary.merge([by_tick, self._by_age(pairs, models, ticks)])
        delays = self._delays(batch, fields[MODELS], grid)
        return Summarised(counts.of_series(lambda name: not name.slice_by), by_tick, faults, delays)

    def _by_default(self, batch: Predictions, signs: Array) -> Pairs:
        """The pairs that they make if no label comes."""
        extras = dict(batch.extras)
        weight = extras.pop("weight").fill_null(1).to_numpy() if "weight" in extras else np.ones(len(batch))
        return Pairs(
            id=batch.id,
            time=batch.time,
            sign=signs,
            weight=weight if self._config.has_weights else np.ones(len(batch), np.int8),
            predicted_at=batch.time,
            labelled_at=batch.time,
            prediction=batch.payload,
            label=pa.repeat(pa.scalar(self._default_label, pa.binary()), len(batch)),
            model=batch.model,
            slices={},
            extras=extras,
        )

    def _by_age(self, pairs: Pairs, models: Values, ticks: Grid) -> Summary:
        places = self._ages.searchsorted(pairs.labelled_at // TICK - pairs.predicted_at // TICK)
        is_in_time = (places < len(self._ages)) & (pairs.labelled_at < END)
        if not is_in_time.any():
            return Summary()
        if not is_in_time.all():
            pairs, places = pairs.take(is_in_time), places[is_in_time]
            models = models._replace(places=models.places[is_in_time])
        ages = Values([str(age) for age in self._ages], places, np.zeros(len(self._ages), np.int64))
        count = _Counting(self._pair_tables, pairs, pairs.sign * pairs.weight, models, {AGE: ages}, self._words)
        return count.at(ticks, pairs.predicted_at + self._ages[places] * TICK)[0]

    @property
    def _words(self) -> tuple[str, ...]:
        return tuple(self._task.classes.names)

    def _prediction_tables(self, rows: Rows, batch: Predictions) -> Tables:
        return {PREDICTIONS: rows.count(), **self._task.summarise_predictions(rows, batch)}

    def _pair_tables(self, rows: Rows, pairs: Pairs) -> Tables:
        if not self._config.has_weights:
            return self._task.summarise_pairs(rows, pairs)
        return weighted_tables(lambda weighted: self._task.summarise_pairs(weighted, pairs), rows)

    def _duel_tables(self, rows: Rows, duels: Duels) -> Tables:
        if not self._config.has_weights:
            return self._task.summarise_duels(rows, duels)
        return weighted_duel_tables(lambda weighted: self._task.summarise_duels(weighted, duels), rows, duels.weight)


class _Counting:
    """A batch with the series of each of its rows."""

    def __init__(
        self,
        summarise: Summarise,
        batch: Countable,
        weights: Array,
        models: Values,
        fields: Mapping[str, Values],
        words: tuple[str, ...],
    ) -> None:
        self._summarise, self._batch, self._weights, self._words = summarise, batch, weights, words
        self._names, self._series = series_of(models, fields)
        self._ranks = np.stack([values.ranks[values.places] * bool(name) for name, values in fields.items()])
        payloads = [batch.payload] if isinstance(batch, Predictions) else [batch.prediction, batch.label]
        self._sizes = np.sum([lengths_of(one) for one in payloads], axis=0) * len(fields)

    def at(self, grid: Grid, times: Array) -> tuple[Summary, list[Fault]]:
        spans, steps = grid.spans_of(times)
        cells, series = distinct((steps * len(self._names) + self._series).ravel())
        empty = Summary({}, self._names, cells % len(self._names), spans[cells // len(self._names)], self._words)
        rows = Rows(series.reshape(self._series.shape), self._weights, self._ranks)
        parts, faults, todo = [], [], pieces(self._sizes, BATCH_BYTES)
        while todo:
            part = todo.pop()
            try:
                parts.append(empty.with_tables(self._summarise(rows.take(part), self._batch.take(part))))
            except Exception as error:  # halved until only the rows at fault are left out
                if (middle := (part.start + part.stop) // 2) > part.start:
                    todo += [slice(middle, part.stop), slice(part.start, middle)]
                else:
                    faults.append(Fault(self._batch.take(part), as_rejection(error)))
        return Summary.merge(parts).of_series(lambda name: name.slice != NOT_STORED), faults


def _fits_ticks(grid: Grid, times: Array) -> bool:
    """An earlier release's panes may be longer than a tick."""
    return not grid.panes or times.min() >= grid.panes[-1]
