"""Finding each field's raw values in a batch of records. It changes nothing, and may wait for a schema registry."""

from typing import Any, TypedDict

import msgspec
import numpy as np
from msgspec import UNSET

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection, Unavailable, as_rejection
from streameval.core.json_text import parse_json
from streameval.core.messages import Documents, Headers, Messages, Rejected, Table, Undecoded
from streameval.core.paths import FieldPath, under_prefix
from streameval.core.plan import Plan
from streameval.core.values import kind_of
from streameval.decode.binary_formats import BinaryReader
from streameval.decode.envelopes import ENVELOPES, connect_payload, likely_envelope
from streameval.decode.extracted import Extracted, Part, Values
from streameval.decode.json_columns import JsonColumns
from streameval.decode.reshaping import Reshaper
from streameval.decode.table_columns import table_part

_NO_HEADERS: Headers = {}


class Extractor:
    """Plain JSON is parsed a batch at a time. Other formats, and the odd records of a batch, go one by one."""

    def __init__(self, config: MonitorConfig, plan: Plan, reader: BinaryReader | None) -> None:
        """Without a reader, Avro and Protobuf are expected as JSON, which is how files hold them."""
        self._config, self._plan, self._reader = config, plan, reader
        self._reshaper = None if (program := plan.source.keys.jq) is None else Reshaper(program, config)
        self._format = plan.source.keys.format
        self._json_columns = JsonColumns(config, plan) if JsonColumns.suits(plan) else None
        wanted = TypedDict("wanted", dict.fromkeys(plan.top_level_names, Any), total=False)  # type: ignore[misc]
        is_ascii = all(map(str.isascii, plan.top_level_names))  # msgspec would miss any other name
        can_skip_keys = plan.is_plain and is_ascii and not plan.feature_groups
        self._decode_json = msgspec.json.Decoder(wanted if can_skip_keys else Any).decode
        self._decode_usual = None
        if can_skip_keys and plan.usual_types:
            usual = TypedDict("usual", dict.fromkeys(plan.top_level_names, Any) | plan.usual_types, total=False)  # type: ignore[misc]
            self._decode_usual = msgspec.json.Decoder(usual).decode

    def extract(self, records: Undecoded) -> Extracted:
        result = Extracted(records)
        if isinstance(records, Table) and self._reshaper:
            self._add_documents(Documents(records.columns.to_pylist(), records.locate), result)
        elif isinstance(records, Table):
            result.parts.append(table_part(records.columns, self._plan))
        elif isinstance(records, Documents):
            self._add_documents(records, result)
        elif len(records):
            is_left = np.ones(len(records), bool)
            for part in self._json_columns.parts(records.values) if self._json_columns else ():
                result.parts.append(part)
                is_left[part.origins] = False
            if is_left.any():
                self._add_each(records, np.flatnonzero(is_left), result)
        return result

    def documents(self, messages: Messages, at: int) -> list[dict[str, Any]]:
        """The whole documents in one message; none if it is to be skipped."""
        return self._documents(messages.values[at].as_py(), _headers(messages, at), msgspec.json.decode)

    def before_jq(self, messages: Messages, at: int) -> list[Any]:
        return self._unwrapped(messages.values[at].as_py(), _headers(messages, at), msgspec.json.decode)

    def likely_format(self, records: Undecoded, at: int) -> str | None:
        """Another `format` that would suit a record in which a field was missing."""
        if isinstance(records, Table) or self._reshaper or self._format not in ("json", "connect"):
            return None
        try:
            if isinstance(records, Documents):
                likely = likely_envelope(records.values[at], _NO_HEADERS)
            else:
                likely = likely_envelope(self.documents(records, at)[0], _headers(records, at))
        except Rejection:  # a fault in a field that is not wanted
            return None
        return likely if likely != self._format else None

    def _add_documents(self, records: Documents, result: Extracted) -> None:
        found, origins = [], []
        for at, document in enumerate(records.values):
            try:
                if isinstance(document, Rejection):
                    raise document
                documents = self._reshaped([document])
            except Rejection as rejection:
                result.rejected.append(Rejected(at, rejection))
                continue
            result.skipped += not documents
            found += documents
            origins += [at] * len(documents)
        for path in self._plan.structures:
            found = [document if path in document else _with_one_mapping(document, path) for document in found]
        self._add_part(found, origins, result)

    def _add_each(self, messages: Messages, rows: Array, result: Extracted) -> None:
        found, origins = [], []
        outside = [path for path in self._plan.distinct_paths if path.source != "value"]
        values = messages.values if len(rows) == len(messages) else messages.values.take(rows)
        is_typed = self._decode_usual and len(messages) > 1  # `check` shows a lone record as it came
        decode_json = self._decode_typed if is_typed else self._decode_json
        for at, value in zip(rows.tolist(), values.to_pylist(), strict=True):
            try:
                documents = self._documents(value, _headers(messages, at), decode_json)
                for path in outside:
                    for document in documents:
                        document[path.text] = self._find_outside(path, messages, at)
            except Unavailable:
                raise
            except Exception as error:
                result.rejected.append(Rejected(at, as_rejection(error)))
                continue
            result.skipped += not documents
            found += documents
            origins += [at] * len(documents)
        self._add_part(found, origins, result)

    def _decode_typed(self, text: bytes) -> Any:
        try:
            return (self._decode_usual or self._decode_json)(text)
        except msgspec.ValidationError:
            return self._decode_json(text)

    def _add_part(self, documents: list[dict[str, Any]], origins: list[int], result: Extracted) -> None:
        def column(path: FieldPath) -> list[Any]:
            if path.is_flat or path.source != "value":
                text = path.text
                return [document.get(text, UNSET) for document in documents]
            return [path.find(document) for document in documents]

        if documents:
            columns: dict[str, Values] = {path.text: column(path) for path in self._plan.distinct_paths}
            columns |= {group.text: list(map(group.members, documents)) for group in self._plan.feature_groups}
            result.parts.append(Part(columns, np.array(origins)))

    def _documents(self, value: bytes | None, headers: Headers, decode_json: Any) -> list[dict[str, Any]]:
        return self._reshaped(self._unwrapped(value, headers, decode_json))

    def _unwrapped(self, value: bytes | None, headers: Headers, decode_json: Any) -> list[Any]:
        if value is None or (self._format == "kserve" and _is_kserve_request(headers)):
            return []
        return ENVELOPES[self._format](self._parse(value, headers.get("__value_schema_id"), decode_json), headers)

    def _reshaped(self, documents: list[Any]) -> list[dict[str, Any]]:
        if self._reshaper:
            documents = [output for document in documents for output in self._reshaper.outputs(document)]
        for document in documents:
            if not isinstance(document, dict):
                should = (
                    "should become an object in `jq`, but becomes" if self._reshaper else "should be an object, but is"
                )
                raise Rejection(f"{should} {kind_of(document)}", reason="malformed")
        return documents

    def _find_outside(self, path: FieldPath, messages: Messages, at: int) -> Any:
        """A value in the key or a header."""
        if path.source == "header":
            return _headers(messages, at).get(path.header, UNSET)
        key = None if messages.keys is None else messages.keys[at].as_py()
        if key is None:
            return UNSET
        schema_header = _headers(messages, at).get("__key_schema_id")
        if self._plan.source.keys.uses_registry and (schema_header or key.startswith((b"\x00", b"\x01"))):
            return path.find(self._parse(key, schema_header, msgspec.json.decode, is_key=True))
        if path.steps or key.startswith((b'"', b"{")):
            return path.find(connect_payload(parse_json(key, self._config.max_nesting)))
        return key

    def _parse(self, value: bytes, schema_header: bytes | None, decode_json: Any, is_key: bool = False) -> Any:
        if len(value) > self._config.max_record_bytes:
            raise Rejection(f"is larger than max_record_bytes ({self._config.max_record_bytes})", reason="too_large")
        if self._reader:
            return self._reader.read(value, schema_header, is_key)
        return parse_json(value, self._config.max_nesting, decode_json)


def _with_one_mapping(row: dict[Any, Any], name: str) -> dict[Any, Any]:
    """Cells such as `scores.cat` and `scores.dog`, as `scores`."""
    parts = {key: one for key, one in under_prefix(row, f"{name}.").items() if one is not None}
    return row | {name: parts} if parts else row


def _headers(messages: Messages, at: int) -> Headers:
    return _NO_HEADERS if messages.headers is None else messages.headers[at]


def _is_kserve_request(headers: Headers) -> bool:
    """A request's body may be huge or not JSON at all, and is no prediction, so it is not opened."""
    return (headers.get("ce_type") or b"").endswith(b".request")
