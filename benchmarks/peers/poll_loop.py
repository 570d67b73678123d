"""kafka-python's poll() and nothing else. usage: SERVERS RECORDS TOPIC..."""

import sys

from kafka import KafkaConsumer, TopicPartition

if __name__ == "__main__":
    servers, records, *topics = sys.argv[1:]
    consumer = KafkaConsumer(
        bootstrap_servers=servers, auto_offset_reset="earliest", max_poll_records=10_000, metrics_enabled=False
    )
    consumer.assign([TopicPartition(topic, n) for topic in topics for n in consumer.partitions_for_topic(topic)])
    remaining = int(records)
    while remaining > 0:
        remaining -= sum(map(len, consumer.poll(timeout_ms=250).values()))
    consumer.close()
