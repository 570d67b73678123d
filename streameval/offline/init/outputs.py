"""For each task, finding the model's output among the predictions' columns, and the keys that say how to read it."""

import json
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean, median
from typing import Any

from streameval.config.guesses import likeliest_path
from streameval.core.paths import FieldPath
from streameval.offline.init.columns import Column, as_name, is_number, named, named_or_first
from streameval.offline.init.draft import Draft, FillIn, Guess
from streameval.offline.init.quantiles import quantile_columns

YES, NO = {"1", "true", "yes", "t", "y"}, {"0", "false", "no", "f", "n"}
_THUMBS = {"up", "down"}
_MOST_MARKS = 11
_ROUNDING = 0.001


@dataclass
class Evidence:
    columns: list[Column]
    """Those of the predictions that have no other meaning."""
    label: Column | None
    pairs: list[tuple[int, int]]
    """The rows of a prediction and of its label."""

    @property
    def classes(self) -> list[str]:
        return sorted(self.label.counts) if self.label else []


@dataclass
class Output:
    fields: Draft = field(default_factory=dict)
    keys: Draft = field(default_factory=dict)
    jq: dict[str, Guess] = field(default_factory=dict)
    used: list[Column] = field(default_factory=list)

    def take(self, name: str, column: Column, reason: str) -> "Output":
        self.fields[name] = Guess(column.path, reason)
        self.used.append(column)
        return self


def likely_tasks(seen: Evidence) -> tuple[list[str], str]:
    """The likeliest first, and why. The first whose output is found is the guess."""
    label = seen.label
    if quantile_columns(seen.columns) and (label is None or (label.is_numeric and len(label.counts) > 2)):
        return ["regression"], "the predictions have quantiles"
    if label is None:
        return ["detection", "binary", "multiclass", "regression", "ranking"], "from the predictions alone"
    if _box_key(label):
        return ["detection"], "the labels are boxes"
    if label.is_list and label.holds_fractions:
        return ["regression"], "the labels are vectors"
    if not label.is_plain:
        return ["multilabel", "ranking"] if label.is_list else ["ranking"], "a label has several items"
    reason = f"the labels have {len(label.counts):,} distinct values"
    is_few_marks = label.is_numeric and len(label.counts) <= _MOST_MARKS
    is_rated = label.suggests("rating") and not named(seen.columns, "prediction")
    if is_rated or {one.lower() for one in label.counts} <= _THUMBS:
        return ["rating", "regression"], "the labels look like marks"
    if label.has_fractions:
        return ["regression", "rating"], "the labels are numbers with fractions"
    if len(label.counts) <= 2:
        return ["binary", "multiclass", "ranking", "rating"], reason
    return ["ranking", "multiclass", "regression", *["rating"] * is_few_marks], reason


def _binary(seen: Evidence) -> Output | None:
    output, classes = Output(), seen.classes
    numeric = [one for one in seen.columns if one.is_numeric and (one.has_fractions or one.suggests("score"))]
    shares = [one for one in numeric if are_probabilities(one)]
    twos = [one for one in seen.columns if one.width == 2 and one.holds_fractions and are_probabilities(one)]
    both = named_or_first([one for one in twos if abs(fmean(one.numbers) - 0.5) < _ROUNDING], "scores")
    score = named(shares, "score", "prediction") or named(numeric, "score", "prediction")
    if both and (score is None or score.path.startswith(both.path)):
        score = _positive_side(both, seen)
        output.used.append(both)
    if score := score or (shares[0] if shares and seen.label else None):
        output.take("score", score, "a number from 0 to 1" if are_probabilities(score) else "from its name")
    if stated := _stated_class(seen, score):
        output.take("prediction", stated, "it has the labels' values")
    if score and not are_probabilities(score):
        output.keys["score_type"] = Guess("raw", "some scores are outside 0 to 1")
        output.keys["threshold"] = FillIn("the score at which you act; this is only the median", median(score.numbers))
    elif score and not stated:
        output.keys["threshold"] = Guess(0.5, "the default; set the score at which you act")
    if not {one.lower() for one in classes} <= YES | NO:
        output.keys["positive"] = _positive_label(seen, score)
    return output if output.fields else None


def _positive_side(both: Column, seen: Evidence) -> Column:
    if both.is_mapping:
        rarity = seen.label.counts if seen.label else both.counts
        key = min(both.counts, key=lambda one: (one.lower() not in YES, rarity[one]))
        own = {row: one[key] for row, one in both.by_row.items() if isinstance(one, dict) and key in one}
        return Column(f'{both.path}["{key}"]', own)
    seconds = {row: one[1] for row, one in both.by_row.items() if isinstance(one, list) and one[1:]}
    return Column(f"{both.path}[1]", seconds)


