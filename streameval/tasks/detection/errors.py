"""The types of box error at the working thresholds: counted, reported, and listed for examples."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streameval.core import metrics as m
from streameval.core.arrays import Array, starts_of
from streameval.core.batches import Pairs
from streameval.core.columns import Column, unpack
from streameval.core.metrics import Sample
from streameval.stats import boxes
from streameval.stats.box_errors import BACKGROUND_IOU, MISSED, TYPES, box_errors
from streameval.stats.counts import Counts
from streameval.stats.rows import Rows
from streameval.stats.summary import SeriesSummary
from streameval.stats.tables import CountsTable, Tables
from streameval.tasks.class_codes import CLASS_BITS, ONE_CLASS, Classes
from streameval.tasks.detection.records import OBJECT, DetectionConfig, best_detections, exempt

ERRORS = CountsTable("box_errors", len(TYPES) + 1, ONE_CLASS)
"""For each class of a whole model: the errors of each type, and the objects."""
TYPED_IMAGES = CountsTable("typed_images")
"""The images that `ERRORS` is of, whatever their weights. An earlier release's sums have none."""


class Errors:
    """Each has the class of its detection or, if it is a missed object, that object's."""

    def __init__(self, pairs: Pairs, config: DetectionConfig, classes: Classes) -> None:
        self._classes, self._size = classes, len(pairs)
        detections, images = best_detections(pairs.prediction, config.max_detections)
        is_confident = config.flags(detections["score"], pairs, images)
        self._detections, images = detections[is_confident], images[is_confident]
        objects, object_images = unpack(pairs.label, OBJECT)
        is_wanted = ~exempt(objects, config)
        self._objects, self._object_images = objects[is_wanted], object_images[is_wanted]
        # Of equal overlaps TIDE takes the first object, as VOC does.
        found = boxes.overlaps(
            self._detections["box"],
            images,
            self._objects["box"],
            self._object_images,
            crowds=np.zeros(len(self._objects), bool),
            least=min(BACKGROUND_IOU, config.working_iou),
            is_voc=True,
            edge=config.edge,
        )
        codes, object_codes = self._detections["code"], self._objects["code"]
        groups, object_groups = images << CLASS_BITS | codes, self._object_images << CLASS_BITS | object_codes
        self._found = errors = box_errors(found, groups, object_groups, config.working_iou)
        is_missed = errors.type == MISSED
        owners = np.append(groups[errors.detection[~is_missed]], object_groups[errors.object[is_missed]])
        self._images, self._codes = np.divmod(owners, 1 << CLASS_BITS)

    def tables(self, rows: Rows) -> Tables:
        rows, folded = rows.whole, self._classes.folded
        by_type = [self._found.type == one for one in range(len(TYPES))]
        errors = rows.take(self._images).count(folded(self._codes), (*by_type, 0))
        codes = folded(self._objects["code"]).astype(np.int64)
        objects = rows.take(self._object_images).count(codes, (*[0] * len(TYPES), 1))
        return {ERRORS: Counts.merge([errors, objects]), TYPED_IMAGES: rows.unweighted.count()}

    def listed(self) -> Column:
        """For each image, a list of its errors."""
        found = self._found
        ours, theirs = (pa.array(at, mask=at == boxes.UNMATCHED) for at in (found.detection, found.object))
        columns = {
            "type": pa.array(TYPES).take(found.type),
            "score": pa.array(self._detections["score"]).take(ours),
            "iou": pa.array(found.iou, from_pandas=True),
            "predicted": self._named(self._detections).take(ours),
            "actual": self._named(self._objects).take(theirs),
        }
        errors = pa.StructArray.from_arrays([*columns.values()], [*columns])
        starts = starts_of(np.bincount(self._images, minlength=self._size))
        return pa.ListArray.from_arrays(starts, errors.take(np.argsort(self._images, kind="stable")))

    def _named(self, items: Array) -> Column:
        columns = [self._classes.named(items["code"]), *items["box"].T]
        return pa.StructArray.from_arrays(columns, ["class", "x", "y", "width", "height"])


def report_errors(summary: SeriesSummary, names: list[str]) -> Iterator[Sample]:
    """Nothing unless every image's errors were typed."""
    if not summary.pairs or summary.total(TYPED_IMAGES) != summary.pairs:
        return
    table = summary.counts(ERRORS)
    for name, counts in zip(TYPES, table.dense(len(names)), strict=False):
        yield m.BOX_ERRORS(counts.sum().item(), type=name)
        for code in table.keys.tolist():
            yield m.CLASS_BOX_ERRORS(counts[code].item(), **{"type": name, "class": names[code]})
