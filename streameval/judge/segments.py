"""Looking for segments in the ledger: behind each drop, and a few times a day for one too small to move its model."""

import logging
import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import pyarrow as pa
from msgspec import structs

from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.errors import StateError, Unavailable
from streameval.core.findings import Finding, Suspect
from streameval.core.times import DAY, HOUR, TICK, Micros, spell
from streameval.explain.fields import LEAST_PAIRS
from streameval.explain.finder import Caution
from streameval.explain.sample import Sampler, joined, thinned
from streameval.explain.search import Where
from streameval.explain.segments import ModelPairs, Segment, models_in
from streameval.judge import wording
from streameval.judge.ages import settling_age
from streameval.judge.book import SEGMENT, Book, Case, Subject
from streameval.judge.suspects import looks_at
from streameval.ledger.conditions import Condition
from streameval.stats.summary import SeriesName
from streameval.timeline.baseline import Span, baseline_of

log = logging.getLogger(__name__)

_EVERY: Micros = 6 * HOUR
_PERIODS = (DAY, 3 * DAY)
"""The scans take them in turn."""
_LEAST_BASELINE: Micros = 3 * DAY
_VALUES_A_PIECE, _MOST_PAIRS_A_PIECE = 1_000_000, 40_000
_OLDER_PIECES_ARE_SMALLER = 10
_BASELINE_TIMES_THE_PERIOD, _LEAST_BASELINE_PAIRS = 3, 25_000
_FALSE_SHARES = {"high": 0.004, "normal": 0.001, "low": 0.00001}
_LEAST_OF_A_SEGMENT = 0.05
_MOSTLY = 0.5


