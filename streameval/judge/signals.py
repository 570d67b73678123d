"""Signals: figures that can be had from tallies. Each says how much worse one tally is than another, and how surely.

A z takes the records as independent. Real ones never are, so it means nothing until it is held against a learnt bar.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.totals import Totals
from streameval.stats import tally
from streameval.stats.weights import effective_trials

LEAST_FOR_A_MEAN = 30
_LEAST_FOR_DRIFT = 30
_BACKING = 1.2
_ERROR_WOBBLE = 0.02
"""Errors wander by more than this whatever the volume. Without it, the busiest hours would set the bar for all."""
_STILL_CHANGING = 0.85
_MOST_SPANS_STACKED = 256
"""With more, working out every column costs more than the calls that it saves."""


class Readings(NamedTuple):
    before: Array
    now: Array
    effect: Array
    """How much worse. For an error it is a share of the error before."""
    z: Array


class Contrast:
    """Two sides, and what several signals need of them."""

    def __init__(self, now: Totals, before: Totals) -> None:
        self.sides = self.now, self.before = now, before
        self._shares: dict[str, Readings] = {}

    @cached_property
    def largest_weights(self) -> tuple[Any, Any]:
        """None for a side without weights. The present may not yet have met the weights that the past has."""
        own, earlier = (
            side[tally.CUBES] / side[tally.WIDTH + tally.PAIRS] if side.width > tally.WIDTH else None
            for side in self.sides
        )
        return own if own is None or earlier is None else np.fmax(own, earlier), earlier

    def share(self, name: str) -> Readings:
        if name not in self._shares:
            self._shares[name] = _compare_shares(name, self)
        return self._shares[name]

    def in_use(self, columns: slice) -> Array:
        is_used: Array = self.now.in_use(columns) | self.before.in_use(columns)
        return is_used


class Signal(NamedTuple):
    metric: str
    compare: Callable[[Contrast], Readings]
    gross: float
    """An effect that no habit of the traffic explains. It counts even before any habits are learnt."""
    columns: int | slice
    """While these are empty, it has nothing to say."""
    is_rough: bool = False
    """Whether its figure only moves with the gauge's. A finding then takes its figures from the counts."""
    is_duelled: bool = False
    """Whether the tallies' sums of duels are of its losses, if two models are compared on it."""
    unless: "Signal | None" = None
    """In a span shorter than a day, it needs this one to have moved at least half as far."""
    sharp: float = 0
    """A habit is sharp only if one hour differs from the last by this effect."""
    is_of_boxes: bool = False
    """Whether its tallies have `BOX_ERRORS`."""
    has_wobble: bool = False
    """Whether its z allows already for the wander of healthy hours."""
    is_of_logs: bool = False
    """Whether its z is that of the log of a ratio."""
    scale: tuple[float, float] | None = (0, 1)
    """The figure's worst and best value. Without them, its effect is measured against what is usual."""


def read(signals: Sequence[Signal], now: Array, before: Array) -> Readings:
    """From whole tallies. Each field gets a first axis for the signals. An undefined effect or z is 0."""
    axes = max(now.ndim, before.ndim) - 1
    return _read(signals, Totals.of(now, axes), Totals.of(before, axes))


def read_each(signals: Sequence[Signal], sides: Sequence[tuple[Totals, Totals]]) -> list[Readings]:
    """As `read`, for each pair of now and before. Their spans have one shape."""
    shape = _shape_of(*sides[0])
    if len(sides) == 1 or math.prod(shape) > _MOST_SPANS_STACKED:
        return [_read(signals, now, before) for now, before in sides]
    stacked = _read(signals, *(Totals.stack(side, shape) for side in zip(*sides, strict=True)))
    return [Readings(*(field[:, place] for field in stacked)) for place in range(len(sides))]


def _read(signals: Sequence[Signal], now: Totals, before: Totals) -> Readings:
    contrast, fields = Contrast(now, before), np.empty((len(Readings._fields), len(signals), *_shape_of(now, before)))
    with np.errstate(all="ignore"):
        for place, signal in enumerate(signals):
            for field, values in zip(fields, signal.compare(contrast), strict=True):
                field[place] = values
    readings = Readings(*fields)
    is_undefined = ~(np.isfinite(readings.effect) & np.isfinite(readings.z))
    readings.effect[is_undefined] = readings.z[is_undefined] = 0
    return readings


def _shape_of(now: Totals, before: Totals) -> tuple[int, ...]:
    return np.broadcast(*(one for side in (now, before) for one in (side.plus, side.minus) if one is not None)).shape


def squared(side: Totals, columns: int | Array) -> Array:
    """The same columns, counted with squared weights. A tally without weights is its own square."""
    return side[columns + (tally.WIDTH if side.width > tally.WIDTH else 0)]


