"""The client seam on kafka-python."""

import copy
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml
from kafka import KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.consumer.fetcher import IsolationLevel
from kafka.errors import KafkaError, SaslAuthenticationFailedError, TopicAuthorizationFailedError
from kafka.net.sasl.oauth import AbstractTokenProvider
from kafka.record.default_records import DefaultRecordBatchBuilder

from streameval.core.errors import ConfigError, Unavailable, nearest
from streameval.core.kafka_config import KafkaConfig
from streameval.core.messages import BATCH_BYTES
from streameval.sources.kafka import client
from streameval.sources.kafka.client import Place, Topic
from streameval.sources.kafka.fetch import Fetch, Partition
from streameval.sources.kafka.login import REFUSED_TOKEN, tokens_for, unreadable
from streameval.sources.kafka.record_batches import KILOBYTE, RecordBatch, WholeBatches, parse_batches
from streameval.sources.kafka.tls import tls_context
from streameval.sources.kafka.tokens import Tokens

_TIMEOUT_MS = int(client.TIMEOUT_SECONDS * 1000)
_TEXT_OPTIONS = ("_id", "_rack", "_name", "_username", "_password", "_url", "_ciphers", "file")

logging.getLogger("kafka").propagate = False


class _Complaint:
    """A failed handshake or login reaches us as a bare timeout; only the connection that failed knows the cause."""

    cause: Exception | None = None

    def watch(self, manager: Any) -> None:
        connect = manager._connect

        def connect_watched(node: Any, connection: Any, **options: Any) -> Any:
            connection.close_future.add_errback(self._note)
            return connect(node, connection, **options)

        manager._connect = connect_watched

    def _note(self, error: Exception) -> None:
        # The first is kept, since the deadline may cut a later attempt short. A refused login says the most.
        if self.cause is None or isinstance(error, SaslAuthenticationFailedError):
            self.cause = error


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self.tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        return self.tokens.current().text.value

    def extensions(self) -> dict[str, str]:
        return self._extensions


def connection_settings(config: KafkaConfig) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "bootstrap_servers": config.servers.split(","),
        "client_id": "streameval",
        "security_protocol": config.security_protocol,
        "bootstrap_timeout_ms": _TIMEOUT_MS,
    }
    if tokens := tokens_for(config):
        settings["sasl_mechanism"] = "OAUTHBEARER"
        settings["sasl_oauth_token_provider"] = _TokenProvider(tokens, config.sasl_extensions)
    elif config.sasl_password:
        settings["sasl_mechanism"] = config.sasl_mechanism
        settings["sasl_plain_username"] = config.sasl_username
        settings["sasl_plain_password"] = config.sasl_password.value
    if context := tls_context(config):
        settings["ssl_context"] = context
    return settings


def consumer_settings(config: KafkaConfig) -> dict[str, Any]:
    tunable = {
        "group_id": config.group_id,
        "fetch_max_wait_ms": client.FETCH_WAIT_MS,
        "fetch_min_bytes": client.FETCH_MIN_BYTES,
        "fetch_max_bytes": 4 * BATCH_BYTES,
        "request_timeout_ms": 2 * _TIMEOUT_MS,
        "reconnect_backoff_max_ms": 1000,
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "metrics_enabled": False,
    }
    for key, value in config.options.items():
        if key not in KafkaConsumer.DEFAULT_CONFIG:
            raise ConfigError(
                f"kafka.options.{key}: unknown to kafka-python; {nearest(key, KafkaConsumer.DEFAULT_CONFIG)}"
            )
        try:
            tunable[key] = _typed(key, value)
        except (ValueError, TypeError, yaml.YAMLError):  # their messages quote the value, which may be a secret
            example = "a version, such as 3.9" if key == "api_version" else "a number, true, false or a plain word"
            raise ConfigError(f"kafka.options.{key}: expected {example}") from None
    # The checkpoint alone decides where reading starts, and a gap must be an error rather than a jump.
    return connection_settings(config) | tunable | {"enable_auto_commit": False, "auto_offset_reset": "none"}


