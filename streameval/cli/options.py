"""The options that several commands share, and what they amount to."""

import copy
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand

from streameval.config.load import Loaded, load_files
from streameval.config.monitor import parse_monitor
from streameval.config.yaml_text import parse_yaml
from streameval.core import logs
from streameval.core.config import Config, MonitorConfig, StreamConfig, monitor_name
from streameval.core.errors import ConfigError, nearest
from streameval.core.times import Micros, wall_clock
from streameval.core.timestamps import typed_time
from streameval.tasks import TASKS

if TYPE_CHECKING:
    from streameval.offline.on_cluster import Cluster
    from streameval.offline.past import Past

_CONFIG = typer.Option("--config", "-c", metavar="FILE", help="The config, in YAML.")
ConfigFile = Annotated[Path, _CONFIG]
OptionalConfigFile = Annotated[Path | None, _CONFIG]
MonitorName = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which monitor of the config, if it has several.")
]
PredictionFiles = Annotated[
    list[Path],
    typer.Option(metavar="PATH...", help="Files or folders of JSON Lines, JSON, CSV, TSV or Parquet; may be .gz."),
]
PredictionsOrLedger = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="PATH...",
        help="Files or folders of JSON Lines, JSON, CSV, TSV or Parquet. Leave out to read the ledger.",
    ),
]
LabelFiles = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH...", help="Leave out if the predictions' files hold both. NAME=PATH is for one source."),
]
Encoding = Annotated[str, typer.Option(metavar="NAME", help="Of CSV and JSON files, as in cp1252 or utf-16.")]
TaskName = Annotated[
    str | None, typer.Option("--task", metavar="TASK", help=f"In place of a config: {', '.join(TASKS)}.")
]
Keys = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A monitor key, over that of any config. A list is [a, b]."),
]
AsOf = Annotated[str | None, typer.Option(metavar="TIME", help="Read records up to this time, and report as of then.")]


class TakesPaths(TyperCommand):
    """Reads `--labels a b`, as a shell makes of a pattern, as `--labels a --labels b`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        flag = ""
        for argument in args:
            if argument.startswith("-"):
                flag = argument.partition("=")[0]
            elif flag in ("--predictions", "--labels") and spread[-1] != flag:
                spread.append(flag)
            spread.append(argument)
        return super().parse_args(ctx, spread)


class Asked(NamedTuple):
    """The monitor that a command line means."""

    config: MonitorConfig
    written: MonitorConfig
    """Without the keys of `--set`."""
    whole: Config | None
    """None without `-c`."""

    def past(self, labels: list[Path] | None) -> "Past":
        """For a command line without `--predictions`."""
        from streameval.offline.past import Past

        if labels or self.whole is None:
            raise ConfigError("give --predictions, or else only -c FILE to read the monitor's ledger")
        return Past(self.whole, self.config, self.written)

    def cluster(self, has_files: bool) -> "AbstractContextManager[Cluster | None]":
        """A ledger is read by this process, whatever the shards."""
        if not has_files or self.config.shards == 1:
            return nullcontext()
        from streameval.offline.on_cluster import cluster_for

        return cluster_for(self.whole or Config(monitors=[self.config]), self.config)


def monitor_asked(
    config: Path | None,
    monitor: str | None,
    task: str | None,
    keys: list[str] | None,
    defaults: dict[str, Any],
    has_files: bool,
) -> Asked:
    if (config is None) == (task is None):
        raise ConfigError("give either -c FILE or --task TASK")
    if config is None:
        if monitor:
            raise ConfigError("--monitor goes with -c")
        given = parse_monitor(_with_keys(defaults | {"task": task}, keys or []))
        return Asked(given, given, None)
    loaded = load(config)
    written = choose(loaded.config, monitor)
    edited = parse_monitor(_with_keys(copy.deepcopy(loaded.written[written.name]), keys)) if keys else written
    for one in () if has_files else (written, edited):
        if one.labels == StreamConfig() and one.default_label is None and one.topics:
            one.labels = []  # as the daemon reads it
    return Asked(edited, written, loaded.config)


def as_of(at: str | None) -> Micros | None:
    return typed_time(at, "--at", wall_clock()) if at and at.strip() else None


def load(path: Path, for_kafka: bool = False) -> Loaded:
    loaded = load_files(path, for_kafka)
    logs.keep_secret(loaded.config)
    loaded.valid()
    return loaded


def choose(config: Config, name: str | None) -> MonitorConfig:
    by_name, name = {monitor.name: monitor for monitor in config.monitors}, name and monitor_name(name)
    if name is None and len(by_name) > 1:
        raise ConfigError(f"the config has several monitors; choose one of {', '.join(by_name)} with --monitor")
    if name is not None and name not in by_name:
        raise ConfigError(f"--monitor: there is no `{name}`; {nearest(name, by_name)}")
    return by_name[name] if name else config.monitors[0]


def _with_keys(monitor: dict[str, Any], assignments: list[str]) -> dict[str, Any]:
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not (key and equals):
            raise ConfigError(f"--set {assignment}: write KEY=VALUE, as in threshold=0.7 or labels.fields.label=y")
        *sections, last = key.split(".", 2)  # a path in `where` may hold dots of its own
        target = monitor
        for section in sections:
            target[section] = {} if target.get(section) is None else target[section]
            target = target[section]
            if not isinstance(target, dict):
                raise ConfigError(f"--set {key}: `{section}` has no keys of its own")
        target[last] = parse_yaml(value, f"--set {key}") if value.lstrip().startswith(("[", "{")) else value
    return monitor
