"""What one would write by hand: json, a dict join and river's rolling metrics. It stores nothing.

It keeps one window and no slices, which is less than the daemon is asked to do beside it.
usage: kafka SERVERS RECORDS TOPIC... | files PREDICTIONS LABELS
"""

import json
import sys
from collections.abc import Iterator
from typing import Any

from river import metrics, utils

WINDOW = 100_000


class RollingMetrics:
    def __init__(self) -> None:
        self._rolling = utils.Rolling(metrics.ConfusionMatrix, window_size=WINDOW)
        self._confusion = self._rolling.obj
        self._auc = metrics.RollingROCAUC(WINDOW)

    def update(self, label: bool, score: float) -> None:
        self._rolling.update(label, score >= 0.5)
        self._auc.update(label, score)

    def __str__(self) -> str:
        return f"{metrics.Precision(cm=self._confusion)} {metrics.Recall(cm=self._confusion)} {self._auc}"


def from_kafka(servers: str, records: str, *topics: str) -> Iterator[Any]:
    from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition

    settings = {
        "group.id": "script",
        "enable.auto.commit": False,
        "fetch.queue.backoff.ms": 10,
        "enable.metrics.push": False,
    }
    consumer = Consumer(settings | {"bootstrap.servers": servers})
    known = consumer.list_topics().topics
    consumer.assign([TopicPartition(topic, n, OFFSET_BEGINNING) for topic in topics for n in known[topic].partitions])
    remaining = int(records)
    while remaining > 0:
        messages = consumer.consume(10_000, 0.25)
        remaining -= len(messages)
        yield from (message.value() for message in messages)
    consumer.close()


def from_files(*paths: str) -> Iterator[Any]:
    for path in paths:
        with open(path) as lines:
            yield from lines


def main() -> None:
    rolling, waiting = RollingMetrics(), {}
    for value in {"kafka": from_kafka, "files": from_files}[sys.argv[1]](*sys.argv[2:]):
        record = json.loads(value)
        other = waiting.pop(record["id"], None)
        if other is None:
            waiting[record["id"]] = record
        elif "label" in record:
            rolling.update(bool(record["label"]), other["score"])
        else:
            rolling.update(bool(other["label"]), record["score"])
    assert not waiting
    print(rolling)


if __name__ == "__main__":
    main()
