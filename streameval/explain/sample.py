"""A bounded sample of a ledger's pairs, each with its losses, its slices and its prediction's features.

A sample is a table. Beside the ledger's columns of slices and features, it has those that `Sampler._of_pairs` makes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Protocol

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.batches import Pairs
from streameval.core.config import MonitorConfig, Stream
from streameval.core.layout import Layout
from streameval.core.paths import FeaturePath
from streameval.core.times import END, NEVER, Micros
from streameval.join.hashing import hash_ids
from streameval.ledger.conditions import MODEL, Condition
from streameval.ledger.parquet import MOST_ROWS_A_GROUP
from streameval.ledger.period import OpenRecords, Period, Selection, prediction_keys
from streameval.ledger.records import Records
from streameval.ledger.sampling import Stretches
from streameval.ledger.tables import PAIRS, PREDICTIONS, Codec
from streameval.stats.losses import Losses, LossMetric
from streameval.store.formats import CATEGORY_PREFIX, NUMBER_PREFIX, SLICE_PREFIX
from streameval.timeline.baseline import Span

ReadPredictions = Callable[[], Iterator[pa.RecordBatch]]
"""All of them, as rows of a ledger."""

_READ_FOR_EACH_KEPT = 4
_OWN_COLUMNS = 20


class Explained(Protocol):
    """What an explanation needs of a task."""

    layouts: dict[Stream, Layout]

    def losses(self, pairs: Pairs) -> list[Losses]: ...


class Sampler:
    def __init__(
        self, config: MonitorConfig, task: Explained, records: OpenRecords, predictions: ReadPredictions | None = None
    ) -> None:
        """The features are those of the `predictions`, if the ledger does not hold them."""
        self._config, self._task, self._records, self._predictions = config, task, records, predictions
        self._codec = Codec(task.layouts, config.slices, config.has_weights)
        self._features, self.is_feature = [FeaturePath(text) for text in config.features], cache(self._is_feature)
        self._feature_count: int | None = None
        self.metrics: list[LossMetric] = []
        """The task's, once a pair has been read."""

    def rows_with(self, values: int) -> int:
        """How many rows of a sample hold that many values."""
        if self._feature_count is None and self._predictions:
            self._feature_count = sum(map(self.is_feature, next(self._predictions()).column_names))
        elif self._feature_count is None:
            columns = self._records(NEVER, math.inf).latest_columns(PREDICTIONS) if self._features else ()
            self._feature_count = sum(map(self.is_feature, columns))
        return values // (_OWN_COLUMNS + len(self._config.slices) + self._feature_count)

    def pairs(self, spans: Sequence[Span], most: int, conditions: tuple[Condition, ...] = ()) -> pa.Table | None:
        """Still without features. Of too many pairs it reads only some strips of time."""
        if not spans:
            return None
        _, strips, share = Stretches.of_pairs(self._records, spans, _most_read(most))
        selections = (
            Selection(self._records, Period(start, stop - 1, conditions), self._config.slices) for start, stop in strips
        )
        return thinned((self._of_pairs(rows, share) for one in selections for rows in one.standing_pairs()), most)

    def with_features(self, *samples: pa.Table | None) -> list[pa.Table | None]:
        if not self._features:
            return list(samples)
        lookups = {at: _Lookup(one, self.is_feature) for at, one in enumerate(samples) if one}
        if self._predictions:
            for rows in self._predictions():
                for lookup in lookups.values():
                    lookup.add(rows)
        else:
            for at, lookup in lookups.items():
                for rows in self._stored_predictions(samples[at]):
                    lookup.add(rows)
        found = [lookups[at].sample() if at in lookups else None for at in range(len(samples))]
        counts = (sum(map(self.is_feature, one.column_names)) for one in found if one)
        self._feature_count = max(counts, default=self._feature_count)
        return found

    def _of_pairs(self, rows: pa.RecordBatch, share_read: float) -> pa.Table:
        pairs, keys = self._codec.batch(PAIRS, rows), prediction_keys(rows, "prediction_time")
        assert isinstance(pairs, Pairs)
        losses = self._task.losses(pairs)
        self.metrics = [one.metric for one in losses]
        label = next((one.labels for one in losses if one.metric.is_auc), 0)
        columns = {
            "key": keys,
            "draw": (keys >> 40).astype(np.float32) / (1 << 24),
            "stratum": hash_ids(pairs.model) << 1 | np.asarray(label, np.uint64),
            "time": pairs.time,
            "predicted_at": pairs.predicted_at,
            "weight": pairs.weight.astype(np.float32),
            "stands_for": np.full(len(pairs), 1 / share_read, np.float32),
            MODEL: pairs.model.dictionary_encode(),
        }
        for one in losses:
            columns[f"loss:{one.metric.name}"] = one.values.astype(float if one.metric.is_auc else np.float32)
            columns[f"count:{one.metric.name}"] = np.broadcast_to(one.counts, len(pairs)).astype(np.float32)
        slices = {SLICE_PREFIX + name: pairs.slices[name].dictionary_encode() for name in self._config.slices}
        return pa.table(columns | slices)

    def _is_feature(self, column: str) -> bool:
        name = column.partition(":")[2]
        return column.startswith((NUMBER_PREFIX, CATEGORY_PREFIX)) and any(one.covers(name) for one in self._features)

    def _stored_predictions(self, pairs: pa.Table) -> Iterator[pa.RecordBatch]:
        times = pairs["predicted_at"].to_numpy()
        records = self._records(times.min(), times.max() + 1)
        for start, stop in _fullest_spans(records, times, max(_most_read(len(pairs)), 2 * MOST_ROWS_A_GROUP)):
            yield from records.between(start, stop).tables(PREDICTIONS, self._is_needed)

    def _is_needed(self, column: str) -> bool:
        return column in ("id", "time", MODEL, "sign") or self.is_feature(column)


