"""What the report needs of a task."""

from collections.abc import Iterator
from typing import Any, ClassVar, Protocol

from streameval.core.metrics import Sample
from streameval.core.snapshot import Notice
from streameval.stats.evidence import Limited
from streameval.stats.summary import SeriesSummary


class Reportable(Limited, Protocol):
    """`tasks/base.py` describes each member."""

    headline: list[Sample]
    duelled: ClassVar[tuple[str, ...]]

    def details(self, summary: SeriesSummary) -> dict[str, Any]: ...

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]: ...
