"""The records of the counts topic. Version 1 is released: a change to what they mean needs a new version."""

from typing import Annotated, TypeVar

import msgspec
from msgspec import Meta, Struct

from streameval.core.errors import Rejection
from streameval.flink.buckets import is_bucket

VERSION = 1
COUNTER, PAIR_CELL, PREDICTION_CELL, CLASS_SCORE_CELL = "counter", "pairs", "predictions", "class_scores"
"""The kinds of cell."""
NONE = -1
"""The `bits`, `bin` or `rank` of a cell that has none."""
SUMS = 7

_T = TypeVar("_T")
_Total = Annotated[int, Meta(gt=-(1 << 62), lt=1 << 62)]
_Count = Annotated[int, Meta(ge=0, lt=1 << 62)]


class Origin(Struct):
    """The part of a key that every version has."""

    version: int
    monitor: str
    job: str = ""


class Cell(Struct):
    kind: str
    pane: Annotated[int, Meta(gt=-(10**11), lt=10**11)]
    """Its start, in epoch seconds."""
    model: str
    slice_by: str
    slice: str
    label: str
    prediction: str
    bits: Annotated[int, Meta(ge=NONE, le=20)]
    bucket: Annotated[int, Meta(ge=-(1 << 31), lt=1 << 31)]
    bin: Annotated[int, Meta(ge=NONE, le=9)]
    rank: Annotated[int, Meta(ge=NONE, le=1 << 15)]


class Value(Struct):
    count: _Count = 0
    sums: Annotated[list[_Total], Meta(min_length=SUMS, max_length=SUMS)] = msgspec.field(
        default_factory=lambda: [0] * SUMS
    )
    latest: _Total = 0
    """For a counter of records, the latest arrival among them, in epoch microseconds."""


def read_key(key: bytes | None, monitor: str, job: str) -> Cell | None:
    """None for another monitor's. Raises `Rejection`."""
    origin = _decoded(key or b"", Origin)
    if origin.monitor != monitor:
        return None
    if origin.version != VERSION:
        raise Rejection(f"is {origin.version}, and this streameval reads version {VERSION}", "version")
    if origin.job != job:
        raise Rejection("shows a job made from another config; run what `flink-sql` prints for this one", "job")
    cell = _decoded(key or b"", Cell)
    if cell.bits != NONE and not is_bucket(cell.bucket, cell.bits):
        raise Rejection("holds no score", "bucket")
    return cell


def read_value(value: bytes | None) -> Value:
    """A tombstone reads as zero. Raises `Rejection`."""
    return Value() if value is None else _decoded(value, Value)


def _decoded(text: bytes, kind: type[_T]) -> _T:
    try:
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise Rejection("is not a record of counts", reason="malformed") from None
