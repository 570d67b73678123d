"""Opening and closing one subject's findings over a run of ticks.

Each tick is judged by the hours before it. Each midnight is also judged by the days before it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.findings import Kind
from streameval.core.times import TICK
from streameval.judge.book import Book, Case, Subject
from streameval.judge.comparisons import AgainstPast, Comparison, Spans
from streameval.judge.learning import repeats_a_habit
from streameval.judge.past import HORIZONS, TICKS_A_DAY, TICKS_AN_HOUR
from streameval.judge.signals import Readings, read, read_each
from streameval.judge.stating import Gauge, Stating
from streameval.judge.stragglers import RivalStragglers, Stragglers
from streameval.stats import tally

_DAYS_BACK = np.array([2, 3, 4, 5, 6, 8, 10, 12, 14])
_LEAST_DAYS_BEFORE = 7
_USUAL_Z, _FADED_Z = 2.0, 2.5
_SHARE_OF_THE_BAR = 0.6
_STILL_SHIFTED = 0.8
_DAYS_TO_BE_GONE, _PAIRS_OF_A_BUSY_DAY = 7, 10


class Change(NamedTuple):
    tick: int
    case: Callable[[], Case] | None
    """Makes the one that opens then. Without it, the open one closes."""


@dataclass(eq=False)
class Watch:
    """Arrays have the axes signal, horizon and tick."""

    subject: Subject
    kind: Kind
    comparison: Comparison
    ends: Array
    bars: Array
    least: Array
    """The smallest effect that is worth a finding, for each signal."""
    bar_of_days: float | None = None
    """Without one, it looks back a day at most."""
    shortest: int = 1
    """The shortest span that may open a finding."""
    has_learnt: bool = True
    """False while it lacks the days that its bars need. Against a rival it needs none."""
    may_open: Array | bool = True
    has_labels: Array | bool = True
    """Whether labels have just come, where a missing one counts as a negative."""
    since: Array | int = 0
    """For each tick, the earliest whose tallies prove anything."""
    lead: int = 0
    """As `Case` has it."""
    delay: int = 0
    """How long after their predictions its pairs are filed, if that is known."""
    gauge: Gauge | None = None
    stragglers: Stragglers | RivalStragglers | None = None
    measured: Readings | None = None
    """The readings of `spans`, if they are known."""
    judged: list[tuple[Array, Array]] = field(default_factory=list)
    """The starts and the z of the spans that have been judged so far."""

    def spans(self, book: Book, done: int = 0) -> Spans:
        """The horizons, none of which reaches back into the subject's last finding."""
        ends = self.ends[done:]
        return Spans(np.minimum(np.maximum(ends - HORIZONS[:, None], self._since(book)[done:]), ends), ends[None], ends)

    def look(self, book: Book, after: int) -> Change | None:
        """The first change after that tick, if nothing else changes the book."""
        done, case = int(self.ends.searchsorted(after, "right")), book.open_case(self.subject)
        if done == len(self.ends):
            return None
        spans = self.spans(book, done)
        readings, self.measured = self.measured or self.comparison.measure(spans), None
        self._looked = spans, readings
        bars = self._bars_for(spans.ends - spans.starts)
        is_over = (readings.z > bars) & (readings.effect > self.least[:, None, None])
        is_over &= spans.ends - spans.starts >= self.shortest
        if case and case.lead != self.lead:
            return None
        if not case and (has_gap := is_over.any(axis=0)).any():
            own = Spans(*(np.broadcast_to(one, has_gap.shape)[has_gap][None] for one in spans))
            of_those = Readings(*(one[:, None, has_gap] for one in readings)), bars[:, None, has_gap]
            is_over[:, has_gap] &= ~self.comparison.is_excused(own, *of_those)[:, 0]
            if self.stragglers:
                z = readings.z.copy()
                z[:, has_gap] = self.stragglers.z_without(self.comparison.signals, of_those[0], *own[:2])[:, 0]
                is_over &= z > bars
                self._looked = spans, readings._replace(z=z)  # what they explain is no habit, and must not be learnt
        may_open = np.broadcast_to(self.may_open & self.has_labels, self.ends.shape)[done:]
        changes = self._is_mended(case, readings, is_over, spans) if case else is_over.any(axis=(0, 1)) & may_open
        if (changes := changes & (spans.starts[0] < spans.ticks)).any():
            at = int(changes.argmax())
            then, sureness = Readings(*(one[..., at] for one in readings)), (is_over * readings.z / bars)[..., at]
            opened = partial(self._new_case, book, then, sureness, spans.starts[:, at], int(spans.ticks[at]))
            return Change(int(spans.ticks[at]), None if case else opened)
        if self.bar_of_days is None or self.ends[-1] % TICKS_A_DAY or spans.starts[0, -1] == self.ends[-1]:
            return None
        return self._close_by_days(case) if case else self._open_by_days(book)

    def note_judged(self, book: Book, after: int, up_to: int) -> None:
        """Those ticks are as it last looked at them."""
        if count := np.count_nonzero((self.ends > after) & (self.ends <= up_to)):
            spans, readings = self._looked
            self.judged.append((spans.starts[:, :count], readings.z[..., :count]))
            if (case := book.open_case(self.subject)) and case.lead == self.lead:
                self._stating(book).refresh(case, spans.ticks[:count])

    def _since(self, book: Book) -> Array:
        closed_at = book.closed_at(self.subject)
        first = max(self.comparison.stretch.past.first_tick, 0 if closed_at is None else closed_at - self.lead)
        return np.broadcast_to(np.maximum(self.since, first), self.ends.shape)

    def _new_case(self, book: Book, readings: Readings, sureness: Array, starts: Array, end: int) -> Case:
        case = self._stating(book).case(readings, sureness, starts, end)
        case.stays_unlearnt = self.has_learnt and not repeats_a_habit(book, case)
        return case

    def _stating(self, book: Book) -> Stating:
        since = dict(zip(self.ends.tolist(), self._since(book).tolist(), strict=True))
        return Stating(self.subject, self.kind, self.comparison, self.least, since, self.lead, self.delay, self.gauge)

    def _bars_for(self, lengths: Array) -> Array:
        """A horizon that is cut short may be as wild as any shorter one."""
        is_whole = lengths == HORIZONS[:, None]
        return np.where(is_whole, self.bars[..., None], np.maximum.accumulate(self.bars, axis=1)[..., None])

    def _is_mended(self, case: Case, readings: Readings, is_over: Array, spans: Spans) -> Array:
        """A recent span is provably better than the fault before it, and looks usual. Or a whole day looks usual."""
        which, opened = case.signal, int(case.finding.start // TICK)
        starts, ends, stretch = spans.starts, spans.ticks, self.comparison.stretch
        fault_starts = np.minimum(np.maximum(ends - TICKS_A_DAY, case.onset), starts)
        fault, recent = stretch.totals(fault_starts, starts), stretch.totals(starts, spans.ends)
        effect, z = readings.effect[which], readings.z[which]
        fault_effect = self.comparison.measure(Spans(fault_starts, starts, spans.ticks)).effect[which]
        (gain,) = read_each([self.comparison.signals[which]], [(fault, recent)])
        # Part of the gain may be only that the hour has changed.
        own_share = ((fault_effect - effect) / np.maximum(gain.effect[0], 1e-12)).clip(0, 1)
        if self.comparison.signals[which].is_of_logs:
            # From the z of the log of the ratio to that of the difference. The first would be sure of a gain whenever
            # a few records happen to lack a fault's rare large errors.
            growth = gain.effect[0].clip(1e-9)
            own_share *= growth / (1 + growth) / np.log1p(growth)
        is_better, is_small = gain.z[0] * own_share > self.bars[which, :, None], effect < fault_effect / 3
        is_calm = ~np.logical_or.accumulate(is_over.any(axis=0), axis=0)
        is_usual = (z < np.maximum(self.bars[which, :, None] / 2, _USUAL_Z)) | (effect < self.least[which] / 2)
        # A feed that comes and goes is one finding.
        least_calm = TICKS_AN_HOUR if self.kind == "feature_broken" else TICKS_AN_HOUR // 4
        is_mended = is_better & is_small & is_calm & is_usual & (ends - starts >= least_calm)
        is_slight = self._is_slight(case, effect[-1], z[-1]) & is_calm[-1] & (ends > opened + 4 * TICKS_AN_HOUR)
        if self.subject.series.dimensions:  # the healthy hours of the last day would water a shift down
            is_slight &= effect[HORIZONS.searchsorted(2 * TICKS_AN_HOUR)] < _STILL_SHIFTED * self.least[which]
        has_records = recent[tally.PREDICTIONS if self.kind == "prediction_drift" else tally.PAIRS][-1] > 0
        is_slight &= has_records | (ends > opened + TICKS_A_DAY)
        if self.bar_of_days is not None and is_slight.any():
            is_slight &= self._would_show(case, starts[-1], ends)
        mended: Array = is_mended.any(axis=0) | is_slight
        return mended

    def _is_slight(self, case: Case, effect: Array, z: Array) -> Array:
        is_slight: Array = (z < _USUAL_Z) | (effect < self.least[case.signal] / 2)
        return is_slight

    def _surely_better(self, case: Case) -> float:
        """A z for days. It is higher where healthy days differ much."""
        return max(self.bar_of_days or 0, _SHARE_OF_THE_BAR * float(self.bars[case.signal, -1]))

    def _would_show(self, case: Case, starts: Array, ends: Array) -> Array:
        """With few labels, one day of a fault often looks usual. So it must hold the fault, or be surely better."""
        stretch = self.comparison.stretch
        before = stretch.totals(np.minimum(max(case.onset, stretch.first), starts), starts).whole()
        fault, day = (
            before + stretch.between(min(case.onset, stretch.first), stretch.first),
            stretch.totals(starts, ends),
        )
        is_better = read([self.comparison.signals[case.signal]], fault, day.whole()).z[0] > self._surely_better(case)
        was_busy = fault[:, tally.PAIRS] * TICKS_A_DAY > _PAIRS_OF_A_BUSY_DAY * (starts - case.onset)
        would_show: Array = (starts <= case.onset) | is_better | (was_busy & (day[tally.PAIRS] == 0))
        return would_show

    def _open_by_days(self, book: Book) -> Change | None:
        end, comparison = int(self.ends[-1]), self.comparison
        firsts = end // TICKS_A_DAY - _DAYS_BACK
        firsts = firsts[firsts * TICKS_A_DAY >= self._since(book)[-1]]
        if isinstance(comparison, AgainstPast):
            learnt = np.array(comparison.usual.days if comparison.usual else [])
            firsts = firsts[
                (learnt < firsts[:, None]).sum(axis=1) >= np.maximum(end // TICKS_A_DAY - firsts, _LEAST_DAYS_BEFORE)
            ]
        if not (len(firsts) and np.ravel(self.may_open)[-1]):
            return None
        readings = comparison.measure_days(firsts, self.ends[-1:])
        sureness = readings.z * ((readings.z > self.bar_of_days) & (readings.effect > self.least[:, None]))
        starts = firsts * TICKS_A_DAY
        if self.stragglers and sureness.any():
            z = self.stragglers.z_without(comparison.signals, readings, starts, np.full_like(starts, end))
            sureness *= z > self.bar_of_days
        if not sureness.any():
            return None
        return Change(end, partial(self._new_case, book, readings, sureness, starts, end))

    def _close_by_days(self, case: Case) -> Change | None:
        """The evidence since the onset has faded, or the last days look usual and surely better, or have no pairs."""
        end, stretch = int(self.ends[-1]), self.comparison.stretch
        if end <= case.onset + TICKS_A_DAY:
            return None
        lasts = end // TICKS_A_DAY - np.append(1, _DAYS_BACK)
        firsts = np.append(case.onset // TICKS_A_DAY, lasts[lasts * TICKS_A_DAY > case.onset])
        _, _, effect, z = (one[case.signal] for one in self.comparison.measure_days(firsts, self.ends[-1:]))
        recent = np.array([stretch.between(first * TICKS_A_DAY, end) for first in firsts[1:].tolist()])
        gain = read([self.comparison.signals[case.signal]], stretch.between(case.onset, end) - recent, recent).z[0]
        has_faded = z.max() < _FADED_Z or effect.max() < self.least[case.signal] / 2
        is_better = (gain > self._surely_better(case)) & self._is_slight(case, effect[1:], z[1:])
        is_gone = not stretch.between(end - _DAYS_TO_BE_GONE * TICKS_A_DAY, end)[tally.PAIRS]
        return Change(end, None) if has_faded or is_better.any() or is_gone else None


def follow(book: Book, watches: Sequence[Watch]) -> None:
    """They are of one subject, each at an age of its own. The first to see a fault opens its finding, and closes it."""
    after, last = min(int(one.ends[0]) for one in watches) - 1, max(int(one.ends[-1]) for one in watches)
    while after < last:
        changes = [change for one in watches if (change := one.look(book, after))]
        change = min(changes, key=lambda one: one.tick, default=None)
        for one in watches:
            one.note_judged(book, after, change.tick if change else last)
        if change and change.case:
            book.open(change.case())
        elif change:
            book.close(watches[0].subject, change.tick * TICK)
        after = change.tick if change else last
