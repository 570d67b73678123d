"""Why a model has fallen: the slices that explain it, a change of mix, and what else happened then."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import structs

from streameval.core.arrays import Array
from streameval.core.findings import Finding, Suspect
from streameval.core.times import TICK
from streameval.judge.book import Book, Case
from streameval.judge.past import TICKS_AN_HOUR
from streameval.judge.signals import Signal, read
from streameval.stats.box_errors import TYPES
from streameval.stats.summary import SeriesName
from streameval.stats.tally import BOX_ERRORS, PAIRS, TYPED_OBJECTS, WIDTH

_MOST_SLICES = 5
_LEAST_EXPLAINED = _LEAST_REST = 0.2
_TIMES_THE_REST = 2.0
"""An even fault hits easy slices somewhat harder, so a slice is blamed only for far more than that."""
_SURE = 3.0
_MOSTLY = 0.5
_ONLY_MIX = 0.7
_EARLIER, _LATER = 6 * TICKS_AN_HOUR, TICKS_AN_HOUR // 2
"""How long before a fall's evidence begins, and after its finding opens, another event is at about its start."""
_FIRST_LOOKS, _LATER_LOOKS = (0, 1, 3, 6, 12, 24, 48), 6 * TICKS_AN_HOUR


class Sides(NamedTuple):
    now: Array
    before: Array


class Blame(NamedTuple):
    suspects: Sequence[Suspect] = ()
    words: str = ""
    """To end the finding's summary with."""


class _Fall(NamedTuple):
    before: float
    now: float
    effect: float
    z: float


def blame(surest: Signal, named: Signal, whole: Sides, slices: Mapping[SeriesName, Sides]) -> Blame:
    where = _slices_blamed(surest, named, whole, slices)
    what = _grown_box_errors(whole) if named.is_of_boxes else Blame()
    return Blame([*where.suspects, *what.suspects] or (), what.words + where.words)


def _grown_box_errors(whole: Sides) -> Blame:
    """The types whose errors an object have surely grown, and by at least half as much as those of any other."""
    objects = np.array(whole)[:, TYPED_OBJECTS, None]
    if (objects <= 0).any():
        return Blame()
    now, before = rates = np.array(whole)[:, BOX_ERRORS].clip(0) / objects
    # As counts that come by chance at one rate. With weights, the rows' second halves have the squared ones.
    squares = np.array(whole)[:, -WIDTH:][:, BOX_ERRORS].clip(0)
    doubt = np.sqrt(squares.sum(axis=0) / objects.prod())
    growth = np.where(now - before > _SURE * doubt, now - before, 0)
    grown = [at for at in np.argsort(-growth).tolist() if growth[at] > _MOSTLY * growth.max()]
    if not grown:
        return Blame()
    now, before = rates.tolist()
    suspects: list[Suspect] = [{"box_error": TYPES[at], "before": before[at], "now": now[at]} for at in grown]
    own_now, own_before = (f"{100 * side[grown[0]]:,.1f}".removesuffix(".0") for side in (now, before))
    return Blame(suspects, f", with errors of type {TYPES[grown[0]]} up from {own_before} to {own_now} per 100 objects")


def _slices_blamed(surest: Signal, named: Signal, whole: Sides, slices: Mapping[SeriesName, Sides]) -> Blame:
    """The slices of a field explain the share of the fall that goes away when they are left out of both sides."""
    fall = _fall(surest, *whole)
    if fall.effect <= 0:
        return Blame()
    shares: dict[SeriesName, float] = {}
    for field in dict.fromkeys(name.slice_by for name in slices):
        shares |= _explained(surest, fall, whole, {name: own for name, own in slices.items() if name.slice_by == field})
    blamed = sorted((name for name in shares if shares[name] >= _LEAST_EXPLAINED), key=lambda name: -shares[name])
    suspects: list[Suspect] = []
    for name in blamed[:_MOST_SLICES]:
        own = _fall(named, *slices[name])
        figures = {
            key: value if math.isfinite(value) else None for key, value in (("before", own.before), ("now", own.now))
        }
        suspects.append(
            {"slice_by": name.slice_by, "slice": name.slice, **figures, "explains": float(min(shares[name], 1))}
        )
    if blamed:
        how_much = "mostly" if shares[blamed[0]] > _MOSTLY else "partly"
        return Blame(suspects, f", {how_much} in {blamed[0].slice_by} {blamed[0].slice}")
    return next(_changes_of_mix(surest, fall, whole, slices), Blame())


