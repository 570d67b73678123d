"""The fields of records that came as typed columns, as those of Parquet do."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET

from streameval.core.columns import Column
from streameval.core.errors import Failure
from streameval.core.paths import FieldPath
from streameval.core.plan import Plan
from streameval.decode.extracted import Part, Values


def table_part(table: pa.RecordBatch, plan: Plan) -> Part:
    label = plan.spelled(plan.payload_fields[0]) if plan.stream == "labels" else None
    timestamp = plan.spelled("timestamp") if not plan.timestamp_format else None
    columns: dict[str, Values] = {}
    for path in plan.distinct_paths:
        column = table.column(path.text) if path.text in table.schema.names else None
        if column is None:
            has_any = path.source == "value" and path.top_level_names & {*table.schema.names}
            columns[path.text] = _found_in_rows(table, path) if has_any else pa.nulls(len(table))
        elif path.text == timestamp and pa.types.is_timestamp(column.type):
            columns[path.text] = column
        elif (plain := _as_plain(column)) is not None and not (path.text == label and column.null_count):
            columns[path.text] = plain
        else:
            columns[path.text] = _as_values(column, path)
    return Part(columns, np.arange(len(table)))


def _as_plain(column: Column) -> Column | None:
    """The column as one of the four types that JSON has, if it fits one."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    plain_types = (
        (pa.types.is_integer(kind), pa.int64()),
        (pa.types.is_floating(kind), pa.float64()),
        (pa.types.is_boolean(kind), pa.bool_()),
        (kind in (pa.string(), pa.large_string(), pa.string_view()), pa.string()),
    )
    with suppress(pa.ArrowInvalid):
        return next((column.cast(plain) for fits, plain in plain_types if fits), None)
    return None


def _found_in_rows(table: pa.RecordBatch, path: FieldPath) -> list[Any]:
    """Structs are followed in Arrow, so that their other members, which Python may have no type for, stay unread."""
    column, steps = table.column(str(path.steps[0])), path.steps[1:]
    while steps and pa.types.is_struct(column.type):
        if steps[0] not in column.type.names:
            return [UNSET] * len(column)
        column, steps = pc.struct_field(column, [steps[0]]), steps[1:]
    rest = path.steps[: len(path.steps) - len(steps)]
    return [UNSET if value is None and steps else path.find(_nested(rest, value)) for value in _as_values(column, path)]


def _nested(steps: list[str | int], value: Any) -> Any:
    return {steps[0]: _nested(steps[1:], value)} if steps else value


def _as_values(column: Column, path: FieldPath) -> list[Any]:
    if pa.types.is_timestamp(column.type):  # Python's datetime holds no nanoseconds
        column = column.cast(pa.timestamp("us", column.type.tz and "UTC"), safe=False).cast(pa.timestamp("us"))
    try:
        values: list[Any] = column.to_pylist(maps_as_pydicts="lossy")
    except (ValueError, OverflowError):
        raise Failure(f"the column `{path.text}` has values of type {column.type} that cannot be read") from None
    return values
