"""Reading an image's detections and objects into packed arrays."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from streameval.core.arrays import Array, ranks_in_runs
from streameval.core.config import Positive
from streameval.core.errors import Rejection
from streameval.tasks.classes.codes import Classes
from streameval.tasks.classes.many import check_classes
from streameval.tasks.scoring import ThresholdConfig

DETECTION = np.dtype([("code", "<i2"), ("score", "<f8"), ("box", "<f8", 4)])
OBJECT = np.dtype([("code", "<i2"), ("crowd", "?"), ("area", "<f8"), ("box", "<f8", 4)])

_LARGEST_COORDINATE = 1e9


class DetectionConfig(ThresholdConfig, kw_only=True):
    box_format: Literal["xywh", "xyxy", "cxcywh"]
    protocol: Literal["coco", "voc", "voc2007"] = "coco"
    iou_threshold: Annotated[float, Meta(gt=0, le=1)] = 0.5
    max_detections: Positive = 100
    classes: list[str] = []

    def __post_init__(self) -> None:
        super().__post_init__()
        check_classes(self.classes, self.max_classes)


class _Box(Struct, kw_only=True, gc=False):
    name: str | int | float = field(name="class")
    bbox: tuple[float, float, float, float]


class _Detection(_Box, kw_only=True, gc=False):
    score: float


class _Object(_Box, kw_only=True, gc=False):
    iscrowd: bool | None = None
    area: float | None = None


class BoxReader:
    def __init__(self, config: DetectionConfig, classes: Classes) -> None:
        self._config = config
        self._classes = classes
        classes.declare(config.classes, config)

    def detections(self, value: Any) -> bytes:
        """By class and falling score, and cut to `max_detections` for each class, as COCO does."""
        items = _typed(value, list[_Detection], "detections")
        scores = np.array([item.score for item in items])
        if not np.isfinite(scores).all():
            raise Rejection("has a score that is not finite", "detections")
        self._config.check_scale(scores.min(initial=0), scores.max(initial=0), "detections")
        packed = self._packed(items, DETECTION, "detections")
        packed["score"] = scores
        packed = packed[np.lexsort((-scores, packed["code"]))]
        if len(packed) > self._config.max_detections:
            packed = packed[ranks_in_runs(packed["code"]) < self._config.max_detections]
        return packed.tobytes()

    def objects(self, value: Any) -> bytes:
        items = _typed(value, list[_Object], "objects")
        packed = self._packed(items, OBJECT, "objects")
        packed["crowd"] = [bool(item.iscrowd) for item in items]
        box_areas = packed["box"][:, 2:].prod(axis=1).tolist()
        packed["area"] = [area if item.area is None else item.area for item, area in zip(items, box_areas, strict=True)]
        if not (np.isfinite(packed["area"]) & (packed["area"] >= 0)).all():
            raise Rejection("has an area that is negative or not finite", "objects")
        return packed[np.argsort(packed["code"], kind="stable")].tobytes()

    def _packed(self, items: list[Any], dtype: np.dtype[Any], field: str) -> Array:
        boxes = np.array([item.bbox for item in items]).reshape(-1, 4)
        if not (np.abs(boxes) <= _LARGEST_COORDINATE).all():
            raise Rejection("has a box that is not finite, or is beyond ±1e9", field)
        if self._config.box_format == "xyxy":
            boxes[:, 2:] -= boxes[:, :2]
        elif self._config.box_format == "cxcywh":
            boxes[:, :2] -= boxes[:, 2:] / 2
        if (boxes[:, 2:] < 0).any():
            raise Rejection(f"has an inverted box; is `box_format: {self._config.box_format}` right?", field)
        packed = np.zeros(len(items), dtype)
        known = self._classes.codes
        packed["box"] = boxes
        packed["code"] = [known.get(item.name) or self._classes.code(item.name, field, self._config) for item in items]
        return packed


def _typed(value: Any, kind: Any, field: str) -> list[Any]:
    try:
        items: list[Any] = msgspec.convert(value, kind, strict=False)
    except (msgspec.ValidationError, OverflowError, UnicodeError) as error:
        is_missing = "missing required field" in str(error)
        raise Rejection(
            f"is not a list of boxes: {error}", field, "missing_field" if is_missing else "bad_value"
        ) from None
    return items
