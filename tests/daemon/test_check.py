import random
import re
import time

import pytest
from rich.console import Console

from harness.daemon import streameval, write_config
from harness.programs import free_port
from streameval.config.load import load_files
from streameval.core.messages import Delivery
from streameval.daemon.check import run as in_process
from streameval.daemon.check.size import ledger_row_bytes
from streameval.join.mismatch import why_no_match
from streameval.timeline.parts import Part
from tests.support.engine import T0, WALL, Driven, messages
from tests.support.records import monitor_on


@pytest.fixture
def check(broker, tmp_path):
    def run(predictions, labels, delay=30, flags=(), kafka=None, **keys):
        monitor, now = monitor_on(broker, 2, **keys), time.time()
        broker.send(
            monitor["predictions"], predictions, [now - delay - len(predictions) + n for n in range(len(predictions))]
        )
        broker.send(monitor["labels"], labels, [now - len(predictions) + n for n in range(len(labels))])
        done = streameval("check", "-c", write_config(tmp_path, broker, [monitor], kafka), *flags)
        assert "Traceback" not in done.stderr
        return done.returncode, " ".join((done.stdout + done.stderr).split()), monitor

    return run


PREDICTIONS = [{"id": f"txn-{n}", "score": 0.25, "site": n % 2} for n in range(20)]
LABELS = [{"id": f"txn-{n}", "label": 1} for n in range(10)]


def test_it_shows_what_it_understood_and_leaves_no_trace(check, broker, client, tmp_path):
    kafka = {"group_id": f"check-{client}", "client": client}
    code, text, monitor = check(
        [*PREDICTIONS, b"{"], [*LABELS, {"id": "txn-99", "label": 0}], kafka=kafka, slices=["site"]
    )
    assert code == 0, text
    for expected in (
        "20 usable, 0 skipped, 1 rejected",
        "0.25",
        "10 of 11 sampled labels find their prediction",
        "median 30s",
    ):
        assert expected in text
    assert ("Expect at least 3 series" in text, "MB of memory" in text) == (True, True)
    assert re.search(r"ledger takes about [\d,]+ bytes a pair. For 30d that is about [1-9][\d.]* [kMG]B", text), text
    assert "\\n" not in text
    assert not (tmp_path / "state").exists()
    assert max(broker.committed(kafka["group_id"], monitor["labels"], 2)) < 0


@pytest.mark.parametrize(
    ("predictions", "labels", "keys", "expected"),
    [
        ([{"txn": 1, "out": {"p": [0.5]}}], LABELS, {}, "the fields there: txn, out.p[0]"),
        (PREDICTIONS, [{"id": n, "label": 1} for n in range(5)], {}, "the ids differ by a prefix"),
        (PREDICTIONS, LABELS, {"label_wait": "10s"}, "every label comes after label_wait (10s)"),
        (PREDICTIONS, [], {}, "there are no labels"),
    ],
)
def test_it_fails_with_the_reason_when_the_daemon_would_be_useless(check, predictions, labels, keys, expected):
    code, text, _ = check(predictions, labels, **keys)
    assert (code, expected in text) == (1, True), text


def test_labels_find_predictions_older_than_the_recent_sample(check):
    code, text, _ = check([{"id": f"txn-{n}", "score": 0.5} for n in range(40_000)], LABELS, delay=3600)
    assert (code, "10 of 10 sampled labels" in text) == (0, True), text


def test_it_notices_labels_that_name_classes_in_another_way(check):
    predictions = [{"id": label["id"], "prediction": "cat"} for label in LABELS]
    assert "labels have ['1'], and predictions ['cat']" in check(predictions, LABELS, task="multiclass")[1]


def test_it_says_when_run_would_refuse_the_stored_state_and_leaves_that_alone(check, daemon, broker, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "state").rglob("*")}

    running = daemon(monitor_on(broker, 1)).ready()
    assert check(PREDICTIONS, LABELS)[0] == 0
    assert running.stop() == 0
    before = files()
    code, text, _ = check(PREDICTIONS, LABELS, threshold=0.7)
    assert (code, "`threshold` changed, so the pairs will be counted again from the ledger" in text) == (0, True), text
    code, text, _ = check(PREDICTIONS, LABELS, score_type="raw", threshold=0.5)
    assert (code, "`score_type` was probability and is now raw" in text, "--rebuild" in text) == (1, True, True), text
    assert files() == before


def test_offline_needs_no_broker(check):
    nowhere = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    assert check([], [], flags=["--offline"], kafka=nowhere)[0] == 0
    code, text, _ = check([], [], kafka=nowhere)
    assert (code, "cannot read the topics of m" in text) == (1, True)


@pytest.mark.parametrize(
    ("predicted", "labelled", "reason"),
    [
        ("AB", "ab", "capitals"),
        ("42", "42.0", "trailing .0"),
        ("007", "7", "leading zeros"),
        ("r/1", "r", "row"),
        ("t0", "txn-t0", "prefix"),
        ("a-b-c", "123", "different kinds"),
        ("12", "34", "look alike"),
    ],
)
def test_the_likely_reason_why_ids_do_not_match(predicted, labelled, reason):
    assert reason in why_no_match([predicted], [labelled])[0]


