"""The report of `streameval check`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import structs
from rich import filesize
from rich.console import Console

from streameval.cluster.dealing import spark_section
from streameval.cluster.readiness import require_cluster
from streameval.config.guesses import likeliest_path
from streameval.config.load import Loaded
from streameval.config.yaml_text import as_yaml
from streameval.core import logs
from streameval.core.config import STREAMS, Config, MonitorConfig, Source
from streameval.core.errors import Failure, StateError, Unavailable, rejected_subject
from streameval.core.messages import Delivery
from streameval.core.times import END, SECOND, Duration, spell, wall_clock
from streameval.daemon.check.size import RowBytes, ledger_row_bytes, size_when_full
from streameval.daemon.check.stream import StreamFindings, shortened
from streameval.decode.binary_formats import binary_reader
from streameval.decode.decoder import Decoder
from streameval.engine.edits import effect_of_edits, effect_of_keep
from streameval.engine.engine import Engine, Setup
from streameval.engine.intake import Reading
from streameval.export.table import plain, table
from streameval.join.mismatch import why_no_match
from streameval.sources.kafka.client import Client
from streameval.sources.kafka.connector import connector
from streameval.sources.kafka.sample import TopicSample, sample_topics
from streameval.store.directory import require_known_format, stored_manifest
from streameval.store.store import Store
from streameval.tasks import make_task

_RECENT_RECORDS = 5_000
_SAMPLE_SIZES = (_RECENT_RECORDS, 50_000, 500_000)
_SEARCHED_PREDICTIONS = 100_000
_PROCESS_MEGABYTES = 250
_STORED_ID_BYTES = 100


def run_check(loaded: Loaded, monitors: list[MonitorConfig], offline: bool, console: Console) -> None:
    config = loaded.config
    for monitor in monitors:
        if monitor.shards > 1:
            spark_section(config, monitor)
    connect = connector(config.kafka, with_envelopes=True)
    checks = [_MonitorCheck(config, monitor, connect, console) for monitor in monitors]
    console.print(plain(f"The config is valid: {', '.join(f'{one.name} ({one.task})' for one in monitors)}."))
    if config.defaults or config.include or len(monitors) < len(config.monitors):
        merged = as_yaml({"monitors": [loaded.written[monitor.name] for monitor in monitors]})
        console.print(plain("As merged:"), *map(plain, logs.redacted(merged).splitlines()), sep="\n", soft_wrap=True)
    if offline:
        return
    problems = []
    for monitor, check in zip(monitors, checks, strict=True):
        try:
            problems += check.run()
        except Unavailable as error:
            raise Failure(f"cannot read the topics of {monitor.name} at {config.kafka.servers}: {error}") from None
    if problems:
        raise Failure(f"the daemon would be useless. {' '.join(problems)}")
    console.print(plain("The daemon would work.", "bold green"))


class _MonitorCheck:
    def __init__(self, config: Config, monitor: MonitorConfig, connect: Callable[[], Client], console: Console) -> None:
        self._config, self._monitor, self._connect, self._console = config, monitor, connect, console
        reader_of, task = partial(binary_reader, config.schema_registry), make_task(monitor)
        self._task = task
        reading = Reading(reader_of, logs_rejections=False)  # the report sums them up
        self._engine = Engine(structs.replace(monitor, windows=[Duration("all")]), Store(), Setup(reading=reading))
        self._decoders = {
            source.key: Decoder(monitor, task, source, reader_of(source.keys)) for source in monitor.sources()
        }
        self._problems: list[str] = []
        self._has_matches = False

    def run(self) -> list[str]:
        self._console.line()
        self._say(self._monitor.name, "bold underline")
        if self._monitor.shards > 1:
            self._check_cluster()
        found = {stream: [self._check_source(one) for one in self._monitor.sources(stream)] for stream in STREAMS}
        predictions, labels = ([one for one in found[stream] if one.ids] for stream in STREAMS)
        for one in labels if predictions else ():
            self._check_join(predictions, one)
        if predictions:
            for notice in self._engine.report(has_read_all=True).notices:
                if notice.kind != "ids" or (self._has_matches and notice.text.startswith("many")):
                    self._say(f"In the sample, {notice.text}.", "yellow")
            self._show_features()
            self._estimate_size(predictions, labels)
        self._check_stored_state()
        return [f"{self._monitor.name}: {problem}." for problem in self._problems]

    def _say(self, text: str, style: str = "") -> None:
        self._console.print(plain(text, style))

    def _fail(self, problem: str) -> None:
        self._say(f"Problem: {problem}.", "bold red")
        self._problems.append(problem)

    def _check_cluster(self) -> None:
        try:
            require_cluster(self._config, self._monitor)
        except Failure as error:
            self._fail(logs.redacted(str(error)).removeprefix(f"monitor {self._monitor.name}: "))
        else:
            self._say(f"Spark starts, and spark.dir can be written, for {self._monitor.shards} shards.")

    def _check_source(self, source: Source) -> StreamFindings:
        stream, topics = source.key, source.keys.topics
        for records in _SAMPLE_SIZES:  # on a topic that both streams share, one of them may be rare
            sample = sample_topics(self._connect, topics, records)
            found = StreamFindings(self._decoders[stream], sample)
            if found.ids or sum(map(len, sample.batches)) < records // 2 or not self._may_be_among_others(found):
                break
        self._engine.ingest(Delivery([(stream, messages) for messages in found.messages], wall_clock()))
        usable, rejected = len(found.ids), found.causes.total()
        self._say(
            f"{stream} ({', '.join(topics)}): {usable:,} usable, {found.skipped:,} skipped, {rejected:,} rejected"
        )
        if found.examples:
            columns = list(dict.fromkeys(name for example in found.examples for name in example))
            rows = ([example.get(name, "") for name in columns] for example in found.examples)
            self._console.print(table("as understood", columns, rows, numeric=False))
        for title, text in found.jq_example.items():
            self._say(f"  {title}: {text}")
        for cause, count in found.causes.most_common(10):
            (reason, field, words), (where, fields) = cause, found.first_of_cause[cause]
            self._say(f"  {count:,} × {reason}: {rejected_subject(field)} {words} (first at {where})", "yellow")
            if fields and reason == "missing_field":
                self._say(f"    the fields there: {', '.join(map(shortened, fields))}")
                plan = self._decoders[stream].plan
                name = next((name for name in plan.paths if plan.spelled(name) == field), field)
                if likely := likeliest_path(name, fields):
                    self._say(f'    perhaps add `fields: {{{name}: "{likely}"}}` to {stream}')
        for topic in sample.missing_topics:
            self._fail(f"the topic {topic} does not exist")
        if not usable and (rejected or found.skipped):
            self._fail(
                f"none of the sampled {stream} is usable{'' if rejected else '; all were skipped, so check `where`'}"
            )
        elif not usable and not sample.missing_topics:
            self._fail(f"there are no {stream} in {', '.join(topics)} yet")
        return found

    def _may_be_among_others(self, found: StreamFindings) -> bool:
        return bool(found.skipped or {*self._monitor.topics_of("predictions")} & {*self._monitor.topics_of("labels")})

    def _check_join(self, recent: list[StreamFindings], labels: StreamFindings) -> None:
        """Recent labels may be for old predictions, so those are sought at ever greater delays."""
        wait = self._monitor.label_wait.micros
        predicted_at = {key: time for one in recent for key, time in zip(one.ids, one.times.tolist(), strict=True)}
        earliest_label = float(labels.arrivals.min())
        longest = min(wait, earliest_label)
        for delay in sorted({longest / 1000, longest / 30, longest, min(4 * longest, earliest_label)}, reverse=True):
            topics = self._monitor.topics_of("predictions")
            sample = sample_topics(self._connect, topics, _SEARCHED_PREDICTIONS, earliest_label - delay)
            for source in self._monitor.sources("predictions"):
                own = [fetch for fetch in sample.batches if fetch.partition.topic in source.keys.topics]
                older = StreamFindings(self._decoders[source.key], TopicSample(own))
                predicted_at |= zip(older.ids, older.times.tolist(), strict=True)
                self._add_labelled(older, labels)
            if sample.is_complete:
                break
        searched_all = sample.is_complete and delay >= longest
        pairs = [(predicted_at[key], at) for at, key in enumerate(labels.ids) if key in predicted_at]
        self._say(f"{len(pairs):,} of {len(labels.ids):,} sampled {labels.key} find their prediction.")
        self._has_matches |= bool(pairs)
        if not searched_all:
            self._say(f"Only {len(predicted_at):,} predictions were searched, so the true share may be higher.")
        if not pairs:
            reason, is_spelling = why_no_match(list(predicted_at), labels.ids)
            if is_spelling or searched_all:
                self._fail(f"no label finds its prediction: {reason}")
            else:
                self._say("The ids look alike, so the labels may well be for predictions outside the sample.", "yellow")
            return
        times, rows = np.array([time for time, _ in pairs]), [at for _, at in pairs]
        delays = np.abs(labels.times[rows] - times)
        median, high, most = (spell(delay) for delay in np.quantile(delays, (0.5, 0.99, 1)))
        self._say(
            f"Label delay: median {median}, 99th percentile {high}, longest {most}; "
            f"label_wait is {self._monitor.label_wait}."
        )
        if (delays > wait).all():
            self._fail(f"every label comes after label_wait ({self._monitor.label_wait}); raise it above {most}")
        elif (delays > wait).any():
            self._say(
                f"{(delays > wait).mean():.1%} of those labels come too late to count; raise label_wait.", "yellow"
            )

    def _add_labelled(self, older: StreamFindings, labels: StreamFindings) -> None:
        """So that the engine has pairs to look at, even if the labels come later than the recent predictions reach."""
        wanted = set(labels.ids)
        useful = [messages for messages, ids in older.ids_by_batch if not wanted.isdisjoint(ids)]
        self._engine.ingest(Delivery([(older.key, messages) for messages in useful], wall_clock()))

    def _show_features(self) -> None:
        for model, report in self._engine.report().longest_window.models.items():
            if features := report.features():
                rows = ((one["feature"], one["kind"], f"{one['missing_rate']:.1%}") for one in features)
                self._console.print(table(f"features of {model}", ["", "read as", "missing"], rows))

    def _check_stored_state(self) -> None:
        monitor = self._monitor
        try:
            require_known_format(Path(self._config.state_dir))
        except StateError as error:
            self._fail(f"`run` would refuse to start, since {error}")
            return
        try:
            stored = stored_manifest(Path(self._config.state_dir), monitor.name)
        except StateError as error:  # a running daemon may have been compacting it
            self._say(f"The stored state was not compared with this config: {error}.", "yellow")
            return
        if stored:
            try:
                for effect in filter(None, (effect_of_edits(monitor, stored), effect_of_keep(monitor, stored))):
                    self._say(f"At the next start: {effect}.", "yellow")
            except StateError as error:
                self._fail(f"`run` would refuse the stored state of {error}")
            if stored.settings and monitor.label_wait.seconds < stored.settings.counting.get("label_wait", 0):
                self._say(
                    "label_wait is now shorter. If that drops waiting records, `run` will refuse to start, "
                    f"unless you add `--drop-waiting {monitor.name}`.",
                    "yellow",
                )

    def _estimate_size(self, predictions: list[StreamFindings], labels: list[StreamFindings]) -> None:
        monitor = self._monitor
        made = [batch for one in predictions for batch in one.batches]
        given = [batch for one in labels for batch in one.batches]
        series, samples, window_bytes, timeline_bytes = size_when_full(monitor, self._task, made, given)
        self._say(
            f"Expect at least {series:,} series (models × slices), "
            f"and {samples + len(self._engine.report().stream_samples):,} Prometheus series."
        )
        shared = _PROCESS_MEGABYTES + self._config.cache_megabytes
        self._say(
            f"Expect roughly {window_bytes / 1e6:,.0f} MB of memory for full windows, "
            f"beside up to {shared} MB for the process."
        )
        self._say(f"The timeline will take up to about {timeline_bytes / 1e6:,.0f} MB of disk.")
        rate, label_rate = (sum(one.rate_per_second or 0 for one in own) for own in (predictions, labels))
        if monitor.kept_for:
            ids = [key for one in predictions for key in one.ids]
            pair_rate = min(rate, label_rate * len(ids) / len(set(ids))) if monitor.default_label is None else rate
            self._estimate_ledger(ledger_row_bytes(monitor, self._task, made, given), rate, label_rate, pair_rate)
        if rate and monitor.memory < END and monitor.has_labels:
            each = _STORED_ID_BYTES + sum(batch.payload.nbytes for batch in made) / sum(map(len, made))
            held = rate * monitor.memory / SECOND
            self._say(
                f"At {rate:,.3g} predictions a second, {held:,.0f} are remembered: "
                f"about {filesize.decimal(round(held * each))} of disk."
            )

    def _estimate_ledger(self, each: RowBytes, rate: float, label_rate: float, pair_rate: float) -> None:
        monitor, most = self._monitor, self._config.ledger_gigabytes
        self._say(f"The ledger takes about {sum(each):,.0f} bytes a {'pair' if each.pair else 'prediction'}.")
        if not rate:
            return
        growth = (rate * each.prediction + label_rate * each.label + pair_rate * each.pair) / 1e9 / SECOND
        if growth * monitor.kept_for <= most:
            size = filesize.decimal(round(growth * monitor.kept_for * 1e9))
            self._say(f"For {spell(monitor.kept_for)} that is about {size} of disk.")
        else:
            self._say(
                f"It will fill ledger_gigabytes ({most:g}, for all monitors) and reach back only about "
                f"{spell(most / growth)}. Raise that, or lower `keep`.",
                "yellow",
            )
