"""A summary is a set of named tables that hold many series, over many spans of time, at once.

Each row is one series in one span. A summary carries the names of its series and classes, so two that were made apart
add up. Merging, retracting and storing are the same for every task, and cost a few array operations.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array, distinct, run_starts
from streameval.stats.counts import Counts
from streameval.stats.histogram import Histograms
from streameval.stats.tables import (
    DETAIL_BITS,
    DETAILS,
    CountsTable,
    HistogramsTable,
    Kept,
    KeptTable,
    Table,
    Tables,
    merged_tables,
)

OTHER = "__other__"
MISSING = "__missing__"
FEATURE, FEATURE_ENTRY, RIVAL = "$feature", "$entry", "$rival"
CLASS, CALIBRATION, AGE = "$class", "$calibration", "$age"
"""The `slice_by` of the series that are no slices. No field path starts so."""
VECTOR = "$vector "
"""Starts the `slice_by` of a vector feature's sums, which ends in the vectors' length."""
ALL_TIME = (-np.inf, np.inf)

PAIRS = CountsTable("pairs")
"""Every task has this table, and its first quantity sums to the number of pairs, or to their weight."""
WEIGHTS = CountsTable("weights")
"""Only where there are weights: the number of pairs by their weight, rounded up; see `weights.py`."""
SQUARED = "²"
"""Ends the name of each table's twin, which was counted with squared weights."""
WEIGHT_BINS_A_DOUBLING, BIN_OF_ONE = 16, 4096
PREDICTIONS = CountsTable("predictions")

_NOTHING = np.zeros(0, np.int64)


def weights_of(bins: Array) -> Array:
    """The largest weight in each bin of `WEIGHTS`."""
    weights: Array = np.exp2((bins - BIN_OF_ONE) / WEIGHT_BINS_A_DOUBLING) * (bins > 0)
    return weights


class SeriesName(NamedTuple):
    model: str
    slice_by: str = ""
    slice: str = ""

    @property
    def is_slice(self) -> bool:
        return self.slice_by not in ("", FEATURE, FEATURE_ENTRY, RIVAL, CLASS, CALIBRATION, AGE) and not self.dimensions

    @property
    def dimensions(self) -> int:
        """0 unless it has the sums of a vector feature."""
        return int(self.slice_by.removeprefix(VECTOR)) if self.slice_by.startswith(VECTOR) else 0

    @property
    def is_feature(self) -> bool:
        return self.slice_by == FEATURE or self.dimensions > 0


@dataclass(frozen=True, eq=False)
class Summary:
    """Immutable, so it can be shared with HTTP threads and cached by identity. Rows are sorted by span and name."""

    tables: Tables = field(default_factory=dict)
    names: tuple[SeriesName, ...] = ()
    """Sorted."""
    name_of: Array = field(default_factory=lambda: _NOTHING)
    """For each row, its place in `names`."""
    spans: Array = field(default_factory=lambda: np.zeros((0, 2)))
    """For each row, its start and its stop."""
    words: tuple[str, ...] = ()
    """The classes, or the categories, that keys refer to."""

    def __len__(self) -> int:
        return len(self.name_of)

    @classmethod
    def merge(cls, parts: Sequence["Summary"]) -> "Summary":
        """Rows of one series and span add up."""
        parts = [part for part in parts if len(part)]
        return parts[0] if len(parts) == 1 else _regrouped(parts, [part.spans for part in parts])

    @classmethod
    def total(cls, parts: Sequence["Summary"]) -> "Summary":
        """One row for each series."""
        parts = [part for part in parts if len(part)]
        if len(parts) == 1 and (parts[0].spans[0] == parts[0].spans[-1]).all():
            return replace(parts[0], spans=np.tile(ALL_TIME, (len(parts[0]), 1)))
        return _regrouped(parts, None)

    @classmethod
    def in_steps(cls, parts: Sequence["Summary"], steps: Sequence[tuple[float, float]]) -> "Summary":
        """Their sum, with all the rows of each part in that part's step."""
        return _regrouped(parts, [np.tile(step, (len(part), 1)) for part, step in zip(parts, steps, strict=True)])

    def respanned(self, spans: Array) -> "Summary":
        """With another span for each row."""
        return self if np.array_equal(spans, self.spans) else _regrouped([self], [spans])

    def renamed(self, rename: Callable[[SeriesName], SeriesName]) -> "Summary":
        return _regrouped([replace(self, names=tuple(map(rename, self.names)))], [self.spans], are_sorted=False)

    def only(self, is_kept: Array) -> "Summary":
        """Some of the rows."""
        kept = np.flatnonzero(is_kept)
        if len(kept) in (0, len(self)):
            return self if len(kept) else Summary()
        if kept[-1] - kept[0] == len(kept) - 1:
            first, stop = int(kept[0]) << DETAIL_BITS, int(kept[-1] + 1) << DETAIL_BITS
            tables = {handle: table.between(first, stop, first) for handle, table in self.tables.items()}
        else:
            rows = is_kept.cumsum() - 1
            tables = {
                handle: _in_rows(table.only(is_kept[table.keys >> DETAIL_BITS]), rows)
                for handle, table in self.tables.items()
            }
        used, name_of = distinct(self.name_of[kept])
        names = self.names if len(used) == len(self.names) else tuple(self.names[at] for at in used.tolist())
        return Summary(tables, names, name_of, self.spans[kept], self.words)

    def of_series(self, is_wanted: Callable[[SeriesName], bool]) -> "Summary":
        return self.only(np.array([is_wanted(name) for name in self.names], bool)[self.name_of])

    def with_tables(self, tables: Tables) -> "Summary":
        return replace(self, tables=tables)

    def without_histograms(self) -> "Summary":
        return self.with_tables({key: one for key, one in self.tables.items() if not isinstance(one, Histograms)})

    @cached_property
    def nbytes(self) -> int:
        arrays = (getattr(table, part.name) for table in self.tables.values() for part in fields(table))
        return sum(array.nbytes for array in arrays if isinstance(array, np.ndarray))

    @cached_property
    def rows(self) -> dict[SeriesName, int]:
        """Of a total."""
        return {self.names[name]: row for row, name in enumerate(self.name_of.tolist())}

    def series(self, row: int) -> "SeriesSummary":
        return SeriesSummary(self, row)

    def named(self, name: SeriesName) -> "SeriesSummary":
        """Of a total. A series that it lacks is empty."""
        return SeriesSummary(self, self.rows.get(name, len(self)), name)


