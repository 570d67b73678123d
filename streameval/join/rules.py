"""What the records of one id amount to. Pure, and blind to the order in which they were read."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

from streameval.core.times import END, NEVER, Micros

# Plain tuples, since there is one of each for every record.
Prediction = Sequence[Any]
"""Time, model, payload, then a value for each slice field."""
Label = Sequence[Any]
"""Time and payload."""
Entry = Sequence[Any]
"""One id: its latest arrival, its predictions, its labels in time order, and the stream time it is settled up to."""
Pair = tuple[Micros, Any]
"""A pair's time and its label's payload."""

NO_ENTRY: Entry = (NEVER, (), (), NEVER)
MAX_RECORDS_PER_ID = 1000

_time = itemgetter(0)


@dataclass(frozen=True)
class Rules:
    wait: Micros
    memory: Micros
    by_prediction: bool
    default_label: Any

    def reachable(self, prediction: Prediction, labels: Sequence[Label]) -> Sequence[Label]:
        """The labels that may pair with a prediction. The wait does not apply to a row without a time."""
        time = prediction[0]
        if time == END or not labels:
            return labels
        first = bisect_left(labels, time - self.wait, key=_time)
        last = bisect_right(labels, time + self.wait, key=_time)
        if last < len(labels) and labels[-1][0] == END:
            return (*labels[first:last], labels[-1])
        return labels[first:last]

    def pair(self, prediction: Prediction, entry: Entry) -> Pair | None:
        """The pair that this prediction counts as now, if any."""
        labels = self.reachable(prediction, entry[2])
        if self.default_label is None:
            if not labels:
                return None
            time = max(labels[0][0], prediction[0])
        else:
            time = min(prediction[0] + self.wait, END)
            if entry[3] < time < END:
                return None
        return prediction[0] if self.by_prediction else time, labels[-1][1] if labels else self.default_label

    def waiting(self, entry: Entry) -> tuple[int, int]:
        """How many of an id's predictions are in no pair, and whether it has labels that no prediction reaches."""
        predictions = sum(self.pair(prediction, entry) is None for prediction in entry[1])
        stranded = bool(entry[2]) and not any(self.reachable(prediction, entry[2]) for prediction in entry[1])
        return predictions, int(stranded)

    def is_duplicate(self, prediction: Prediction, entry: Entry) -> bool:
        """A prediction long after another of its model reuses the id, whether or not the first has expired yet."""
        time, model = prediction[:2]
        return len(entry[1]) >= MAX_RECORDS_PER_ID or any(
            other[1] == model and (abs(other[0] - time) <= self.memory or END in (other[0], time)) for other in entry[1]
        )

    def repeats(self, label: Label, labels: Sequence[Label]) -> bool:
        """Whether a label says what the id's labels already said at its time."""
        if not labels:
            return False
        time, payload = labels[max(bisect_right(labels, label[0], key=_time) - 1, 0)]
        return bool(payload == label[1] and (abs(time - label[0]) <= self.memory or END in (time, label[0])))

    def without_past_uses(self, entry: Entry, expired_up_to: Micros) -> Entry:
        """An id that is reused for ever never expires whole, so its earlier uses are dropped one by one."""
        newest = {prediction[1]: prediction[0] for prediction in sorted(entry[1], key=_time)}
        kept = [p for p in entry[1] if p[0] > expired_up_to or p[0] == newest[p[1]]]
        if len(kept) == len(entry[1]):
            return entry
        earliest = min(map(_time, kept)) - self.wait
        return entry[0], kept, [label for label in entry[2] if label[0] >= earliest], entry[3]


def with_label(labels: Sequence[Label], label: Label) -> Sequence[Label]:
    """The labels with one more. It replaces any of the same time, so on a tie the later read wins."""
    before = labels[: bisect_left(labels, label[0], key=_time)]
    after = labels[bisect_right(labels, label[0], key=_time) :]
    merged = [*before, label, *after]
    if len(merged) > MAX_RECORDS_PER_ID:
        del merged[1]  # the first gives the pair its time and the last its value
    return merged
