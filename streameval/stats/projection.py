"""What some predictions will show once every label is in, as draws from a posterior.

There are four kinds of label: each value, for flagged and for unflagged predictions. Each kind has its own delays.
The draws are seeded, so the same sums at the same time give the same figures.
"""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.delays import BARRED, EDGES, LABELLED, MADE, REPLACED, Cells, draw_shares_come, spread_over_edges

_DRAWS = 500
_TAIL = 0.015
"""Less than 0.025, since the draws are few, and the newest predictions may hide a change."""
_SIDES = (0, 1)
_LEAST_TO_LEARN_FROM = 10
"""Labels of predictions whose wait has ended. Only those can tell how many labels come late."""
_LEAST_TO_TELL = 3
"""Labels of one kind, come or due. With fewer, an immature window's figure would be only the earlier one."""
_LEAST_IN_A_GROUP = 1
_GROWTH_OF_GROUPS = 4


class Projected(NamedTuple):
    value: float
    lower: float
    upper: float


class Projection(NamedTuple):
    """A figure is None where the labels cannot tell."""

    precision: Projected | None = None
    recall: Projected | None = None
    positive_rate: Projected | None = None
    maturity: float | None = None


class _Kind(NamedTuple):
    """The labels of one kind that a window's predictions have had, and draws of how many are to come."""

    number: float
    weight: float
    squared_weight: float
    to_come: Array
    usual_weight: float
    can_tell: bool


