"""Tables of pandas, Polars or Arrow, as batches of the columns that a source reads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.api.records import documents
from streameval.core.messages import Table, Undecoded
from streameval.core.plan import Plan
from streameval.sources.files.columns import wanted_spellings
from streameval.sources.files.parquet import rows_a_batch

_TYPES_READ_AS_TEXT = ("period", "interval")
"""Those of pandas that Arrow would hold as bare numbers."""


def is_table(records: object) -> bool:
    return hasattr(records, "__arrow_c_stream__") or hasattr(records, "iloc")


def as_table(frame: Any) -> Any:
    """One that can be read twice, and whose named index is a column. pandas' own stays as it is."""
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    if not hasattr(frame, "columns"):
        raise TypeError("expected a table, but this is one column")
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(named) if named else frame


def batches_of(table: Any, plan: Plan, first_id: int | None) -> Iterator[Undecoded]:
    """With a `first_id`, rows that have no ids are numbered from it."""
    is_arrow = isinstance(table, pa.Table)
    names = [name for name in (table.column_names if is_arrow else table.columns) if isinstance(name, str)]
    spelled = dict(zip(names, names, strict=True)) if plan.has_jq else wanted_spellings(names, plan, "the table")
    columns = {wanted: table[found] for wanted, found in spelled.items()}
    if first_id is not None and plan.spelled("id") == "id" and "id" not in columns:
        columns["id"] = first_id + np.arange(len(table))
    try:
        own = pa.table({name: _as_arrow(one) for name, one in columns.items()} or {"": pa.nulls(len(table))})
    except (pa.ArrowException, OverflowError, TypeError):  # as for mixed types, where only some rows may be at fault
        own = None
    if own is None or (not is_arrow and any(map(_has_gained_keys, own.columns))):
        yield from documents(dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
        return
    step = rows_a_batch(len(own), own.nbytes)
    for start in range(0, len(own), step):
        (rows,) = own.slice(start, step).combine_chunks().to_batches()
        yield Table(rows, lambda at, start=start: f"row {start + at}")  # type: ignore[misc]


def _has_gained_keys(column: pa.ChunkedArray) -> bool:
    """Arrow gives each dict the keys of all the others, with null."""
    return pa.types.is_struct(column.type) and any(one.null_count > column.null_count for one in column.flatten())


def _type_of_values(series: Any) -> str:
    """A categorical's is that of its categories."""
    return str(getattr(series.dtype, "categories", series).dtype.name)


def _as_arrow(column: Any) -> Any:
    """With null for NaN, as JSON has it, and with periods and intervals as text."""
    if hasattr(column, "iloc") and _type_of_values(column).startswith(_TYPES_READ_AS_TEXT):
        column = column.astype(object).map(str, na_action="ignore")
    column = column if isinstance(column, pa.ChunkedArray) else pa.array(column, from_pandas=True)
    return pc.if_else(pc.is_nan(column), None, column) if column.type in (pa.float32(), pa.float64()) else column
