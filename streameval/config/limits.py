"""Whether a monitor's task exports what its floors and ceilings name."""

from streameval.core.alerts_config import AlertsConfig, Limit
from streameval.core.config import MonitorConfig
from streameval.core.errors import ConfigError, Rejection, nearest
from streameval.core.metrics import DECLARED
from streameval.tasks import AnyTask


def check_limits(config: MonitorConfig, task: AnyTask, place: str) -> None:
    sections = {"alerts": config.alerts} | {f"models.{name}.alerts": config.alerts_of(name) for name in config.models}
    for key, alerts in sections.items():
        for limit in alerts.limits:
            if problem := _of_metric(limit, task) or _of_class(limit, task) or _of_sides(limit, alerts):
                raise ConfigError(f"{place}.{key}.{limit.side}s: `{limit.metric}` {problem}".lstrip("."))


def _of_metric(limit: Limit, task: AnyTask) -> str | None:
    own, other = (task.floors, task.ceilings) if limit.is_floor else (task.ceilings, task.floors)
    if limit.metric in own:
        need = task.unexported().get(limit.metric)
        return need and f"is not exported by this monitor; it needs {need}"
    if limit.metric in other:
        better, key = ("lower", "ceilings") if limit.is_floor else ("higher", "floors")
        return f"is better when it is {better}; put it under `{key}`"
    return f"is unknown here; {nearest(limit.metric, own or other)}"


def _of_class(limit: Limit, task: AnyTask) -> str | None:
    has_classes, listed = "class" in DECLARED[limit.metric].labels, task.classes.names[1:]
    if limit.class_name is None:
        return f"needs a class, as in {limit.metric}: {{CLASS: {limit.value:g}}}" if has_classes else None
    if not has_classes:
        return f"has no figure for one class, such as `{limit.class_name}`; give it one number"
    try:
        name = task.class_named(limit.class_name)
    except Rejection as rejection:
        return f"names a class that {rejection.cause}"
    if listed and name not in listed:
        return f"names the class `{name}`, which is not among `classes`; {nearest(name, listed)}"
    return None


def _of_sides(limit: Limit, alerts: AlertsConfig) -> str | None:
    ceiling = alerts.ceilings.get(limit.metric)
    if limit.is_floor and isinstance(ceiling, float) and ceiling < limit.value:
        return f"has its floor of {limit.value:g} above its ceiling of {ceiling:g}"
    return None
