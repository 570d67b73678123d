"""`streameval replay`."""

import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from streameval.cli.options import (
    AsOf,
    Encoding,
    Keys,
    LabelFiles,
    MonitorName,
    OptionalConfigFile,
    PredictionsOrLedger,
    TaskName,
    monitor_asked,
)
from streameval.cli.terminal import console, progress_bar
from streameval.config.monitor import OFFLINE_DEFAULTS
from streameval.core import logs
from streameval.core.errors import Failure
from streameval.export.as_json import monitor_json
from streameval.sources.files.content import DEFAULT_ENCODING

log = logging.getLogger(__name__)


class OutputFormat(StrEnum):
    table = "table"
    json = "json"
    prometheus = "prometheus"
    html = "html"


def replay(
    predictions: PredictionsOrLedger = None,
    labels: LabelFiles = None,
    encoding: Encoding = DEFAULT_ENCODING,
    config: OptionalConfigFile = None,
    monitor: MonitorName = None,
    task: TaskName = None,
    keys: Keys = None,
    since: Annotated[
        str | None, typer.Option("--from", metavar="TIME", help="Where the period starts: ISO 8601, or a duration ago.")
    ] = None,
    at: AsOf = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="CONDITION", help="On a slice, a feature or model, as in age>65.")
    ] = None,
    output: Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")] = OutputFormat.table,
    reference: Annotated[
        Path | None,
        typer.Option("--save-reference", metavar="FILE", help="Also save the longest window as a baseline."),
    ] = None,
    mistakes: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write every mistake, with its id, to a .csv or .parquet.")
    ] = None,
) -> None:
    """Evaluate a period of the monitor's ledger, or files, with the daemon's engine."""
    from streameval.export.mistakes import require_writable
    from streameval.ledger.period import Period
    from streameval.offline.period import period_of_ledger, why_empty
    from streameval.offline.replay import replay_period, require_pairs, save_longest_window, why_windows_are_empty

    logs.log_to_stderr(with_times=False)
    asked = monitor_asked(config, monitor, task, keys, OFFLINE_DEFAULTS, has_files=bool(predictions))
    chosen, period = asked.config, Period.typed(since, at, where or (), ("--from", "--at", "--where"))
    if reference and chosen.reference and reference.resolve() == Path(chosen.reference).resolve():
        chosen.reference = None  # it is about to be written, and may not exist yet
    is_html = output is OutputFormat.html
    if is_html:
        from streameval.offline import post_mortem
    with asked.cluster(bool(predictions)) as cluster:  # the examples are read from its ledger as they are printed
        if predictions:
            from streameval.offline.inputs import paths_of

            with progress_bar() as show:
                paths = paths_of(chosen, predictions, labels, encoding)
                found = replay_period(chosen, paths, period, show, mistakes, encoding, cluster, is_html)
                if is_html:
                    judged = monitor_asked(config, monitor, task, keys, {"name": "default"}, has_files=True).config
                    page = post_mortem.of_files(found, period, judged, paths, show, encoding, cluster)
        else:
            past = asked.past(labels)
            if mistakes:
                require_writable(mistakes, [past.folder])
            found = period_of_ledger(past, period, mistakes)
            if is_html:
                page = post_mortem.of_ledger(found, period, past)
        snapshot = found.snapshot
        if is_html:
            sys.stdout.buffer.write(page.encode())
        elif output is OutputFormat.table:
            from streameval.export.table import tables

            console().print(*tables(snapshot))
        elif output is OutputFormat.json:
            sys.stdout.buffer.write(msgspec.json.encode(monitor_json(snapshot, with_details=True)) + b"\n")
        else:
            from streameval.export.prometheus import render

            sys.stdout.buffer.write(render(snapshot.samples()))
    for notice in snapshot.notices:
        log.warning("%s", notice.text)
    if predictions:
        require_pairs(snapshot)
    if (period.is_narrowed or not predictions) and (reason := why_empty(snapshot, period)):
        raise Failure(reason)
    if reason := why_windows_are_empty(snapshot):
        log.warning("%s", reason)
    if reference:
        save_longest_window(reference, found.engine)
