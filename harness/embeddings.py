"""Embeddings with the habits of real traffic, and an engine that is given them as columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from streameval.core.arrays import Array
from streameval.core.messages import Delivery, Table
from streameval.core.times import SECOND
from streameval.engine.engine import Engine

HOUR, DAY = 3600, 86400
MONDAY = 1_772_409_600
_POOL = 1 << 15


@dataclass
class Embeddings:
    """The variance along the n-th main direction is n to the power of `-decay`. Sizes are in standard deviations."""

    length: int
    seed: int
    decay: float = 1.0
    cycle: float = 0.5
    """How far the mean swings each day along the first two directions. On weekends it moves as far along the fourth."""
    wander: float = 0.05
    """How far it is off on any one day, along each of the first five."""

    def __post_init__(self) -> None:
        self._rng = np.random.default_rng(self.seed)
        self._offsets = self._rng.normal(size=(400, 5)) * self.wander
        rotation = np.linalg.qr(self._rng.normal(size=(self.length, self.length)))[0]
        self.directions: Array = (np.arange(1, self.length + 1)[:, None] ** (-self.decay / 2) * rotation).astype("f4")
        """Each is one standard deviation long."""

    @cached_property
    def _noise(self) -> Array:
        """Drawing new numbers for every vector would take most of the time."""
        pool: Array = self._rng.standard_normal((_POOL, self.length), "f4") @ self.directions
        return pool

    def at(self, seconds: Array) -> Array:
        """Times are from the start of a Monday."""
        angles, days = 2 * np.pi * seconds / DAY, (seconds // DAY).astype(int)
        moves = self._offsets[days]
        moves[:, [0, 1, 3]] += self.cycle * np.column_stack((np.sin(angles), np.cos(angles), days % 7 >= 5))
        vectors: Array = self._noise[self._rng.integers(_POOL, size=len(seconds))]
        vectors += moves.astype("f4") @ self.directions[:5] + np.float32(0.3)
        return vectors


def send(engine: Engine, seconds: Array, vectors: Array) -> None:
    """As the feature `embedding`."""
    column = pa.FixedSizeListArray.from_arrays(pa.array(vectors.ravel()), vectors.shape[1])
    rows = pa.record_batch({"timestamp": MONDAY + seconds, "score": np.full(len(seconds), 0.5), "embedding": column})
    engine.ingest(Delivery([("predictions", Table(rows, str))], (MONDAY + 400 * DAY) * SECOND))
