"""The findings, open and closed."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct, structs

from streameval.core.arrays import Array
from streameval.core.findings import Finding
from streameval.core.times import TICK, Micros
from streameval.stats.summary import SeriesName
from streameval.store import formats
from streameval.timeline.baseline import Span

WATCHES = QUALITY, PREDICTIONS, FEATURES = "quality", "predictions", "features"
"""Those that hold a series against its own past."""
RIVAL, SEGMENT = "rival", "segment"
OF_FAULTS = (*WATCHES, RIVAL, SEGMENT)


class Subject(NamedTuple):
    """What is watched, and of which series. A subject has at most one open finding."""

    watch: str
    model: str = ""
    slice_by: str = ""
    slice: str = ""

    @property
    def series(self) -> SeriesName:
        return SeriesName(self.model, self.slice_by, self.slice)


def subject_of(watch: str, series: SeriesName) -> Subject:
    return Subject(watch, series.model, series.slice_by, series.slice)


class Case(Struct):
    subject: Subject
    finding: Finding
    onset: int = 0
    """The tick from which the evidence ran."""
    signal: int = 0
    baseline: list[float] | None = None
    """The tally that it was held against, if no day had been learnt."""
    is_accepted: bool = False
    """Whether `baseline_since` has since made its days fit to learn."""
    lead: int = 0
    """By how many ticks it was seen before its pairs settle; see `ages.py`."""
    stays_unlearnt: bool = False
    """Whether its days stay out of the baseline however soon it closes, since it cannot be a habit of the traffic."""

    @property
    def is_fault(self) -> bool:
        """Whether its time is unfit for a baseline. A limit or a champion may never have been met."""
        return self.subject.watch in OF_FAULTS and self.finding.kind != "challenger_worse" and not self.is_accepted

    @property
    def span(self) -> Span:
        """The time of its pairs."""
        return (self.onset - 1 + self.lead) * TICK, (self.finding.end or np.inf) + self.lead * TICK

    def is_open_at(self, ticks: Array) -> Array:
        """Once each of those ticks has been judged."""
        return (self.finding.start <= ticks * TICK) & (ticks * TICK < (self.finding.end or np.inf))


class Book:
    def __init__(self, cases: list[Case]) -> None:
        self.cases: list[Case] = []
        self._by_subject: dict[Subject, list[Case]] = {}
        for case in cases:
            self.open(case)

    @classmethod
    def restored(cls, stored: formats.Judge) -> "Book":
        return cls(msgspec.convert(stored.cases, list[Case], from_attributes=True))

    def cases_of(self, subject: Subject) -> Sequence[Case]:
        return self._by_subject.get(subject, ())

    def open_case(self, subject: Subject) -> Case | None:
        cases = self._by_subject.get(subject)
        return cases[-1] if cases and cases[-1].finding.end is None else None

    def open_cases(self) -> list[Case]:
        return [case for subject in self._by_subject if (case := self.open_case(subject))]

    def closed_at(self, subject: Subject) -> int | None:
        """The tick at which its last finding closed, for pairs that have settled."""
        ends = (int(case.finding.end // TICK) + case.lead for case in self.cases_of(subject) if case.finding.end)
        return max(ends, default=None)

    def open(self, case: Case) -> None:
        self.cases.append(case)
        self._by_subject.setdefault(case.subject, []).append(case)

    def close(self, subject: Subject, time: Micros) -> None:
        if case := self.open_case(subject):
            case.finding = structs.replace(case.finding, end=max(time, case.finding.start))

    def close_all(self, is_over: Callable[[Subject], bool], time: Micros) -> None:
        for subject in filter(is_over, self._by_subject):
            self.close(subject, time)

    def forget(self, closed_before: Micros) -> None:
        kept = [one for one in self.cases if one.finding.end is None or one.finding.end >= closed_before]
        self.cases, self._by_subject = [], {}
        for case in kept:
            self.open(case)

    def faults(self) -> dict[str, list[Span]]:
        """For each model, the times at which it, a part of it or one of its features was at fault."""
        faults: dict[str, list[Span]] = {}
        for case in (case for case in self.cases if case.is_fault):
            faults.setdefault(case.subject.model, []).append(case.span)
        return faults

    def in_order(self) -> list[Case]:
        return sorted(self.cases, key=lambda case: (case.finding.start, case.subject))
