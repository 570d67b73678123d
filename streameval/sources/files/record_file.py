"""A file's records, in batches: JSON Lines, a JSON array, CSV, TSV or Parquet, gzipped or not."""

import copy
import io
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from streameval.core import arrays
from streameval.core.arrays import Array
from streameval.core.errors import Failure
from streameval.core.messages import BATCH_BYTES, Documents, Messages, Table, Undecoded
from streameval.core.plan import Plan
from streameval.sources.files import coco, parquet
from streameval.sources.files.columns import folded, renames
from streameval.sources.files.content import Content, explained
from streameval.sources.files.delimited import MissingColumn, delimited_rows, folder_values
from streameval.sources.files.folders import Part
from streameval.sources.files.json_lines import (
    first_object,
    json_or_rejection,
    line_batches,
    record_or_rejection,
    whole_document,
)

BATCH_ROWS = 10_000
_BOXES_A_BATCH = 50_000


class RecordFile:
    """It is open only while it is read, since a folder may have thousands. `copy` has its bytes, and may be itself."""

    def __init__(
        self, part: Part, plan: Plan, first_id: int | None, copy: Path, encoding: str, max_record_bytes: int
    ) -> None:
        """A file that holds both streams has a `first_id`, from which its rows are numbered if they have no ids."""
        self.path, self.plan, self._first_id = part.path, plan, first_id or 0
        self._part, self.copy, self._encoding = part, copy, encoding
        self._max_record_bytes = max_record_bytes
        self.is_shared = first_id is not None
        self.document: Any = None
        """Once loaded, the whole of a file that is one JSON value, rather than one a line. Or its records."""
        self.has_text_ids = False
        """Whether it is a COCO file whose images' ids are text."""
        self._content: Content | None = None
        self._closing = ExitStack()
        self._opener: Callable[[], io.BufferedReader] = lambda: copy.open("rb")
        self._piece = parquet.Piece()
        with explained(self.path, encoding):
            self.size = copy.stat().st_size

    @property
    def bytes_read(self) -> int:
        return self._content.bytes_read if self._content else self.size

    def load_document(self, opening: str, decode: Callable[[str], Any]) -> Any:
        """Sets `document`, if the file is one JSON value that starts so."""
        with explained(self.path, self._encoding):
            content = self._open()
            if content.format == "json" and "".join(content.head).lstrip().startswith(opening):
                self.document = whole_document(content, decode)
        if self.copy.is_file():  # a pipe cannot be opened again
            self.close()
        return self.document

    def may_hold(self, field: str) -> bool | None:
        """Whether its columns, or its first records, have a field. None if it has no records."""
        wanted = {folded(name) for path in self.plan.paths[field] for name in path.top_level_names}
        try:
            first = next(self.batches(), None)
        except MissingColumn:
            return False
        if first is None:
            return None
        if isinstance(first, Table):
            return not wanted.isdisjoint(map(folded, first.columns.schema.names))
        rows = map(json_or_rejection, first.values.to_pylist()) if isinstance(first, Messages) else first.values
        return any(isinstance(row, dict) and not wanted.isdisjoint(map(folded, row)) for row in rows)

    def pieces(self, most_bytes: int, opener: Callable[[], io.BufferedReader]) -> Iterator["RecordFile"]:
        """For other processes, which get its bytes from `opener`. Only Parquet is split."""
        pieces = [self._piece]
        with explained(self.path, self._encoding):
            if self.size > most_bytes and self._open().format == "parquet":
                pieces = parquet.pieces(self._open(), -(-self.size // most_bytes))
        self.close()
        for piece in pieces:
            own = copy.copy(self)
            own._piece, own._opener, own.size = piece, opener, self.size // len(pieces)
            yield own

    def close(self) -> None:
        self._closing.close()
        self._content = None

    def batches(self) -> Iterator[Undecoded]:
        try:
            with explained(self.path, self._encoding):
                yield from self._batches(self._open(), folder_values(self._part.columns, str(self.path), self.plan))
        finally:
            self.close()

    def _open(self) -> Content:
        if not self._content:
            raw = self._closing.enter_context(self._opener())
            self._content = Content(self._part.path, raw, self._encoding, self._max_record_bytes)
        return self._content

    def _batches(self, content: Content, added: dict[str, Any]) -> Iterable[Undecoded]:
        if content.is_empty and self._part.is_one_of_many:
            return ()
        if content.format == "parquet" and self.plan.has_jq:
            rows = parquet.whole_rows(content, self._piece)
            return self._parsed(enumerate(rows, self._piece.rows_before + 1), "row", added)
        if content.format == "parquet":
            return self._tables(content, added)
        if content.format == "delimited":
            lines = content.rows()
            return self._parsed(delimited_rows(lines, str(self.path), self.plan, self.is_shared, added), "line", added)
        if isinstance(self.document, pa.RecordBatch):
            return self._loaded_tables(self.document, added)
        document = whole_document(content) if self.document is None else self.document
        if document is None:
            return self._lines(content, added)
        if self.plan.stream == "predictions" and not self.plan.has_jq:
            coco.refuse_lone_results(document, self.path)
        return self._parsed(enumerate(document if isinstance(document, list) else [document], 1), "item", added)

    def _lines(self, content: Content, added: dict[str, Any]) -> Iterator[Undecoded]:
        first = first_object(content)
        needs_mending = self._renames(first) or self._lacks_id(added | first)
        # In an envelope the fields lie deeper than a folder's column could be put.
        added = added if self.plan.source.keys.format == "json" else {}
        added = {name: value for name, value in added.items() if name not in first}
        for lines, numbers in line_batches(content, BATCH_BYTES // 4 if needs_mending else BATCH_BYTES, added):
            if needs_mending:
                rows = (record_or_rejection(line, self._max_record_bytes) for line in lines.to_pylist())
                yield from self._parsed(zip(numbers.tolist(), rows, strict=True), "line", {})
            else:
                yield Messages(lines, self._locator("line", numbers))

    def _tables(self, content: Content, added: dict[str, Any]) -> Iterator[Table]:
        for own, numbers in parquet.wanted_columns(content, self.plan, self._piece):
            columns = {name: self._repeated(name, value, len(numbers)) for name, value in added.items()} | own
            columns |= {"id": pa.array(self._first_id + numbers)} if self._lacks_id(columns) else {}
            yield Table(pa.record_batch(columns or {"": numbers}), self._locator("row", numbers))

    def _loaded_tables(self, images: pa.RecordBatch, added: dict[str, Any]) -> Iterator[Table]:
        for part in arrays.pieces(images["detections"].value_lengths().to_numpy() + 1, _BOXES_A_BATCH):
            own, numbers = images[part], range(part.start + 1, part.stop + 1)
            columns = {name: self._repeated(name, value, len(own)) for name, value in added.items()}
            columns |= dict(zip(own.schema.names, own.columns, strict=True))
            yield Table(pa.record_batch(columns), self._locator("item", numbers))

    def _repeated(self, name: str, value: Any, count: int) -> pa.Array:
        try:
            return pa.repeat(value, count)
        except (pa.ArrowException, OverflowError):
            raise Failure(f"{self.path}: the value of its folder `{name}` cannot be a column") from None

    def _parsed(self, numbered: Iterable[tuple[int, Any]], unit: str, added: dict[str, Any]) -> Iterator[Documents]:
        remaining = iter(numbered)
        while batch := self._next_rows(remaining):
            first = next((row for _, row in batch if isinstance(row, dict)), {})
            renamed, lacks_id = self._renames(first), self._lacks_id(added | first)
            for number, row in batch if renamed or lacks_id or added else ():
                if isinstance(row, dict):
                    row.update({wanted: row[found] for wanted, found in renamed.items() if found in row})
                    row.update({name: value for name, value in added.items() if name not in row})
                    if lacks_id:
                        row.setdefault("id", self._first_id + number)
            yield Documents([row for _, row in batch], self._locator(unit, [number for number, _ in batch]))

    def _next_rows(self, remaining: Iterator[tuple[int, Any]]) -> list[tuple[int, Any]]:
        rows: list[tuple[int, Any]] = []
        stop = self.bytes_read + BATCH_BYTES // 2
        while len(rows) < BATCH_ROWS and self.bytes_read < stop and (some := list(islice(remaining, 50))):
            rows += some
        return rows

    def _renames(self, row: dict[str, Any]) -> dict[str, str]:
        return {} if self.plan.has_jq else renames(row, self.plan, str(self.path))

    def _lacks_id(self, row: Container[str]) -> bool:
        """Rows that hold both a prediction and its label need no id: their place in the file serves."""
        may_number = self.is_shared and self.plan.is_plain and not self.plan.row_fields
        return may_number and self.plan.spelled("id") == "id" and "id" not in row

    def _locator(self, unit: str, numbers: Sequence[int] | Array) -> Callable[[int], str]:
        return lambda at: f"{self.path} {unit} {numbers[at]}"
