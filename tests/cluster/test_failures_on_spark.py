"""A real Spark through kills, new numbers of shards, S3, logins and spark-submit. Each test takes minutes."""

import html
import json
import os
import re
import signal
import sys
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import quote

import fastavro
import pyarrow.fs
import pytest

from harness import kafka
from harness.daemon import streameval, write_config
from harness.programs import ROOT, eventually, free_port, http
from harness.spark import ON_LOOPBACK, S3, S3_SECRET, TWO_EXECUTORS, descendants, spark_environment
from streameval.store.store import read_manifest
from tests.cluster import dying_driver
from tests.support import registry as schemas
from tests.support.protos import compiled
from tests.support.records import monitor_on, send_pairs
from tests.support.twins import Twins

pytestmark = pytest.mark.long_spark


def named_by_the_commit(state):
    manifest = read_manifest(state)
    files = [one.file for join in manifest.shards for one in (*join.entries, *join.index)]
    return {file.name for file in [manifest.claim, *files, *(one.file for one in manifest.ledger.files)]}


def end(running, how):
    """The next Spark starts only once this one has gone."""
    of_spark = descendants(running.popen.pid, "org.apache.spark")
    how()

    def has_gone(pid):
        try:
            return not Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return True

    eventually(lambda: all(map(has_gone, of_spark)))


def test_kills_and_new_numbers_of_shards_change_no_figure(broker, daemon, tmp_path):
    spark = {"master": TWO_EXECUTORS, "dir": str(tmp_path / "shared"), "conf": ON_LOOPBACK}
    twins, env = Twins(broker), spark_environment(tmp_path)

    def started(shards):
        twins.send()
        twins.assert_agree(running := daemon(*twins.monitors(shards), spark=spark, env=env, checkpoint_interval="1s"))
        return running

    def send_until_a_shard_writes(running):
        before = set((tmp_path / "shared").rglob("*"))
        twins.send(4000)
        running.until(lambda: set((tmp_path / "shared").rglob("*")) - before)

    assert started(1).stop() == 0
    send_until_a_shard_writes(running := started(4))
    os.kill(descendants(running.popen.pid, "CoarseGrainedExecutorBackend")[0], signal.SIGKILL)
    twins.assert_agree(running)
    assert "Lost executor" in running.log
    send_until_a_shard_writes(running)
    end(running, running.kill)
    running = started(3)
    end(running, running.stop)
    assert started(1).stop() == 0
    assert not [one for one in (tmp_path / "shared").rglob("*") if one.is_file()]


def test_a_driver_killed_at_each_step_of_a_commit_changes_no_figure(broker, serve, tmp_path):
    spark = {"master": TWO_EXECUTORS, "dir": str(tmp_path / "shared"), "conf": ON_LOOPBACK}
    twins, order = Twins(broker, "multiclass"), tmp_path / "kill-at"
    config = write_config(tmp_path, broker, twins.monitors(shards=2), spark=spark, checkpoint_interval="1s")
    env = spark_environment(tmp_path) | {"KILL_AT": str(order)}

    def started():
        running = serve("run", "-c", config, env=env, command=[sys.executable, "-m", dying_driver.__name__], cwd=ROOT)
        twins.assert_agree(running)
        return running

    def killed_at(step, running):
        read = running.page()("records_total", monitor="multiclass-many")
        (draft := tmp_path / "draft").write_text(f"{step}\n{read:.0f}")
        draft.replace(order)
        twins.send()
        assert running.popen.wait(120) == -signal.SIGKILL
        order.unlink()

    twins.send()
    for step in dying_driver.STEPS:
        end(running := started(), partial(killed_at, step, running))
    running = started()
    running.until(
        lambda: (
            {one.name for one in (tmp_path / "shared").rglob("*") if one.is_file()}
            == named_by_the_commit(tmp_path / "state/monitors/multiclass-many")
        )
    )
    end(running, running.stop)
    query = "SELECT count(*) AS pairs, count(DISTINCT id) AS ids FROM pairs"
    one, many = (
        streameval("sql", "-c", config, f"--monitor=multiclass-{n}", "--format=csv", query) for n in ("one", "many")
    )
    assert (many.returncode, many.stdout) == (0, one.stdout)


def shown_by_the_ui(url):
    """Every page that a link leads to, and what the REST API has on each job, stage, task and executor."""
    (application,) = json.loads(http(f"{url}/api/v1/applications")[1])
    api = f"/api/v1/applications/{application['id']}"
    rest = ["environment", "jobs", "stages?details=true", "allexecutors", "storage/rdd", "executors/driver/threads"]
    paths, shown = ["/jobs/", "/metrics/json/", *(f"{api}/{one}" for one in rest)], {}
    for path in paths:
        status, shown[path] = http(url + path)
        assert status == 200, path
        links = map(
            html.unescape, re.findall(r'href="(/(?:jobs|stages|storage|environment|executors)/[^"#]*)', shown[path])
        )
        paths += {one for one in links if "sort" not in one and "page" not in one} - {*paths}
    return shown


