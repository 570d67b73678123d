"""One file of the ledger."""

from collections.abc import Iterator

import pyarrow as pa

from streameval.core.messages import BATCH_BYTES
from streameval.core.times import Micros
from streameval.ledger.tables import TIME
from streameval.store.files import Sink

MOST_ROWS_A_GROUP = 1 << 16


def write(table: pa.Table, sink: Sink) -> None:
    """A group of rows is what a reader holds in memory, so it is bounded in bytes too."""
    import pyarrow.parquet as pq  # slow, and a replay needs no ledger

    rising = [field.name for field in table.schema if field.type == TIME or field.name == "sequence"]
    repeating = [one.name for one in table.schema if one.type == pa.string() and one.name != "id"]
    pq.write_table(
        table,
        sink,
        row_group_size=max(min(MOST_ROWS_A_GROUP, len(table) * 2 * BATCH_BYTES // table.nbytes), 1),
        compression="zstd",
        compression_level=1,
        use_dictionary=repeating,
        column_encoding=dict.fromkeys(rising, "DELTA_BINARY_PACKED") | {"id": "DELTA_LENGTH_BYTE_ARRAY"},
        write_statistics=rising,
    )


class ParquetFile:
    def __init__(self, content: pa.Buffer) -> None:
        import pyarrow.parquet as pq

        self._file = pq.ParquetFile(pa.BufferReader(content))

    @property
    def columns(self) -> list[str]:
        return list(self._file.schema_arrow.names)

    def groups(self, start: Micros, stop: Micros) -> Iterator[int]:
        """Those that may have a time in that range. `time` is every table's second column."""
        for number in range(self._file.num_row_groups):
            times = self._file.metadata.row_group(number).column(1).statistics
            if times.max_raw >= start and times.min_raw < stop:
                yield number

    def group(self, number: int, columns: list[str] | None = None) -> pa.RecordBatch:
        (rows,) = self._file.read_row_group(number, columns, use_threads=False).combine_chunks().to_batches()
        return rows

    def whole(self) -> pa.Table:
        return self._file.read(use_threads=False)
