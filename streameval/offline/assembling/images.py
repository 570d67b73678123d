"""Folders of YOLO or VOC files as records, in the format and the units of the config."""

import logging
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import msgspec
from msgspec import Struct

from streameval.core.errors import ConfigError, Failure
from streameval.core.plan import Plan
from streameval.offline.assembling.assembly import Assembly
from streameval.sources.files.annotations.folder import AnnotationFolder
from streameval.sources.files.annotations.image import Box, Image, Size, in_format, scale_between
from streameval.sources.files.annotations.names import Names
from streameval.sources.files.content import read_text
from streameval.sources.files.folders import Part
from streameval.tasks.detection.records import DetectionConfig

log = logging.getLogger(__name__)


class _CocoImage(Struct):
    id: int | str
    file_name: str = ""
    width: float = 0
    height: float = 0


class _Coco(Struct):
    images: list[_CocoImage]


def coco_images(paths: list[Path], encoding: str) -> dict[str, _CocoImage]:
    """By the stems of their files, if COCO annotations are among the paths."""
    images: dict[str, _CocoImage] = {}
    for path in (path for path in paths if path.is_file() and ".json" in path.suffixes):
        try:
            listed = msgspec.json.decode(read_text(path, encoding), type=_Coco, strict=False).images
        except msgspec.DecodeError:
            continue
        images |= {PureWindowsPath(one.file_name).stem or str(one.id): one for one in listed}
    return images


def assembled_images(
    config: DetectionConfig, folders: dict[Plan, AnnotationFolder], of_coco: dict[str, _CocoImage]
) -> list[Assembly]:
    """What one stream knows serves the other: the images' sizes, and the names of the classes."""
    images = {plan: folder.images(plan.stream == "predictions") for plan, folder in folders.items()}
    sizes = {stem: (one.width, one.height) for stem, one in of_coco.items() if min(one.width, one.height) > 0}
    sizes |= {one.path.stem: one.size for own in images.values() for one in own if one.size}
    names = {plan: folder.names() for plan, folder in folders.items()}
    listed = Names("`classes`", dict(enumerate(config.classes))) if config.classes else None
    shared = next(filter(None, [*reversed(names.values()), listed]), None)
    has_words = any(isinstance(name := box.name, str) and not name.isdecimal() for box in _boxes(images))
    if not shared and (has_words or of_coco) and any(isinstance(box.name, int) for box in _boxes(images)):
        raise ConfigError(
            "the YOLO files number their classes, and the other stream names them. Put classes.txt or data.yaml in "
            "their folder, give that file as a further path, or list `classes` in YOLO's order"
        )
    assemblies = []
    for plan, folder in folders.items():
        assembly, own_names = Assembly(folder.path, plan, "file", omits_empty=True), names[plan] or shared
        if own_names and folder.format == "YOLO":
            log.info("%s: the names of the classes are those in %s", folder.path, own_names.origin)
        for image in images[plan]:
            stem, columns = image.path.stem, Part(image.path).columns
            model = columns.get(plan.spelled("model")) or "" if plan.stream == "predictions" else ""
            key = str(of_coco[stem].id) if stem in of_coco else stem
            if of_coco and stem not in of_coco:
                raise Failure(f"{image.path} is of an image that the annotation file does not list")
            if twin := assembly.records.get((key, model)):
                raise Failure(f"{twin.place} and {image.path} are of images with one name; give one folder of the two")
            boxes = _converted(image, image.size or sizes.get(stem), own_names, config)
            assembly.put(key, model, str(image.path), boxes, columns)
        for picture in folder.pictures() if plan.stream == "labels" else ():
            if (picture.stem, "") not in assembly.records:
                assembly.put(picture.stem, "", str(picture), [], {})
        assemblies.append(assembly)
    return assemblies


def _boxes(images: dict[Plan, list[Image]]) -> Iterator[Box]:
    return (box for own in images.values() for image in own for box in image.boxes)


def _converted(image: Image, size: Size | None, names: Names | None, config: DetectionConfig) -> list[dict[str, Any]]:
    if not image.boxes:
        return []
    if (scale := scale_between(image.units, config.box_units, size)) is None:
        raise ConfigError(
            f"{image.path} has its boxes in {image.units.replace('fraction', 'fractions of the image')}, but "
            f"`box_units` is {config.box_units}, and no VOC or COCO file gives the size of that image. "
            f"Set `box_units: {image.units}`, with the other stream in those units too"
        )
    boxes = []
    for name, sides, extras in image.boxes:
        if names and isinstance(name, int) and name not in names.by_number:
            raise Failure(f"{image.path} has the class {name}, which is not among those in {names.origin}")
        named = names.by_number[name] if names and isinstance(name, int) else name
        boxes.append({"class": named, "bbox": in_format(sides, scale, config.box_format)} | extras)
    return boxes