def test_every_format_with_logins_and_s3_under_spark_submit_shows_no_secret(broker, serve, tmp_path):
    text = "message Label { string id = 1; double timestamp = 2; optional int32 label = 3; }"
    label = compiled(tmp_path / "protos", label=text)("Label")
    protobuf = {"format": "protobuf", "descriptor_file": str(tmp_path / "protos/descriptors.pb"), "message": "Label"}
    with closing(schemas.Registry()) as registry, S3(tmp_path) as s3:
        kinds = {"id": "string", "timestamp": "double", "score": "double", "model": "string", "site": "string"}
        frame = registry.store("scored", schema := schemas.record_schema(**kinds, age="int"))

        def as_avro(record):
            fastavro.schemaless_writer(sink := pyarrow.BufferOutputStream(), json.loads(schema), record)
            return frame + sink.getvalue().to_pybytes()

        streams = {"predictions": {"format": "avro"}, "labels": protobuf}
        encoders = {"predictions": as_avro, "labels": lambda one: label(**one).SerializeToString()}
        in_a_list = {"predictions": {"jq": ".rows[]"}}, {"predictions": lambda one: {"rows": [one]}}
        every = [Twins(broker, "binary", "avro", streams, encoders), Twins(broker, "multiclass", "jq", *in_a_list)]
        login = {"bootstrap_servers": broker.addresses["SASL_SSL"], "security_protocol": "SASL_SSL"}
        login |= {"ssl_cafile": str(broker.certificate), "sasl_mechanism": "SCRAM-SHA-256"}
        config = write_config(
            *(tmp_path, broker, [one for twins in every for one in twins.monitors(shards=2)]),
            login | {"sasl_username": "reader", "sasl_password": kafka.PASSWORD},
            schema_registry={"url": registry.url, "username": schemas.USER, "password": schemas.PASSWORD},
            spark={"dir": s3.dir},
            checkpoint_interval="1s",
        )
        env = spark_environment(tmp_path)
        (events := tmp_path / "events").mkdir()
        conf = ON_LOOPBACK | {"spark.eventLog.enabled": "true", "spark.eventLog.compress": "false"}
        conf |= {"spark.ui.enabled": "true", "spark.ui.port": (port := free_port()), "spark.ui.killEnabled": "false"}
        command = [f"{env['SPARK_HOME']}/bin/spark-submit", "--master", TWO_EXECUTORS]
        command += [f"--conf={key}={value}" for key, value in (conf | {"spark.eventLog.dir": events}).items()]
        running = serve("run", "-c", config, env=env, command=[*command, ROOT / "deploy/spark/driver.py"])
        try:
            for _ in range(2):
                for twins in every:
                    twins.send()
                for twins in every:
                    twins.assert_agree(running)

            registry.is_up = False  # so that tasks fail, and Spark logs their errors
            frame = registry.store("scored-again", schema)
            every[0].send()
            running.until(lambda: "avro-many: paused" in running.log, 300)
            registry.is_up = True
            every[0].assert_agree(running)
            shown = shown_by_the_ui(f"http://127.0.0.1:{port}")

            system, root = pyarrow.fs.FileSystem.from_uri(s3.dir)
            listing = pyarrow.fs.FileSelector(f"{root}/avro-many", recursive=True)

            def holds_what_is_named():
                """Old files of the ledger stay a while longer, for queries."""
                named = named_by_the_commit(tmp_path / "state/monitors/avro-many")
                files = [one for one in system.get_file_info(listing) if one.is_file]
                return named and named == {
                    one.base_name for one in files if "/join/" in one.path or one.base_name in named
                }

            running.until(holds_what_is_named)
        finally:
            for pid in descendants(running.popen.pid, "deploy/spark/driver.py")[:1]:
                end(running, lambda pid=pid: os.kill(pid, signal.SIGTERM))
        assert running.popen.wait(60) == 0

    of_executors = [path.read_text() for path in tmp_path.glob("spark-home/work/*/*/std*")]
    logged_events = [path.read_text() for path in events.rglob("events_*")]
    assert all("streameval Unavailable" in "".join(texts) for texts in (of_executors, logged_events, shown.values()))
    assert "spark.master" in shown["/environment/"]
    manifests = [repr(path.read_bytes()) for path in tmp_path.glob("state/**/manifest")]
    for secret in (kafka.PASSWORD, schemas.PASSWORD, S3_SECRET, quote(S3_SECRET, safe="")):
        assert not [path for path, text in shown.items() if secret in html.unescape(text)]
        assert not any(secret in text for text in (running.log, *of_executors, *logged_events, *manifests))


def test_executors_with_another_version_stop_only_that_monitor(broker, daemon, tmp_path):
    (other := tmp_path / "other/streameval-9.9.dist-info").mkdir(parents=True)
    (other / "METADATA").write_text("Name: streameval\nVersion: 9.9\n")
    conf = ON_LOOPBACK | {"spark.executorEnv.PYTHONPATH": str(other.parent)}
    spark = {"master": "local[1]", "dir": str(tmp_path / "shared"), "conf": conf}
    send_pairs(broker, monitor := monitor_on(broker), range(10))
    running = daemon(monitor, monitor | {"name": "many", "shards": 2}, spark=spark, env=spark_environment(tmp_path))
    running.when(lambda page: page("monitor_up", monitor="many") == 0, timeout=300)
    assert "many: stopped, with its state as it was: an executor's version of streameval is 9.9" in running.log
    send_pairs(broker, monitor, range(10, 20))
    running.when(lambda page: page("window_pairs", monitor="m") == 20)
    end(running, running.stop)
