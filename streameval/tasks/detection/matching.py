"""From images' boxes to tables of hits and false alarms. After this no box is needed, so the windows keep none."""

import numpy as np

from streameval.core.arrays import Array, distinct, pieces, ranks_in_runs
from streameval.core.batches import Pairs
from streameval.core.columns import (
    lengths_of,
    unpack,
)
from streameval.stats import boxes
from streameval.stats.counts import Counts
from streameval.stats.histogram import Histograms
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS
from streameval.stats.sums import to_fixed
from streameval.stats.tables import CountsTable, HistogramsTable, Tables
from streameval.tasks.class_codes import BACKGROUND, CLASS_BITS, ONE_CLASS, TWO_CLASSES, Classes
from streameval.tasks.classes.many import matrix_keys
from streameval.tasks.detection import exact
from streameval.tasks.detection.records import DETECTION, OBJECT, DetectionConfig, ExactConfig, best_detections, exempt

COCO_THRESHOLDS = np.linspace(0.5, 0.95, 10)
AREAS = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
RECALL_DEPTHS = (1, 10)
"""COCO also reports recall with only this many detections for each class of an image."""

RECALLED = CountsTable("recalled", 4, ONE_CLASS)
"""For each size and class: the objects, and the hits at each depth."""
WORKING = CountsTable("working", 4, ONE_CLASS)
"""For each class, at the working thresholds: hits, false alarms, and the two parts of the hits' summed overlap."""
MATRIX = CountsTable("matrix", words=TWO_CLASSES)

_MAX_WORK = 2_000_000


def boxes_table(config: DetectionConfig) -> HistogramsTable:
    """For each size and class, by score: the hits at each IoU threshold, then the false alarms at each.

    An exact replay has only what its curves and slices need.
    """
    return HistogramsTable("boxes", 2 * (len(COCO_THRESHOLDS) if config.protocol == "coco" else 1), ONE_CLASS)


def sizes_reported(config: DetectionConfig) -> int:
    """How many of `AREAS`. COCO's small, medium and large are in pixels."""
    return len(AREAS) if config.protocol == "coco" and config.box_units == "pixels" else 1


def detail(area: int, code: int = 0) -> int:
    """The key of one class in one range of areas."""
    return area << CLASS_BITS | code


