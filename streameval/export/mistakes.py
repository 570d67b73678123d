"""Every mistake of a replay, as a CSV or Parquet file."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.columns import Column
from streameval.core.errors import ConfigError, Failure
from streameval.core.times import END
from streameval.store.formats import SLICE_PREFIX

_SUFFIXES = (".csv", ".parquet")
_FORMULA = r"^([=@\t\r]|[-+].*[^0-9.])"
"""What a spreadsheet would run."""


def require_writable(path: Path, inputs: list[Path]) -> None:
    if any(path.resolve().is_relative_to(one.resolve()) for one in inputs):
        raise ConfigError(f"--mistakes: {path} is one of the inputs, which it would overwrite")
    if path.suffix.lower() not in _SUFFIXES:
        raise ConfigError(f"--mistakes: {path} must end in {' or '.join(_SUFFIXES)}")


def write_mistakes(path: Path, tables: Iterable[pa.Table]) -> int:
    """Gives their number. With none, the file has only the first few columns."""
    from pyarrow.csv import CSVWriter
    from pyarrow.parquet import ParquetWriter  # slow to import

    suffix, writer, rows = path.suffix.lower(), None, 0
    open_writer = CSVWriter if suffix == ".csv" else ParquetWriter
    try:
        with ExitStack() as cleanup:
            for table in filter(len, tables):
                shown = _for_people(table, is_text=suffix == ".csv")
                writer = writer or cleanup.enter_context(open_writer(path, shown.schema))
                writer.write_table(shown)
                rows += len(shown)
            if writer is None:
                open_writer(path, pa.schema(dict.fromkeys(("id", "time", "kind", "model"), pa.string()))).close()
    except OSError as error:
        raise Failure(f"cannot write {path}: {error}") from None
    return rows


def _for_people(table: pa.Table, is_text: bool) -> pa.Table:
    columns = {}
    for name in (name for name in table.column_names if not name.startswith("_")):
        field = name.removeprefix(SLICE_PREFIX)
        columns[name if field in table.column_names else field] = table[name]
    times = pc.if_else(pc.less(table["time"], END), table["time"], None)
    columns["time"] = times.cast(pa.int64(), safe=False).cast(pa.timestamp("us", "UTC"))
    return pa.table({name: as_cells(column) if is_text else column for name, column in columns.items()})


def as_cells(column: Column) -> Column:
    if pa.types.is_list(column.type) and pa.types.is_struct(column.type.value_type):
        column = pa.array([msgspec.json.encode(one) for one in column.to_pylist()], pa.string())
    elif pa.types.is_list(column.type):
        column = pc.binary_join(column.cast(pa.list_(pa.string())), ", ")
    return pc.replace_substring_regex(column, _FORMULA, r"'\1") if column.type == pa.string() else column
