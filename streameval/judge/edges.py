"""Fixed bins say little of scores that crowd into a few. Their tallies are read into bins that follow the scores."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache

import numpy as np

from streameval.core.arrays import Array
from streameval.core.times import DAY, TICK
from streameval.judge.book import QUALITY, Book
from streameval.judge.past import TICKS_A_DAY
from streameval.judge.tallying import CROWDED_SCORES, OF_MODELS
from streameval.stats import tally
from streameval.stats.histogram import Histograms
from streameval.stats.profile import Profile
from streameval.stats.summary import AGE, CLASS, Summary
from streameval.stats.tables import DETAIL_BITS, Vectors
from streameval.timeline.view import Layer

_DAYS_OF_ONE_SET = 7
_LEAST_PAIRS, _AMPLE_PAIRS = 2 * tally.BINS, 8 * tally.BINS
_RANKED = slice(tally.NEGATIVES.start, tally.POSITIVES.stop)


class Edges:
    """They change once a week, since all days must then be read again. None stands for the fixed bins."""

    def __init__(self, book: Book, reference_of: Callable[[str], Profile | None], task: tally.Tallied) -> None:
        @cache
        def of_reference(model: str) -> Array | None:
            if not ((profile := reference_of(model)) and profile.labelled):
                return None
            return tally.own_edges(profile.labelled, task.meaning.get("score_type") == "probability")

        self._book, self._of_reference = book, of_reference
        self._own: Array | None = None
        self._pairs = 0.0
        self._days: list[int] = []
        """Those that `_own` is from."""

    def on(self, today: int, tallies: Layer, since: int, models: Collection[str]) -> Array | None:
        """From the week's first day, and the days about it if that had few pairs. Until then, a reference's."""
        first = int(max(since * TICK, min(tallies.first_start, today * DAY)) // DAY)
        anchor = max((today - 2) // _DAYS_OF_ONE_SET * _DAYS_OF_ONE_SET, first)
        nearest = [day for day in (*range(anchor, first - 1, -1), *range(anchor + 1, today)) if day < today]
        faulty = self._faulty_days(today)
        days = [day for day in nearest if day not in faulty] or nearest
        if self._days != (days[: len(self._days)] if self._pairs >= _AMPLE_PAIRS else days):
            self._choose(tallies, days)
        if self._pairs >= _LEAST_PAIRS:
            return self._own
        return next((edges for model in sorted(models) if (edges := self._of_reference(model)) is not None), None)

    def _faulty_days(self, today: int) -> set[int]:
        """As known at midnight. Bins that followed a fault's scores would be blind to the baseline's."""
        return {
            day
            for case in self._book.cases
            if case.is_fault and case.subject.watch == QUALITY and not case.subject.slice_by
            if case.finding.start <= today * DAY
            for day in range(case.onset // TICKS_A_DAY, int(min(case.finding.end or np.inf, today * DAY) // DAY) + 1)
        }

    def _choose(self, tallies: Layer, days: list[int]) -> None:
        total, ranked, self._pairs, self._own, self._days = Summary(), 0.0, 0.0, None, []
        for day in days:
            self._days.append(day)
            steps = tallies.steps(day * DAY, (day + 1) * DAY)
            total = Summary.total([total, *(one.of_series(lambda name: name.slice_by in ("", AGE)) for one in steps)])
            if isinstance(table := total.tables.get(OF_MODELS), Vectors):
                row = table.values.sum(axis=0)
                squares = row[len(row) - tally.WIDTH + tally.PAIRS]
                ranked, self._pairs = row[_RANKED].sum(), row[tally.PAIRS] ** 2 / squares if squares > 0 else 0.0
            if self._pairs >= _AMPLE_PAIRS:
                break
        # Only crowded scores have histograms, so a few odd minutes must not speak for the day.
        if isinstance(scores := total.tables.get(CROWDED_SCORES[0]), Histograms):
            pooled = scores.pooled()
            self._own = tally.own_edges(pooled, scores.probability) if 2 * pooled.counts.sum() > ranked else None


def binned(step: Summary, edges: Array | None) -> Summary:
    """Without its histograms, which with `edges` take the place of the fixed bins."""
    table = step.tables.get(OF_MODELS)
    if edges is None or not isinstance(table, Vectors):
        return step.without_histograms()
    rows = table.values.copy()
    has_histograms = np.array([name.slice_by != CLASS for name in step.names], bool)[step.name_of]
    for half, handle in zip(range(0, rows.shape[1], tally.WIDTH), CROWDED_SCORES, strict=False):
        rows[has_histograms[table.keys >> DETAIL_BITS], half + _RANKED.start : half + _RANKED.stop] = 0
        if isinstance(scores := step.tables.get(handle), Histograms):
            places = np.repeat(table.keys.searchsorted(scores.keys), np.diff(scores.starts))
            bins = half + edges.searchsorted(scores.low / 2 + scores.high / 2)
            for columns, counts in zip((tally.NEGATIVES, tally.POSITIVES), scores.valued().counts, strict=True):
                np.add.at(rows, (places, columns.start + bins), counts)
    return step.with_tables(step.without_histograms().tables | {OF_MODELS: replace(table, values=rows)})