def in_parts(pairs: Pairs) -> list[slice]:
    """Runs of images small enough that all their pairs of boxes fit in memory at once."""
    detections = lengths_of(pairs.prediction).astype(np.int64) // DETECTION.itemsize
    return pieces(detections * (lengths_of(pairs.label) // OBJECT.itemsize + 10), _MAX_WORK)


class Matching:
    def __init__(self, rows: Rows, pairs: Pairs, config: DetectionConfig, classes: Classes) -> None:
        self._rows, self._config, self._ids, self._names = rows, config, pairs.id, classes.names
        self._is_coco = config.protocol == "coco"
        self._detections, self._images = best_detections(pairs.prediction, config.max_detections)
        self._objects, self._object_images = unpack(pairs.label, OBJECT)
        self._is_confident = config.flags(self._detections["score"], pairs, self._images)
        self._groups = self._images << CLASS_BITS | self._detections["code"]
        self._codes, self._object_codes = (
            classes.folded(own["code"]).astype(np.int64) for own in (self._detections, self._objects)
        )
        crowds = exempt(self._objects, config)
        self._working = config.working_iou  # the last of the thresholds
        thresholds = np.append(COCO_THRESHOLDS if self._is_coco else [], self._working)
        limits = np.array(list(AREAS.values())[: sizes_reported(config)])
        self._ignored = (crowds | _outside(self._objects["area"], limits)).T
        object_groups = self._object_images << CLASS_BITS | self._objects["code"]
        self._found = self._overlaps(slice(None), self._groups, slice(None), object_groups, thresholds.min())
        # Few detections lie on any object, so only those are matched.
        near, places = distinct(self._found.detection)
        of_near = self._found._replace(detection=places)
        if self._is_coco:
            matches = boxes.match_greedily(of_near, self._groups[near], thresholds, self._ignored, crowds)
        else:
            matches = boxes.match_best_only(of_near, len(near), crowds)
        self._matches = np.full(len(self._groups), boxes.UNMATCHED)
        self._matches[near] = matches[:, 0, -1]
        # An unmatched detection indexes the extra last row, and so is no hit.
        counts_as_hit = np.vstack((~self._ignored[self._found.object], np.zeros(len(limits), bool)))
        # Both are sizes × detections, with a bit for each threshold.
        bits = (1 << np.arange(len(thresholds))).astype(np.uint16)
        self._hits, unmatched = (np.full((len(limits), len(self._groups)), one, np.uint16) for one in (0, bits.sum()))
        self._hits[:, near] = (counts_as_hit[matches, np.arange(len(limits))[:, None]] @ bits).T
        unmatched[:, near] = ((matches == boxes.UNMATCHED) @ bits).T
        sides = self._detections["box"]
        self._false_alarms = unmatched * ~_outside(sides[:, 2] * sides[:, 3], limits)
        self._working_bit, self._swept = bits[-1], bits[:-1] if self._is_coco else bits

    def tables(self, capacities: tuple[int, int]) -> Tables:
        is_exact, swept = isinstance(self._config, ExactConfig), self._swept.sum(dtype=np.uint16)
        hits, false_alarms, ranks = self._hits & swept, self._false_alarms & swept, ranks_in_runs(self._groups)
        by_score, recalled = [], []
        for area in range(len(hits)):
            rows = self._rows.whole if area else self._rows
            if not (area and is_exact):  # the curves and the slices need the first
                by_score.append(self._histograms(rows, area, hits[area], false_alarms[area], capacities))
            used = np.flatnonzero(hits[area])
            found = np.bitwise_count(hits[area, used]).astype(np.int64)
            by_depth = (0, *(found * (ranks[used] < n) for n in RECALL_DEPTHS), found)
            recalled.append(rows.take(self._images[used]).count(detail(area) | self._codes[used], by_depth))
            wanted = (~self._ignored[:, area], 0, 0, 0)
            recalled.append(rows.take(self._object_images).count(detail(area) | self._object_codes, wanted))
        tables: Tables = {PAIRS: self._rows.count(), RECALLED: Counts.merge(recalled)}
        tables[boxes_table(self._config)] = by_score[0] if len(by_score) == 1 else Histograms.merge(by_score)
        if is_exact:
            outcomes = np.zeros(len(ranks), exact.OUTCOME)
            outcomes["score"], outcomes["code"] = self._detections["score"], self._codes
            outcomes["hits"][:, : len(hits)], outcomes["false_alarms"][:, : len(hits)] = hits.T, false_alarms.T
            tables[exact.IMAGES] = exact.kept_images(self._rows, self._ids, outcomes, self._images, self._names)
        return tables | self._working_tables()

    def _histograms(
        self, rows: Rows, area: int, hits: Array, false_alarms: Array, capacities: tuple[int, int]
    ) -> Histograms:
        is_for_curves = isinstance(self._config, ExactConfig) and not self._config.slices
        bits = self._swept[:1] if is_for_curves else self._swept
        used = np.flatnonzero(hits | false_alarms)
        counts = np.vstack([side[used] & bits[:, None] != 0 for side in (hits, false_alarms)]).view(np.int8)
        keys, scores = detail(area) | self._codes[used], self._detections["score"][used]
        return rows.take(self._images[used]).histograms(keys, scores, counts, capacities, self._config.probability)

    def wrong_boxes(self) -> list[tuple[Array, Array]]:
        """The class and the image of each false alarm, and of each missed object, at the working thresholds."""
        _, false_alarms, missed = self._working_outcomes()
        return [
            (self._detections["code"][false_alarms], self._images[false_alarms]),
            (self._objects["code"][missed], self._object_images[missed]),
        ]

    def by_image(self) -> Array:
        """Rows of hits, false alarms, missed objects and the hits' summed overlap, at the working thresholds."""
        (hits, false_alarms, missed), size = self._working_outcomes(), len(self._rows)
        images = (self._images[hits], self._images[false_alarms], self._object_images[missed])
        overlap = np.bincount(images[0], self._found.iou[self._matches[hits]], size)
        return np.array([*(np.bincount(own, minlength=size) for own in images), overlap])

    def _working_outcomes(self) -> tuple[Array, Array, Array]:
        """Which detections are hits, which are false alarms, and which objects are missed."""
        sides = (self._hits, self._false_alarms)
        hits, false_alarms = ((side[0] & self._working_bit != 0) & self._is_confident for side in sides)
        missed = ~self._ignored[:, 0]
        missed[self._found.object[self._matches[hits]]] = False
        return hits, false_alarms, missed

    def _working_tables(self) -> Tables:
        hits, false_alarms, missed = self._working_outcomes()
        codes, used = self._codes, np.flatnonzero(hits | false_alarms)
        overlap = np.zeros(len(used))
        overlap[hits[used]] = self._found.iou[self._matches[hits]]
        quantities = (hits[used], false_alarms[used], *to_fixed(overlap))
        working = self._rows.take(self._images[used]).count(codes[used], quantities)

        spare, lost = np.flatnonzero(false_alarms), np.flatnonzero(missed)
        spare = spare[np.lexsort((-self._detections["score"][spare], self._images[spare]))]
        mistaken_for = self._mistaken_for(spare, lost)
        unseen = np.setdiff1d(lost, mistaken_for)
        object_codes = np.append(self._object_codes, BACKGROUND)
        actual = np.concatenate((codes[hits], object_codes[mistaken_for], object_codes[unseen]))
        predicted = np.concatenate((codes[hits], codes[spare], np.full(len(unseen), BACKGROUND)))
        images = np.concatenate((self._images[hits], self._images[spare], self._object_images[unseen]))
        return {WORKING: working, MATRIX: self._rows.whole.take(images).count(matrix_keys(actual, predicted))}

    def _mistaken_for(self, spare: Array, lost: Array) -> Array:
        """For each false positive, the missed object of another class that it lies on, or UNMATCHED."""
        images = self._images[spare]
        found = self._overlaps(spare, images, lost, self._object_images[lost], self._working)
        differs = self._detections["code"][spare[found.detection]] != self._objects["code"][lost[found.object]]
        found, none = found.only(differs), np.zeros(len(lost), bool)
        matches = boxes.match_greedily(found, images, np.array([self._working]), none[:, None], none)[:, 0, 0]
        objects: Array = np.append(lost[found.object], boxes.UNMATCHED)[matches]
        return objects

    def _overlaps(
        self, detections: Array | slice, groups: Array, objects: Array | slice, object_groups: Array, least: float
    ) -> boxes.Overlaps:
        ours, theirs = self._detections["box"][detections], self._objects[objects]
        is_voc, edge = not self._is_coco, self._config.edge
        return boxes.overlaps(
            ours, groups, theirs["box"], object_groups, exempt(theirs, self._config), least, is_voc, edge
        )


def _outside(areas: Array, limits: Array) -> Array:
    """Limits × areas."""
    outside: Array = (areas < limits[:, :1]) | (areas > limits[:, 1:])
    return outside
