"""The keys of the config and their defaults. Each task adds its own by subclassing `MonitorConfig`."""

import math
import re
import unicodedata
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, field, structs

from streameval.core.alerts_config import AlertsConfig, ModelConfig, with_own_limits
from streameval.core.calendar import Calendar
from streameval.core.kafka_config import KafkaConfig
from streameval.core.sections import Secret, Section, as_list
from streameval.core.times import DAY, HOUR, TICK, Duration, Micros, spell

Stream = Literal["predictions", "labels"]
STREAMS: tuple[Stream, Stream] = ("predictions", "labels")
Format = Literal["json", "connect", "debezium", "kserve", "avro", "protobuf"]

Positive = Annotated[int, Meta(gt=0)]
BucketLimit = Annotated[int, Meta(ge=16, le=1 << 22)]

_LONGEST_IN_TICKS: Micros = 90 * DAY
_SOURCE_NAME = re.compile(r"[\w.-]{0,249}")
_TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> "Address":
        host, _, port = text.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 65536):
            raise ValueError(f"{text!r} is not HOST:PORT, such as 127.0.0.1:10473 or 0.0.0.0:10473")
        return cls(host.strip("[]"), int(port))


def monitor_name(typed: str) -> str:
    """An accent is the same whether it was typed with its letter or after it."""
    return unicodedata.normalize("NFC", typed)


class RegistryConfig(Section, kw_only=True):
    url: Annotated[str, Meta(pattern="^https?://")]
    username: str | None = None
    password: Secret | None = None
    token: Secret | None = None
    ssl_cafile: str | None = None

    def __post_init__(self) -> None:
        if "@" in self.url:
            raise ValueError("take the credentials out of `url`, and give them as `username` and `password`")


class HttpConfig(Section, kw_only=True):
    tls_certfile: str | None = None
    tls_keyfile: str | None = None
    bearer_token: Secret | None = None

    def __post_init__(self) -> None:
        if self.tls_keyfile and not self.tls_certfile:
            raise ValueError("tls_keyfile needs tls_certfile")


class StreamConfig(Section, kw_only=True):
    """One source of a stream."""

    name: str = ""
    priority: int = 0
    proxy: bool = False
    topic: str | list[str] = []
    format: Format = "json"
    descriptor_file: str | None = None
    message: str | None = None
    jq: str | None = None
    gather: bool = False
    fields: dict[str, str | list[str]] = {}
    where: dict[str, str | list[str] | None] = {}
    constants: dict[str, Any] = {}
    timestamp_format: str | None = None
    max_silence: Duration | None = None
    silence_limit: Duration | None = None

    def __post_init__(self) -> None:
        if (self.descriptor_file or self.message) and not (
            self.descriptor_file and self.message and self.format == "protobuf"
        ):
            raise ValueError("`descriptor_file` and `message` go together, with `format: protobuf`")
        for topic in self.topics:
            if not _TOPIC_NAME.fullmatch(topic):
                raise ValueError(f"{topic!r} is no Kafka topic name; write several topics as a list")
        if (pattern := self.timestamp_format) and "%" not in pattern and pattern not in ("epoch", "excel"):
            raise ValueError(f"`timestamp_format` is {pattern!r}; write epoch, excel or a pattern such as %Y-%m-%d")

    @property
    def topics(self) -> list[str]:
        return list(dict.fromkeys(as_list(self.topic)))

    @property
    def uses_registry(self) -> bool:
        return self.format in ("avro", "protobuf") and not self.descriptor_file


class Source(NamedTuple):
    stream: Stream
    name: str
    """Empty for a stream's only source, unless the config names it."""
    keys: StreamConfig

    @property
    def key(self) -> str:
        """What its deliveries, its counters and its messages go by."""
        return f"{self.stream}/{self.name}" if self.name else self.stream


