"""Signals that predictions have moved away from the truth, even if they rank as well as before."""

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.signals import LEAST_FOR_A_MEAN, Contrast, Readings, Signal, squared
from streameval.judge.totals import Totals
from streameval.stats import tally


def _calibration(contrast: Contrast) -> Readings:
    """Each bin's outcomes against its scores and its earlier gap. The effect is a share of the rarer outcome's rate."""
    (rate, gap, shares, size), (rate_before, gap_before, shares_before, size_before) = (
        side.figures(_bins) for side in contrast.sides
    )
    expected = np.clip(rate - gap + gap_before, 0.5 / (size_before + 1), 1 - 0.5 / (size_before + 1))
    divergence = sum(
        own * np.log(np.where(own > 0, own / usual, 1)) for own, usual in ((rate, expected), (1 - rate, 1 - expected))
    )
    terms = 2 * divergence / (1 / size + 1 / size_before)
    z = np.sqrt(np.nansum(terms, axis=0).clip(0)) - np.sqrt(np.isfinite(terms).sum(axis=0))
    error, before = np.nansum(shares * np.abs(gap), axis=0), np.nansum(shares_before * np.abs(gap_before), axis=0)
    positive_rate = np.nansum(shares_before * rate_before, axis=0)
    effect = (error - before) / np.minimum(positive_rate, 1 - positive_rate)
    return Readings(before, error, np.where(size.any(axis=0), effect, np.nan), np.where(effect > 0, z, -np.abs(z)))


def _bins(side: Totals) -> Array:
    """For each: its rate of positives, that less its mean score, its share, and how many pairs it is worth."""
    weights, rate = side[tally.BIN_SIZES], side[tally.BIN_OUTCOMES]
    rate = (rate / weights).clip(0, 1)
    size = np.nan_to_num(weights**2 / squared(side, np.r_[tally.BIN_SIZES]))
    return np.stack((rate, rate - side[tally.BIN_SCORES] / weights, weights / weights.sum(axis=0), size))


def _bias(contrast: Contrast) -> Readings:
    """The effect is in standard deviations of the error."""
    means = [side[tally.ERRORS] / side[tally.PAIRS] for side in contrast.sides]
    sizes = [side[tally.PAIRS] ** 2 / squared(side, tally.PAIRS) for side in contrast.sides]
    squares = (side[tally.ERROR_SQUARES] / side[tally.PAIRS] for side in contrast.sides)
    spread = np.sqrt(np.fmax(*(square - mean**2 for square, mean in zip(squares, means, strict=True))))
    spread = np.maximum(spread, 1e-6 * np.abs(means[0]))
    effect = (np.abs(means[0]) - np.abs(means[1])) / spread
    z = effect / np.sqrt(1 / sizes[0] + 1 / sizes[1])
    return Readings(means[1], means[0], effect, np.where(np.minimum(*sizes) >= LEAST_FOR_A_MEAN, z, np.nan))


CALIBRATION_ERROR = Signal("calibration_error", _calibration, np.inf, tally.BIN_SIZES, scale=None)
BIAS = Signal("mean_error", _bias, np.inf, tally.PAIRS, scale=None)
