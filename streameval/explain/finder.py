"""From the search's leads to segments that hold: each is tested exactly, and then given the right conditions."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain, combinations
from statistics import NormalDist
from typing import NamedTuple

from streameval.core.arrays import Array
from streameval.explain.contrast import Change, Contrast
from streameval.explain.fields import Fields
from streameval.explain.measure import Measure
from streameval.explain.search import MOST_CONDITIONS, Search, Where, can_join
from streameval.stats.losses import LossMetric

_MOST_SEGMENTS = 5
_GAIN_OF_REFINING = 1.5
_TRIED_FOR_A_CUT = 6
"""A cut has two sides, and is then moved among finer ones that are much alike."""
_NEARLY_AS_SURE = 0.7
_NEARLY_ALL = 0.9
_LEAST_REST = 0.2
_SURE = 3.0
_TIMES_ITS_NEIGHBOURS = 3.0
_TIMES_THE_REST = 5.0
"""A fault that is everywhere hits some segments harder than others, so one is named only for far more than that."""


class Caution(NamedTuple):
    false_share: float = 0.02
    """At most so many searches name a segment by chance."""
    least: float = 0.02
    """The smallest rise of a loss that counts, unless it doubles. For an unbounded loss it is a share."""


class Found(NamedTuple):
    where: Where
    inside: Array
    measure: Measure
    bar: float
    """The z that it had to pass."""


class Finder:
    """Of the pairs in `is_left`, each segment takes its own away. So none repeats an earlier one."""

    def __init__(
        self,
        fields: Fields,
        measures: Sequence[Measure],
        is_now: Array,
        weights: Array,
        is_left: Array,
        caution: Caution,
    ) -> None:
        """`weights` are 0 outside the period."""
        self._fields, self._weights, self._is_left, self._least = fields, weights, is_left, caution.least
        self._has_baseline = not is_now.all()
        conditions = [one for field in fields.values() for one in field.conditions()]
        self._searches = {
            one: Search(fields, conditions, one.losses, one.weights, is_now)
            for one in measures
            if conditions and one.weights[is_now].any()
        }
        self._tried = sum(_TRIED_FOR_A_CUT if one.operator == ">" else 1 for one in conditions)
        self._false_share = caution.false_share / max(len(self._searches), 1) / MOST_CONDITIONS

    def segments(self) -> list[Found]:
        found: list[Found] = []
        while len(found) < _MOST_SEGMENTS and (one := next(filter(None, map(self._confirmed, self._leads())), None)):
            found.append(self._narrowed(self._widened(one)))
            self._is_left = self._is_left & ~found[-1].inside
        return [one for one in found if self._stands_out(one, self._is_left, _TIMES_THE_REST)]

    def _bar(self, conditions: int) -> float:
        """The z that chance seldom gives to any segment of so many conditions, even one that the beam passed by."""
        return -NormalDist().inv_cdf(self._false_share / max(math.comb(self._tried, conditions), 1))

    def _found(self, where: Where, measure: Measure, bar: float) -> Found:
        return Found(where, self._fields.meeting(where) & self._is_left, measure, bar)

    def _leads(self) -> Iterator[Found]:
        leads = {
            measure: {
                where: z for where, z in search.best(self._is_left) if z > self._bar(len(where)) - _GAIN_OF_REFINING
            }
            for measure, search in self._searches.items()
        }
        # Without a baseline the task's order holds: recall is low wherever positives are rare, which is no fault.
        for measure in sorted(leads, key=lambda one: -max(leads[one].values(), default=0) * self._has_baseline):
            refined = [measure.refined(self._fields, where, self._is_left) for where in leads[measure]]
            for where in _simplest_first(refined, self._tried):
                yield self._found(where, measure, self._bar(len(where)))

    def _confirmed(self, found: Found) -> Found | None:
        """With the metric to name it by."""
        rest = self._is_left & ~found.inside
        if self._weights @ rest < _LEAST_REST * self._weights.sum():
            return None
        sureness = {}
        for measure in self._searches:
            contrast = measure.contrast(found.inside, rest)
            if contrast.z() > found.bar and _is_large(contrast.inside, measure.metric, self._least):
                sureness[measure] = float(contrast.z(measure.wander(found.inside, rest)))
        enough = max(found.bar, _NEARLY_AS_SURE * max(sureness.values(), default=0))
        return next((found._replace(measure=one) for one, z in sureness.items() if z > enough), None)

    def _widened(self, found: Found) -> Found:
        """Without a condition, or with another metric's cuts, if the pairs that this adds have fallen too.

        A fault in one country shows most in those of its pairs that the model used to get right. It is the country's.
        """
        fewer = list(combinations(found.where, len(found.where) - 1)) if len(found.where) > 1 else []
        others = (one for one in self._searches if one is not found.measure)
        for where in chain(fewer, (one.refined(self._fields, found.where, self._is_left)[0] for one in others)):
            wider = self._found(where, found.measure, found.bar)
            if self._weights @ found.inside > _NEARLY_ALL * (self._weights @ wider.inside):
                is_better = where in fewer
            else:
                is_better = not self._stands_out(found, wider.inside & ~found.inside, _TIMES_ITS_NEIGHBOURS)
            if is_better and (confirmed := self._confirmed(wider)):
                return self._widened(confirmed)
        return found

    def _narrowed(self, found: Found) -> Found:
        """With a further condition, if the pairs that it leaves out have hardly fallen. The beam can miss one."""
        for measure, search in (
            self._searches.items() if self._has_baseline and len(found.where) < MOST_CONDITIONS else ()
        ):
            lead, z = next(search.best(found.inside), ((), 0.0))
            if z > self._bar(1) - _GAIN_OF_REFINING and can_join(found.where, lead[0]):
                further, contrast = measure.refined(self._fields, lead, found.inside)
                narrower = self._found(found.where + further, measure, found.bar)
                left_out = found.inside & ~narrower.inside
                is_better = contrast.z()[0] > self._bar(1) and self._stands_out(narrower, left_out, _TIMES_THE_REST)
                if is_better and (confirmed := self._confirmed(narrower)):
                    return self._narrowed(confirmed)
        return found

    def _stands_out(self, found: Found, rest: Array, times: float) -> bool:
        """Whether it has fallen so many times as far as those pairs have by any metric, in points and in proportion."""
        own = found.measure.contrast(found.inside, rest).inside
        for measure in self._searches:
            other = measure.contrast(found.inside, rest).rest
            if other.z > _SURE and (own.rise < times * other.rise or _growth(own) < times * _growth(other)):
                return False
            if measure.metric.is_auc and measure is not found.measure:
                # When all scores move, decisions change only where the scores lie near the threshold.
                inside, outside, _ = measure.shift_of_scores(found.inside, rest)
                is_sure = inside.rise * outside.rise > 0 and min(abs(inside.z), abs(outside.z)) > _SURE
                if is_sure and abs(inside.rise) < times * abs(outside.rise):
                    return False
        return True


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
    """From nearly nothing, any rise would be a huge one, so both figures get a little more."""
    return math.log(1.05 * change.now / (change.before + 0.05 * change.now))
