"""JSON text as one document, or as batches of lines."""

import io
import re
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.columns import Column, as_mask, from_bytes
from streameval.core.errors import Failure, Rejection
from streameval.core.json_text import parse_json
from streameval.sources.files.content import HEAD_CHARACTERS, Content

_START_OF_OBJECT = re.compile(rb'^(?:\xef\xbb\xbf)?[ \t]*\{(?=[ \t]*")', re.MULTILINE)
_START_OF_DOCUMENT = re.compile(
    r'\s*(\[\s*\{|\{[ \t]*\n|\{.*"(images|annotations|categories)"\s*:\s*\[\s*\{)', re.DOTALL
)
"""An array of records, an indented object, or COCO's annotations."""
_LARGEST_DOCUMENT = 1 << 30


def whole_document(content: Content, decode: Callable[[str], Any] = msgspec.json.decode) -> Any:
    """If the first lines open an array, or an object that goes on, the file is tried as one value. None for lines."""
    filled = [line for line in content.head if line.strip()]
    if not filled or (len(filled) > 1 and isinstance(json_or_rejection(filled[0].encode()), dict)):
        return None
    head = "".join(content.head)
    if len(head) >= HEAD_CHARACTERS // 2 and not _START_OF_DOCUMENT.match(head):
        return None
    text = _with_the_rest(head, content)
    try:
        document = decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        if filled[0].strip() in ("[", "{") or (filled[0].lstrip().startswith("[{") and len(filled) == 1):
            raise Failure(f"{content.path}: {error}") from None
        content.head = io.StringIO(text).readlines()
        return None
    if isinstance(document, dict) and "annotations" not in document:
        content.head = [msgspec.json.encode(document).decode()] if len(filled) > 1 else io.StringIO(text).readlines()
        return None
    return document


def _with_the_rest(head: str, content: Content) -> str:
    pieces, size = [head], len(head)
    while piece := content.text.read(1 << 20):
        pieces.append(piece)
        size += len(piece)
        if size > _LARGEST_DOCUMENT:
            raise Failure(
                f"{content.path} is too large: one JSON value may have {_LARGEST_DOCUMENT:,} characters; "
                "save the records as JSON Lines"
            )
    return "".join(pieces)


def first_object(content: Content) -> dict[str, Any]:
    content.finish_head()
    rows = (json_or_rejection(line.encode()) for line in content.head)
    return next((row for row in rows if isinstance(row, dict)), {})


def line_batches(content: Content, size: int, added: dict[str, Any]) -> Iterator[tuple[Column, Array]]:
    """The lines that are not blank, and their numbers. Each object gains the members `added`, without being parsed."""
    text, start = content.text, 1
    opening = (msgspec.json.encode(added)[:-1] + b",").replace(b"\\", b"\\\\")
    chunks = chain(["".join(content.head)], iter(lambda: text.read(size), ""))
    for chunk in map(str.encode, map(content.finish_line, filter(None, chunks))):
        if added:
            chunk = _START_OF_OBJECT.sub(opening, chunk)
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8)[:-1] == ord("\n")) + 1
        lines = from_bytes(chunk, np.concatenate(([0], ends, [len(chunk)])))
        numbers, start = np.arange(start, start + len(lines)), start + len(lines)
        if (is_blank := as_mask(pc.ascii_is_space(lines.view(pa.string())))).any():
            lines, numbers = lines.filter(~is_blank), numbers[~is_blank]
        if len(lines):
            yield lines, numbers


def record_or_rejection(line: bytes, max_record_bytes: int) -> Any:
    if len(line) > max_record_bytes:
        return Rejection(f"is larger than max_record_bytes ({max_record_bytes})", reason="too_large")
    return json_or_rejection(line)


def json_or_rejection(line: bytes) -> Any:
    try:
        return parse_json(line, 256)
    except Rejection as rejection:
        return rejection
