"""The whole demo runs in the tests of the status page and, by way of a broker, in those of the dashboards."""

import sys

import numpy as np
import pytest

from streameval.core.times import SECOND
from streameval.daemon.demo.traffic import Traffic, monitor_configs
from tests.support.engine import T0, Driven

WITH_ONE_MONITOR = """
from streameval.cli.main import main
from streameval.daemon.demo.models import MODELS
for name in MODELS.keys() - {"answers"}:
    del MODELS[name]
main()
"""


def test_one_command_sends_the_traffic_to_a_broker_and_reads_it_back(serve, broker):
    command = [sys.executable, "-c", WITH_ONE_MONITOR]
    running = serve("demo", "--listen=127.0.0.1:0", "--kafka", broker.address, command=command)
    page = running.ready().page()
    assert page("window_pairs", monitor="answers", window="1m") > 30
    assert page("window_pairs", monitor="answers", window="30m") > 1000
    running.when_read(page("records_total") + 1)
    assert running.stop() == 0


@pytest.mark.parametrize("seconds_into_a_tick", [10, 200])
def test_the_champion_alone_pages_whenever_the_demo_starts(seconds_into_a_tick):
    driven, now = Driven(judges=True, **monitor_configs()[0]), T0 + seconds_into_a_tick
    sent = Traffic("fraud", now * SECOND).until(now * SECOND)
    for stream in ("predictions", "labels"):
        own = [record for record in sent if record.stream == stream]
        driven.send(stream, [one.value for one in own], np.array([one.time for one in own]) / SECOND)
    pages = [one for one in driven.advance(now).findings if one.severity == "critical"]
    assert [(one.kind, one.model, one.end) for one in pages] == [("drop", "champion", None)]
