"""Samples as Prometheus text. On a large page, prometheus_client would take most of a refresh."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import msgspec
import numpy as np
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.utils import floatToGoString

from streameval.core.metrics import PREFIX, Metric, Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def render(samples: Iterable[Sample], with_process: bool = False) -> bytes:
    samples = [*samples]  # the list keeps each dict of labels alive, so its id stays its own
    families: defaultdict[Metric, list[str]] = defaultdict(list)
    spelled: dict[int, str] = {}  # the samples of one series share one dict
    for (metric, labels, value, suffix), number in zip(samples, _numbers(samples), strict=False):
        lines = families[metric]
        if value is not None:
            if (text := spelled.get(id(labels))) is None:
                text = spelled[id(labels)] = _labels(labels)
            lines.append(f"{PREFIX}{metric.name}{suffix}{text} {number}\n")
    page = "".join(_heading(metric) + "".join(lines) for metric, lines in families.items()).encode()
    return page + _of_the_process() if with_process else page


def _numbers(samples: list[Sample]) -> list[str]:
    """msgspec writes floats ten times as fast as Python, and spells those of a usual size as Prometheus does."""
    values = np.array([sample.value or 0 for sample in samples], float)
    numbers = msgspec.json.encode(values.tolist())[1:-1].decode().split(",")
    is_usual = (values == 0) | ((np.abs(values) >= 1e-4) & (np.abs(values) < 1e6))
    for at in np.flatnonzero(~is_usual).tolist():
        numbers[at] = floatToGoString(values[at])
    return numbers


def _heading(metric: Metric) -> str:
    name = PREFIX + metric.name
    return f"# HELP {name} {_escaped(metric.help)}\n# TYPE {name} {metric.kind}\n"


def _labels(labels: dict[str, str]) -> str:
    return "{" + ",".join(map(_label, sorted(labels.items()))) + "}" if labels else ""


@lru_cache(4096)
def _label(pair: tuple[str, str]) -> str:
    name, value = pair
    return name + '="' + _escaped(value).replace('"', r"\"") + '"'


def _escaped(text: str) -> str:
    return text.replace("\\", r"\\").replace("\n", r"\n")


def _of_the_process() -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    ProcessCollector(registry=registry)
    return generate_latest(registry)