class _Lookup:
    """Gathers the features of a sample's pairs from the predictions that it is shown."""

    def __init__(self, pairs: pa.Table, is_feature: Callable[[str], bool]) -> None:
        self._pairs, self._is_feature, keys = pairs, is_feature, pairs["key"].to_numpy()
        self._order = np.argsort(keys)
        self._keys, self._is_found = keys[self._order], np.zeros(len(keys), bool)
        self._found: list[pa.Table] = []

    def add(self, rows: pa.RecordBatch) -> None:
        keys = prediction_keys(rows, "time")
        at = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        hits = np.flatnonzero((self._keys[at] == keys) & (rows["sign"].to_numpy() > 0) & ~self._is_found[at])
        hits = np.sort(hits[np.unique(at[hits], return_index=True)[1]])  # a file may repeat a row
        if len(hits):
            self._is_found[at[hits]] = True
            features = {name: _compact(rows[name], hits) for name in filter(self._is_feature, rows.column_names)}
            self._found.append(pa.table({"place": self._order[at[hits]]} | features))

    def sample(self) -> pa.Table | None:
        """Only the pairs whose predictions were found."""
        if not self._found:
            return None
        found = joined(self._found)
        pairs = self._pairs.take(found["place"])
        return pa.table([*pairs.columns, *found.columns[1:]], [*pairs.column_names, *found.column_names[1:]])


def _most_read(kept: int) -> int:
    return max(kept * _READ_FOR_EACH_KEPT, MOST_ROWS_A_GROUP)


def joined(samples: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(samples, promote_options="permissive")


def thinned(samples: Iterable[pa.Table], most: int) -> pa.Table | None:
    """The largest strata give way first, so a small model or a rare label keeps all of its pairs."""
    chances: dict[int, float] = {}
    kept: list[pa.Table] = []
    for sample in samples:
        kept.append(_drawn(sample, chances))
        if sum(map(len, kept)) > 1.5 * most:
            kept = [_cut_down(joined(kept), chances, most)]
    if not sum(map(len, kept)):
        return None
    sample = _cut_down(joined(kept), chances, most)
    if not chances:
        return sample
    chance = _chance_of_each(sample, chances)
    for name in ("draw", "stands_for"):
        sample = sample.set_column(sample.column_names.index(name), name, pa.array(sample[name].to_numpy() / chance))
    return sample


def _cut_down(sample: pa.Table, chances: dict[int, float], most: int) -> pa.Table:
    if len(sample) <= most:
        return sample
    strata, sizes = np.unique(sample["stratum"].to_numpy(), return_counts=True)
    rising = np.sort(sizes)
    limit = ((most - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)).max()
    for stratum, size in zip(strata.tolist(), sizes.tolist(), strict=True):
        chances[stratum] = chances.get(stratum, 1) * min(limit / size, 1)
    return _drawn(sample, chances)


def _drawn(sample: pa.Table, chances: dict[int, float]) -> pa.Table:
    return sample.filter(sample["draw"].to_numpy() < _chance_of_each(sample, chances)) if chances else sample


def _chance_of_each(sample: pa.Table, chances: dict[int, float]) -> Array:
    strata = sample["stratum"].combine_chunks().dictionary_encode()
    of_each = np.array([chances.get(one, 1) for one in strata.dictionary.to_pylist()], np.float32)
    chance: Array = of_each[strata.indices.to_numpy()]
    return chance


def _compact(column: pa.Array, rows: Array) -> pa.Array:
    column = column if len(rows) == len(column) else column.take(rows)
    return column.dictionary_encode() if column.type == pa.string() else column.cast(pa.float32(), safe=False)


def _fullest_spans(records: Records, times: Array, most: int) -> list[Span]:
    """Late labels may be of predictions from all over the ledger. These spans hold the most for the least reading."""
    start, stop = float(times.min()), float(times.max()) + 1
    rows = _predictions_between(records, start, stop)
    if rows <= 2 * most or not NEVER < start < stop < END:
        return [(start, stop)]
    step = math.ceil((stop - start) * MOST_ROWS_A_GROUP / rows)
    steps, counts = np.unique(times // step, return_counts=True)
    fullest = np.sort(steps[np.argsort(-counts, kind="stable")[: 2 * most // MOST_ROWS_A_GROUP]])
    runs = np.split(fullest, np.flatnonzero(np.diff(fullest) > 1) + 1)
    return [(run[0] * step, (run[-1] + 1) * step) for run in runs]


def _predictions_between(records: Records, start: Micros, stop: Micros) -> float:
    """About: a file's rows are taken to lie evenly."""
    return sum(
        one.rows * max(min(one.last + 1, stop) - max(one.first, start), 0) / (one.last + 1 - one.first)
        for one in records.files
        if one.table == PREDICTIONS
    )
