"""With shards, the commands that read files give what they give in one process."""

import json
import os
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from harness.daemon import Page, streameval
from harness.spark import ON_LOOPBACK, S3, TWO_EXECUTORS, spark_environment
from streameval.cli.main import app
from streameval.config.load import load_files
from streameval.core.errors import ConfigError, Failure
from streameval.export.period import Question
from streameval.ledger.period import Period
from streameval.offline.period_process import answer
from streameval.store.directory import stored_manifest
from tests.offline.test_exact_detection import streams, tied
from tests.support.engine import T0
from tests.support.oracles import assert_figures, detection_figures
from tests.support.shards import Sharded

DAY = 86400
KEYS = {"name": "m", "task": "binary", "windows": ["24h", "all"], "label_wait": "2h", "slices": ["site"]}
FILES = ("--predictions", "p.parquet", "--labels", "l.jsonl")
PAIRS = "SELECT id, label, site FROM pairs ORDER BY id"

only_on_a_real_spark = pytest.mark.parametrize(
    "spark", [pytest.param("real", marks=pytest.mark.long_spark)], indirect=True
)


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, spark):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streameval.core.logs.log_to_stderr", lambda with_times: None)
    monkeypatch.setattr("streameval.offline.on_cluster.Spark", lambda config, monitor: spark)
    monkeypatch.setattr("streameval.cluster.files._LEAST_BYTES_A_PIECE", 1)


