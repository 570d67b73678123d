"""What the records of an id amount to. Pure, and blind to the order in which they were read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array, distinct, owners_of, run_starts, search_within, starts_of
from streameval.core.batches import IS_TRUE, PROXY_PREFIX, matching
from streameval.core.columns import Column, as_mask, distinct_values
from streameval.core.times import END, Micros
from streameval.join.entries import Entries, Grouped, slices_of
from streameval.join.uses import first_of_use, groups_of_one_model

NO_LABEL = -1
_MOST_RIVALS = 8


class Pairing(NamedTuple):
    """What each prediction of some entries counts as."""

    counts: Array
    """False for one that repeats an earlier prediction."""
    can_pair: Array
    """False too for one that can get no label, and has none. It does not wait, and gets no default label."""
    is_paired: Array
    time: Array
    labelled_at: Array
    first_label: Array
    """The earliest label within its wait, or `NO_LABEL`."""
    winning_label: Array
    """The latest of those with the highest priority. A pair without one has the default label."""


@dataclass(frozen=True)
class Rules:
    wait: Micros
    memory: Micros
    by_prediction: bool
    default_label: bytes | None
    champion: str = "champion"
    """Each model of an id is set against this one or, if it did not score that id, against the others."""
    priorities: Mapping[str, int] = field(default_factory=dict)
    """Of the sources of labels, in the config's order, where there are several."""
    labels_add_up: bool = False
    unlabelled_where: Mapping[str, list[str]] = field(default_factory=dict)
    """A prediction can get no label if each of these slices has one of its values."""
    proxies: Sequence[str] = ()

    def standings(self, labels: pa.StructArray) -> tuple[Array, Array]:
        """Each label's priority, and its source's place in the config. One stored without a source has 0 and 0."""
        if "source" not in labels.type.names:
            return np.zeros(len(labels), np.int64), np.zeros(len(labels), np.int64)
        places = pc.index_in(labels.field("source"), pa.array([*self.priorities])).fill_null(-1).to_numpy() + 1
        return np.array([0, *self.priorities.values()])[places], places

    def is_unlabelled(self, predictions: pa.StructArray) -> Array:
        """Only for rules that have an `unlabelled_where`."""
        return matching(slices_of(predictions, [*self.unlabelled_where]), self.unlabelled_where)

    def pairing(self, entries: Entries, settled_to: Micros | Array) -> Pairing:
        """With a default label, only the predictions made up to `settled_to` count."""
        made = entries.predictions.time
        first, winning = self._labels_within_wait(entries.predictions, entries.labels)
        if len(set(self.priorities.values())) > 1:
            priorities = self.standings(entries.labels.records)[0]
            for priority in np.unique(priorities)[1:]:
                is_high = priorities >= priority
                own = self._labels_within_wait(entries.predictions, entries.labels.only(is_high))[1]
                winning = np.where(own == NO_LABEL, winning, np.flatnonzero(is_high)[own])
        counts = first_of_use(entries.predictions, self.memory) == np.arange(len(made))
        if not counts.all():
            first, winning = np.where(counts, first, NO_LABEL), np.where(counts, winning, NO_LABEL)
        can_pair = counts
        if self.unlabelled_where:
            can_pair = counts & ((first != NO_LABEL) | ~self.is_unlabelled(entries.predictions.records))
        if self.default_label is None:
            is_paired = first != NO_LABEL
            time = np.maximum(made, entries.labels.time[first]) if len(entries.labels) else made
        else:
            time = np.minimum(made + self.wait, END)
            is_paired = can_pair & ((made <= settled_to) | (time == END))
        return Pairing(counts, can_pair, is_paired, made if self.by_prediction else time, time, first, winning)

    def by_proxies(self, entries: Entries, pairing: Pairing) -> dict[str, Column]:
        """For each prediction, the `extras` that its pair has for the proxies."""
        labels, extras = entries.labels, {}
        if not (self.proxies and len(labels)):
            return {}
        sources, is_of_a_proxy = labels.records.field("source"), np.zeros(len(labels), bool)
        for name in self.proxies:
            is_own = as_mask(pc.equal(sources, name))
            latest = self._labels_within_wait(entries.predictions, own := labels.only(is_own))[1]
            extras[PROXY_PREFIX + name] = own.payload.take(pa.array(latest, mask=latest == NO_LABEL))
            is_of_a_proxy |= is_own
        return extras | {IS_TRUE: pa.array(~is_of_a_proxy[pairing.winning_label])}

    def as_labels_come(self, entries: Entries, pairing: Pairing) -> Pairing:
        """The pairs of the real labels, whether or not their waits have ended. `time` is the prediction's."""
        made = entries.predictions.time
        labelled_at = np.maximum(made, entries.labels.time[pairing.first_label]) if len(entries.labels) else made
        is_paired = (pairing.first_label != NO_LABEL) & (made < END)
        return pairing._replace(is_paired=is_paired, time=made, labelled_at=labelled_at)

    def labels_in_reach(self, entries: Entries, pairing: Pairing) -> tuple[Array, Array]:
        """Each prediction with each of the labels within its wait. A label comes after those that it overrules."""
        predictions, labels = entries.predictions, entries.labels
        starts = starts_of(np.diff(labels.starts)[predictions.owner])
        rows = owners_of(starts)
        which = labels.starts[predictions.owner[rows]] + np.arange(len(rows)) - starts[rows]
        made, labelled = predictions.time[rows], labels.time[which]
        is_near = (np.abs(labelled - made) <= self.wait) | (np.maximum(made, labelled) == END)
        is_near &= pairing.counts[rows]
        order = np.lexsort((self.standings(labels.records)[0][which], rows))
        return rows[order][is_near[order]], which[order][is_near[order]]

    def past_uses(self, entries: Entries, forgotten_to: Micros) -> tuple[Array, Array]:
        """An id that is reused for ever never expires whole. Masks of its predictions and labels that are done with."""
        predictions, labels = entries.predictions, entries.labels
        if (groups := groups_of_one_model(predictions)) is None:
            return np.zeros(len(predictions), bool), np.zeros(len(labels), bool)
        groups, opened_at = distinct(groups)[1], predictions.time[first_of_use(predictions, self.memory)]
        newest = np.full(len(predictions), -np.inf)
        np.maximum.at(newest, groups, opened_at)
        is_past = (opened_at <= forgotten_to) & (opened_at < newest[groups])
        earliest_kept = np.full(len(entries), np.inf)
        np.minimum.at(earliest_kept, predictions.owner[~is_past], predictions.time[~is_past])
        has_past = np.bincount(predictions.owner[is_past], minlength=len(entries)) > 0
        return is_past, has_past[labels.owner] & (labels.time < earliest_kept[labels.owner] - self.wait)

    def _labels_within_wait(self, predictions: Grouped, labels: Grouped) -> tuple[Array, Array]:
        """The first and the last for each prediction. The wait does not apply to a record without a time."""
        if not len(labels):
            return np.full(len(predictions), NO_LABEL), np.full(len(predictions), NO_LABEL)
        starts, stops, made = labels.starts[predictions.owner], labels.starts[predictions.owner + 1], predictions.time
        earliest = np.where(made == END, -np.inf, made - self.wait)
        first = search_within(labels.time, starts, stops, earliest, "left")
        last = search_within(labels.time, first, stops, made + self.wait, "right") - 1
        has_timeless = (stops > starts) & (labels.time[stops - 1] == END)
        first = np.where(first <= last, first, np.where(has_timeless, stops - 1, NO_LABEL))
        return first, np.where(has_timeless, stops - 1, np.where(first == NO_LABEL, NO_LABEL, last))


