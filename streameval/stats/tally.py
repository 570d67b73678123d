"""A tally is one row of plain sums about a series. Rows add up, so any stretch of time is judged from their total.

Every task fills the columns that it has. The layout is stored, so it is part of the state's format.
"""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from streameval.core.arrays import Array
from streameval.stats import calibration, proxy
from streameval.stats.counts import Counts
from streameval.stats.histogram import Buckets, Histograms, order_keys
from streameval.stats.profile import Profile
from streameval.stats.summary import CALIBRATION, CLASS, Summary
from streameval.stats.tables import DETAIL_BITS, DETAILS, CountsTable, Handle, HistogramsTable

BINS = 32
CROWDED = 0.2

PAIRS, PREDICTIONS = 0, 1
SHARES = {"precision": 2, "recall": 4, "false_positive_rate": 6, "accuracy": 8, "f1": 10}
"""The first of two columns: the bad outcomes, then the good ones."""
ERRORS, ERROR_SQUARES, LABEL_SQUARES = 12, 13, 14
BOX_ERRORS, TYPED_OBJECTS = (6, 7, 8, 9, 12, 13), 14
"""A detector's errors of each type, and the objects of those images. They take the room of what it lacks."""
DUELS = slice(15, 21)
"""Of the ids that the champion scored too: their number, and the sums of both losses, squares and product."""
MOMENTS = slice(21, 24)
"""Of the predicted scores or values: their number, their sum, and that of their squares."""
CLASSES, SCORES, NEGATIVES, POSITIVES = (slice(24 + BINS * at, 24 + BINS * (at + 1)) for at in range(4))
WIDTH = POSITIVES.stop
"""With weights a row is twice as wide. Its second half is the first, counted with squared weights."""
MERITS = slice(NEGATIVES.start, NEGATIVES.start + proxy.SIZE)
"""With a proxy, these sums take the place of the negatives."""
CUBES = WIDTH + PREDICTIONS
"""There, the sum of the cubed weights. Over that of their squares it is about the largest weight."""

BIN_SIZES, BIN_OUTCOMES, BIN_SCORES = (
    slice(24 + at * calibration.BINS, 24 + (at + 1) * calibration.BINS) for at in range(3)
)
"""In a row of calibration, which has no other bins. A regression's has the sum of its signed errors as `ERRORS`."""

FEATURE_SHARES = {"missing": 2, "out_of_range": 4, "unseen": 6, "repeats": 8, "other_repeats": 10}
"""A feature's rows have a layout of their own: as `SHARES`, after two columns that both count the
predictions. The last leaves out a dominant value."""
FEATURE_WIDTH = 12

# Each edge is also one of a score histogram's, so no bucket lies across it.
_SMALL = np.array([2.0**-20, 2**-16, 2**-13, 2**-11, 2**-9, 2**-8, 2**-7, 2**-6, 2**-5, 3 / 64, 1 / 16, 3 / 32, 1 / 8])
_SMALL = np.append(_SMALL, (3 / 16, 1 / 4, 3 / 8))
_PROBABILITY_EDGES = np.concatenate((_SMALL, [0.5], np.nextafter(1 - _SMALL[:1:-1], 1)))
_SIZES = np.array([1 / 16, 1 / 4, 1 / 2, 3 / 4, 1, 1.5, 2, 3, 4, 6, 8, 16, 32, 64, 512])
_RAW_EDGES = np.concatenate((np.nextafter(-_SIZES[::-1], 0), [0], _SIZES))
_LARGEST_VALUE = 1e100


def mean_columns(slot: int) -> slice:
    """The number, sum and sum of squares of some values. A task that has means has no negatives, so they share room."""
    return slice(NEGATIVES.start + 3 * slot, NEGATIVES.start + 3 * slot + 3)


def rank_bins(scores: Array, probability: bool) -> Array:
    """In the order of the scores."""
    return (_PROBABILITY_EDGES if probability else _RAW_EDGES).searchsorted(scores, side="right")


def crowding(buckets: Buckets, probability: bool) -> float:
    """The chance that two of its scores share one of the `rank_bins`."""
    by_bin = np.bincount(rank_bins(buckets.low, probability), np.abs(buckets.counts).sum(axis=0))
    return float(by_bin @ by_bin / by_bin.sum() ** 2) if by_bin.any() else 0.0


