"""Counting predictions, and the labels that they have had so far, into the layer of delays."""

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

import numpy as np

from streameval.core.arrays import Array, distinct
from streameval.core.batches import Early, Pairs, Predictions, Revisions, matching
from streameval.core.config import MonitorConfig
from streameval.core.times import END
from streameval.stats.delays import BARRED, DELAYS, KINDS, LABELLED, MADE, REPLACED, bins_of
from streameval.stats.rows import Rows
from streameval.stats.summary import Summary
from streameval.timeline.series import MODELS, Values, series_of
from streameval.timeline.tiers import Grid


@runtime_checkable
class TwoSided(Protocol):
    """A task with two classes. Only its figures can be projected."""

    def cells_of(self, batch: Predictions | Pairs) -> Array:
        """Each row's side, plus twice its label if it has one."""
        ...


def summarise_delays(
    config: MonitorConfig,
    batch: Predictions | Pairs,
    cells: Array,
    models: Values,
    grid: Grid,
    unlabelled_where: Mapping[str, list[str]],
) -> Summary:
    cells = cells.astype(np.int64)
    if isinstance(batch, Predictions):
        made_at, signs = batch.time, batch.sign if isinstance(batch, Revisions) else np.ones(len(batch), np.int8)
        weights = batch.extras["weight"].fill_null(1).to_numpy() if "weight" in batch.extras else np.ones(len(batch))
        details = cells + (
            np.where(matching(batch.slices, unlabelled_where), BARRED, MADE) if unlabelled_where else MADE
        )
    else:
        made_at, signs, weights = batch.predicted_at, batch.sign, batch.weight
        delays = (
            batch.extras["delay"].fill_null(-1).to_numpy() if isinstance(batch, Early) else batch.labelled_at - made_at
        )
        # A label without a time is taken to have been there all along.
        shares = np.where(made_at + delays < END, delays, 0) / max(config.label_wait.micros, 1)
        details = np.where(delays < 0, REPLACED + cells % 2, bins_of(shares) * KINDS + LABELLED + cells)
        signs = np.where(delays < 0, -signs, signs)
    names, (model_of,) = series_of(models, {MODELS: models})
    spans, steps = grid.for_delays().spans_of(made_at)
    places, series = distinct(steps * len(names) + model_of)
    rows = Rows(series[None], signs, np.zeros((1, len(batch)), np.int8))
    table = rows.count(details, (np.ones(len(batch)), weights, weights**2) if config.has_weights else (1,))
    return Summary({DELAYS: table}, names, places % len(names), spans[places // len(names)])
