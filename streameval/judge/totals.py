"""The tallies of many spans, of which only the columns that are asked for are worked out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from streameval.core.arrays import Array


@dataclass(frozen=True)
class Totals:
    """Each span's tally is `rows[plus]`, less `rows[minus]` if the rows are running sums."""

    rows: Array
    plus: Array
    minus: Array | None = None

    @classmethod
    def of(cls, tallies: Array, axes: int) -> "Totals":
        """From whole tallies, which lie along the last axis. The spans get that many axes."""
        rows, shape = tallies.reshape(-1, tallies.shape[-1]), tallies.shape[:-1]
        return cls(rows, np.arange(len(rows)).reshape((1,) * (axes - len(shape)) + shape))

    @classmethod
    def stack(cls, several: Sequence["Totals"], shape: tuple[int, ...]) -> "Totals":
        """Along a new first axis. It works out every column, so it is for few spans."""
        tallies = np.empty((len(several), *shape, several[0].width))
        for place, one in enumerate(several):
            tallies[place] = one.whole()
        return cls.of(tallies, len(shape) + 1)

    @property
    def width(self) -> int:
        return int(self.rows.shape[1])

    def __getitem__(self, columns: int | slice | Array) -> Array:
        """Several columns lie along the first axis."""
        own = np.ascontiguousarray(self.rows.T[columns])
        values: Array = own.take(self.plus, axis=-1)
        return values if self.minus is None else values - own.take(self.minus, axis=-1)

    def whole(self) -> Array:
        tallies: Array = self.rows[self.plus]
        return tallies if self.minus is None else tallies - self.rows[self.minus]

    def in_use(self, columns: slice) -> Array:
        """False for a column that is 0 in every span."""
        is_used: Array = np.asarray(self.rows[:, columns].any(axis=0))
        return is_used

    def figures(self, work_out: Callable[["Totals"], Array]) -> Array:
        """The same as `work_out(self)`, but a tally that many spans share is worked on once."""
        if self.minus is None and len(self.rows) < self.plus.size:
            return work_out(Totals.of(self.rows, 1)).take(self.plus, axis=-1)
        return work_out(self)


def weights_for(wanted: Array, pairs: Array) -> Array:
    """For tallies with those pairs, so that they come in the proportions wanted. Those lie along the last axis.

    Unequal weights are worth fewer pairs than they cover, and the weighted tallies add up to that worth.
    """
    weights = wanted.clip(0) / np.where(pairs > 0, pairs, np.inf)
    covered, squares = ((weights**power * pairs).sum(axis=-1, keepdims=True) for power in (1, 2))
    scaled: Array = weights * covered / np.maximum(squares, 1e-300)
    return scaled
