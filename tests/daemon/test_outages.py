"""The broker away, on a broker of this file's own."""

import os
import re
from contextlib import closing

import pytest
from playwright.sync_api import expect

from harness.kafka import HOW_TO_GET_JAVA, Broker
from harness.programs import require
from tests.export.browsing import browser, chosen, refresh, visit
from tests.support.records import monitor_on, send_pairs, with_pairs

__all__ = ["browser", "visit"]

CLIENTS = ("kafka-python", "confluent")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    for program in ("java", "mvn"):
        require(program, HOW_TO_GET_JAVA)
    with closing(Broker(tmp_path_factory.mktemp("kafka"))) as broker:
        yield broker


def threads(running):
    return len(os.listdir(f"/proc/{running.popen.pid}/task"))


def test_it_rides_out_a_broker_that_is_away_at_the_start_or_mid_run(cluster, daemon, visit, tmp_path):
    def start(name, client):
        return daemon(monitor, client=client, state_dir=str(tmp_path / f"{name}-{client}"), checkpoint_interval="1h")

    def started(name):
        # One after the other, since they are configured through one file.
        return [running for client in CLIENTS if (running := start(name, client)).url]

    send_pairs(cluster, monitor := monitor_on(cluster, 2), range(10))
    riding, stopping = started("riding"), started("stopping")
    for running in riding + stopping:
        running.ready().when(with_pairs(10))
    usual_threads = [threads(running) for running in riding]
    shown = visit(riding[0])
    expect(chosen(shown, "Model")).to_have_text("default 10 pairs")
    cluster.stop()
    late = started("late")

    for running in riding + late:
        running.until(lambda running=running: running.log.count("trying again") >= 3)
        assert (running.page()("kafka_up"), running.status("/-/healthy")) == (0, 200)
    assert [running.status("/-/ready") for running in late] == [503, 503]
    refresh(shown)
    expect(shown.get_by_role("status")).to_have_text(
        re.compile(r"Kafka is not answering; these figures are \d+ .* old")
    )
    expect(shown.locator("main.stale")).to_be_visible()
    frozen = [running.page()("stream_timestamp_seconds") for running in riding]
    assert [running.stop() for running in stopping] == [0, 0]
    for running in started("stopping"):
        assert running.when(lambda page: page("monitor_info"))("window_pairs") == 10, "SIGTERM took no checkpoint"
        running.kill()
    assert [running.page()("stream_timestamp_seconds") for running in riding] == frozen

    cluster.start()
    send_pairs(cluster, monitor, range(10, 30))
    for running, usual in zip(riding + late, usual_threads * 2, strict=True):
        page = running.ready().when(lambda page: page("window_pairs") == 30 and page("kafka_up"))
        assert page("records_total") == 60
        running.until(lambda running=running, usual=usual: threads(running) <= usual + 1)
    expect(chosen(shown, "Model")).to_have_text("default 30 pairs")
    expect(shown.get_by_role("status")).to_contain_text("Read up to")
    expect(shown.locator("main.stale")).to_have_count(0)
