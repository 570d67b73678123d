"""Reading the input features of predictions. No value is an error here: what cannot be used is missing."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.columns import Column, as_floats, distinct_values
from streameval.core.errors import Rejection
from streameval.core.paths import FeaturePath
from streameval.core.plan import Plan
from streameval.core.values import name, tidy
from streameval.decode.dates import holds_only_dates, is_date, keys_of_dates
from streameval.decode.extracted import Part, Values, as_column
from streameval.decode.vectors import is_list_of_numbers, read_vectors
from streameval.stats.vectors import MOST_DIMENSIONS

Admit = Callable[[str], bool]
"""Says whether a feature is watched. A group may have more keys than `max_features`."""

_SPELLS_A_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", re.IGNORECASE | re.ASCII)


class Features(NamedTuple):
    """The first three are those of a batch of predictions."""

    numbers: dict[str, Column]
    categories: dict[str, Column]
    vectors: dict[str, Column]
    too_long: dict[str, int]

    def has_a_value(self, feature: str) -> bool:
        return feature in self.categories or self.numbers[feature].null_count < len(self.numbers[feature])


class FeatureReader:
    def __init__(self, plan: Plan, max_length: int, admit: Admit) -> None:
        self._plan, self._max_length, self._admit = plan, max_length, admit

    def read(self, part: Part) -> Features:
        named = {path.text: part.columns[path.text] for path in self._plan.features}
        given = dict(named)
        for group in self._plan.feature_groups:
            given |= self._members(group, part.columns[group.text])
        numbers, categories, vectors, too_long = {}, {}, {}, {}
        for feature, values in given.items():
            is_categorical = self._plan.is_categorical(feature)
            found = None if is_categorical else read_vectors(values)
            if not isinstance(values, list) and is_list_of_numbers(values.type):
                values = pa.nulls(len(values))
            numbers[feature], texts = self._split(values, is_categorical, feature in named)
            if found and found.longest > MOST_DIMENSIONS:
                too_long[feature] = found.longest
            if found and found.packed.null_count < len(found.packed):
                vectors[feature] = found.packed
                texts = found.categories() if texts is None else pc.coalesce(found.categories(), texts)
            if texts is not None and texts.null_count < len(texts):
                categories[feature] = texts
        return Features(numbers, categories, vectors, too_long)

    def _members(self, group: FeaturePath, objects: Any) -> dict[str, Values]:
        """`objects` are a struct column, or a list of dicts."""
        features = {key: feature for key in _undated_keys(objects) if (feature := self._feature_of(group, key))}
        if not isinstance(objects, list):
            return {feature: pc.struct_field(objects, [key]) for key, feature in features.items()}
        # Object by object, since going through them all for each key would miss the cache at every step.
        values = [*chain.from_iterable(map(one.get, features) for one in objects)]
        if any(map(self._plan.is_categorical, features.values())) or (floats := _plain_numbers(values)) is None:
            return {feature: values[at :: len(features)] for at, feature in enumerate(features.values())}
        return dict(zip(features.values(), map(pa.array, floats.reshape(len(objects), -1).T.copy()), strict=True))

    def _feature_of(self, group: FeaturePath, key: Any) -> str | None:
        try:
            feature = tidy(name(f"{group.prefix}{key}", "", self._max_length))
        except Rejection:
            return None
        return feature if (group.path or feature not in self._plan.field_names) and self._admit(feature) else None

    def _split(self, values: Values, is_categorical: bool, keeps_dates: bool) -> tuple[Column, Column | None]:
        if not is_categorical and (floats := _plain_numbers(values)) is not None:
            return pa.array(floats, mask=~np.isfinite(floats)), None
        column, places = as_column(values), None
        if column is not None:
            column, places = distinct_values(column)
        read = [self._value(one, is_categorical) for one in (values if column is None else column.to_pylist())]
        if not keeps_dates:
            read = [None if is_date(one) else one for one in read]
        numbers = pa.array([one if isinstance(one, float) else None for one in read], pa.float64())
        texts = pa.array([one if isinstance(one, str) else None for one in read], pa.string())
        return (numbers, texts) if places is None else (numbers.take(places), texts.take(places))

    def _value(self, value: Any, is_categorical: bool) -> float | str | None:
        if isinstance(value, list):
            return None
        try:
            text = repr(value) if isinstance(value, float) and abs(value) > 1e15 else name(value, "", 1 << 30)
        except (Rejection, ValueError):
            return None
        text = tidy(text[: self._max_length])
        if _SPELLS_A_NUMBER.fullmatch(text):
            number = float(text) + 0.0
            if not (is_categorical and math.isfinite(number)):
                return number if math.isfinite(number) else None
        return text or None


def _undated_keys(objects: Any) -> list[Any]:
    if not isinstance(objects, list):
        return [key for key in objects.type.names if not holds_only_dates(pc.struct_field(objects, [key]))]
    last_values: dict[Any, Any] = {}
    for one in objects:
        last_values.update(one)
    dated = keys_of_dates(objects, last_values)
    return [key for key in last_values if key not in dated]


def _plain_numbers(values: Values) -> Any:
    """The values as an array with NaN for null, if none is anything but a number."""
    if not isinstance(values, list):
        if pa.types.is_integer(values.type) or pa.types.is_floating(values.type) or pa.types.is_null(values.type):
            return as_floats(values.cast(pa.float64(), safe=False))
    elif set(map(type, values)) <= {int, float, type(None)}:
        with suppress(OverflowError):
            return np.array(values, float) + 0.0
    return None
