"""`streameval replay`: the engine over files."""

import logging
import math
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from streameval.core.config import STREAMS, MonitorConfig, Stream
from streameval.core.errors import Failure
from streameval.core.paths import FeaturePath
from streameval.core.snapshot import Snapshot
from streameval.core.times import END, SECOND, Micros, iso
from streameval.engine.driver import drive
from streameval.engine.engine import Engine, Setup
from streameval.engine.intake import Reading
from streameval.export.mistakes import require_writable
from streameval.ledger.conditions import features_in
from streameval.ledger.period import Period
from streameval.offline.inputs import abreast, open_files
from streameval.offline.period import (
    MOST_BYTES_KEPT_EXACTLY,
    Answer,
    notices_of_the_wait,
    period_of,
    require_fields,
    save_mistakes,
)
from streameval.offline.scratch import scratch_store
from streameval.sources.files.content import DEFAULT_ENCODING

if TYPE_CHECKING:
    from streameval.offline.on_cluster import Cluster

log = logging.getLogger(__name__)


def replay_period(
    config: MonitorConfig,
    paths: dict[Stream, list[Path]],
    period: Period,
    on_progress: Callable[[float], None],
    mistakes: Path | None,
    encoding: str,
    cluster: "Cluster | None" = None,
    is_one_period: bool = False,
) -> Answer:
    """A period that is narrowed takes the place of the monitor's windows, as any does with `is_one_period`."""
    is_one_period |= period.is_narrowed
    if not any(FeaturePath(text).is_group for text in config.features):  # whose members only the files can tell
        require_fields(config, period, ())
    at = period.last if period.last < math.inf else None
    engine = replay(config, paths, at, on_progress, mistakes, encoding, is_one_period, cluster)
    whole, period = engine.report(has_read_all=True), period._replace(last=math.inf)  # a row may have no time
    if not is_one_period:
        if mistakes:
            save_mistakes(mistakes, config, engine.ledger.records, period)
        return Answer(engine, whole, engine.ledger.records)
    require_fields(config, period, features_in(engine.ledger.stored.columns))
    summed, own, records = period_of(engine.config, engine.ledger.records, period, mistakes)
    whole = replace(whole, notices=[*notices_of_the_wait(config, period), *whole.notices])
    return Answer(summed, replace(whole, config=own.config, windows=own.windows, examples=own.examples), records)


def replay(
    config: MonitorConfig,
    paths: dict[Stream, list[Path]],
    at: Micros | None = None,
    on_progress: Callable[[float], None] = lambda share: None,
    mistakes: Path | None = None,
    encoding: str = DEFAULT_ENCODING,
    is_for_a_query: bool = False,
    cluster: "Cluster | None" = None,
) -> Engine:
    """An engine that has read the files. No id expires until then, so the order of the rows does not matter."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streameval-")))
        files = open_files(config, paths, folder, cleanup, encoding)
        if mistakes:
            require_writable(mistakes, [file.path for own in files.values() for file in own])
        is_shared = any(file.is_shared for file in files["labels"])
        reading = Reading(up_to=END if at is None else at, shares_records=is_shared)
        setup = Setup(reading=reading, has_ledger=bool(is_for_a_query or mistakes or config.examples))
        inputs = cluster.inputs(files) if cluster else []
        if sum(file.size for file in files["predictions"]) <= MOST_BYTES_KEPT_EXACTLY:
            config = config.exactly(any(file.has_text_ids for file in files["labels"]))

        def counted(only: dict[str, set[str]]) -> Engine:
            given = config.keeping_all(), scratch_store(), setup
            engine = (on_cluster := cluster and cluster.engine(*given)) or Engine(*given)
            engine.state.series.chosen.update(only)
            if on_cluster:
                on_cluster.count_in_no_order(inputs, at)
            else:
                drive(engine, abreast(files, on_progress), partial(_as_of, engine, at), in_time_order=False)
            engine.flush()
            return engine

        engine = counted({})
        if not is_for_a_query and (
            busiest := engine.state.series.busiest(config)
        ):  # only now is it known which they are
            engine = counted(busiest)
        end = _as_of(engine, at)
        engine.advance(end)
        if config.default_label is not None and (waiting := engine.state.counters.waiting["predictions"]):
            log.warning(
                "%s predictions still wait for a label as of %s, and are not counted. If no more labels will come, "
                "end every wait with --at %s",
                f"{waiting:,}",
                iso(end),
                iso(engine.last_arrival("predictions") + config.label_wait.micros + SECOND),
            )
        return engine


def _as_of(engine: Engine, at: Micros | None) -> Micros:
    return engine.last_arrival(*STREAMS) if at is None else at


def require_pairs(snapshot: Snapshot) -> None:
    if reason := _why_no_pairs(snapshot):
        raise Failure(f"no pair was formed: {reason}" if snapshot.config.has_labels else reason)


def _why_no_pairs(snapshot: Snapshot) -> str | None:
    """None if any pair was formed, even one that has since left the windows."""
    figures = {
        (sample.metric.name, sample.labels.get("stream"), sample.labels.get("outcome")): sample.value or 0
        for sample in snapshot.stream_samples
    }
    accepted = {stream: figures["records_total", stream, "accepted"] for stream in STREAMS}
    alone = figures["waiting_records", "predictions", None] + figures["unmatched_total", "predictions", None]
    config = snapshot.config
    # Those that `unlabelled_where` names are neither alone nor paired, so the window of all time has to tell.
    has_all_time = any(window.micros > END for window in config.windows)
    has_none = config.unlabelled_where and config.has_labels and has_all_time and not snapshot.longest_window.pairs
    if accepted["predictions"] > alone and not has_none:
        return None
    for stream in STREAMS if config.default_label is None else STREAMS[:1]:
        if not accepted[stream]:
            cause = next((f"; one rejection: {note}" for note in snapshot.rejections if note.stream == stream), "")
            return f"no usable {stream} were read{cause}"
    if config.default_label is not None:
        return "no prediction's label_wait had ended" + ", but for any in `unlabelled_where`" * bool(
            config.unlabelled_where
        )
    within = "" if config.label_wait.micros > END else f" within label_wait ({config.label_wait})"
    return f"no label has the id of a prediction{within}; check that both files spell their ids alike"


def why_windows_are_empty(snapshot: Snapshot) -> str | None:
    longest = snapshot.longest_window
    if longest.pairs or not snapshot.config.has_labels:
        return None
    return f"no pair lies in the {longest.name} before {iso(snapshot.time)}; give an earlier --at, or a longer window"


def save_longest_window(path: Path, engine: Engine) -> None:
    longest = engine.report().longest_window
    if not longest.pairs and engine.config.has_labels:
        raise Failure(f"{path} was not written, since a baseline without pairs would turn the drop alerts off")
    engine.reporting.save_reference(path, engine.timeline)
    log.info("saved the %s pairs of the window %s to %s", f"{longest.pairs:,}", longest.name, path)
