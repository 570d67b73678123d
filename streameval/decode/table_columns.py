"""The fields of records that came as typed columns, as those of Parquet do."""

from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import UNSET

from streameval.core.columns import Column
from streameval.core.errors import Failure
from streameval.core.paths import FeaturePath, FieldPath
from streameval.core.plan import Plan
from streameval.decode.extracted import Part, Values
from streameval.decode.vectors import is_list_of_numbers


def table_part(table: pa.RecordBatch, plan: Plan) -> Part:
    timestamp = plan.spelled("timestamp")
    columns: dict[str, Values] = {}
    only_features = {path.text for path in plan.features} - plan.field_names

    def is_read_whole(path: FieldPath, column: Column) -> bool:
        is_time = path.text == timestamp and pa.types.is_timestamp(column.type)
        is_payload = path.text == plan.path_of_nulls and plan.reads_structures and _has_plain_items(column)
        return is_time or is_payload or (path.text in only_features and is_list_of_numbers(column.type))

    for path in plan.distinct_paths:
        column = table.column(path.text) if path.text in table.schema.names else None
        if column is None and path.text in plan.structures:
            column = _as_one_mapping(table, path.text)
        if column is None:
            has_any = path.source == "value" and path.top_level_names & {*table.schema.names}
            columns[path.text] = _found_in_rows(table, path) if has_any else pa.nulls(len(table))
        elif is_read_whole(path, column):
            columns[path.text] = column
        elif (plain := _as_plain(column)) is not None and not (path.text == plan.path_of_nulls and column.null_count):
            columns[path.text] = plain
        else:
            columns[path.text] = _as_values(column, path)
    columns |= {group.text: _members(table, group) for group in plan.feature_groups}
    return Part(columns, np.arange(len(table)))


def _members(table: pa.RecordBatch, group: FeaturePath) -> Values:
    """A group of features: the members of a struct or a map, or else the columns that it names."""
    names = table.schema.names
    if group.path and group.path.text in names and pa.types.is_struct(table.column(group.path.text).type):
        whole = table.column(group.path.text)
        members = dict(zip(whole.type.names, whole.flatten(), strict=True))
    elif group.path and group.path.steps[0] in names:
        return [one if isinstance(one, dict) else {} for one in _found_in_rows(table, group.path)]
    else:
        members = {name[len(group.prefix) :]: table.column(name) for name in names if group.covers(name)}
    plain = {name: _as_feature(column) for name, column in members.items() if not _is_dated(column)}
    return pa.StructArray.from_arrays([*plain.values()], [*plain]) if plain else [{}] * len(table)


def _has_plain_items(column: Column) -> bool:
    """Whether every row is a list of structs, which hold only numbers, text and lists of numbers."""
    if column.null_count or not (pa.types.is_list(column.type) and pa.types.is_struct(column.type.value_type)):
        return False
    kinds = [getattr(one.type, "value_type", one.type) for one in column.type.value_type]
    return all(pa.types.is_integer(one) or pa.types.is_floating(one) or one == pa.string() for one in kinds)


def _is_dated(column: Column) -> bool:
    return bool(pa.types.is_date(column.type) or pa.types.is_timestamp(column.type))


def _as_feature(column: Column) -> Column:
    """A type that JSON lacks is read as its text, and is missing if it has none."""
    if is_list_of_numbers(column.type):
        return column
    with suppress(pa.ArrowException):
        return column.cast(pa.string()) if (plain := _as_plain(column)) is None else plain
    return pa.nulls(len(column))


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
        return next((_cast(column, plain) for fits, plain in plain_types if fits), None)
    return None


def _cast(column: Column, kind: pa.DataType) -> Column:
    """Arrow cannot cast a dictionary of string views, which is how Polars keeps categories."""
    is_dictionary = pa.types.is_dictionary(column.type)
    return column.dictionary.cast(kind).take(column.indices) if is_dictionary else column.cast(kind)


def _as_one_mapping(table: pa.RecordBatch, name: str) -> Column | None:
    """Columns such as `scores.cat` and `scores.dog`, as `scores`."""
    prefix = name + "."
    parts = {one.removeprefix(prefix): table.column(one) for one in table.schema.names if one.startswith(prefix)}
    return pa.StructArray.from_arrays([*parts.values()], [*parts]) if parts else None


def _found_in_rows(table: pa.RecordBatch, path: FieldPath) -> list[Any]:
    """Structs are followed in Arrow, so that their other members, which Python may have no type for, stay unread."""
    column, steps = table.column(str(path.steps[0])), path.steps[1:]
    while steps and isinstance(steps[0], str) and pa.types.is_struct(column.type):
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
    if pa.types.is_struct(column.type):  # each row has the keys of all the others, with null
        return [one and {key: value for key, value in one.items() if value is not None} for one in values]
    return values
