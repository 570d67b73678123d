"""One metric over a model's sample: exact figures for any of its pairs, and the best cuts for a segment."""

import math
from functools import cached_property

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.times import DAY, HOUR, Micros
from streameval.explain.contrast import MOMENTS, Change, Contrast, Mean, moments_of, summed
from streameval.explain.fields import Fields, Numbers
from streameval.explain.search import Where
from streameval.stats.losses import LossMetric, misplacements

_HIGHEST_LOSS = 0.999
"""The quantile at which the search caps an unbounded loss, so that one outlier is no segment."""
_AUC_VARIANCE = 4
"""Each class's mean loss is the whole of 1 - AUC, so their errors add, where those of a mean of the two would halve."""
_LEAST_BLOCKS = 3


class Measure:
    def __init__(self, metric: LossMetric, sample: pa.Table, is_now: Array) -> None:
        self.metric, self._is_now, self._has_baseline = metric, is_now, not is_now.all()
        self._times = sample["time"].to_numpy()
        values = sample[f"loss:{metric.name}"].to_numpy().astype(float)
        weights = sample["weight"].to_numpy() * sample["stands_for"].to_numpy().astype(float)
        is_known = np.isfinite(values)
        self._weights = weights * sample[f"count:{metric.name}"].to_numpy() * is_known
        self._values = values = np.where(is_known, values, 0)
        self.losses, self.weights = values, self._weights
        """As the search sees them."""
        if metric.is_auc:
            self._ranks = np.unique(values, return_inverse=True)[1]
            self._labels = (sample["stratum"].to_numpy() & 1).astype(np.int8)
            self.losses, self.weights = np.zeros((2, len(values)))
            for side in (~is_now, is_now):
                self.losses[side], self.weights[side] = self._within(np.flatnonzero(side))
        elif not metric.is_bounded:
            self.losses = values.clip(max=np.quantile(values, _HIGHEST_LOSS))

    def contrast(self, inside: Array, rest: Array) -> Contrast:
        """Of the metric itself, as each of the two sets of pairs has it alone."""
        found = Contrast.of(self._moments(inside), self._moments(rest), self._has_baseline)
        if not self.metric.is_auc:
            return found
        inner, outer = (one._replace(variance=one.variance * _AUC_VARIANCE) for one in found[:2])
        return Contrast(inner, outer, found.share)

    def shift_of_scores(self, inside: Array, rest: Array) -> Contrast:
        """For an AUC: the same of each score's place among all the scores, whatever its label."""
        moments = moments_of(self._ranks / len(self._ranks), self._weights)
        own, others = (summed(moments * one, self._sides, 2) for one in (inside, rest))
        return Contrast.of(own, others, self._has_baseline)

    def wander(self, inside: Array, rest: Array) -> float:
        """The variance by which the baseline's own periods have set the inside apart, beyond chance."""
        times = self._times[self._is_now]
        length = float(times.max() - times.min())
        if not (self._has_baseline and math.isfinite(length)):
            return 0.0
        rows = np.flatnonzero((inside | rest) & ~self._is_now & np.isfinite(self._times))
        starts, blocks = np.unique(self._times[rows] // min(max(length, HOUR), DAY), return_inverse=True)
        moments = summed(moments_of(self.losses[rows], self.weights[rows]), 2 * blocks + inside[rows], 2 * len(starts))
        gaps = Change.between(Mean.of(moments[:, ::2]), Mean.of(moments[:, 1::2]))
        precisions, count = 1 / gaps.variance, np.count_nonzero(np.isfinite(gaps.variance)) - 1
        if count < _LEAST_BLOCKS - 1:
            return 0.0
        scatter = precisions @ (gaps.rise - np.average(gaps.rise, weights=precisions)) ** 2
        variance = max(scatter - count - 2 * math.sqrt(2 * count), 0) / precisions.sum()
        return float(variance / math.sqrt(max(length / DAY, 1)) * (_AUC_VARIANCE if self.metric.is_auc else 1))

    def onset(self, inside: Array) -> Micros:
        """The time in the period from which the inside's rise is surest."""
        before, rows = inside & ~self._is_now, np.flatnonzero(inside & self._is_now & (self.weights > 0))
        rows = rows[np.argsort(-self._times[rows], kind="stable")]
        usual = self.weights[before] @ self.losses[before] / (self.weights[before].sum() or 1)
        weights = self.weights[rows]
        sureness = (weights * (self.losses[rows] - usual)).cumsum() / np.sqrt((weights**2).cumsum())
        return float(self._times[rows[sureness.argmax()]])

    def refined(self, fields: Fields, where: Where, is_left: Array) -> tuple[Where, Contrast]:
        """With each cut moved to the best of its field's percentiles, and as the search would then see it."""
        whole, conditions = self._sums(np.flatnonzero(is_left), 0, 1), list(where)
        cut_places = [at for at, one in enumerate(where) if one.operator != "="]
        for at in cut_places * min(len(cut_places), 2):
            one, field = conditions[at], fields[conditions[at].field]
            assert isinstance(field, Numbers)
            others = fields.meeting(conditions[:at] + conditions[at + 1 :])
            rows, cuts = np.flatnonzero(others & is_left & ~np.isnan(field.values)), field.fine_cuts
            below = self._sums(rows, cuts.searchsorted(field.values[rows]), len(cuts) + 1).cumsum(axis=-1)
            inside = below[..., :-1] if one.operator == "<=" else below[..., -1:] - below[..., :-1]
            fits = Contrast.of(inside, whole - inside, self._has_baseline).fit
            conditions[at] = field.condition(one.operator, cuts[fits.argmax()])
        inside = self._sums(np.flatnonzero(fields.meeting(conditions) & is_left), 0, 1)
        return tuple(conditions), Contrast.of(inside, whole - inside, self._has_baseline)

    def loss_now(self, inside: Array) -> Mean:
        mean = Mean.of(self._moments(inside)[:, 1])
        return mean._replace(variance=mean.variance * _AUC_VARIANCE) if self.metric.is_auc else mean

    @cached_property
    def _sides(self) -> Array:
        return self._is_now.astype(np.intp)

    def _sums(self, rows: Array, groups: Array | int, count: int) -> Array:
        moments = moments_of(self.losses[rows], self.weights[rows])
        return summed(moments, self._sides[rows] * count + groups, 2 * count).reshape(MOMENTS, 2, count)

    def _moments(self, is_in: Array) -> Array:
        sides = (np.flatnonzero(is_in & side) for side in (~self._is_now, self._is_now))
        return np.stack([moments_of(*self._within(rows)).sum(axis=1) for rows in sides], axis=1)

    def _within(self, rows: Array) -> tuple[Array, Array]:
        weights = self._weights[rows]
        if not self.metric.is_auc:
            return self._values[rows], weights
        losses, shares = misplacements(self._ranks[rows], self._labels[rows], weights)
        return losses, shares * weights.sum()
