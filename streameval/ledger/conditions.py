"""Conditions such as `country=BR` or `age>65`. They are worked out on columns, so a value stays a value."""

import math
import operator
import re
import unicodedata
from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.batches import NOT_STORED
from streameval.core.columns import as_floats, as_mask, distinct_values
from streameval.core.errors import ConfigError, nearest
from streameval.core.values import names_meant_by
from streameval.stats.summary import MISSING
from streameval.store.formats import CATEGORY_PREFIX, NUMBER_PREFIX, SLICE_PREFIX

MODEL = "model"

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_CONDITION = re.compile(r"([^=<>]+?)(!=|<=|>=|==?|<|>)(.*)", re.DOTALL)
_QUOTED = re.compile(r"""(['"])(.*)\1""", re.DOTALL)


class Condition(NamedTuple):
    field: str
    operator: str
    value: str

    def __str__(self) -> str:
        """As `parse` reads it."""
        is_plain = (
            self.value == self.value.strip() and self.value[:1] not in "=<>" and not _QUOTED.fullmatch(self.value)
        )
        return "".join(self) if is_plain else f'{self.field}{self.operator}"{self.value}"'

    @classmethod
    def parse(cls, text: str, option: str = "--where") -> "Condition":
        found = _CONDITION.fullmatch(text)
        field, sign, value = (part.strip() for part in found.groups()) if found else ("", "", "")
        if not field or not value or value[0] in "=<>":
            raise ConfigError(
                f"{option}: {text!r} is no condition. Write a field, one of = != < <= > >=, and a value, "
                "as in country=BR or age>65"
            )
        value = quoted[2] if (quoted := _QUOTED.fullmatch(value)) else value
        if sign in _ORDERINGS and math.isnan(_number(value)):
            raise ConfigError(f"{option}: {text!r} needs a number after {sign}")
        return cls(field, "=" if sign == "==" else sign, unicodedata.normalize("NFC", value))

    @property
    def columns(self) -> list[str]:
        """Those of the ledger that may hold its field."""
        prefixes = (SLICE_PREFIX, NUMBER_PREFIX, CATEGORY_PREFIX)
        return [MODEL] if self.field == MODEL else [prefix + self.field for prefix in prefixes]

    def holds_in(self, rows: pa.RecordBatch) -> Array:
        """`!=` holds wherever `=` does not, so also where the field is missing."""
        is_met, is_missing = np.zeros(len(rows), bool), np.ones(len(rows), bool)
        for column in (rows[name] for name in self.columns if name in rows.column_names):
            if column.type == pa.string():
                seen, places = distinct_values(column)
                texts = [MISSING if text in (None, "", NOT_STORED) else text for text in seen.to_pylist()]
                is_met |= np.array([text != MISSING and self._holds_for(text) for text in texts], bool)[places]
                is_missing &= np.array([text == MISSING for text in texts], bool)[places]
            else:
                numbers = as_floats(column)
                is_met |= _ORDERINGS.get(self.operator, operator.eq)(numbers, _number(self.value))
                is_missing &= np.isnan(numbers)
        is_met = is_missing if self.value == MISSING else is_met
        return ~is_met if self.operator == "!=" else is_met

    def _holds_for(self, text: str) -> bool:
        if self.operator in _ORDERINGS:
            return bool(_ORDERINGS[self.operator](_number(text), _number(self.value)))
        return text in names_meant_by(self.value)


def meeting(conditions: Iterable[Condition], rows: pa.RecordBatch, slices: Collection[str] = ()) -> pa.RecordBatch:
    """A row from before one of the `slices` was stored meets no condition on it."""
    for condition in conditions:
        is_known = _is_stored(condition.field, rows) if condition.field in slices else True
        rows = rows.filter(condition.holds_in(rows) & is_known)
    return rows


def _is_stored(field: str, rows: pa.RecordBatch) -> Array | bool:
    if field in features_in(rows.column_names):
        return True
    column = SLICE_PREFIX + field
    return column in rows.column_names and ~as_mask(pc.equal(rows[column], NOT_STORED).fill_null(False))


def features_in(columns: Iterable[str]) -> set[str]:
    return {name.partition(":")[2] for name in columns if name.startswith((NUMBER_PREFIX, CATEGORY_PREFIX))}


def require_known_fields(conditions: Iterable[Condition], slices_and_features: Collection[str]) -> None:
    known = {MODEL, *slices_and_features}
    for one in conditions:
        if one.field not in known:
            raise ConfigError(f"{one}: `{one.field}` is no slice or feature, nor `model`; {nearest(one.field, known)}")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