class MonitorConfig(Section, kw_only=True):
    name: str
    task: str
    predictions: StreamConfig | list[StreamConfig] = field(default_factory=StreamConfig)
    labels: StreamConfig | list[StreamConfig] = field(default_factory=StreamConfig)
    windows: Annotated[list[Duration], Meta(min_length=1, max_length=16)] = field(
        default_factory=lambda: [Duration("5m"), Duration("1h"), Duration("24h")]
    )
    window_by: Literal["label", "prediction"] = "label"
    label_wait: Duration = Duration("24h")
    lateness: Duration = Duration("1m")
    keep: Duration | None = None
    shards: Annotated[int, Meta(gt=0, le=4096)] = 1
    slices: Annotated[list[str], Meta(max_length=32)] = []
    features: list[str] = []
    categorical: list[str] = []
    examples: Annotated[int, Meta(ge=0, le=1000)] = 0
    default_label: Any = None
    unlabelled_where: dict[str, str | list[str] | None] = {}
    metrics: list[str] | None = None
    reference: str | None = None
    champion: str | None = None
    models: dict[str, ModelConfig] = {}
    alerts: AlertsConfig = field(default_factory=AlertsConfig)
    calendar: Calendar = field(default_factory=Calendar)

    buckets: BucketLimit = 4096
    slice_buckets: BucketLimit = 128
    class_buckets: BucketLimit | None = None
    max_models: Annotated[int, Meta(gt=0, le=1000)] = 100
    max_slice_values: Annotated[int, Meta(gt=0, le=65000)] = 1000
    max_classes: Annotated[int, Meta(gt=0, le=32000)] = 2000
    max_features: Annotated[int, Meta(gt=0, le=2000)] = 200
    max_record_bytes: Positive = 4 << 20
    max_nesting: Annotated[int, Meta(gt=0, le=256)] = 64
    max_jq_outputs: Positive = 10_000
    max_label_length: Positive = 1024

    def __post_init__(self) -> None:
        self.name = monitor_name(self.name)
        letters = "".join(one for one in self.name if not unicodedata.category(one).startswith("M"))
        if not re.fullmatch(r"\w[\w .-]*", letters) or len(self.name) > 64:
            raise ValueError(
                "`name` takes up to 64 letters, digits, spaces and _ . - and starts with a letter or digit"
            )
        lengths = [window.micros for window in self.windows]
        if min(lengths) < 1e6:
            raise ValueError("`windows` must each be at least 1s")
        if len(set(lengths)) < len(lengths):
            raise ValueError("`windows` names one length twice")
        if len(set(self.slices)) < len(self.slices):
            raise ValueError("`slices` names one field twice")
        if len(self.features) > self.max_features:
            raise ValueError(f"`features` has more than max_features ({self.max_features}); raise that limit")
        for stream in STREAMS:
            names = [source.name for source in self.sources(stream)]
            if len(set(names)) < len(names) or not all(map(_SOURCE_NAME.fullmatch, names)):
                raise ValueError(f"each source of `{stream}` needs a `name` of its own, of letters, digits and _ . -")
        if not self.sources("predictions"):
            raise ValueError("`predictions` needs at least one source")
        for key in ("priority", "proxy"):
            if any(getattr(source.keys, key) for source in self.sources("predictions")):
                raise ValueError(f"`{key}` is only for the sources of `labels`")
        if math.isinf(self.lateness.micros):
            raise ValueError("`lateness` must be finite")

    def sources(self, *streams: Stream) -> list[Source]:
        """Of these streams, or of both. One of several that has no name goes by its place in the list."""
        sources = []
        for stream in streams or STREAMS:
            given = self.predictions if stream == "predictions" else self.labels
            listed = given if isinstance(given, list) else [given]
            for place, keys in enumerate(listed, 1):
                sources.append(Source(stream, keys.name or (str(place) if len(listed) > 1 else ""), keys))
        return sources

    @property
    def streams(self) -> list[Stream]:
        """A monitor without labels watches only its predictions and their features."""
        return [stream for stream in STREAMS if self.sources(stream)]

    @property
    def has_labels(self) -> bool:
        return "labels" in self.streams

    @property
    def proxies(self) -> list[str]:
        """The names of those sources. One overrules those after it."""
        own = [one for one in self.sources("labels") if one.keys.proxy]
        return [one.name for one in sorted(own, key=lambda one: one.keys.priority)[::-1]]

    @property
    def stored_slices(self) -> list[str]:
        """The fields of `unlabelled_where` are stored as slices are, so that an edit of it can be followed."""
        return list(dict.fromkeys([*self.slices, *self.unlabelled_where]))

    @property
    def has_segments(self) -> bool:
        """Whether some can be more than one slice."""
        return self.has_labels and bool(self.features or len(self.slices) > 1)

    def maps(self, field: str, *streams: Stream) -> bool:
        """Whether any source gives a field that is read only if it is asked for."""
        return any(field in source.keys.fields or field in source.keys.constants for source in self.sources(*streams))

    @property
    def has_weights(self) -> bool:
        return self.maps("weight")

    def topics_of(self, *streams: Stream) -> list[str]:
        return list(dict.fromkeys(topic for source in self.sources(*streams) for topic in source.keys.topics))

    @property
    def topics(self) -> list[str]:
        return self.topics_of()

    def chosen_silence(self, source: Source) -> Duration | None:
        of_stream = self.alerts.predictions_silence if source.stream == "predictions" else self.alerts.labels_silence
        return source.keys.silence_limit or of_stream

    def silence_limit(self, source: Source) -> Micros:
        """Labels may come in rare batches, so by default only a silence that starts to lose pairs is too long."""
        chosen, holds_after = self.chosen_silence(source), source.keys.max_silence
        limit = (
            chosen.micros if chosen else HOUR if source.stream == "predictions" else max(self.label_wait.micros, HOUR)
        )
        return min(limit, holds_after.micros) if holds_after else limit

    def alerts_of(self, model: str) -> AlertsConfig:
        if model not in self.models:
            return self.alerts
        own = {key: value for key, value in structs.asdict(self.models[model].alerts).items() if value is not None}
        own |= {key: with_own_limits(getattr(self.alerts, key), own[key]) for key in ("floors", "ceilings")}
        return structs.replace(self.alerts, **own)

    @property
    def windows_in_ticks(self) -> dict[str, Micros]:
        """The windows as limits and history have them: of whole ticks, and with an end. Shortest first."""
        names = {}
        for window in sorted(self.windows, key=lambda window: window.micros):
            length = math.ceil(min(window.micros, _LONGEST_IN_TICKS) / TICK) * TICK
            names[length] = window.text if length == window.micros else spell(length)
        return {name: length for length, name in names.items()}

    @property
    def kept_for(self) -> Micros:
        """How long the ledger keeps a record."""
        longest = max((window.micros for window in self.windows if math.isfinite(window.micros)), default=0)
        return max(30 * DAY, longest + self.label_wait.micros) if self.keep is None else self.keep.micros

    def exactly(self, ids_are_text: bool = False) -> "MonitorConfig":
        """For sums that are never stored, so that a task may keep what makes a bounded figure exact."""
        return self

    def keeping_all(self) -> "MonitorConfig":
        """For a ledger that lasts no longer than its process."""
        return structs.replace(self, keep=Duration("all"))

    @property
    def memory(self) -> Micros:
        """How long an id is remembered after its arrival."""
        return self.label_wait.micros + self.lateness.micros


class SparkConfig(Section, kw_only=True):
    dir: str
    master: str | None = None
    conf: dict[str, str | int | float | bool] = {}


class Config(Section, kw_only=True):
    monitors: list[MonitorConfig]
    include: list[str] = []
    defaults: dict[str, Any] = {}
    kafka: KafkaConfig = field(default_factory=KafkaConfig)
    schema_registry: RegistryConfig | None = None
    listen: str = "127.0.0.1:10473"
    http: HttpConfig = field(default_factory=HttpConfig)
    state_dir: str = "streameval-state"
    checkpoint_interval: Duration = Duration("10s")
    spark: SparkConfig | None = None
    cache_megabytes: Positive = 256
    ledger_gigabytes: Annotated[float, Meta(gt=0)] = 20
    stall_timeout: Duration = Duration("5m")

    def __post_init__(self) -> None:
        Address.parse(self.listen)
        if math.isinf(self.checkpoint_interval.micros):
            raise ValueError("`checkpoint_interval` must be finite")
