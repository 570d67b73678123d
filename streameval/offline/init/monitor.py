"""Guessing a monitor from samples of its two streams."""

import math
import re

from streameval.config.monitor import parse_monitor
from streameval.core.errors import ConfigError, Failure
from streameval.core.times import DAY, Duration, Micros, spell
from streameval.offline.init import positives
from streameval.offline.init.columns import Column, as_name, columns_of, named, named_or_first
from streameval.offline.init.draft import Draft, FillIn, Guess, open_questions, values_of
from streameval.offline.init.gathering import folder_keys, gathered, keys_for_rows_of_boxes
from streameval.offline.init.outputs import FINDERS, Evidence, Output, likely_tasks
from streameval.offline.init.samples import Sample, Samples
from streameval.sources.files import coco
from streameval.stats.vectors import MOST_DIMENSIONS
from streameval.tasks import TASKS

_WAITS = ("1h", "6h", "24h", "3d", "7d", "14d", "30d", "60d", "90d", "180d", "1y", "all")
_WINDOWS_OF_FILES = Guess(["1h", "24h", "all"], "`all` makes replay cover the whole of the files")
_OUTPUTS = ("prediction", "score", "scores")
_MOST_SLICES, _MOST_SLICE_VALUES = 5, 30
_MOST_FEATURES, _MOST_CATEGORIES = 50, 500


class _Stream:
    """A sample's columns. Each is taken out of `free` once it has a meaning."""

    def __init__(self, sample: Sample, free: list[Column]) -> None:
        self.sample, self.free = sample, free
        self.keys: Draft = {}
        self.fields: Draft = {}
        self.time: Column | None = None
        if sample.topics:
            self.keys["topic"] = sample.topics if sample.topics[1:] else sample.topics[0]
        if sample.format != "json":
            self.keys["format"] = Guess(sample.format, "from the first record")

    def take(self, field: str, column: Column, reason: str) -> None:
        self.fields[field] = Guess(column.path, reason)
        self.use(column)

    def use(self, column: Column) -> None:
        parts = (f"{column.path}.", f"{column.path}[")
        self.free[:] = [one for one in self.free if one is not column and not one.path.startswith(parts)]

    def ask(self, field: str, what: str) -> None:
        choices = ", ".join(repr(one.path) for one in self.free[:20]) or "no other field"
        self.fields[field] = FillIn(f"the path of {what}; the sample has {choices}")

    def take_time(self, column: Column | None) -> None:
        if column and column.time_formats[1:]:
            formats = " or ".join(map(repr, column.time_formats))
            self.fields["timestamp"] = FillIn(f"{column.path!r}, with a `timestamp_format` of {formats}")
        elif column:
            self.time = column
            self.take("timestamp", column, "it holds times")
            if pattern := column.time_formats[0]:
                self.keys["timestamp_format"] = Guess(pattern, "it fits the sample")

    def time_at(self, row: int) -> Micros:
        return self.time.time_at(row) if self.time else self.sample.arrivals[row] if self.sample.arrivals else math.nan

    @property
    def times(self) -> list[Column]:
        return [one for one in self.free if one.time_formats]

    @property
    def possible_ids(self) -> list[Column]:
        plain = [one for one in self.free if one.is_plain and not one.has_fractions]
        return [one for one in plain if one.suggests("id") or len(one.counts) > max(len(one.values) / 5, 2)]


def draft_monitor(samples: Samples, task: str | None) -> Draft:
    monitor: Draft = {"name": _name_of(samples.predictions)}
    is_coco = bool(samples.labels and samples.labels.rows and coco.is_annotations(samples.labels.rows[0]))
    if formats := [one.folder_format for one in (samples.labels, samples.predictions) if one and one.folder_format]:
        monitor |= folder_keys(formats + ["COCO"] * is_coco) | {"windows": _WINDOWS_OF_FILES}
        rows_of_boxes = keys_for_rows_of_boxes(samples.predictions, is_coco)
        return _tried(monitor | {"predictions": {}, "labels": {}} | rows_of_boxes, samples)
    if is_coco:
        monitor |= {"task": Guess("detection", "the labels are in COCO's format"), "box_format": "xywh"}
        return monitor | keys_for_rows_of_boxes(samples.predictions, is_coco)
    if rows := gathered(samples, task):
        return _tried(rows.added_to(monitor | _of_records(rows.samples, rows.task)), samples)
    return _tried(monitor | _of_records(samples, task), samples)


