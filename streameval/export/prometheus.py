"""Samples as Prometheus text."""

from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.metrics_core import Metric as Family
from prometheus_client.process_collector import ProcessCollector
from prometheus_client.registry import Collector

from streameval.core.metrics import PREFIX, Metric, Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class _Samples(Collector):
    def __init__(self, samples: Iterable[Sample]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[Family]:
        families: dict[Metric, Family] = {}
        for metric, labels, value, suffix in self._samples:
            if metric not in families:
                families[metric] = Family(PREFIX + metric.name.removesuffix("_total"), metric.help, metric.kind)
            if value is not None:
                families[metric].add_sample(PREFIX + metric.name + suffix, labels, value)
        return iter(families.values())


def render(samples: Iterable[Sample], with_process: bool = False) -> bytes:
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Samples(samples))
    if with_process:
        ProcessCollector(registry=registry)
    return generate_latest(registry)
