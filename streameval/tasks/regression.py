"""A model that predicts a number or a vector."""

import math
from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array, ranks_in_runs, unpack
from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection
from streameval.core.metrics import Sample
from streameval.core.values import Kind, absent, number, number_array
from streameval.stats.counts import Counts
from streameval.stats.intervals import Mean
from streameval.stats.profile import Profile
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS, PREDICTIONS, CountsTable, HistogramsTable, SeriesSummary, Tables
from streameval.stats.sums import BAND_BITS, exact_squares, exact_sums, read_exact_sums
from streameval.tasks.base import Task

_PAIRS_AND_UNSCORED = CountsTable(PAIRS.name, 2)
_PREDICTED_VALUES = HistogramsTable("predicted_values")
_SUMS = CountsTable("sums", 3)

_VALUE = np.dtype("<f8")
_LARGEST = 1e50  # the fourth power of an error must still be a float
_MAX_DIMENSIONS = 1 << 16

# Sums over pairs, and then for each dimension the sums that R² needs.
(_ERROR, _ABSOLUTE, _ABSOLUTE_SQUARED, _SQUARED, _SQUARED_SQUARED, _VECTORS, _COSINE, _FIRST_DIMENSION) = range(8)
_SIZE, _LABEL, _LABEL_SQUARED, _RESIDUAL = _PER_DIMENSION = range(4)


class Regression(Task[MonitorConfig]):
    """A payload is a float, or the packed floats of a vector."""

    config_type = MonitorConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {"value": "number"}
    label_kind = "number"
    ceilings = ("mean_absolute_error", "mean_squared_error", "root_mean_squared_error")

    def read_prediction(self, *values: Any) -> float | bytes:
        if absent(values[0]):
            raise Rejection("is missing", "value", "missing_field")
        return _read(values[0], "value")

    def read_label(self, value: Any) -> float | bytes:
        return _read(value, "label")

    def summarise_predictions(self, rows: Rows) -> Tables:
        values, owners = _unpacked(rows.predictions)
        sizes = np.bincount(owners)
        lengths = np.where(sizes == 1, np.bincount(owners, values), np.sqrt(np.bincount(owners, values**2)))
        ones = np.ones((1, len(rows)), np.int8)
        return {_PREDICTED_VALUES: rows.histograms(0, lengths, ones, (self.config.buckets, 0), probability=False)}

    def summarise_pairs(self, rows: Rows) -> Tables:
        (values, owners), (labels, label_owners) = _unpacked(rows.predictions), _unpacked(rows.labels)
        fits = np.bincount(owners) == np.bincount(label_owners)
        tables: Tables = {_PAIRS_AND_UNSCORED: rows.count(0, (fits, ~fits))}
        values, labels = values[fits[owners]], labels[fits[label_owners]]
        rows, owners = rows.take(fits), (fits.cumsum() - 1)[owners[fits[owners]]]
        errors, sizes = values - labels, np.bincount(owners)

        def total(terms: Array) -> Array:
            return np.bincount(owners, terms, len(rows))

        absolute, squared = total(np.abs(errors)) / sizes, total(errors**2) / sizes
        norms = np.sqrt(total(values**2)) * np.sqrt(total(labels**2))
        has_angle = (sizes > 1) & (norms > 0)
        cosines = np.divide(total(values * labels), norms, out=np.ones(len(rows)), where=has_angle)
        by_pair = (total(errors) / sizes, absolute, absolute**2, squared, squared**2, has_angle * 1.0, 1 - cosines)
        sums = [_sums(rows, which, terms) for which, terms in enumerate(by_pair)]
        items, first = rows.items(owners), _FIRST_DIMENSION + ranks_in_runs(owners) * len(_PER_DIMENSION)
        sums += [_sums(items, first + _LABEL_SQUARED, part) for part in exact_squares(labels)]
        for which, terms in ((_SIZE, np.ones(len(labels))), (_LABEL, labels), (_RESIDUAL, errors**2)):
            sums.append(_sums(items, first + which, terms))
        return tables | {_SUMS: Counts.merge(sums)}

    def report(self, summary: SeriesSummary) -> Iterator[Sample]:
        pairs, unscored = summary.counts(_PAIRS_AND_UNSCORED).dense(1)[:, 0].tolist()
        yield m.WINDOW_UNSCORED_PAIRS(unscored)
        if pairs:
            sums = read_exact_sums(summary.counts(_SUMS))
            yield m.MEAN_ABSOLUTE_ERROR(float(sums[_ABSOLUTE] / pairs))
            yield m.MEAN_SQUARED_ERROR(float(sums[_SQUARED] / pairs))
            yield m.ROOT_MEAN_SQUARED_ERROR(math.sqrt(sums[_SQUARED] / pairs))
            yield m.MEAN_ERROR(float(sums[_ERROR] / pairs))
            yield m.R2(_r2(sums))
            yield m.COSINE_DISTANCE(max(float(sums[_COSINE] / sums[_VECTORS]), 0.0) if sums[_VECTORS] else None)

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.total(PAIRS), summary.total(PREDICTIONS))
        profile.scores = summary.histograms(_PREDICTED_VALUES).buckets()
        if pairs := profile.pairs:
            sums = read_exact_sums(summary.counts(_SUMS))
            for name, first, second in (
                ("mean_absolute_error", sums[_ABSOLUTE] / pairs, sums[_ABSOLUTE_SQUARED] / pairs),
                ("mean_squared_error", sums[_SQUARED] / pairs, sums[_SQUARED_SQUARED] / pairs),
            ):
                profile.errors[name] = Mean(float(first), max(float(second - first**2), 0.0), pairs)
            mse = profile.errors["mean_squared_error"]
            spread = mse.variance / (4 * mse.value) if mse.value else 0.0  # the delta method, which errs wide here
            profile.errors["root_mean_squared_error"] = Mean(math.sqrt(mse.value), spread, pairs)
        return profile

    def headline(self) -> list[Sample]:
        return [metric(None) for metric in (m.MEAN_ABSOLUTE_ERROR, m.ROOT_MEAN_SQUARED_ERROR, m.MEAN_ERROR, m.R2)]