def _of_records(samples: Samples, task: str | None) -> Draft:
    monitor: Draft = {}
    made = _Stream(samples.predictions, columns_of(samples.predictions))
    # Where each record holds both streams, they draw on one list of free columns.
    given = _Stream(samples.labels, columns_of(samples.labels)) if samples.labels else _Stream(made.sample, made.free)
    _take_times(made, given)
    pairs = _take_ids(made, given)
    label = _label_column(made, given)
    if label:
        given.use(label)
    models = [one for one in made.free if one.is_plain and not one.suggests(*_OUTPUTS)]
    if model := named([one for one in models if len(one.counts) <= _MOST_SLICE_VALUES], "model"):
        made.take("model", model, "from its name")

    seen = Evidence(list(made.free), label, pairs)
    are_few = bool(samples.labels) and 2 * (len(pairs) or len(given.sample.rows)) < len(made.sample.rows)
    details = [one for one in (label, *given.free) if one and one.path != "$key" and not one.time_formats]
    is_doubtful = bool(samples.labels) and (are_few or not details) and positives.may_be_a_detail(seen)
    are_events = is_doubtful and task in (None, "binary") and positives.fits_no_output(seen)
    if are_events:
        monitor["task"] = task or Guess("binary", "the predictions have a probability")
        output = FINDERS["binary"](Evidence(seen.columns, None, pairs))
    else:
        monitor["task"], output = _task_and_output(seen, task)
    kind = TASKS[values_of(monitor)["task"]]
    if output is None:
        output = Output()
        for field in list(kind.prediction_fields)[:1]:
            made.ask(field, "the model's output")
    made.fields |= output.fields
    for column in output.used:
        made.use(column)
    is_binary = values_of(monitor)["task"] == "binary"
    if are_events or (is_doubtful and is_binary and not details):
        given.keys["constants"] = _every_label_is_positive(details)
    elif label and is_doubtful and (is_binary or (not task and named(seen.columns, "score"))):
        doubt = f"check that this is the truth; if only positives are listed, use `task: binary`, {positives.RECIPE}"
        given.fields[kind.label_field] = FillIn(doubt, label.path)
    elif label:
        given.take(kind.label_field, label, "the likeliest field for the truth")
    elif samples.labels:
        given.ask(kind.label_field, "the truth")
    for name, stream in (("predictions", made), ("labels", given)):
        jq = {"jq": output.jq[name]} if name in output.jq else {}
        monitor[name] = stream.keys | jq | {"fields": stream.fields}
    if label or samples.labels:
        monitor |= _label_wait(made, given, pairs)
    else:
        monitor["labels"] = FillIn("none were found; give --labels, or it watches only predictions and features", [])
    if "constants" in given.keys or (is_binary and are_few and positives.are_all_yes(seen)):
        monitor["default_label"] = Guess(0, "only positives are listed, so no label within label_wait is a negative")
    has_unlabelled = 0 < len({row for row, _ in pairs}) < len(made.sample.rows)
    if label and has_unlabelled and values_of(monitor)["task"] == "ranking":
        monitor |= _unclicked_lists(label)
    if not made.sample.topics:
        monitor["windows"] = _WINDOWS_OF_FILES
    return monitor | output.keys | _slices_and_features(made.free)


def _every_label_is_positive(details: list[Column]) -> Guess | FillIn:
    if not details:
        return Guess({"label": 1}, "the labels hold no verdict, so each is taken to be a positive")
    paths = ", ".join(repr(one.path) for one in details[:20])
    return FillIn(
        f"check that every label is a positive; if one of {paths} is the truth, put it in `fields.label`, "
        "and remove this and `default_label`",
        {"label": 1},
    )


def _unclicked_lists(label: Column) -> Draft:
    """Counting only the lists that got a click would give a hit rate of 1."""
    if label.is_plain:
        return {"default_label": Guess([], "each label is one click, so a list with none within label_wait is a miss")}
    if label.is_list and all(label.values):
        return {"default_label": FillIn("`[]` if the labels are clicks, or lists that got none will not be counted")}
    return {}


def _name_of(sample: Sample) -> Guess:
    start = re.split(r"predictions?|preds?\b|scores?|\.(?:csv|tsv|json|ndjson|parquet)", sample.name)[0]
    name = re.sub(r"[^A-Za-z0-9]+", "-", start)[:64].strip("-")
    return Guess(name or "my-model", "alerts and stored state go by this name")


def _take_times(made: _Stream, given: _Stream) -> None:
    if made.sample is given.sample:
        of_label = named(made.times, "label")
        own = named_or_first([one for one in made.times if one is not of_label], "timestamp") or of_label
        made.take_time(own)
        given.take_time(of_label or own)
    else:
        for stream in (made, given):
            stream.take_time(named_or_first(stream.times, "timestamp"))


def _take_ids(made: _Stream, given: _Stream) -> list[tuple[int, int]]:
    """Gives the rows that pair up."""
    if made.sample is given.sample:
        return _take_shared_id(made, given)

    def merit(own: Column, other: Column) -> tuple[bool, int, int, bool]:
        shared = len(own.counts.keys() & other.counts.keys())
        # Row numbers match too, so whole numbers give way to any field that is called an id.
        is_telling = not own.is_numeric or own.suggests("id")
        return shared > 0, shared * is_telling, shared, "$key" not in (own.path, other.path)

    candidates = [(own, other) for own in made.possible_ids for other in given.possible_ids]
    best = max(candidates, key=lambda columns: merit(*columns), default=None)
    if best and merit(*best)[0]:
        rows = {as_name(value): row for row, value in best[0].by_row.items()}
        pairs = [(rows[key], row) for row, value in best[1].by_row.items() if (key := as_name(value)) in rows]
        for stream, column in zip((made, given), best, strict=True):
            stream.take("id", column, f"{len(pairs):,} of {len(given.sample.rows):,} labels find a prediction by it")
        return pairs
    for stream in (made, given):
        if by_name := named(stream.possible_ids, "id"):
            stream.fields["id"] = FillIn("check this, since no sampled label finds a prediction by it", by_name.path)
            stream.use(by_name)
        else:
            stream.ask("id", "the id that a prediction and its label share")
    return []


