"""A feature's figures and its distribution, in a window and in that window's baseline."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from streameval.core import metrics as m
from streameval.core.arrays import Array
from streameval.core.metrics import Sample
from streameval.stats.drift import LEAST_PREDICTIONS, class_psi, class_shares, ks_distance, score_psi, score_shares
from streameval.stats.features import FeatureProfile
from streameval.stats.summary import OTHER
from streameval.stats.vectors import category_of, length_of

Profiles = dict[str, FeatureProfile]

_MOST_BARS = 12


class _Compared:
    def __init__(self, now: FeatureProfile, before: FeatureProfile | None) -> None:
        self.now, self.before = now, before
        # By both sides together, so that a feature which has just broken is still what it was.
        self.is_numeric = sum(one.numeric_excess for one in (now, before) if one) > 0
        both = sum((Counter(one.categories) for one in (now, before) if one), Counter[str]())
        self.length = 0 if self.is_numeric else length_of(max(both, key=both.__getitem__, default=""))
        """Of a vector feature. Any other value then counts as missing."""

    def present(self, side: FeatureProfile | None) -> int:
        if side is None:
            return 0
        if self.length:
            return side.categories.get(category_of(self.length), 0)
        return int(side.numbers.counts.sum()) + (0 if self.is_numeric else sum(side.categories.values()))

    def missing_rate(self, side: FeatureProfile | None) -> float | None:
        return side and max(1 - self.present(side) / side.rows, 0.0)

    def mean(self, side: FeatureProfile | None) -> float | None:
        return side.mean if side and self.is_numeric else None

    def distance(self) -> float | None:
        now, before = (one and one.vectors.get(self.length) for one in (self.now, self.before))
        return now.distance_from(before) if now and before else None

    def drift(self) -> tuple[float | None, float | None]:
        """PSI and KS."""
        now, before, sizes = self.now, self.before, (self.present(self.before), self.present(self.now))
        if before is None or self.length or min(sizes) < LEAST_PREDICTIONS:
            return None, None
        if self.is_numeric:
            return score_psi(before.numbers, now.numbers, sizes).value, ks_distance(before.numbers, now.numbers)
        return class_psi(before.as_categories(), now.as_categories(), sizes, OTHER).value, None

    def distribution(self) -> dict[str, Any]:
        """In the bins of PSI. A rare category is not named, since it may be somebody's id."""
        sides = [one for one in (self.before, self.now) if one and self.present(one)]
        if not sides:
            return {"bins": [], "before": None, "now": []}
        if self.is_numeric:
            edges, before, now = score_shares(sides[0].numbers, sides[-1].numbers)
            used = before + now > 1e-12
            bins, before, now = np.array(_captions(edges))[used].tolist(), before[used], now[used]
        else:
            bins, before, now = _commonest(*class_shares(sides[0].as_categories(), sides[-1].as_categories(), OTHER))
        has_before, has_now = self.present(self.before) > 0, self.present(self.now) > 0
        return {"bins": bins, "before": before.tolist() if has_before else None, "now": (now * has_now).tolist()}


def report_features(window: Profiles, baseline: Profiles) -> Iterator[Sample]:
    for name, now in window.items():
        both = _Compared(now, baseline.get(name))
        psi, ks = both.drift()
        yield m.FEATURE_PSI(psi, feature=name)
        yield m.FEATURE_KS(ks, feature=name)
        yield m.FEATURE_DISTANCE(both.distance(), feature=name)
        yield m.FEATURE_MISSING_RATE(both.missing_rate(now), feature=name)
        yield m.FEATURE_MEAN(both.mean(now), feature=name)


def describe_features(window: Profiles, baseline: Profiles) -> list[dict[str, Any]]:
    described = []
    for name, now in window.items():
        both = _Compared(now, baseline.get(name))
        figures = dict(zip(("psi", "ks"), both.drift(), strict=True))
        for suffix, side in (("", now), ("_before", both.before)):
            figures |= {f"mean{suffix}": both.mean(side), f"missing_rate{suffix}": both.missing_rate(side)}
        kind = "numeric" if both.is_numeric else "vector" if both.length else "categorical"
        figures |= {"dimensions": both.length, "distance": both.distance()} if both.length else {}
        described.append({"feature": name, "kind": kind} | figures | both.distribution())
    return described


def _captions(edges: Array) -> list[str]:
    """With as few digits as tell the edges apart. An edge just below a common value gives that value a bin."""
    rounded = [float(f"{edge:.7g}") for edge in edges.tolist()]
    digits = next(n for n in range(3, 8) if len({f"{one:.{n}g}" for one in rounded}) == len(set(rounded)))
    texts = [f"{float(f'{one:.{digits}g}'):.10g}" for one in rounded]
    first = f"< {texts[0]}" if texts[1:2] == texts[:1] else f"≤ {texts[0]}"
    return [first, *(low if low == high else f"{low} – {high}" for low, high in pairwise(texts)), f"> {texts[-1]}"]


def _commonest(names: list[str], before: Array, now: Array) -> tuple[list[str], Array, Array]:
    shown = np.argsort(-np.maximum(before, now)[: len(names)], kind="stable")[:_MOST_BARS]
    if len(shown) == len(now):
        return [names[at] for at in shown], before[shown], now[shown]
    before, now = (np.append(side[shown], np.delete(side, shown).sum()) for side in (before, now))
    return [*(names[at] for at in shown), "(others)"], before, now