def _positive_label(seen: Evidence, score: Column | None) -> Guess | FillIn:
    if seen.label is None or len(seen.classes) < 2:
        return FillIn(f"the label that counts as positive; the sample has only {seen.classes}")
    scores = defaultdict(list)
    for made, given in seen.pairs:
        if score and is_number(score.by_row.get(made)) and given in seen.label.by_row:
            scores[as_name(seen.label.by_row[given])].append(score.by_row[made])
    if len(scores) > 1:
        return Guess([max(scores, key=lambda one: fmean(scores[one]))], "the label with the highest scores")
    return Guess([seen.label.counts.most_common()[-1][0]], "the rarest label")


def _multiclass(seen: Evidence) -> Output | None:
    output = _class_scores(seen) or Output()
    if stated := _stated_class(seen, None):
        output.take("prediction", stated, "it has the labels' values")
    return output if output.used else None


def _class_scores(seen: Evidence) -> Output | None:
    classes, label = seen.classes, seen.label
    is_row_of_bits = bool(label and label.is_list and set(classes) <= {"0", "1"} and label.width > 2)

    def fits(one: Column) -> bool:
        if one.is_mapping:
            return not one.counts.keys().isdisjoint(classes)
        return are_probabilities(one) and one.width >= len(classes) > 0

    sets = _score_sets(seen)
    scores = named_or_first(list(filter(fits, sets)), "scores") or named(sets, "scores", "score")
    if scores is None:
        return _score_columns(seen)
    output = Output().take("scores", scores, "a score for each class")
    if not are_probabilities(scores):
        output.keys["score_type"] = Guess("raw", "some scores are outside 0 to 1")
        if label and label.is_list:
            output.keys["threshold"] = FillIn("the score at which a class counts as predicted", 0)
    if scores.is_list and scores.holds_numbers:
        places = list(map(str, range(scores.width)))
        if is_row_of_bits or set(classes) <= set(places):
            output.keys["classes"] = Guess(places, "the places in the list of scores")
        elif len(classes) == scores.width:
            in_order = sorted(classes, key=int) if all(map(str.isdecimal, classes)) else classes
            output.keys["classes"] = Guess(in_order, "sorted, as in scikit-learn; it must be the order of the scores")
        else:
            output.keys["classes"] = FillIn(f"the {scores.width} classes, in the order of the scores")
    return output


def _score_columns(seen: Evidence) -> Output | None:
    """A column for each class, as `p_cat` and `p_dog` are."""
    by_prefix: defaultdict[str, dict[str, Column]] = defaultdict(dict)
    for column in (one for one in seen.columns if one.is_numeric and one.has_fractions):
        for name in filter(column.path.endswith, seen.classes):
            by_prefix[column.path.removesuffix(name)][name] = column
    prefix, columns = max(by_prefix.items(), key=lambda item: len(item[1]), default=("", {}))
    if len(columns) < max(len(seen.classes), 2):
        return None
    output, reason = Output(used=list(columns.values())), "a column for each class"
    if prefix.endswith("."):
        output.fields["scores"] = Guess(prefix[:-1], reason)
    else:
        entries = ", ".join(f"{_jq_text(name)}: {_jq_path(column.path)}" for name, column in columns.items())
        output.jq["predictions"] = Guess(f".scores = {{{entries}}}", reason)
    return output


def _regression(seen: Evidence) -> Output | None:
    label = seen.label
    if label and not (label.is_numeric or label.holds_numbers):
        return None
    is_vector = bool(label and label.is_list)
    numeric = [one for one in seen.columns if (one.is_list and one.holds_numbers if is_vector else one.is_numeric)]
    output, quantiles = Output(), quantile_columns(numeric)
    if quantiles:
        output.keys["quantiles"] = Guess({level: one.path for level, one in quantiles.items()}, "from their names")
        output.used += quantiles.values()
    others = [one for one in numeric if one not in output.used]
    if value := named(others, "value"):
        return output.take("value", value, "from its name")
    if 0.5 in quantiles:
        return output.take("value", quantiles[0.5], "it is the median")
    if label is None or not numeric:
        return output if quantiles else None
    nearest = min(numeric, key=lambda one: abs(median(one.numbers) - median(label.numbers)))
    return output.take("value", nearest, "its size is nearest to that of the labels")


