"""Signals for a monitor with a proxy: its corrected figure, and how often the proxy agrees with the true labels."""

from functools import partial

import numpy as np

from streameval.judge.signals import ACCURACY, Contrast, Readings, Signal
from streameval.stats import proxy, tally

_LEAST_TRUE_LABELS = 20
_AGREEMENT_SCALE = 3
"""So that a fall of 0.05 is as large as a miscalibration must be."""


def corrected_signal(metric: str, scale: tuple[float, float]) -> Signal:
    return Signal(metric, partial(_corrected, scale), 0.25, tally.MERITS, scale=scale)


def _corrected(scale: tuple[float, float], contrast: Contrast) -> Readings:
    """It waits for true labels, since a proxy that changes looks just like a model that does."""
    now, before = sides = [proxy.estimate(proxy.Merits(*side[tally.MERITS])) for side in contrast.sides]
    spread = np.fmax(now.spread, before.spread)
    variance = sum(one.variance + (spread - one.spread) / one.true_labels for one in sides)
    fall, (low, high) = before.mean - now.mean, scale
    z = np.where(
        np.minimum(now.true_labels, before.true_labels) >= _LEAST_TRUE_LABELS, fall / np.sqrt(variance), np.nan
    )
    figure_before, figure = (low + one.mean.clip(0, 1) * (high - low) for one in (before, now))
    return Readings(figure_before, figure, fall, z)


def _agreement(contrast: Contrast) -> Readings:
    readings = contrast.share("accuracy")
    return readings._replace(effect=_AGREEMENT_SCALE * readings.effect)


AGREEMENT = Signal("source_agreement", _agreement, 0.25 * _AGREEMENT_SCALE, ACCURACY.columns, scale=None)
