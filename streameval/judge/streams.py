"""Judging the two streams: silence, rejections, and ids that do not match."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streameval.core.arrays import Array, distinct
from streameval.core.config import STREAMS, MonitorConfig, Source, Stream
from streameval.core.findings import Finding
from streameval.core.snapshot import Notice
from streameval.core.times import TICK, Micros, spell
from streameval.judge.ages import settling_age
from streameval.judge.book import Book, Case, Subject
from streameval.judge.past import DAYS_LEARNT, TICKS_A_DAY, TICKS_AN_HOUR
from streameval.judge.silences import LabelSilences, Silence
from streameval.store import formats

COLUMNS = (*STREAMS, *(f"{stream}_rejected" for stream in STREAMS), "matches")
NOTICE = "notice "

_REJECTION_SPAN, _MOST_REJECTED, _LEAST_REJECTED = 3, 0.01, 3
_MATCH_SPAN, _LEAST_TO_MATCH = TICKS_AN_HOUR // 2, 20
_GAP_MARGIN = 1.5
_OF_A_BATCH = 4
"""A source that has paused for so many times as long as it has ever sent works in batches."""
_FIRST_DAYS, _BY_CHANCE = 7, 10
"""Until it has so many days to go by, a thin source may pause by chance for so many times its mean pause."""
_UNMATCHED = Subject("unmatched")


class Streams:
    def __init__(self, config: MonitorConfig, book: Book) -> None:
        self._config, self._book = config, book
        self.counts: dict[int, list[int]] = defaultdict(lambda: [0] * len(COLUMNS))
        """By tick."""
        self.last_seen: dict[str, int] = {}
        """The tick after each source's last usable record."""
        self.gaps: dict[str, dict[int, int]] = {source.key: {} for source in config.sources()}
        """The longest silence that ended on each day."""
        self.busy_ticks: Counter[str] = Counter()
        """In how many ticks each source has had usable records."""
        self.first_seen: dict[str, int] = {}
        self.source_ticks: dict[str, set[int]] = {}
        """For each source that has a name, the ticks not yet judged in which it had usable records."""
        self.silences = LabelSilences([])

    @classmethod
    def restored(cls, config: MonitorConfig, book: Book, stored: formats.Judge) -> "Streams":
        streams = cls(config, book)
        streams.counts.update(stored.stream_counts)
        streams.last_seen.update(stored.last_seen)
        streams.gaps.update(stored.gaps)
        streams.busy_ticks.update(stored.busy_ticks)
        streams.first_seen.update(stored.first_seen)
        streams.source_ticks.update(stored.source_ticks)
        streams.silences.ended += map(Silence._make, stored.label_silences)
        return streams

    def count(self, column: str, times: Array, counts: Array | None = None) -> None:
        ticks, places = distinct(np.floor(times / TICK).astype(np.int64))
        if column not in COLUMNS:
            self.source_ticks.setdefault(column, set()).update(ticks.tolist())
            return
        for tick, count in zip(ticks.tolist(), np.bincount(places, counts).astype(int).tolist(), strict=True):
            self.counts[int(tick)][COLUMNS.index(column)] += count

    def judge(self, ends: Array) -> None:
        first, sources = int(ends[0]) - _MATCH_SPAN - 1, self._config.sources()
        watched = set(map(_silence_of, sources))
        self._book.close_all(lambda one: one.watch.endswith("_silence") and one not in watched, int(ends[0]) * TICK)
        for tick in sorted(tick for tick in self.counts if tick < ends[0] - 1):  # some were counted after their time
            self._saw(self.counts.pop(tick) if tick < first else self.counts[tick], tick + 1)
        rows = np.array([self.counts.get(tick) or [0] * len(COLUMNS) for tick in range(first, int(ends[-1]))])
        # The axes are the tick that is judged, the column, and the ticks before it.
        recent = sliding_window_view(rows[1:], _MATCH_SPAN, axis=0)
        by_key = {source.key: source for source in sources}
        heard = np.where(recent[:, STREAMS.index("labels"), -1] != 0, ends, self.last_seen.get("labels", 0))
        for key in dict.fromkeys((*STREAMS, *by_key)):
            has_records = recent[:, STREAMS.index(key), -1] != 0 if key in STREAMS else self._take_ticks(key, ends)
            self._follow_records(key, by_key.get(key), ends, has_records)
        for at, stream in enumerate(STREAMS):
            usable, rejected = (recent[:, column, -_REJECTION_SPAN:] for column in (at, at + len(STREAMS)))
            self._judge_rejections(stream, usable, rejected, ends)
        self._judge_matches(recent.sum(axis=-1), ends)
        if wait := settling_age(self._config):
            silences, keys = self.silences, [source.key for source in self._config.sources("labels")]
            silences.last_heard = dict(zip(ends.tolist(), np.maximum.accumulate(heard).tolist(), strict=True))
            silences.ongoing = [self._silence(key, self.last_seen[key], None) for key in keys]
            silences.ended = [
                one for one in silences.ended if (one.stop or 0) + wait > first - DAYS_LEARNT * TICKS_A_DAY
            ]

    def judge_hold(self, last_arrival: dict[str, Micros], now: Micros) -> bool:
        """`max_silence` stops stream time at its limit, so no tick would come to show it. True if a finding opens."""
        cases = len(self._book.cases)
        for source in self._config.sources():
            limit, last = source.keys.max_silence, last_arrival.get(source.key)
            if limit and last and now >= last + limit.micros:
                self._open_silence(source, now, now - last)
        return len(self._book.cases) > cases

    def judge_notices(self, notices: list[Notice], time: Micros) -> None:
        watches = {NOTICE + kind: (kind, text) for kind, text in notices}
        if self._book.open_case(_UNMATCHED):
            watches.pop(NOTICE + "ids", None)
        self._book.close_all(lambda subject: subject.watch.startswith(NOTICE) and subject.watch not in watches, time)
        for watch, (kind, text) in watches.items():
            self._open(watch, kind.replace(" ", "_"), time, text[0].upper() + text[1:])

    def _saw(self, row: list[int], end: int) -> None:
        for stream, count in zip(STREAMS, row, strict=False):
            if count:
                self._note_record(stream, end)

    def _take_ticks(self, key: str, ends: Array) -> Array:
        """Whether a named source had records just before each tick. Earlier ones are noted at once."""
        waiting = self.source_ticks.get(key, set())
        taken = sorted(tick for tick in waiting if tick < ends[-1])
        waiting.difference_update(taken)
        for tick in (tick for tick in taken if tick < ends[0] - 1):
            self._note_record(key, tick + 1)
        return np.isin(ends - 1, taken)

    def _follow_records(self, key: str, source: Source | None, ends: Array, has_records: Array) -> None:
        """Within a run of ticks that all have records, only the first and each new day's first can change anything."""
        is_steady = np.append(False, has_records[1:] & has_records[:-1]) & (ends % TICKS_A_DAY != 0)
        if source and self._book.open_case(_silence_of(source)):  # it may have opened ahead of these ticks
            is_steady[:] = False
        firsts = np.flatnonzero(~is_steady)
        lasts = ends[np.append(firsts[1:], len(ends)) - 1]
        for end, last, is_seen in zip(ends[firsts].tolist(), lasts.tolist(), has_records[firsts].tolist(), strict=True):
            if is_seen:
                self._note_record(key, end)
            if source:
                self._judge_silence(source, end)
            if is_seen:
                self.busy_ticks[key] += max(last - self.last_seen[key], 0)
                self.last_seen[key] = max(last, self.last_seen[key])

    def _note_record(self, key: str, end: int) -> None:
        if end > (last := self.last_seen.get(key, end - 1)):
            gaps = self.gaps.setdefault(key, {})
            is_of_labels = settling_age(self._config) and any(key == one.key for one in self._config.sources("labels"))
            if is_of_labels and (silence := self._silence(key, last, end)).unusual_from < end:
                self.silences.ended.append(silence)
            gaps[end // TICKS_A_DAY] = max(gaps.get(end // TICKS_A_DAY, 0), end - last)
            if len(gaps) > DAYS_LEARNT:
                del gaps[min(gaps)]
            self.last_seen[key] = end
            self.busy_ticks[key] += 1
            self.first_seen.setdefault(key, end - 1)

    def _usual_pause(self, key: str) -> int:
        """One that has come on two days is a habit. So is the first of a source that works in batches."""
        second, longest = [0, 0, *sorted(self.gaps[key].values())][-2:]
        return longest if longest > _OF_A_BATCH * self.busy_ticks[key] else second

    def _silence(self, key: str, start: int, stop: int | None) -> Silence:
        """Unlike for a finding, none is too short to count."""
        usual = self._usual_pause(key) or max(self.gaps[key].values(), default=1)
        return Silence(start, start + math.ceil(_GAP_MARGIN * usual), stop)

    def _judge_silence(self, source: Source, end: int) -> None:
        last, case = self.last_seen.setdefault(source.key, end - 1), self._book.open_case(_silence_of(source))
        if case and last * TICK > case.finding.start:
            self._book.close(case.subject, end * TICK)
        elif not case and end > last and (end - last) * TICK >= self._silence_limit(source):
            self._open_silence(source, end * TICK, (end - last) * TICK)

    def _silence_limit(self, source: Source) -> Micros:
        limit = self._config.silence_limit(source)
        if self._config.chosen_silence(source):
            return limit
        return max(limit, _GAP_MARGIN * self._usual_pause(source.key) * TICK, self._chance_pause(source.key) * TICK)

    def _chance_pause(self, key: str) -> float:
        """Never over twice its longest, since one that sends by the clock has no pauses by chance."""
        if key not in self.first_seen or len(self.gaps[key]) > _FIRST_DAYS:
            return 0
        mean = (self.last_seen[key] - self.first_seen[key]) / self.busy_ticks[key]
        return min(_BY_CHANCE * mean, 2 * max(self.gaps[key].values()))

    def _open_silence(self, source: Source, time: Micros, length: Micros) -> None:
        if not self._book.open_case(subject := _silence_of(source)):
            summary = (
                f"No usable {source.stream} have come{f' from {source.name}' * bool(source.name)} for {spell(length)}"
            )
            finding = Finding(
                kind="stream",
                metric=subject.watch,
                slice_by=subject.slice_by or None,
                slice=subject.slice or None,
                start=time,
                now=length / 1e6,
                summary=summary,
            )
            self._book.open(Case(subject, finding))

    def _judge_rejections(self, stream: Stream, usable: Array, rejected: Array, ends: Array) -> None:
        """In every tick of the span that had records, and at least two, so that one burst is no finding."""
        watch, records = f"{stream}_rejected", usable + rejected
        all_rejected, all_records = rejected.sum(axis=1), records.sum(axis=1)
        are_few = all_rejected <= _MOST_REJECTED / 2 * all_records
        bad_ticks = (rejected > _MOST_REJECTED * records).sum(axis=1)
        is_bad = (all_rejected >= _LEAST_REJECTED) & (bad_ticks >= np.maximum((records != 0).sum(axis=1), 2))
        for at in self._openings(Subject(watch), ends, is_bad & ~are_few, are_few & (all_records != all_rejected)):
            share = float(all_rejected[at] / all_records[at])
            self._open(watch, watch, int(ends[at]) * TICK, f"{share:.1%} of the {stream} are rejected", share)

    def _judge_matches(self, totals: Array, ends: Array) -> None:
        """No share of matches is asked for, since many models only ever get a few labels."""
        predictions, labels, *_, matches = totals.T
        is_bad = (matches == 0) & (np.minimum(predictions, labels) >= _LEAST_TO_MATCH)
        for at in self._openings(_UNMATCHED, ends, is_bad, matches != 0):
            text = f"None of the {labels[at]:,} labels of the last {spell(_MATCH_SPAN * TICK)} met a prediction"
            self._open(_UNMATCHED.watch, _UNMATCHED.watch, int(ends[at]) * TICK, text, int(labels[at]))

    def _openings(self, subject: Subject, ends: Array, is_bad: Array, is_good: Array) -> Iterator[int]:
        """Gives each place where the ticks turn bad, for its finding to be opened. Closes it where they turn good."""
        telling = np.flatnonzero(is_bad | is_good)
        for at in telling[np.diff(is_bad[telling].astype(int), prepend=-1) != 0].tolist():
            if is_bad[at]:
                yield at
            else:
                self._book.close(subject, int(ends[at]) * TICK)

    def _open(self, watch: str, metric: str, time: Micros, summary: str, now: float | None = None) -> None:
        if not self._book.open_case(Subject(watch)):
            self._book.open(
                Case(Subject(watch), Finding(kind="stream", metric=metric, start=time, now=now, summary=summary))
            )


def _silence_of(source: Source) -> Subject:
    """A finding has no key for a source, so it stands where a slice would."""
    return Subject(f"{source.stream}_silence", "", "source" * bool(source.name), source.name)
