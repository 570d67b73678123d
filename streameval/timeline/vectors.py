"""A batch's vector features as sums: step by step for their means, and in groups for their spread."""

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, ranks_in_runs
from streameval.core.batches import Predictions
from streameval.core.columns import Column, items_of, lengths_of
from streameval.stats.summary import Summary
from streameval.stats.vectors import GROUPS, NUMBER, series_of, summarise_vectors
from streameval.timeline.series import Values
from streameval.timeline.tiers import Grid

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class VectorSums(NamedTuple):
    means: Summary
    spreads: Summary


def vector_sums(batch: Predictions, lengths: dict[str, list[int]], models: Values, grid: Grid) -> VectorSums:
    """Of the vectors that have one of their feature's `lengths`."""
    parts = [one for feature in batch.vectors for one in _of_feature(batch, feature, lengths[feature], models, grid)]
    return VectorSums(Summary.merge([one.means for one in parts]), Summary.merge([one.spreads for one in parts]))


def checksums(column: Column) -> Array:
    return np.array([zlib.crc32(value or b"") for value in column.cast("binary").to_pylist()], np.uint64)


def _of_feature(
    batch: Predictions, feature: str, lengths: list[int], models: Values, grid: Grid
) -> Iterator[VectorSums]:
    sizes = lengths_of(batch.vectors[feature])
    for length in lengths:
        if len(rows := np.flatnonzero(sizes == length * NUMBER.itemsize)):
            packed, times = batch.vectors[feature].take(rows), batch.time[rows]
            names = [series_of(model, feature, length) for model in models.names]
            vectors = items_of(packed, NUMBER).reshape(-1, length)
            own, groups = (vectors, names, models.places[rows]), _groups(vectors, batch.id.take(rows), times)
            yield VectorSums(
                summarise_vectors(*own, *grid.spans_of(times)),
                summarise_vectors(*own, *grid.for_spreads().spans_of(times), groups),
            )


def _groups(vectors: Array, ids: Column, times: Array) -> Array:
    """As if at random, but the same in any process and order. Only records that are wholly alike go by their turn."""
    contents = vectors.view(np.uint32).sum(axis=1, dtype=np.uint32).astype(np.uint64)
    mixed = (contents << np.uint64(32) | checksums(ids)) * _GOLDEN ^ times.astype(np.int64).view(np.uint64)
    order = np.argsort(mixed)
    mixed[order] += ranks_in_runs(mixed[order].view(np.int64)).astype(np.uint64)
    for _ in range(2):
        mixed = (mixed ^ mixed >> np.uint64(32)) * _GOLDEN
    groups: Array = (mixed >> np.uint64(32)).astype(np.int64) % GROUPS
    return groups
