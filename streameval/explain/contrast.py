"""How much worse some pairs have become, and how sure that is. The search and the final test share this arithmetic."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.explain.fields import LEAST_PAIRS

MOMENTS = 5
_NEW_IF_EXPECTED, _NEW_IF_UNDER = 100, 0.05


def moments_of(losses: Array, weights: Array) -> Array:
    """What a mean and its variance need, in rows that add up."""
    weighted = weights * losses
    return np.stack((weights, weighted, weights**2, weights * weighted, weighted**2))


def summed(moments: Array, groups: Array, count: int) -> Array:
    return np.array([np.bincount(groups, one, count) for one in moments])


class Mean(NamedTuple):
    loss: Array
    variance: Array
    """Of one pair's loss."""
    pairs: Array
    """As many pairs of equal weight would say as much."""
    weight: Array

    @classmethod
    def of(cls, moments: Array) -> "Mean":
        weight, weighted, squares, cross, weighted_squares = moments
        with np.errstate(all="ignore"):
            loss = np.where(weight > 0, weighted / weight, np.nan)
            variance = (weighted_squares - 2 * loss * cross) / squares + loss**2
            return cls(loss, np.maximum(variance, 0), np.nan_to_num(weight**2 / squares, posinf=0), weight)


class Change(NamedTuple):
    before: Array
    now: Array
    variance: Array
    """Of their difference. It is infinite where either side has too few pairs."""
    thinness: Array
    """The same, if each pair's loss had a variance of 1."""

    @classmethod
    def between(cls, before: Mean, now: Mean) -> "Change":
        """Neither side's variance is taken to be under that of both. A few pairs may be alike by chance."""
        sizes = before.pairs.clip(1), now.pairs.clip(1)
        pooled = np.fmax((sizes[0] * before.variance + sizes[1] * now.variance) / sum(sizes), 1e-12)
        variance = np.fmax(before.variance, pooled) / sizes[0] + np.fmax(now.variance, pooled) / sizes[1]
        unless_few = np.where(np.minimum(*sizes) > LEAST_PAIRS - 0.5, 0, np.inf)
        return cls(before.loss, now.loss, variance + unless_few, 1 / sizes[0] + 1 / sizes[1] + unless_few)

    @property
    def rise(self) -> Array:
        rise: Array = np.where(np.isfinite(self.variance), self.now - self.before, 0)
        return rise

    @property
    def z(self) -> Array:
        z: Array = self.rise / np.sqrt(np.maximum(self.variance, 1e-300))
        return z


class Contrast(NamedTuple):
    inside: Change
    rest: Change
    share: Array
    """Of the period's weight."""

    @classmethod
    def of(cls, inside: Array, rest: Array, has_baseline: bool) -> "Contrast":
        """From moments whose second axis is the baseline, then the period.

        Without a baseline the inside is held against the rest. A new segment is held against the rest's baseline.
        """
        own_before, own, others_before, others = (Mean.of(one[:, side]) for one in (inside, rest) for side in (0, 1))
        with np.errstate(all="ignore"):
            share = own.weight / (own.weight + others.weight)
        if not has_baseline:
            return cls(
                Change.between(others, own), Change(others.loss, others.loss, *np.zeros((2, *np.shape(share)))), share
            )
        expected = share * others_before.pairs
        is_new = (expected > _NEW_IF_EXPECTED) & (own_before.pairs < np.minimum(_NEW_IF_UNDER * expected, LEAST_PAIRS))
        before = Mean(*np.where(is_new, others_before, own_before))
        return cls(Change.between(before, own), Change.between(others_before, others), share)

    def z(self, wander: float = 0.0) -> Array:
        """Of its rise beyond that of the rest."""
        excess = self.inside.rise - np.maximum(self.rest.rise, 0)
        z: Array = excess / np.sqrt(self.inside.variance + self.rest.variance + wander)
        return z

    @property
    def fit(self) -> Array:
        """As `z`, but as if all pairs were equally noisy. It peaks at a fault's own edges, where `z` need not."""
        fit: Array = (self.inside.rise - self.rest.rise) / np.sqrt(self.inside.thinness + self.rest.thinness)
        return fit
