"""Apache Flink on loopback."""

import re
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, TopicPartition

from tests.support.programs import Process, maven_jars

CLUSTER = Path(__file__).with_name("cluster")
LIGHT_JVM = ("-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


class Flink(Process):
    """A cluster in one process that runs one script, from the newest checkpoint in the folder if there is one."""

    def __init__(self, script, folder, parallelism, jvm=LIGHT_JVM, settings=None):
        self._checkpoints = folder / "checkpoints"
        (folder / "tmp").mkdir(parents=True, exist_ok=True)
        (folder / "job.sql").write_text(script)
        settings = {
            "parallelism.default": parallelism,
            "execution.checkpointing.dir": self._checkpoints.as_uri(),
            "execution.checkpointing.num-retained": 3,
            "restart-strategy.type": "none",
            "taskmanager.memory.managed.size": "512m",
            "taskmanager.memory.network.min": "128m",
            "taskmanager.memory.network.max": "128m",
            "heartbeat.timeout": "5 min",
            "pekko.ask.timeout": "5 min",
            "rest.bind-port": 0,
            **dict.fromkeys(("rest.address", "rest.bind-address", "jobmanager.rpc.address"), "127.0.0.1"),
            **dict.fromkeys(("jobmanager.bind-host", "taskmanager.bind-host", "taskmanager.host"), "127.0.0.1"),
        } | (settings or {})
        if self.checkpoints():
            settings["execution.state-recovery.path"] = self.checkpoints()[-1].parent.as_uri()
        command = ["java", *jvm, f"-Djava.io.tmpdir={folder / 'tmp'}", "-cp", f"{maven_jars(CLUSTER / 'pom.xml')}/*"]
        command += [CLUSTER / "RunJob.java", folder / "job.sql", *(f"{key}={value}" for key, value in settings.items())]
        super().__init__(command, folder / f"flink-{len(list(folder.glob('*.log')))}.log")

    def checkpoints(self):
        complete = self._checkpoints.glob("*/chk-*/_metadata")
        return sorted(complete, key=lambda path: int(path.parent.name.removeprefix("chk-")))


def topic_settings_in(script):
    return dict(re.findall(r"--config (\S+)=(\S+)", script))


def end_offsets(broker, topic, partitions):
    consumer = Consumer(broker.settings(**{"group.id": "tests"}))
    ends = {n: consumer.get_watermark_offsets(TopicPartition(topic, n), 60)[1] for n in range(partitions)}
    consumer.close()
    return ends


def read_topic(broker, topic, partitions=1):
    """The key and value of each committed record."""
    consumer = Consumer(broker.settings(**{"group.id": "tests", "enable.partition.eof": True}))
    consumer.assign([TopicPartition(topic, number, -2) for number in range(partitions)])
    records, ended = [], set()
    while len(ended) < partitions:
        message = consumer.poll(60)
        if message.error():
            assert message.error().code() == KafkaError._PARTITION_EOF, message.error()
            ended.add(message.partition())
        else:
            records.append((message.key(), message.value()))
    consumer.close()
    return records
