"""Telling from the size of their numbers that boxes are not in the `box_units` of the config."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from streameval.core.arrays import Array
from streameval.core.snapshot import Notice

_LARGEST_FRACTION = 1.5
"""A box may reach past the edge of its image."""
_LARGEST_PERCENTAGE = 102
_FIELDS = ("detections", "objects")


def note_sizes(signs: Counter[str], field: str, largest: Array | float) -> None:
    """`largest` is each record's largest coordinate, or 0 if it has no box."""
    signs[field] += int(np.count_nonzero(largest))
    signs[f"{field} in fractions"] += int(np.count_nonzero((largest > 0) & (largest <= _LARGEST_FRACTION)))
    signs[f"{field} over 100"] += int(np.count_nonzero(largest > _LARGEST_PERCENTAGE))


def unit_notices(signs: Counter[str], box_units: str, hits: float, objects: float, least: int) -> Iterator[Notice]:
    """The pixels of a small image look like percentages, so those two are told apart only if few boxes are hits."""
    fields = [field for field in _FIELDS if signs[field] > least // 10]
    fractions = [field for field in fields if signs[f"{field} in fractions"] > signs[field] / 2]
    large = [field for field in fields if signs[f"{field} over 100"] > signs[field] / 4]
    small = [field for field in fields if signs[f"{field} over 100"] <= signs[field] / 50]
    if fractions and (others := [field for field in fields if field not in fractions]):
        unit = "pixels" if large else "pixels or percent"
        text = f"`{fractions[0]}` look like fractions of the image, and `{others[0]}` like {unit}"
        yield Notice("units", f"{text}; send both in one unit")
    elif large and small and hits < objects / 20:
        text = f"`{small[0]}` look like percent of the image, and `{large[0]}` like pixels, so hardly any boxes meet"
        yield Notice("units", f"{text}; send both in one unit")
    elif fractions and box_units != "fraction":
        yield Notice("units", "no box has a coordinate much above 1; set `box_units: fraction`")
    elif fields and not fractions and (box_units == "fraction" or (box_units == "percent" and large == fields)):
        other = "" if large else ", or `percent` if they run from 0 to 100"
        yield Notice("units", f"the boxes look like pixels; set `box_units: pixels`{other}")
