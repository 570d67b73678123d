"""Parquet as batches of the wanted columns, or as whole rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.columns import Column
from streameval.core.errors import Failure
from streameval.core.messages import BATCH_BYTES
from streameval.core.plan import Plan
from streameval.sources.files.columns import wanted_spellings
from streameval.sources.files.content import Content

_MOST_ROWS = 40_000
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Piece(NamedTuple):
    """Some row groups that follow each other. By default, all."""

    groups: list[int] | None = None
    rows_before: int = 0


def rows_a_batch(rows: int, size: int) -> int:
    """Of a table with that many rows and bytes."""
    return int(np.clip(BATCH_BYTES * rows // max(size, 1), 1, _MOST_ROWS))


def pieces(content: Content, count: int) -> list[Piece]:
    """Up to so many, since a row group is not split."""
    with _opened(content) as file:
        rows = [file.metadata.row_group(at).num_rows for at in range(file.metadata.num_row_groups)]
    shares = np.array_split(np.arange(len(rows)), count)
    return [Piece(own.tolist(), sum(rows[: own[0]])) for own in shares if len(own)] or [Piece()]


def wanted_columns(content: Content, plan: Plan, piece: Piece) -> Iterator[tuple[dict[str, Column], Array]]:
    """Each batch's columns under the names that the plan has for them, and the numbers of its rows."""
    with _opened(content) as file:
        spelled = wanted_spellings([*file.schema_arrow.names, *_range_index(file)], plan, str(content.path))
        if periods := [one.name for one in file.schema_arrow if one.name in spelled.values() and _is_a_period(one)]:
            raise Failure(f"{content.path}: the column `{periods[0]}` has pandas' periods; save it with .astype(str)")
        start = piece.rows_before + 1
        for batch in _batches(file, [*{*spelled.values()}], piece):
            numbers, start = np.arange(start, start + len(batch)), start + len(batch)
            yield {wanted: batch.column(found) for wanted, found in spelled.items()}, numbers


def whole_rows(content: Content, piece: Piece) -> Iterator[dict[str, Any]]:
    """Every column, as JSON would have it: times in ISO 8601, decimals as numbers and bytes in base64."""
    with _opened(content) as file:
        for batch in _batches(file, None, piece):
            schema = pa.schema(map(_for_python, batch.schema))
            try:
                rows = _encode(batch.cast(schema, safe=False).to_pylist(maps_as_pydicts="lossy"))
            except (ValueError, OverflowError, TypeError) as error:
                raise Failure(f"{content.path}: a column has values that `jq` cannot be given: {error}") from None
            yield from msgspec.json.decode(rows)


@contextmanager
def _opened(content: Content) -> Iterator[Any]:
    import pyarrow.parquet

    source = content.seekable()
    try:
        # Spark's INT96 times would wrap around in nanoseconds, which end in 2262.
        yield pyarrow.parquet.ParquetFile(source, coerce_int96_timestamp_unit="us")
    except (pa.ArrowException, OSError) as error:
        raise Failure(f"{content.path}: cannot be read as Parquet: {error}") from None


def _batches(file: Any, columns: list[str] | None, piece: Piece) -> Iterator[pa.RecordBatch]:
    metadata = file.metadata
    size = sum(metadata.row_group(at).total_byte_size for at in range(metadata.num_row_groups))
    rows = rows_a_batch(metadata.num_rows, size)
    index, start = _range_index(file), piece.rows_before
    stored = columns and [name for name in columns if name not in index]
    for batch in file.iter_batches(rows, piece.groups, columns=stored, use_threads=False) if metadata.num_rows else ():
        for name, whole in index.items():
            own = whole[start : start + len(batch)]
            batch = batch.append_column(name, pa.array(own.start + own.step * np.arange(len(own))))
        start += len(batch)
        yield batch


def _range_index(file: Any) -> dict[str, range]:
    """pandas stores an evenly spaced index as three numbers in the footer. Like pandas, drop one that does not fit."""
    schema = file.schema_arrow
    try:
        ranges = {
            str(index["name"]): range(index["start"], index["stop"], index["step"])
            for index in (schema.pandas_metadata or {}).get("index_columns", ())
            if isinstance(index, dict) and index["kind"] == "range" and index["name"] is not None
        }
    except (ValueError, KeyError, TypeError):  # another writer's notes under pandas' key
        return {}
    return {
        name: one for name, one in ranges.items() if len(one) == file.metadata.num_rows and name not in schema.names
    }


def _is_a_period(field: pa.Field) -> bool:
    """It is stored as a bare count of months or days. The type is known by its name only once pandas has used it."""
    kind = getattr(field.type, "extension_name", "").encode() or (field.metadata or {}).get(b"ARROW:extension:name")
    return kind == b"pandas.period"


def _for_python(field: pa.Field) -> pa.Field:
    """Python's times hold no nanoseconds."""
    kind = field.type
    if pa.types.is_timestamp(kind):
        kind = pa.timestamp("us", kind.tz and "UTC")
    elif pa.types.is_duration(kind):
        kind = pa.duration("us")
    elif pa.types.is_time64(kind):
        kind = pa.time64("us")
    elif pa.types.is_struct(kind):
        kind = pa.struct(map(_for_python, kind))
    elif pa.types.is_map(kind):
        kind = pa.map_(kind.key_field, _for_python(kind.item_field))
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind):
        kind = pa.large_list(_for_python(kind.value_field))
    return field.with_type(kind)
