"""The command line."""

import logging
import sys
from enum import StrEnum
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer
from rich.console import Console
from rich.progress import Progress

from streameval.app import logs
from streameval.app.api import OFFLINE_DEFAULTS
from streameval.app.config.load import Faults, load_config, parse_monitor, require_topics
from streameval.app.config.yaml_text import parse_yaml
from streameval.app.replay import replay as replay_files
from streameval.app.replay import save_longest_window, why_no_pairs, why_windows_are_empty
from streameval.app.tuning import tune_for_batches
from streameval.core.config import Address, Config, MonitorConfig, monitor_name
from streameval.core.errors import ConfigError, Failure, Rejection, nearest
from streameval.core.timestamps import read_timestamp
from streameval.export.as_json import monitor_json
from streameval.export.prometheus import render
from streameval.export.table import tables
from streameval.tasks import TASKS

log = logging.getLogger(__name__)

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The config, in YAML.")]
MonitorName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which monitor of the config, if it has several.")
]

_LONG_FILES_BYTES = 1 << 20


class OutputFormat(StrEnum):
    table = "table"
    json = "json"
    prometheus = "prometheus"


def _print_version(asked: bool) -> None:
    if asked:
        print(f"streameval {version('streameval')}")
        raise typer.Exit


@app.callback()
def _streameval(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """Live model quality from Kafka, as Prometheus gauges."""


@app.command()
def run(
    config: ConfigFile,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Set all stored state aside, and refill from Kafka.")
    ] = False,
    rebuild_monitor: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Likewise for one monitor.")] = None,
    drop_waiting: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Accept that this monitor's shorter wait drops records.")
    ] = None,
) -> None:
    """Read predictions and labels from Kafka, and serve their metrics."""
    from streameval.app import daemon

    logs.log_to_stderr(with_times=True)
    faults: Faults = {}
    loaded = _load(config, faults)
    rebuilt, dropping = ([monitor_name(name) for name in names or ()] for names in (rebuild_monitor, drop_waiting))
    daemon.run(loaded, daemon.stop_on_signals(), rebuild, rebuilt, dropping, faults)


@app.command()
def replay(
    predictions: Annotated[
        list[Path], typer.Option(metavar="FILE", help="JSON Lines, JSON, CSV, TSV or Parquet; may be .gz. Repeatable.")
    ],
    labels: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Leave out if the one file holds both.")
    ] = None,
    config: Annotated[Path | None, typer.Option("--config", "-c", metavar="FILE", help="The config, in YAML.")] = None,
    monitor: MonitorName = None,
    task: Annotated[
        str | None, typer.Option("--task", metavar="TASK", help=f"In place of a config: {', '.join(TASKS)}.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="A monitor key, with --task. A list is [a, b]."),
    ] = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="Read records up to this time, and report as of then.")
    ] = None,
    output: Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")] = OutputFormat.table,
    reference: Annotated[
        Path | None,
        typer.Option("--save-reference", metavar="FILE", help="Also save the longest window as a baseline."),
    ] = None,
) -> None:
    """Evaluate files with the daemon's engine."""
    logs.log_to_stderr(with_times=False)
    if (config is None) == (task is None):
        raise ConfigError("give either -c FILE or --task TASK")
    if (config and keys) or (task and monitor):
        raise ConfigError("--set goes with --task, and --monitor with -c")
    chosen = _choose(_load(config), monitor) if config else parse_monitor(_with_keys(task, keys or []))
    if reference and chosen.reference and reference.resolve() == Path(chosen.reference).resolve():
        chosen.reference = None  # it is about to be written, and may not exist yet
    try:
        as_of = read_timestamp(at) if at and at.strip() else None
    except Rejection:
        raise ConfigError(
            f"--at: {at!r} is neither ISO 8601, as in 2026-03-01T10:00:00Z, nor an epoch number"
        ) from None
    errors = Console(stderr=True)
    with Progress(console=errors, transient=True, disable=not errors.is_terminal, redirect_stdout=False) as progress:
        bar = progress.add_task("reading", visible=False)
        engine = replay_files(
            chosen,
            {"predictions": predictions, "labels": labels or predictions},
            as_of,
            lambda done, total: progress.update(bar, completed=done, total=total, visible=total > _LONG_FILES_BYTES),
        )
    snapshot = engine.report(has_read_all=True)
    if output is OutputFormat.table:
        _console().print(*tables(snapshot))
    elif output is OutputFormat.json:
        sys.stdout.buffer.write(msgspec.json.encode(monitor_json(snapshot, with_details=True)) + b"\n")
    else:
        sys.stdout.buffer.write(render(snapshot.samples()))
    for notice in snapshot.notices:
        log.warning("%s", notice.text)
    if reason := why_no_pairs(snapshot):
        raise Failure(f"no pair was formed: {reason}")
    if reason := why_windows_are_empty(snapshot):
        log.warning("%s", reason)
    if reference:
        save_longest_window(reference, engine)


