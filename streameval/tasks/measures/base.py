"""What a measure may add to its task. `tasks/base.py` describes the members of the same names."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from streameval.core.arrays import Array
from streameval.core.metrics import Figures, Sample
from streameval.stats.profile import Evidence
from streameval.stats.rows import Rows
from streameval.stats.summary import SeriesSummary, Summary
from streameval.stats.tables import Tables

ReadT = TypeVar("ReadT")
"""What its task has read from a batch of pairs."""


class Measure(ABC, Generic[ReadT]):
    floors: ClassVar[tuple[str, ...]] = ()
    ceilings: ClassVar[tuple[str, ...]] = ()
    lacks: str | None = None
    """The key that it needs, if the config does not ask for it. It then does no work."""
    counting: Mapping[str, Any] = {}
    headline: Sequence[Sample] = ()
    variants: Mapping[str, Sequence[str]] = {}
    ranges: Mapping[str, tuple[float, float]] = {}
    compared_slices: Sequence[str] = ()

    def tables(self, rows: Rows, read: ReadT) -> Tables:
        return {}

    @abstractmethod
    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        """Sums from before it was asked for lack its tables, and must give no figure."""

    @abstractmethod
    def evidence(self, summary: SeriesSummary) -> Evidence:
        """What its limited metrics rest on; see `stats/evidence.py`."""

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        return {}


class Measures(Measure[ReadT]):
    """Those of a task that its config asks for, as one."""

    def __init__(self, *measures: Measure[ReadT]) -> None:
        self._asked = asked = [one for one in measures if not one.lacks]
        self.unexported = {
            name: f"the key `{one.lacks}`" for one in measures if one.lacks for name in (*one.floors, *one.ceilings)
        }
        self.counting = {key: value for one in measures for key, value in one.counting.items()}
        self.headline = [sample for one in asked for sample in one.headline]
        self.variants = {name: own for one in asked for name, own in one.variants.items()}
        self.ranges = {name: own for one in asked for name, own in one.ranges.items()}
        self.compared_slices = [field for one in asked for field in one.compared_slices]

    def tables(self, rows: Rows, read: ReadT) -> Tables:
        return {handle: table for one in self._asked for handle, table in one.tables(rows, read).items()}

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        return (figures for one in self._asked for figures in one.figures(summary, series))

    def evidence(self, summary: SeriesSummary) -> Evidence:
        return {name: bound for one in self._asked for name, bound in one.evidence(summary).items()}

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        return {key: value for one in self._asked for key, value in one.details(summary).items()}
