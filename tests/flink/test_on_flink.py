"""The printed job on Apache Flink, held against the daemon alone and against scikit-learn."""

import json
import re
import time

import numpy as np
import pytest
from sklearn import metrics as sk

from streameval.flink.buckets import edges
from streameval.stats.histogram import order_keys
from tests.flink.streams import BINARY, HOUR, MULTICLASS, BinaryStream, MulticlassStream, listed_differences
from tests.flink.support import Flink, end_offsets, read_topic, topic_settings_in
from tests.support.daemon import streameval, write_config
from tests.support.kafka import PASSWORD
from tests.support.programs import ROOT, eventually

pytestmark = pytest.mark.flink

PATIENCE = 400
EXACT = re.compile(
    r"streameval_(slice_|class_)?(window_pairs|window_predictions|confusion|accuracy|precision|recall|f1|mcc|support"
    r"|top_k_accuracy|brier_score|log_loss|calibration_error|predicted_positive_rate|records_total|rejections_total"
    r"|label_delay_seconds_count)"
)
BOUNDED = re.compile(r"streameval_(slice_|class_)?(roc_auc|average_precision)")


class Setup:
    """One daemon with two monitors of the same topics: `alone`, and `counted` through Flink."""

    def __init__(self, broker, folder, keys, kafka=None):
        self.broker = broker
        self.topics = {"predictions": broker.topic(3), "labels": broker.topic(2)}
        self.counts_topic = f"{self.topics['labels']}.counts"
        alone = keys | {stream: keys.get(stream, {}) | {"topic": topic} for stream, topic in self.topics.items()}
        monitors = [alone | {"name": "alone"}, alone | {"name": "counted", "counts_topic": self.counts_topic}]
        self.config = write_config(folder, broker, monitors, kafka, checkpoint_interval="1s")
        as_json = json.dumps(json.loads(self.config.read_text()), ensure_ascii=False)
        self.config.write_text(as_json.replace("${", "$${"), encoding="utf-8")
        printed = streameval("flink-sql", "-c", self.config, "--monitor", "counted")
        assert printed.returncode == 0, printed.stderr
        self.script = printed.stdout
        broker.topic(2, self.counts_topic, **topic_settings_in(self.script))
        self.sent = 0

    def send(self, **records):
        for stream, listed in records.items():
            self.broker.send(self.topics[stream], listed, **{"sticky.partitioning.linger.ms": 0})
            self.sent += len(listed)

    def agreed_page(self, daemon, flink):
        differences = []

        def agrees():
            page = daemon.page()
            alone, counted = (figures(page, monitor, EXACT) for monitor in ("alone", "counted"))
            differences[:] = [
                (key, alone.get(key), counted.get(key))
                for key in sorted(alone.keys() | counted.keys())
                if key not in alone or counted.get(key) != pytest.approx(alone[key], rel=1e-11, abs=1e-12)
            ]
            assert flink.popen.poll() is None, flink.log[-8000:]
            return page("records_total", monitor="alone") == self.sent and not differences and page

        daemon.ready()
        return eventually(agrees, PATIENCE, lambda: "\n".join(map(str, differences)))


def figures(page, monitor, names):
    return {
        (sample.name, *sorted(item for item in sample.labels.items() if item[0] != "monitor")): sample.value
        for sample in page.samples
        if sample.labels.get("monitor") == monitor and names.fullmatch(sample.name)
    }


def assert_rankings_agree(page):
    everything = re.compile(".*")
    alone, counted = figures(page, "alone", everything), figures(page, "counted", everything)
    rankings = figures(page, "alone", BOUNDED)
    assert len(rankings) > 10
    for (name, *labels), value in rankings.items():
        bound = (f"{name}_error_bound", *labels)
        assert abs(counted[name, *labels] - value) <= alone[bound] + counted[bound] + 1e-12


def test_binary_counts_equal_the_daemons_through_a_kill_a_rescale_and_a_restart(broker, serve, tmp_path):
    stream, setup = BinaryStream(), Setup(broker, tmp_path, BINARY)
    first, second, third = stream.rounds
    setup.send(**first)
    with Flink(setup.script, tmp_path, 2, settings={"plan-file": tmp_path / "plan.json"}) as flink:
        daemon = serve("run", "-c", setup.config)
        assert setup.agreed_page(daemon, flink)("window_pairs", monitor="counted") > 0
        first_round_ends = end_offsets(broker, setup.topics["predictions"], 3)
        setup.send(**second)
    # Killed with records in flight. With its input gone, the next run can know of the first round only by restoring.
    broker.delete_records(setup.topics["predictions"], first_round_ends)

    with Flink(setup.script, tmp_path, 3) as flink:
        setup.agreed_page(daemon, flink)
        daemon.kill()
        setup.send(**third)
        daemon = serve("run", "-c", setup.config)
        page = setup.agreed_page(daemon, flink)
    assert "(3/3)" in flink.log
    assert "RocksDB" in flink.log

    whole = {"monitor": "counted", "model": "default", "window": "24h"}
    cells = sk.confusion_matrix(stream.truth, np.array(stream.scores) >= BINARY["threshold"])
    sides = ("negative", "positive")
    assert [[page("confusion", actual=a, predicted=p, **whole) for p in sides] for a in sides] == cells.tolist()
    assert 0 < page("window_pairs", **whole | {"window": "1h"}) < len(stream.truth)
    for name in ("roc_auc", "average_precision"):
        expected = getattr(sk, f"{name}_score")(stream.truth, stream.scores)
        assert abs(page(name, **whole) - expected) <= page(f"{name}_error_bound", **whole) < 0.01
    assert_rankings_agree(page)
    for reason in ("malformed", "missing_field", "bad_value", "future", "too_large"):
        assert page("rejections_total", monitor="counted", reason=reason) > 0
    latest = [page("last_record_timestamp_seconds", monitor=one, stream="labels") for one in ("alone", "counted")]
    assert latest[0] == latest[1]

    assert all(value for _, value in read_topic(broker, setup.counts_topic, 2))
    plan = json.loads((tmp_path / "plan.json").read_text())["nodes"]
    assert "UPDATE_BEFORE" not in plan[-1]["inputChangelogMode"]
    assert sum("over-aggregate" in node["type"] for node in plan) == 2
    assert [state["ttl"] for node in plan for state in node.get("state", [])] == [f"{25 * 60 + 24 + 361} min"]


