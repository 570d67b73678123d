"""The join: records in, signed pairs out.

For each batch it gathers the entries of the batch's ids, adds the batch to them, and gives the difference between
their pairs before and after. So the order in which records are read cannot matter.
"""

import copy
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array, pieces, run_starts
from streameval.core.batches import Duels, Early, Labels, Pairs, Predictions, Revisions
from streameval.core.columns import Column, as_mask, distinct_values, lengths_of
from streameval.core.config import STREAMS
from streameval.core.counters import Counters
from streameval.core.messages import BATCH_BYTES
from streameval.core.times import END, Micros
from streameval.join.entries import Entries, records_of, slice_columns, slices_of
from streameval.join.entry_log import EntryLog, Found, TooLarge
from streameval.join.hashing import hash_ids
from streameval.join.merging import with_labels, with_predictions
from streameval.join.rules import NO_LABEL, Pairing, Rules, duellists, waiting
from streameval.join.statements import Statements


class Matches(NamedTuple):
    """When some predictions got their first labels."""

    times: Array


Joined = Iterator[Predictions | Labels | Pairs | Matches]
"""What is to be counted and recorded, a bounded batch at a time. The work is done as it is read, so read all of it."""


class Join:
    def __init__(self, rules: Rules, log: EntryLog, counters: Counters, slices: list[str], settled_to: Micros) -> None:
        self.rules, self.log, self.settled_to = rules, log, settled_to
        self.counters, self._slices = counters, slices
        self.disagreements = 0
        """Repeated predictions that said something else, since the start."""

    def add(self, batch: Predictions | Labels) -> Joined:
        ids, places, hashes = batch.id, np.arange(len(batch)), hash_ids(batch.id)
        if len(run_starts(np.sort(hashes))) < len(batch):
            ids, places = distinct_values(batch.id)
            hashes = hash_ids(ids)
        try:
            found = self.log.find(ids, hashes)
        except TooLarge:
            is_in_first_half = places < len(ids) // 2
            yield from self.add(batch.take(is_in_first_half))
            yield from self.add(batch.take(~is_in_first_half))
            return
        if len(found.asked):  # the known ids come first, so that an entry keeps its number
            order = np.append(found.asked, np.delete(np.arange(len(ids)), found.asked))
            numbers = np.empty(len(ids), np.int64)
            numbers[order] = np.arange(len(ids))
            ids, hashes, places = ids.take(order), hashes[order], numbers[places]
        yield from self._add_to(found, ids, hashes, places, batch)

    def is_behind(self, now: Micros) -> bool:
        return self._has_waits_to_end(now) or self.log.forgotten_to < self._forgettable_at(now)

    def step_to(self, now: Micros) -> Joined:
        """A bounded part of what stream time has made due. Waits end before their ids are forgotten."""
        if self._has_waits_to_end(now):
            yield from self._end_waits(self.log.step_limit("prediction_times", self.settled_to, now - self.rules.wait))
        elif self.is_behind(now):
            self._forget(self.log.step_limit("arrivals", self.log.forgotten_to, self._forgettable_at(now)))

    def records(self) -> Iterator[Predictions | Labels]:
        """All that it remembers."""
        for entries in self.log.everything():
            counts = self.rules.pairing(entries, self.settled_to).counts
            yield from filter(len, (self._predictions_of(entries).take(counts), _labels_of(entries)))

    def counted(self) -> Iterator[Pairs]:
        """The pairs, early pairs and duels that those records have given."""
        for entries in self.log.everything():
            pairing = self.rules.pairing(entries, self.settled_to)
            yield from self._pairs(entries, pairing, pairing.is_paired, +1)
            yield from self._duels(entries, pairing, np.ones(len(entries), bool), +1)
            yield from self._all_early(entries, pairing, +1)

    def restore(self, batch: Predictions | Labels) -> None:
        """Remember again records that were counted and then forgotten."""
        counters, disagreements = self.counters, self.disagreements
        self.counters = Counters(waiting=counters.waiting)
        deque(self.add(batch), maxlen=0)
        self.counters, self.disagreements = counters, disagreements

    def waiting_between(self, first: Micros, last: Micros, rules: Rules, now: Micros) -> int:
        """How many records wait under other rules, among the ids that last arrived in this range."""
        total = 0
        for entries in self.log.everything():
            predictions, labels = waiting(entries, rules.pairing(entries, now - rules.wait))
            total += int((predictions + labels)[(entries.arrival > first) & (entries.arrival <= last)].sum())
        return total

    def waiting_now(self) -> dict[str, int]:
        """By stream, from the entries themselves."""
        totals = np.zeros(len(STREAMS), np.int64)
        for entries in self.log.everything():
            totals += [each.sum() for each in waiting(entries, self.rules.pairing(entries, self.settled_to))]
        return dict(zip(STREAMS, totals.tolist(), strict=True))

    def settle(self, entries: Entries, before: Micros | Array, after: Micros) -> Joined:
        """The change in these entries' pairs when the waits that have ended go from one time to another."""
        yield from self._difference(
            entries, self.rules.pairing(entries, before), entries, self.rules.pairing(entries, after)
        )

    def adopt(self, entries: Entries) -> Iterator[Pairs]:
        """Take in entries that have been counted already. One whose id is known is merged with that id's."""
        hashes = hash_ids(entries.id)
        known = self.log.find(entries.id, hashes).asked
        if len(new := np.delete(np.arange(len(entries)), known)):
            self.log.append(entries.take(new), hashes[new], np.zeros(0, np.int64))
        twins, records_read = entries.take(known), copy.deepcopy(self.counters.records)
        pairing = self.rules.pairing(twins, self.settled_to)
        self._count_waiting(twins, pairing, -1)
        yield from self._pairs(twins, pairing, pairing.is_paired, -1)
        yield from self._all_early(twins, pairing, -1)
        batches: list[Predictions | Labels] = [self._predictions_of(twins), _labels_of(twins)]
        for batch in filter(len, batches):
            yield from (joined for joined in self.add(batch) if isinstance(joined, Pairs))
        self.counters.records = records_read

    def _predictions_of(self, entries: Entries) -> Predictions:
        stored, arrivals = entries.predictions, entries.arrival[entries.predictions.owner]
        model, slices = stored.records.field("model"), slices_of(stored.records, self._slices)
        return Predictions(
            entries.id.take(stored.owner), stored.time, arrivals, stored.payload, model, slices, extras=stored.extras
        )

    def _add_to(self, found: Found, ids: Column, hashes: Array, owners: Array, batch: Predictions | Labels) -> Joined:
        is_held_up = batch.time - self.rules.wait <= self.log.forgotten_to
        schema, old = self.log.schema, self._without_past_uses(found.entries, spared=owners[is_held_up])
        predictions, labels = old.predictions.extended(len(ids)), old.labels.extended(len(ids))
        columns = {"time": batch.time, "payload": batch.payload} | batch.extras
        is_used: Array | slice = slice(None)
        if isinstance(batch, Predictions):
            new = records_of(schema, "predictions", columns | {"model": batch.model} | slice_columns(batch.slices))
            predictions, read_at, is_used, disagreements = with_predictions(self.rules, predictions, new, owners)
            self.disagreements += disagreements
        else:
            new = records_of(schema, "labels", columns)
            labels, (duplicates, twins, corrections) = with_labels(self.rules, labels, new, owners, predictions)
            self.counters.count_read("labels", len(batch) - len(duplicates), len(duplicates))
            self.counters.corrections += corrections
            yield _worth_keeping(batch, duplicates, twins)
        # A record that is older than what has been forgotten is kept until stream time next moves.
        arrivals = np.append(old.arrival, np.full(len(ids) - len(old), self.log.forgotten_to + 1))
        np.maximum.at(arrivals, owners[is_used], batch.arrival[is_used])
        entries = Entries.of(schema, ids, arrivals, predictions, labels)
        before, after = (self.rules.pairing(one, self.settled_to) for one in (old, entries))
        if isinstance(batch, Predictions):
            yield from self._newly_counted(batch, read_at, before, entries, after)
        yield from self._difference(old, before, entries, after)
        yield from self._early_difference(old, before, entries, after)
        self.log.append(entries, hashes, found.rows)

    def _newly_counted(
        self, batch: Predictions, read_at: Array, before: Pairing, entries: Entries, after: Pairing
    ) -> Iterator[Predictions]:
        change, owner = after.counts.astype(np.int8), entries.predictions.owner
        change[read_at < 0] -= before.counts
        self.counters.count_read("predictions", int(change.sum()), len(batch) - int(change.sum()))
        is_revised = np.zeros(len(entries), bool)
        is_revised[owner[change < 0]] = True
        accepted = np.zeros(len(batch), bool)
        accepted[read_at[(change > 0) & ~is_revised[owner]]] = True
        yield batch if accepted.all() else batch.take(accepted)
        if is_revised.any():
            revisions = Revisions(**vars(self._predictions_of(entries)), sign=change)
            yield revisions.take((change != 0) & is_revised[owner])

    def _changes(self, old: Entries, before: Pairing, new: Entries, after: Pairing) -> tuple[Array, Array, Array]:
        """The place of each old prediction among the new, the old pairs that no longer hold, and the added ones.

        `new` starts with the ids of `old`, and each of those with the same predictions.
        """
        owner = old.predictions.owner
        place = np.arange(len(owner)) + (new.predictions.starts[owner] - old.predictions.starts[owner])
        is_same = before.is_paired & after.is_paired[place] & (before.labelled_at == after.labelled_at[place])
        if is_same.any():
            (ours, was), (theirs, now) = (
                Statements.of_pairs(self.rules, *one) for one in ((old, before), (new, after))
            )
            is_same[is_same] = ours.equal(was[is_same], theirs, now[place[is_same]])
            then, later = self.rules.by_proxies(old, before), self.rules.by_proxies(new, after)
            for name, own in then.items():
                is_same &= _are_equal(own, later[name].take(place))
        is_added = after.is_paired.copy()
        is_added[place[is_same]] = False
        return place, before.is_paired & ~is_same, is_added

    def _difference(self, old: Entries, before: Pairing, new: Entries, after: Pairing) -> Joined:
        place, is_gone, is_added = self._changes(old, before, new, after)
        yield from self._pairs(old, before, is_gone, -1)
        yield from self._pairs(new, after, is_added, +1)
        is_changed = np.zeros(len(new), bool)
        is_changed[new.predictions.owner[is_added]] = is_changed[old.predictions.owner[is_gone]] = True
        # Two models duel only on one and the same label, which a repeat that just one of them reaches may end.
        is_changed[: len(old)] |= np.diff(old.labels.starts) != np.diff(new.labels.starts)[: len(old)]
        yield from self._duels(old, before, is_changed, -1)
        yield from self._duels(new, after, is_changed, +1)

        is_first_labelled = after.first_label != NO_LABEL
        is_first_labelled[place[before.first_label != NO_LABEL]] = False
        labelled_at = new.labels.time[after.first_label[is_first_labelled]]
        self.counters.observe_delays(new.predictions.time[is_first_labelled], labelled_at)
        yield Matches(np.maximum(new.predictions.time[is_first_labelled], labelled_at))
        self._count_waiting(old, before, -1)
        self._count_waiting(new, after, +1)

    def _early_difference(self, old: Entries, before: Pairing, new: Entries, after: Pairing) -> Iterator[Early]:
        if self.rules.default_label is not None and len(new.labels):
            before, after = self.rules.as_labels_come(old, before), self.rules.as_labels_come(new, after)
            place, is_gone, is_added = self._changes(old, before, new, after)
            is_moved = before.is_paired & ~is_gone & (_delays(old, before) != _delays(new, after)[place])
            is_gone[is_moved] = is_added[place[is_moved]] = True
            yield from self._early(old, before, is_gone, -1)
            yield from self._early(new, after, is_added, +1)

    def _all_early(self, entries: Entries, pairing: Pairing, sign: int) -> Iterator[Early]:
        if self.rules.default_label is not None:
            early = self.rules.as_labels_come(entries, pairing)
            yield from self._early(entries, early, early.is_paired, sign)

    def _early(self, entries: Entries, pairing: Pairing, is_wanted: Array, sign: int) -> Iterator[Early]:
        rows, delays = np.flatnonzero(is_wanted), _delays(entries, pairing)
        for piece, pairs in self._in_pieces(entries, pairing, rows, sign):
            predictions = entries.predictions.records.take(rows[piece])
            weight, extras = _measures(predictions, {})
            label = pa.repeat(pa.scalar(self.rules.default_label, pairs.label.type), len(pairs))
            by_default = replace(pairs, sign=-pairs.sign, weight=weight, label=label, extras=extras)
            if self.rules.unlabelled_where:
                by_default = by_default.take(~self.rules.is_unlabelled(predictions))
            real = replace(pairs, extras=pairs.extras | {"delay": pa.array(delays[rows[piece]])})
            yield Early(**vars(Pairs.concatenate([real, by_default])))

    def _pairs(self, entries: Entries, pairing: Pairing, is_wanted: Array, sign: int) -> Iterator[Pairs]:
        for _, pairs in self._in_pieces(entries, pairing, np.flatnonzero(is_wanted), sign):
            yield pairs

    def _duels(self, entries: Entries, pairing: Pairing, is_changed: Array, sign: int) -> Iterator[Duels]:
        """All those of the entries that have changed, since a new pair may take over as the others' rival."""
        rows, rivals = duellists(entries, pairing, self.rules.champion)
        is_wanted = is_changed[entries.predictions.owner[rows]]
        for piece, pairs in self._in_pieces(entries, pairing, rows[is_wanted], sign):
            theirs = entries.predictions.records.take(rivals[is_wanted][piece])
            yield Duels(**vars(pairs), rival=theirs.field("model"), rival_prediction=theirs.field("payload"))

    def _in_pieces(self, entries: Entries, pairing: Pairing, wanted: Array, sign: int) -> Iterator[tuple[slice, Pairs]]:
        if not len(wanted):
            return
        stored, (labels, winning) = entries.predictions, Statements.of_pairs(self.rules, entries, pairing)
        winning, by_proxies = winning[wanted] % len(labels), self.rules.by_proxies(entries, pairing)
        for piece in pieces(lengths_of(labels.payload)[winning], BATCH_BYTES):  # a label is copied for each model
            rows = wanted[piece]
            predictions = stored.records if len(rows) == len(stored) else stored.records.take(rows)
            weight, extras = _measures(
                predictions, {name: one.take(winning[piece]) for name, one in labels.measures.items()}
            )
            pairs = Pairs(
                id=entries.id.take(stored.owner[rows]),
                time=pairing.time[rows],
                sign=np.full(len(rows), sign, np.int8),
                weight=weight,
                predicted_at=stored.time[rows],
                labelled_at=pairing.labelled_at[rows],
                prediction=predictions.field("payload"),
                label=labels.payload.take(winning[piece]),
                model=predictions.field("model"),
                slices=slices_of(predictions, self._slices),
                extras=extras | {name: own.take(rows) for name, own in by_proxies.items()},
            )
            yield piece, pairs

    def _has_waits_to_end(self, now: Micros) -> bool:
        return self.rules.default_label is not None and self.settled_to < now - self.rules.wait

    def _forgettable_at(self, now: Micros) -> Micros:
        return min(now - self.rules.memory - 1, END - 1)

    def _end_waits(self, up_to: Micros) -> Joined:
        for entries, rows in self.log.due("prediction_times", self.settled_to, up_to):
            yield from self.settle(self.log.current(entries, rows), self.settled_to, up_to)
        self.settled_to = up_to

    def _forget(self, up_to: Micros) -> None:
        for entries, rows in self.log.due("arrivals", self.log.forgotten_to, up_to):
            predictions, labels = waiting(entries, self.rules.pairing(entries, self.settled_to))
            is_waiting = (predictions > 0) | labels
            if is_waiting.any():
                alone = self.log.current(entries if is_waiting.all() else entries.take(is_waiting), rows[is_waiting])
                self._count_unmatched(alone, alone.take(slice(0)))
        self.log.forget(up_to)

    def _without_past_uses(self, entries: Entries, spared: Array) -> Entries:
        """The ids of held-up records are `spared`, since those records may be of a past use."""
        stored = entries.predictions
        if stored.time.min(initial=END) > self.log.forgotten_to or np.diff(stored.starts).max() < 2:
            return entries
        past_predictions, past_labels = self.rules.past_uses(entries, self.log.forgotten_to)
        predictions = stored.only(~past_predictions | np.isin(stored.owner, spared))
        labels = entries.labels.only(~past_labels | np.isin(entries.labels.owner, spared))
        kept = Entries.of(self.log.schema, entries.id, entries.arrival, predictions, labels)
        self._count_unmatched(entries, kept)
        return kept

    def _count_unmatched(self, entries: Entries, kept: Entries) -> None:
        before = self._count_waiting(entries, self.rules.pairing(entries, self.settled_to), -1)
        after = self._count_waiting(kept, self.rules.pairing(kept, self.settled_to), +1)
        for stream in STREAMS:
            self.counters.unmatched[stream] += max(before[stream] - after[stream], 0)

    def _count_waiting(self, entries: Entries, pairing: Pairing, sign: int) -> dict[str, int]:
        totals: dict[str, int] = {
            stream: int(each.sum()) for stream, each in zip(STREAMS, waiting(entries, pairing), strict=True)
        }
        for stream, total in totals.items():
            self.counters.waiting[stream] += sign * total
        return totals


