"""One monitor's keys, with the checks that need to know its task."""

import math
from collections.abc import Iterable
from itertools import permutations
from typing import Any

from streameval.config.limits import check_limits
from streameval.config.typed import convert
from streameval.core import metrics
from streameval.core.config import Config, MonitorConfig, Source, StreamConfig
from streameval.core.errors import ConfigError, Rejection, nearest
from streameval.core.paths import FeaturePath, FieldPath
from streameval.core.plan import field_kinds
from streameval.decode.reshaping import Reshaper
from streameval.tasks import TASKS, AnyTask, make_task
from streameval.tasks.gathering import GATHERINGS
from streameval.tasks.proxy import PROXIED

OFFLINE_DEFAULTS = {"name": "default", "windows": ["all"], "label_wait": "all"}
_WITHOUT_FLINK = (
    "Flink is no longer supported. Stop the job, let streameval 0.2.0 read the counts topic to its end, and remove "
    "`counts_topic` and `counts_bits`. The monitor keeps its state; see CHANGELOG.md"
)


def parse_monitor(data: Any, place: str = "") -> MonitorConfig:
    def fail(key: str, problem: str) -> ConfigError:
        return ConfigError(f"{place}.{key}: {problem}".lstrip("."))

    def require_known(key: str, names: Iterable[str], known: Iterable[str]) -> None:
        for name in set(names).difference(known):
            raise fail(key, f"`{name}` is unknown here; {nearest(name, known)}")

    if not isinstance(data, dict):
        raise ConfigError(f"{place}: expected a mapping with `name` and `task`")
    for key in data.keys() & {"counts_topic", "counts_bits"}:
        raise fail(key, _WITHOUT_FLINK)
    if "task" not in data:
        raise fail("task", f"add this key, with one of {', '.join(TASKS)}")
    task_name = str(data["task"]).lower()
    require_known("task", [task_name], TASKS)
    for key in data.keys() - set(TASKS[task_name].config_type.__struct_fields__):
        if others := [name for name, task in TASKS.items() if key in task.config_type.__struct_fields__]:
            raise fail(key, f"unknown key for the task {task_name}; it is for {', '.join(others)}")
    config: MonitorConfig = convert(data | {"task": task_name}, TASKS[task_name].config_type, place)
    if problem := config.proxies and _fault_of_proxies(config):
        raise fail("labels.proxy", problem)
    task = make_task(config)
    for source in config.sources():
        kinds = field_kinds(config, task, source.stream)
        if source.keys.gather:
            if (task_name, source.stream) not in GATHERINGS:
                raise fail(f"{source.key}.gather", "only the tasks detection and ranking have lists to gather")
            lists = (task.label_field, *task.prediction_fields)
            kinds = {name: kind for name, kind in kinds.items() if name not in lists}
            kinds |= GATHERINGS[task_name, source.stream].fields
        require_known(f"{source.key}.fields", source.keys.fields, kinds)
        require_known(f"{source.key}.constants", source.keys.constants, kinds)
        try:
            _check_paths(config, source)
        except ValueError as error:
            raise fail(source.key, str(error)) from None
        try:
            if source.keys.jq is not None:
                Reshaper(source.keys.jq, config)
        except ValueError as error:
            raise fail(f"{source.key}.jq", str(error)) from None
    for model, own in config.models.items():
        if own.threshold is not None and "threshold" not in task.counting:
            raise fail(f"models.{model}.threshold", f"the task {task_name} has no threshold")
    for key in ("features", "categorical"):
        try:
            list(map(FeaturePath, getattr(config, key)))
        except ValueError as error:
            raise fail(key, str(error)) from None
    try:
        list(map(FieldPath, config.unlabelled_where))
    except ValueError as error:
        raise fail("unlabelled_where", str(error)) from None
    for text in config.categorical:
        if not any(FeaturePath(one).covers(text) or FeaturePath(text).covers(one) for one in config.features):
            raise fail("categorical", f"`{text}` is not among `features`")
    window_metrics = [name for name, metric in metrics.DECLARED.items() if metric.is_windowed]
    config.metrics = config.metrics and [name.removeprefix(metrics.PREFIX) for name in config.metrics]
    require_known("metrics", config.metrics or [], window_metrics)
    check_limits(config, task, place)
    for key, label in _labels_in(config, task).items():
        try:
            task.read_label(label)
        except Rejection as rejection:
            raise fail(key, rejection.cause) from None
    return config


