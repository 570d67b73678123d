"""With a default label, a pair settles only when its wait ends. So the judge also looks at it at younger ages.

Each age is a series of its own, whose pairs have the labels that had come by that age. A prediction made in tick t is
filed under tick t + age. So recent predictions are held against earlier ones at the same age.
"""

import math

from streameval.core.config import MonitorConfig
from streameval.core.times import TICK

_PARTS_OF_THE_WAIT = (256, 64, 16, 8, 4, 2)
_YOUNGEST = 2
"""By then it shows if the labels have stopped coming."""


def ages_of(config: MonitorConfig) -> list[int]:
    """In ticks, youngest first."""
    if config.default_label is None or not config.has_labels or math.isinf(wait := config.label_wait.micros / TICK):
        return []
    return sorted({age for part in _PARTS_OF_THE_WAIT if (age := max(int(wait / part), _YOUNGEST)) < wait})