class Segments:
    """It keeps a sample of each six hours, so that the ledger is read once. A restart reads it again."""

    def __init__(self, config: MonitorConfig, book: Book, sampler: Sampler) -> None:
        self._config, self._book, self._sampler = config, book, sampler
        self._pieces: dict[tuple[Span, bool], pa.Table | None] = {}
        """By span, and by whether it is the small sample for a baseline."""
        self._used_at: dict[tuple[Span, bool], Micros] = {}
        self._since = self._judged_to = 0.0

    def judge(self, after: Micros, up_to: Micros, since: Micros) -> None:
        """Does what is due between two times. No pair before `since` is looked at."""
        self._since, self._judged_to = since, up_to
        try:
            self._judge(after, up_to)
        except (StateError, Unavailable) as error:
            log.warning("%s: no segments were sought, since %s", self._config.name, error)
        for key in [key for key, time in self._used_at.items() if time < up_to - 2 * _EVERY]:
            del self._pieces[key], self._used_at[key]

    def _judge(self, after: Micros, up_to: Micros) -> None:
        for scan in range(int(max(after, up_to - DAY) // _EVERY) + 1, int(up_to // _EVERY) + 1):
            self._scan(scan * _EVERY, _PERIODS[scan % len(_PERIODS)])
        for case in [one for one in self._book.cases if one.finding.kind == "drop"]:
            ticks = looks_at(case, int(after // TICK), int(up_to // TICK))
            for tick in ticks[:1] + ticks[1:][-1:]:  # only the first adds to the summary, and only the last stays
                self._name_suspects(case, tick * TICK)

    def _name_suspects(self, case: Case, time: Micros) -> None:
        finding, model = case.finding, case.subject.model
        waited = settling_age(self._config) if self._config.window_by == "prediction" else 0
        onset = (case.onset + case.lead - waited) * TICK
        now = self._sample([(max(onset, time - _PERIODS[-1]), time)])
        if not now or model not in models_in(now) or not (before := self._baseline(model, onset, time, len(now))):
            return
        slices = {
            (Condition(str(one["slice_by"]), "=", str(one["slice"])),) for one in finding.suspects if "slice" in one
        }
        found = ModelPairs(model, self._sampler.metrics, now, before).segments(Caution())
        suspects: list[Suspect] = [one.as_json() for one in found if one.where not in slices]
        if not suspects:  # a fault that has been mended fades from the period
            return
        has_no_place = all("box_error" in one for one in finding.suspects)
        is_main = time == finding.start and has_no_place and found[0].explains > _MOSTLY
        case.finding = structs.replace(
            finding,
            summary=finding.summary + f", mostly in {_spelled(found[0].where)}" * is_main,
            suspects=[*(one for one in finding.suspects if "where" not in one), *suspects],
        )

    def _scan(self, time: Micros, length: Micros) -> None:
        for case in (one for one in self._cases() if one.finding.end is None):
            self._follow(case, time, length)
        start = time - length
        now = self._sample([(start, time)]) if start - self._since >= _LEAST_BASELINE else None
        models = models_in(now) if now else []
        for model in models:
            # While the whole model has a drop, its segments are that finding's suspects.
            drops = [one for one in self._faults(model, time, "drop") if one[1] > start]
            own = self._sample(baseline_of(time, drops, start)) if drops else now
            if own and model in models_in(own) and (before := self._baseline(model, start, time, len(own))):
                pairs = ModelPairs(model, self._sampler.metrics, own, before)
                self._open_new(model, pairs, time, length, len(models))

    def _follow(self, case: Case, time: Micros, length: Micros) -> None:
        """A finding closes when most of its fall has gone, or its segment has."""
        finding, model, since_onset = case.finding, case.subject.model, -(-case.onset * TICK // _EVERY) * _EVERY
        now, latest = self._sample([(max(time - length, since_onset), time)]), None
        if now and model in models_in(now):
            pairs = ModelPairs(model, [one for one in self._sampler.metrics if one.name == finding.metric], now, None)
            measure = pairs.measures[finding.metric]
            latest = measure.loss_now(pairs.fields.meeting(_where_of(finding)))
        if latest is None or latest.pairs < LEAST_PAIRS:
            is_whole = time - since_onset >= length == _PERIODS[-1]
            is_over = is_whole and (latest is None or bool(latest.pairs < LEAST_PAIRS / 2))
        else:
            case.finding = structs.replace(finding, latest=measure.metric.figure(float(latest.loss)))
            halfway = measure.metric.loss(((finding.before or 0) + (finding.now or 0)) / 2)
            is_over = bool(latest.loss + 2 * math.sqrt(latest.variance / latest.pairs) < halfway)
        if is_over:
            self._book.close(case.subject, time)

    def _open_new(self, model: str, pairs: ModelPairs, time: Micros, length: Micros, models: int) -> None:
        alerts = self._config.alerts_of(model)
        caution = Caution(_FALSE_SHARES[alerts.sensitivity] / models, max(alerts.least_drop, _LEAST_OF_A_SEGMENT))
        lately = [one for one in self._cases() if (one.finding.end or math.inf) > time - length]
        known = [_where_of(one.finding) for one in lately if one.subject.model == model]
        for segment in pairs.segments(caution, known):
            inside = pairs.fields.meeting(segment.where)
            is_known = any(_is_mostly_within(pairs.fields.meeting(one), inside) for one in known)
            if not is_known and not self._is_a_slice(segment.where):  # the tallies judge those, and sooner
                self._book.open(self._case_of(segment, time, length))

    def _is_a_slice(self, where: Where) -> bool:
        return len(where) == 1 and where[0].operator == "=" and where[0].field in self._config.slices

    def _case_of(self, segment: Segment, time: Micros, length: Micros) -> Case:
        where, figures = _spelled(segment.where), (segment.before, segment.now)
        waited = settling_age(self._config) * TICK if self._config.window_by == "label" else 0
        finding = Finding(
            kind="slice_drop",
            model=segment.model,
            metric=segment.metric,
            segment=[*map(str, segment.where)],
            onset=segment.onset - waited,
            start=time,
            before=segment.before,
            now=segment.now,
            latest=segment.now,
            summary=wording.change(
                segment.metric, SeriesName(f"{segment.model} in {where}"), *figures, spell(length), None
            ),
        )
        return Case(
            Subject(SEGMENT, segment.model, "", where), finding, int(segment.onset // TICK), baseline=[segment.before]
        )

    def _cases(self) -> list[Case]:
        return [one for one in self._book.cases if one.subject.watch == SEGMENT]

    def _faults(self, model: str, time: Micros, *kinds: str) -> Iterator[Span]:
        """As they were known at that time."""
        for case in self._book.cases:
            is_of_kind = case.finding.kind in kinds
            if is_of_kind and case.is_fault and case.subject.model == model and case.finding.start <= time:
                yield case.span

    def _baseline(self, model: str, start: Micros, time: Micros, pairs_now: int) -> pa.Table | None:
        faults = self._faults(model, time, "drop", "slice_drop")
        pieces = self._pieces_of(baseline_of(start, faults, self._since), is_small=True)
        most = max(_BASELINE_TIMES_THE_PERIOD * pairs_now, _LEAST_BASELINE_PAIRS)
        every = sum(map(len, pieces)) // most | 1  # odd, so that each time of day is among them
        return joined(pieces[::-every]) if pieces else None

    def _sample(self, spans: Sequence[Span]) -> pa.Table | None:
        pieces = self._pieces_of(spans, is_small=False)
        return joined(pieces) if pieces else None

    def _pieces_of(self, spans: Sequence[Span], is_small: bool) -> list[pa.Table]:
        pieces = []
        for start, stop in sorted((max(start, self._since), stop) for start, stop in spans):
            edges = [start, *range(int((start // _EVERY + 1) * _EVERY), math.ceil(stop), int(_EVERY)), stop]
            pieces += [self._piece(span, is_small) for span in pairwise(edges) if span[0] < span[1]]
        return [one for one in pieces if one]

    def _piece(self, span: Span, is_small: bool) -> pa.Table | None:
        key = span, is_small
        # Where pairs go by their predictions' times, a span goes on filling.
        if key not in self._pieces or (self._config.window_by == "prediction" and not is_small):
            most = min(self._sampler.rows_with(_VALUES_A_PIECE), _MOST_PAIRS_A_PIECE)
            most //= _OLDER_PIECES_ARE_SMALLER if is_small else 1
            large = self._pieces.get((span, False)) if is_small else None
            (self._pieces[key],) = (
                [thinned([large], most)] if large else self._sampler.with_features(self._sampler.pairs([span], most))
            )
        self._used_at[key] = self._judged_to
        return self._pieces[key]


def _is_mostly_within(known: Array, found: Array) -> bool:
    """Then the find is only a better cut of it, unless it is far larger."""
    return bool((known & found).sum() > max(known.sum() / 2, found.sum() / 4))


def _where_of(finding: Finding) -> Where:
    return tuple(map(Condition.parse, finding.segment or ()))


def _spelled(where: Where) -> str:
    return " & ".join(map(str, where))