def _are_equal(ones: Column, others: Column) -> Array:
    """Null equals null."""
    return as_mask(pc.coalesce(pc.equal(ones, others), pc.and_(ones.is_null(), others.is_null())))


def _delays(entries: Entries, pairing: Pairing) -> Array:
    """From each prediction to its first label or, if that was overruled by another value, to the winning one."""
    labels, first, winning = entries.labels, pairing.first_label, pairing.winning_label
    if not len(labels):
        return np.zeros(len(first))
    deciding, rows = first.copy(), np.flatnonzero(first != winning)
    overruled = rows[as_mask(pc.not_equal(labels.payload.take(first[rows]), labels.payload.take(winning[rows])))]
    deciding[overruled] = winning[overruled]
    delays: Array = (labels.time[deciding] - entries.predictions.time).clip(0)
    return delays


def _labels_of(entries: Entries) -> Labels:
    stored = entries.labels
    return Labels(
        entries.id.take(stored.owner), stored.time, entries.arrival[stored.owner], stored.payload, stored.extras
    )


def _worth_keeping(batch: Labels, duplicates: Array, twins: Array) -> Labels:
    """A duplicate of another time gets the sign 0, since its time may yet decide against a differing label."""
    if not len(duplicates):
        return batch
    signs, is_kept = np.ones(len(batch), np.int8), np.ones(len(batch), bool)
    signs[duplicates], is_kept[twins] = 0, False
    return replace(batch, extras=batch.extras | {"sign": pa.array(signs)}).take(is_kept)


def _measures(predictions: pa.StructArray, of_labels: dict[str, Column]) -> tuple[Array, dict[str, Column]]:
    """The pairs' weights, and their `extras`. The two weights multiply, and a label's amount overrules the other."""

    def given(name: str) -> list[Column]:
        own = [predictions.field(name)] if name in predictions.type.names else []
        return [of_labels[name], *own] if name in of_labels else own

    weights = [column.fill_null(1).to_numpy() for column in given("weight")]
    extras = {"amount": pc.coalesce(*given("amount"))} if given("amount") else {}
    return np.prod(weights, axis=0) if weights else np.ones(len(predictions), np.int8), extras