def write_files(days=3, size=500, task="binary"):
    """In no order. The model fails on the last day. Some labels are missing, some corrected, and one is bad."""
    rng = np.random.default_rng(0)
    times, truth = T0 + rng.integers(days * DAY, size=size), rng.integers(2, size=size)
    said = np.where(rng.random(size) < np.where(times > T0 + (days - 1) * DAY, 0.5, 0.05), 1 - truth, truth)
    classes = np.array(["cat", "dog"] if task == "multiclass" else [0, 1])
    guess = {"prediction": classes[said]} if task == "multiclass" else {"score": 0.2 + 0.6 * said}
    about = {"site": rng.choice(list("abcd"), size, p=[0.05, 0.15, 0.3, 0.5]), "age": rng.integers(90, size=size)}
    table = pa.table({"id": np.arange(size), "timestamp": times} | guess | about)
    pq.write_table(table, "p.parquet", row_group_size=size // 5)
    labels = [{"id": n, "timestamp": int(times[n]) + 3600, "label": classes[truth[n]].item()} for n in range(size)]
    corrected = [one | {"timestamp": one["timestamp"] + 60, "label": classes[0].item()} for one in labels[::50]]
    # A correction follows its label: in a later batch it would add to `overflow_total`, in one process too.
    labels = sorted([*labels[size // 10 :], {"id": size // 2}, *corrected], key=lambda one: one["id"])
    Path("l.jsonl").write_text("\n".join(map(json.dumps, labels)))
    return table.append_column("label", pa.array(classes[truth]))


def write_config(shards, spark=None, **keys):
    spark = {"dir": str(Path("shared").absolute())} | (spark or {})
    config = {"state_dir": f"state-{shards}", "spark": spark, "monitors": [KEYS | {"shards": shards} | keys]}
    Path(f"{shards}.yaml").write_text(json.dumps(config))
    return f"{shards}.yaml"


def printed(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def figures(text):
    """Without the size of the ledger's files, when a rejection was made, and the last digits of sums."""

    def comparable(found):
        if "rejections" in found:
            found["rejections"] = [one | {"time": None} for one in found["rejections"]]
        return None if found.get("name") == "ledger_bytes" else found

    return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.9g}"), object_hook=comparable)


def the_same(command, *flags, **keys):
    one, many = (printed(command, "-c", write_config(shards, **keys), *flags, "--format=json") for shards in (1, 3))
    assert figures(many) == figures(one)
    return json.loads(many)


def shared_files():
    return {one.name for one in Path("shared").rglob("*") if one.is_file()}


@pytest.mark.parametrize(
    ("keys", "flags"),
    [
        ({"default_label": 0, "features": ["age"], "examples": 3}, ()),
        ({"task": "multiclass", "max_slice_values": 2}, ("--at", str(T0 + 2 * DAY))),
        ({"features": ["age"]}, ("--where", "age>40", "--from", str(T0 + DAY))),
    ],
)
def test_a_replay_gives_the_same_figures_and_leaves_no_file(keys, flags):
    write_files(task=keys.get("task", "binary"))
    the_same("replay", *FILES, *flags, **keys)
    assert not shared_files()


def test_a_detectors_replay_is_exact_there_too():
    predictions, labels = tied(60)
    corrections = [{"id": f"image-{n}", "timestamp": T0 + 4000, "objects": labels[n]} for n in range(9)]
    files = streams(predictions, [[]] * 9 + labels[9:], corrections)
    config = write_config(3, task="detection", box_format="xywh", slices=[], windows=["all"], class_buckets=16)
    page = Page(printed("replay", "-c", config, *files, "--format=prometheus"))
    assert_figures(page, detection_figures(predictions, labels))


def test_a_backtest_gives_the_same_findings_and_history(monkeypatch):
    monkeypatch.setattr("streameval.cluster.file_engine._MOST_BUCKETS", 3)  # so that some days share one
    write_files(days=4, size=6000)
    found = the_same("backtest", *FILES, "--every=12h", default_label=0, slices=[], windows=["24h"])
    assert "drop" in {one["kind"] for one in found["findings"]}
    assert found["history"]
    assert not shared_files()


def test_a_backfill_leaves_a_ledger_under_the_shared_folder_that_every_reader_finds():
    write_files(days=2)
    for shards in (1, 3, 3):  # the last changes nothing
        printed("backfill", "-c", write_config(shards), *FILES)
    one, many = (stored_manifest(Path(f"state-{shards}"), "m") for shards in (1, 3))
    assert (many.counters, many.backfill, many.now, many.clock) == (one.counters, one.backfill, one.now, one.clock)
    waiting = {file.name for join in many.shards for file in join.files}
    assert waiting
    assert shared_files() == waiting | {many.claim.name} | {one.file.name for one in many.ledger.files}
    assert len(the_same("sql", PAIRS)) == 451
    the_same("backtest", "--every=1d")
    the_same("replay", "--set=label_wait=3630s")
    config = load_files(Path("3.yaml")).config
    asked = answer(Question(config.state_dir, config.spark, config.monitors[0], Period()))
    assert json.loads(asked) == the_same("replay")


def test_a_backfill_with_classes_is_known_again_after_a_change_of_shards():
    write_files(days=1, size=100, task="multiclass")
    printed("backfill", "-c", write_config(1, task="multiclass"), *FILES)
    Path("state-1").rename("state-3")
    printed("backfill", "-c", config := write_config(3, task="multiclass"), *FILES)
    Path("l.jsonl").write_text(Path("l.jsonl").read_text().replace("cat", "cow"))
    with pytest.raises(Failure, match="backfilled from other records"):
        printed("backfill", "-c", config, *FILES)


def test_the_live_engine_goes_on_from_a_backfill(spark):
    write_files(days=1)
    printed("backfill", "-c", write_config(3, label_wait="2d"), *FILES)
    Path("state").symlink_to("state-3/monitors/m")
    live = Sharded(Path.cwd(), 3, spark, **KEYS | {"label_wait": "2d"})
    assert live.page("window_pairs", window="all") == 451
    live.send("labels", [{"id": n, "label": 1} for n in range(50)], T0 + DAY).advance(T0 + DAY)
    assert live.page("window_pairs", window="all") == 500


@only_on_a_real_spark
def test_a_table_and_the_scratch_files_pass_through_an_object_store(tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    pytest.importorskip("deltalake").write_deltalake("table", write_files())
    with S3(tmp_path) as s3:
        the_same("replay", "--predictions=table", spark={"dir": s3.dir}, examples=3)
        system, root = pyarrow.fs.FileSystem.from_uri(s3.dir)
        assert not [one for one in system.get_file_info(pyarrow.fs.FileSelector(root, True, True)) if one.is_file]
        for shards in (1, 3):
            printed("backfill", "-c", f"{shards}.yaml", *FILES)
        assert len(the_same("sql", PAIRS, spark={"dir": s3.dir})) == 451


def test_the_pieces_of_a_table_without_ids_pair_their_own_rows():
    deltalake = pytest.importorskip("deltalake")
    rows = write_files().drop_columns("id")
    for start in range(0, len(rows), 200):
        deltalake.write_deltalake("table", rows.slice(start, 200), mode="append")
    pq.write_table(rows, "both.parquet", row_group_size=120)
    assert (
        the_same("replay", "--predictions=table")["windows"]
        == the_same("replay", "--predictions=both.parquet")["windows"]
    )
    assert not shared_files()


def test_a_pipe_reaches_the_tasks():
    write_files()
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_text, args=[Path("l.jsonl").read_text()], daemon=True).start()
    piped = printed("replay", "-c", write_config(3), *FILES[:3], "pipe", "--format=json")
    expected = printed("replay", "-c", write_config(1), *FILES, "--format=json")
    assert figures(piped) == figures(expected.replace("l.jsonl", "pipe"))


def test_a_file_that_an_executor_lacks_is_named_and_no_state_is_left(monkeypatch, spark):
    shuffle = spark.shuffle

    def without_the_file(*arguments):
        Path("l.jsonl").unlink()
        return shuffle(*arguments)

    write_files()
    monkeypatch.setattr(spark, "shuffle", without_the_file)
    with pytest.raises(Failure, match=r"an executor cannot read /.*l.jsonl: No such file.*same path"):
        printed("backfill", "-c", write_config(3), *FILES)
    assert (stored_manifest(Path("state-3"), "m"), shared_files()) == (None, set())


def test_shards_without_a_config_are_refused():
    with pytest.raises(ConfigError, match="needs the section `spark`"):
        printed("replay", "--task=binary", "--set=shards=2", *FILES)


@only_on_a_real_spark
def test_each_command_gives_the_same_in_a_process_of_its_own(tmp_path):
    write_files(days=6, size=12_000)
    keys, environment = {"features": ["age"], "examples": 3}, spark_environment(tmp_path)
    one, many = write_config(1, **keys), write_config(2, {"master": TWO_EXECUTORS, "conf": ON_LOOPBACK}, **keys)

    def on_spark(command, *flags):
        done = streameval(command, "-c", many, *flags, cwd=tmp_path, env=os.environ | environment, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout

    for command in ("replay", "backtest"):
        expected = printed(command, "-c", one, *FILES, "--format=json")
        assert figures(on_spark(command, *FILES, "--format=json")) == figures(expected)
        assert not shared_files()
    on_spark("backfill", *FILES)
    printed("backfill", "-c", one, *FILES)
    assert on_spark("sql", PAIRS, "--format=csv") == printed("sql", "-c", one, PAIRS, "--format=csv").replace("\r", "")
