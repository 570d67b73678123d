"""Apache Kafka on loopback or, without Java, librdkafka's mock cluster."""

import json
import logging
import shutil
import socket
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

from confluent_kafka import Consumer, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    NewPartitions,
    NewTopic,
    ResourcePatternType,
    ResourceType,
)
from kafka.record.memory_records import MemoryRecords

from harness.programs import Process, eventually, free_port, maven_jars

HOW_TO_GET_JAVA = "install Java 17 and Maven (Debian: apt-get install default-jdk-headless maven)"
PASSWORD = "s3cret-0123-for-tests"

_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_QUIET = logging.getLogger("tests.librdkafka")
_QUIET.disabled = True


def has_java():
    return bool(shutil.which("javac") and shutil.which("mvn"))


def make_certificate(folder, issuer=None):
    """For 127.0.0.1. Without an issuer's certificate and key it is self-signed, and serves as an authority too."""
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2"]
    if issuer:
        command += ["-subj", "/CN=localhost/OU=issued", "-CA", issuer[0], "-CAkey", issuer[1]]
        command += ["-addext", "basicConstraints=CA:FALSE"]
    else:
        command += ["-subj", "/CN=localhost"]
    command += ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost", "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key


class _Cluster:
    def settings(self, **more):
        return {"bootstrap.servers": self.address, "logger": _QUIET, "enable.metrics.push": False} | more

    def producer(self, **settings):
        return Producer(self.settings(**{"linger.ms": 20, "enable.idempotence": True} | settings))

    def send(self, topic, records, timestamps=None, partition=-1, **settings):
        """Records are dicts, bytes, None, or (key, value, headers). Timestamps are in seconds."""
        producer, failures = self.producer(**settings), []
        for at, record in enumerate(records):
            key, value, headers = record if isinstance(record, tuple) else (None, record, None)
            value = json.dumps(value).encode() if isinstance(value, dict) else value
            stamp = int(timestamps[at] * 1000) if timestamps is not None else 0
            while len(producer) > 50_000:
                producer.poll(0.05)
            producer.produce(
                topic,
                value,
                key,
                partition,
                lambda error, _: error and failures.append(error),
                timestamp=stamp,
                headers=headers,
            )
        assert producer.flush(120) == 0
        assert not failures


