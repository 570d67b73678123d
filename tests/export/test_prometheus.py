import math

from prometheus_client import CollectorRegistry, Gauge, generate_latest

from streameval.core import metrics as m
from streameval.export.prometheus import render


def test_the_text_is_what_the_official_client_writes():
    values = [0, 3, 1 / 3, 1e-4, 9e-5, 1e-9, 999_999.5, 1e6, 1_772_359_200.25, 1e30, -2.5, -1e7]
    values += [math.inf, -math.inf, math.nan]
    registry = CollectorRegistry()
    gauge = Gauge("streameval_recall", m.RECALL.help, ["window", "model"], registry=registry)
    labelled = [({"window": str(at), "model": 'a"b\\c\nd} 1 {é'}, value) for at, value in enumerate(values)]
    for labels, value in labelled:
        gauge.labels(**labels).set(value)
    assert render(m.RECALL(value, **labels) for labels, value in labelled) == generate_latest(registry)