def require_topics_of(config: Config, monitor: MonitorConfig, place: str) -> None:
    """What reading from Kafka needs, and `replay` does not."""
    if monitor.default_label is not None and math.isinf(monitor.label_wait.micros):
        raise ConfigError(f"{place}.label_wait: `default_label` needs a wait that ends, such as 24h")
    if monitor.labels == StreamConfig() and monitor.default_label is None:
        monitor.labels = []  # with files they could have come from the command line, but here there are none
    for source in monitor.sources():
        require_whole_records(source, place)
        if not source.keys.topics:
            raise ConfigError(f"{place}.{source.key}.topic: add this key, to name the Kafka topic")
        if source.keys.uses_registry and not config.schema_registry:
            needs = "a top-level `schema_registry: {url: …}`"
            needs += ", or `descriptor_file` and `message`" if source.keys.format == "protobuf" else ""
            raise ConfigError(f"{place}.{source.key}.format: {source.keys.format} needs {needs}")
        for topic in source.keys.topics:
            readers = [one for one in monitor.sources() if topic in one.keys.topics]
            require_proxies_apart(readers, f"{place}: the topic {topic}", "give each a topic of its own")


def require_whole_records(source: Source, place: str = "") -> None:
    if source.keys.gather:
        problem = "only files can be gathered; send each list in one record"
        raise ConfigError(f"{place}.{source.key}.gather: {problem}".lstrip("."))


def require_proxies_apart(readers: list[Source], origin: str, mend: str) -> None:
    """`readers` are all offered the same records. A label that is its own check would prove the proxy perfect."""

    def reading(keys: StreamConfig) -> object:
        return keys.jq, keys.where, keys.constants.get("label"), keys.fields.get("label", "label")

    for proxy, true in permutations(readers, 2):
        is_checked_by_it = proxy.keys.proxy and true.stream == "labels" and not true.keys.proxy
        if is_checked_by_it and reading(proxy.keys) == reading(true.keys):
            raise ConfigError(
                f"{origin} would count both as the proxy `{proxy.name}` and as the true labels `{true.name}`; "
                f"{mend}, or tell them apart with `where` or `fields.label`"
            )


def _fault_of_proxies(config: MonitorConfig) -> str | None:
    if config.task not in PROXIED:
        return f"only the tasks {', '.join(PROXIED)} can have one"
    if len(config.proxies) == len(config.sources("labels")):
        return "it needs a source of true labels beside it, to be corrected by"
    if config.default_label is not None:
        return "it cannot go with `default_label`, which would pass for a true label"
    return "it cannot go with weights; check a random sample, each id as likely as another" * config.has_weights


def _check_paths(config: MonitorConfig, source: Source) -> None:
    stream, _, keys = source
    for name, paths in keys.fields.items():
        if isinstance(paths, list) and name == "bbox" and keys.gather:
            if len(paths) != 4:
                raise ValueError("fields.bbox takes one path, or four in the order of `box_format`")
        elif isinstance(paths, list) and (name != "id" or not paths):
            raise ValueError(f"fields.{name} takes one path; only `id` may be a list of paths")
    listed = [path for paths in keys.fields.values() for path in ([paths] if isinstance(paths, str) else paths)]
    for path in [*listed, *keys.where, *(config.slices if stream == "predictions" else [])]:
        FieldPath(path)


def _labels_in(config: MonitorConfig, task: AnyTask) -> dict[str, Any]:
    labels = {f"{one.key}.constants": one.keys.constants.get(task.label_field) for one in config.sources("labels")}
    labels["default_label"] = config.default_label
    return {key: label for key, label in labels.items() if label is not None}
