"""Whole records from the start of some files, or from the end of some topics."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from streameval.config.monitor import parse_monitor
from streameval.core.config import Config, MonitorConfig, Source, Stream
from streameval.core.errors import Failure, Rejection, Unavailable, rejected_subject
from streameval.core.messages import Documents, Messages, Undecoded
from streameval.core.times import DAY, HOUR, Micros, wall_clock
from streameval.decode.binary_formats import binary_reader
from streameval.decode.decoder import Decoder
from streameval.decode.envelopes import likely_envelope
from streameval.offline.inputs import open_files, paths_of
from streameval.sources.files.annotations.folder import AnnotationFolder
from streameval.sources.files.cells import Ambiguous, CellReader
from streameval.sources.files.json_lines import json_or_rejection
from streameval.sources.files.record_file import RecordFile
from streameval.sources.kafka.connector import connector
from streameval.sources.kafka.fetch import Fetch, as_messages
from streameval.sources.kafka.sample import sample_topics
from streameval.tasks import make_task

_FILE_RECORDS = 50_000
_FILE_BATCHES = 12
_TOPIC_RECORDS = 10_000
_LOOKS_BACK = (HOUR, DAY, 7 * DAY)


@dataclass
class Sample:
    name: str
    rows: list[dict[str, Any]] = field(default_factory=list)
    is_whole: bool = False
    topics: list[str] = field(default_factory=list)
    format: str = "json"
    folder_format: str | None = None
    """Of a folder with a file for each image, which has no rows."""
    keys: list[str | None] = field(default_factory=list)
    arrivals: list[Micros] = field(default_factory=list)
    """Kafka's key and time for each row. Files have none."""


@dataclass
class Samples:
    predictions: Sample
    labels: Sample | None
    first_rejection: Callable[[MonitorConfig, Stream], str | None]
    """Tries a monitor on the records as they really come."""


def sample_files(predictions: list[str], labels: list[str], encoding: str) -> Samples:
    made, given = list(map(Path, predictions)), list(map(Path, labels))

    def first_rejection(monitor: MonitorConfig, stream: Stream) -> str | None:
        if any(path.is_fifo() or path.is_char_device() for path in made + given):  # sampling has used it up
            return None
        try:
            with _opened(monitor, paths_of(monitor, made, given, encoding), stream, encoding) as files:
                batch = next((batch for file in files for batch in file.batches()), None)
                return None if batch is None else _rejection_in(batch, _decoder(monitor, *monitor.sources(stream)))
        except Failure as failure:
            return str(failure)

    return Samples(_file_sample(made, encoding), _file_sample(given, encoding) if given else None, first_rejection)


def sample_kafka(config: Config, predictions: list[str], labels: list[str]) -> Samples:
    connect = connector(config.kafka, with_envelopes=True)

    def fetch(topics: list[str], since: Micros | None = None) -> list[Fetch]:
        _whole_records(topic=topics)  # refuses what is no topic's name
        try:
            found = sample_topics(connect, topics, _TOPIC_RECORDS, since)
        except Unavailable as error:
            raise Failure(f"cannot read the topics at {config.kafka.servers}: {error}") from None
        if found.missing_topics:
            raise Failure(f"the topic {found.missing_topics[0]} does not exist")
        if not found.batches and since is None:
            raise Failure(f"there are no records in {', '.join(topics)} yet; init needs some to look at")
        return found.batches

    made, given = fetch(predictions), fetch(labels) if labels else []
    label_sample = _topic_sample(config, labels, given) if given else None
    earliest = min((at for at in label_sample.arrivals if at == at), default=None) if label_sample else None
    if earliest and any(one.offsets[0] for one in made):  # recent labels may be for old predictions
        starts = [earliest - delay for delay in _LOOKS_BACK]
        made += [one for start in starts for one in fetch(predictions, start)]

    def first_rejection(monitor: MonitorConfig, stream: Stream) -> str | None:
        messages = as_messages(given if stream == "labels" and given else made)
        return _rejection_in(messages, _decoder(monitor, *monitor.sources(stream), config=config))

    return Samples(_topic_sample(config, predictions, made), label_sample, first_rejection)


def _whole_records(**source: Any) -> MonitorConfig:
    return parse_monitor({"name": "sample", "task": "rating", "predictions": source})