def own_edges(labelled: Buckets, probability: bool) -> Array | None:
    """For scores that crowd into a few of the `rank_bins`: edges that share out each class evenly."""
    if len(labelled.low) < 2 or crowding(labelled, probability) < CROWDED:
        return None
    counts = labelled.counts.clip(0)
    shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)).sum(axis=0).cumsum()
    lasts = shares.searchsorted(np.arange(1, BINS) / BINS * shares[-1]).clip(max=len(shares) - 2)
    edges: Array = labelled.high[lasts] / 2 + labelled.low[lasts + 1] / 2
    return edges


def drift_bins(scores: Array, probability: bool) -> Array:
    """Values of an unknown scale go round the bins, two to each doubling. Drift needs no order."""
    if probability:
        return rank_bins(scores, probability)
    bins: Array = (order_keys(scores, probability) >> 51) % BINS
    return bins


def class_bins(names: list[str]) -> Array:
    """The last bin is left for the records themselves."""
    return np.array([zlib.crc32(name.encode()) % (BINS - 1) for name in names], np.int64)


class Cells(NamedTuple):
    """Values for the rows of a whole model's classes, or of its calibration."""

    slice_by: str
    places: Array
    codes: Array
    columns: Array
    values: Array


class Tallies:
    """The rows of every series of a summary."""

    def __init__(self, summary: Summary, suffix: str = "") -> None:
        """With a suffix, it reads only the tables whose names end in it."""
        named: Iterable[tuple[Handle, Any]] = (one for one in summary.tables.items() if one[0].name.endswith(suffix))
        self._tables = {
            replace(handle, name=handle.name.removesuffix(suffix)): table.valued() for handle, table in named
        }
        self._is_whole = np.array([not name.slice_by for name in summary.names], bool)[summary.name_of]
        self.rows = np.zeros((len(summary), WIDTH))
        self.of_parts: list[Cells] = []
        self.ranked: HistogramsTable | None = None
        """The table that `add_labelled_scores` has put into bins."""

    def add(self, places: Array, columns: Array | int, values: Array, codes: Array | None = None) -> None:
        """With the codes of their classes, the values count for those too."""
        np.add.at(self.rows.reshape(-1), places * WIDTH + columns, values.astype(float))
        if codes is not None:
            self._add_to_parts(CLASS, places, codes, columns, values)

    def add_to_calibration(self, places: Array, columns: Array | int, values: Array) -> None:
        self._add_to_parts(CALIBRATION, places, 0, columns, values)

    def _add_to_parts(
        self, slice_by: str, places: Array, codes: Array | int, columns: Array | int, values: Array
    ) -> None:
        kept = self._is_whole[places] & (values != 0)
        self.of_parts.append(
            Cells(slice_by, *(one[kept] for one in np.broadcast_arrays(places, codes, columns, values)))
        )

    def add_share(self, name: str, places: Array, bad: Array, good: Array, codes: Array | None = None) -> None:
        self.add(places, SHARES[name], bad, codes)
        self.add(places, SHARES[name] + 1, good, codes)

    def add_mean(self, slot: int, places: Array, sums: Array) -> None:
        for column, own in enumerate(sums, mean_columns(slot).start):
            self.add(places, column, own)

    def add_decisions(
        self, places: Array, hits: Array, false_alarms: Array, misses: Array, codes: Array | None = None
    ) -> None:
        self.add_share("precision", places, false_alarms, hits, codes)
        self.add_share("recall", places, misses, hits, codes)
        self.add_share("f1", places, (false_alarms + misses) / 2, hits)
        if codes is not None:
            self._add_to_parts(CLASS, places, codes, PAIRS, hits + false_alarms + misses)

    def add_classes(self, handle: CountsTable, names: list[str]) -> None:
        if handle in self._tables:
            places, codes, counts = self.cells(handle)
            self.add(places, CLASSES.start + class_bins([names[code] for code in codes.tolist()]), counts[0])

    def add_scores(self, handle: HistogramsTable) -> None:
        if isinstance(table := self._tables.get(handle), Histograms):
            places, counts = self._places_of_buckets(table), table.counts.sum(axis=0)
            self.add(places, SCORES.start + drift_bins(table.low, table.probability), counts)
            for column, sums in enumerate(_moments(table.low, table.high, counts), MOMENTS.start):
                self.add(places, column, sums)

    def add_labelled_scores(self, handle: HistogramsTable) -> None:
        if isinstance(table := self._tables.get(handle), Histograms):
            places, bins = self._places_of_buckets(table), rank_bins(table.low, table.probability)
            for columns, counts in zip((NEGATIVES, POSITIVES), table.counts, strict=True):
                self.add(places, columns.start + bins, counts)
            self.ranked = handle

    def add_class_scores(self, handle: HistogramsTable, codes: int, sides: Callable[[Array], Iterable[Array]]) -> None:
        """Of a table whose details under `codes` are classes. `sides` makes negatives and positives of its counts."""
        if isinstance(table := self._tables.get(handle), Histograms):
            table = table.only(table.keys & DETAILS < codes)
            places, bins = self._places_of_buckets(table), rank_bins(table.low, table.probability)
            classes = np.repeat(table.keys & DETAILS, np.diff(table.starts))
            for columns, counts in zip((NEGATIVES, POSITIVES), sides(table.counts), strict=True):
                self.add(places, columns.start + bins, counts, classes)

    def has(self, handle: CountsTable) -> bool:
        return handle in self._tables

    def cells(self, handle: CountsTable) -> tuple[Array, Array, Array]:
        """For each key of a table: the place of its series, its detail, and its counts."""
        table = self._tables[handle]
        assert isinstance(table, Counts)
        details = table.keys & DETAILS
        return table.keys >> DETAIL_BITS, details, table.counts

    def _places_of_buckets(self, table: Histograms) -> Array:
        return np.repeat(table.keys >> DETAIL_BITS, np.diff(table.starts))


