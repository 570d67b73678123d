"""A regression's prediction with its quantiles, as a payload and as columns.

A payload is the floats of the value, and then two floats for each quantile, lowest level first: a NaN that has the
level in its low bits, and the quantile. No value is NaN, so a payload without quantiles is just its value.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array, starts_of
from streameval.core.columns import Column, from_bytes, items_of, lengths_of, unpack
from streameval.tasks.layouts import NumberOrVector
from streameval.tasks.regression_config import level_of, spell_level

FLOAT, _BITS = np.dtype("<f8"), np.dtype("<i8")
_NAN = 0x7FF8 << 48
_PREFIX = "quantile_"


class Quantiled(NamedTuple):
    """An item for each quantile of each prediction."""

    owners: Array
    levels: Array
    values: Array


def field_of(level: int) -> str:
    """Its column in the ledger has that name too."""
    return _PREFIX + spell_level(level)


def split(payloads: Column) -> tuple[Column, Quantiled | None]:
    """The payloads of the values alone, and the quantiles if there are any."""
    if not len(marks := np.flatnonzero(np.isnan(items_of(payloads, FLOAT)))):
        return payloads, None
    items, owners = unpack(payloads, FLOAT)
    is_value = np.ones(len(items), bool)
    is_value[marks] = is_value[marks + 1] = False
    values = from_bytes(items[is_value].view(np.uint8), starts_of(np.bincount(owners[is_value])) * FLOAT.itemsize)
    return values, Quantiled(owners[marks], items.view(_BITS)[marks] - _NAN, items[marks + 1])


def marks_of(levels: Sequence[int]) -> Array:
    return (np.array(levels, _BITS) + _NAN).view(FLOAT)


def with_quantiles(values: Column, levels: Sequence[int], quantiles: Array) -> Column:
    """`quantiles` has a row for each value and a column for each of the rising levels. NaN is no quantile."""
    owners, places = np.nonzero(~np.isnan(quantiles))
    added = np.column_stack((marks_of(levels)[places], quantiles[owners, places])).ravel()
    sizes = lengths_of(values) // FLOAT.itemsize
    items = np.insert(items_of(values, FLOAT), sizes.cumsum()[owners].repeat(2), added)
    sizes = sizes + 2 * np.bincount(owners, minlength=len(sizes))
    return from_bytes(items.view(np.uint8), starts_of(sizes) * FLOAT.itemsize)


class Forecasts(NumberOrVector):
    """It has a column for each of these levels, and for any other that the payloads have."""

    def __init__(self, name: str, levels: Sequence[int]) -> None:
        super().__init__(name)
        self._levels = levels

    def columns(self, payloads: Column) -> dict[str, Column]:
        values, found = split(payloads)
        columns = super().columns(values)
        for level in sorted({*self._levels, *(np.unique(found.levels).tolist() if found else ())}):
            own = np.full(len(payloads), np.nan)
            if found:
                own[found.owners[found.levels == level]] = found.values[found.levels == level]
            columns[field_of(level)] = pa.array(own, mask=np.isnan(own))
        return columns

    def payloads(self, columns: Mapping[str, Column]) -> Column:
        named = (level_of(name.removeprefix(_PREFIX)) for name in columns if name.startswith(_PREFIX))
        values, levels = super().payloads(columns), sorted(filter(None, named))
        if not levels:
            return values
        quantiles = [columns[field_of(level)].to_numpy(zero_copy_only=False) for level in levels]
        return with_quantiles(values, levels, np.column_stack(quantiles))
