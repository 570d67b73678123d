"""Reading an image's detections and objects into packed arrays."""

import math
from collections import Counter
from itertools import chain
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from streameval.core.arrays import Array, ranks_in_runs
from streameval.core.columns import Column, unpack
from streameval.core.config import Positive
from streameval.core.errors import Rejection
from streameval.tasks.class_codes import CLASS_BITS, Classes
from streameval.tasks.classes.many import check_classes
from streameval.tasks.detection.units import note_sizes
from streameval.tasks.scoring import ThresholdConfig

DETECTION = np.dtype([("code", "<i2"), ("score", "<f8"), ("box", "<f8", 4)])
OBJECT = np.dtype([("code", "<i2"), ("flags", "u1"), ("area", "<f8"), ("box", "<f8", 4)])
CROWD, DIFFICULT = 1, 2
_FLAG_WORDS = dict.fromkeys(("", "0", "0.0", "false", "no"), False) | dict.fromkeys(("1", "1.0", "true", "yes"), True)

_LARGEST_COORDINATE = 1e9


class DetectionConfig(ThresholdConfig, kw_only=True):
    box_format: Literal["xywh", "xyxy", "cxcywh"]
    protocol: Literal["coco", "voc", "voc2007"] = "coco"
    iou_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.5
    box_units: Literal["pixels", "fraction", "percent"] = "pixels"
    max_detections: Positive = 100
    max_boxes: Positive = 2500
    classes: list[str] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        check_classes(self.classes, self.max_classes)

    @property
    def working_iou(self) -> float:
        """An overlap of exactly 1 is within rounding of identical boxes."""
        return min(self.iou_threshold, 1 - 1e-10)

    @property
    def edge(self) -> float:
        """What a box's sides gain: VOC counts both end pixels."""
        return float(self.protocol != "coco" and self.box_units == "pixels")


class _Box(Struct, kw_only=True, gc=False):
    name: str | int | float = field(name="class")
    bbox: tuple[float, float, float, float]


class _Detection(_Box, kw_only=True, gc=False):
    score: float


class _Object(_Box, kw_only=True, gc=False):
    area: float | None = None
    iscrowd: Any = None
    is_crowd: Any = None
    difficult: Any = None
    is_difficult: Any = None

    @property
    def flags(self) -> int:
        is_crowd = _is_set(self.iscrowd or self.is_crowd, "iscrowd")
        return CROWD * is_crowd | DIFFICULT * _is_set(self.difficult or self.is_difficult, "difficult")


class BoxReader:
    """In `signs` it counts what the boxes' units seem to be."""

    def __init__(self, config: DetectionConfig, classes: Classes, signs: Counter[str]) -> None:
        self._config, self._classes, self._signs = config, classes, signs
        self.listed_codes = classes.declare(config.classes, config)

    def detections(self, value: Any) -> bytes:
        """By class and falling score."""
        items, packed = self._read(value, list[_Detection], DETECTION, "detections")
        scores = [item.score for item in items]
        if not all(map(math.isfinite, scores)):
            raise Rejection("has a score that is not finite", "detections")
        packed["score"] = self._config.read_scores(scores, "detections")
        packed["code"] = self._codes(items, "detections")
        return packed[np.lexsort((-packed["score"], packed["code"]))].tobytes()

    def objects(self, value: Any) -> bytes:
        items, packed = self._read(value, list[_Object], OBJECT, "objects")
        packed["flags"] = [item.flags for item in items]
        box_areas = packed["box"][:, 2:].prod(axis=1).tolist()
        packed["area"] = [area if item.area is None else item.area for item, area in zip(items, box_areas, strict=True)]
        if not (np.isfinite(packed["area"]) & (packed["area"] >= 0)).all():
            raise Rejection("has an area that is negative or not finite", "objects")
        packed["code"] = self._codes(items, "objects")
        return packed[np.argsort(packed["code"], kind="stable")].tobytes()

    def _read(self, value: Any, kind: Any, dtype: np.dtype[Any], field: str) -> tuple[list[Any], Array]:
        if isinstance(value, list) and len(value) > self._config.max_boxes:
            raise Rejection(f"has more than max_boxes ({self._config.max_boxes})", field, "too_large")
        items = _typed(value, kind, field)
        boxes = np.fromiter(chain.from_iterable([item.bbox for item in items]), float).reshape(-1, 4)
        largest = float(np.abs(boxes).max(initial=0))
        if not largest <= _LARGEST_COORDINATE:
            raise Rejection("has a box that is not finite, or is beyond ±1e9", field)
        note_sizes(self._signs, field, largest)
        if self._config.box_format == "xyxy":
            boxes[:, 2:] -= boxes[:, :2]
        elif self._config.box_format == "cxcywh":
            boxes[:, :2] -= boxes[:, 2:] / 2
        if (boxes[:, 2:] < 0).any():
            raise Rejection(f"has an inverted box; is `box_format: {self._config.box_format}` right?", field)
        packed = np.zeros(len(items), dtype)
        packed["box"] = boxes
        return items, packed

    def _codes(self, items: list[Any], field: str) -> list[int]:
        given = [item.name for item in items]
        known: list[Any] = list(map(self._classes.codes.get, given))
        if None not in known and max(known, default=0) <= self._classes.shown:
            return known
        distinct = list(dict.fromkeys(given))
        codes = self._classes.codes_of(self._classes.read(distinct, field, self._config), field == "objects")
        return list(map(dict(zip(distinct, codes, strict=True)).__getitem__, given))


def best_detections(payloads: Column, max_detections: int) -> tuple[Array, Array]:
    """At most so many for each class of an image, as COCO has it; and the image of each."""
    detections, images = unpack(payloads, DETECTION)
    is_kept = ranks_in_runs(images << CLASS_BITS | detections["code"]) < max_detections
    return (detections, images) if is_kept.all() else (detections[is_kept], images[is_kept])


def exempt(objects: Array, config: DetectionConfig) -> Array:
    """The objects that need not be found. COCO's rules know crowds, and no difficult objects."""
    is_exempt: Array = objects["flags"] & (CROWD if config.protocol == "coco" else CROWD | DIFFICULT) != 0
    return is_exempt


def _is_set(flag: Any, key: str) -> bool:
    if not flag:
        return False
    if (is_set := _FLAG_WORDS.get(str(flag).strip().lower())) is None:
        raise Rejection(f"has a box whose `{key}` is neither 0 nor 1, nor true or false", "objects")
    return is_set


def _typed(value: Any, kind: Any, field: str) -> list[Any]:
    try:
        items: list[Any] = msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, OverflowError, UnicodeError) as error:
        is_missing = "missing required field" in str(error)
        raise Rejection(
            f"is not a list of boxes: {error}", field, "missing_field" if is_missing else "bad_value"
        ) from None
    return items
