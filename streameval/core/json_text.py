"""JSON bytes: the limits on them, and saying what they probably are when they are not JSON."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np

from streameval.core.errors import Rejection

_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_NOT_MARKS = bytes(set(range(256)) - set(b'[]{}"'))
_SIGNATURES = {
    (b"Obj\x01",): "an Avro container file",
    (b"\x1f\x8b",): "gzip data",
    (b"PAR1",): "Parquet",
    (b"\xff\xfe", b"\xfe\xff", b"{\x00", b"\x00{"): "UTF-16 text; use UTF-8",
    (b"\x03\x00", b"\x03\x05"): "AWS Glue's framing; only Confluent's is read",
    (bytes(5),): "Apicurio's framing; only Confluent's is read",
    (b"\x00", b"\x01"): "Avro or Protobuf in a Schema Registry's framing; set `format: avro` or `format: protobuf`",
    (b"{'",): "a Python dict's repr; write it with json.dumps",
    (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"): "a Python pickle",
    tuple(bytes([first]) for first in range(0x81, 0x90)): "MessagePack",
    (b"\x08", b"\n"): "Protobuf; set `format: protobuf`",
    (b"<",): "XML",
    (b"Struct{",): "Kafka Connect's StringConverter; use its JsonConverter and `format: connect`",
}
_decode = msgspec.json.Decoder().decode


def parse_json(value: bytes, max_nesting: int, decode: Callable[[bytes], Any] = _decode) -> Any:
    """`decode` may be one that passes over the fields that are not wanted."""
    if len(value) > max_nesting and value.count(b"[") + value.count(b"{") > max_nesting:
        structure = np.frombuffer(_outside_strings(without_framing(value)), np.uint8)
        if _DEPTH_CHANGE.take(structure).cumsum().max(initial=0) > max_nesting:
            raise Rejection(f"nests deeper than max_nesting ({max_nesting})", reason="too_large")
    text = value if value.startswith(b"{") else without_framing(value).removeprefix(b"\xef\xbb\xbf")
    try:
        return decode(text)
    except UnicodeDecodeError:
        raise Rejection("is not UTF-8 text", reason="malformed") from None
    except msgspec.DecodeError as error:
        with suppress(ValueError):  # Python writes NaN and Infinity, which must spoil no field but their own
            if isinstance(error, msgspec.ValidationError) or b"NaN" in text or b"Infinity" in text:
                return json.loads(text.decode())
        raise Rejection(_likely_format(value) or f"is not valid JSON: {error}", reason="malformed") from None


def _outside_strings(text: bytes) -> bytes:
    """At least the brackets. Usually no string holds one, and then no string need be sought."""
    if b"\\" not in text and b'"' not in (marks := text.translate(None, _NOT_MARKS).replace(b'""', b"")):
        return marks
    return _STRING.sub(b"", text)


def without_framing(value: bytes) -> bytes:
    """The JSON inside a Schema Registry's framing: a zero and a 4-byte id, or a one and a 16-byte GUID."""
    start = {b"\x00": 5, b"\x01": 17}.get(value[:1], 0)
    return value[start:] if value[start : start + 1] == b"{" else value


def _likely_format(value: bytes) -> str | None:
    for signatures, words in _SIGNATURES.items():
        if value.startswith(signatures):
            return f"is not JSON; it looks like {words}"
    if not value.lstrip().startswith((b"{", b"[", b'"')) and re.search(rb"[,;\t]", value):
        return "is not JSON; it looks like a line of CSV"
    return None
