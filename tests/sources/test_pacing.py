import time
from contextlib import closing

from streameval.config.schema import KafkaConfig
from streameval.sources.client import connector
from streameval.sources.reader import Reader
from streameval.times import SECOND
from tests.support.programs import eventually

RECORDS, A_SECOND = 120_000, 1000


def test_a_busy_partition_waits_for_stream_time_and_then_loses_nothing(broker, client):
    topic, start, read = broker.topic(1), int(time.time()) - 1000, []
    broker.send(topic, [b"%d" % n for n in range(RECORDS)], [start + n / A_SECOND for n in range(RECORDS)])
    connect = connector(KafkaConfig(bootstrap_servers=broker.address, client=client), with_envelopes=False)
    with closing(Reader("m", connect, [topic], {}, "start")) as reader:

        def is_done_at(now):
            read.extend(int(value) for batch in reader.poll() for value in batch.messages.values)
            reader.pace(now * SECOND, [])
            return reader.has_read_backlog(counting_paused=True)

        eventually(lambda: is_done_at(start))
        assert 25_000 < len(read) < RECORDS / 2
        eventually(lambda: is_done_at(start + RECORDS / A_SECOND))
    assert read == list(range(RECORDS))