def _take_shared_id(made: _Stream, given: _Stream) -> list[tuple[int, int]]:
    ids = [one for one in made.possible_ids if one.suggests("id")]
    most = max((len(one.counts) for one in ids), default=0)
    column = named([one for one in ids if len(one.counts) == most], "id")
    is_needed = bool(made.sample.topics)  # the rows of a file are numbered
    for stream in (made, given):
        if column and (most >= len(column.values) / 3 or is_needed):
            stream.take("id", column, "from its name")
        elif is_needed:
            stream.ask("id", "the id of a prediction")
    return [(row, row) for row in range(len(made.sample.rows))]


def _label_column(made: _Stream, given: _Stream) -> Column | None:
    columns = [one for one in given.free if one.path != "$key" and not one.time_formats]
    if made.sample is given.sample:
        return named([one for one in columns if not one.suggests(*_OUTPUTS)], "label", "relevant", "rating")
    # A mapping that has the same keys every time only wraps other fields.
    columns = [one for one in columns if not (one.is_mapping and len(one.counts) == one.width)]
    varied = [one for one in columns if len(one.counts) > 1] or columns
    return named(columns, "objects", "label", "relevant", "rating") or (varied[0] if len(varied) == 1 else None)


def _task_and_output(seen: Evidence, task: str | None) -> tuple[Guess | str, Output | None]:
    if task:
        return task, FINDERS[task](seen)
    tasks, reason = likely_tasks(seen)
    for likely in tasks:
        if output := FINDERS[likely](seen):
            return Guess(likely, reason), output
    fields = ", ".join(repr(one.path) for one in seen.columns[:20]) or "the fields"
    raise Failure(
        f"cannot tell the task, since none of {fields} looks like a model's output; "
        f"give --task, one of {', '.join(TASKS)}"
    )


def _label_wait(made: _Stream, given: _Stream, pairs: list[tuple[int, int]]) -> Draft:
    delays = [abs(given.time_at(label) - made.time_at(prediction)) for prediction, label in pairs]
    longest = max(filter(math.isfinite, delays), default=None)
    if longest is None:
        return {"label_wait": Guess("24h", "the default, since no delay was seen; it must cover your slowest labels")}
    is_whole = made.sample.is_whole and given.sample.is_whole
    least = max(2 * longest, 0 if is_whole else DAY)  # a part of the data hides the slowest labels
    wait = next(one for one in _WAITS if Duration(one).micros >= least)
    return {"label_wait": Guess(wait, f"the slowest sampled label took {spell(longest)}; later ones are not counted")}


def _slices_and_features(columns: list[Column]) -> Draft:
    plain = [one for one in columns if one.is_plain and one.path != "$key" and not one.time_formats]
    repeating = [one for one in plain if not one.is_numeric and 1 < len(one.counts) <= len(one.values) / 2]
    few = [one for one in repeating if len(one.counts) <= _MOST_SLICE_VALUES]
    slices = sorted(few, key=lambda one: len(one.counts))[:_MOST_SLICES]
    inputs = [one for one in plain if one.is_numeric or (one in repeating and len(one.counts) <= _MOST_CATEGORIES)]
    inputs += filter(_is_vector, columns)
    features = [one for one in inputs if one not in slices and "*" not in one.path and not one.suggests("id")]
    found = {
        "slices": Guess([one.path for one in slices], "they have few values; each value gets its own figures"),
        "features": Guess([one.path for one in features[:_MOST_FEATURES]], "other fields, taken to be inputs"),
    }
    return {key: guess for key, guess in found.items() if guess.value}


def _is_vector(column: Column) -> bool:
    lengths = {len(one) for one in column.some if isinstance(one, list)}
    return column.is_list and column.holds_fractions and len(lengths) == 1 and column.width <= MOST_DIMENSIONS


def _tried(monitor: Draft, samples: Samples) -> Draft:
    """Adds what goes wrong when the draft reads the sample, unless it has a gap that would explain it."""
    try:
        config = parse_monitor(values_of(monitor))
    except ConfigError as error:
        return monitor | {"more": FillIn(f"this does not load yet: {error}")}
    for stream in config.streams:
        if not any(open_questions(monitor[stream])) and (problem := samples.first_rejection(config, stream)):
            monitor[stream]["where"] = FillIn(f"skip the records that are rejected, or correct the fields; {problem}")
    return monitor