def _typed(key: str, value: Any) -> Any:
    """The config leaves every scalar as text, and this client wants numbers and booleans."""
    if key == "api_version":
        return tuple(map(int, value.split(".") if isinstance(value, str) else value))
    return yaml.safe_load(value) if isinstance(value, str) and not key.endswith(_TEXT_OPTIONS) else value


class KafkaPythonClient:
    def __init__(self, settings: dict[str, Any], with_envelopes: bool) -> None:
        self._with_envelopes = with_envelopes
        self._network: Any = None
        self._complaint = _Complaint()
        self._gathering = {key: settings[key] for key in ("fetch_min_bytes", "fetch_max_wait_ms")}
        self._longest_hold_ms = settings["request_timeout_ms"] / 2
        provider = settings.get("sasl_oauth_token_provider")
        self._tokens = provider.tokens if isinstance(provider, _TokenProvider) else None
        if self._tokens:
            self._tokens.prepare_login()
        try:
            with self._as_unavailable():
                self._consumer = KafkaConsumer(**settings, kafka_client=self._make_network)
                self._consumer._fetcher.PartitionRecords = WholeBatches
        except Unavailable as error:
            if self._network:  # a failed constructor leaves its thread running
                self._network.close()
            if self._tokens and "SaslAuthenticationFailed" in str(error):
                raise Unavailable(f"{error}; {REFUSED_TOKEN}") from None
            if "disconnected" not in str(error):
                raise
            # A broker refuses by hanging up, and gives this client no reason.
            hint = "authentication: check the sasl_ keys" if "sasl_mechanism" in settings else "security_protocol"
            hint = f"that {REFUSED_TOKEN}" if self._tokens else hint
            raise Unavailable(f"{error}; a likely cause is {hint}") from None

    def topics(self, names: list[str]) -> dict[str, Topic]:
        found = self._ask_for_topics(names)
        # The library may answer with a request that it sent before it knew of these names.
        return found if found.keys() >= {*names} else self._ask_for_topics(names)

    def offsets(self, partitions: list[Partition], at: Place) -> dict[Partition, int | None]:
        theirs = [TopicPartition(*partition) for partition in partitions]
        with self._as_unavailable():
            if at == "written":
                found = self._written_offsets(theirs)
            elif isinstance(at, str):
                ask = self._consumer.beginning_offsets if at == "start" else self._consumer.end_offsets
                found = ask(theirs, timeout_ms=_TIMEOUT_MS)
            else:
                answers = self._consumer.offsets_for_times(
                    dict.fromkeys(theirs, int(at / 1000)), timeout_ms=_TIMEOUT_MS
                )
                found = {partition: answer and answer.offset for partition, answer in answers.items()}
        return {Partition(*partition): offset for partition, offset in found.items()}

    def assign(self, offsets: dict[Partition, int]) -> None:
        with self._as_unavailable():
            self._consumer.assign([TopicPartition(*partition) for partition in offsets])
            for partition, offset in offsets.items():
                self._consumer.seek(TopicPartition(*partition), offset)

    def poll(self, timeout_seconds: float, hold_seconds: float = 0) -> list[Fetch]:
        if self._tokens:
            self._tokens.renew_if_due()
        holding = {"fetch_min_bytes": 1, "fetch_max_wait_ms": int(min(hold_seconds * 1000, self._longest_hold_ms))}
        self._consumer._fetcher.config.update(holding if hold_seconds else self._gathering)
        in_flight = list(self._consumer._fetcher._fetch_futures)
        if hold_seconds and in_flight and not any(fetch.is_done for fetch in in_flight):
            _await_any(in_flight, timeout_seconds)  # the library's own wait costs several times as much
            return []
        with self._as_unavailable():
            polled = self._consumer.poll(timeout_seconds * 1000, max_records=BATCH_BYTES // KILOBYTE)
            batches = {Partition(*partition): list(map(_as_batch, own)) for partition, own in polled.items()}
            return parse_batches(batches, self._with_envelopes) if batches else []

    def positions(self, partitions: list[Partition]) -> dict[Partition, int]:
        with self._as_unavailable():
            found = {one: self._consumer.position(TopicPartition(*one), _TIMEOUT_MS) for one in partitions}
        return {partition: offset for partition, offset in found.items() if offset is not None}

    def set_paused(self, partitions: list[Partition], paused: bool) -> None:
        (self._consumer.pause if paused else self._consumer.resume)(*(TopicPartition(*one) for one in partitions))

    def commit(self, offsets: dict[Partition, int]) -> None:
        theirs = {
            TopicPartition(*partition): OffsetAndMetadata(offset, "", -1) for partition, offset in offsets.items()
        }
        with self._as_unavailable():
            self._consumer.commit(theirs, timeout_ms=1000)

    def close(self) -> None:
        with suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=500)

    def _ask_for_topics(self, names: list[str]) -> dict[str, Topic]:
        cluster, refreshed = self._network.cluster, threading.Event()
        with self._as_unavailable():
            cluster.set_topics(names)
            update = cluster.request_update()  # the consumer's own calls for this wait without limit
            update.add_both(lambda _: refreshed.set())
            if not refreshed.wait(client.TIMEOUT_SECONDS):
                raise Unavailable("no broker answered a request for metadata")
            if denied := cluster.unauthorized_topics & set(names):
                raise Unavailable(unreadable(denied))
            if update.failed() and not _is_about_missing_topics(update.exception):
                raise Unavailable(f"no metadata: {update.exception!r}")
            found = {name: cluster.partitions_for_topic(name) for name in names}
            ids = {name: cluster.topic_id(name) for name in names}
        return {name: Topic(ids[name] and ids[name].hex, sorted(numbers)) for name, numbers in found.items() if numbers}

    def _written_offsets(self, partitions: list[TopicPartition]) -> Any:
        """The library asks only at its fetcher's own isolation level, so a copy of that asks."""
        fetcher = copy.copy(self._consumer._fetcher)
        fetcher._isolation_level = IsolationLevel.READ_UNCOMMITTED
        return fetcher.end_offsets(partitions, _TIMEOUT_MS)

    def _make_network(self, **settings: Any) -> Any:
        self._network = KafkaConsumer.DEFAULT_CONFIG["kafka_client"](**settings)
        self._complaint.watch(self._network._manager)
        return self._network

    @contextmanager
    def _as_unavailable(self) -> Iterator[None]:
        self._complaint.cause = None
        try:
            yield
        except Unavailable:
            raise
        except TopicAuthorizationFailedError as error:
            topics = error.args[0]
            raise Unavailable(unreadable([topics] if isinstance(topics, str) else topics)) from None
        except Exception as error:  # codecs, sockets and TLS each raise their own, and any leaves the consumer unusable
            cause = f"; {self._complaint.cause}" if self._complaint.cause else ""
            raise Unavailable(f"{error if isinstance(error, KafkaError) else repr(error)}{cause}") from None


def _await_any(futures: list[Any], timeout_seconds: float) -> None:
    answered = threading.Event()
    for future in futures:
        future.add_both(lambda _: answered.set())
    answered.wait(timeout_seconds)


def _as_batch(record: Any) -> RecordBatch:
    """A record of the formats before Kafka 0.11 is written again as a batch of one."""
    if isinstance(record, RecordBatch):
        return record
    builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, batch_size=0)
    builder.append(0, 0, record.key, record.value, [])
    body = memoryview(builder.build())[builder.HEADER_STRUCT.size :]
    return RecordBatch(body, 1, record.offset, -1 if record.timestamp is None else record.timestamp, True, 0)


def _is_about_missing_topics(error: Any) -> bool:
    return type(error).__name__ == "UnknownTopicOrPartitionError"