def looks_at(case: Case, after: int, up_to: int) -> list[int]:
    """The ticks in that range at which its suspects are sought: when it opens, and then ever more seldom."""
    finding = case.finding
    opened, last = (
        int(finding.start // TICK),
        up_to if finding.end is None else min(up_to, int(finding.end // TICK) - 1),
    )
    later = range(max((after - opened) // _LATER_LOOKS, 1) * _LATER_LOOKS, last - opened + 1, _LATER_LOOKS)
    return [opened + age for age in (*_FIRST_LOOKS, *later) if after < opened + age <= last]


def with_coincidences(case: Case, book: Book, first_ticks: Mapping[SeriesName, int]) -> Finding:
    finding = case.finding
    if finding.kind not in ("drop", "slice_drop", "challenger_worse", "past_limit"):
        return finding
    onset = case.onset or int(finding.start // TICK)
    first, last = onset - _EARLIER, finding.start // TICK + _LATER
    broken = (one.finding for one in book.in_order() if one.finding.feature and one.finding.model == finding.model)
    features = {
        one.feature: one.metric
        for one in broken
        if first <= one.start // TICK <= last and (one.end or math.inf) > onset * TICK
    }
    births = {series.model: tick for series, tick in first_ticks.items() if not series.slice_by}
    eldest = min(births.values(), default=0)
    suspects: list[Suspect] = [{"feature": feature, "signal": signal} for feature, signal in features.items()]
    suspects += [{"model": model} for model, born in sorted(births.items()) if max(first, eldest + 2) <= born <= last]
    return structs.replace(finding, suspects=finding.suspects + suspects)


def _fall(signal: Signal, now: Array, before: Array) -> _Fall:
    return _Fall(*(float(one[0]) for one in read([signal], now, before)))


def _explained(
    signal: Signal, fall: _Fall, whole: Sides, slices: Mapping[SeriesName, Sides]
) -> dict[SeriesName, float]:
    """The most slices of one field that have all surely fallen much further than the rest.

    A new slice is held against the whole.
    """
    falls = {
        name: _fall(signal, own.now, own.before if own.before[PAIRS] else whole.before)
        for name, own in slices.items()
        if own.now[PAIRS] > 0
    }
    losses = {name: one.effect * slices[name].now[PAIRS] for name, one in falls.items() if one.z > _SURE}
    furthest = sorted(losses, key=lambda name: -losses[name])[:_MOST_SLICES]
    furthest.sort(key=lambda name: -falls[name].effect)
    for group in (furthest[:count] for count in range(len(furthest), 0, -1)):
        now, before = (side - sum(slices[name][at] for name in group) for at, side in enumerate(whole))
        if now[PAIRS] <= _LEAST_REST * whole.now[PAIRS] * (len(group) > 1):
            continue
        rest = _fall(signal, now.clip(0), before.clip(0))
        if all(_stands_out(falls[name], rest, slices[name].now[PAIRS] / now[PAIRS]) for name in group):
            return {
                name: (1 - rest.effect / fall.effect) * losses[name] / sum(map(losses.__getitem__, group))
                for name in group
            }
    return {}


def _stands_out(inside: _Fall, rest: _Fall, relative_size: float) -> bool:
    if not math.isfinite(rest.now) or inside.effect <= _TIMES_THE_REST * max(rest.effect, 0):
        return False
    return inside.z * (1 - rest.effect / inside.effect) / math.sqrt(1 + relative_size) > _SURE


def _changes_of_mix(signal: Signal, fall: _Fall, whole: Sides, slices: Mapping[SeriesName, Sides]) -> Iterator[Blame]:
    """The fields for which the slices' usual figures, in today's shares, give about today's figure."""
    for field in dict.fromkeys(name.slice_by for name in slices):
        known = {name.slice: own for name, own in slices.items() if name.slice_by == field and own.before[PAIRS] > 0}
        shares = {
            value: [side[PAIRS] / all_[PAIRS] for side, all_ in zip(own, whole, strict=True)]
            for value, own in known.items()
        }
        rest = 1 - sum(now for now, _ in shares.values())
        expected = sum(
            (known[value].before * now / before for value, (now, before) in shares.items()), rest * whole.before
        )
        if known and _fall(signal, whole.now, expected).effect < (1 - _ONLY_MIX) * fall.effect:
            value = max(shares, key=lambda value: shares[value][0] - shares[value][1])
            now, before = map(float, shares[value])
            growth = f"{field} {value} has grown from {before:.0%} to {now:.0%} of the pairs"
            words = f", but only through a change of mix: {growth}"
            yield Blame([{"mix": field, "grew": value, "share_before": before, "share_now": now}], words)