def test_multiclass_counts_equal_the_daemons_over_sasl_and_tls(broker, serve, tmp_path):
    kafka = {"bootstrap_servers": broker.addresses["SASL_SSL"], "security_protocol": "SASL_SSL"}
    kafka |= {"sasl_mechanism": "SCRAM-SHA-256", "sasl_username": "reader", "sasl_password": PASSWORD}
    stream = MulticlassStream()
    setup = Setup(broker, tmp_path, MULTICLASS, kafka | {"ssl_cafile": str(broker.certificate)})
    setup.send(predictions=stream.predictions, labels=stream.labels)
    script = setup.script.replace("${SASL_USERNAME}", "reader").replace("${SASL_PASSWORD}", PASSWORD)
    with Flink(script, tmp_path, 2) as flink:
        page = setup.agreed_page(serve("run", "-c", setup.config), flink)
    assert page("window_pairs", monitor="counted", window="all") == stream.pairs
    assert_rankings_agree(page)


def test_the_differences_that_the_manual_lists_are_real(broker, serve, tmp_path):
    setup, differences = Setup(broker, tmp_path, {"windows": ["all"]}), listed_differences()
    alike = ({"id": 2, "score": 0.9, "model": "alike"}, {"id": 2, "label": 1})
    predictions, labels = zip(*differences.values(), alike, strict=True)
    setup.send(predictions=predictions, labels=labels)
    with Flink(setup.script, tmp_path, 2):
        page = serve("run", "-c", setup.config).when(
            lambda page: page("records_total") == 2 * setup.sent and page("window_pairs", model="alike") == 2, PATIENCE
        )
    for words in differences:
        assert [page("window_pairs", monitor=one, model=words) or 0 for one in ("alone", "counted")] == [1, 0]
        assert words in (ROOT / "docs/flink.md").read_text()


@pytest.mark.parametrize("score_type", ["probability", "raw"])
def test_sql_puts_each_score_in_the_bucket_of_its_bits(broker, tmp_path, score_type):
    rng, probability = np.random.default_rng(0), score_type == "probability"
    powers = np.ldexp(1.0, np.arange(-1074, 0 if probability else 1024, 3))
    on_edges = np.concatenate([powers, powers * (1 + rng.integers(64, size=len(powers)) / 64), [0, 0.25, 0.5, 1]])
    sizes = np.concatenate([on_edges, np.nextafter(on_edges, 0), np.nextafter(on_edges, 1), rng.random(500)])
    scores = np.concatenate([sizes, 1 - sizes if probability else -sizes])
    setup = Setup(broker, tmp_path, {"score_type": score_type, "threshold": 0.5, "windows": ["all"]})
    setup.send(predictions=[{"id": n, "model": n, "score": score} for n, score in enumerate(scores.tolist())])

    def counted():
        keys = (json.loads(key) for key, _ in read_topic(broker, setup.counts_topic, 2))
        found = {int(key["model"]): key["bucket"] for key in keys if key["kind"] == "predictions"}
        return len(found) == len(scores) and [found[n] for n in range(len(scores))]

    with Flink(setup.script, tmp_path, 2) as flink:
        buckets = np.array(flink.until(counted, PATIENCE))
    expected = np.where(probability & (scores == 0), -1, order_keys(scores, probability) >> 46)
    assert buckets.tolist() == expected.tolist()
    low, high = edges(buckets, np.full(len(buckets), 6), probability)
    assert ((low <= scores) & (scores <= high)).all()


def test_old_panes_leave_a_topic_made_as_the_job_says(broker, tmp_path):
    setup, now = Setup(broker, tmp_path, {"windows": ["1h", "24h"]}), time.time()
    old = [(b"%d" % n, bytes(900_000), None) for n in range(10)]
    broker.send(setup.counts_topic, old, [now - 26 * HOUR] * len(old), partition=0)
    for key, age in ((b"still in the window", 24.4 * HOUR), (b"new", 0)):
        broker.send(setup.counts_topic, [(key, b"{}", None)], [now - age], partition=0)

    def keys():
        return [key for key, _ in read_topic(broker, setup.counts_topic)]

    eventually(lambda: b"0" not in keys(), PATIENCE)
    assert keys()[-2:] == [b"still in the window", b"new"]
