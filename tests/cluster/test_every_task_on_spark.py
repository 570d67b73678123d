"""Every task and format at once, from a real Kafka through a real Spark."""

import io
import json
import time
from contextlib import closing

import fastavro
import pytest

from harness.spark import ON_LOOPBACK, TWO_EXECUTORS, spark_environment
from tests.ledger.test_every_task import CASES
from tests.support import registry as schemas
from tests.support.engine import T0
from tests.support.ledgers import HOUR, keys_of, unruly
from tests.support.protos import compiled
from tests.support.twins import figures

pytestmark = pytest.mark.long_spark


def test_every_task_gives_the_figures_of_one_shard_from_avro_protobuf_and_jq(broker, daemon, tmp_path):
    """One schema serves all tasks: a message holds its record as text, which jq opens."""
    wrapped = compiled(tmp_path / "protos", wrapped="message Wrapped { string text = 1; }")("Wrapped")
    protobuf = {"format": "protobuf", "descriptor_file": str(tmp_path / "protos/descriptors.pb"), "message": "Wrapped"}
    shift, monitors, sent = int(time.time()) - T0 - 12 * HOUR, [], 0
    with closing(schemas.Registry()) as registry:
        frame = registry.store("wrapped", schema := schemas.record_schema(text="string"))

        def as_avro(text):
            fastavro.schemaless_writer(sink := io.BytesIO(), json.loads(schema), {"text": text})
            return frame + sink.getvalue()

        formats = {
            "predictions": ({"format": "avro"}, as_avro),
            "labels/users": (protobuf, lambda text: wrapped(text=text).SerializeToString()),
            "labels/reviews": ({}, lambda text: {"text": text}),
        }
        for task, own_keys, _, _ in CASES:
            keys, hours = keys_of(task) | own_keys | {"features": ["w"], "windows": ["7d"]}, unruly(task, len(task))
            sources = []
            for given, (source, (format_, encode)) in zip(
                [keys["predictions"], *keys["labels"]], formats.items(), strict=True
            ):
                records = [one | {"timestamp": one["timestamp"] + shift} for hour in hours for one in hour[source]]
                broker.send(topic := broker.topic(), [encode(json.dumps(one)) for one in records])
                sources.append(given | format_ | {"topic": topic, "jq": ".text | fromjson"})
                sent += 2 * len(records)
            keys |= {"predictions": sources[0], "labels": sources[1:]}
            monitors += [keys | {"name": f"{task}-{shards}", "shards": shards} for shards in (1, 2)]
        running = daemon(
            *monitors,
            schema_registry={"url": registry.url, "username": schemas.USER, "password": schemas.PASSWORD},
            spark={"master": TWO_EXECUTORS, "dir": str(tmp_path / "shared"), "conf": ON_LOOPBACK},
            env=spark_environment(tmp_path),
        )
        running.when_read(sent, timeout=300)
        defaulting = [one["name"] for one in monitors if "default_label" in one]
        page = running.when(
            lambda page: not any(page("waiting_records", monitor=one, stream="predictions") for one in defaulting)
        )
        assert running.stop() == 0
    assert (page("records_total"), page("records_total", outcome="rejected")) == (sent, 0)
    for task, *_ in CASES:
        assert page("window_pairs", monitor=f"{task}-2") > 5
        assert figures(page, f"{task}-2") == pytest.approx(figures(page, f"{task}-1"), nan_ok=True)
