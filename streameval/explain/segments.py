"""The segments of one model: those that have surely got worse, and far more than the rest."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval.core.arrays import Array
from streameval.core.times import Micros
from streameval.explain.contrast import Change, Contrast
from streameval.explain.fields import LEAST_PAIRS, Fields
from streameval.explain.measure import Measure
from streameval.explain.sample import joined
from streameval.explain.search import MOST_CONDITIONS, Search, Where
from streameval.ledger.conditions import MODEL, Condition
from streameval.stats.losses import LossMetric

MOST_SEGMENTS = 5
_LEAST_OWN_BASELINE = 10 * LEAST_PAIRS
_GAIN_OF_REFINING = 1.5
_TRIED_FOR_A_CUT = 6
"""A cut has two sides, and is then moved among finer ones that are much alike."""
_NEARLY_AS_SURE = 0.7
_NEARLY_ALL = 0.9
_LEAST_REST = 0.2
_SURE = 3.0
_TIMES_THE_REST = 5.0
"""A fault that is everywhere hits some segments harder than others, so one is named only for far more than that."""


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


class Caution(NamedTuple):
    false_share: float = 0.02
    """At most so many searches name a segment by chance."""
    least: float = 0.02
    """The smallest rise of a loss that counts, unless it doubles. For an unbounded loss it is a share."""


class _Found(NamedTuple):
    where: Where
    inside: Array
    measure: Measure
    bar: float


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
        found = list(self._found(caution, is_left.copy()))
        rest = is_left & ~np.any([one.inside for one in found], axis=0)
        standing = [one for one in found if self._stands_out(one, rest)]
        return [self._described(one, is_left) for one in standing]

    def _found(self, caution: Caution, is_left: Array) -> Iterator[_Found]:
        """Each is sought among the pairs that the earlier ones leave, so none repeats another."""
        conditions = [one for field in self.fields.values() for one in field.conditions()]
        measures = [one for one in self.measures.values() if one.weights[self._is_now].any()] if conditions else []
        searches = [(one, Search(self.fields, conditions, one.losses, one.weights, self._is_now)) for one in measures]
        tried = sum(_TRIED_FOR_A_CUT if one.operator == ">" else 1 for one in conditions)
        false_share = caution.false_share / max(len(measures), 1) / MOST_CONDITIONS
        bars = {size: _bar(tried, size, false_share) for size in range(1, MOST_CONDITIONS + 1)}
        for _ in range(MOST_SEGMENTS):
            leads = [
                (measure, [(where, z) for where, z in search.best(is_left) if z > bars[len(where)] - _GAIN_OF_REFINING])
                for measure, search in searches
            ]
            # Without a baseline the task's order holds: recall is low wherever positives are rare, which is no fault.
            if not self._is_now.all():
                leads.sort(key=lambda lead: -max((z for _, z in lead[1]), default=0))
            candidates = (
                _Found(plain := self._plainest(where), self.fields.meeting(plain) & is_left, measure, bars[len(where)])
                for measure, own in leads
                for where in _simplest_first([measure.refined(self.fields, where, is_left) for where, _ in own], tried)
            )
            found = next(filter(None, (self._confirmed(one, is_left, caution.least) for one in candidates)), None)
            if not found:
                return
            yield found
            is_left &= ~found.inside

    def _plainest(self, where: Where) -> Where:
        """Without a condition that nearly all the others' pairs meet anyway."""
        size = self._weights[self.fields.meeting(where)].sum()
        for fewer in combinations(where, len(where) - 1) if len(where) > 1 else ():
            if size > _NEARLY_ALL * self._weights[self.fields.meeting(fewer)].sum():
                return self._plainest(fewer)
        return where

    def _confirmed(self, found: _Found, is_left: Array, least: float) -> _Found | None:
        """With the metric to name it by."""
        rest = is_left & ~found.inside
        if self._weights[rest].sum() < _LEAST_REST * self._weights.sum():
            return None
        sureness = {}
        for measure in self.measures.values():
            contrast = measure.contrast(found.inside, rest)
            if contrast.z() > found.bar and _is_large(contrast.inside, measure.metric, least):
                sureness[measure] = float(contrast.z(measure.wander(found.inside, rest)))
        enough = max(found.bar, _NEARLY_AS_SURE * max(sureness.values(), default=0))
        return next((found._replace(measure=one) for one, z in sureness.items() if z > enough), None)

    def _stands_out(self, found: _Found, rest: Array) -> bool:
        """Whether no metric of the rest has fallen by a fair part of what its own has."""
        own = found.measure.contrast(found.inside, rest).inside
        for measure in self.measures.values():
            other = measure.contrast(found.inside, rest).rest
            if other.rise > 0 and other.z > _SURE:
                is_far = own.rise > _TIMES_THE_REST * other.rise
                if not (is_far and _growth(own) > _TIMES_THE_REST * _growth(other)):
                    return False
        return True

    def _described(self, found: _Found, is_left: Array) -> Segment:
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


def _bar(tried: int, conditions: int, false_share: float) -> float:
    """The z that chance gives so seldom to any segment of that many conditions, also to one that the beam passed by."""
    return -NormalDist().inv_cdf(false_share / max(math.comb(tried, conditions), 1))


def _simplest_first(candidates: list[tuple[Where, Contrast]], tried: int) -> list[Where]:
    """By their evidence, less the price of each condition: the choice that it had, and a little of the evidence."""
    fits = {where: float(one.fit[0]) for where, one in candidates if one.fit > 0}
    surest = max((float(one.z()[0]) for _, one in candidates), default=0)

    def worth(where: Where) -> float:
        evidence = (surest * fits[where] / max(fits.values())) ** 2 / 2
        return evidence - len(where) * (math.log(tried) + 2 + evidence / 50)

    return sorted(fits, key=worth, reverse=True)


def _is_large(change: Change, metric: LossMetric, least: float) -> bool:
    return bool(change.rise > (min(least, change.before) if metric.is_bounded else least * change.before))


def _growth(change: Change) -> float:
    return math.log(change.now / change.before) if change.before > 0 else math.inf


def _explained(contrast: Contrast, has_baseline: bool) -> float:
    """Its share of all the loss that was added or, without a baseline, its excess as a share of all the loss."""
    inside, rest, share = contrast
    own = float(share * max(inside.rise, 0))
    others = float((1 - share) * max(rest.rise, 0) if has_baseline else rest.now)
    return own / (own + others) if own else 0.0


def _in_reading_order(condition: Condition) -> tuple[str, bool]:
    return condition.field, condition.operator != ">"
