"""Records as named columns: what decoding makes, the join pairs, and the windows count.

A payload is the part of a record that only its task understands, packed as bytes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core import columns
from streameval.core.arrays import Array
from streameval.core.columns import Column, Which

NOT_STORED = "\0"
"""The value of a slice field in a prediction that was read without it. No real value has a NUL."""
IS_TRUE, PROXY_PREFIX = "is_true", "proxy:"
"""Where there are proxies, these `extras` say whether a pair's label is a true one, and give each proxy's, or null."""


@dataclass(frozen=True)
class Batch:
    id: Column
    time: Array

    def __len__(self) -> int:
        return len(self.time)

    @property
    def nbytes(self) -> int:
        return sum(_nbytes(column) for column in vars(self).values())

    def take(self, which: Which) -> Self:
        return type(self)(**{name: _take(column, which) for name, column in vars(self).items()})

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        sizes = [len(part) for part in parts]
        return cls(**{name: _concatenate([getattr(part, name) for part in parts], sizes) for name in vars(parts[0])})


@dataclass(frozen=True)
class Predictions(Batch):
    arrival: Array
    """The later of `time` and when the record reached Kafka."""
    payload: Column
    model: Column
    slices: dict[str, Column]
    numbers: dict[str, Column] = field(default_factory=dict)
    """By feature. The join does not store these, nor the categories."""
    categories: dict[str, Column] = field(default_factory=dict)
    """A feature's value is a number or a category, or it is null in both."""
    extras: dict[str, Column] = field(default_factory=dict)
    """Its `weight` and `amount`, where the config maps them."""
    vectors: dict[str, Column] = field(default_factory=dict)
    """By feature, packed as float32. They are only summed, and neither the join nor the ledger stores them."""


@dataclass(frozen=True, kw_only=True)
class Revisions(Predictions):
    """Predictions that begin or cease to count because an earlier one of their id has come. They have no features."""

    sign: Array


@dataclass(frozen=True)
class Labels(Batch):
    arrival: Array
    payload: Column
    extras: dict[str, Column] = field(default_factory=dict)
    """Likewise, its `source` where there are several, and for some tasks the label as it was `given`."""


@dataclass(frozen=True)
class Pairs(Batch):
    """`time` places each pair in the windows."""

    sign: Array
    """1 adds the pair, and -1 takes back one that was added before."""
    weight: Array
    """Floats in a monitor that has weights, and otherwise the integer 1."""
    predicted_at: Array
    labelled_at: Array
    """When it became a pair. That is `time`, unless the windows go by the predictions' times."""
    prediction: Column
    label: Column
    model: Column
    slices: dict[str, Column]
    extras: dict[str, Column] = field(default_factory=dict)
    """Its `amount`, where the config maps one."""


@dataclass(frozen=True, kw_only=True)
class Duels(Pairs):
    """Pairs whose id and label the champion has a pair for too."""

    rival: Column
    rival_prediction: Column

    @property
    def of_rivals(self) -> Pairs:
        return replace(self, prediction=self.rival_prediction, model=self.rival)


@dataclass(frozen=True)
class Early(Pairs):
    """With a default label, what a real label changes as soon as it comes. They never count in the windows.

    Each label gives its pair and, with the opposite sign, the pair that the default label would make. `time` is the
    prediction's, and `labelled_at` is when it got its first label. Only the real pair has the extra `delay`, which is
    the time until a label gave it its value.
    """


def matching(slices: Mapping[str, Column], wanted: Mapping[str, list[str]]) -> Array:
    """Which rows have, in each of one or more fields, one of its wanted values."""
    holds = [columns.as_mask(pc.is_in(slices[name], pa.array(own, pa.string()))) for name, own in wanted.items()]
    matches: Array = np.logical_and.reduce(holds)
    return matches


def _nbytes(column: Any) -> int:
    return sum(map(_nbytes, column.values())) if isinstance(column, dict) else int(column.nbytes)


def _take(column: Any, which: Which) -> Any:
    if isinstance(column, dict):
        return {name: _take(part, which) for name, part in column.items()}
    return column[which] if isinstance(column, np.ndarray) else columns.take(column, which)


def _concatenate(parts: list[Any], sizes: list[int]) -> Any:
    """A named column is null in the parts that lack it."""
    if isinstance(parts[0], dict):
        kinds = {name: column.type for part in parts for name, column in part.items()}
        return {
            name: columns.concatenate(
                [part[name] if name in part else pa.nulls(size, kind) for part, size in zip(parts, sizes, strict=True)]
            )
            for name, kind in kinds.items()
        }
    return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else columns.concatenate(parts)
