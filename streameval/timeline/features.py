"""Which features are watched, and which of their categories have names of their own."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from streameval.core.arrays import Array, pieces, run_starts
from streameval.core.batches import Predictions
from streameval.core.columns import Column, as_floats, distinct_values
from streameval.core.config import MonitorConfig
from streameval.core.messages import BATCH_BYTES
from streameval.core.paths import FeaturePath
from streameval.core.times import NEVER, Micros
from streameval.stats.features import NO_CATEGORY, ROWS, FeatureProfile, FeatureValues, summarise_steps
from streameval.stats.summary import FEATURE, FEATURE_ENTRY, OTHER, SeriesName, Summary
from streameval.stats.vectors import VectorProfile, length_of, series_of
from streameval.timeline.series import Values
from streameval.timeline.tiers import Grid
from streameval.timeline.vectors import VectorSums, checksums, vector_sums

_VALUES_OF_A_SMALL_STEP = 8192
MAX_CATEGORIES = 500
_MOST_LENGTHS = 4


class Feature(Struct):
    entry: str
    """The entry of the config's `features` that names it."""
    latest: Micros = NEVER
    categories: dict[str, Micros] = {}
    """When each was last seen."""

    @property
    def lengths(self) -> list[int]:
        """Of its vectors that are summed: the first few that came. Lists of every length would fill the memory."""
        return list(filter(None, map(length_of, list(self.categories))))[:_MOST_LENGTHS]

    def encode(self, values: Column, time: Micros, words: dict[str, int]) -> tuple[Array, Array]:
        """Each value's place in `words`, which grows, and its hash. The commonest new categories get the free room."""
        seen, places = distinct_values(values)
        names, codes = seen.to_pylist(), np.zeros(len(seen), np.int32)
        for at in np.argsort(-np.bincount(places), kind="stable").tolist():
            name = names[at]
            if name is None:
                codes[at] = NO_CATEGORY
            elif name in self.categories or (len(self.categories) < MAX_CATEGORIES and name != OTHER):
                self.categories[name] = max(self.categories.get(name, time), time)
                codes[at] = words.setdefault(name, len(words))
        hashes = np.array([np.nan if name is None else zlib.crc32(name.encode()) for name in names], float)
        return codes[places], hashes[places]


class WatchedFeatures(Struct):
    features: dict[str, Feature] = field(default_factory=dict)
    overflows: int = 0


class FeatureStep(NamedTuple):
    """The features of one model's predictions in one step, in the order read."""

    span: Array
    model: str
    values: FeatureValues


