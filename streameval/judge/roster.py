"""The series that the judge watches: taking them on, starting a new model from an elder's days, and forgetting."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streameval.core.config import MonitorConfig
from streameval.core.times import DAY, HOUR, TICK
from streameval.judge.book import QUALITY, RIVAL, WATCHES, Book, subject_of
from streameval.judge.learning import LASTING, known_peaks, learnt_days
from streameval.judge.past import DAYS_LEARNT, TICKS_A_DAY, TICKS_AN_HOUR, Past
from streameval.stats import tally
from streameval.stats.summary import AGE, CALIBRATION, CLASS, SeriesName, Summary
from streameval.store import formats

MOST_BY_TICK = 300
"""Of the slices, and of the classes. Each takes up to 0.4 MB, and those that come later are tallied by the hour."""
_OLDEST_BY_TICK = 4 * TICKS_AN_HOUR
_DAYS_IN_DOUBT = LASTING // TICKS_A_DAY + 2
_DAYS_OF_PEAKS = 90
_ROOM_FOR_OLD_VALUES = 3
"""A field's values may come and go, and each is watched for weeks after its last record."""


class Roster(dict[SeriesName, Past]):
    def __init__(self, config: MonitorConfig, stored: list[formats.Watched], signals: int) -> None:
        self._config = config
        for one in stored:
            name = SeriesName(*one.series)
            known = one.first_tick, one.last_tick, one.heir_of, one.inherited
            self[name] = Past(_parts_of_a_day(name), *known, peaks=one.peaks, is_hourly=one.is_hourly)
            if name.is_slice or not name.slice_by:
                _give_peaks_to_new_signals(one.peaks.get(QUALITY, {}), signals)
        self._count()

    def stored(self) -> list[formats.Watched]:
        return [
            formats.Watched(name, one.first_tick, one.last_tick, one.heir_of, one.inherited, one.peaks, one.is_hourly)
            for name, one in self.items()
        ]

    def admit(self, tallies: Summary) -> Summary:
        """The rows of the series that it watches, each in its series' step."""
        ticks = (tallies.spans[:, 0] // TICK).astype(np.int64)
        firsts, lasts = np.full(len(tallies.names), ticks.max()), np.full(len(tallies.names), ticks.min())
        np.minimum.at(firsts, tallies.name_of, ticks)
        np.maximum.at(lasts, tallies.name_of, ticks)
        for name, first, last in zip(tallies.names, firsts.tolist(), lasts.tolist(), strict=True):
            if name not in self and not (name.is_slice and self._is_full(name[:2])):
                self[name] = Past(_parts_of_a_day(name), first, last, is_hourly=self._must_be_hourly(name))
                self._counts.update((name[:2], _kind(name)))
            if past := self.get(name):
                past.first_tick, past.last_tick = min(past.first_tick, first), max(past.last_tick, last)
        tallies = tallies.of_series(self.__contains__)
        is_hourly = np.array([self[name].is_hourly for name in tallies.names], bool)[tallies.name_of]
        return tallies.respanned(
            np.where(is_hourly[:, None], tallies.spans[:, :1] // HOUR * HOUR + (0, HOUR), tallies.spans)
        )

    def caveats(self) -> Iterator[str]:
        for field in sorted({name.slice_by for name in self if name.is_slice and self._is_full(name[:2])}):
            yield f"`{field}` has had too many values lately, so new ones are not judged. Raise max_slice_values."

    def inherit(self, name: SeriesName, book: Book) -> None:
        """A new model starts with the days of the champion, or else of the model that was busiest before it came."""
        heir, born = self[name], self[name].first_tick // TICKS_A_DAY

        def claim(other: SeriesName) -> tuple[bool, float]:
            last_day = self[other].days.get(born - 2, np.zeros((1, tally.WIDTH)))
            return other.model == self._config.champion, float(last_day[:, tally.PAIRS].sum())

        elder = max((one for one in self if one[1:] == name[1:] and one != name), key=claim, default=None)
        if elder and claim(elder)[1]:
            past, subject = self[elder], subject_of(QUALITY, SeriesName(elder.model))
            learnt = learnt_days(book, past, subject, born)
            heir.heir_of, heir.days = elder.model, {day: past.days[day] for day in learnt}
            heir.peaks[QUALITY] = known_peaks(book, past, subject, born)
            # Yesterday joins the baseline tomorrow. Without it, models that change often would never have many days.
            yesterday = heir.peaks[QUALITY].keys() & {born - 1}
            heir.inherited = {day: past.inherited.get(day, elder.model) for day in (*learnt, *yesterday)}

    def forget(self, book: Book, today: int) -> None:
        for name, past in list(self.items()):
            series = SeriesName(name.model) if name.slice_by == AGE else name
            kept = {day for watch in WATCHES for day in learnt_days(book, past, subject_of(watch, series), today)}
            past.inherited = {day: past.inherited[day] for day in past.inherited.keys() & {*kept, today - 1}}
            kept |= {
                *range(
                    today - (_DAYS_OF_PEAKS if name.slice_by in ("", AGE, CALIBRATION) else _DAYS_IN_DOUBT), today + 1
                )
            }
            past.peaks = {watch: {day: own[day] for day in own.keys() & kept} for watch, own in past.peaks.items()}
            if past.last_tick < (today - DAYS_LEARNT) * TICKS_A_DAY:
                del self[name]
                for watch in (*WATCHES, RIVAL):
                    book.close(subject_of(watch, name), today * DAY)
        self._count()

    def _count(self) -> None:
        self._counts = Counter[object](key for name in self for key in (name[:2], _kind(name)))

    def _is_full(self, model_and_field: tuple[str, ...]) -> bool:
        return self._counts[model_and_field] >= _ROOM_FOR_OLD_VALUES * self._config.max_slice_values + MOST_BY_TICK

    def _must_be_hourly(self, name: SeriesName) -> bool:
        if name.slice_by == AGE:
            return int(name.slice) > _OLDEST_BY_TICK
        return _parts_of_a_day(name) == 1 and self._counts[_kind(name)] >= MOST_BY_TICK


def _kind(name: SeriesName) -> str:
    return "slice" if name.is_slice else name.slice_by


def _parts_of_a_day(name: SeriesName) -> int:
    return 1 if name.is_slice or name.slice_by == CLASS else 24


def _give_peaks_to_new_signals(peaks: dict[int, np.ndarray], signals: int) -> None:
    """A state of an earlier release has none for them. They start as cautious as the noisiest of the others."""
    for day, own in peaks.items():
        peaks[day] = np.vstack((own, np.tile(own.max(axis=0), (max(signals - len(own), 0), 1))))
