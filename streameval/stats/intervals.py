"""How far a measured figure may be from the truth: 95% intervals to show, and much stricter bounds to page on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Z_95 = 1.959964
Z_PROOF = 3.7
"""About one in ten thousand, one-sided. Windows are judged thousands of times a month, so 95% would page daily."""
_LEAST_FOR_A_MEAN = 30


class Share(NamedTuple):
    """A figure in [0, 1] that is as certain as `trials` coin flips, give or take `slack` from bucketing."""

    value: float
    trials: float
    slack: float = 0.0
    low: float = 0.0
    high: float = 1.0
    """The ends of its scale, if those are not 0 and 1. The slack is a share of it."""

    @property
    def share(self) -> float:
        return (self.value - self.low) / (self.high - self.low)

    def interval(self, z: float = Z_95) -> tuple[float, float]:
        """Wilson's score interval."""
        share, pull = self.share, z * z / self.trials
        centre = (share + pull / 2) / (1 + pull)
        reach = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
        return self._on_scale(centre - reach, centre + reach)

    def proven(self) -> tuple[float, float]:
        """The likelihood-ratio interval, with half a trial given to the doubt on each side.

        Wilson's is too narrow this far out in the tail: it takes a single miss by a 99% model for a proven drop.
        """
        lower = 1 - _likelihood_upper(1 - self.share + 0.5 / self.trials, self.trials)
        return self._on_scale(lower, _likelihood_upper(self.share + 0.5 / self.trials, self.trials))

    def _on_scale(self, lower: float, upper: float) -> tuple[float, float]:
        lower, upper = (self.low + one * (self.high - self.low) for one in (lower - self.slack, upper + self.slack))
        return max(min(lower, self.value), self.low), min(max(upper, self.value), self.high)


class Mean(NamedTuple):
    """The mean of `size` values that are not negative."""

    value: float
    variance: float
    size: float

    def interval(self, z: float = Z_95) -> tuple[float, float]:
        reach = z * math.sqrt(self.variance / self.size)
        return max(self.value - reach, 0.0), self.value + reach

    def proven(self) -> tuple[float, float]:
        if self.size < _LEAST_FOR_A_MEAN:
            return 0.0, math.inf
        return self.interval(Z_PROOF + (Z_PROOF**3 + Z_PROOF) / (4 * self.size))  # Student's t, to first order


class Bounds(NamedTuple):
    """A figure that is neither of those, with the least and the most that it is proven to be."""

    value: float
    lowest: float
    highest: float

    def proven(self) -> tuple[float, float]:
        return self.lowest, self.highest


Figure = Share | Mean | Bounds


def mean_of_shares(value: float, shares: Sequence[Share]) -> Bounds:
    """`value` is the mean of these independent shares. Their doubts add up as in `least_gap`."""
    down, up = zip(*([end - share.value for end in share.proven()] for share in shares), strict=True)
    return Bounds(value, value - math.hypot(*down) / len(shares), value + math.hypot(*up) / len(shares))


def least_gap(higher: float, its_lower: float, lower: float, its_upper: float) -> float:
    """The lower bound of a difference, from the bounds of its two independent sides (Newcombe)."""
    return higher - lower - math.hypot(higher - its_lower, its_upper - lower)


def proven_excess(one: Share | Mean, other: Share | Mean) -> float:
    """By how much `one` is proven to exceed `other`; 0 if it is not."""
    if one.value <= other.value:
        return 0.0
    return max(least_gap(one.value, one.proven()[0], other.value, other.proven()[1]), 0.0)


def proven_rise(now: Mean, before: Mean) -> float:
    """A sample that met none of the rare large errors understates its spread, so both sides take the larger one."""
    variance = max(now.variance, before.variance)
    return proven_excess(now._replace(variance=variance), before._replace(variance=variance))


def _likelihood_upper(share: float, trials: float) -> float:
    if share >= 1:
        return 1.0
    low, high = share, 1.0
    for _ in range(30):
        middle = (low + high) / 2
        if middle == 1:
            break
        divergence = share * math.log(share / middle) + (1 - share) * math.log((1 - share) / (1 - middle))
        low, high = (low, middle) if 2 * trials * divergence > Z_PROOF**2 else (middle, high)
    return high
