"""From what was put together to files that are read like any other."""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Rejection
from streameval.core.times import exact_time
from streameval.core.timestamps import TimeReader
from streameval.offline.assembling.assembly import Assembly, Listed
from streameval.offline.assembling.rows import rows_of
from streameval.sources.files.converted import ConvertedFile
from streameval.sources.files.record_file import RecordFile


def add_empty_images(config: MonitorConfig, assemblies: list[Assembly], files: dict[Stream, list[RecordFile]]) -> None:
    """An image with nothing in it has no row, and often no file. One of several sources may leave out any image."""
    listed = [(one.plan.stream, one.listed()) for one in assemblies]
    for assembly in (one for one in assemblies if len(config.sources(one.plan.stream)) == 1):
        other: Stream = "labels" if assembly.plan.stream == "predictions" else "predictions"
        of_others = {image: time for stream, own in listed if stream == other for image, time in own.items()}
        assembly.add_empty_images(of_others | _listed_in(config, files[other]))


def saved(config: MonitorConfig, assemblies: list[Assembly], scratch: Path) -> Iterator[RecordFile]:
    for number, one in enumerate(assemblies):
        records = [*one.rejected, *one.records.values()]
        yield ConvertedFile(
            one.origin, one.plan, scratch / f"assembled-{number}.jsonl", config.max_record_bytes, records
        )


def _listed_in(config: MonitorConfig, files: list[RecordFile]) -> Listed:
    listed: Listed = {}
    for file in (file for file in files if file.copy.is_file()):
        paths = [path.text for path in file.plan.paths.get("timestamp", ())]
        rows = (row for row in rows_of(config, file, paths) if not (row.rejection or row.unmet))
        times = [(row.id, row.values[paths[0]] if paths else None) for row in rows]
        read_time = TimeReader(file.plan.timestamp_format)
        read_time.settle(given for _, given in times)
        for image, given in times:
            with suppress(Rejection):
                listed[image] = None if math.isnan(time := read_time(given)) else exact_time(time)
    return listed
