"""Fixed score buckets, in SQL and back.

A bucket is `order_keys(score)` with `bits` of the mantissa kept, so buckets nest in those of the score histogram, and
the error bounds hold for any scores between their edges. A probability of 0 has the bucket -1 to itself.
"""

import sys

import numpy as np

from streameval.core.arrays import Array
from streameval.flink.sql import Columns, Sql, case, double
from streameval.stats.histogram import order_keys

_MANTISSA_BITS = 52
_FINITE_EXPONENTS = 2047
_KEY_OF_ONE = int(order_keys(np.ones(1), probability=True)[0])


def bucket_steps(name: str, score: Sql, bits: int, probability: bool) -> list[Columns]:
    """Steps that end in the column `name`. SQL cannot see a float's bits, but each operation here is exact."""
    size = f"LEAST({score}, 1 - {score})" if probability else f"ABS({score})"
    normal = f"GREATEST({size}, {double(sys.float_info.min)})"
    nearest = f"FLOOR(LOG2({normal}) + 0.5E0)"
    power = f"{name}_power"
    exponent = f"{nearest} - " + case([(f"POWER(2E0, {nearest}) > {normal}", "1")], "0")

    def rounded(direction: str) -> Sql:
        return f"({power} + 1022) * {1 << bits} + {direction}({size} / POWER(2E0, {power}) * {1 << bits})"

    if probability:
        mirrored = f"{_KEY_OF_ONE >> _MANTISSA_BITS - bits} - ({rounded('CEIL')})"
        branches = [(f"{score} = 0E0", "-1E0"), (f"{score} > 0.5E0", mirrored)]
    else:
        branches = [(f"{score} < 0E0", f"-1 - ({rounded('FLOOR')})")]
    return [{power: exponent}, {name: f"CAST({case(branches, rounded('FLOOR'))} AS INT)"}]


def coarser(bucket: Sql, dropped_bits: int) -> Sql:
    return f"CAST(FLOOR({bucket} / {1 << dropped_bits}E0) AS INT)"


def is_bucket(bucket: int, bits: int) -> bool:
    """Whether any finite number falls in it."""
    return -(_FINITE_EXPONENTS << bits) <= bucket < _FINITE_EXPONENTS << bits


def edges(buckets: Array, bits: Array, probability: bool) -> tuple[Array, Array]:
    """The lowest and the highest score that each bucket can hold."""
    shifts = _MANTISSA_BITS - bits
    first = buckets << shifts
    last = first | ((1 << shifts) - 1)
    if probability:
        return _probability_of(np.where(buckets == 0, 1, first)), _probability_of(last)
    return _raw_score_of(first), _raw_score_of(last)


def _probability_of(keys: Array) -> Array:
    keys = np.clip(keys, 0, _KEY_OF_ONE)
    sizes = np.minimum(keys, _KEY_OF_ONE - keys).view(np.float64)
    scores: Array = np.where(keys > _KEY_OF_ONE // 2, 1 - sizes, sizes)
    return scores


def _raw_score_of(keys: Array) -> Array:
    bits = keys ^ ((keys >> 63) & np.iinfo(np.int64).max)
    # The key below that of 0.0 belongs to -0.0, which counts as 0.0.
    scores: Array = np.where(keys == -1, -5e-324, bits.view(np.float64))
    return scores
