"""What a task provides so that Flink can count for it: its part of the SQL, and its tables from the counted cells."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.flink.buckets import edges
from streameval.flink.fields import Fault, Field
from streameval.flink.records import NONE, Cell
from streameval.flink.sql import Columns, Sql, case, double
from streameval.stats.calibration import BINS, EPSILON
from streameval.stats.counts import Counts
from streameval.stats.histogram import Histograms
from streameval.stats.summary import DETAIL_BITS, WHOLE_SERIES, Tables
from streameval.tasks import AnyTask, scoring
from streameval.tasks.scoring import CALIBRATION, LOSSES


class Reading(NamedTuple):
    """How SQL reads a payload: steps that add columns, the faults to reject, and the typed columns to keep."""

    steps: list[Columns]
    faults: list[Fault]
    kept: dict[str, str]


class CellsOf(NamedTuple):
    """A cell that a prediction or a pair counts in, as expressions over the kept columns."""

    kind: str
    label: Sql = "''"
    prediction: Sql = "''"
    score: Sql = "NULL"
    bin: Sql = str(NONE)
    rank: Sql = str(NONE)
    sums: Sequence[Sql] = ()
    is_sliced: bool = False


@dataclass(frozen=True)
class Changes:
    """Cells of one kind and pane as columns, with the signed change of each one's count and sums."""

    series: Array
    label: Array
    prediction: Array
    bits: Array
    bucket: Array
    bin: Array
    rank: Array
    counts: Array
    sums: Array

    def take(self, which: Array) -> "Changes":
        return Changes(*(getattr(self, field.name)[which] for field in fields(self)))

    def count(self, details: Array | int = 0, sums: slice = slice(0)) -> Counts:
        return Counts.of(self.series << DETAIL_BITS | details, [self.counts, *self.sums[:, sums].T])

    def histograms(
        self, details: Array | int, sides: Array | None, capacities: tuple[int, int], probability: bool
    ) -> Histograms:
        """`sides` says which of two rows each cell counts in. `capacities` are those of a whole model and a slice."""
        counts = self.counts[None] if sides is None else np.stack((1 - sides, sides)) * self.counts
        limits = np.where(self.series < WHOLE_SERIES, *capacities)
        has = self.bits != NONE
        low, high = edges(self.bucket[has], self.bits[has], probability)
        groups = (self.series << DETAIL_BITS | details)[has]
        return Histograms.of(groups, low, counts[:, has], limits[has], probability, high)

    def calibration_tables(self) -> Tables:
        """From the sums that `calibration_sums` makes."""
        scored = self.take(self.bin != NONE)
        whole = scored.take(scored.series < WHOLE_SERIES)
        return {LOSSES: scored.count(0, slice(4)), CALIBRATION: whole.count(whole.bin, slice(4, None))}


class Counting(ABC):
    """A label is read into the column `label`, as text. The constructor raises `ValueError` for what SQL cannot do."""

    task: AnyTask
    probability: bool

    @abstractmethod
    def read_prediction(self, *values: Field) -> Reading: ...

    @abstractmethod
    def read_label(self, value: Field) -> Reading: ...

    @abstractmethod
    def prediction_cells(self) -> list[CellsOf]: ...

    @abstractmethod
    def pair_steps(self) -> list[Columns]:
        """At least one step, with the columns that `pair_cells` needs."""

    @abstractmethod
    def pair_cells(self) -> list[CellsOf]: ...

    @abstractmethod
    def codes(self, cell: Cell) -> tuple[int, int]:
        """A cell's label and prediction as numbers. Raises `Rejection`."""

    @abstractmethod
    def summarise(self, kind: str, changes: Changes) -> Tables:
        """The same tables as the task makes of rows."""

    @abstractmethod
    def settings(self) -> list[Any]:
        """The keys that its cells depend on. Part of the topic's format."""


def in_scale(score: Sql, probability: bool) -> Sql:
    return f"{score} BETWEEN 0E0 AND 1E0" if probability else f"ABS({score}) <= {double(sys.float_info.max)}"


def without_rounding(score: Sql, config: scoring.ScoredConfig) -> Sql:
    """As the config's own method of that name."""
    mended = []
    if config.probability:
        slack = scoring.ROUNDING_SLACK
        mended += [
            (f"{score} BETWEEN {double(-slack)} AND 0E0", "0E0"),
            (f"{score} BETWEEN 1E0 AND {double(1 + slack)}", "1E0"),
        ]
    if isinstance(config, scoring.ThresholdConfig) and config.cut_as_float32 < config.cut:
        mended.append((f"{score} = {double(config.cut_as_float32)}", double(config.cut)))
    return case(mended, score) if mended else score


def calibration_bin(probability: Sql) -> Sql:
    below = [(f"{probability} <= {double((at + 1) / BINS)}", str(at)) for at in range(BINS)]
    return case(below)


def surprise(probability_of_truth: Sql) -> Sql:
    return f"-LN(LEAST(GREATEST({probability_of_truth}, {double(EPSILON)}), {double(1 - EPSILON)}))"


def calibration_sums(squared_error: Sql, log_loss: Sql, outcome: Sql, probability: Sql) -> list[Sql]:
    return [*_fixed(squared_error), *_fixed(log_loss), outcome, *_fixed(probability)]


def _fixed(value: Sql) -> tuple[Sql, Sql]:
    """As `to_fixed`: integers, which a retraction takes away exactly."""
    scaled = f"{value} * {1 << 20}"
    return f"FLOOR({scaled})", f"FLOOR(({scaled} - FLOOR({scaled})) * {1 << 26} + 0.5E0)"
