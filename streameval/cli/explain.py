"""`streameval explain`."""

import logging
import sys
from enum import StrEnum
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
from streameval.sources.files.content import DEFAULT_ENCODING

log = logging.getLogger(__name__)


class OutputFormat(StrEnum):
    table = "table"
    json = "json"


def explain(
    predictions: PredictionsOrLedger = None,
    labels: LabelFiles = None,
    encoding: Encoding = DEFAULT_ENCODING,
    config: OptionalConfigFile = None,
    monitor: MonitorName = None,
    task: TaskName = None,
    keys: Keys = None,
    since: Annotated[
        str | None,
        typer.Option(
            "--from", metavar="TIME", help="Where the period starts. Without it, segments are held against the rest."
        ),
    ] = None,
    at: AsOf = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="CONDITION", help="Look only at these pairs, as in model=v3.")
    ] = None,
    output: Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")] = OutputFormat.table,
) -> None:
    """Find the segments, such as tablets in Brazil, that got worse in a period."""
    from streameval.export.segments import segments_table
    from streameval.ledger.period import Period
    from streameval.offline.explain import explain_files, explain_ledger
    from streameval.offline.inputs import paths_of

    logs.log_to_stderr(with_times=False)
    asked = monitor_asked(config, monitor, task, keys, OFFLINE_DEFAULTS, has_files=bool(predictions))
    period = Period.typed(since, at, where or (), ("--from", "--at", "--where"))
    if predictions:
        with asked.cluster(has_files=True) as cluster, progress_bar() as show:
            paths = paths_of(asked.config, predictions, labels, encoding)
            found = explain_files(asked.config, paths, period, show, encoding, cluster)
    else:
        found = explain_ledger(asked.past(labels), period)
    if not found.pairs:
        raise Failure("; ".join(found.warnings))
    for text in found.warnings:
        log.warning("%s", text)
    if output is OutputFormat.json:
        sys.stdout.buffer.write(msgspec.json.encode(found.as_json()) + b"\n")
    else:
        console().print(segments_table(found))
