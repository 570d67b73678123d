"""Two models side by side."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from streameval.stats.duels import duel_sums
from streameval.stats.intervals import Z_95, Mean, Share
from streameval.stats.joint import paired_spreads
from streameval.stats.paired import correlation
from streameval.stats.profile import COMPARED_RECALLS, Profile
from streameval.stats.summary import PAIRS, RIVAL, SeriesName, Summary

_COMPARED = ("mean_average_precision", "average_precision", "roc_auc", "break_even", "f1")
_SAME = 1e-9
_ABOUT_AS_BUSY = 0.99  # so that a few rejected records do not swap the two from one refresh to the next


class Shared(NamedTuple):
    """What the ids that two models both scored say about their difference."""

    ids: int
    overlap: float
    """Their share of the pairs, or with weights of the squared weights."""
    correlations: dict[str, float]
    spreads: dict[str, float]
    """The standard error of each difference, where the task can tell it."""


def shared_by(counts: Summary, metrics: tuple[str, ...], model: str, champion: str) -> Shared:
    """Their duels were counted under whichever of the two was not the rival."""
    both = (counts.named(SeriesName(one, RIVAL, other)) for one, other in ((model, champion), (champion, model)))
    ids, duels = max(((duel_sums(one, len(metrics))[:, 0].max(), one) for one in both), key=lambda one: one[0])
    wholes, sums = [counts.named(SeriesName(one)) for one in (model, champion)], duel_sums(duels.squared, len(metrics))
    weight, squares = sum(one.total(PAIRS) for one in wholes), sum(one.squared.total(PAIRS) for one in wholes)
    if weight <= 0 or sums[:, 0].max() <= 0:
        return Shared(max(int(ids), 0), 0, {}, {})
    overlap = min(2 * float(sums[:, 0].max()) / squares, 1)
    pairs = sums[:, 0] / overlap  # a metric may leave some of the pairs out
    correlations = dict(zip(metrics, correlation(sums, pairs, pairs, squares / weight).tolist(), strict=True))
    return Shared(int(ids), overlap, correlations, paired_spreads(duels))


def compare_with_champion(
    profiles: dict[str, Profile], named: str | None, shared: Callable[[str, str], Shared]
) -> list[dict[str, Any]]:
    """Every other model against the champion: the one named so, or else the one with the most pairs."""
    scored = {model: profile for model, profile in profiles.items() if profile.pairs}
    most = max((profile.pairs for profile in scored.values()), default=0)
    busiest = [model for model, profile in scored.items() if profile.pairs >= _ABOUT_AS_BUSY * most]
    champion = next((model for model in (named, "champion") if model in scored), None) or min(busiest, default="")
    others = [model for model in scored if model != champion]
    return [_compare(one, scored[one], champion, scored[champion], shared(one, champion)) for one in others]


def _compare(model: str, ours: Profile, against: str, theirs: Profile, shared: Shared) -> dict[str, Any]:
    own, other = ours.shares | ours.errors, theirs.shares | theirs.errors
    names = [name for name in (*_COMPARED, *ours.errors) if name in own and name in other]
    names = names or [name for name in own if name in other]  # a task with figures of its own
    differences = {name: _difference(name, own[name], other[name], shared) for name in names}
    relation, crossings = _curve_relation(ours, theirs)
    notes = []
    if ours.pairs != theirs.pairs:
        notes.append(
            f"They were not scored on the same number of pairs ({ours.pairs} against {theirs.pairs}), "
            "so a difference may come from the traffic and not from the models."
        )
    if relation:
        notes.append(
            {
                "equal": "Their P-R curves are the same.",
                "encloses": f"The P-R curve of {model} encloses that of {against}.",
                "enclosed": f"The P-R curve of {against} encloses that of {model}.",
                "cross": f"Their P-R curves cross, first near recall {min(crossings, default=0):g}.",
            }[relation]
        )
    if noise := [name for name, difference in differences.items() if difference["within_noise"]]:
        notes.append(f"The difference is within noise for {', '.join(noise)}.")
    return {
        "model": model,
        "against": against,
        "pairs": [ours.pairs, theirs.pairs],
        "shared_ids": shared.ids,
        "pr_curves": relation,
        "crossings": crossings,
        "differences": differences,
        "notes": notes,
    }


def _difference(name: str, ours: Share | Mean, theirs: Share | Mean, shared: Shared) -> dict[str, Any]:
    """The pairs that only one of them has are taken as independent."""
    (our_low, our_high), (their_low, their_high) = ours.interval(), theirs.interval()
    value, alike = ours.value - theirs.value, shared.correlations.get(name, 0.0)

    def reach(own: float, other: float) -> float:
        if name in shared.spreads:
            paired = Z_95 * shared.spreads[name]
            return math.sqrt(shared.overlap * paired**2 + (1 - shared.overlap) * (own**2 + other**2))
        return math.sqrt(max(own**2 + other**2 - 2 * alike * own * other, 0))

    lower = value - reach(ours.value - our_low, their_high - theirs.value)
    upper = value + reach(our_high - ours.value, theirs.value - their_low)
    return {"value": value, "lower": lower, "upper": upper, "within_noise": bool(lower <= 0 <= upper)}


def _curve_relation(ours: Profile, theirs: Profile) -> tuple[str | None, list[float]]:
    if ours.pr_curve is None or theirs.pr_curve is None:
        return None, []
    gaps = ours.pr_curve - theirs.pr_curve
    apart = np.abs(gaps) > _SAME
    apart[-1] = False  # precision at full recall hangs on the one lowest positive
    above = gaps[apart] > 0
    if crossings := COMPARED_RECALLS[apart][1:][above[1:] != above[:-1]].tolist():
        return "cross", crossings
    return "equal" if not len(above) else "encloses" if above[0] else "enclosed", []
