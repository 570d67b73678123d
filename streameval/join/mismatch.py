"""Guessing why two sets of ids have nothing in common."""

import math
import re
from collections.abc import Callable, Iterator

import pyarrow as pa

from streameval.core.columns import Column
from streameval.core.config import STREAMS, Stream
from streameval.core.counters import Counters
from streameval.core.snapshot import Notice
from streameval.core.times import SECOND, Micros

_KEPT_IDS = 2000
_USUAL_LEAD = 5 * SECOND
_PUNCTUATION, _ROW, _PREFIX = map(re.compile, (r"[\W_]", r"/\d+$", r"^([A-Za-z]+[-_:/])?[A-Za-z]*"))
_LIKELY_DIFFERENCES: dict[str, Callable[[str], str]] = {
    "differ in capitals": str.lower,
    "differ in surrounding spaces or quotes": lambda text: text.strip(" \t\r\n\"'"),
    "differ in leading zeros": lambda text: text.lstrip("0"),
    "differ by a trailing .0, as when a dataframe holds them as floats": lambda text: text.removesuffix(".0"),
    "differ in dashes or other punctuation": lambda text: _PUNCTUATION.sub("", text).lower(),
    "differ by a row number: in a batch, a label names its row as ID/ROW": lambda text: _ROW.sub("", text),
    "differ by a prefix": lambda text: _PREFIX.sub("", text, 1),
}


class RecentIds:
    """The last ids of each stream, to tell why labels find no prediction."""

    def __init__(self) -> None:
        self.latest: dict[Stream, Column] = dict.fromkeys(STREAMS, pa.array([], pa.string()))
        self._looked_at = 0
        self._difference: str | None = None

    def add(self, stream: Stream, ids: Column) -> None:
        self.latest[stream] = pa.concat_arrays([self.latest[stream][-_KEPT_IDS:], ids[-_KEPT_IDS:]])

    def notices(self, counters: Counters, least: int, labels_lead: Micros) -> Iterator[Notice]:
        """Labels that are read far ahead of stream time may only be waiting for another partition."""
        predictions, labels = (counters.records[stream]["accepted"] for stream in STREAMS)
        alone = counters.waiting["labels"] + counters.unmatched["labels"]
        if min(predictions, labels) < max(least // 5, 1) or alone < labels / 10:
            return
        has_matched = any(counters.delay_counts) or alone < labels
        is_too_early = has_matched and least > 1 and _USUAL_LEAD < labels_lead < math.inf
        if predictions + labels > 1.1 * self._looked_at and not is_too_early:
            predicted, labelled = (set(self.latest[stream].to_pylist()) for stream in STREAMS)
            twins = _twins([*predicted - labelled], [*labelled - predicted])
            self._looked_at, self._difference = predictions + labels, twins[0] if twins else None
        which = "many labels meet no prediction" if has_matched else "no label meets a prediction"
        if self._difference:
            yield Notice("ids", f"{which}: the ids {self._difference}; have both producers write them alike")
        elif not has_matched:
            yield Notice("ids", f"{which}; check fields.id of both streams, and that label_wait covers the delay")


def why_no_match(predicted: list[str], labelled: list[str]) -> tuple[str, bool]:
    """The likely reason, with examples, and whether it lies in how the ids are written."""
    examples = f"(a prediction has {predicted[0]!r}, a label {labelled[0]!r})"
    if twins := _twins(predicted, labelled):
        return "the ids {} (a prediction has {!r}, its label {!r})".format(*twins), True
    if not {_shape(key) for key in predicted} & {_shape(key) for key in labelled}:
        return f"the ids are of different kinds {examples}; check fields.id of both streams", True
    return f"the ids look alike {examples}, so the labels may be for predictions that Kafka no longer holds", False


def _twins(predicted: list[str], labelled: list[str]) -> tuple[str, str, str] | None:
    """How some prediction's id and label's id differ, and the two."""
    for difference, plain in _LIKELY_DIFFERENCES.items():
        originals = {plain(key): key for key in predicted}
        for key in labelled:
            if (bare := plain(key)) and bare in originals:
                return difference, originals[bare], key
    return None


def _shape(text: str) -> str:
    """What ids of one kind share: their punctuation, and which parts are plain numbers."""
    return re.sub(r"[^\W_]+", lambda part: "9" if part[0].isdigit() and len(text) < 24 else "a", text)
