"""The whole demo runs in the tests of the status page and, by way of a broker, in those of the dashboards."""

import sys
from contextlib import closing

from streameval.config.load import parse_config
from streameval.core.times import SECOND
from streameval.daemon.demo import run
from streameval.daemon.demo.traffic import Traffic, monitor_configs
from streameval.store.directory import StateDirectory
from tests.support.engine import T0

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


def test_the_champion_alone_pages_and_a_segment_has_had_an_incident(tmp_path):
    """On a Sunday, when the judge has the fewest like days."""
    config, now = parse_config({"monitors": monitor_configs()[:1]}), (T0 + 10) * SECOND
    config.state_dir = str(tmp_path)
    run._store_the_past(config, now)
    with closing(StateDirectory(tmp_path)) as directory:
        engine = run._filled(config.monitors[0], directory.open("fraud"), Traffic("fraud", now).until(now), now)
    findings = engine.report().findings
    assert [(one.kind, one.model, one.end) for one in findings if one.severity == "critical"] == [
        ("drop", "champion", None)
    ]
    assert [(one.segment, bool(one.end)) for one in findings if one.segment] == [
        (["country=DE", "inputs.device=laptop"], True)
    ]