def waiting(entries: Entries, pairing: Pairing) -> tuple[Array, Array]:
    """For each entry: how many of its predictions wait for a pair, and whether it has labels that none reaches."""
    owner = entries.predictions.owner
    is_stranded = np.diff(entries.labels.starts) > 0
    is_stranded[owner[pairing.first_label != NO_LABEL]] = False
    return np.bincount(owner[pairing.can_pair & ~pairing.is_paired], minlength=len(entries)), is_stranded


def duellists(entries: Entries, pairing: Pairing, champion: str) -> tuple[Array, Array]:
    """The paired predictions that have a rival with the same label, and those rivals."""
    stored = entries.predictions
    rows = np.flatnonzero(pairing.is_paired & (np.diff(stored.starts) > 1)[stored.owner])
    if not len(rows):
        return rows, rows
    names, models = distinct_values(stored.records.field("model").take(rows))
    listed = names.to_pylist()
    ranks = np.argsort(sorted(range(len(listed)), key=lambda at: (listed[at] != champion, listed[at])))[models]
    order = np.lexsort((ranks, pairing.winning_label[rows], stored.owner[rows]))
    rows, ranks = rows[order], ranks[order]
    starts = run_starts(stored.owner[rows] * (len(entries.labels) + 1) + pairing.winning_label[rows])
    firsts = np.repeat(starts, np.diff(starts, append=len(rows)))
    others = np.arange(len(rows))
    ours, theirs = [others], [firsts]
    lacks_champion = (ranks[firsts] > 0) | (champion not in listed)
    for place in range(1, _MOST_RIVALS):  # the report then takes the busiest model for champion, which may be any
        ours.append(others[lacks_champion & (others > firsts + place)])
        theirs.append(firsts[ours[-1]] + place)
    own, rival = np.concatenate(ours), np.concatenate(theirs)
    return rows[own[ranks[own] != ranks[rival]]], rows[rival[ranks[own] != ranks[rival]]]
