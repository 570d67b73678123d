"""From any exported figure to the bounds that a floor or a ceiling needs.

A mean of n independent values on a bounded scale is at least as certain as n coin flips (Hoeffding). So all that a
figure needs is the number of outcomes that it rests on. One that names none gets that of the model's least certain.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Protocol

import numpy as np

from streameval.core.alerts_config import Limit
from streameval.core.arrays import Array
from streameval.core.limitable import Limitable
from streameval.core.metrics import DECLARED, Figures, Sample, samples_at
from streameval.stats.intervals import Figure, Share
from streameval.stats.profile import Profile
from streameval.stats.summary import SeriesSummary, Summary


class Limited(Protocol):
    """`tasks/base.py` describes each member."""

    compared_slices: Sequence[str]
    limitable: Limitable

    def figures(self, summary: Summary, series: Array) -> Iterable[Figures]: ...

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]: ...

    def profile(self, summary: SeriesSummary) -> Profile: ...


def variant_key(metric: str, variant: str | None) -> str:
    return f"{metric} {variant}"


def worth(summary: SeriesSummary, weight: float) -> float:
    """As many trials as it would take of the heaviest pairs. Several outcomes of one pair count as one at most."""
    return max(min(float(weight) / (summary.largest_weight or 1), summary.pairs), 1e-9)


def among(summary: SeriesSummary, weight: float, low: float = 0, high: float = 1) -> Callable[[float], Share]:
    """For a figure from `low` to `high` that rests on outcomes of this total weight."""
    return lambda value: Share(value, worth(summary, weight), 0, min(low, value), max(high, value))


def exported_values(task: Limited, summary: Summary, limits: Collection[Limit]) -> dict[Limit, Array]:
    """The figure that each limit is about, for each row. It is NaN where that row exports none."""
    values = {limit: np.full(len(summary), np.nan) for limit in limits}
    of_wholes = [limit for limit in limits if not DECLARED[limit.metric].is_in_figures]
    if len(summary) and len(of_wholes) < len(limits):
        for metric, labels, own in task.figures(summary, np.arange(len(summary))):
            key = metric.name, labels.get(metric.variant_label or "")
            values |= {limit: own for limit in limits if limit[:2] == key and task.limitable.is_main(labels)}
    for row, name in enumerate(summary.name_of.tolist() if of_wholes else ()):
        if not summary.names[name].slice_by:
            for limit, value in _picked(task.limitable, task.report(summary.series(row), None), of_wholes).items():
                values[limit][row] = value
    return values


def limited_figures(
    task: Limited, summary: SeriesSummary, profile: Profile, limits: Iterable[Limit]
) -> dict[Limit, Figure]:
    """The figure that each limit is about, where the series has it."""

    def known_beside(limit: Limit) -> dict[str, Figure]:
        if limit.class_name is None:
            return {**profile.shares, **profile.errors}
        return {**profile.by_class.get(task.limitable.class_named(limit.class_name), {})}

    limits = [limit for limit in limits if summary.is_whole or DECLARED[limit.metric].for_slices]
    found = {limit: figure for limit in limits if (figure := known_beside(limit).get(limit.metric))}
    if summary.pairs and (rest := [limit for limit in limits if limit not in found]):
        evidence = profile.read_evidence()
        for limit, value in _picked(task.limitable, _samples(task, summary, rest), rest).items():
            trials = [one.trials for one in known_beside(limit).values() if isinstance(one, Share)]
            by_default = Share(value, min(trials)) if trials else None
            bound = evidence.get(variant_key(limit.metric, limit.class_name), evidence.get(limit.metric))
            if figure := bound(value) if bound else by_default:
                found[limit] = figure
    return found


def _samples(task: Limited, summary: SeriesSummary, limits: list[Limit]) -> Iterator[Sample]:
    in_figures = [DECLARED[limit.metric].is_in_figures for limit in limits]
    if any(in_figures):
        yield from samples_at(task.figures(summary.summary, np.array([summary.series])), 0)
    if not all(in_figures):
        yield from task.report(summary, None)


def _picked(limitable: Limitable, samples: Iterable[Sample], limits: list[Limit]) -> dict[Limit, float]:
    metrics = {limit.metric for limit in limits}
    values = {
        (metric.name, labels.get(metric.variant_label or "")): float(value)
        for metric, labels, value, _ in samples
        if metric.name in metrics and value is not None and np.isfinite(value) and limitable.is_main(labels)
    }
    keys = {limit: (limit.metric, limit.class_name and limitable.class_named(limit.class_name)) for limit in limits}
    return {limit: values[key] for limit, key in keys.items() if key in values}
