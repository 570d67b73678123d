"""From images' boxes to tables of hits and false alarms. After this no box is needed, so the windows keep none."""

import numpy as np

from streameval.core.arrays import Array, pieces, ranks_in_runs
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
from streameval.tasks.detection.records import DETECTION, OBJECT, DetectionConfig, best_detections, exempt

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
    """For each size and class, by score: the hits at each IoU threshold, then the false alarms at each."""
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
        self._rows, self._config = rows, config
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
        self._ignored = crowds[:, None] | _outside(self._objects["area"], limits)
        object_groups = self._object_images << CLASS_BITS | self._objects["code"]
        self._found = self._overlaps(slice(None), self._groups, slice(None), object_groups, thresholds.min())
        if self._is_coco:
            self._matches = boxes.match_greedily(self._found, self._groups, thresholds, self._ignored, crowds)
        else:
            self._matches = boxes.match_best_only(self._found, len(self._groups), crowds)
        # An unmatched detection indexes the extra last row, and so is no hit.
        counts_as_hit = np.vstack((~self._ignored[self._found.object], np.zeros(len(limits), bool)))
        self._hits = counts_as_hit[self._matches, np.arange(len(limits))[:, None]]
        outside = _outside(self._detections["box"][:, 2:].prod(axis=1), limits)
        self._false_alarms = (self._matches == boxes.UNMATCHED) & ~outside[:, :, None]

    def tables(self, capacities: tuple[int, int]) -> Tables:
        swept = slice(-1) if self._is_coco else slice(None)
        ranks, codes = ranks_in_runs(self._groups), self._codes
        by_score, recalled = [], []
        for area in range(self._ignored.shape[1]):
            rows = self._rows.whole if area else self._rows
            hits = self._hits[:, area, swept]
            outcomes = np.hstack((hits, self._false_alarms[:, area, swept]))
            used = np.flatnonzero(outcomes.any(axis=1))
            items, keys = rows.take(self._images[used]), detail(area) | codes[used]
            scores, counts = self._detections["score"][used], np.ascontiguousarray(outcomes[used].T, np.int8)
            by_score.append(items.histograms(keys, scores, counts, capacities, self._config.probability))
            found = hits[used].sum(axis=1)
            recalled.append(items.count(keys, (0, *(found * (ranks[used] < n) for n in RECALL_DEPTHS), found)))
            wanted = (~self._ignored[:, area], 0, 0, 0)
            recalled.append(rows.take(self._object_images).count(detail(area) | self._object_codes, wanted))
        tables: Tables = {PAIRS: self._rows.count(), boxes_table(self._config): Histograms.merge(by_score)}
        return tables | {RECALLED: Counts.merge(recalled)} | self._working_tables()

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
        overlap = np.bincount(images[0], self._found.iou[self._matches[hits, 0, -1]], size)
        return np.array([*(np.bincount(own, minlength=size) for own in images), overlap])

    def _working_outcomes(self) -> tuple[Array, Array, Array]:
        """Which detections are hits, which are false alarms, and which objects are missed."""
        confident = self._is_confident
        hits, missed = self._hits[:, 0, -1] & confident, ~self._ignored[:, 0]
        missed[self._found.object[self._matches[hits, 0, -1]]] = False
        return hits, self._false_alarms[:, 0, -1] & confident, missed

    def _working_tables(self) -> Tables:
        hits, false_alarms, missed = self._working_outcomes()
        matches = self._matches[hits, 0, -1]
        overlap = np.zeros(len(hits))
        overlap[hits] = self._found.iou[matches]
        codes = self._codes
        working = self._rows.take(self._images).count(codes, (hits, false_alarms, *to_fixed(overlap)))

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
    outside: Array = (areas[:, None] < limits[:, 0]) | (areas[:, None] > limits[:, 1])
    return outside