class SeriesSummary:
    """One row of a summary, keyed by the task's own details. A row past the last is empty."""

    def __init__(self, summary: Summary, row: int, name: SeriesName | None = None, suffix: str = "") -> None:
        self.summary, self.series, self._suffix = summary, row, suffix
        self.name = name or (summary.names[summary.name_of[row]] if row < len(summary) else SeriesName(""))
        self.is_weighted, self.is_whole = WEIGHTS in summary.tables, not self.name.slice_by
        self._range = (row << DETAIL_BITS, (row + 1) << DETAIL_BITS, row << DETAIL_BITS)

    def counts(self, handle: CountsTable) -> Counts:
        table = self.summary.tables.get(CountsTable(handle.name + self._suffix))
        if isinstance(table, Counts):
            return table.between(*self._range).valued()
        return Counts(_NOTHING, np.zeros((handle.width, 0), int))

    def histograms(self, handle: HistogramsTable) -> Histograms:
        table = self.summary.tables.get(HistogramsTable(handle.name + self._suffix))
        if isinstance(table, Histograms):
            return table.between(*self._range).valued()
        return Histograms.of(_NOTHING, np.zeros(0), np.zeros((handle.width, 0), int), 0, False)

    def kept(self, handle: KeptTable) -> Array:
        table = self.summary.tables.get(handle)
        return table.between(*self._range).items if isinstance(table, Kept) else _NOTHING

    def total(self, handle: CountsTable) -> Any:
        return self.counts(handle).counts[0].sum().item()

    @property
    def pairs(self) -> int:
        return int(self.total(WEIGHTS if self.is_weighted else PAIRS))

    @property
    def squared(self) -> "SeriesSummary":
        """The same, had every weight been squared."""
        return SeriesSummary(self.summary, self.series, self.name, SQUARED) if self.is_weighted else self

    @property
    def largest_weight(self) -> float:
        """Among the whole model's pairs, to within 5%. It is 0 without weights."""
        if not self.is_weighted:
            return 0.0
        whole = self.summary.rows.get(SeriesName(self.name.model), self.series)
        return float(weights_of(self.summary.series(whole).counts(WEIGHTS).keys).max(initial=0))


def distinct_spans(spans: Array) -> tuple[Array, Array]:
    """The distinct spans in order, and each one's place among them."""
    as_numbers = np.ascontiguousarray(spans).view(complex).ravel()  # which sort by their start, and then their stop
    starts = run_starts(as_numbers)
    found, places = np.unique(as_numbers[starts], return_inverse=True)
    return found.view(float).reshape(-1, 2), np.repeat(places, np.diff(starts, append=len(spans)))


def _regrouped(parts: Sequence[Summary], spans: Sequence[Array] | None, are_sorted: bool = True) -> Summary:
    """The sum of the parts, with these spans for their rows, or with none."""
    if not any(map(len, parts)):
        return Summary()
    names, name_of = parts[0].names, [part.name_of for part in parts]
    if not are_sorted or any(part.names != names for part in parts):
        names = tuple(sorted(dict.fromkeys(chain.from_iterable(part.names for part in parts))))
        places = {name: at for at, name in enumerate(names)}
        name_of = [np.array([places[name] for name in part.names])[part.name_of] for part in parts]
    steps, step_of = (np.array([ALL_TIME]), 0) if spans is None else distinct_spans(np.concatenate(spans))
    cells, rows = distinct(step_of * len(names) + np.concatenate(name_of))
    words, first, moved = _all_words(parts), 0, []
    for part in parts:
        own, first, tables = rows[first : first + len(part)], first + len(part), _in_words(part, words)
        is_in_place = (own == np.arange(len(own))).all()
        moved.append(tables if is_in_place else {handle: _in_rows(table, own) for handle, table in tables.items()})
    return Summary(merged_tables(moved), names, cells % len(names), steps[cells // len(names)], words)


def _in_rows(table: Table, rows: Array) -> Table:
    return table.with_keys(rows[table.keys >> DETAIL_BITS] << DETAIL_BITS | table.keys & DETAILS)


def _all_words(parts: Sequence[Summary]) -> tuple[str, ...]:
    """Those of the first keep their places."""
    longest = max((part.words for part in parts), key=len)
    if all(part.words == longest[: len(part.words)] for part in parts):
        return longest
    return tuple(dict.fromkeys(chain.from_iterable(part.words for part in parts)))


def _in_words(part: Summary, words: tuple[str, ...]) -> Tables:
    """A code past the part's words, such as that of no class, stays."""
    if part.words == words[: len(part.words)]:
        return part.tables
    places = {word: at for at, word in enumerate(words)}
    codes, tables = np.array([places[word] for word in part.words]), {}
    for handle, table in part.tables.items():
        keys = table.keys
        for mask in handle.words:
            unit = mask & -mask
            old = (keys & mask) // unit
            keys = keys & ~mask | np.where(old < len(codes), codes.take(old, mode="clip"), old) * unit
        tables[handle] = table.with_keys(keys)
    return tables
