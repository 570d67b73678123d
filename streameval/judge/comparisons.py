"""What a series is held against: its own past, a reference, or a rival model."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.book import QUALITY, Book, Subject
from streameval.judge.bursts import without_bursts
from streameval.judge.learning import LEAST_BAR
from streameval.judge.like_days import LikeDays
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, Past, Stretch, Usual, start_of_stretch
from streameval.judge.signals import Readings, Signal, read, read_each
from streameval.judge.suspects import Blame, Sides, blame
from streameval.judge.totals import Totals, weights_for
from streameval.stats import tally
from streameval.stats.paired import correlation
from streameval.stats.summary import SeriesName

_SHARED = 1.5
"""A slice merely shares in its model's fall unless its own is over this many times as large."""
_Z_BEYOND_LEAST = 2.5
"""A rival must be surely better, and this many standard errors better than by `least_drop`."""
_MOVES = TICKS_AN_HOUR * np.array([(-2, -2), (-1, -1), (1, 1), (2, 2), (-2, 2), (-2, 0), (0, 2), (2, -2)])
"""Of a span's start and end. A job that runs early or late may also fall into one day twice, or not at all."""
_SHARP, _LEFT_WITHOUT_BURSTS = 6.0, 0.85
_USUAL_WANDER = 3.0
"""What healthy days are taken to differ by at the usual volume, in variances of chance, once that volume has grown."""


class Spans(NamedTuple):
    """Each runs from its start up to its end. Both have the axes horizon and tick."""

    starts: Array
    ends: Array
    ticks: Array
    """Those at which the spans are judged."""


@dataclass(frozen=True)
class Evidence:
    """What is known when the ticks `ends` are judged. The records just before them all lie in one day."""

    pasts: Mapping[SeriesName, Past]
    book: Book
    ends: Array
    shift_of: Callable[[SeriesName, list[int], int], Signal] | None = None
    """A vector feature's signal, from its learnt days and today."""

    @property
    def today(self) -> int:
        return (int(self.ends[0]) - 1) // TICKS_A_DAY

    def stretch(self, series: SeriesName) -> Stretch:
        return Stretch(self.pasts[series], start_of_stretch(int(self.ends[0])), int(self.ends[-1]))

    def slices_of(self, model: str) -> list[SeriesName]:
        return [one for one in self.pasts if one.model == model and one.is_slice]