def _share(name: str, contrast: Contrast) -> Readings:
    return contrast.share(name)


def _compare_shares(name: str, contrast: Contrast) -> Readings:
    now, before = (_evidence(name, *own) for own in zip(contrast.sides, contrast.largest_weights, strict=True))
    bad = _compare_outcomes(now, before)
    if name == "false_positive_rate" or name in tally.FEATURE_SHARES:
        return bad
    return bad._replace(before=1 - bad.before, now=1 - bad.now)


def _compare_outcomes(now: Array, before: Array) -> Readings:
    """The shares of the bad. The z is the signed root of the likelihood ratio."""

    def fit(outcomes: Array) -> Array:
        terms = outcomes * np.log(np.where(outcomes > 0, outcomes / (outcomes[0] + outcomes[1]), 1))
        fitted: Array = terms[0] + terms[1]
        return fitted

    share, share_before = now[0] / (now[0] + now[1]), before[0] / (before[0] + before[1])
    rise = share - share_before
    return Readings(
        share_before, share, rise, np.sign(rise) * np.sqrt(2 * np.abs(fit(now) + fit(before) - fit(now + before)))
    )


def _evidence(name: str, side: Totals, largest: Array | None) -> Array:
    """The bad and the good outcomes, or as many of equal weight as they are worth."""
    columns = _outcome_columns(name)
    bad, good = outcomes = side[columns]
    if largest is None:
        return outcomes
    bad_squared, good_squared = squared(side, np.arange(columns.start, columns.stop))
    scale = effective_trials((bad, good), (bad_squared, good_squared), largest) / (bad + good)
    return np.stack((bad * scale, good * scale))


def _outcome_columns(name: str) -> slice:
    first = tally.SHARES.get(name) or tally.FEATURE_SHARES[name]
    return slice(first, first + 2)


def _repeats(name: str, contrast: Contrast) -> Readings:
    """A feature of few values repeats more whenever it drifts towards one, so some of the rise is allowed for.

    One that seldom changes cannot repeat much more. It is stuck when it all but stops changing.
    """
    own = contrast.share(name)
    beyond_drift = own.effect - np.minimum(own.before, 1 - own.before) / 2
    return own._replace(effect=np.maximum(beyond_drift, own.effect / (1 - own.before) - _STILL_CHANGING))


def _backed(name: str, contrast: Contrast) -> Readings:
    """Precision and F1 also fall when positives grow rarer or their labels later. Then the model is no worse.

    So a fall counts only as far as recall or the false positive rate bears it out, if unflagged records get labels.
    """
    own, before = contrast.share(name), contrast.before
    backing = np.fmax(contrast.share("recall").z, contrast.share("false_positive_rate").z)
    backing = np.where(np.isnan(backing), 0, backing)
    can_tell = before[_outcome_columns("precision")].sum(axis=0) < 0.9 * before[tally.PAIRS]
    return own._replace(z=np.where(can_tell, np.minimum(own.z, _BACKING * backing), own.z))


def _roc_auc(contrast: Contrast) -> Readings:
    """With DeLong's variance. Each class takes the mean of its two spreads, and one imagined member of the widest."""
    bins = np.flatnonzero(contrast.in_use(tally.NEGATIVES) | contrast.in_use(tally.POSITIVES))
    now, before = (side.figures(partial(_area, bins)) for side in contrast.sides)
    variance = 0
    for first in (1, 4):
        spread = (now[first + 2] + before[first + 2]) / 2
        for side, largest in zip((now, before), contrast.largest_weights, strict=True):
            size, squares = side[first : first + 2]
            variance = variance + (spread * squares + 0.25 * (1 if largest is None else largest**2)) / size**2
    return Readings(before[0], now[0], before[0] - now[0], (before[0] - now[0]) / np.sqrt(variance))


def _area(bins: Array, side: Totals) -> Array:
    """The AUC; then of the positives, and of the negatives: their weights, the squares, and the placements' spread."""
    columns = tally.POSITIVES.start + bins, tally.NEGATIVES.start + bins
    positive, negative = classes = side[columns[0]], side[columns[1]]
    positives, negatives = sizes = positive.sum(axis=0), negative.sum(axis=0)
    below = _weight_below(negative), _weight_below(positive)
    auc = _sum_of_products(positive, below[0]) / (positives * negatives)
    figures = [auc]
    for own, members, size, gaps, mean, others in zip(
        columns, classes, sizes, below, (auc, 1 - auc), sizes[::-1], strict=True
    ):
        by_squares = squared(side, own) if side.width > tally.WIDTH else members
        squares = size if by_squares is members else by_squares.sum(axis=0)
        gaps -= mean * others
        gaps *= gaps
        figures += [size, squares, _sum_of_products(by_squares, gaps) / (others**2 * squares)]
    return np.stack(figures)


