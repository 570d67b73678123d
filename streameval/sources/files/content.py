"""An open file: unzipped, decoded, and known to be Parquet, delimited text or JSON."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Literal

from streameval.core.errors import ConfigError, Failure

DEFAULT_ENCODING = "UTF-8"

Format = Literal["parquet", "delimited", "json"]

HEAD_CHARACTERS = 1 << 16
_LONGEST_ROW = 64 << 20
_FORMATS: dict[str, Format] = {
    ".parquet": "parquet",
    ".csv": "delimited",
    ".tsv": "delimited",
    ".json": "json",
    ".jsonl": "json",
    ".ndjson": "json",
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", ".numbers")
_NOT_READ = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "a spreadsheet workbook or a zip archive; save the records as CSV",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", b"\x04\x22\x4d\x18"): "compressed, but not with gzip; unpack it first",
    (b"Obj\x01",): "an Avro container file; save the records as Parquet or JSON Lines",
}


def require_known_encoding(encoding: str) -> None:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding)
    except (LookupError, ValueError):
        raise ConfigError(f"--encoding: {encoding!r} is unknown; write one such as utf-8, utf-16 or cp1252") from None


class Content:
    """Text is `head`, its first lines, and then the rest of `text`. A long line may be partly in each."""

    def __init__(self, path: Path, raw: io.BufferedReader, encoding: str, max_record_bytes: int) -> None:
        self.path, self._raw = path, raw
        self._line_limit = max(max_record_bytes + 1, HEAD_CHARACTERS)
        self._bytes = io.BufferedReader(gzip.GzipFile(fileobj=raw)) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        start, suffix = self._bytes.peek(8), Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _WORKBOOKS:
            raise Failure(f"{path}: this is a spreadsheet workbook; save the records as CSV")
        for signatures, words in _NOT_READ.items():
            if start.startswith(signatures):
                raise Failure(f"{path}: this is {words}")
        known = "parquet" if start.startswith(b"PAR1\x15") else _FORMATS.get(suffix)
        self.text = io.TextIOWrapper(self._bytes, encoding)
        self.head = [] if known == "parquet" else self._read_head()
        if self.head and start.startswith(codecs.BOM_UTF8) and not codecs.lookup(encoding).name.startswith("utf-8"):
            raise UnicodeError
        self.format = known or _format_of(self.head)
        self.is_empty = not (start if known == "parquet" else any(map(str.strip, self.head)) or self._bytes.peek(1))

    @property
    def bytes_read(self) -> int:
        return self._raw.tell() if self._raw.seekable() else 0

    def seekable(self) -> IO[bytes]:
        return self._raw if self._bytes is self._raw and self._raw.seekable() else io.BytesIO(self._bytes.read())

    def finish_line(self, text: str) -> str:
        """Text with the rest of its last line. Of a line that is too large, only enough to show that is kept."""
        if not text or text.endswith("\n"):
            return text
        rest = self.text.readline(self._line_limit)
        if len(rest) < self._line_limit or rest.endswith("\n"):
            return text + rest
        while (skipped := self.text.readline(HEAD_CHARACTERS)) and not skipped.endswith("\n"):
            pass
        return f"{text}{rest}…\n"  # so that what is left is neither blank nor valid

    def finish_head(self) -> None:
        """For JSON Lines, whose first usable line may come after one that is too large."""
        if self.head and not self.head[-1].endswith("\n"):
            self.head[-1] = self.finish_line(self.head[-1])
            self.head += self._some_lines()

    def rows(self) -> Iterator[str]:
        """For delimited text. A line cannot be passed over there, since it may open a quote."""
        head = self.head.copy()
        if head and not head[-1].endswith("\n"):
            head[-1] += self.text.readline(_LONGEST_ROW)
        for number, line in enumerate(chain(head, iter(partial(self.text.readline, _LONGEST_ROW), "")), 1):
            if len(line) >= _LONGEST_ROW:
                raise Failure(f"{self.path} line {number} is too large: the limit is {_LONGEST_ROW:,} characters")
            yield line

    def _some_lines(self) -> list[str]:
        lines, room = [], 2 * HEAD_CHARACTERS
        while room > 0 and (line := self.text.readline(self._line_limit)):
            lines.append(line)
            room = room - min(len(line), HEAD_CHARACTERS) if line.endswith("\n") else 0
        return lines

    def _read_head(self) -> list[str]:
        lines = self._some_lines()
        if lines:
            lines[0] = lines[0].removeprefix("\ufeff")
            if lines[0].count("\0") > len(lines[0]) / 3:  # wide characters can pass for narrow ones and zeros
                raise UnicodeError
        return lines


def read_text(path: Path, encoding: str, most: int = -1) -> str:
    """Of a file that holds no records, such as a list of classes."""
    opener = gzip.open if path.suffix == ".gz" else open
    with explained(path, encoding), opener(path, "rt", encoding=encoding) as file:
        text: str = file.read(most).removeprefix("\ufeff")
        if "\0" in text:  # wide characters can pass for narrow ones and zeros
            raise UnicodeError
    return text


def _format_of(head: list[str]) -> Format:
    """For a file whose name does not tell, such as a pipe or one of BigQuery's shards."""
    has_json = any(line.lstrip().startswith(("{", "[")) for line in head[:50])
    return "json" if has_json or not any(map(str.strip, head)) else "delimited"


@contextmanager
def explained(path: Path, encoding: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise Failure(
            f"{path}: this is not {encoding} text; name its encoding with --encoding, as in cp1252, utf-16 or utf-8"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Failure(f"{path}: the gzip data is damaged or cut short: {error}") from None
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror or error}") from None
