"""The judge. It tallies what is counted, and judges each tick once stream time has passed it.

It looks only at what lies before the tick, so its findings do not depend on how far ahead the reading was.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import Protocol

import msgspec
import numpy as np

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.findings import Finding, SmallestDrop
from streameval.core.snapshot import Notice
from streameval.core.times import DAY, END, NEVER, SECOND, TICK, Micros
from streameval.explain.sample import Sampler
from streameval.judge import wording
from streameval.judge.ages import age_series, ages_of, at_every_age, settling_age
from streameval.judge.book import OF_FAULTS, PREDICTIONS, QUALITY, SEGMENT, Book, subject_of
from streameval.judge.comparisons import Evidence
from streameval.judge.edges import Edges
from streameval.judge.features import Norms
from streameval.judge.learning import LEAST_DAYS, first_day_needed, known_peaks
from streameval.judge.limits import Limits
from streameval.judge.past import TICKS_A_DAY, TICKS_AN_HOUR, start_of_stretch
from streameval.judge.quality import ModelJudge, Standards
from streameval.judge.reading import PastReader
from streameval.judge.roster import Roster
from streameval.judge.segments import Segments
from streameval.judge.shifts import Shifts
from streameval.judge.signals import Signal
from streameval.judge.streams import Streams
from streameval.judge.suspects import with_coincidences
from streameval.judge.tallying import Tallying, tallied
from streameval.stats import tally
from streameval.stats.evidence import Limited
from streameval.stats.profile import Profile
from streameval.stats.summary import AGE, CALIBRATION, CLASS, SeriesName, Summary
from streameval.stats.vectors import width_of
from streameval.store import formats
from streameval.timeline.baseline import Span
from streameval.timeline.tiers import Grid
from streameval.timeline.view import SPREADS, TALLIES, Layer, Sums, View

_TICKS_OF_LIMITS = 6 * TICKS_AN_HOUR
_SETTLING: Micros = 15 * SECOND
"""A tick is judged this long after its end, for the records that are still on their way."""
_KEYS_THAT_KEEP_THE_LEARNING = {"label_wait", "window_by", "max_classes", "amounts", "slices"}


class Judged(Tallying, Limited, tally.Tallied, Protocol):
    """What the judge needs of a task. `tasks/base.py` describes each member."""

    signals: Sequence[Signal]
    overall_signals: Sequence[Signal]
    calibration_signals: Sequence[Signal]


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
        sampler: Sampler | None = None,
    ) -> None:
        """Without a `sampler` it finds no segments."""

        @cache
        def reference_of(model: str) -> Array | None:
            profile = reference.of(model) if reference else None
            return tally.tally_of_profile(profile, task) if profile else None

        self._config, self._task, self._kept_for, stored = config, task, findings_kept_for, stored or formats.Judge()
        self._book = Book.restored(stored)
        self._streams, self._limits = Streams.restored(config, self._book, stored), Limits(config, task, self._book)
        signals = task.signals, task.overall_signals, task.calibration_signals
        self._standards = Standards(config, *signals, reference_of, self._streams.silences)
        edges = Edges(self._book, reference.of if reference else lambda model: None, task)
        self.norms, self._reader = Norms(self._book), PastReader(edges)
        self._shifts = Shifts()
        self._segments = sampler and Segments(config, self._book, sampler)
        self._pasts = Roster(config, stored.watched, len(task.signals))
        self._judged_to, self._learning_since = stored.judged_to, stored.learning_since
        self._ages_since = stored.ages_since
        """Predictions before this tick have no tallies at the younger ages, so their labels must have none."""
        self._smallest_drops: dict[str, Callable[[], SmallestDrop | None]] = {}
        self._findings: list[Finding] | None = None
        self.is_changed = False

    def stored(self) -> formats.Judge:
        self.is_changed, streams = False, self._streams
        cases = msgspec.convert(self._book.cases, list[formats.Case], from_attributes=True)
        of_streams = dict(streams.counts), streams.last_seen, streams.gaps, streams.source_ticks
        rest = (
            [one[:] for one in streams.silences.ended],
            self._ages_since,
            dict(streams.busy_ticks),
            streams.first_seen,
        )
        return formats.Judge(self._judged_to, self._learning_since, self._pasts.stored(), cases, *of_streams, *rest)

    def follow_config(self, now: Micros, features: Collection[str]) -> None:
        """At a start, close the findings about what is no longer watched."""
        if now > NEVER and not any(name.slice_by == AGE for name in self._pasts):
            self._ages_since = int(now // TICK) + 1
        for case in self._book.cases:  # a shortened wait has no older age left to keep silent
            case.lead = min(case.lead, settling_age(self._config))
        if self._judged_to is None:
            if now > NEVER and not self._pasts:  # so that a correction takes back nothing that it lacks
                self._learning_since = int(now // TICK) + 1
        else:
            time, known = self._judged_to * TICK, ("", CLASS, CALIBRATION, "source", *self._config.slices)
            self._limits.close_removed(time)
            self._book.close_all(lambda one: one.watch == SEGMENT and not self._segments, time)
            self._book.close_all(lambda one: one.slice_by not in known and not one.series.is_feature, time)
            self._book.close_all(lambda one: one.series.is_feature and one.slice not in features, time)
        self._note_change()

    def follow_recount(self, changed_keys: Collection[str], start: Micros) -> None:
        """Its tallies from `start` on are counted again. It keeps how noisy each day was, and its findings."""
        self._ages_since = max(math.ceil(max(start, 0) / TICK), self._learning_since or 0)
        if self._judged_to is None or not set(changed_keys) - _KEYS_THAT_KEEP_THE_LEARNING:
            return
        if "weights" in changed_keys and self._config.has_weights:  # the earlier records were stored without theirs
            start = (self._judged_to + 1) * TICK
        if "proxies" in changed_keys:  # other signals are watched
            self._learn_anew(self._learning_since or 0)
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
        since = (self._learning_since or NEVER) * TICK if is_recounted else None
        if not len(summary := self._in_time(summary, since)):
            return summary
        tallies = tallied(summary, self._task, self._config.has_weights)
        return self.watch(at_every_age(tallies, ages_of(self._config), self._ages_since), since)

    def watch(self, tallies: Summary, since: Micros | None = None) -> Summary:
        """The rows that it takes, as they are to be filed."""
        if len(tallies := self._in_time(tallies, since)):
            count, tallies = len(self._pasts), self._pasts.admit(tallies)
            self.is_changed = True
            if len(self._pasts) > count:
                self._note_change()
        return tallies

    def _in_time(self, summary: Summary, since: Micros | None) -> Summary:
        starts, since = summary.spans[:, 0], self.ticks.starts[0] if since is None else since
        return summary.only((starts >= since) & (starts > NEVER) & (starts < END - TICK))

    # Judging

    def is_due(self, now: Micros) -> bool:
        return NEVER < now < END and (self._judged_to is None or self._judged_to < _last_settled(now))

    def step_to(self, now: Micros, view: View, counts: str, ledger_since: Micros = END) -> Micros:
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
            self._judge(np.arange(start + 1, stop + 1), tallies, view.layer(counts), view.layer(SPREADS))
            self._limits.judge(view.layer(counts), range(start + 1, stop + 1))
            if self._segments and ledger_since < END:
                self._segments.judge(
                    start * TICK, stop * TICK, max(ledger_since, (self._learning_since or NEVER) * TICK)
                )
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

    def _judge(self, ends: Array, tallies: Layer, counts: Layer, spreads: Layer) -> None:
        first, last = int(ends[0]), int(ends[-1])
        today = (first - 1) // TICKS_A_DAY
        self._streams.judge(ends)
        since = max(first_day_needed(self._book, today) * TICKS_A_DAY, self._learning_since or -math.inf)
        self._reader.fill(self._pasts, tallies, int(since), range(start_of_stretch(first), last))
        width = tally.WIDTH * (1 + self._config.has_weights)
        for name, past in self._pasts.items():
            of_feature = width_of(name.dimensions) if name.dimensions else tally.FEATURE_WIDTH
            past.width = of_feature if name.is_feature else width
        if (first - 1) % TICKS_A_DAY == 0:
            self._pasts.forget(self._book, today)
            self._shifts.forget()
        troubled = {case.subject.series for case in self._book.open_cases()}
        parts: defaultdict[str, list[SeriesName]] = defaultdict(list)
        for name, past in sorted(self._pasts.items()):
            if past.first_tick < last and (past.recent or name in troubled):
                parts[name.model] += [name] if name.slice_by not in ("", AGE) else []
                if name.slice_by in ("", AGE) and not (past.peaks or past.days):
                    self._pasts.inherit(name, self._book)
        # The counts go by the tallies' times only if they go by the labels'.
        gauge = partial(_gauge, self._task, counts) if self._config.window_by == "label" else None
        evidence = Evidence(self._pasts, self._book, ends, partial(self._shifts.signal, spreads))
        self._smallest_drops = {
            model: cache(ModelJudge(self._standards, evidence, model, gauge).judge(own))
            for model, own in parts.items()
            if SeriesName(model) in self._pasts
        }
        for past in self._pasts.values():
            past.recent = {}

    def _learn_anew(self, since: int) -> None:
        """Accept what happened before that tick, and read none of it again."""
        self._learning_since = since
        self._book.close_all(lambda subject: subject.watch in OF_FAULTS, (self._judged_to or since) * TICK)
        for case in self._book.cases:
            case.is_accepted = True
        for past in self._pasts.values():
            past.first_tick, past.peaks, past.heir_of, past.inherited = max(past.first_tick, since), {}, None, {}

    # What it has found

    def findings(self) -> list[Finding]:
        """Each with what else happened at about its start, some of which may have been found after it."""
        if self._findings is None:
            first_ticks = {name: past.first_tick for name, past in self._pasts.items()}
            self._findings = [with_coincidences(case, self._book, first_ticks) for case in self._book.in_order()]
        return self._findings

    def faults(self) -> dict[str, list[Span]]:
        return self._book.faults()

    def caveats(self) -> list[str]:
        """What it cannot yet see, in words."""
        return [*self._still_learning(), *self._pasts.caveats()]

    def smallest_drops(self) -> list[SmallestDrop]:
        return [found for ask in self._smallest_drops.values() if (found := ask())]

    def _still_learning(self) -> Iterator[str]:
        judged_to, watch = self._judged_to or 0, QUALITY if self._config.has_labels else PREDICTIONS
        for name, past in self._pasts.items():
            if not name.slice_by and past.last_tick >= judged_to - TICKS_A_DAY:
                ages = [self._pasts.get(age_series(name.model, age)) for age in ages_of(self._config)]
                subject, today = subject_of(watch, name), judged_to // TICKS_A_DAY
                known = max(len(known_peaks(self._book, one, subject, today)) for one in (past, *ages) if one)
                if known < LEAST_DAYS:
                    has_reference = self._standards.reference_of(name.model) is not None
                    yield wording.still_learning(name.model, known, LEAST_DAYS, has_reference, self._task.signals)

    def _note_change(self) -> None:
        self.is_changed, self._findings = True, None


def _last_settled(now: Micros) -> int:
    return int((now - _SETTLING) // TICK)


def _gauge(task: Limited, counts: Layer, series: SeriesName, metric: str, spans: tuple[Span, ...]) -> float | None:
    counted = SeriesName(series.model) if series.slice_by == CLASS else series
    profile = task.profile(Sums(lambda name: name == counted).total(counts, spans).named(counted))
    figures = profile.by_class.get(series.slice, {}) if series.slice_by == CLASS else profile.shares
    return next((one.value for name, one in figures.items() if name in _names_of(metric)), None)


def _names_of(metric: str) -> tuple[str, ...]:
    return metric, f"class_{metric}", f"class_box_{metric}"
