"""With a default label, a label that is missing looks like a negative. So a silence of the labels spoils the pairs."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.judge.past import TICKS_AN_HOUR

_SPOILING_SHARE = 0.1
"""Of the time that a prediction has had for its labels. A shorter silence spoils only those made in it."""


class Silence(NamedTuple):
    """In ticks. One that goes on has no stop."""

    start: int
    unusual_from: int
    stop: int | None


class LabelSilences:
    def __init__(self, ended: list[Silence]) -> None:
        self.ended = ended
        self.ongoing: list[Silence] = []
        self.last_heard: dict[int, int] = {}
        """For each tick being judged, the one after the last label."""

    def trust(self, ends: Array, age: int) -> tuple[Array, Array]:
        """For pairs of that age at each tick: the first tick that proves anything, and whether labels are coming."""
        since = np.zeros(len(ends), int)
        for start, unusual_from, stop in (*self.ended, *self.ongoing):
            stops = ends if stop is None else np.minimum(ends, stop)
            first = start + np.where(stops - start >= _SPOILING_SHARE * age, _SPOILING_SHARE * age, age - 1)
            is_spoilt = (ends >= unusual_from) & (ends > first)
            since = np.maximum(since, is_spoilt * np.minimum(ends, stops + age))
        quiet = ends - np.array([self.last_heard[end] for end in ends.tolist()])
        return since, quiet <= min(_SPOILING_SHARE * age, TICKS_AN_HOUR)