def _read(value: Any, field: str) -> float | bytes:
    if not isinstance(value, list):
        scalar = number(value, field)
        largest, payload = abs(scalar), None
    elif 0 < len(value) <= _MAX_DIMENSIONS:
        vector = number_array(value, field)
        scalar, largest, payload = float(vector[0]), np.abs(vector).max(), vector.astype(_VALUE).tobytes()
    else:
        raise Rejection(
            f"should have from 1 to {_MAX_DIMENSIONS} numbers", field, "too_large" if value else "bad_value"
        )
    if largest > _LARGEST:
        raise Rejection(f"is beyond ±{_LARGEST:g}", field)
    return payload if payload and len(value) > 1 else scalar


def _unpacked(payloads: Array) -> tuple[Array, Array]:
    if bytes not in set(map(type, payloads)):
        return payloads.astype(float), np.arange(len(payloads))
    return unpack([p if isinstance(p, bytes) else np.array(p, _VALUE).tobytes() for p in payloads], _VALUE)


def _sums(rows: Rows, which: Array | int, terms: Array) -> Counts:
    return exact_sums(rows.keys(which << BAND_BITS), rows.tiled(terms), rows.tiled(rows.weights))


def _r2(sums: defaultdict[int, Fraction]) -> float | None:
    """The mean over dimensions, as in scikit-learn. A dimension whose labels never vary has none."""
    scores = []
    first = _FIRST_DIMENSION
    while size := sums[first + _SIZE]:
        variation = sums[first + _LABEL_SQUARED] - sums[first + _LABEL] ** 2 / size
        if variation > 1e-200:  # below this, the squares themselves have lost digits
            scores.append(float(max(1 - sums[first + _RESIDUAL] / variation, Fraction(-(10**300)))))
        first += len(_PER_DIMENSION)
    return sum(scores) / len(scores) if scores else None