class FeatureIndex:
    def __init__(self, config: MonitorConfig, watched: WatchedFeatures) -> None:
        self.watched, self._limit = watched, config.max_features
        self._entries = sorted(map(FeaturePath, dict.fromkeys(config.features)), key=lambda entry: -len(entry.prefix))
        self._categorical = [FeaturePath(text) for text in config.categorical]
        watched.features = {name: one for name, one in watched.features.items() if one.entry == self._entry_of(name)}
        for entry in self._entries:
            if not entry.is_group:
                watched.features.setdefault(entry.text, Feature(entry.text))

    def __bool__(self) -> bool:
        return bool(self._entries)

    def admit(self, feature: str) -> bool:
        features = self.watched.features
        if feature not in features and len(features) < self._limit:
            features[feature] = Feature(self._entry_of(feature))
        self.watched.overflows += feature not in features
        return feature in features

    def adopt(self, other: WatchedFeatures) -> None:
        """The features and categories that a copy has met in another process, while there is room."""
        for name in filter(self.admit, other.features):
            own, theirs = self.watched.features[name], other.features[name]
            own.latest = max(own.latest, theirs.latest)
            for text, seen in theirs.categories.items():
                if text in own.categories or len(own.categories) < MAX_CATEGORIES:
                    own.categories[text] = max(own.categories.get(text, seen), seen)

    def steps(self, batch: Predictions, models: Values, grid: Grid) -> Iterator[FeatureStep]:
        values, (spans, steps) = self._encoded(batch), grid.spans_of(batch.time)
        cells = steps * len(models.names) + models.places
        order = np.lexsort((batch.time, cells))
        for start, stop in pairwise([*run_starts(cells[order]).tolist(), len(order)]):
            step, model = divmod(int(cells[order[start]]), len(models.names))
            for piece in pieces(np.full(stop - start, 8 * len(values.names)), BATCH_BYTES):
                yield FeatureStep(spans[step], models.names[model], values.take(order[start:stop][piece]))

    def summary(self, steps: list[FeatureStep]) -> Summary:
        entries = [entry.text for entry in self._entries]
        alike: defaultdict[tuple[str, int], list[FeatureStep]] = defaultdict(list)
        for at, step in enumerate(steps):  # the small ones cost little but numpy's calls, so they go together
            size = step.values.numbers.size
            is_alone = size > _VALUES_OF_A_SMALL_STEP or not size
            alike[step.model, -1 - at if is_alone else size.bit_length()].append(step)
        return Summary.merge(
            [
                summarise_steps([one.values for one in own], np.array([one.span for one in own]), model, entries)
                for (model, _), own in alike.items()
            ]
        )

    def vector_sums(self, batch: Predictions, models: Values, grid: Grid) -> VectorSums:
        """After `steps`, which has noted their lengths."""
        features = self.watched.features
        lengths = {name: features[name].lengths if name in features else [] for name in batch.vectors}
        return vector_sums(batch, lengths, models, grid)

    def profiles(self, total: Summary, model: str) -> dict[str, FeatureProfile]:
        """Of the features that this model's predictions were read for. Any thread may ask."""
        rows = {one.text: total.named(SeriesName(model, FEATURE_ENTRY, one.text)).total(ROWS) for one in self._entries}
        profiles = {}
        for name, one in list(self.watched.features.items()):
            if rows[one.entry]:
                profile = FeatureProfile.of(total.named(SeriesName(model, FEATURE, name)), rows[one.entry])
                found = ((length, VectorProfile.of(total, series_of(model, name, length))) for length in one.lengths)
                profile = profile._replace(vectors={length: own for length, own in found if own})
                profiles[name] = (
                    profile.categorical() if any(own.covers(name) for own in self._categorical) else profile
                )
        return profiles

    def forget_before(self, time: Micros) -> None:
        """Which makes room for others. A feature that the config names by itself stays."""
        features = self.watched.features
        for name, one in list(features.items()):
            if NEVER < one.latest < time and one.entry != name:
                del features[name]
            elif min(one.categories.values(), default=time) < time:
                one.categories = {text: seen for text, seen in one.categories.items() if seen >= time}

    def _encoded(self, batch: Predictions) -> FeatureValues:
        """Every feature that is watched, whether or not the batch has it."""
        time, features, words = float(batch.time.max()), self.watched.features, {OTHER: 0}
        for name in filter(self.admit, batch.numbers):
            features[name].latest = max(features[name].latest, time)
        names, numbers = sorted(features), np.empty((len(features), len(batch)))
        for row, name in zip(numbers, names, strict=True):
            row[:] = as_floats(batch.numbers.get(name, pa.nulls(len(batch))))
        textual = [name for name in names if name in batch.categories]
        encoded = [features[name].encode(batch.categories[name], time, words) for name in textual]
        categories = np.array([own for own, _ in encoded], np.int32).reshape(-1, len(batch))
        hashes = np.array([own for _, own in encoded], float).reshape(-1, len(batch))
        for row, name in zip(hashes, textual, strict=True):
            if name in batch.vectors:  # so that a repeat is that of a whole vector
                row += checksums(batch.vectors[name])
        return FeatureValues(names, numbers, np.isin(names, textual), categories, hashes, tuple(words))

    def _entry_of(self, feature: str) -> str:
        return next((entry.text for entry in self._entries if entry.covers(feature)), "")
