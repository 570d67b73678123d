"""Whether a monitor's task exports what its floors and ceilings name."""

from collections.abc import Sequence

from streameval.core.alerts_config import AlertsConfig, Limit, LimitsByMetric, ModelAlerts
from streameval.core.config import MonitorConfig
from streameval.core.errors import ConfigError, Rejection, nearest
from streameval.core.limitable import Limitable
from streameval.core.metrics import DECLARED, QUANTILE_COVERAGE
from streameval.tasks import AnyTask
from streameval.tasks.regression_config import level_of


def check_limits(config: MonitorConfig, task: AnyTask, place: str) -> None:
    """It also spells out the limits on metrics that have variants, in the config itself."""
    limitable = task.limitable
    given: list[AlertsConfig | ModelAlerts] = [config.alerts, *(model.alerts for model in config.models.values())]
    for own in given:
        own.floors, own.ceilings = _with_variants(own.floors, limitable), _with_variants(own.ceilings, limitable)
    sections = {"alerts": config.alerts} | {f"models.{name}.alerts": config.alerts_of(name) for name in config.models}
    for key, alerts in sections.items():
        for limit in alerts.limits:
            problem = _of_metric(limit, limitable) or _of_class(limit, task)
            if problem := problem or _of_value(limit, limitable) or _of_sides(limit, alerts):
                raise ConfigError(f"{place}.{key}.{limit.side}s: `{limit.metric}` {problem}".lstrip("."))


def _with_variants(limits: LimitsByMetric, limitable: Limitable) -> LimitsByMetric:
    """One number is for every variant, and a level goes by its exported name."""
    spelled = dict(limits)
    for metric in limits.keys() & limitable.variants.keys():
        own, variants = limits[metric], limitable.variants[metric]
        if isinstance(own, dict):
            levels = {level_of(one): one for one in variants if level_of(one)}
            spelled[metric] = {levels.get(level_of(name), name): value for name, value in own.items()}
        elif metric != QUANTILE_COVERAGE.name or len(variants) == 1:  # no coverage suits two quantiles
            spelled[metric] = dict.fromkeys(variants, own)
    return spelled


def _of_variant(limit: Limit, variants: Sequence[str]) -> str | None:
    if limit.class_name is None:
        return f"needs a quantile, as in {limit.metric}: {{{variants[-1]}: {limit.value:g}}}"
    if limit.class_name not in variants:
        return f"has no figure for `{limit.class_name}`; it has one for {', '.join(variants)}"
    return None


def _of_metric(limit: Limit, limitable: Limitable) -> str | None:
    own, other = (limitable.floors, limitable.ceilings) if limit.is_floor else (limitable.ceilings, limitable.floors)
    if limit.metric in own:
        need = limitable.unexported.get(limit.metric)
        return need and f"is not exported by this monitor; it needs {need}"
    if limit.metric in other:
        better, key = ("lower", "ceilings") if limit.is_floor else ("higher", "floors")
        return f"is better when it is {better}; put it under `{key}`"
    return f"is unknown here; {nearest(limit.metric, own or other)}"


def _of_class(limit: Limit, task: AnyTask) -> str | None:
    if limit.metric in (variants := task.limitable.variants):
        return _of_variant(limit, variants[limit.metric])
    has_classes, listed = "class" in DECLARED[limit.metric].labels, task.classes.names[1:]
    if limit.class_name is None:
        return f"needs a class, as in {limit.metric}: {{CLASS: {limit.value:g}}}" if has_classes else None
    if not has_classes:
        return f"has no figure for one class, such as `{limit.class_name}`; give it one number"
    try:
        name = task.limitable.class_named(limit.class_name)
    except Rejection as rejection:
        return f"names a class that {rejection.cause}"
    if listed and name not in listed:
        return f"names the class `{name}`, which is not among `classes`; {nearest(name, listed)}"
    return None


def _of_value(limit: Limit, limitable: Limitable) -> str | None:
    low, high = limitable.ranges.get(limit.metric, (0, 1))
    if low <= limit.value <= high:
        return None
    bound = f"under {low:g}" if limit.value < low else f"over {high:g}"
    as_share = f"; write {limit.value:g}% as {limit.value / 100:g}" if high == 1 < limit.value <= 100 else ""
    return f"is never {bound}, so a {limit.side} of {limit.value:g} makes no sense{as_share}"


def _of_sides(limit: Limit, alerts: AlertsConfig) -> str | None:
    ceiling = alerts.ceilings.get(limit.metric)
    ceiling_of_one = ceiling.get(limit.class_name or "") if isinstance(ceiling, dict) else ceiling
    if limit.is_floor and ceiling_of_one is not None and ceiling_of_one < limit.value:
        return f"has its floor of {limit.value:g} above its ceiling of {ceiling_of_one:g}"
    return None