def _average_precision(contrast: Contrast) -> Readings:
    """It is taken to be as sure as a recall of that size."""
    bins = np.flatnonzero(contrast.in_use(tally.NEGATIVES) | contrast.in_use(tally.POSITIVES))[::-1]

    def area(side: Totals) -> Array:
        hits = side[tally.POSITIVES.start + bins]
        seen = hits + side[tally.NEGATIVES.start + bins]
        precisions = _weight_below(hits) / np.maximum(_weight_below(seen), 1e-300)
        positives = np.where(seen.any(axis=0), side[_outcome_columns("recall")].sum(axis=0), np.nan)
        figure: Array = (_sum_of_products(hits, precisions) / positives).clip(0, 1)
        return figure

    figures = (side.figures(area) for side in contrast.sides)
    sizes = (
        _evidence("recall", *own).sum(axis=0) for own in zip(contrast.sides, contrast.largest_weights, strict=True)
    )
    bad = _compare_outcomes(*(size * np.stack((1 - own, own)) for own, size in zip(figures, sizes, strict=True)))
    return bad._replace(before=1 - bad.before, now=1 - bad.now)


def _weight_below(counts: Array) -> Array:
    """For each bin, that of the lower bins and half of its own. `cumsum` is several times slower on this axis."""
    below = counts.copy()
    for lower, own in pairwise(below[:, None]):  # the added axis keeps a single span's bins as views
        own += lower
    below -= counts / 2
    return below


def _sum_of_products(one: Array, other: Array) -> Array:
    sums: Array = np.einsum("i...,i...->...", one, other)
    return sums


def _error(is_scaled: bool, contrast: Contrast) -> Readings:
    """Errors often grow with the labels. Scaled by the labels' size, a rise stands out from that."""
    now, before = sides = contrast.sides
    pairs = [side[tally.PAIRS] for side in sides]
    means = [side[tally.ERRORS] / n for side, n in zip(sides, pairs, strict=True)]
    by_squares = [squared(side, np.array([tally.PAIRS, tally.ERRORS, tally.ERROR_SQUARES])) for side in sides]
    sizes = [n**2 / own[0] for n, own in zip(pairs, by_squares, strict=True)]
    spreads = [
        (squares / mean**2 - 2 * total / mean) / n + 1
        for (n, total, squares), mean in zip(by_squares, means, strict=True)
    ]
    # A sample that met none of the rare large errors understates its spread, so both take the larger one.
    spread = np.fmax(*spreads).clip(1e-4)
    growth = ratio = means[0] / np.maximum(means[1], 1e-9 * means[0])
    doubt = np.sqrt(spread * (1 / sizes[0] + 1 / sizes[1]) + _ERROR_WOBBLE**2)
    if is_scaled:
        ratio = growth * np.sqrt(before[tally.LABEL_SQUARES] / pairs[1] / (now[tally.LABEL_SQUARES] / pairs[0]))
    # Labels that shrink are no fault, so a scaled rise counts only as far as the errors themselves bear it out.
    z = np.log(np.where(ratio > 0, np.minimum(ratio, growth**2) if is_scaled else ratio, np.nan)) / doubt
    is_enough = np.minimum(*sizes) >= LEAST_FOR_A_MEAN
    return Readings(means[1], means[0], np.minimum(growth, ratio) - 1, np.where(is_enough, z, np.nan))


def _mean(columns: slice, scale: tuple[float, float], contrast: Contrast) -> Readings:
    """Both sides take the larger spread, and one imagined value at the far end of the scale."""
    means, spreads, sizes = [], [], []
    for side, largest in zip(contrast.sides, contrast.largest_weights, strict=True):
        weight, total, _ = side[columns]
        weights, totals, squares = squared(side, np.arange(columns.start, columns.stop))
        means.append(total / weight)
        spreads.append((squares - 2 * means[-1] * totals) / weights + means[-1] ** 2)
        sizes.append(weight**2 / (weights + (0 if largest is None else largest**2)))
    fall, (low, high) = means[1] - means[0], scale
    variance = sum((np.fmax(*spreads).clip(0) + 1 / size) / size for size in sizes)
    return Readings(low + means[1] * (high - low), low + means[0] * (high - low), fall, fall / np.sqrt(variance))


