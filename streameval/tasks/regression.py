"""A model that predicts a number or a vector."""

import math
import struct
from collections.abc import Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array, ranks_in_runs
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import (
    Column,
    as_floats,
    as_mask,
    kept_where,
    lengths_of,
    pack,
    unpack,
)
from streameval.core.config import Stream
from streameval.core.errors import Reason, Rejection
from streameval.core.metrics import Figures, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.values import Kind, absent, number, numbers
from streameval.judge import signals as watch
from streameval.judge.calibration import BIAS
from streameval.stats import tally
from streameval.stats.confusion import ratio
from streameval.stats.counts import Counts
from streameval.stats.duels import duel_tables
from streameval.stats.evidence import among
from streameval.stats.intervals import Z_PROOF, Bounds, Mean
from streameval.stats.losses import Losses, LossMetric
from streameval.stats.profile import Evidence, Profile
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesName, SeriesSummary, Summary
from streameval.stats.sums import (
    BAND_BITS,
    UNIT,
    exact_products,
    read_exact_sums,
    read_scaled_sums,
    sums_as_floats,
)
from streameval.stats.tables import CountsTable, HistogramsTable, Tables
from streameval.stats.tally import Tallies
from streameval.stats.weights import mean_of
from streameval.tasks.base import Task
from streameval.tasks.class_codes import Classes
from streameval.tasks.forecasts import FLOAT, Forecasts, field_of, marks_of, split, with_quantiles
from streameval.tasks.layouts import NumberOrVector
from streameval.tasks.measures.base import Measures
from streameval.tasks.measures.percentages import Percentages
from streameval.tasks.measures.quantiles import Quantiles, quantile_tables
from streameval.tasks.regression_config import LEVEL_UNIT, RegressionConfig
from streameval.tasks.regression_tables import (
    ABSOLUTE,
    ABSOLUTE_SQUARED,
    COSINE,
    ERROR,
    FIRST_DIMENSION,
    SQUARED,
    SQUARED_SQUARED,
    SUMS,
    VECTORS,
    Errors,
    float_sums,
    moments,
    sums_of,
)

_PAIRS_AND_UNSCORED = CountsTable(PAIRS.name, 2)
_PREDICTED_VALUES = HistogramsTable("predicted_values")

_SIDES, _SUMS_BY_SIDE = CountsTable("sides"), CountsTable("sums_by_side", 3)
"""The pairs, and the sizes of their errors, by whether the prediction is under, on or over its label."""
_MEDIAN = LEVEL_UNIT // 2
"""It stands in for a value that is missing."""
_LEAST_VARIATION = UNIT // 10**200  # below this, the squares themselves have lost digits
_WORST_R2 = 10**300  # below minus this, it would not fit in a float
_LARGEST = 1e50  # the fourth power of an error must still be a float
_UNSEEN_TAILS = 3  # a sample that has met none of the rare large labels also understates how heavy their tail is
_MAX_DIMENSIONS = 1 << 16
_DIMENSIONS_OF_SLICES = 1 << 13
"""R² needs sums for each dimension in every pane. A field's first values get them, up to this many sums."""

_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(("mean_absolute_error", "mean_squared_error", "root_mean_squared_error"), (0, math.inf)),
    "mean_error": (-math.inf, math.inf),
    "r2": (-math.inf, 1),
    "cosine_distance": (0, 2),
}

_SIZE, _LABEL, _LABEL_SQUARED, _RESIDUAL = _PER_DIMENSION = range(4)


