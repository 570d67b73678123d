"""How differently a binary model treats the groups of a slice field. It reads the slices' own confusion tables."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.metrics import Figures
from streameval.stats.confusion import Confusion, ratio
from streameval.stats.evidence import variant_key
from streameval.stats.intervals import Z_PROOF, Bounds
from streameval.stats.profile import Evidence
from streameval.stats.selection import Selection
from streameval.stats.summary import MISSING, OTHER, PAIRS, WEIGHTS, SeriesSummary, Summary
from streameval.stats.weights import Outcomes, share_of
from streameval.tasks.binary_config import BinaryConfig
from streameval.tasks.binary_tables import Scored, confusion_of
from streameval.tasks.measures.base import Measure

LEAST_PAIRS = 100

_RATES: dict[str, Callable[[Confusion], Outcomes]] = {
    "flagged": lambda one: (one.tn + one.fn, one.fp + one.tp),
    "recall": lambda one: (one.fn, one.tp),
    "false_positive_rate": lambda one: (one.tn, one.fp),
}
_GAPS = (m.DEMOGRAPHIC_PARITY_DIFFERENCE, m.DEMOGRAPHIC_PARITY_RATIO, m.EQUALIZED_ODDS_DIFFERENCE)


class Fairness(Measure[Scored]):
    floors = ("demographic_parity_ratio",)
    ceilings = ("demographic_parity_difference", "equalized_odds_difference")

    def __init__(self, config: BinaryConfig) -> None:
        self.compared_slices = fields = list(dict.fromkeys(config.fairness))
        self.lacks = None if fields else "fairness"
        self.variants = {metric.name: fields for metric in _GAPS}
        self.headline = [m.DEMOGRAPHIC_PARITY_DIFFERENCE(None, slice_by=field) for field in fields]

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        for field in self.compared_slices:
            gaps, groups = np.full((len(_GAPS), len(series)), np.nan), _groups(summary, field)
            for place in np.flatnonzero(np.isin(series, list(groups))).tolist():
                flagged, *odds = (_extremes(own) for own in _rates(summary, groups[series[place]]).values())
                parity, of_positives, of_negatives = (high - low for low, high in (flagged, *odds))
                gaps[:, place] = parity, flagged[0] / (flagged[1] or np.nan), np.fmax(of_positives, of_negatives)
            yield from (Figures(metric, {"slice_by": field}, own) for metric, own in zip(_GAPS, gaps, strict=True))

    def evidence(self, summary: SeriesSummary) -> Evidence:
        bounds: tuple[Callable[..., Bounds], ...]
        bounds = (partial(_of_difference, ["flagged"]), _of_ratio, partial(_of_difference, [*_RATES][1:]))
        return {
            variant_key(metric.name, field): partial(bound, summary, field)
            for metric, bound in zip(_GAPS, bounds, strict=True)
            for field in self.compared_slices
        }

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        described = []
        for field in self.compared_slices:
            rows = _groups(summary.summary, field).get(summary.series, [])
            rates = _rates(summary.summary, rows)
            for at, group in enumerate(map(summary.summary.series, rows)):
                own = {name: None if np.isnan(values[at]) else values.item(at) for name, values in rates.items()}
                described.append({"slice_by": field, "slice": group.name.slice, "pairs": group.pairs} | own)
        return {"fairness": described}


def _groups(summary: Summary, field: str) -> dict[int, list[int]]:
    """By the row of a whole model, the rows of its groups in the same span that are large enough."""

    def rows_where(is_wanted: list[bool]) -> Array:
        return np.flatnonzero(np.array(is_wanted, bool)[summary.name_of])

    def place_of(row: int) -> tuple[str, float, float]:
        return summary.names[summary.name_of[row]].model, *summary.spans[row].tolist()

    rows = rows_where([name.slice_by == field and name.slice not in (MISSING, OTHER) for name in summary.names])
    places, _, counts = Selection(summary, rows).cells(WEIGHTS if WEIGHTS in summary.tables else PAIRS)
    by_place = defaultdict(list)
    for row in rows[np.bincount(places, counts[0], len(rows)) >= LEAST_PAIRS].tolist():
        by_place[place_of(row)].append(row)
    wholes = rows_where([not name.slice_by for name in summary.names]).tolist()
    return {row: by_place[place_of(row)] for row in wholes if place_of(row) in by_place}


def _rates(summary: Summary, rows: list[int]) -> dict[str, Array]:
    confusion = Confusion(*Selection(summary, np.array(rows, np.int64)).dense(PAIRS, 4)[0])
    return {name: ratio(outcomes(confusion)[1], sum(outcomes(confusion))) for name, outcomes in _RATES.items()}


def _extremes(rates: Array) -> tuple[float, float]:
    known = rates[~np.isnan(rates)]
    return (known.min(), known.max()) if len(known) > 1 else (np.nan, np.nan)


def _bounded_rates(summary: SeriesSummary, field: str, rate: str, families: int = 1) -> Array:
    """Three rows: each group's rate and its bounds. Those widen with the number of gaps that chance could pick from."""
    groups = map(summary.summary.series, _groups(summary.summary, field)[summary.series])
    shares = [share for one in groups if (share := share_of(one, lambda own: _RATES[rate](confusion_of(own))))]
    if len(shares) < 2:
        return np.zeros((3, 0))
    discount = Z_PROOF**2 / (Z_PROOF**2 + 2 * math.log(families * len(shares) * (len(shares) - 1)))
    return np.array([(one.value, *one._replace(trials=one.trials * discount).proven()) for one in shares]).T


def _of_difference(rates: list[str], summary: SeriesSummary, field: str, value: float) -> Bounds:
    """The largest of Newcombe's bounds for the gap from one group to another."""
    lowest = highest = 0.0
    for shares, lower, upper in (_bounded_rates(summary, field, rate, len(rates)) for rate in rates):
        for share, down, up in zip(shares, shares - lower, upper - shares, strict=True):
            lowest = max(lowest, (share - shares - np.hypot(down, upper - shares)).max())
            highest = max(highest, (share - shares + np.hypot(up, shares - lower)).max())
    return Bounds(value, lowest, min(highest, 1))


def _of_ratio(summary: SeriesSummary, field: str, value: float) -> Bounds:
    """The same method for a ratio: the largest r at which one group's rate less r times another's may still be 0."""
    shares, lower, upper = _bounded_rates(summary, field, "flagged")
    highest, is_proven_over_0 = 1.0, lower > 0
    others, spreads = shares[is_proven_over_0], (lower * (2 * shares - lower))[is_proven_over_0]
    for share, high in zip(shares, upper, strict=True):
        roots = np.sqrt(((share * others) ** 2 - high * (2 * share - high) * spreads).clip(0))
        highest = ((share * others + roots) / spreads).min(initial=highest)
    return Bounds(value, lower.min() / upper.max(), highest)
