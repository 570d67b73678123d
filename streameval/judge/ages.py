"""With a default label, a pair settles only when its wait ends. So the judge also looks at it at younger ages.

Each age is a series of its own, whose pairs have the labels that had come by that age. A prediction made in tick t is
filed under tick t + age. So recent predictions are held against earlier ones at the same age.
"""

import math
from dataclasses import replace

import numpy as np

from streameval.core.config import MonitorConfig
from streameval.core.times import TICK
from streameval.stats.summary import AGE, SeriesName, Summary

_PARTS_OF_THE_WAIT = (256, 64, 16, 8, 4, 2)
_YOUNGEST = 2
"""By then it shows if the labels have stopped coming."""


def settling_age(config: MonitorConfig) -> int:
    """In ticks, as all ages are. It is 0 without a default label."""
    wait = config.label_wait.micros / TICK
    return math.ceil(wait) if config.default_label is not None and config.has_labels and math.isfinite(wait) else 0


def ages_of(config: MonitorConfig) -> list[int]:
    """Youngest first."""
    wait = settling_age(config)
    return sorted({age for part in _PARTS_OF_THE_WAIT if (age := max(wait // part, _YOUNGEST)) < wait})


def age_series(model: str, age: int) -> SeriesName:
    return SeriesName(model, AGE, str(age))


def at_every_age(tallies: Summary, ages: list[int], since: int | None) -> Summary:
    """A row comes under the youngest age that it counts at. Predictions before the tick `since` are dropped."""
    if not any(name.slice_by == AGE for name in tallies.names):
        return tallies
    parts, grown, younger = [tallies.of_series(lambda name: name.slice_by != AGE)], Summary(), 0
    for age in ages:
        own = tallies.only(np.array([name[1:] == (AGE, str(age)) for name in tallies.names])[tallies.name_of])
        names = tuple(age_series(name.model, age) for name in grown.names)
        grown = replace(grown, names=names, spans=grown.spans + (age - younger) * TICK)
        grown, younger = Summary.merge([grown, own.only(own.spans[:, 0] >= ((since or 0) + age) * TICK)]), age
        parts.append(grown)
    return Summary.merge(parts)
