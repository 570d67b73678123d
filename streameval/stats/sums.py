"""Sums of floats kept as integers, so that a retraction leaves no residue and the order of adding does not matter."""

from collections import defaultdict
from dataclasses import replace
from fractions import Fraction

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.counts import Counts
from streameval.stats.rows import Rows

_LIMB = 26  # bits, which leaves room in an int64 for 2**37 terms
_WHOLE, _FRACTION = 2.0**20, 2.0**_LIMB
_BAND = 24  # binary exponents that share one key; a 53-bit mantissa shifted within a band fills three limbs
_LOWEST_EXPONENT = -1074
_LARGEST_WEIGHTED = 1e180  # a squared weight may be 1e120
BAND_BITS = 7
UNIT = 1 << (53 - _LOWEST_EXPONENT)


def to_fixed(values: Array) -> tuple[Array, Array]:
    """Small numbers, such as losses and probabilities, as two integers that keep them to within 1e-14."""
    scaled = values * _WHOLE
    whole = np.floor(scaled)
    return whole.astype(np.int64), np.rint((scaled - whole) * _FRACTION).astype(np.int64)


def from_fixed(whole: Array, fraction: Array) -> Array:
    values: Array = (whole + fraction / _FRACTION) / _WHOLE
    return values


def exact_sums(keys: Array, values: Array, weights: Array) -> Counts:
    """Weighted sums of numbers of any size, without rounding. The low `BAND_BITS` of each key must be free."""
    if weights.dtype.kind == "f":
        keys, values, weights = np.tile(keys, 2), _weighted(values, weights), np.ones(2 * len(values), np.int8)
    bands, limbs = _in_limbs(values)
    return Counts.of(keys | bands, [limb * weights for limb in limbs])


def exact_sums_of_rows(rows: Rows, which: Array | int, values: Array) -> Counts:
    """The same, for each series of the rows. It is quicker, since each value is cut up once and no keys are sorted."""
    if rows.weights.dtype.kind == "f":
        twice = np.tile(np.arange(len(rows)), 2)
        values, rows = _weighted(values, rows.weights), replace(rows.take(twice), weights=np.ones(len(twice), np.int8))
        which = which[twice] if isinstance(which, np.ndarray) else which
    bands, limbs = _in_limbs(values)
    least = int(np.min(which))
    table = rows.count((which - least) << BAND_BITS | bands, limbs)
    return table.with_keys(table.keys + (least << BAND_BITS))


def _weighted(values: Array, weights: Array) -> Array:
    return np.concatenate(exact_products(values.clip(-_LARGEST_WEIGHTED, _LARGEST_WEIGHTED), weights))


def _in_limbs(values: Array) -> tuple[Array, list[Array]]:
    mantissas, exponents = np.frexp(values)
    bands = (exponents - _LOWEST_EXPONENT) // _BAND  # numpy's divmod is several times slower
    rest = np.ldexp(mantissas, 53 + exponents - _LOWEST_EXPONENT - bands * _BAND)
    limbs = []
    for place in (2, 1, 0):
        limb = np.trunc(rest / _FRACTION**place)
        rest = rest - limb * _FRACTION**place
        limbs.append(limb.astype(np.int64))
    return bands, limbs


def read_scaled_sums(table: Counts) -> defaultdict[int, int]:
    """The sum under each key, less its `BAND_BITS`, multiplied by `UNIT`."""
    scaled: defaultdict[int, int] = defaultdict(int)
    for key, (high, middle, low) in zip(table.keys.tolist(), table.counts.T.tolist(), strict=True):
        name, band = divmod(key, 1 << BAND_BITS)
        scaled[name] += ((high << 2 * _LIMB) + (middle << _LIMB) + low) << (band * _BAND)
    return scaled


def sums_as_floats(keys: Array, counts: Array) -> Array:
    """What each cell of a table of exact sums adds to its sum, rounded."""
    whole = counts[0] * _FRACTION**2 + counts[1] * _FRACTION + counts[2]
    values: Array = np.ldexp(whole, (keys & (1 << BAND_BITS) - 1) * _BAND + _LOWEST_EXPONENT - 53)
    return values


def read_exact_sums(table: Counts) -> defaultdict[int, Fraction]:
    return defaultdict(Fraction, {name: Fraction(total, UNIT) for name, total in read_scaled_sums(table).items()})


def exact_products(ones: Array, others: Array) -> tuple[Array, Array]:
    """Each product as a float and the part that rounding took from it (Dekker's product)."""

    def halves(values: Array) -> tuple[Array, Array]:
        spread = values * (2.0**27 + 1)
        high = spread - (spread - values)
        return high, values - high

    (high, low), (other_high, other_low), products = halves(ones), halves(others), ones * others
    return products, ((high * other_high - products) + high * other_low + low * other_high) + low * other_low
