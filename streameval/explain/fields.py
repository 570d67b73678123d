"""A sample's slices and features, and the conditions that can be put on them."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.batches import NOT_STORED
from streameval.ledger.conditions import MODEL, Condition
from streameval.stats.summary import MISSING
from streameval.store.formats import CATEGORY_PREFIX, NUMBER_PREFIX, SLICE_PREFIX

LEAST_PAIRS = 20
"""In a segment. So no condition shows a value that is as rare as an id."""

Rows = Array | slice
_ALL = slice(None)

_COARSE = np.array([3, 10, 25, 50, 75, 90, 97]) / 100
_FINE = np.concatenate(([0.002, 0.005], np.arange(1, 100) / 100, [0.995, 0.998]))
_ROWS_FOR_QUANTILES = 8192
_FEW_NUMBERS = 16
_MOST_CATEGORIES = 250
_FOLLOWS_THE_CLOCK = 0.9
_LEAST_PRESENT = 0.01


class Numbers:
    def __init__(self, name: str, values: Array, is_now: Array) -> None:
        self.name, self.values = name, values
        some = _some(values[is_now])
        self._known = np.sort(some[np.isfinite(some)])

    def holds(self, condition: Condition, rows: Rows = _ALL) -> Array:
        return self.holds_in(self.values[rows], condition)

    def holds_in(self, values: Array, condition: Condition) -> Array:
        compare = {">": np.greater, "<=": np.less_equal, "=": np.equal}[condition.operator]
        holds: Array = np.isnan(values) if condition.value == MISSING else compare(values, np.float32(condition.value))
        return holds

    def conditions(self) -> list[Condition]:
        """The search adds the opposite of each `>`."""
        distinct = np.unique(self._known)
        cuts, codes = (distinct[:-1], distinct[1:-1]) if len(distinct) <= _FEW_NUMBERS else (self._cuts(_COARSE), ())
        missing = [Condition(self.name, "=", MISSING)] if np.isnan(self.values).any() else []
        return [*(self.condition(">", cut) for cut in cuts), *(self.condition("=", one) for one in codes), *missing]

    def condition(self, operator: str, value: float) -> Condition:
        return Condition(self.name, operator, np.format_float_positional(np.float32(value), trim="-"))

    @cached_property
    def fine_cuts(self) -> Array:
        return self._cuts(_FINE)

    def _cuts(self, shares: Array) -> Array:
        """Quantiles, with as few digits as keep them apart."""
        exact = np.unique(self._known[(shares * len(self._known)).astype(int)])
        for digits in range(3, 8):
            if len(cuts := np.unique([np.float32(f"{one:.{digits}g}") for one in exact])) >= 0.95 * len(exact):
                return cuts
        return exact


class Categories:
    def __init__(self, name: str, column: pa.DictionaryArray, is_now: Array) -> None:
        self.name, self._is_now = name, is_now
        texts = [MISSING if text in ("", NOT_STORED) else text for text in column.dictionary.to_pylist()] + [MISSING]
        self._codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        codes = np.array([self._codes[text] for text in texts], np.min_scalar_type(len(texts)))
        self.values: Array = codes[column.indices.fill_null(len(texts) - 1).to_numpy()]

    def holds(self, condition: Condition, rows: Rows = _ALL) -> Array:
        return self.holds_in(self.values[rows], condition)

    def holds_in(self, values: Array, condition: Condition) -> Array:
        holds: Array = values == self._codes.get(condition.value if condition.operator == "=" else "", -1)
        return holds

    def conditions(self) -> list[Condition]:
        texts, counts = list(self._codes), np.bincount(self.values[self._is_now], minlength=len(self._codes))
        commonest = np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]
        usable = sorted(texts[code] for code in commonest if LEAST_PAIRS <= counts[code] < counts.sum())
        return [Condition(self.name, "=", text) for text in usable]


Field = Numbers | Categories


class Fields(dict[str, Field]):
    """Without those that the baseline lacks, and those that only tell the time."""

    def __init__(self, sample: pa.Table, is_now: Array) -> None:
        self._size, times = len(sample), sample["time"].to_numpy()
        named = (
            name for name in sample.column_names if name.startswith((NUMBER_PREFIX, SLICE_PREFIX, CATEGORY_PREFIX))
        )
        for short in filter(_can_be_named, sorted({name.partition(":")[2] for name in named})):
            field = _field(sample, short, is_now)
            is_missing = field.holds(Condition(short, "=", MISSING))
            is_new = not is_now.all() and is_missing[~is_now].mean() > 1 - _LEAST_PRESENT
            if not is_new and not (isinstance(field, Numbers) and _follows(field.values, times)):
                self[short] = field

    def meeting(self, where: Iterable[Condition]) -> Array:
        is_met = np.ones(self._size, bool)
        for one in where:
            is_met &= one.field in self and self[one.field].holds(one)
        return is_met


def _field(sample: pa.Table, name: str, is_now: Array) -> Field:
    """A feature may have both numbers and text, as versions do. Beside many numbers, the text counts as missing."""
    numbers, texts, as_slice = (
        sample[key] if (key := prefix + name) in sample.column_names and sample[key].null_count < len(sample) else None
        for prefix in (NUMBER_PREFIX, CATEGORY_PREFIX, SLICE_PREFIX)
    )
    if numbers is not None and (texts is None or pc.count_distinct(numbers).as_py() > _MOST_CATEGORIES):
        return Numbers(name, numbers.to_numpy(), is_now)
    if as_slice is None and numbers is not None and texts is not None:
        texts = pc.coalesce(texts.cast(pa.string()), numbers.cast(pa.string())).dictionary_encode()
    column = next((one for one in (as_slice, texts) if one is not None), None)
    if column is None:
        return Numbers(name, np.full(len(sample), np.nan, np.float32), is_now)
    return Categories(name, column.unify_dictionaries().combine_chunks(), is_now)


def _can_be_named(field: str) -> bool:
    return field != MODEL and not set(field) & set("=<>")


def _some(values: Array) -> Array:
    return values[:: len(values) // _ROWS_FOR_QUANTILES + 1]


def _follows(values: Array, times: Array) -> bool:
    """Whether it rises from pair to later pair, or falls, nearly always."""
    values = _some(values)[np.argsort(_some(times))]
    steps = np.sign(values[len(values) // 2 :][: len(values) // 2] - values[: len(values) // 2])
    return bool(abs(np.nansum(steps)) > _FOLLOWS_THE_CLOCK * len(steps))
