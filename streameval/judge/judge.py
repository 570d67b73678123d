"""The judge. It tallies what is counted, and judges each tick once stream time has passed it.

It looks only at what lies before the tick, so its findings do not depend on how far ahead the reading was.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from typing import Protocol

import msgspec
import numpy as np

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.findings import Finding
from streameval.core.snapshot import Notice
from streameval.core.times import DAY, END, NEVER, SECOND, TICK, Micros
from streameval.judge import wording
from streameval.judge.book import PREDICTIONS, QUALITY, RIVAL, WATCHES, Book, Case
from streameval.judge.comparisons import Evidence
from streameval.judge.features import Norms
from streameval.judge.learning import LASTING, LEAST_DAYS, first_day_needed, known_peaks, learnt_days
from streameval.judge.limits import Limits
from streameval.judge.past import DAYS_LEARNT, TICKS_A_DAY, TICKS_AN_HOUR, Past
from streameval.judge.quality import ModelJudge, Standards
from streameval.judge.reading import PastReader
from streameval.judge.signals import Signal
from streameval.judge.streams import Streams
from streameval.judge.suspects import with_coincidences
from streameval.judge.tallying import Tallying, tallied
from streameval.stats import summary as series
from streameval.stats import tally
from streameval.stats.evidence import Limited
from streameval.stats.profile import Profile
from streameval.stats.summary import FEATURE, OTHER, SeriesName, Summary
from streameval.store import formats
from streameval.timeline.baseline import Span
from streameval.timeline.tiers import Grid
from streameval.timeline.view import TALLIES, Layer, View

MOST_SLICES = 300
"""Each takes up to 0.4 MB."""
_HOURS = 24
_TICKS_OF_LIMITS = 6 * TICKS_AN_HOUR
_DAYS_IN_DOUBT = LASTING // TICKS_A_DAY + 2
_SETTLING: Micros = 15 * SECOND
"""A tick is judged this long after its end, for the records that are still on their way."""
_KEYS_THAT_KEEP_THE_LEARNING = {"label_wait", "window_by", "max_classes", "amounts", "slices"}


class Judged(Tallying, Limited, tally.Tallied, Protocol):
    """What the judge needs of a task. `tasks/base.py` describes each member."""

    signals: Sequence[Signal]
    overall_signals: Sequence[Signal]


class References(Protocol):
    def of(self, model: str) -> Profile | None: ...


class Judge:
    def __init__(
        self,
        config: MonitorConfig,
        task: Judged,
        reference: References | None,
        stored: formats.Judge | None,
        findings_kept_for: Micros,
    ) -> None:
        @cache
        def reference_of(model: str) -> Array | None:
            profile = reference.of(model) if reference else None
            return tally.tally_of_profile(profile, task) if profile else None

        self._config, self._task, self._kept_for, stored = config, task, findings_kept_for, stored or formats.Judge()
        self._standards = Standards(config, task.signals, task.overall_signals, reference_of)
        self._book = Book(msgspec.convert(stored.cases, list[Case], from_attributes=True))
        self._streams, self._limits = Streams.restored(config, self._book, stored), Limits(config, task, self._book)
        self.norms, self._reader = Norms(self._book), PastReader()
        self._pasts = {SeriesName(*one.series): _past_of(one) for one in stored.watched}
        self._judged_to, self._learning_since = stored.judged_to, stored.learning_since
        self._has_too_many_slices = False
        self._findings: list[Finding] | None = None
        self.is_changed = False

    def stored(self) -> formats.Judge:
        self.is_changed, streams = False, self._streams
        watched = [
            formats.Watched(name, past.first_tick, past.last_tick, past.heir_of, past.inherited, past.peaks)
            for name, past in self._pasts.items()
        ]
        cases = msgspec.convert(self._book.cases, list[formats.Case], from_attributes=True)
        of_streams = dict(streams.counts), streams.last_seen, streams.gaps, streams.source_ticks
        return formats.Judge(self._judged_to, self._learning_since, watched, cases, *of_streams)

    def follow_config(self, now: Micros, features: Collection[str]) -> None:
        """At a start, close the findings about what is no longer watched."""
        if self._judged_to is None:
            if now > NEVER and not self._pasts:  # so that a correction takes back nothing that it lacks
                self._learning_since = int(now // TICK) + 1
        else:
            time, known = self._judged_to * TICK, ("", FEATURE, "source", *self._config.slices)
            self._limits.close_removed(time)
            self._book.close_all(lambda one: one.slice_by not in known, time)
            self._book.close_all(lambda one: one.slice_by == FEATURE and one.slice not in features, time)
        self._note_change()

    def follow_recount(self, changed_keys: Collection[str], start: Micros) -> None:
        """Its tallies from `start` on are counted again. It keeps how noisy each day was, and its findings."""
        if self._judged_to is None or not set(changed_keys) - _KEYS_THAT_KEEP_THE_LEARNING:
            return
        if "weights" in changed_keys and self._config.has_weights:  # the earlier records were stored without theirs
            start = (self._judged_to + 1) * TICK
        # These hold a figure of the old settings to be mended to.
        unfit = {case.subject for case in self._book.open_cases() if case.baseline is not None}
        self._book.close_all(unfit.__contains__, self._judged_to * TICK)
        if start > NEVER and (since := math.ceil(start / TICK)) > (self._learning_since or -1):
            if since > self._judged_to - TICKS_A_DAY:
                self._learn_anew(since)
            self._learning_since = since
            for past in self._pasts.values():
                past.first_tick = max(past.first_tick, since)
        self._note_change()

    # What it is shown

    @property
    def unjudged_since(self) -> Micros:
        return NEVER if self._judged_to is None else self._judged_to * TICK

    @property
    def ticks(self) -> Grid:
        """Those that it still takes tallies for."""
        return Grid.of_ticks(max(self.unjudged_since - DAY, (self._learning_since or NEVER) * TICK))

    def count(self, what: str, times: Array, counts: Array | None = None) -> None:
        """`what` is one of the columns of `streams.py`, or the key of a source."""
        is_timed = np.isfinite(times) & (times < END)
        self._streams.count(what, times[is_timed], None if counts is None else counts[is_timed])
        self.is_changed = True

    def tally(self, summary: Summary, is_recounted: bool = False) -> Summary:
        watched = self.watch(summary, (self._learning_since or NEVER) * TICK if is_recounted else None)
        return tallied(watched, self._task, self._config.has_weights) if len(watched) else watched

    def watch(self, summary: Summary, since: Micros | None = None) -> Summary:
        """The rows that it takes. It starts to watch their series, while there is room."""
        if not len(summary := summary.of_series(lambda name: name.slice_by != series.AGE)):
            return summary
        starts, since = summary.spans[:, 0], self.ticks.starts[0] if since is None else since
        summary = summary.only((starts >= since) & (starts > NEVER) & (starts < END - TICK))
        ticks = (summary.spans[:, 0] // TICK).astype(np.int64)
        firsts, lasts = (
            np.full(len(summary.names), ticks.max(initial=0)),
            np.full(len(summary.names), ticks.min(initial=0)),
        )
        np.minimum.at(firsts, summary.name_of, ticks)
        np.maximum.at(lasts, summary.name_of, ticks)
        for name, first, last in zip(summary.names, firsts.tolist(), lasts.tolist(), strict=True):
            if name not in self._pasts and name.slice_by != series.RIVAL and self._has_room_for(name):
                self._pasts[name] = Past(1 if name.is_slice else _HOURS, first, last)
                self._note_change()
            if past := self._pasts.get(name):
                past.first_tick, past.last_tick = min(past.first_tick, first), max(past.last_tick, last)
                self.is_changed = True
        return summary.of_series(lambda name: name in self._pasts or name.slice_by == series.RIVAL)

    def _has_room_for(self, name: SeriesName) -> bool:
        if not name.is_slice or name.slice == OTHER:
            return not name.is_slice
        if not self._has_too_many_slices and len(self._pasts) > MOST_SLICES:
            self._has_too_many_slices = sum(one.is_slice for one in self._pasts) >= MOST_SLICES
        return not self._has_too_many_slices

    # Judging

    def is_due(self, now: Micros) -> bool:
        return NEVER < now < END and (self._judged_to is None or self._judged_to < _last_settled(now))

    def step_to(self, now: Micros, view: View, counts: str) -> Micros:
        """Judges up to that time or the end of a day, whichever comes first, and gives the time reached."""
        due, tallies = _last_settled(now), view.layer(TALLIES)
        start = self._judged_to = self._start(due, tallies)
        stop = min(due, (start // TICKS_A_DAY + 1) * TICKS_A_DAY)
        since = self._config.alerts.baseline_time
        if since is not None and (since_tick := math.ceil(since / TICK)) > (self._learning_since or -1):
            if since_tick <= start:
                self._learn_anew(since_tick)
            else:
                stop = min(stop, since_tick)
        if self._limits:  # they are slow, and a step must be short
            stop = min(stop, (start // _TICKS_OF_LIMITS + 1) * _TICKS_OF_LIMITS)
        if stop > start:
            self._judge(np.arange(start + 1, stop + 1), tallies)
            self._limits.judge(view.layer(counts), range(start + 1, stop + 1))
            self._judged_to = stop
        self._book.forget(self._judged_to * TICK - self._kept_for)
        self._note_change()
        return self._judged_to * TICK

    def judge_hold(self, last_arrival: dict[str, Micros], now: Micros) -> None:
        if self._judged_to is not None and self._streams.judge_hold(last_arrival, now):
            self._note_change()

    def judge_notices(self, notices: list[Notice], time: Micros) -> None:
        self._streams.judge_notices(notices, time)

    def _start(self, due: int, tallies: Layer) -> int:
        """At first, the tick of the earliest record, but at most 90 days back. Later, a long silence is jumped over."""
        if self._judged_to is None:
            first = min([due - 1, *(past.first_tick for past in self._pasts.values()), *self._streams.counts])
            return max(first, due - 90 * TICKS_A_DAY)
        judged = self._judged_to * TICK
        waits = [
            2 * DAY,
            *self._limits.lengths,
            *filter(math.isfinite, map(self._config.silence_limit, self._config.sources())),
        ]
        if judged - max(tallies.last_stop(judged), max(self._streams.last_seen.values(), default=NEVER) * TICK) <= max(
            waits
        ):
            return self._judged_to
        coming = [
            due,
            tallies.next_stop(judged) / TICK - 1,
            *(one for one in self._streams.counts if one >= self._judged_to),
        ]
        return max(self._judged_to, int(min(coming)) // TICKS_A_DAY * TICKS_A_DAY)

    def _judge(self, ends: Array, tallies: Layer) -> None:
        first, last = int(ends[0]), int(ends[-1])
        today = (first - 1) // TICKS_A_DAY
        self._streams.judge(ends)
        since = max(first_day_needed(self._book, today) * TICKS_A_DAY, self._learning_since or -math.inf)
        self._reader.fill(self._pasts, tallies, int(since), range(first - TICKS_A_DAY, last))
        width = tally.WIDTH * (1 + self._config.has_weights)
        for name, past in self._pasts.items():
            past.width = tally.FEATURE_WIDTH if name.slice_by == FEATURE else width
        if (first - 1) % TICKS_A_DAY == 0:
            self._forget(today)
        troubled = {case.subject.series for case in self._book.open_cases()}
        parts: defaultdict[str, list[SeriesName]] = defaultdict(list)
        for name, past in sorted(self._pasts.items()):
            if past.first_tick < last and (past.recent or name in troubled):
                parts[name.model] += [name] if name.slice_by else []
        evidence = Evidence(self._pasts, self._book, ends)
        for model, own in parts.items():
            if past_of_model := self._pasts.get(SeriesName(model)):
                if not past_of_model.peaks:
                    self._inherit(SeriesName(model))
                ModelJudge(self._standards, evidence, model).judge(own)
        for past in self._pasts.values():
            past.recent = {}

    def _inherit(self, name: SeriesName) -> None:
        """A new model starts with the days of the champion, or else of the model that was busiest before it came."""
        heir, champion = self._pasts[name], self._config.champion
        born = heir.first_tick // TICKS_A_DAY

        def claim(other: SeriesName) -> tuple[bool, float]:
            last_day = self._pasts[other].days.get(born - 2, np.zeros((1, tally.WIDTH)))
            return other.model == champion, float(last_day[:, tally.PAIRS].sum())

        elder = max((one for one in self._pasts if not one.slice_by and one != name), key=claim, default=None)
        if elder and claim(elder)[1] and not heir.days:
            past = self._pasts[elder]
            learnt, peaks = learnt_days(self._book, past, elder, QUALITY, born), past.peaks.get(QUALITY, {})
            heir.heir_of, heir.days = elder.model, {day: past.days[day] for day in learnt}
            heir.inherited = {day: past.inherited.get(day, elder.model) for day in learnt}
            heir.peaks[QUALITY] = {day: peaks[day] for day in learnt if day in peaks}

    def _forget(self, today: int) -> None:
        for name, past in list(self._pasts.items()):
            kept = {day for watch in WATCHES for day in learnt_days(self._book, past, name, watch, today)}
            kept |= {*range(today - _DAYS_IN_DOUBT, today + 1)}
            past.peaks = {watch: {day: own[day] for day in own.keys() & kept} for watch, own in past.peaks.items()}
            past.inherited = {day: past.inherited[day] for day in past.inherited.keys() & kept}
            if past.last_tick < (today - DAYS_LEARNT) * TICKS_A_DAY:
                del self._pasts[name]
                self._has_too_many_slices = False

    def _learn_anew(self, since: int) -> None:
        """Accept what happened before that tick, and read none of it again."""
        self._learning_since = since
        self._book.close_all(lambda subject: subject.watch in (*WATCHES, RIVAL), (self._judged_to or since) * TICK)
        for case in self._book.cases:
            case.is_accepted = True
        for past in self._pasts.values():
            past.first_tick, past.peaks, past.heir_of, past.inherited = max(past.first_tick, since), {}, None, {}

    # What it has found

    def findings(self) -> list[Finding]:
        """Each with what else happened at about its start, some of which may have been found after it."""
        if self._findings is None:
            self._findings = [with_coincidences(case, self._book, self._pasts) for case in self._book.in_order()]
        return self._findings

    def faults(self) -> dict[str, list[Span]]:
        """For each model, the times at which it, one of its slices or one of its features was at fault."""
        faults = defaultdict(list)
        for case in (case for case in self._book.cases if case.is_fault):
            faults[case.subject.model].append(((case.onset - 1) * TICK, case.finding.end or math.inf))
        return faults

    def caveats(self) -> list[str]:
        """What it cannot yet see, in words."""
        too_many = f"Only the first {MOST_SLICES} slices are watched for drops and drift."
        return [*self._still_learning(), *[too_many] * self._has_too_many_slices]

    def _still_learning(self) -> Iterator[str]:
        judged_to, watch = self._judged_to or 0, QUALITY if self._config.has_labels else PREDICTIONS
        for name, past in self._pasts.items():
            if not name.slice_by and past.last_tick >= judged_to - TICKS_A_DAY:
                known = len(known_peaks(self._book, past, name, watch, judged_to // TICKS_A_DAY))
                if known < LEAST_DAYS:
                    has_reference = self._standards.reference_of(name.model) is not None
                    yield wording.still_learning(name.model, known, LEAST_DAYS, has_reference, self._task.signals)

    def _note_change(self) -> None:
        self.is_changed, self._findings = True, None


def _last_settled(now: Micros) -> int:
    return int((now - _SETTLING) // TICK)


def _past_of(stored: formats.Watched) -> Past:
    parts = 1 if SeriesName(*stored.series).is_slice else _HOURS
    return Past(parts, stored.first_tick, stored.last_tick, stored.heir_of, stored.inherited, peaks=stored.peaks)