class Regression(Task[RegressionConfig]):
    """A payload is the packed floats of a vector, or one float. A prediction's may go on; see `forecasts.py`."""

    config_type = RegressionConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"value": "number"}
    label_kind = "number"
    floors = ("r2", "mean_error", *Quantiles.floors)
    ceilings = (
        *("mean_absolute_error", "mean_squared_error", "root_mean_squared_error", "mean_error", "cosine_distance"),
        *(*Percentages.ceilings, *Quantiles.ceilings),
    )
    signals = (watch.ERROR, watch.SCALED_ERROR)
    overall_signals = (watch.ERROR,)
    duelled = ("mean_absolute_error",)
    calibration_signals = (BIAS,)
    kinds_of_mistake = ("over", "under")

    def __init__(self, config: RegressionConfig, classes: Classes) -> None:
        super().__init__(config, classes, measures=Measures(Percentages(), Quantiles(config)))
        shown = (m.MEAN_ABSOLUTE_ERROR, m.ROOT_MEAN_SQUARED_ERROR, m.MEAN_ERROR, m.R2)
        self.headline = [*(metric(None) for metric in shown), *self.measures.headline]
        self.limitable.ranges |= _RANGES
        self._levels = list(config.paths_by_level)
        self.further_numbers = {field_of(level): path for level, path in config.paths_by_level.items()}
        self.layouts = {"predictions": Forecasts("value", self._levels), "labels": NumberOrVector("label")}

    def read_prediction(self, *values: Any) -> bytes:
        value, *others = values
        given = (one for one in zip(self._levels, others, strict=True) if not (absent(one[1]) or one[1] != one[1]))
        quantiles = {level: _read(number(one, field_of(level)), field_of(level)) for level, one in given}
        if absent(value) and _MEDIAN not in quantiles:
            raise Rejection("is missing", "value", "missing_field")
        point = quantiles[_MEDIAN] if absent(value) else _read(value, "value")
        return point + b"".join(marks_of([level]).tobytes() + one for level, one in quantiles.items())

    def read_label(self, value: Any) -> bytes:
        return _read(value, "label")

    def read_columns(self, stream: Stream, *columns: Column) -> Column:
        values, *quantiles = map(as_floats, columns)
        if not quantiles:
            return kept_where(pack(values), np.abs(values) <= _LARGEST)
        if _MEDIAN in self._levels:
            values = np.where(as_mask(columns[0].is_null()), quantiles[self._levels.index(_MEDIAN)], values)
        is_usable = np.abs(values) <= _LARGEST
        for column, own in zip(columns[1:], quantiles, strict=True):
            is_usable &= (np.abs(own) <= _LARGEST) | as_mask(column.is_null())
        return kept_where(with_quantiles(pack(values), self._levels, np.column_stack(quantiles)), is_usable)

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        values, owners = unpack(split(predictions.payload)[0], FLOAT)
        sizes = np.bincount(owners)
        lengths = np.where(sizes == 1, np.bincount(owners, values), np.sqrt(np.bincount(owners, values**2)))
        ones = np.ones((1, len(rows)), np.int8)
        return {
            _PREDICTED_VALUES: rows.histograms(
                0, lengths, ones, (self.config.buckets, self.config.slice_buckets), probability=False
            )
        }

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        points, quantiles = split(pairs.prediction)
        (values, owners), (labels, label_owners) = unpack(points, FLOAT), unpack(pairs.label, FLOAT)
        fits = np.bincount(owners) == np.bincount(label_owners)
        tables: Tables = {_PAIRS_AND_UNSCORED: rows.count(0, (fits, ~fits))}
        if quantiles:
            excesses = np.where(fits, _scalars(pairs.label), np.nan)[quantiles.owners] - quantiles.values
            kept = ~np.isnan(excesses)
            tables |= quantile_tables(rows.take(quantiles.owners[kept]), quantiles.levels[kept], excesses[kept])
        values, labels = values[fits[owners]], labels[fits[label_owners]]
        rows, owners = rows.take(fits), (fits.cumsum() - 1)[owners[fits[owners]]]
        errors, sizes = values - labels, np.bincount(owners)
        read = Errors(errors, labels, owners, sizes)
        tables |= self.measures.tables(rows, read)
        absolute, squared = read.mean(np.abs(errors)), read.mean(errors**2)
        norms = np.sqrt(read.total(values**2)) * np.sqrt(read.total(labels**2))
        has_angle = (sizes > 1) & (norms > 0)
        cosines = np.divide(read.total(values * labels), norms, out=np.ones(len(rows)), where=has_angle)
        by_pair = (read.mean(errors), absolute, absolute**2, squared, squared**2, has_angle * 1.0, 1 - cosines)
        sums = [sums_of(rows, which, terms) for which, terms in enumerate(by_pair)]
        for series, ranks in zip(rows.series, rows.slice_ranks, strict=True):
            is_kept = ((sizes == 1) | (ranks * sizes <= _DIMENSIONS_OF_SLICES))[owners]
            items = Rows(series[None], rows.weights, ranks[None]).take(owners[is_kept])
            sums += _sums_by_dimension(items, ranks_in_runs(owners)[is_kept], labels[is_kept], errors[is_kept])
        sides = np.sign(by_pair[0]).astype(np.int64) + 1
        sums_by_side = sums_of(rows.whole, sides, absolute)
        return tables | {SUMS: Counts.merge(sums), _SIDES: rows.whole.count(sides), _SUMS_BY_SIDE: sums_by_side}

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        ours, theirs = (_errors(pairs.prediction, pairs.label)[1] for pairs in (duels, duels.of_rivals))
        return duel_tables(rows, ours, theirs)

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        selection = Selection(summary, series)
        pairs, (places, details, counts) = selection.dense(_PAIRS_AND_UNSCORED)[0, 0], selection.cells(SUMS)
        which, sums = details >> BAND_BITS, float_sums(selection, SUMS, range(FIRST_DIMENSION))
        squared = ratio(sums[SQUARED], pairs)
        yield Figures(m.MEAN_ABSOLUTE_ERROR, {}, ratio(sums[ABSOLUTE], pairs))
        yield Figures(m.MEAN_SQUARED_ERROR, {}, squared)
        yield Figures(m.ROOT_MEAN_SQUARED_ERROR, {}, np.sqrt(squared))
        yield Figures(m.MEAN_ERROR, {}, ratio(sums[ERROR], pairs))
        kept = which >= FIRST_DIMENSION
        starts, details, counts = places[kept].searchsorted(np.arange(len(series) + 1)), details[kept], counts[:, kept]
        by_series = (Counts(details[first:stop], counts[:, first:stop]) for first, stop in pairwise(starts.tolist()))
        yield Figures(m.R2, {}, np.array(list(map(_r2, by_series, pairs.tolist())), float))
        yield Figures(m.COSINE_DISTANCE, {}, ratio(sums[COSINE], sums[VECTORS]).clip(0))
        yield from self.measures.figures(summary, series)

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        yield m.WINDOW_UNSCORED_PAIRS(summary.counts(_PAIRS_AND_UNSCORED).dense(1)[1, 0].item())

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.pairs, summary.total(PREDICTIONS))
        profile.scores = summary.histograms(_PREDICTED_VALUES).buckets()
        if summary.total(PAIRS):
            profile.errors["mean_absolute_error"] = mean_of(summary, partial(moments, ABSOLUTE, ABSOLUTE_SQUARED))
            profile.errors["mean_squared_error"] = mean_of(summary, partial(moments, SQUARED, SQUARED_SQUARED))
            mse = profile.errors["mean_squared_error"]
            spread = mse.variance / (4 * mse.value) if mse.value else 0.0  # the delta method, which errs wide here
            profile.errors["root_mean_squared_error"] = Mean(math.sqrt(mse.value), spread, mse.size)
        profile.read_evidence = partial(self._evidence, summary)
        return profile

    def tally(self, tallies: Tallies) -> None:
        tallies.add_scores(_PREDICTED_VALUES)
        if tallies.has(SUMS):
            places, details, counts = tallies.cells(SUMS)
            which, values = details >> BAND_BITS, sums_as_floats(details, counts)
            is_label_square = (which >= FIRST_DIMENSION) & (
                (which - FIRST_DIMENSION) % len(_PER_DIMENSION) == _LABEL_SQUARED
            )
            tallies.add(places, tally.ERRORS, values * (which == ABSOLUTE))
            tallies.add(places, tally.ERROR_SQUARES, values * (which == ABSOLUTE_SQUARED))
            tallies.add(places, tally.LABEL_SQUARES, values * is_label_square)
            tallies.add_to_calibration(places, tally.ERRORS, values * (which == ERROR))
            tallies.add_to_calibration(places, tally.ERROR_SQUARES, values * (which == SQUARED))
            places, _, (pairs, _) = tallies.cells(PAIRS)
            tallies.add_to_calibration(places, tally.PAIRS, pairs)

    def losses(self, pairs: Pairs) -> list[Losses]:
        fits = lengths_of(split(pairs.prediction)[0]) == lengths_of(pairs.label)
        metric = LossMetric("mean_absolute_error", 0, 1, is_bounded=False)
        return [Losses(metric, _errors(pairs.prediction, pairs.label)[1], fits)]

    def mistakes(self, pairs: Pairs) -> Mistakes:
        signed, sizes = _errors(pairs.prediction, pairs.label)

        def describe(rows: Array) -> dict[str, Column | Array]:
            """Of a vector, only its mean error."""
            values, labels = _scalars(split(pairs.prediction.take(rows))[0]), _scalars(pairs.label.take(rows))
            return {"value": values, "label": labels, "error": signed[rows]}

        return Mistakes({"over": sizes * (signed >= 0), "under": sizes * (signed < 0)}, describe)

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        counts, sums = summary.counts(_SIDES).dense(3)[0].tolist(), read_exact_sums(summary.counts(_SUMS_BY_SIDE))
        sides = enumerate(zip(("under", "exact", "over"), counts, strict=True))
        return {
            "errors": {
                side: {"pairs": n, "mean": float(sums[at] / Fraction(n)) if n else None} for at, (side, n) in sides
            }
        }

    def _evidence(self, summary: SeriesSummary) -> Evidence:
        vectors = float(moments(VECTORS, COSINE, summary)[1])
        return {
            **self.measures.evidence(summary),
            "mean_error": partial(_bound_mean_error, summary),
            "r2": partial(_bound_r2, summary),
            "cosine_distance": among(summary, vectors, high=2),
        }


