"""From summaries to the judge's tallies, which the timeline keeps in a layer of their own."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from streameval.core.arrays import Array, distinct
from streameval.core.times import TICK, Micros
from streameval.stats import tally
from streameval.stats.duels import DUELS, terms_of
from streameval.stats.histogram import Buckets, Histograms
from streameval.stats.summary import (
    CALIBRATION,
    CLASS,
    FEATURE,
    PAIRS,
    PREDICTIONS,
    RIVAL,
    SQUARED,
    WEIGHTS,
    SeriesName,
    Summary,
    weights_of,
)
from streameval.stats.tables import DETAIL_BITS, HistogramsTable, Tables, Vectors, VectorsTable
from streameval.stats.tally import Tallies

OF_MODELS, OF_FEATURES = VectorsTable("tallies"), VectorsTable("feature_tallies")
"""Their rows differ in width. The first has the slices too."""
CROWDED_SCORES = HistogramsTable("crowded_scores", 2), HistogramsTable(f"crowded_scores{SQUARED}", 2)

_MAY_BE_CROWDED = 0.6 * tally.CROWDED

Tally = tuple[tuple[str, str, str], Micros, Micros, Array]
"""A series, the start and the stop of a span, and its row."""


class Tallying(Protocol):
    def tally(self, tallies: Tallies) -> None: ...


def tallied(summary: Summary, task: Tallying, has_weights: bool) -> Summary:
    """By tick, with rows for each model's classes and calibration. Its duels with all rivals go into its own row."""
    halves = [_filled(Tallies(summary, suffix), task) for suffix in ("", SQUARED)[: 1 + has_weights]]
    rows = np.hstack([half.rows for half in halves]) if has_weights else halves[0].rows
    if halves[0].has(WEIGHTS):
        places, bins, (counts,) = halves[0].cells(WEIGHTS)
        np.add.at(rows[:, tally.CUBES], places, counts * weights_of(bins) ** 3)
    tables = {OF_MODELS: _vectors(rows), **_crowded_scores(summary, halves[0].ranked)}
    tallies = replace(summary, tables=tables, words=())
    if any(name.slice_by == RIVAL for name in summary.names):
        tallies = tallies.renamed(lambda name: SeriesName(name.model) if name.slice_by == RIVAL else name)
    tallies = Summary.merge([tallies, *(_of_parts(summary, rows, halves, kind) for kind in (CLASS, CALIBRATION))])
    starts = tallies.spans[:, 0] // TICK * TICK
    return tallies.respanned(np.column_stack((starts, starts + TICK)))


def _vectors(rows: Array) -> Vectors:
    return Vectors(np.arange(len(rows)) << DETAIL_BITS, rows)


def _of_parts(summary: Summary, of_models: Array, halves: list[Tallies], slice_by: str) -> Summary:
    cells = [
        (one.places, one.codes, one.columns + at * tally.WIDTH, one.values.astype(float))
        for at, half in enumerate(halves)
        for one in half.of_parts
        if one.slice_by == slice_by and len(one.places)
    ]
    if not cells:
        return Summary()
    places, codes, columns, values = map(np.concatenate, zip(*cells, strict=True))
    words, width = summary.words if slice_by == CLASS else ("",), of_models.shape[1]
    keys, at = distinct(places * len(words) + codes)
    rows = np.bincount(at * width + columns, values, len(keys) * width).reshape(-1, width)
    owners, codes = np.divmod(keys, len(words))
    if width > tally.WIDTH:  # the largest weight is taken to be the model's
        squares = tally.WIDTH + tally.PAIRS
        of_owners = of_models[owners, squares]
        rows[:, tally.CUBES] = (
            rows[:, squares] * of_models[owners, tally.CUBES] / np.where(of_owners, of_owners, np.inf)
        )
    named, name_of = distinct(summary.name_of[owners] * len(words) + codes)
    names = (
        SeriesName(summary.names[one // len(words)].model, slice_by, words[one % len(words)]) for one in named.tolist()
    )
    return Summary({OF_MODELS: _vectors(rows)}, tuple(names), name_of, summary.spans[owners]).renamed(SeriesName._make)


def _crowded_scores(summary: Summary, ranked: HistogramsTable | None) -> Tables:
    """Fixed bins say little of scores that crowd into a few. Those are kept as histograms too, to be binned later."""
    tables: Tables = {}
    for own, suffix in zip(CROWDED_SCORES, ("", SQUARED), strict=True):
        if ranked and isinstance(table := summary.tables.get(HistogramsTable(ranked.name + suffix)), Histograms):
            pooled = Buckets(table.low, table.high, table.valued().counts)
            if tables or (not suffix and tally.crowding(pooled, table.probability) > _MAY_BE_CROWDED):
                tables[own] = Histograms.merge([replace(table, capacities=table.capacities.clip(max=2 * tally.BINS))])
    return tables


def tallies_summary(tallies: Sequence[Tally]) -> Summary:
    """Of rows in any order. Those of one series and span add up."""
    parts = []
    for handle in (OF_MODELS, OF_FEATURES):
        if own := [one for one in tallies if (one[0][1] == FEATURE) == (handle is OF_FEATURES)]:
            names, starts, stops, rows = zip(*own, strict=True)
            table = _vectors(np.array(rows))
            unsorted = Summary({handle: table}, names, np.arange(len(own)), np.column_stack((starts, stops)))
            parts.append(unsorted.renamed(SeriesName._make))
    return Summary.merge(parts)


def _filled(tallies: Tallies, task: Tallying) -> Tallies:
    task.tally(tallies)
    for handle, column in ((PAIRS, tally.PAIRS), (PREDICTIONS, tally.PREDICTIONS)):
        if tallies.has(handle):
            places, _, counts = tallies.cells(handle)
            tallies.add(places, column, counts[0])
    if tallies.has(DUELS):
        places, details, counts = tallies.cells(DUELS)
        terms, values = terms_of(details, counts)
        tallies.add(places, tally.DUELS.start + terms, values)
    return tallies
