"""The join: records in, signed pairs out."""

from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress, count, islice, repeat
from operator import is_not, itemgetter

import numpy as np

from streameval.core.arrays import Array
from streameval.core.config import Stream
from streameval.core.counters import Counters
from streameval.core.messages import Decoded
from streameval.core.times import END, NEVER, Micros
from streameval.join.deadlines import Deadlines
from streameval.join.entries import Entries
from streameval.join.rules import NO_ENTRY, Entry, Label, Prediction, Rules, with_label
from streameval.store.store import EXPIRY_QUEUE, SETTLING_QUEUE, Change, Store

_IDS_PER_STEP = 20_000
_QUEUED_ID_BYTES = 120


@dataclass
class Joined:
    """What a step changed: new predictions, and pairs to add (+1) or retract (-1)."""

    predictions: list[Prediction] = field(default_factory=list)
    paired: list[Prediction] = field(default_factory=list)
    labels: list[object] = field(default_factory=list)
    times: "array[Micros]" = field(default_factory=lambda: array("d"))
    retractions: list[int] = field(default_factory=list)
    """The positions in `paired` whose weight is -1."""

    def add(self, prediction: Prediction, time: Micros, label: object) -> None:
        self.paired.append(prediction)
        self.times.append(time)
        self.labels.append(label)


@dataclass
class _FirstPairs:
    """The usual case, which needs no comparing of entries: a first label and a prediction that meet within the wait."""

    predictions: list[Prediction] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)


