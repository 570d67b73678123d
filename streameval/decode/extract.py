"""From messages to a column of raw values for each field path."""

from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Protocol

import msgspec
from msgspec import UNSET

from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Rejection
from streameval.core.json_text import parse_json, surely_shallow
from streameval.core.messages import Messages, Rejected
from streameval.core.paths import FieldPath
from streameval.core.plan import Plan
from streameval.core.values import kind_of
from streameval.decode.envelopes import ENVELOPES, connect_payload, likely_envelope

HeaderMap = dict[str, bytes | None]


class AvroReader(Protocol):
    def read(self, value: bytes, schema_header: bytes | None) -> Any:
        """Raises `Rejection` for bad bytes, and `Unavailable` while the registry cannot be asked."""


@dataclass
class Extracted:
    columns: dict[str, list[Any]]
    origins: list[int]
    """For each row, the index of its message."""
    skipped: int = 0
    rejected: list[Rejected] = field(default_factory=list)


class Extractor:
    def __init__(self, config: MonitorConfig, stream: Stream, plan: Plan, avro: AvroReader | None) -> None:
        self._config = config
        self._format = config.stream(stream).format
        self._paths = plan.distinct_paths
        self._avro = avro
        self._is_flat = self._format == "json" and all(path.is_flat for path in self._paths)
        if self._is_flat:
            names = {f"field{at}": path.text for at, path in enumerate(self._paths)}
            record = msgspec.defstruct("Record", [(name, Any, UNSET) for name in names], rename=names, gc=False)
            self._decode_flat = msgspec.json.Decoder(record).decode
            self._getters = {text: attrgetter(name) for name, text in names.items()}

    def extract(self, messages: Messages) -> Extracted:
        if self._is_flat and not messages.parsed:
            return self._extract_flat(messages)
        result = Extracted({path.text: [] for path in self._paths}, [])
        self._extract_each(messages, list(range(len(messages.values))), result)
        return result

    def documents(self, messages: Messages, at: int) -> list[dict[str, Any]]:
        """The documents in one message; none if it is to be skipped."""
        value, headers = messages.values[at], _headers(messages, at)
        if isinstance(value, Rejection):
            raise value
        if messages.parsed:
            documents = [value]
        elif value is None or _is_kserve_request(headers, self._format):
            return []
        else:
            document = self._parse(value, headers.get("__value_schema_id"))
            documents = ENVELOPES[self._format](document, headers)
        for document in documents:
            if not isinstance(document, dict):
                raise Rejection(f"should be an object, but is {kind_of(document)}", reason="malformed")
        return documents

    def likely_format(self, messages: Messages, at: int) -> str | None:
        """Another `format` that would suit a message in which a field was missing."""
        try:
            likely = likely_envelope(self.documents(messages, at)[0], _headers(messages, at))
        except Rejection:  # a fault in a field that the fast path passes over
            return None
        return likely if self._format in ("json", "connect") and likely != self._format else None

    def _within_limits(self, values: list[Any]) -> bool:
        try:
            longest = max(map(len, values), default=0)
        except TypeError:
            return False
        return longest <= self._config.max_record_bytes and surely_shallow(values, self._config.max_nesting)

    def _extract_flat(self, messages: Messages) -> Extracted:
        records: list[Any] = []
        refused = []
        values = messages.values
        if not self._within_limits(values):  # those that are not take the slow path, and their neighbours do not
            values = [value if self._within_limits([value]) else b"" for value in values]
        remaining = map(self._decode_flat, values)
        while True:
            try:
                records.extend(remaining)
                break
            except (msgspec.DecodeError, UnicodeDecodeError):
                refused.append(len(records))
                records.append(None)
        origins = list(range(len(records)))
        if refused:
            origins = [at for at in origins if records[at] is not None]
            records = [records[at] for at in origins]
        result = Extracted({text: list(map(getter, records)) for text, getter in self._getters.items()}, origins)
        if refused:
            self._extract_each(messages, refused, result)
            order = sorted(range(len(result.origins)), key=result.origins.__getitem__)
            result.columns = {text: [column[at] for at in order] for text, column in result.columns.items()}
            result.origins.sort()
        return result

    def _extract_each(self, messages: Messages, indices: list[int], result: Extracted) -> None:
        for at in indices:
            try:
                rows = [
                    [self._find(path, document, messages, at) for path in self._paths]
                    for document in self.documents(messages, at)
                ]
            except Rejection as rejection:
                result.rejected.append(Rejected(at, rejection))
                continue
            result.skipped += not rows
            for row in rows:
                result.origins.append(at)
                for column, value in zip(result.columns.values(), row, strict=True):
                    column.append(value)

    def _find(self, path: FieldPath, document: Any, messages: Messages, at: int) -> Any:
        if path.source == "value" or messages.parsed:
            return path.find(document) if path.source == "value" else document.get(path.text, UNSET)
        if path.source == "header":
            return _headers(messages, at).get(path.header, UNSET)
        key = messages.keys[at] if messages.keys else None
        if key is None:
            return UNSET
        schema_header = _headers(messages, at).get("__key_schema_id")
        if self._format == "avro" and (schema_header or key.startswith((b"\x00", b"\x01"))):
            return path.find(self._parse(key, schema_header))
        if path.steps or key.startswith((b'"', b"{")):
            return path.find(connect_payload(parse_json(key, self._config.max_nesting)))
        return key

    def _parse(self, value: bytes, schema_header: bytes | None) -> Any:
        if len(value) > self._config.max_record_bytes:
            raise Rejection(f"is larger than max_record_bytes ({self._config.max_record_bytes})", reason="too_large")
        if self._format == "avro" and self._avro:
            return self._avro.read(value, schema_header)
        return parse_json(value, self._config.max_nesting)


def _headers(messages: Messages, at: int) -> HeaderMap:
    return dict(messages.headers[at] or ()) if messages.headers else {}


def _is_kserve_request(headers: HeaderMap, format: str) -> bool:
    """A request's body may be huge or not JSON at all, and is no prediction, so it is not opened."""
    return format == "kserve" and (headers.get("ce_type") or b"").endswith(b".request")