class Tallied(Protocol):
    """What `tally_of_profile` needs of a task. `tasks/base.py` describes each member."""

    meaning: dict[str, Any]
    tallied_means: ClassVar[tuple[str, ...]]
    tallied_merits: ClassVar[str]
    tallies_records_as_a_class: ClassVar[bool]


def tally_of_profile(profile: Profile, task: Tallied) -> Array:
    """As far as a reference file tells it."""
    row, probability = np.zeros(WIDTH), task.meaning.get("score_type") == "probability"
    row[PAIRS], row[PREDICTIONS] = profile.pairs, profile.predictions
    for name in SHARES.keys() & profile.shares.keys():
        value, trials, *_ = profile.shares[name]
        row[SHARES[name] :][:2] = (1 - value) * trials, value * trials
    if error := profile.errors.get("mean_absolute_error"):
        row[PAIRS] = error.size
        row[ERRORS], row[ERROR_SQUARES] = error.value * error.size, (error.variance + error.value**2) * error.size
    np.add.at(row[CLASSES], class_bins(list(profile.classes)), list(profile.classes.values()))
    if scores := profile.scores:
        np.add.at(row[SCORES], drift_bins(_middles(scores), probability), scores.counts.sum(axis=0))
        row[MOMENTS] = [sums.sum() for sums in _moments(scores.low, scores.high, scores.counts.sum(axis=0))]
    if labelled := profile.labelled:
        middles, edges = _middles(labelled), own_edges(labelled, probability)
        bins = rank_bins(middles, probability) if edges is None else edges.searchsorted(middles)
        for columns, counts in zip((NEGATIVES, POSITIVES), labelled.counts, strict=True):
            np.add.at(row[columns], bins, counts / profile.typical_weight)
    for slot, name in enumerate(task.tallied_means):
        if mean := profile.shares.get(name):  # as so many coin flips
            row[mean_columns(slot)] = mean.trials, mean.share * mean.trials, mean.share * mean.trials
    if task.tallied_merits:
        row[NEGATIVES] = 0
        if mean := profile.shares.get(task.tallied_merits):
            row[MERITS] = proxy.Merits.of_means(mean.share, mean.trials)
    if task.tallies_records_as_a_class:
        row[CLASSES.stop - 1] = profile.predictions
    return row


def _middles(buckets: Buckets) -> Array:
    middles: Array = buckets.low / 2 + buckets.high / 2
    return middles


def _moments(low: Array, high: Array, counts: Array) -> tuple[Array, Array, Array]:
    values = (low / 2 + high / 2).clip(-_LARGEST_VALUE, _LARGEST_VALUE)
    return counts, counts * values, counts * values**2