def _drift(contrast: Contrast) -> Readings:
    """The largest PSI among the classes, the scores, and a bell curve at the scores' mean and spread."""
    sizes = [side[tally.PREDICTIONS] for side in contrast.sides]
    size = np.where(np.minimum(*sizes) >= _LEAST_FOR_DRIFT, 1 / (1 / sizes[0] + 1 / sizes[1]), np.nan)
    (count, total, squares), (count_before, total_before, squares_before) = (
        side[tally.MOMENTS] for side in contrast.sides
    )
    mean, mean_before = total / count, total_before / count_before
    variance = np.maximum(squares / count - mean**2, squares_before / count_before - mean_before**2)
    psi = (mean - mean_before) ** 2 / np.maximum(variance, 1e-10 * mean_before**2)
    z = np.sqrt(psi * size)
    for columns in (tally.CLASSES, tally.SCORES):
        if len(used := columns.start + np.flatnonzero(contrast.in_use(columns))):
            # An empty bin would make PSI infinite, so it is given half a prediction.
            ours, theirs = (np.maximum(side.figures(partial(_shares, used)), 0.5 / size) for side in contrast.sides)
            freedom, gaps = (ours != theirs).sum(axis=0, dtype=np.int8) - 1.0, ours - theirs
            ours /= theirs
            own = _sum_of_products(gaps, np.log(ours, out=ours))
            psi, z = np.fmax(psi, own), np.fmax(z, np.sqrt(own * size) - np.sqrt(np.maximum(freedom, 0)))
    return Readings(np.zeros(()), psi, psi, z)


def _mean_prediction(contrast: Contrast) -> Readings:
    (size, total, _), (size_before, total_before, squares) = (side[tally.MOMENTS] for side in contrast.sides)
    mean, before = total / size, total_before / size_before
    doubt = np.sqrt((squares / size_before - before**2) * (1 / size + 1 / size_before))
    return Readings(before, mean, mean - before, (mean - before) / doubt)


def _shares(columns: Array, side: Totals) -> Array:
    counts = side[columns]
    shares: Array = counts / counts.sum(axis=0)
    return shares


def _share_signal(metric: str, compare: Callable[[str, Contrast], Readings], gross: float, name: str = "") -> Signal:
    """`name` is that of its columns, if they are not the metric's."""
    return Signal(metric, partial(compare, name or metric), gross, _outcome_columns(name or metric), is_duelled=True)


def needing_flags(signal: Signal) -> Signal:
    """The same, but silent while a side has no flagged pair. Those that the model stopped can get no label."""

    def compare(contrast: Contrast) -> Readings:
        now, before = (side[_outcome_columns("precision")].sum(axis=0) > 0 for side in contrast.sides)
        readings = signal.compare(contrast)
        return readings._replace(z=np.where(now & before, readings.z, np.nan))

    return signal._replace(compare=compare)


def of_boxes(*signals: Signal) -> tuple[Signal, ...]:
    return tuple(signal._replace(is_of_boxes=True) for signal in signals)


def mean_signal(metric: str, slot: int, scale: tuple[float, float] = (0, 1)) -> Signal:
    """For a mean that a task tallies with `add_mean`. Its effect is a share of the scale."""
    columns = tally.mean_columns(slot)
    return Signal(metric, partial(_mean, columns, scale), 0.25, columns, is_duelled=slot == 0, scale=scale)


BINARY_PRECISION = _share_signal("precision", _backed, 0.3)
BINARY_F1 = _share_signal("f1", _backed, 0.3)
PRECISION = _share_signal("precision", _share, 0.3)
RECALL = _share_signal("recall", _share, 0.4)
FALSE_POSITIVE_RATE = _share_signal("false_positive_rate", _share, 0.25)._replace(scale=(1, 0))
ACCURACY = _share_signal("accuracy", _share, 0.25)
F1 = _share_signal("f1", _share, 0.3)
ROC_AUC = Signal("roc_auc", _roc_auc, 0.25, tally.POSITIVES)
POOLED_ROC_AUC = ROC_AUC._replace(is_rough=True)
AVERAGE_PRECISION = Signal("average_precision", _average_precision, 0.4, _outcome_columns("recall"), is_rough=True)
MEAN_AVERAGE_PRECISION = AVERAGE_PRECISION._replace(metric="mean_average_precision")
OF_CLASSES = (RECALL, PRECISION, AVERAGE_PRECISION)
SCALED_ERROR = Signal(
    "mean_absolute_error", partial(_error, True), 2.0, tally.PAIRS, has_wobble=True, is_of_logs=True, scale=None
)
ERROR = SCALED_ERROR._replace(compare=partial(_error, False), is_duelled=True, unless=SCALED_ERROR)
DRIFT = Signal("prediction_psi", _drift, 1.0, tally.PREDICTIONS)
MEAN_PREDICTION = Signal("mean_prediction", _mean_prediction, np.inf, tally.MOMENTS)
OF_FEATURES = [
    _share_signal("missing", _share, 0.25),
    _share_signal("stuck", _repeats, 0.5, "repeats"),
    _share_signal("stuck", _repeats, 0.5, "other_repeats"),
    _share_signal("out_of_range", _share, 0.5),
    _share_signal("unseen", _share, 0.3),
]