class Broker(_Cluster):
    """With `secure`, it also listens for TLS, mutual TLS, and SASL with and without TLS, and obeys ACLs."""

    is_real = True
    options = {}

    def __init__(self, folder, secure=False):
        self._folder = Path(folder)
        names = ["PLAINTEXT", "CONTROLLER", *(["SSL", "MUTUAL", "SASL_PLAINTEXT", "SASL_SSL"] if secure else [])]
        self.addresses = {name: f"127.0.0.1:{free_port()}" for name in names}
        self.address = self.addresses["PLAINTEXT"]
        protocols = {"CONTROLLER": "PLAINTEXT", "MUTUAL": "SSL"}
        properties = {
            "process.roles": "broker,controller",
            "node.id": 1,
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(f"{name}:{protocols.get(name, name)}" for name in names),
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.bootstrap.servers": self.addresses["CONTROLLER"],
            "log.dirs": self._folder / "data",
            "log.retention.ms": -1,
            "log.index.size.max.bytes": 1 << 20,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "log.cleaner.backoff.ms": 500,
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "broker.session.timeout.ms": 20_000,
        }
        properties |= self._security() if secure else {}
        self._properties = self._folder / "server.properties"
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        jars = maven_jars(Path(__file__).with_name("broker") / "pom.xml")
        self._java = ["java", "-Xmx768m", *_QUICK_START]
        self._java += ["-cp", f"{jars}/*:{self._folder / 'classes'}", f"-Dtokens.file={self._folder / 'tokens'}"]
        self._java.append(f"-Dextensions.file={self._folder / 'extensions'}")
        if secure:
            (self._folder / "tokens").touch()
            (self._folder / "extensions").touch()
            compiling = ["javac", *(f"-J{flag}" for flag in _QUICK_START), "-proc:none"]
            compiling += ["-cp", f"{jars}/*", "-d", self._folder / "classes"]
            subprocess.run([*compiling, Path(__file__).with_name("broker") / "TokenValidator.java"], check=True)
        users = [f"--add-scram=SCRAM-SHA-{bits}=[name=reader,password={PASSWORD}]" for bits in (256, 512)]
        formatting = ["kafka.tools.StorageTool", "format", "--standalone", "-t", "c3RyZWFtZXZhbC10ZXN0cw", *users]
        subprocess.run([*self._java, *formatting, "-c", self._properties], check=True, capture_output=True)
        self.start()

    def start(self):
        self.process = Process([*self._java, "kafka.Kafka", self._properties], self._folder / "broker.log")
        host, port = self.address.split(":")

        def accepts():
            with socket.socket() as probe:
                return probe.connect_ex((host, int(port))) == 0

        self.process.until(accepts, 180)
        self.admin = AdminClient(self.settings())
        self.process.until(lambda: self.admin.list_topics(timeout=60).brokers)

    def stop(self):
        self.admin = None
        self.process.stop()

    def close(self):
        self.admin = None
        self.process.kill()

    def topic(self, partitions=1, name=None, **config):
        name = name or f"t-{uuid.uuid4().hex[:12]}"
        self.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result()
        self._await_leaders(name, partitions)
        return name

    def add_partitions(self, topic, total):
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        self._await_leaders(topic, total)

    def delete_topic(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        eventually(lambda: topic not in self.admin.list_topics(timeout=30).topics)

    def delete_records(self, topic, before_offsets):
        answers = self.admin.delete_records([TopicPartition(topic, *item) for item in before_offsets.items()])
        for answer in answers.values():
            answer.result()

    def allow_only(self, topic, operation):
        """From now on, the user `reader` may do nothing else with the topic."""
        place = (ResourceType.TOPIC, topic, ResourcePatternType.LITERAL)
        rule = AclBinding(*place, "User:reader", "*", AclOperation[operation], AclPermissionType.ALLOW)
        self.admin.create_acls([rule])[rule].result()

    def tokens_shown(self):
        return (self._folder / "tokens").read_text().split()

    def extensions_shown(self, token):
        lines = (line.split(" ", 2) for line in (self._folder / "extensions").read_text().splitlines())
        return {name: value for shown_with, name, value in lines if shown_with == token}

    def stored_batches(self, topic):
        """The first partition's record batches, as they lie on the broker's disk."""
        batches = []
        for segment in sorted((self._folder / "data" / f"{topic}-0").glob("*.log")):
            with suppress(FileNotFoundError):  # the cleaner has just replaced it
                batches += iter(MemoryRecords(segment.read_bytes()).next_batch, None)
        return batches

    def committed(self, group, topic, partitions):
        consumer = Consumer(self.settings(**{"group.id": group}))
        try:
            return [one.offset for one in consumer.committed([TopicPartition(topic, n) for n in range(partitions)], 30)]
        finally:
            consumer.close()

    def _await_leaders(self, topic, partitions):
        consumer = Consumer(self.settings(**{"group.id": "tests"}))

        def all_answer():
            try:
                return all(consumer.get_watermark_offsets(TopicPartition(topic, n), 5) for n in range(partitions))
            except KafkaException:
                return False

        eventually(all_answer)
        consumer.close()

    def _security(self):
        self.certificate, self.key = make_certificate(self._folder)
        # The broker's own is an issued one, since OpenSSL may not look for a self-signed one in a revocation list.
        (issued := self._folder / "issued").mkdir()
        self.own_certificate, own_key = make_certificate(issued, issuer=(self.certificate, self.key))
        keystore = self._folder / "keystore.pem"
        keystore.write_text(own_key.read_text() + self.own_certificate.read_text())
        module = "org.apache.kafka.common.security"
        logins = {"plain": f'{module}.plain.PlainLoginModule required user_reader="{PASSWORD}";'}
        logins |= dict.fromkeys(("scram-sha-256", "scram-sha-512"), f"{module}.scram.ScramLoginModule required;")
        logins["oauthbearer"] = (
            f'{module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="b";'
        )
        # With any limit on sessions, the broker also ends each one when its token expires.
        tokens = {"sasl.server.callback.handler.class": "TokenValidator", "connections.max.reauth.ms": 3_600_000}
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "allow.everyone.if.no.acl.found": "true",
            **{
                f"listener.name.{listener}.oauthbearer.{key}": value
                for listener in ("sasl_plaintext", "sasl_ssl")
                for key, value in tokens.items()
            },
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.mutual.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": ",".join(logins).upper(),
            **{
                f"listener.name.{listener}.{mechanism}.sasl.jaas.config": login
                for listener in ("sasl_plaintext", "sasl_ssl")
                for mechanism, login in logins.items()
            },
        }


class MockCluster(_Cluster):
    """It has no topic administration, offsets by time, or sound transactions, and keeps about 5 MB a partition."""

    is_real = False
    options = {"api_version": "2.3"}

    def __init__(self):
        self._owner = Producer({"test.mock.num.brokers": 1, "logger": _QUIET})
        (broker,) = self._owner.list_topics(timeout=30).brokers.values()
        self.address = f"{broker.host}:{broker.port}"

    def topic(self, partitions=1):
        name = f"t-{uuid.uuid4().hex[:12]}"
        self._owner.list_topics(name, timeout=30)
        return name

    def close(self):
        self._owner = None