def _read(value: Any, field: str) -> bytes:
    if isinstance(value, list) and not 0 < len(value) <= _MAX_DIMENSIONS:
        reason: Reason = "too_large" if value else "bad_value"
        raise Rejection(f"should have from 1 to {_MAX_DIMENSIONS} numbers", field, reason)
    vector = numbers(value if isinstance(value, list) else [value], field)
    if max(map(abs, vector)) > _LARGEST:
        raise Rejection(f"is beyond ±{_LARGEST:g}", field)
    return struct.pack(f"<{len(vector)}d", *vector)


def _scalars(payloads: Column) -> Array:
    values, owners = unpack(payloads, FLOAT)
    return np.where(np.bincount(owners) == 1, np.bincount(owners, values), np.nan)


def _errors(predictions: Column, labels: Column) -> tuple[Array, Array]:
    """The mean error of each pair, and the mean of its size. Both are 0 where its vectors differ in length."""
    (values, owners), (truths, label_owners) = unpack(split(predictions)[0], FLOAT), unpack(labels, FLOAT)
    sizes = np.bincount(owners)
    fits = sizes == np.bincount(label_owners)
    errors = values[fits[owners]] - truths[fits[label_owners]]
    signed, absolute = (np.bincount(owners[fits[owners]], one, len(sizes)) / sizes for one in (errors, np.abs(errors)))
    return signed, absolute


