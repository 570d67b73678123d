"""`streameval replay`: the engine over files."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from streameval.core.config import STREAMS, MonitorConfig, Stream
from streameval.core.errors import ConfigError, Failure
from streameval.core.messages import Decoded
from streameval.core.snapshot import Snapshot
from streameval.core.times import END, NEVER, Micros, iso, wall_clock
from streameval.engine.engine import Engine
from streameval.sources.files import coco
from streameval.sources.files.record_file import RecordFile
from streameval.store.rocks import RocksStore, block_cache

log = logging.getLogger(__name__)

_CACHE_BYTES = 640 << 20
_BLOCK_CACHE_BYTES = 64 << 20


def replay(
    config: MonitorConfig,
    paths: dict[Stream, Path],
    at: Micros | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Engine:
    """No id expires until every row has been read, so the order of the rows does not matter."""
    with ExitStack() as cleanup:
        folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streameval-"))
        store = RocksStore(Path(folder, "state"), block_cache(_BLOCK_CACHE_BYTES))
        cleanup.callback(store.close)
        engine = Engine(config, store, _CACHE_BYTES)
        is_shared = paths["predictions"] == paths["labels"]
        files = {}
        for stream in STREAMS:
            files[stream] = RecordFile(paths[stream], engine.decoders[stream].plan, is_shared)
            cleanup.callback(files[stream].close)
        _convert_coco(files, engine)
        latest = _read(engine, files, at, is_shared, on_progress)
        if at is None:
            at = max(latest.values())
            if config.default_label is not None and config.label_wait.micros < END:
                at = max(at, latest["predictions"] + config.label_wait.micros)
        engine.advance(at)
        return engine


def _read(
    engine: Engine,
    files: dict[Stream, RecordFile],
    at: Micros | None,
    is_shared: bool,
    progress: Callable[[int, int], None],
) -> dict[Stream, Micros]:
    """The files are read abreast, so that a label usually finds its prediction still in the cache."""
    batches = {stream: file.batches() for stream, file in files.items()}
    latest = dict.fromkeys(STREAMS, NEVER)
    while batches:
        stream = min(
            batches, key=lambda one: files[one].bytes_read / max(files[one].size, 1) + 0.02 * (one == "labels")
        )
        messages = next(batches[stream], None)
        if messages is None:
            del batches[stream]
            continue
        decoded = engine.decoders[stream].decode(messages, wall_clock())
        if is_shared:
            _skip_other_stream(decoded, engine, stream)
        timed = decoded.times < END
        if at is not None:
            decoded.keep(~timed | (decoded.times <= at))
        latest[stream] = float(np.max(decoded.times, where=decoded.times < END, initial=latest[stream]))
        engine.panes.advance(max(latest.values()) if at is None else at)
        engine.ingest(stream, messages, decoded, wall_clock())
        engine.spill_if_full()
        progress(sum(file.bytes_read for file in files.values()), sum(file.size for file in files.values()))
    return latest


def _skip_other_stream(decoded: Decoded, engine: Engine, stream: Stream) -> None:
    """In a file of both streams, a row without this stream's fields belongs to the other."""
    plan = engine.decoders[stream].plan
    own = {plan.spelled(field) for field in plan.payload_fields}
    faults = [
        one for one in decoded.rejected if not (one.rejection.reason == "missing_field" and one.rejection.field in own)
    ]
    decoded.skipped += len(decoded.rejected) - len(faults)
    decoded.rejected = faults


def _convert_coco(files: dict[Stream, RecordFile], engine: Engine) -> None:
    predictions, labels = files["predictions"], files["labels"]
    if coco.is_annotations(labels.document):
        if engine.task.meaning().get("box_format") != "xywh":
            raise ConfigError(
                f"{labels.path} is in COCO's format, which needs the task detection and `box_format: xywh`"
            )
        detections, labels.document = coco.as_records(predictions.document, labels.document)
        predictions.document = predictions.document if detections is None else detections
    elif predictions.document and coco.is_results(predictions.document) and "bbox" in predictions.document[0]:
        raise Failure(
            f"{predictions.path} holds COCO results, so --labels must be the annotation file that lists the images"
        )


def why_no_pairs(snapshot: Snapshot) -> str | None:
    """None if any pair was formed, even one that has since left the windows."""
    figures = {
        (sample.metric.name, sample.labels.get("stream"), sample.labels.get("outcome")): sample.value or 0
        for sample in snapshot.stream_samples
    }
    accepted = {stream: figures["records_total", stream, "accepted"] for stream in STREAMS}
    alone = figures["waiting_records", "predictions", None] + figures["unmatched_total", "predictions", None]
    if accepted["predictions"] > alone:
        return None
    config = snapshot.config
    for stream in STREAMS if config.default_label is None else STREAMS[:1]:
        if not accepted[stream]:
            cause = next((f"; one rejection: {note}" for note in snapshot.rejections if note.stream == stream), "")
            return f"no usable {stream} were read{cause}"
    if config.default_label is not None:
        return "no prediction's label_wait had ended"
    within = "" if config.label_wait.micros > END else f" within label_wait ({config.label_wait})"
    return f"no label has the id of a prediction{within}; check that both files spell their ids alike"


def why_windows_are_empty(snapshot: Snapshot) -> str | None:
    longest = snapshot.longest_window
    if longest.pairs:
        return None
    return f"no pair lies in the {longest.name} before {iso(snapshot.time)}; give an earlier --at, or a longer window"


def save_longest_window(path: Path, engine: Engine) -> None:
    longest = engine.report().longest_window
    if not longest.pairs:
        raise Failure(f"{path} was not written, since a baseline without pairs would turn the drop alerts off")
    engine.save_reference(path)
    log.info("saved the %s pairs of the window %s to %s", f"{longest.pairs:,}", longest.name, path)
