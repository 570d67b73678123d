"""A detector's config, and an image's detections and objects as packed arrays."""

from typing import Annotated, Literal

import numpy as np
from msgspec import Meta, structs

from streameval.core.arrays import Array, ranks_in_runs
from streameval.core.columns import Column, unpack
from streameval.core.config import Positive
from streameval.tasks.class_codes import CLASS_BITS
from streameval.tasks.classes.many import check_classes
from streameval.tasks.scoring import ThresholdConfig

DETECTION = np.dtype([("code", "<i2"), ("score", "<f8"), ("box", "<f8", 4)])
OBJECT = np.dtype([("code", "<i2"), ("flags", "u1"), ("area", "<f8"), ("box", "<f8", 4)])
CROWD, DIFFICULT = 1, 2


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

    def exactly(self, ids_are_text: bool = False) -> "ExactConfig":
        keys = structs.asdict(self)
        keys.setdefault("ids_are_text", ids_are_text)
        return ExactConfig(**keys)


class ExactConfig(DetectionConfig, kw_only=True):
    ids_are_text: bool
    """Whether images sort by their ids' characters. Otherwise the numbers in the ids sort by value."""


def best_detections(payloads: Column, max_detections: int) -> tuple[Array, Array]:
    """At most so many for each class of an image, as COCO has it; and the image of each."""
    detections, images = unpack(payloads, DETECTION)
    is_kept = ranks_in_runs(images << CLASS_BITS | detections["code"]) < max_detections
    return (detections, images) if is_kept.all() else (detections[is_kept], images[is_kept])


def exempt(objects: Array, config: DetectionConfig) -> Array:
    """The objects that need not be found. COCO's rules know crowds, and no difficult objects."""
    is_exempt: Array = objects["flags"] & (CROWD if config.protocol == "coco" else CROWD | DIFFICULT) != 0
    return is_exempt