class Join:
    def __init__(self, rules: Rules, store: Store, counters: Counters, cache_bytes: int, serials: list[int]) -> None:
        self._rules = rules
        self._counters = counters
        self.entries = Entries(store, cache_bytes)
        self._expiry = Deadlines(store, EXPIRY_QUEUE, serials[0])
        self._settling = Deadlines(store, SETTLING_QUEUE, serials[1])

    @property
    def serials(self) -> list[int]:
        return [self._expiry.next_serial, self._settling.next_serial]

    def add_predictions(self, batch: Decoded, slice_fields: list[str], now: Micros) -> Joined:
        slices = [batch.slices.get(name) or repeat(None) for name in slice_fields]
        rows: list[Prediction] = list(zip(batch.times.tolist(), batch.models, batch.payloads, *slices, strict=False))
        self._load(batch)
        entries, rules, joined, arrivals = self.entries.changed, self._rules, Joined(), batch.arrivals.tolist()
        is_simple = rules.default_label is None
        others = self._insert_new(batch.ids, zip(arrivals, zip(rows), repeat(()), repeat(NEVER))) if is_simple else None
        firsts = _FirstPairs()
        known: list[int] = []
        duplicates: list[int] = []
        for at in range(len(rows)) if others is None else others:
            key, row = batch.ids[at], rows[at]
            old = entries.get(key, NO_ENTRY)
            latest, predictions, labels, settled = old
            if old is not NO_ENTRY:
                known.append(at)
            if predictions and rules.is_duplicate(row, old):
                duplicates.append(at)
                continue
            new = (max(arrivals[at], latest), (*predictions, row), labels, max(now, settled))
            if is_simple and not labels:
                entries[key] = new
                self._counters.waiting["predictions"] += 1
            elif is_simple and not predictions and len(labels) == 1 and abs(labels[0][0] - row[0]) <= rules.wait:
                entries[key] = new
                firsts.predictions.append(row)
                firsts.labels.append(labels[0])
            else:
                self._replace(key, old, new, joined)
        self._pair_in_bulk(firsts, "labels", joined)
        accepted = _all_but(duplicates, len(rows))
        joined.predictions = list(compress(rows, accepted.tolist())) if duplicates else rows
        if others is not None:
            self._counters.waiting["predictions"] += len(rows) - len(others)
        elif rules.wait < END:
            self._settling.add(batch.times[accepted], list(compress(batch.ids, accepted.tolist())))
        self._remember(batch, _all_but(known, len(rows)))
        self._counters.count_read("predictions", len(rows) - len(duplicates), len(duplicates))
        return joined

    def add_labels(self, batch: Decoded) -> Joined:
        self._load(batch)
        entries, rules, joined, firsts = self.entries.changed, self._rules, Joined(), _FirstPairs()
        is_simple, wait = rules.default_label is None, rules.wait
        unknown: list[int] = []
        duplicates = 0
        labels = zip(batch.times.tolist(), batch.payloads, strict=True)
        for at, key, label, arrival in zip(count(), batch.ids, labels, batch.arrivals.tolist()):
            old = entries.get(key, NO_ENTRY)
            latest, predictions, earlier, settled = old
            if latest < arrival:
                latest = arrival
            if is_simple and predictions and not earlier:
                for prediction in predictions:
                    if not -wait <= label[0] - prediction[0] <= wait:
                        break
                else:
                    entries[key] = (latest, predictions, (label,), settled)
                    for prediction in predictions:
                        firsts.predictions.append(prediction)
                        firsts.labels.append(label)
                    continue
            if old is NO_ENTRY:
                unknown.append(at)
                entries[key] = (latest, (), (label,), settled)
                continue
            new = (latest, predictions, with_label(earlier, label), settled)
            if rules.repeats(label, earlier):
                duplicates += 1  # kept all the same: its time may decide against a differing label read later
            elif earlier:
                self._counters.corrections += self._corrects(old, new)
            self._replace(key, old, new, joined)
        self._pair_in_bulk(firsts, "predictions", joined)
        self._counters.waiting["labels"] += len(unknown)
        self._remember(batch, ~_all_but(unknown, len(batch.ids)))
        self._counters.count_read("labels", len(batch.ids) - duplicates, duplicates)
        return joined

    def advance(self, now: Micros) -> Joined | None:
        """Do a bounded part of what stream time has made due; None once all is done."""
        expired_up_to = now - self._rules.memory - 1
        settling = self._settling.pop(now - self._rules.wait, _IDS_PER_STEP)
        expiring = self._expiry.pop(expired_up_to, _IDS_PER_STEP)
        if not (settling or expiring):
            return None
        self.entries.load(settling + expiring)
        entries, joined = self.entries.changed, Joined()
        if self._rules.default_label is not None:
            for key in settling + expiring:
                old = entries.get(key, NO_ENTRY)
                if old is not NO_ENTRY:
                    self._replace(key, old, (*old[:3], now), joined)
        self._expire(expiring, expired_up_to)
        return joined

    def recount(self) -> Iterator[Joined]:
        """All that the stored entries amount to under today's rules, in batches. Resets the waiting counts."""
        self._counters.waiting.update(predictions=0, labels=0)
        joined = Joined()
        for _, entry in self.entries.stored():
            self._count_waiting(entry, +1)
            for prediction in entry[1]:
                joined.predictions.append(prediction)
                if pair := self._rules.pair(prediction, entry):
                    joined.add(prediction, *pair)
            if len(joined.predictions) >= _IDS_PER_STEP:
                yield joined
                joined = Joined()
        yield joined

    def queue_stored(self, start: bytes) -> bytes | None:
        """Queue today's deadlines for some stored ids. Returns where to go on, if any are left.

        An id that is then queued twice does no harm.
        """
        stored = dict(islice(self.entries.stored(start), _IDS_PER_STEP))
        if self._rules.memory < END:
            self._expiry.add(np.array([entry[0] for entry in stored.values()]), list(stored))
        if self._rules.wait < END and self._rules.default_label is not None:
            times = [prediction[0] for entry in stored.values() for prediction in entry[1]]
            self._settling.add(np.array(times), [key for key, entry in stored.items() for _ in entry[1]])
        self.entries.extra_bytes += _QUEUED_ID_BYTES * len(stored)
        return max(stored) + b"\0" if len(stored) == _IDS_PER_STEP else None

    def take_changes(self) -> tuple[Iterator[Change], list[Change]]:
        """The changed entries, and the changes to the queues."""
        return self.entries.take_changes(), self._expiry.take_changes() + self._settling.take_changes()

    def _load(self, batch: Decoded) -> None:
        self.entries.load(batch.ids)
        self.entries.extra_bytes += batch.size

    def _remember(self, batch: Decoded, is_new: Array) -> None:
        if self._rules.memory < END:
            self._expiry.add(batch.arrivals[is_new], list(compress(batch.ids, is_new.tolist())))

    def _insert_new(self, keys: list[bytes], entries: Iterable[Entry]) -> list[int]:
        """Give each unknown id its entry, without a loop in Python. Returns the positions of the other ids."""
        offered = list(entries)
        return list(compress(count(), map(is_not, map(self.entries.changed.setdefault, keys, offered), offered)))

    def _pair_in_bulk(self, firsts: _FirstPairs, waited: Stream, joined: Joined) -> None:
        predicted_at, labelled_at = (
            np.fromiter(map(itemgetter(0), records), float, len(records))
            for records in (firsts.predictions, firsts.labels)
        )
        times = predicted_at if self._rules.by_prediction else np.maximum(predicted_at, labelled_at)
        joined.paired += firsts.predictions
        joined.times.frombytes(times.tobytes())
        joined.labels += map(itemgetter(1), firsts.labels)
        self._counters.waiting[waited] -= len(times)
        self._counters.observe_delays(predicted_at, labelled_at)

    def _replace(self, key: bytes, old: Entry, new: Entry, joined: Joined) -> None:
        """The general case: whatever differs between the pairs of the two entries is retracted and added."""
        self.entries.changed[key] = new
        rules = self._rules
        for at, prediction in enumerate(new[1]):
            existed = at < len(old[1])
            before, after = rules.pair(prediction, old) if existed else None, rules.pair(prediction, new)
            if before != after:
                if before:
                    joined.retractions.append(len(joined.paired))
                    joined.add(prediction, *before)
                if after:
                    joined.add(prediction, *after)
            labels = rules.reachable(prediction, new[2])
            if labels and not (existed and rules.reachable(prediction, old[2])):
                self._counters.observe_delay(prediction[0], labels[0][0])
        self._count_waiting(old, -1)
        self._count_waiting(new, +1)

    def _corrects(self, old: Entry, new: Entry) -> bool:
        if not old[1]:
            return bool(old[2][-1][1] != new[2][-1][1])
        winners = ((self._rules.reachable(p, old[2]), self._rules.reachable(p, new[2])) for p in old[1])
        return any(before and before[-1][1] != after[-1][1] for before, after in winners)

    def _count_waiting(self, entry: Entry, sign: int) -> tuple[int, int]:
        predictions, labels = self._rules.waiting(entry)
        self._counters.waiting["predictions"] += sign * predictions
        self._counters.waiting["labels"] += sign * labels
        return predictions, labels

    def _expire(self, keys: list[bytes], expired_up_to: Micros) -> None:
        entries, unmatched = self.entries.changed, self._counters.unmatched
        is_simple, wait = self._rules.default_label is None, self._rules.wait
        renewed: dict[bytes, Micros] = {}
        for key in keys:
            entry = entries.get(key, NO_ENTRY)
            arrival, predictions, labels, _ = entry
            if arrival > expired_up_to:
                renewed[key] = arrival
                if len(predictions) == 1:
                    continue
                kept = self._rules.without_past_uses(entry, expired_up_to)
            else:
                kept = NO_ENTRY
            entries[key] = kept
            is_one_pair = len(predictions) == len(labels) == 1 and abs(predictions[0][0] - labels[0][0]) <= wait
            if kept is not entry and not (is_simple and is_one_pair):
                before, after = self._count_waiting(entry, -1), self._count_waiting(kept, +1)
                unmatched["predictions"] += before[0] - after[0]
                unmatched["labels"] += max(before[1] - after[1], 0)
        self._expiry.add(np.array(list(renewed.values())), list(renewed))


def _all_but(positions: list[int], size: int) -> Array:
    mask = np.ones(size, bool)
    mask[positions] = False
    return mask
