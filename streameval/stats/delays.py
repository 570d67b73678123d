"""How long labels take, for a task with two classes. These sums are filed under the time of the prediction."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.tables import CountsTable

DELAYS = CountsTable("delays")
"""A key is a bin of delay times `KINDS`, plus a kind. With weights, their sum and that of their squares follow."""
KINDS = 16
LABELLED, MADE, BARRED, REPLACED = 0, 4, 6, 8
"""The kinds, to which a row's side is added. A labelled one also adds twice its label.

`BARRED` predictions can get no label, and are not among those `MADE`. `REPLACED` ones have lost their default label.
"""

EDGES = np.append(0, np.exp2(np.arange(-80, 1) / 4))
"""The longest delay in each bin, as a share of the wait."""

# Two imaginary labels keep a stretch of delays open until it is seen to be empty: one even in time, one in its log.
_PRIOR = np.diff(EDGES, prepend=0) + 1 / len(EDGES)
_ENOUGH_TO_RULE_OUT = 1000


class Cells(NamedTuple):
    """Some cells of `DELAYS`. Ages are shares of the wait."""

    youngest: Array
    oldest: Array
    """The predictions of a cell's step were made between these two ages."""
    kind: Array
    bin: Array
    number: Array
    weight: Array
    squared_weight: Array

    def only(self, is_kept: Array) -> "Cells":
        return Cells(*(column[is_kept] for column in self))

    def of_kind(self, kind: int) -> "Cells":
        return self.only(self.kind == kind)


def bins_of(shares_of_the_wait: Array) -> Array:
    return EDGES.searchsorted(np.minimum(shares_of_the_wait, 1))


def draw_shares_come(labels: Cells, draws: int, rng: "np.random.Generator") -> Array:
    """For each draw from the posterior, the share of such labels that has come by each of `EDGES`.

    This is the chain ladder. Of the labels that came by one edge, it asks how many had come by the edge before, and it
    asks only the predictions that are older than that edge. So labels still to come bias nothing, and neither does a
    change in how many predictions get one.
    """
    size = len(EDGES)
    passed = EDGES.searchsorted(labels.youngest, "right") - 1
    table = np.bincount(passed * size + labels.bin, labels.number, size * size).reshape(size, size)
    old_enough = table[::-1].cumsum(axis=0)[::-1].clip(0)
    within, before = old_enough.diagonal(), np.tril(old_enough, -1).sum(axis=1)
    bins = np.flatnonzero(((within > 0) | (before < _ENOUGH_TO_RULE_OUT))[1:]) + 1
    kept = np.ones((draws, size))
    kept[:, bins - 1] = rng.beta(before[bins] + _PRIOR.cumsum()[bins - 1], (within + _PRIOR)[bins], (draws, len(bins)))
    shares: Array = kept[:, ::-1].cumprod(axis=1)[:, ::-1]
    return shares


def spread_over_edges(ages: Array, numbers: Array, groups: Array, size: int) -> Array:
    """Multiplied by the shares that have come at `EDGES`, it gives each group's sum of number times share."""
    places = np.interp(ages, EDGES, np.arange(len(EDGES)))
    below = np.minimum(places.astype(np.int64), len(EDGES) - 2)
    table = np.zeros((len(EDGES), size))
    np.add.at(table, (below, groups), numbers * (below + 1 - places))
    np.add.at(table, (below + 1, groups), numbers * (places - below))
    return table
