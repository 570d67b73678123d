"""A beam search for the conditions under which one metric has fallen most surely.

Each condition is a row of bits, one for each pair. The pairs are sorted into cells of like loss and weight, and each
cell begins a new word. So one AND and one count of bits give a candidate's pairs in every cell, and so its figures.
"""

from collections.abc import Iterator

import numpy as np

from streameval.core.arrays import Array
from streameval.explain.contrast import Contrast, moments_of, summed
from streameval.explain.fields import Fields
from streameval.ledger.conditions import Condition
from streameval.stats.summary import MISSING

MOST_CONDITIONS = 3
Where = tuple[Condition, ...]

_WORD = 64
_LOSS_EDGES = np.array([25, 50, 70, 85, 95, 99]) / 100
_WEIGHT_STEPS = 7
_WORDS_A_LEVEL = 100_000_000
_LEAST_BEAM, _MOST_BEAM = 8, 48
_WORDS_AT_ONCE = 1 << 16
"""So many stay in the processor's cache."""


class Search:
    def __init__(
        self, fields: Fields, conditions: list[Condition], losses: Array, weights: Array, is_now: Array
    ) -> None:
        rows = np.flatnonzero(weights)
        losses, weights, is_now, self._has_baseline = losses[rows], weights[rows], is_now[rows], not is_now.all()
        cells = _cells_of(losses, weights, is_now)
        sizes = np.bincount(cells)
        used, words = np.flatnonzero(sizes), -(-sizes[sizes > 0] // _WORD)
        self._starts = words.cumsum() - words
        padding = np.repeat(self._starts * _WORD - (sizes[used].cumsum() - sizes[used]), sizes[used])
        self._rows = np.full(words.sum() * _WORD, -1)
        self._rows[np.arange(len(rows)) + padding] = rows[np.argsort(cells, kind="stable")]
        means = summed(moments_of(losses, weights), cells, len(sizes))[:, used] / sizes[used]
        self._moments = means[:, None] * [used % 2 == 0, used % 2 == 1]

        self._bits = np.zeros((len(conditions) + 1, words.sum()), np.uint64)
        name, values = "", np.zeros(0)
        for at, one in enumerate(conditions):
            if one.field != name:
                name, values = one.field, fields[one.field].values[self._rows]
            self._bits[at] = _packed(fields[name].holds_in(values, one))
        # A `<=` has no row: it is what is left without its `>` and the missing values. The last row is empty.
        places = {one: at for at, one in enumerate(conditions)}
        above = [one for one in conditions if one.operator == ">"]
        self._above = [places[one] for one in above]
        self._missing = [places.get(Condition(one.field, "=", MISSING), -1) for one in above]
        self._conditions = [*conditions, *(one._replace(operator="<=") for one in above)]
        self._beam = int(np.clip(_WORDS_A_LEVEL // max(self._bits.size, 1), _LEAST_BEAM, _MOST_BEAM))

    def best(self, is_left: Array) -> Iterator[tuple[Where, float]]:
        """Among those pairs, the surest segment of each number of conditions, with its z."""
        left = _packed(is_left[self._rows] & (self._rows >= 0))
        beam: list[tuple[Where, Array]] = [((), left)] if len(left) else []
        for _ in range(MOST_CONDITIONS):
            if not beam:
                return
            whole = self._moments @ self._count(left[None])[0]
            inside = self._moments @ np.concatenate([self._narrowed(bits) for _, bits in beam]).T
            z = Contrast.of(inside, whole[..., None] - inside, self._has_baseline).z()
            if chosen := self._chosen(beam, z):
                yield chosen[0][0], chosen[0][2]
            beam = [(where, bits) for where, bits, _ in chosen]

    def _count(self, bits: Array) -> Array:
        counts: Array = np.add.reduceat(np.bitwise_count(bits), self._starts, axis=1, dtype=np.uint32)
        return counts

    def _narrowed(self, parent: Array) -> Array:
        """For each condition, the parent's pairs that meet it in each cell."""
        step = max(_WORDS_AT_ONCE // len(parent), 1)
        counts = np.vstack([self._count(self._bits[at : at + step] & parent) for at in range(0, len(self._bits), step)])
        opposites = self._count(parent[None]) - counts[self._above] - counts[self._missing]
        return np.vstack((counts[:-1], opposites)).astype(float)

    def _chosen(self, beam: list[tuple[Where, Array]], z: Array) -> list[tuple[Where, Array, float]]:
        """The best, but only one of those that differ in nothing but their cuts."""
        chosen: dict[frozenset[Condition], tuple[Where, Array, float]] = {}
        for candidate in np.argsort(-z, kind="stable")[: np.count_nonzero(z > 0)].tolist():
            parent, at = divmod(candidate, len(self._conditions))
            (where, bits), added = beam[parent], self._conditions[at]
            if not can_join(where, added):
                continue
            shape = frozenset(one if one.operator == "=" else one._replace(value="") for one in (*where, added))
            if shape not in chosen:
                chosen[shape] = (*where, added), bits & self._bits_of(at), float(z[candidate])
                if len(chosen) == self._beam:
                    break
        return list(chosen.values())

    def _bits_of(self, at: int) -> Array:
        opposite = at - (len(self._bits) - 1)
        bits: Array = (
            self._bits[at]
            if opposite < 0
            else ~(self._bits[self._above[opposite]] | self._bits[self._missing[opposite]])
        )
        return bits


def can_join(where: Where, added: Condition) -> bool:
    """A field has one condition, or the two ends of a range."""
    return all(one.field != added.field or {one.operator, added.operator} == {">", "<="} for one in where)


def _packed(flags: Array) -> Array:
    return np.packbits(flags).view(np.uint64)


def _cells_of(losses: Array, weights: Array, is_now: Array) -> Array:
    """The lowest bit is the side."""
    cells, some = is_now.astype(np.uint8), np.sort(losses[:: len(losses) // 4096 + 1])
    if len(some):
        for edge in np.unique([some[0], *some[(_LOSS_EDGES * len(some)).astype(int)]]):
            cells += 2 * (losses > edge).view(np.uint8)
        steps = (np.frexp(weights / weights.min())[1] - 1).astype(np.uint16)
        cells += (steps // (steps.max() // _WEIGHT_STEPS + 1)).astype(np.uint8) * np.uint8(2 * (len(_LOSS_EDGES) + 2))
    return cells
