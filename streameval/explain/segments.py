"""The segments of one model: those that have surely got worse, and far more than the rest."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.times import Micros
from streameval.explain.contrast import Contrast
from streameval.explain.fields import LEAST_PAIRS, Fields
from streameval.explain.finder import Caution, Finder, Found
from streameval.explain.measure import Measure
from streameval.explain.sample import joined
from streameval.explain.search import Where
from streameval.ledger.conditions import MODEL, Condition
from streameval.stats.losses import LossMetric

_LEAST_OWN_BASELINE = 10 * LEAST_PAIRS


class Segment(NamedTuple):
    where: Where
    model: str
    metric: str
    before: float
    """In the baseline or, without one, in the other pairs."""
    now: float
    share: float
    explains: float
    pairs: int
    onset: Micros

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in self._asdict().items() if key != "onset"} | {
            "where": [*map(str, self.where)]
        }


class Explanation(NamedTuple):
    has_baseline: bool
    pairs: int
    segments: list[Segment]
    warnings: list[str]

    def as_json(self) -> dict[str, Any]:
        return {
            "against": "baseline" if self.has_baseline else "rest",
            "pairs": self.pairs,
            "segments": [one.as_json() for one in self.segments],
            "warnings": self.warnings,
        }


def models_in(sample: pa.Table) -> list[str]:
    return sorted(pc.unique(sample[MODEL].cast(pa.string())).to_pylist())


def of_model(sample: pa.Table, model: str) -> pa.Table:
    is_own = pc.equal(sample[MODEL].cast(pa.string()), model)
    return sample if pc.all(is_own).as_py() else sample.filter(is_own)


class ModelPairs:
    """A model that has hardly any baseline is held against that of all the models."""

    def __init__(self, model: str, metrics: Sequence[LossMetric], now: pa.Table, before: pa.Table | None) -> None:
        self._model, parts = model, [of_model(now, model)]
        if before:
            parts.append(own if len(own := of_model(before, model)) >= _LEAST_OWN_BASELINE else before)
        sample = joined(parts)
        self._is_now = np.arange(len(sample)) < len(parts[0])
        self._stands_for = sample["stands_for"].to_numpy().astype(float) * self._is_now
        self._weights = self._stands_for * sample["weight"].to_numpy()
        self.fields = Fields(sample, self._is_now)
        self.measures = {one.name: Measure(one, sample, self._is_now) for one in metrics}

    def segments(self, caution: Caution, known: Iterable[Where] = ()) -> list[Segment]:
        """The pairs of the `known` segments are left out."""
        is_left = np.ones(len(self._is_now), bool)
        for where in known:
            is_left &= ~self.fields.meeting(where)
        finder = Finder(self.fields, [*self.measures.values()], self._is_now, self._weights, is_left, caution)
        return [self._described(one, is_left) for one in finder.segments()]

    def _described(self, found: Found, is_left: Array) -> Segment:
        """With the figures of all its pairs, also those that it shares with an earlier segment."""
        inside, metric = self.fields.meeting(found.where), found.measure.metric
        contrast = found.measure.contrast(inside, is_left & ~inside)
        return Segment(
            where=tuple(sorted(found.where, key=_in_reading_order)),
            model=self._model,
            metric=metric.name,
            before=metric.figure(float(contrast.inside.before)),
            now=metric.figure(float(contrast.inside.now)),
            share=float(self._weights[inside].sum() / self._weights.sum()),
            explains=_explained(contrast, not self._is_now.all()),
            pairs=round(self._stands_for[inside].sum()),
            onset=found.measure.onset(inside),
        )


def _explained(contrast: Contrast, has_baseline: bool) -> float:
    """Its share of all the loss that was added or, without a baseline, its excess as a share of all the loss."""
    inside, rest, share = contrast
    own = float(share * max(inside.rise, 0))
    others = float((1 - share) * max(rest.rise, 0) if has_baseline else rest.now)
    return own / (own + others) if own else 0.0


def _in_reading_order(condition: Condition) -> tuple[str, bool]:
    return condition.field, condition.operator != ">"
