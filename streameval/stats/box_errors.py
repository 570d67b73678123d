"""The type of each wrong box, by the rules of TIDE (Bolya et al., 2020), for many images at once."""

from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.boxes import UNMATCHED, Overlaps, match_greedily

TYPES = ("classification", "localisation", "both", "duplicate", "background", "missed")
CLASSIFICATION, LOCALISATION, BOTH, DUPLICATE, BACKGROUND, MISSED = range(len(TYPES))
BACKGROUND_IOU = 0.1
"""A detection that overlaps no object by more lies on the background."""


class BoxErrors(NamedTuple):
    """The wrong detections, and then the missed objects. Where an error lacks either, its index is UNMATCHED."""

    type: Array
    detection: Array
    object: Array
    iou: Array
    """NaN unless it has both."""


def box_errors(found: Overlaps, groups: Array, object_groups: Array, threshold: float) -> BoxErrors:
    """A group is a class in an image. `found` has the overlaps in each image, of any classes, from `BACKGROUND_IOU`."""
    is_alike = groups[found.detection] == object_groups[found.object]
    alike, unlike = found.only(is_alike), found.only(~is_alike)
    near, none = alike.only(alike.iou >= threshold), np.zeros(len(object_groups), bool)
    matches = match_greedily(near, groups, np.array([threshold]), none[:, None], none)[:, 0, 0]
    wrong = np.flatnonzero(matches == UNMATCHED)
    (own, own_iou), (other, other_iou) = (_closest(one, len(groups), wrong) for one in (alike, unlike))
    rules = {  # the first that holds
        LOCALISATION: (own_iou >= BACKGROUND_IOU) & (own_iou <= threshold),
        CLASSIFICATION: other_iou >= threshold,
        DUPLICATE: own_iou >= threshold,
        BOTH: other_iou > BACKGROUND_IOU,
    }
    types = np.select([*rules.values()], [*rules], BACKGROUND)
    sides = [(types == LOCALISATION) | (types == DUPLICATE), types != BACKGROUND]
    objects, ious = np.select(sides, [own, other], UNMATCHED), np.select(sides, [own_iou, other_iou], np.nan)
    # An object is not missed if mending one detection's place, or its class, would find it.
    is_missed = ~none
    is_missed[near.object[matches[matches != UNMATCHED]]] = False
    is_missed[objects[(types == LOCALISATION) | (types == CLASSIFICATION)]] = False
    missed = np.flatnonzero(is_missed)
    return BoxErrors(
        np.append(types, np.full(len(missed), MISSED)),
        np.append(wrong, np.full(len(missed), UNMATCHED)),
        np.append(objects, missed),
        np.append(ious, np.full(len(missed), np.nan)),
    )


def _closest(found: Overlaps, detections: int, wanted: Array) -> tuple[Array, Array]:
    """For some of the detections, the object that each overlaps most, and by how much."""
    best = np.full(detections, UNMATCHED)
    np.maximum.at(best, found.detection, np.arange(len(found.iou)))
    return np.append(found.object, UNMATCHED)[best[wanted]], np.append(found.iou, 0)[best[wanted]]