def _sums_by_dimension(items: Rows, dimensions: Array, labels: Array, errors: Array) -> list[Counts]:
    first = FIRST_DIMENSION + dimensions * len(_PER_DIMENSION)
    squares = [(_LABEL_SQUARED, part) for part in exact_products(labels, labels)]
    all_terms = [(_SIZE, np.ones(len(labels))), (_LABEL, labels), *squares, (_RESIDUAL, errors**2)]
    return [sums_of(items, first + which, terms) for which, terms in all_terms]


def _bound_mean_error(summary: SeriesSummary, value: float) -> Bounds:
    """Student's bound, widened by the most that skew can move it to first order (Cornish and Fisher)."""
    error = mean_of(summary, partial(moments, ERROR, SQUARED))
    square = mean_of(summary, partial(moments, SQUARED, SQUARED_SQUARED))
    large = math.sqrt(square.variance / square.value + square.value) if square.value else 0
    reach = error.proven()[1] - error.value + (2 * Z_PROOF**2 + 1) / 6 * large / error.size
    return Bounds(value, value - reach, value + reach)


def _bound_r2(summary: SeriesSummary, value: float) -> Bounds:
    """The share left unexplained is the ratio of two mean squares, and the doubt about each is taken on a log scale.

    The labels' tails are not counted, so they are taken to be as heavy as the errors' or the predictions'.
    """
    square = mean_of(summary, partial(moments, SQUARED, SQUARED_SQUARED))
    of_errors = square.variance / square.value / square.value if square.value else 0
    low, high, (counts,) = summary.summary.named(SeriesName(summary.name.model)).histograms(_PREDICTED_VALUES).buckets()
    of_labels, middles = max(of_errors, 2), low / 2 + high / 2
    if len(middles) > 1 and counts.min() > 0:
        squares = ((middles - np.average(middles, weights=counts)) / np.ptp(middles)) ** 2
        of_labels = max(of_labels, np.average(squares**2, weights=counts) / np.average(squares, weights=counts) ** 2)
    reach = Mean(0, of_errors + _UNSEEN_TAILS * of_labels, square.size).proven()[1]
    if math.isinf(reach):
        return Bounds(value, -math.inf, 1)
    factor = math.exp(min(reach, 100))
    return Bounds(value, 1 - (1 - value) * factor, 1 - (1 - value) / factor)


def _r2(table: Counts, pairs: float) -> float | None:
    """The mean over dimensions, as in scikit-learn. A dimension whose labels never vary has none."""
    sums, scores = read_scaled_sums(table), []
    if not pairs or not math.isclose(sums[FIRST_DIMENSION + _SIZE] / UNIT, pairs, rel_tol=1e-13):
        return None  # some of the pairs have no sums for their dimensions
    least = _LEAST_VARIATION if pairs >= 1 else _LEAST_VARIATION * Fraction(pairs)
    for first in range(FIRST_DIMENSION, max(sums) + 1, len(_PER_DIMENSION)):
        size = sums[first + _SIZE]
        # Both are multiplied by the size, which keeps them whole numbers.
        variation = sums[first + _LABEL_SQUARED] * size - sums[first + _LABEL] ** 2
        residual = sums[first + _RESIDUAL] * size
        if variation > least * size:
            scores.append((variation - residual) / variation if residual < variation * _WORST_R2 else -1e300)
    return sum(scores) / len(scores) if scores else None
