"""A file's records, in batches: JSON Lines, a JSON array, CSV, TSV or Parquet, gzipped or not."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import msgspec

from streameval.core.errors import Failure, Rejection
from streameval.core.json_text import parse_json
from streameval.core.messages import Messages
from streameval.core.plan import Plan
from streameval.sources.files.columns import renames
from streameval.sources.files.delimited import delimited_rows

BATCH_ROWS = 10_000
_BATCH_BYTES = 1 << 20
_BOM = b"\xef\xbb\xbf"


class RecordFile:
    """The suffix tells a table from JSON. `is_shared` says that the file holds both streams."""

    def __init__(self, path: Path, plan: Plan, is_shared: bool) -> None:
        self.path, self._plan, self._is_shared = path, plan, is_shared
        self.document: Any = None
        """The whole of a file that is one JSON value, rather than one a line."""
        self._kind = Path(path.name.lower().removesuffix(".gz")).suffix
        with self._explained():
            self._raw = path.open("rb")
            self.size = path.stat().st_size
            self._content: IO[bytes] = self._raw
            if self._raw.peek(2).startswith(b"\x1f\x8b"):
                self._content = io.BufferedReader(gzip.GzipFile(fileobj=self._raw), 1 << 20)
            if self._kind in (".xlsx", ".xls", ".ods", ".zip"):
                raise Failure(f"{path}: {self._kind} files are not read; save the records as CSV")
            self._head = [] if self._kind in (".csv", ".tsv", ".parquet") else self._read_head()

    @property
    def bytes_read(self) -> int:
        if self._raw.closed:
            return self.size
        return self._raw.tell() if self._raw.seekable() else 0

    def close(self) -> None:
        self._raw.close()

    def batches(self) -> Iterator[Messages]:
        with self._explained():
            if self._kind == ".parquet":
                yield from self._parsed(enumerate(self._parquet_rows(), 1), "row")
            elif self._kind in (".csv", ".tsv"):
                with io.TextIOWrapper(self._content, "utf-8-sig", newline="") as text:
                    yield from self._parsed(delimited_rows(text, str(self.path), self._plan, self._is_shared), "line")
            elif isinstance(self.document, list):
                yield from self._parsed(enumerate(self.document, 1), "item")
            elif self.document is not None:
                yield from self._parsed([(1, self.document)], "item")
            else:
                yield from self._lines()

    def _read_head(self) -> list[bytes]:
        """The first lines. If they open an array, or an object that goes on, the file is tried as one document."""
        lines = self._content.readlines(_BATCH_BYTES)
        if lines:
            lines[0] = lines[0].removeprefix(_BOM)
            if lines[0].startswith((b"\xff\xfe", b"\xfe\xff")):
                raise UnicodeError
        filled = [line for line in lines if line.strip()]
        if not filled or (len(filled) > 1 and isinstance(_json_or_rejection(filled[0]), dict)):
            return lines
        lines += self._content.readlines()
        try:
            self.document = msgspec.json.decode(b"".join(lines))
        except (msgspec.DecodeError, RecursionError) as error:
            if filled[0].strip() in (b"[", b"{") or (filled[0].lstrip().startswith(b"[{") and len(filled) == 1):
                raise Failure(f"{self.path}: {error}") from None
            return lines
        if isinstance(self.document, dict) and "annotations" not in self.document:
            lines, self.document = [msgspec.json.encode(self.document)], None
        return lines if self.document is None else []

    def _lines(self) -> Iterator[Messages]:
        first = next((row for row in map(_json_or_rejection, self._head) if isinstance(row, dict)), {})
        chunks = chain([self._head], iter(lambda: self._content.readlines(_BATCH_BYTES), []))
        needs_mending = renames(first, self._plan, str(self.path)) or self._lacks_id(first)
        start = 1
        for chunk in chunks:
            numbers: range | list[int] = range(start, start + len(chunk))
            start += len(chunk)
            if any(map(bytes.isspace, chunk)):
                numbers = [number for number, line in zip(numbers, chunk, strict=True) if not line.isspace()]
                chunk = [line for line in chunk if not line.isspace()]
            if needs_mending:
                yield from self._parsed(zip(numbers, map(_json_or_rejection, chunk), strict=True), "line")
            elif chunk:
                yield Messages(chunk, self._locator("line", numbers))

    def _parquet_rows(self) -> Iterator[dict[str, Any]]:
        import pyarrow
        import pyarrow.parquet

        source = self._raw if self._content is self._raw else io.BytesIO(self._content.read())
        try:
            for batch in pyarrow.parquet.ParquetFile(source).iter_batches(BATCH_ROWS):
                for at, column in enumerate(batch.schema):
                    if pyarrow.types.is_timestamp(column.type):  # Python's datetime holds no nanoseconds
                        in_micros = batch[at].cast(pyarrow.timestamp("us", column.type.tz and "UTC"), safe=False)
                        batch = batch.set_column(at, column.name, in_micros.cast(pyarrow.timestamp("us")))
                yield from batch.to_pylist(maps_as_pydicts="lossy")
        except pyarrow.ArrowException as error:
            raise Failure(f"{self.path}: cannot be read as Parquet: {error}") from None

    def _parsed(self, numbered_rows: Iterable[tuple[int, Any]], unit: str) -> Iterator[Messages]:
        remaining = iter(numbered_rows)
        while batch := list(islice(remaining, BATCH_ROWS)):
            first = next((row for _, row in batch if isinstance(row, dict)), {})
            renamed, lacks_id = renames(first, self._plan, str(self.path)), self._lacks_id(first)
            for number, row in batch if renamed or lacks_id else ():
                if isinstance(row, dict):
                    row.update({wanted: row[found] for wanted, found in renamed.items() if found in row})
                    if lacks_id:
                        row.setdefault("id", number)
            yield Messages([row for _, row in batch], self._locator(unit, [number for number, _ in batch]), parsed=True)

    def _lacks_id(self, row: dict[str, Any]) -> bool:
        """Rows that hold both a prediction and its label need no id: their place in the file serves."""
        return self._is_shared and self._plan.spelled("id") == "id" and "id" not in row and self._plan.is_plain

    def _locator(self, unit: str, numbers: range | list[int]) -> Callable[[int], str]:
        return lambda at: f"{self.path} {unit} {numbers[at]}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise Failure(f"{self.path}: this is not UTF-8 text; save it as UTF-8") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise Failure(f"{self.path}: the gzip data is damaged or cut short: {error}") from None
        except OSError as error:
            raise Failure(f"cannot read {self.path}: {error.strerror}") from None


def _json_or_rejection(line: bytes) -> Any:
    try:
        return parse_json(line, 256)
    except Rejection as rejection:
        return rejection