def _decoder(monitor: MonitorConfig, source: Source, *, config: Config | None = None) -> Decoder:
    reader = binary_reader(config.schema_registry, source.keys) if config else None
    return Decoder(monitor, make_task(monitor), source, reader)


def _rejection_in(records: Undecoded, decoder: Decoder) -> str | None:
    usable, _, rejected = decoder.decode(decoder.extractor.extract(records), wall_clock())
    if not rejected:
        return None
    at, first = rejected[0]
    subject = rejected_subject(first.field)
    return f"{len(rejected):,} of {len(rejected) + len(usable or ()):,}; at {records.locate(at)}, {subject} {first}"


@contextmanager
def _opened(
    monitor: MonitorConfig, paths: dict[Stream, list[Path]], stream: Stream, encoding: str
) -> Iterator[list[RecordFile]]:
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streameval-")))
        yield open_files(monitor, paths, scratch, cleanup, encoding, _FILE_RECORDS)[stream]


def _file_sample(paths: list[Path], encoding: str) -> Sample:
    sample, full_batches = Sample(paths[0].name), 0
    if folder := AnnotationFolder.among(paths, encoding):
        return Sample(sample.name if paths[0].is_dir() else "", folder_format=folder.format)
    with _opened(_whole_records(jq="."), {"predictions": paths, "labels": []}, "predictions", encoding) as files:
        for file in files:
            for number, batch in enumerate(file.batches()):
                sample.rows += _rows_of(batch)
                full_batches += number > 0
                if len(sample.rows) > _FILE_RECORDS or full_batches > _FILE_BATCHES:
                    return sample
    if not sample.rows:
        raise Failure(f"{paths[0]} has no records; init needs some to look at")
    sample.is_whole = True
    return sample


def _rows_of(batch: Undecoded) -> list[dict[str, Any]]:
    if isinstance(batch, Messages):
        return [row for row in map(json_or_rejection, batch.values.to_pylist()) if isinstance(row, dict)]
    rows = batch.values if isinstance(batch, Documents) else batch.columns.to_pylist()
    meant = partial(_cell_as_meant, CellReader(",", None))
    return [{key: meant(key, cell) for key, cell in row.items()} for row in rows if isinstance(row, dict)]


def _cell_as_meant(cells: CellReader, column: str, cell: Any) -> Any:
    """Whole rows leave a list, `0,5` and `NULL` as text. An id keeps its leading zeros."""
    if isinstance(cell, str) and not cell.isdigit():
        with suppress(Ambiguous):
            return cells.read(cell, "feature", column)
    return cell


def _topic_sample(config: Config, topics: list[str], fetches: list[Fetch]) -> Sample:
    messages = as_messages(fetches)
    sample = Sample(topics[0], topics=topics, format=_format_of(config, topics, messages))
    monitor = _whole_records(topic=topics, format=sample.format, jq=".")
    extractor, cause = _decoder(monitor, *monitor.sources("predictions"), config=config).extractor, "is empty"
    places = [(one.partition, offset) for one in fetches for offset in one.offsets.tolist()]
    arrivals = [arrival for one in fetches for arrival in one.arrivals.tolist()]
    for at in {place: at for at, place in enumerate(places)}.values():
        try:
            rows = extractor.before_jq(messages, at)
        except Rejection as rejection:
            rows, cause = [], rejection.cause
        key = messages.keys[at].as_py() if messages.keys is not None else None
        for row in (row for row in rows if isinstance(row, dict)):
            sample.rows.append(row)
            sample.keys.append(key and key.decode(errors="replace"))
            sample.arrivals.append(arrivals[at])
    if not sample.rows:
        raise Failure(
            f"no record of {topics[0]} can be read as {sample.format}: one {cause}. "
            "For Avro or Protobuf, give -c FILE with a `schema_registry` section"
        )
    return sample


def _format_of(config: Config, topics: list[str], messages: Messages) -> str:
    at = next((at for at, value in enumerate(messages.values) if value.is_valid), 0)
    value, headers = messages.values[at].as_py() or b"", messages.headers[at] if messages.headers else {}
    if config.schema_registry and (value.startswith(b"\0") or "__value_schema_id" in headers):
        avro = _whole_records(topic=topics, format="avro", jq=".")
        try:
            _decoder(avro, *avro.sources("predictions"), config=config).extractor.before_jq(messages, at)
        except Rejection:
            return "protobuf"
        return "avro"
    return likely_envelope(json_or_rejection(value), headers) or "json"
