"""Turning a shard's batches into sums for the timeline."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.core.batches import Labels, Predictions
from streameval.core.config import MonitorConfig
from streameval.core.times import NEVER, Micros
from streameval.engine.edits import unlabelled_values
from streameval.judge.ages import ages_of
from streameval.judge.features import FeatureTallier, NormsOf, tallies_of_vectors
from streameval.ledger.records import Records
from streameval.ledger.tables import DUELS, EARLY, PAIRS, PREDICTIONS
from streameval.stats.summary import Summary
from streameval.tasks import AnyTask
from streameval.timeline.baseline import Span
from streameval.timeline.features import FeatureIndex
from streameval.timeline.series import SeriesIndex
from streameval.timeline.summarising import Buffer, Countable, Fault, Summariser
from streameval.timeline.tiers import Grid

COUNTED = (PREDICTIONS, PAIRS, DUELS, EARLY)
"""The tables of the ledger that a recount reads."""

_BYTES_A_BATCH = 16 << 20
_MOST_FAULTS = 1000


class Frame(NamedTuple):
    """What a shard must know of the timeline and the judge, in order to sum for them."""

    grid: Grid
    ticks: Grid | None
    """The judge's, if there is one."""
    covers: list[Span]
    recount_from: Micros | None
    norms_of: NormsOf | None


class Summed(NamedTuple):
    counts: Summary = Summary()
    by_label_time: Summary = Summary()
    features: Summary = Summary()
    feature_tallies: Summary = Summary()
    delays: Summary = Summary()
    spreads: Summary = Summary()
    faults: Sequence[Fault] = ()
    """The rows that the task failed on."""

    @classmethod
    def merged(cls, parts: Sequence["Summed"]) -> "Summed":
        sums = (Summary.merge([one[at] for one in parts]) for at in range(6))  # type: ignore[misc]
        counts, by_label_time, features, tallies, delays, spreads = sums
        faults = [fault for one in parts for fault in one.faults][:_MOST_FAULTS]
        return cls(counts, by_label_time, features, tallies, delays, spreads, faults)


class Summing:
    def __init__(self, config: MonitorConfig, task: AnyTask, series: SeriesIndex, features: FeatureIndex) -> None:
        self._series, self._features = series, features
        self._summariser = Summariser(config, task, series, ages_of(config), unlabelled_values(config))
        self._tallier = FeatureTallier()

    def of(self, batch: Countable, frame: Frame) -> Summed:
        summed, own = Summed(), batch
        if frame.recount_from is not None:  # the recount will find the others in the ledger
            own = batch.take((batch.time < frame.recount_from) | (batch.time >= frame.covers[0][0]))
        if own:
            counts, by_label_time, faults, delays = self._summariser.summarise(own, frame.grid, frame.ticks)
            if not (is_covered := within(own.time, frame.covers)).all():
                counts = (
                    self._summariser.summarise(own, frame.grid).counts if (own := own.take(is_covered)) else Summary()
                )
            summed = Summed(counts, by_label_time if frame.ticks else Summary(), delays=delays, faults=faults)
        if type(batch) is Predictions and self._features:  # not their revisions, which have no features
            models = self._series.known_models(batch)
            steps = list(self._features.steps(batch, models, frame.grid))
            means, spreads = self._features.vector_sums(batch, models, frame.grid)
            summed = summed._replace(features=Summary.merge([self._features.summary(steps), means]), spreads=spreads)
            if frame.ticks and frame.norms_of:
                in_time = [step for step in steps if frame.ticks.starts[0] <= step.span[0] and step.span[0] > NEVER]
                tallies = [self._tallier.tallies(in_time, frame.norms_of), tallies_of_vectors(means)]
                summed = summed._replace(feature_tallies=Summary.merge(tallies))
        return summed

    def again(self, records: Records, frame: Frame) -> Iterator[Summed]:
        for batch in _batches(records):
            counts, by_label_time, _, delays = self._summariser.summarise(batch, frame.grid, frame.ticks)
            yield Summed(counts, by_label_time if frame.ticks else Summary(), delays=delays)


def _batches(records: Records) -> Iterator[Countable]:
    buffer = Buffer()
    for batch in (batch for table in COUNTED for batch in records.batches_to_count(table)):
        buffer.add(batch)
        if buffer.nbytes >= _BYTES_A_BATCH:
            yield from (one for one in buffer.take() if not isinstance(one, Labels))
    yield from (one for one in buffer.take() if not isinstance(one, Labels))


def within(times: Array, spans: list[Span]) -> Array:
    is_within: Array = np.searchsorted(np.ravel(spans), times, "right") % 2 == 1
    return is_within