@app.command()
def demo(
    kafka: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Send the traffic through this broker.")
    ] = None,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to serve.")] = "127.0.0.1:10473",
    traffic_only: Annotated[
        bool, typer.Option("--traffic-only", help="With --kafka: send, and leave the reading to `run`.")
    ] = False,
) -> None:
    """Watch simulated models, one of which loses precision after a minute."""
    from streameval.app.daemon import stop_on_signals
    from streameval.app.demo.run import run_demo

    logs.log_to_stderr(with_times=True)
    if traffic_only and not kafka:
        raise ConfigError("--traffic-only needs --kafka")
    try:
        Address.parse(listen)
    except ValueError as error:
        raise ConfigError(f"--listen: {error}") from None
    run_demo(listen, kafka, traffic_only, stop_on_signals())


@app.command()
def check(
    config: ConfigFile,
    offline: Annotated[bool, typer.Option("--offline", help="Check only the config, and connect to nothing.")] = False,
) -> None:
    """Validate the config, sample the topics, and show whether the daemon would work."""
    from streameval.app.check.run import run_check

    logs.log_to_stderr(with_times=False)
    run_check(_load(config), offline, _console())


@app.command()
def flink_sql(config: ConfigFile, monitor: MonitorName = None) -> None:
    """Print the Flink SQL job that joins and counts for a monitor with a `counts_topic`."""
    from streameval.flink.job import job_sql

    loaded = _load(config)
    require_topics(loaded)
    sys.stdout.write(job_sql(loaded, _choose(loaded, monitor)))


def _console() -> Console:
    return Console(highlight=False, width=None if sys.stdout.isatty() else 160)


def _load(path: Path, faults: Faults | None = None) -> Config:
    config = load_config(path, faults)
    logs.keep_secret(config)
    return config


def _choose(config: Config, name: str | None) -> MonitorConfig:
    by_name, name = {monitor.name: monitor for monitor in config.monitors}, name and monitor_name(name)
    if name is None and len(by_name) > 1:
        raise ConfigError(f"the config has several monitors; choose one of {', '.join(by_name)} with --monitor")
    if name is not None and name not in by_name:
        raise ConfigError(f"--monitor: there is no `{name}`; {nearest(name, by_name)}")
    return by_name[name] if name else config.monitors[0]


def _with_keys(task: str | None, assignments: list[str]) -> dict[str, Any]:
    monitor: dict[str, Any] = OFFLINE_DEFAULTS | {"task": task}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key and equals):
            raise ConfigError(f"--set {assignment}: write KEY=VALUE, as in threshold=0.7 or labels.fields.label=y")
        *sections, last = key.split(".", 2)  # a path in `where` may hold dots of its own
        target = monitor
        for section in sections:
            target = target.setdefault(section, {})
            if not isinstance(target, dict):
                raise ConfigError(f"--set {key}: `{section}` has no keys of its own")
        target[last] = parse_yaml(value, f"--set {key}") if value.lstrip().startswith(("[", "{")) else value
    return monitor


def main() -> None:
    tune_for_batches()
    try:
        app(prog_name="streameval")
    except Failure as failure:
        print(f"streameval: {logs.redacted(str(failure))}", file=sys.stderr)
        sys.exit(failure.exit_code)
