import pytest

from harness.programs import ROOT
from harness.spark import ON_LOOPBACK, TWO_EXECUTORS, spark_environment
from streameval.cluster.spark import Spark
from streameval.core.config import SparkConfig
from tests.support.shards import InProcess, OnExecutors


@pytest.fixture(scope="session")
def running_spark(tmp_path_factory):
    """The config of one Spark for the session, whose driver is this process."""
    folder = tmp_path_factory.mktemp("spark")
    conf = ON_LOOPBACK | {"spark.executorEnv.PYTHONPATH": str(ROOT), "spark.log.level": "OFF"}
    config = SparkConfig(dir=str(folder), master=TWO_EXECUTORS, conf=conf)
    with pytest.MonkeyPatch.context() as patch:
        for name, value in spark_environment(folder).items():
            patch.setenv(name, value)
        (spark := Spark(config, "tests")).start()
    yield config
    spark._context().stop()


@pytest.fixture(params=["stand-in", pytest.param("real", marks=pytest.mark.long_spark)])
def spark(request):
    return InProcess() if request.param == "stand-in" else OnExecutors(request.getfixturevalue("running_spark"))
