import itertools
import logging
import os
from contextlib import ExitStack, closing

import pytest
from hypothesis import HealthCheck, settings

from harness.daemon import Served, write_config
from harness.kafka import HOW_TO_GET_JAVA, Broker, MockCluster, has_java
from harness.programs import unavailable
from streameval.cli.tuning import tune_for_batches

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """As in the command. Otherwise the garbage collector goes through all the libraries again and again."""
    tune_for_batches()


@pytest.fixture(autouse=True)
def _logging_as_in_a_new_process():
    """An executor's code quietens the log, and some tests run it in this process."""
    yield
    logging.getLogger("streameval").setLevel(logging.NOTSET)


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Apache Kafka or, where there is no Java, a mock. One for the session; tests keep apart by topic."""
    is_real = has_java() or os.environ.get("STREAMEVAL_REQUIRE_REAL")
    with closing(Broker(tmp_path_factory.mktemp("kafka"), secure=True) if is_real else MockCluster()) as started:
        yield started


@pytest.fixture(scope="session")
def broker(cluster):
    """For what only Apache Kafka can do."""
    if not cluster.is_real:
        unavailable(f"needs Apache Kafka: {HOW_TO_GET_JAVA}")
    return cluster


@pytest.fixture(params=["kafka-python", "confluent"])
def client(request, cluster):
    if request.param == "confluent" and not cluster.is_real:
        unavailable(f"needs Apache Kafka: {HOW_TO_GET_JAVA}")
    return request.param


@pytest.fixture
def serve(tmp_path):
    """Starts a `streameval` command that serves HTTP, and kills it after the test."""
    with ExitStack() as running:
        numbers = itertools.count()
        yield lambda *arguments, **options: running.enter_context(
            Served(arguments, tmp_path / f"streameval-{next(numbers)}.log", **options)
        )


@pytest.fixture
def daemon(serve, tmp_path, cluster):
    """Starts `streameval run` on some monitors. The daemons of one test share a state_dir."""

    def start(*monitors, client="kafka-python", kafka=None, on=cluster, flags=(), env=None, **top_level):
        config = write_config(tmp_path, on, monitors, {"client": client} | (kafka or {}), **top_level)
        return serve("run", "-c", config, *flags, env=env)

    return start
