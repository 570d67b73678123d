"""`gather: true`: one record of all the rows that share an id and a model, in whichever files they lie."""

import math
from collections import defaultdict
from typing import Any

from streameval.core.config import MonitorConfig
from streameval.core.errors import Failure, Rejection
from streameval.core.plan import Plan
from streameval.core.times import exact_time
from streameval.core.timestamps import TimeReader
from streameval.core.values import is_empty, name, tidy
from streameval.offline.assembling.assembly import Assembly
from streameval.offline.assembling.rows import Row, rows_of
from streameval.sources.files.converted import Record
from streameval.sources.files.record_file import RecordFile
from streameval.tasks.gathering import GATHERINGS


def gathered(config: MonitorConfig, plan: Plan, files: list[RecordFile]) -> Assembly:
    """`plan` is that of the records, and each file has that of the rows. Other fields come from an id's first row."""
    gathering, of_rows = GATHERINGS[config.task, plan.stream], files[0].plan
    assembly, known = Assembly(files[0].path, plan, "row", gathering.omits_empty), set[str]()
    paths = {field: [path.text for path in of_rows.paths.get(field, ())] for field in gathering.fields}
    constants = {field: of_rows.constants[field] for field in gathering.fields if field in of_rows.constants}
    of_items = {path for own in paths.values() for path in own}
    items, times = defaultdict[tuple[str, str], list[Any]](list), defaultdict[tuple[str, str], set[Any]](set)
    for row in (row for file in files for row in rows_of(config, file)):
        if row.unmet:
            if not (files[0].is_shared or of_items.issuperset(row.unmet)):
                assembly.skipped.add(row.id)
            continue
        try:
            key = _key(row, of_rows, config.max_label_length)
        except Rejection as rejection:
            assembly.rejected.append(Record(row.place, rejection))
            continue
        if key not in assembly.records:
            assembly.records[key] = Record(f"{row.place} and the other rows of its id", _common(row, of_rows, plan))
        item = _item(row, paths)
        items[key].append(item and constants | item)
        known.update(items[key][-1])
        if isinstance(time := _value(row, of_rows, "timestamp"), list | dict):
            time = str(time)
        times[key].add(time)
    _require_fields(of_rows, known, files[0], has_rows=bool(items))
    read_time = TimeReader(of_rows.timestamp_format)
    read_time.settle(time for own in times.values() for time in own)
    for key, (place, document) in assembly.records.items():
        assert isinstance(document, dict)
        try:
            document[plan.payload_fields[0]] = gathering.value_of(items.pop(key), known)
            document |= _earliest(times.pop(key), read_time)
        except Rejection as rejection:
            assembly.records[key] = Record(place, rejection)
    return assembly


def _value(row: Row, plan: Plan, field: str) -> Any:
    value = row.values[plan.paths[field][0].text] if field in plan.paths else plan.constants.get(field)
    return None if is_empty(value) else _plain(value)


def _plain(value: Any) -> Any:
    """JSON has no bytes."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _key(row: Row, plan: Plan, limit: int) -> tuple[str, str]:
    if row.rejection:
        raise row.rejection
    model = _value(row, plan, "model")
    return row.id, "" if model is None else tidy(name(model, "model", limit))


def _item(row: Row, paths: dict[str, list[str]]) -> dict[str, Any]:
    item = {}
    for field, own in paths.items():
        values = [None if is_empty(value := row.values[path]) else _plain(value) for path in own]
        if any(value is not None for value in values):
            item[field] = values if values[1:] else values[0]
    return item


def _common(row: Row, of_rows: Plan, plan: Plan) -> dict[str, Any]:
    """Each field is under its own name, and each feature under its whole path."""
    document = {path.text: row.values[path.text] for path in of_rows.features}
    for group in of_rows.feature_groups:
        members = {f"{group.prefix}{key}": value for key, value in row.values[group.text].items()}
        document |= {key: value for key, value in members.items() if key not in of_rows.field_names}
    document |= {field: _value(row, of_rows, field) for field in plan.paths if field in of_rows.paths}
    document.pop("timestamp", None)
    return {key: _plain(value) for key, value in document.items() if not is_empty(value)} | {"id": row.id}


def _earliest(times: set[Any], read_time: TimeReader) -> dict[str, str]:
    known = [time for one in times if not math.isnan(time := read_time(one))]
    return {"timestamp": exact_time(min(known))} if known else {}


def _require_fields(plan: Plan, known: set[str], file: RecordFile, has_rows: bool) -> None:
    """A list without its grades would look like one of relevant items, and rows without items like empty lists."""
    needed = [*plan.payload_fields, *(field for field in plan.configured if field in plan.row_fields)]
    needed += ["grade"] * (file.is_shared and "grade" in plan.row_fields)
    if has_rows and (field := next((one for one in needed if one not in known), None)):
        raise Failure(
            f"{file.path}: no row has the {field} `{plan.spelled(field)}`; "
            f"name its column with the key {plan.source.key}.fields.{field}"
        )