def figure_before(words, text):
    return float(re.search(rf"([\d,.]+) {words}", " ".join(text.split()))[1].replace(",", ""))


def test_its_projections_hold_with_late_labels_and_an_idle_partition(broker, tmp_path):
    monitor, now, rng = monitor_on(broker, 2, slices=["site"], windows=["1h", "24h"]), time.time(), random.Random(0)
    predictions = [{"id": n, "score": rng.random(), "site": n % 200} for n in range(20_000)]
    labels = [{"id": n, "label": rng.randrange(2)} for n in range(10_000)]
    broker.send(monitor["predictions"], [{"id": "old", "score": 0.5}], [now - 80_000], partition=1)
    broker.send(monitor["predictions"], predictions, [now - 200 + n / 100 for n in range(20_000)], partition=0)
    broker.send(monitor["labels"], labels)
    text = streameval("check", "-c", write_config(tmp_path, broker, [monitor])).stdout
    real = Driven(slices=["site"], windows=["1h", "24h"]).send("predictions", predictions).send("labels", labels).page
    assert figure_before("Prometheus series", text) == pytest.approx(len(real.samples), rel=0.2)
    assert figure_before("predictions a second", text) == pytest.approx(100, rel=0.1)


def test_it_looks_further_back_in_a_shared_topic_and_refuses_newer_state(broker, tmp_path):
    topic = broker.topic()
    streams = {stream: {"topic": topic, "where": {"is": stream}} for stream in ("predictions", "labels")}
    broker.send(
        topic, [one | {"is": "predictions"} for one in PREDICTIONS] + [one | {"is": "labels"} for one in LABELS]
    )
    broker.send(topic, [{"id": f"new-{n}", "score": 0.5, "is": "predictions"} for n in range(6000)])
    config = write_config(tmp_path, broker, [streams])
    assert "would work" in streameval("check", "-c", config).stdout
    (tmp_path / "state/monitors").mkdir(parents=True)
    (tmp_path / "state/format").write_text("99")
    assert "from a newer streameval" in streameval("check", "-c", config).stderr


def test_it_shows_a_record_before_and_after_jq_and_suggests_a_path_for_each_source(broker, tmp_path):
    topics = [broker.topic(1) for _ in range(3)]
    labels = [{"name": "reviews", "topic": topics[1]}, {"name": "disputes", "topic": topics[2]}]
    for topic, records in zip(
        topics, ([{"rows": PREDICTIONS[:1]}, {"rows": 7}], LABELS, [{"txn_id": 1, "label": 1}]), strict=True
    ):
        broker.send(topic, records)
    monitor = {"predictions": {"topic": topics[0], "jq": ".rows[]"}, "labels": labels}
    text = " ".join(streameval("check", "-c", write_config(tmp_path, broker, [monitor])).stdout.split())
    for expected in (
        'a record, before jq: {"rows":[{"id":"txn-0"',
        'a record, after jq: {"id":"txn-0"',
        'a rejected record, before jq: {"rows":7}',
        "1 of 10 sampled labels/reviews find their prediction",
        'perhaps add `fields: {id: "txn_id"}` to labels/disputes',
    ):
        assert expected in text


def test_records_that_are_far_apart_are_summed_together(broker, tmp_path, monkeypatch):
    monitor, times = monitor_on(broker, windows=["5m", "24h"]), [time.time() - 12 * n for n in range(1000, 0, -1)]
    for stream, fields in (("predictions", {"score": 0.9}), ("labels", {"label": 1})):
        broker.send(monitor[stream], [{"id": n} | fields for n in range(1000)], times)
    rows, part_of = [], Part.of
    monkeypatch.setattr(Part, "of", lambda files, summary: rows.append(len(summary)) or part_of(files, summary))
    loaded = load_files(write_config(tmp_path, broker, [monitor]))
    in_process.run_check(loaded, loaded.config.monitors, False, Console())
    assert 0 < sum(rows) < 20


def test_its_bytes_a_pair_are_those_of_a_real_ledger():
    rng, keys = random.Random(0), {"slices": ["site"], "features": ["age"]}
    ids, times = [rng.randbytes(16).hex() for _ in range(3000)], [T0 + n + rng.random() for n in range(3000)]
    streams = {
        "predictions": [{"id": one, "score": rng.random(), "site": one[0], "age": rng.random()} for one in ids],
        "labels": [{"id": one, "label": rng.random() < 0.3} for one in ids],
    }
    real, sampled, batches = Driven(**keys), Driven(**keys).engine, []
    for stream, records in streams.items():
        real.send(stream, records, times)
        batches.append([batch for _, batch in sampled.decode(Delivery([(stream, messages(records, times))], WALL))])
    real.engine.checkpoint()
    written = sum(one.file.size for one in real.engine.ledger.files) / len(ids)
    assert sum(ledger_row_bytes(sampled.config, sampled.task, *batches)) == pytest.approx(written, rel=0.1)
