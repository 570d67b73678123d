"""What a monitor with shards says when it cannot run."""

import sys
import sysconfig
import venv
from pathlib import Path
from urllib.parse import quote

import pytest

from harness.daemon import write_config
from harness.programs import free_port
from harness.spark import S3_SECRET, s3_dir
from streameval.cluster.spark import Spark
from streameval.core.config import SparkConfig
from streameval.core.errors import ConfigError, StateError
from streameval.store.shared import SharedFolder
from tests.support.records import monitor_on, send_pairs
from tests.support.shards import InProcess, Sharded


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyspark", None)
    with pytest.raises(ConfigError, match=r"monitor m: .* install streameval\[spark\]"):
        Spark(SparkConfig(dir="/unused"), "m")


@pytest.mark.long_spark
def test_a_daemon_without_the_extra_stops_only_the_monitor_that_needs_it(broker, serve, tmp_path):
    """It runs in an environment of its own, which has every package of this one but pyspark."""
    venv.create(bare := tmp_path / "venv", symlinks=True)
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith(("pyspark", "py4j")):
            (next(bare.glob("lib/*/site-packages")) / package.name).symlink_to(package)
    send_pairs(broker, monitor := monitor_on(broker), range(10))
    monitors = [monitor, monitor | {"name": "many", "shards": 2}]
    config = write_config(tmp_path, broker, monitors, spark={"dir": str(tmp_path / "shared")})
    running = serve("run", "-c", config, command=[bare / "bin/python", "-m", "streameval"])
    running.when(lambda page: page("monitor_up", monitor="many") == 0)
    assert "`shards` needs the extra `spark`; install streameval[spark]" in running.log
    assert "Traceback" not in running.log
    send_pairs(broker, monitor, range(10, 20))
    running.when(lambda page: (page("window_pairs", monitor="m"), page("monitor_up")) == (20, 1))


@pytest.mark.parametrize("typed", [quote(S3_SECRET, safe=""), S3_SECRET], ids=["escaped", "as it is"])
def test_a_dir_out_of_reach_is_named_without_its_keys(monkeypatch, typed):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    uri = s3_dir(f"127.0.0.1:{free_port()}").replace(quote(S3_SECRET, safe=""), typed)
    with pytest.raises(StateError, match=r"cannot write to spark\.dir, s3://bucket/streameval") as raised:
        SharedFolder(uri, "m").require_usable()
    assert "s3-secret" not in str(raised.value)


def test_a_folder_that_executors_do_not_share_is_refused(tmp_path):
    class Elsewhere(InProcess):
        def map(self, inputs, work):
            (tmp_path / "shared").rename(tmp_path / "on-the-driver")
            return super().map(inputs, work)

    Sharded(tmp_path, 2).engine.require_shared_dir()
    with pytest.raises(ConfigError, match=r"an executor does not see the driver's files in spark\.dir"):
        Sharded(tmp_path, 2, Elsewhere()).engine.require_shared_dir()


def test_a_master_or_a_dir_out_of_reach_stops_only_its_monitor(cluster, daemon, tmp_path):
    pytest.importorskip("pyspark")
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared/no-dir").write_text("a file, where its folder should be")
    spark = {"master": f"spark://127.0.0.1:{free_port()}", "dir": str(tmp_path / "shared")}
    send_pairs(cluster, monitor := monitor_on(cluster), range(10))
    running = daemon(monitor, *(monitor | {"name": name, "shards": 2} for name in ("no-master", "no-dir")), spark=spark)
    running.when(lambda page: (page("window_pairs", monitor="m"), page("monitor_up")) == (10, 1))
    assert f"no-master: stopped, with its state as it was: cannot start Spark on {spark['master']}" in running.log
    assert "no-dir: stopped, with its state as it was: cannot write to spark.dir" in running.log
