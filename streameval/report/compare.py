"""Two models side by side."""

from typing import Any

import numpy as np

from streameval.stats.intervals import Mean, Share, least_gap
from streameval.stats.profile import COMPARED_RECALLS, Profile

_COMPARED = ("mean_average_precision", "average_precision", "roc_auc", "break_even", "f1")
_SAME = 1e-9
_ABOUT_AS_BUSY = 0.99  # so that a few rejected records do not swap the two from one refresh to the next


def compare_with_champion(profiles: dict[str, Profile]) -> list[dict[str, Any]]:
    """Every other model against the champion: the one of that name, or else the one with the most pairs."""
    scored = {model: profile for model, profile in profiles.items() if profile.pairs}
    most = max((profile.pairs for profile in scored.values()), default=0)
    busiest = [model for model, profile in scored.items() if profile.pairs >= _ABOUT_AS_BUSY * most]
    champion = "champion" if "champion" in scored else min(busiest, default="")
    return [_compare(model, scored[model], champion, scored[champion]) for model in scored if model != champion]


def _compare(model: str, ours: Profile, against: str, theirs: Profile) -> dict[str, Any]:
    differences = {
        name: _difference(ours.shares[name], theirs.shares[name])
        for name in _COMPARED
        if name in ours.shares and name in theirs.shares
    }
    differences |= {name: _difference(mean, theirs.errors[name]) for name, mean in ours.errors.items()}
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
        "pr_curves": relation,
        "crossings": crossings,
        "differences": differences,
        "notes": notes,
    }


def _difference(ours: Share | Mean, theirs: Share | Mean) -> dict[str, Any]:
    """The samples are taken as independent. For two models on the same records, that errs towards noise."""
    (our_low, our_high), (their_low, their_high) = ours.interval(), theirs.interval()
    lower = least_gap(ours.value, our_low, theirs.value, their_high)
    upper = -least_gap(theirs.value, their_low, ours.value, our_high)
    return {
        "value": ours.value - theirs.value,
        "lower": lower,
        "upper": upper,
        "within_noise": bool(lower <= 0 <= upper),
    }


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