class Projector:
    """For one model. `learnt_from` marks the cells that the delays are taken from."""

    def __init__(self, cells: Cells, learnt_from: Array, default_label: int | None) -> None:
        self._cells, self._learnt_from, self._default = cells, learnt_from, default_label
        labels, rng = cells.only(learnt_from & (cells.kind < MADE)), np.random.default_rng(0)
        is_telling = (labels.youngest >= 1) & (labels.kind // 2 != default_label)
        self._knows_delays = labels.number[is_telling].sum() >= _LEAST_TO_LEARN_FROM
        self._shares_come = [
            draw_shares_come(labels.of_kind(kind), _DRAWS, rng) if self._knows_delays else np.ones((_DRAWS, len(EDGES)))
            for kind in range(MADE)
        ]
        # If only one value is ever sent, the labelled are no sample of the rest.
        values = {*np.unique(cells.kind[cells.kind < MADE] // 2).tolist(), default_label}
        self._has_both_values = values >= {0, 1}

    def project(self, is_in_window: Array) -> Projection:
        window = self._cells.only(is_in_window)
        if not len(window.kind) or not (self._knows_delays or window.youngest.min() >= 1):
            return Projection()
        earlier, rng = self._cells.only(self._learnt_from & ~is_in_window), np.random.default_rng(1)
        totals, can_tell, come, to_come = [], [], 0.0, np.zeros(_DRAWS)
        for side in _SIDES:
            made = window.of_kind(MADE + side)
            kinds = [self._kind(LABELLED + 2 * label + side, made, window, earlier, rng) for label in _SIDES]
            labelled = sum(kind.number for kind in kinds)
            if self._default is None:
                kinds = _at_most(kinds, made.number.sum() - labelled)
                totals.append(_scaled_up(kinds, made, rng))
                can_tell.append(all(kind.can_tell for kind in kinds) and (labelled > 0 or not len(made.kind)))
            else:
                totals.append(_with_defaults(kinds, self._default, made, window.of_kind(REPLACED + side)))
                can_tell.append(kinds[1 - self._default].can_tell)
            is_barred = (window.kind == BARRED + side).any() and not (len(made.kind) or labelled)
            can_tell[side] &= self._has_both_values and not is_barred
            come, to_come = come + labelled, to_come + kinds[0].to_come + kinds[1].to_come
        (rejections, misses), (false_alarms, hits) = totals
        return Projection(
            _ratio(hits, false_alarms) if can_tell[1] else None,
            _ratio(hits, misses) if all(can_tell) else None,
            _ratio(hits + misses, rejections + false_alarms) if all(can_tell) else None,
            float(come / expected) if (expected := come + to_come.mean()) else None,
        )

    def _kind(self, kind: int, made: Cells, window: Cells, earlier: Cells, rng: "np.random.Generator") -> _Kind:
        """The model may have just changed, so the predictions are grouped by age, and each group has its own rate.

        The youngest group is just old enough to have had a label. Each rate has the older group's for its prior,
        with the weight of one label.
        """
        shares, labels = self._shares_come[kind], window.of_kind(kind)
        made_before, labels_before = earlier.of_kind(MADE + kind % 2), earlier.of_kind(kind)
        number, usual_shares = labels.number.sum(), shares.mean(axis=0)
        exposed, exposed_before = (
            one.number * np.interp((one.youngest + one.oldest) / 2, EDGES, usual_shares) for one in (made, made_before)
        )
        seen, weight_seen = number + labels_before.number.sum(), labels.weight.sum() + labels_before.weight.sum()
        expected = exposed * (max(seen, 0) + 0.5) / (exposed.sum() + exposed_before.sum() + 1)
        starts = _starts_of_groups(made.oldest, expected)
        groups, size = starts.searchsorted(made.oldest, "right") - 1, len(starts)
        counts = np.bincount(starts.searchsorted(labels.oldest, "right") - 1, labels.number, size).clip(0)
        sizes = np.bincount(groups, made.number, size).clip(0)
        # Where in its step a prediction lies is not known.
        least, most = (shares @ spread_over_edges(ages, made.number, groups, size) for ages in made[:2])
        exposures = (least + rng.random((_DRAWS, 1)) * (most - least)).clip(0, sizes)

        rate = rng.gamma(max(labels_before.number.sum(), 0) + 0.5, size=_DRAWS) / (max(exposed_before.sum(), 0) + 0.5)
        mean_to_come = np.zeros(_DRAWS)
        for count, total, exposure in zip(counts[::-1], sizes[::-1], exposures.T[::-1], strict=True):
            prior = np.maximum(rate, (count - 1) / (exposure + 1e-9))  # it must not hold back a steep rise
            rate = np.minimum(rng.gamma(count + 1, size=_DRAWS) / (exposure + 1 / np.maximum(prior, 1e-12)), 1)
            mean_to_come += rate * (total - exposure)
        can_tell = max(number, expected.sum()) >= _LEAST_TO_TELL or 2 * exposed.sum() >= sizes.sum()
        usual_weight = weight_seen / seen if seen > 0 else 1.0
        sums = (number, labels.weight.sum(), labels.squared_weight.sum())
        return _Kind(*sums, rng.poisson(mean_to_come), usual_weight, bool(can_tell))


def _starts_of_groups(ages: Array, expected: Array) -> Array:
    """The age at which each group begins. Each has had several times as many labels as all the younger ones."""
    found, places = np.unique(ages, return_inverse=True)
    in_step = np.bincount(places, expected, len(found))
    younger = in_step.cumsum() - in_step
    levels = np.floor(np.log(np.maximum(younger / _LEAST_IN_A_GROUP, 0.5)) / np.log(_GROWTH_OF_GROUPS))
    is_start = (np.diff(levels, prepend=-1) > 0) & (in_step.sum() - younger >= _LEAST_IN_A_GROUP)
    return np.append(-np.inf, found[is_start])


def _at_most(kinds: list[_Kind], unlabelled: float) -> list[_Kind]:
    share = np.minimum(max(unlabelled, 0) / np.maximum(kinds[0].to_come + kinds[1].to_come, 1), 1)
    return [kind._replace(to_come=kind.to_come * share) for kind in kinds]


def _with_defaults(kinds: list[_Kind], default: int, made: Cells, replaced: Cells) -> list[Array]:
    """The final weight of each label on one side. The other value may yet overrule a real label of the default's."""
    usual, other = kinds[default], kinds[1 - default]
    waiting = max(made.number.sum() - replaced.number.sum(), 0)
    each = made.weight.sum() / made.number.sum() if made.number.sum() > 0 else 1
    held = usual.weight + made.weight.sum() - replaced.weight.sum()
    held += np.minimum(usual.to_come, waiting) * (usual.usual_weight - each)
    turned = np.minimum(other.to_come, waiting + usual.number)
    totals = [held * (1 - turned / max(waiting + usual.number, 1)), other.weight + turned * other.usual_weight]
    return totals[::-1] if default else totals


def _scaled_up(kinds: list[_Kind], made: Cells, rng: "np.random.Generator") -> list[Array]:
    """Likewise where those that get a label are a sample of their side, and stand for those that get none."""
    number, labelled = made.number.sum(), kinds[0].number + kinds[1].number + kinds[0].to_come + kinds[1].to_come
    weights = [kind.weight + kind.to_come * kind.usual_weight for kind in kinds]
    if number <= 0:
        return weights
    # A label of either value may yet come at the heavier value's weight.
    units = [kind.squared_weight / kind.weight if kind.weight > 0 else 0 for kind in kinds]
    units = [unit or max(units) or 1 for unit in units]
    negative, positive = (
        rng.gamma(weight.clip(0) / unit + 0.5) * unit for weight, unit in zip(weights, units, strict=True)
    )
    never = np.rint(number - labelled).clip(0).astype(np.int64)
    of_sample = weights[1] / np.maximum(weights[0] + weights[1], 1e-300)
    share = (of_sample * (number - never) + rng.binomial(never, positive / (negative + positive))) / number
    return [made.weight.sum() * (1 - share), made.weight.sum() * share]


def _ratio(part: Array, rest: Array) -> Projected | None:
    is_defined = part + rest > 0
    if is_defined.mean() < 0.5:
        return None
    draws = np.sort(part[is_defined] / (part + rest)[is_defined]).clip(0, 1)
    outside = int(len(draws) * _TAIL)
    lower, upper = draws[[outside - 1, -outside]].tolist()
    return Projected(min(max(float(draws.mean()), lower), upper), lower, upper)