def _detection(seen: Evidence) -> Output | None:
    found = named_or_first([one for one in seen.columns if _box_key(one)], "detections")
    if found is None:
        return None
    output = Output().take("detections", found, "lists of boxes")
    streams = {"predictions": found, "labels": seen.label}
    for stream, column in streams.items():
        if column and _box_key(column) and (program := _renaming(column, has_scores=column is found)):
            output.jq[stream] = Guess(program, "gives the parts of a box their usual names")
    key = _box_key(found)
    boxes = [one[key] for one in found.items if isinstance(one, dict) and _is_box(one.get(key))]
    if all(x1 < x2 and y1 < y2 for x1, y1, x2, y2 in boxes):
        output.keys["box_format"] = Guess("xyxy", "the last two numbers always exceed the first two")
    else:
        output.keys["box_format"] = Guess("xywh", "it cannot be xyxy, but may be cxcywh")
    if max(map(max, boxes)) <= 1.5:
        output.keys["box_units"] = Guess("fraction", "no coordinate is much over 1")
    elif 90 < max(map(max, boxes)) <= 100.5 and any(side % 1 for box in boxes for side in box):
        output.keys["box_units"] = Guess("percent", "the coordinates stop at 100; remove this if they are pixels")
    return output


def _renaming(column: Column, has_scores: bool) -> str | None:
    keys = list(next(one for one in column.items if isinstance(one, dict)))
    parts = {"class": likeliest_path("class", keys), "bbox": _box_key(column)}
    parts |= {"score": likeliest_path("score", keys)} if has_scores else {}
    changes = [f"{name}: .[{_jq_text(key)}]" for name, key in parts.items() if key and key != name]
    return f"{_jq_path(column.path)}[]? |= . + {{{', '.join(changes)}}}" if changes else None


def _ranking(seen: Evidence) -> Output | None:
    lists = [one for one in seen.columns if one.is_list and one.items and not one.holds_fractions]
    items = named_or_first([one for one in lists if not one.counts.keys().isdisjoint(seen.classes)], "items")
    if (items := items or named(lists, "items")) is None:
        return None
    output = Output().take("items", items, "lists of items, taken to be best first")
    output.keys["k"] = Guess([min(items.width, 10)], f"the lists have up to {items.width} items")
    return output


def _rating(seen: Evidence) -> Output | None:
    label = seen.label
    if label and label.is_numeric:
        low, high = min(label.numbers), max(label.numbers)
        scale = [min(low, 1) if high > 1 else min(low, 0), next((top for top in (1, 5, 10, 100) if high <= top), high)]
        return Output(keys={"scale": Guess(scale, f"the marks run from {low:g} to {high:g}")})
    return Output() if {one.lower() for one in seen.classes} <= YES | NO | _THUMBS else None


FINDERS: dict[str, Callable[[Evidence], Output | None]] = {
    "binary": _binary,
    "multiclass": _multiclass,
    "multilabel": _class_scores,
    "regression": _regression,
    "detection": _detection,
    "ranking": _ranking,
    "rating": _rating,
}


def _stated_class(seen: Evidence, score: Column | None) -> Column | None:
    """Numbers and flags fit by chance, so those must have a telling name, or mostly agree with the labels."""
    label, plain = seen.label, [one for one in seen.columns if one.is_plain and not one.has_fractions]
    if label is None or (label.is_numeric and len(label.counts) > max(len(label.values) / 10, _MOST_MARKS)):
        return None
    alike = [one for one in plain if 2 * sum(one.counts[name] for name in label.counts) > len(one.values)]
    if (stated := named(alike, "prediction")) or score:
        return stated

    def agreement(one: Column) -> int:
        return sum(as_name(one.by_row.get(made)) == as_name(label.by_row.get(given)) for made, given in seen.pairs)

    best = max(alike, key=agreement, default=None)
    return best if best and (not label.is_numeric or 2 * agreement(best) > len(seen.pairs)) else None


def _score_sets(seen: Evidence) -> list[Column]:
    def is_scored_class(item: Any) -> bool:
        return isinstance(item, dict) and item.keys() == {"label", "score"}

    return [one for one in seen.columns if one.holds_fractions or any(map(is_scored_class, one.items[:1]))]


def are_probabilities(column: Column) -> bool:
    return all(-_ROUNDING <= number <= 1 + _ROUNDING for number in column.numbers)


def _is_box(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 4 and all(map(is_number, value))


def _box_key(column: Column) -> str | None:
    first = column.items[0] if column.is_list and column.items else None
    return next((key for key, value in first.items() if _is_box(value)), None) if isinstance(first, dict) else None


def _jq_path(path: str) -> str:
    return "." + "".join(f"[{_jq_text(step)}]" for step in FieldPath(path).steps)


def _jq_text(value: str | int) -> str:
    return json.dumps(value, ensure_ascii=False)
