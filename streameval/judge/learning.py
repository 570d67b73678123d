"""What is learnt from earlier days: which of them are fit for a baseline, and how high a z is usual."""

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, HOUR, TICK
from streameval.judge.book import QUALITY, RIVAL, Book, Case, Subject
from streameval.judge.past import DAYS_LEARNT, TICKS_A_DAY, Past
from streameval.stats import tally
from streameval.timeline.baseline import Span, baseline_of
from streameval.timeline.tiers import HISTORY

LEAST_DAYS = 3
LEAST_BAR = 5.0
GROSS_BAR = 2 * LEAST_BAR
"""The bar until `LEAST_DAYS` have their peaks."""
LASTING = 3 * TICKS_A_DAY
"""A finding that closes sooner may be a habit, such as the weekend. Its days are learnt unless it `stays_unlearnt`."""

_LEAST_SPREAD = 0.5
_DAYS_OF_A_SLIDE = 5
_DAYS_BETWEEN_HABITS = np.array([1, 2, 3, 7])
"""From Friday to Monday is three."""


def learnt_days(book: Book, past: Past, subject: Subject, today: int, lead: int = 0) -> list[int]:
    """The days of the baseline. Not yesterday, which the horizons still reach."""
    first_day = past.first_tick // TICKS_A_DAY
    first, column = (-np.inf, tally.PAIRS) if subject.watch == QUALITY else (first_day, tally.PREDICTIONS)
    spans = baseline_of((today - 1) * DAY, _spoilt(book, subject, today, lead))
    days = (day for start, stop in reversed(spans) for day in range(int(start // DAY), int(stop // DAY)))
    fit = [day for day in days if day >= first and day in past.days and np.count_nonzero(past.days[day][:, column])]
    # The first day lacks the late labels of the days before it.
    return [day for day in fit if day != first_day] or fit


def first_day_needed(book: Book, today: int) -> int:
    """No series' baseline begins before it."""
    faults = [span for case in book.cases if (span := _whole_days(case, today, case.lead))]
    return int(max(baseline_of((today - 1) * DAY, faults)[-1][0], today * DAY - HISTORY[DAY]) // DAY)


def known_peaks(book: Book, past: Past, subject: Subject, today: int, lead: int = 0) -> dict[int, Array]:
    peaks, spoilt = past.peaks.get(subject.watch, {}), _spoilt(book, subject, today, lead)
    days = (day for day in sorted(peaks) if day < today)
    return {day: peaks[day] for day in days if not any(start <= day * DAY < stop for start, stop in spoilt)}


def repeats_a_habit(book: Book, case: Case) -> bool:
    """Whether an earlier finding of its subject opened at about the same time of a day or a week before."""
    gaps = np.array([case.finding.start - one.finding.start for one in book.cases_of(case.subject)])
    return bool((np.abs(gaps[:, None] - _DAYS_BETWEEN_HABITS * DAY) <= 2 * HOUR).any())


def note_peaks(peaks: dict[int, Array], today: int, z: Array, at_most: Array | float) -> None:
    """`z` has the axes signal, horizon and tick. A tick without records says nothing of what is usual."""
    if (has_records := z.any(axis=(0, 1))).any():
        highest = np.minimum(z[..., has_records].max(axis=-1), at_most)
        peaks[today] = np.maximum(highest, peaks.get(today, highest))


def bars_of(peaks: list[Array], caution: float) -> Array:
    """The z that is unusual for this stream, for each signal and horizon. Few days leave it high."""
    days = np.array(peaks)
    bars = _bars_from(days, caution)
    if len(days) > DAYS_LEARNT:  # the older days remember rare storms, and the newer ones know today's volume
        bars = np.maximum(bars, _bars_from(days[-DAYS_LEARNT:], caution))
    if len(earlier := days[:-_DAYS_OF_A_SLIDE]) > LEAST_DAYS:  # a slow slide must not raise its own bar
        bars[:, -1] = np.minimum(bars[:, -1], _bars_from(earlier, caution)[:, -1])
    return bars


def _bars_from(days: Array, caution: float) -> Array:
    ordered = np.sort(days, axis=0)
    middle, upper = _quantile(ordered, 0.5), _quantile(ordered, 0.85)
    spreads = upper - middle
    # So few days often understate a horizon's spread, and its neighbours then know better.
    padded = np.hstack((spreads[:, :1], spreads, spreads[:, -1:]))
    spreads = np.maximum(spreads, np.median([padded[:, :-2], spreads, padded[:, 2:]], axis=0))
    bars: Array = middle + caution * (1 + 7 / len(days)) * np.maximum(spreads, _LEAST_SPREAD)
    return np.maximum(bars, LEAST_BAR)


def _quantile(ordered: Array, share: float) -> Array:
    """As `np.quantile`, which takes ten times as long on so few values."""
    below, part = divmod(share * (len(ordered) - 1), 1)
    quantile: Array = ordered[int(below)] + part * (ordered[int(below) + 1] - ordered[int(below)])
    return quantile


def _spoilt(book: Book, subject: Subject, today: int, lead: int) -> list[Span]:
    subjects = {subject, Subject(subject.watch, subject.model)}
    if subject.watch == QUALITY:
        subjects.add(Subject(RIVAL, subject.model))
    return [span for one in subjects for case in book.cases_of(one) if (span := _whole_days(case, today, lead))]


def _whole_days(case: Case, today: int, lead: int) -> Span | None:
    """Those of a fault that was open at midnight, or was no habit, as a series with that lead meets them."""
    end, later = min(case.finding.end or np.inf, today * DAY), case.lead - lead
    if (
        case.is_fault
        and case.finding.start <= today * DAY
        and (end == today * DAY or case.stays_unlearnt or end / TICK - case.onset > LASTING)
    ):
        return (case.onset + later) // TICKS_A_DAY * DAY, ((end + max(later, 0) * TICK) // DAY + 1) * DAY
    return None