@dataclass
class AgainstPast:
    evidence: Evidence
    subject: Subject
    signals: Sequence[Signal]
    stretch: Stretch
    usual: Usual | None
    """None until a day is learnt."""
    reference: Array | None = None
    """It takes the place of the past."""
    of_model: "AgainstPast | None" = None
    """For a slice or a class, the same comparison of its whole model."""
    rival: str | None = field(default=None, init=False)
    _overall: dict[object, Readings] = field(default_factory=dict, init=False)

    def measure(self, spans: Spans) -> Readings:
        return measure_together([self], [spans])[0]

    def measure_days(self, firsts: Array, ticks: Array) -> Readings:
        """From each of those days until the midnight in `ticks`, against the days before it."""
        if (key := (firsts.tobytes(), ticks.tobytes())) not in self._overall:
            now = np.stack([self.stretch.between(first * TICKS_A_DAY, int(ticks[0])) for first in firsts.tolist()])
            case = self.evidence.book.open_case(self.subject)
            kept = np.array(case.baseline) if case and case.baseline else self.reference
            if self.like_days:
                days = range(int(firsts.min()), self.evidence.today + 1)
                pairs = np.array([self.stretch.day(day)[tally.PAIRS] for day in days])
                readings = self.like_days.compare(now, firsts, pairs, kept)
            else:
                readings = read(self.signals, now, 0 * now if kept is None else kept)
            self._overall[key] = (
                _beyond(readings, self.of_model.measure_days(firsts, ticks)) if self.of_model else readings
            )
        return self._overall[key]

    @cached_property
    def like_days(self) -> LikeDays | None:
        usual = self.usual
        return LikeDays(self.signals, self.stretch.past, usual.days, usual.days_off) if usual else None

    def overall(self, spans: Spans) -> Readings:
        """Against all hours of its past alike. It is kept, since most slices ask for the same spans."""
        key = b"".join(one.tobytes() for one in spans)
        if key not in self._overall:
            before = Totals.of(self.usual.overall, 2) if self.usual else self._all_before(spans)
            (self._overall[key],) = read_each(self.signals, [(self.stretch.totals(spans.starts, spans.ends), before)])
        return self._overall[key]

    def baselines(self, spans: Spans) -> list[Totals]:
        """A span may or may not hold the burst that its first or last hour usually has, so it is tried both ways."""
        if self.reference is not None:
            return [Totals.of(self.reference, 2)]
        if not self.usual:
            return [self._all_before(spans)]
        around = self.usual.around(spans.starts, spans.ends)
        if self.subject.series.dimensions:  # so sure a mean that the wrong share of an hour would stand out
            return [around, self.usual.in_proportion(spans.starts, spans.ends)]
        return [around, self.usual.within(spans.starts, spans.ends)] if self.usual.has_hours else [around]

    def baseline_of(self, start: int, end: int) -> Array:
        """The tally of its own past that one span is held against."""
        if self.usual:
            return self.usual.of_span(start, end)
        total: Array = self._retired() + self.stretch.between(self.stretch.first, start)
        return total

    def is_excused(self, spans: Spans, readings: Readings, bars: Array) -> Array:
        """For a flat list of spans: whether larger labels, growth, wander, a burst or other hours explain each gap."""
        is_excused = np.zeros(readings.z.shape, bool)
        for at, signal in enumerate(self.signals):
            if signal.unless and self.usual and self.reference is None and not self.of_model:
                other = replace(self, signals=[signal.unless]).measure(spans).effect[0]
                is_excused[at] = ((1 + other) ** 2 < 1 + readings.effect[at]) & (
                    spans.ends - spans.starts < TICKS_A_DAY
                )
        if self.subject.watch == QUALITY and self.like_days:
            growth = self.like_days.growth(self.stretch.totals(spans.ends - TICKS_A_DAY, spans.ends)[tally.PAIRS])
            days = (spans.ends - spans.starts) / TICKS_A_DAY
            is_excused |= readings.z < bars * np.sqrt((1 + _USUAL_WANDER * days * growth) / (1 + _USUAL_WANDER * days))
            if not self.subject.slice_by and self.reference is None:  # a few days' peaks may all have been calm
                is_excused |= readings.z < LEAST_BAR * self.like_days.wander(days)
        may_burst = self.subject.watch == QUALITY and not self.signals[0].is_of_boxes
        if may_burst and (rest := without_bursts(self.stretch, self.usual)):
            is_excused |= replace(self, stretch=rest).measure(spans).z < _LEFT_WITHOUT_BURSTS * bars
        for baseline in self._other_baselines(spans):
            (milder,) = read_each(self.signals, [(self.stretch.totals(spans.starts, spans.ends), baseline)])
            is_excused |= _has_gone(readings, milder, bars)
        return is_excused

    def _other_baselines(self, spans: Spans) -> Iterator[Totals]:
        """Had a habit moved, or had the harder hours been as busy as they now are."""
        if self.usual and self.reference is None:
            if self.has_sharp_habits:
                yield self.usual.around(spans.starts + _MOVES[:, :1], spans.ends + _MOVES[:, 1:])
            if self.subject.watch == QUALITY:
                yield self.usual.as_busy_as(self.stretch, spans.starts, spans.ends)

    @cached_property
    def has_sharp_habits(self) -> bool:
        if not (self.usual and self.usual.has_hours):
            return False
        hours = self.evidence.today * TICKS_A_DAY + TICKS_AN_HOUR * np.arange(24)
        sides = self.usual.around(hours, hours + 1), self.usual.around(hours - 1, hours)
        (changes,), least = read_each(self.signals, [sides]), np.array([[one.sharp] for one in self.signals])
        return bool(((np.abs(changes.z) > _SHARP) & (np.abs(changes.effect) >= least)).any())

    def baseline_to_keep(self, onset: int) -> list[float] | None:
        if self.usual or self.reference is not None:
            return None
        baseline: list[float] = self.baseline_of(onset, onset).tolist()
        return baseline

    def blame(self, surest: Signal, named: Signal, onset: int, end: int) -> Blame:
        whole = self._sides(self.subject.series, onset, end)
        slices = {one: self._sides(one, onset, end) for one in self.evidence.slices_of(self.subject.model)}
        return blame(surest, named, whole, slices)

    def _all_before(self, spans: Spans) -> Totals:
        """The baseline until a day is learnt. While a finding is open, it is the one that the finding kept."""
        rows, places = self._retired() + self.stretch.sums, spans.starts - self.stretch.first
        for case in self.evidence.book.cases_of(self.subject):
            if case.baseline and (is_open := case.is_open_at(spans.ticks)).any():
                rows, places = np.vstack((rows, case.baseline)), np.where(is_open, len(rows), places)
        return Totals(rows, places)

    def _retired(self) -> Array:
        """The total of its own ticks before the stretch."""
        past = self.stretch.past
        total: Array = past.total([day for day in past.days if day >= past.first_tick // TICKS_A_DAY]).sum(axis=0)
        return total

    def _sides(self, series: SeriesName, onset: int, end: int) -> Sides:
        """Before are the model's learnt days, or else all. Days that it inherited have their slices under its elder."""
        pasts, stretch = self.evidence.pasts, self.evidence.stretch(series)
        learnt = [day for day in self.usual.days if day < onset // TICKS_A_DAY] if self.usual else []
        past, model = pasts[series], pasts[self.subject.series]
        before = past.total(past.days.keys() & (learnt or past.days)).sum(axis=0)
        if model.heir_of and series.slice_by and (elder := pasts.get(series._replace(model=model.heir_of))):
            inherited = [day for day in learnt if day in elder.days and day < model.first_tick // TICKS_A_DAY]
            before += elder.total(inherited).sum(axis=0)
        if not learnt:
            before += stretch.between(stretch.first, onset)
        return Sides(stretch.between(onset, end), before)


def measure_together(comparisons: Sequence[AgainstPast], spans: Sequence[Spans]) -> list[Readings]:
    """Each over its own spans. They have the same signals, and the spans have one shape."""
    sides = [
        [(one.stretch.totals(own.starts, own.ends), before) for before in one.baselines(own)]
        for one, own in zip(comparisons, spans, strict=True)
    ]
    all_readings = iter(read_each(comparisons[0].signals, [pair for pairs in sides for pair in pairs]))
    measured = []
    for one, own, pairs in zip(comparisons, spans, sides, strict=True):
        readings = _mildest(*islice(all_readings, len(pairs)))
        measured.append(_beyond(readings, one.of_model.overall(own)) if one.of_model else readings)
    return measured


def _has_gone(readings: Readings, milder: Readings, bars: Array) -> Array:
    """Whether most of each gap has, against any of the other baselines. Those take the axis of the horizons."""
    has_gone: Array = np.asarray(((milder.effect < readings.effect / 2) & (milder.z < bars)).any(axis=1, keepdims=True))
    return has_gone


def _mildest(first: Readings, second: Readings | None = None) -> Readings:
    if second is None:
        return first
    is_first = first.z <= second.z
    return Readings(*(np.where(is_first, *both) for both in zip(first, second, strict=True)))


def _beyond(own: Readings, of_model: Readings) -> Readings:
    excess = own.effect - _SHARED * np.maximum(of_model.effect, 0)
    share = np.divide(excess, own.effect, out=np.ones(excess.shape), where=own.effect > 0)
    return own._replace(effect=excess, z=own.z * np.maximum(share, 0))


class AgainstRival:
    """Two models at one time meet the same habits, so no bar need be learnt."""

    def __init__(
        self, evidence: Evidence, series: SeriesName, rival: str, signals: Sequence[Signal], least: float
    ) -> None:
        self.signals, self.stretch, self.rival = signals, evidence.stretch(series), rival
        self._evidence, self._model, self._least = evidence, series.model, least
        self.theirs = evidence.stretch(series._replace(model=rival))

    def measure(self, spans: Spans) -> Readings:
        return self._compare(*(one.totals(spans.starts, spans.ends) for one in (self.stretch, self.theirs)))

    def measure_days(self, firsts: Array, ticks: Array) -> Readings:
        """Days may be easier or harder, so each has the same share of the pairs on both sides."""
        days = range(int(firsts.min()), int(ticks[0]) // TICKS_A_DAY)
        both = np.array([[one.day(day) for day in days] for one in (self.stretch, self.theirs)])
        ours, theirs = both[..., tally.PAIRS]
        is_counted = (np.array(days) >= firsts[:, None]) & (ours > 0) & (theirs > 0)
        weights = weights_for(is_counted * ours, theirs)
        return self._compare(Totals.of(is_counted @ both[0], 1), Totals.of(weights @ both[1], 1))

    def is_excused(self, spans: Spans, readings: Readings, bars: Array) -> Array:
        """For a flat list of spans: whether the rival's having had easier hours explains each gap."""
        hours = np.arange(0, len(self.stretch.sums) + TICKS_AN_HOUR, TICKS_AN_HOUR)
        edges = hours.clip(*(one.reshape(-1, 1) - self.stretch.first for one in (spans.starts, spans.ends)))
        ours, theirs = (np.diff(one.sums[edges, tally.PAIRS]) for one in (self.stretch, self.theirs))
        weights, sums = weights_for(ours, theirs), self.theirs.sums
        by_hour = (own[:, None] * (sums[edges[:, at + 1]] - sums[edges[:, at]]) for at, own in enumerate(weights.T))
        as_busy = Totals.of(np.asarray(sum(by_hour)), 2)
        return _has_gone(readings, self._compare(self.stretch.totals(spans.starts, spans.ends), as_busy), bars)

    def _compare(self, ours: Totals, theirs: Totals) -> Readings:
        (readings,) = read_each(self.signals, [(ours, theirs)])
        # The losses of the ids that both scored rise and fall together, so their difference is surer.
        half = ours.width - tally.WIDTH  # with weights, the sums of the squared ones
        sums, pairs = np.moveaxis(ours[np.r_[tally.DUELS] + half], 0, -1), half + tally.PAIRS
        alike = correlation(sums, ours[pairs], theirs[pairs], ours[pairs] / ours[tally.PAIRS].clip(1e-300))
        z = readings.z / np.stack([np.sqrt(1 - alike * one.is_duelled) for one in self.signals])
        z_beyond_least = z * (1 - self._least / np.maximum(readings.effect, self._least + 1e-12))
        return readings._replace(z=np.minimum(z, z_beyond_least + LEAST_BAR - _Z_BEYOND_LEAST))

    def is_rival_busy(self, ends: Array) -> Array:
        """Whether it had at least half as many pairs in the hour before each tick."""
        ours, theirs = (one.totals(ends - TICKS_AN_HOUR, ends)[tally.PAIRS] for one in (self.stretch, self.theirs))
        return 2 * theirs >= ours

    def baseline_to_keep(self, onset: int) -> None:
        return None

    def blame(self, surest: Signal, named: Signal, onset: int, end: int) -> Blame:
        slices = {one: self._sides(one, onset, end) for one in self._evidence.slices_of(self._model)}
        return blame(surest, named, self._sides(SeriesName(self._model), onset, end), slices)

    def _sides(self, series: SeriesName, onset: int, end: int) -> Sides:
        ours, theirs = self._evidence.stretch(series).between(onset, end), series._replace(model=self.rival)
        if theirs not in self._evidence.pasts:
            return Sides(ours, np.zeros_like(ours))
        return Sides(ours, self._evidence.stretch(theirs).between(onset, end))


Comparison = AgainstPast | AgainstRival
