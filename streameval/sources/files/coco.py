"""COCO's own annotation and results files, as one record for each image."""

import logging
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct

from streameval.core.arrays import Array, starts_of
from streameval.core.errors import Failure
from streameval.sources.files.coco_results import Results, sides_of
from streameval.stats.boxes import overlaps

log = logging.getLogger(__name__)

_HAS_FOLDER = re.compile(r"[/\\:]")


class _Named(Struct):
    id: int | str
    name: str = ""


class _Image(Struct):
    id: int | str
    file_name: str | None = None


class _Object(Struct, gc=False):
    category_id: int | str
    image_id: int | str | None = None
    bbox: Any = None
    iscrowd: Any = None
    area: Any = None
    difficult: Any = None
    ignore: Any = None
    attributes: Any = None

    def as_label(self, name: str) -> dict[str, Any]:
        """Converters from VOC keep its flag in one of three places."""
        attribute = isinstance(self.attributes, dict) and self.attributes.get("difficult")
        difficult = self.difficult or self.ignore or attribute
        return {"class": name, "bbox": self.bbox, "iscrowd": self.iscrowd, "difficult": difficult, "area": self.area}


class _Annotations(Struct):
    images: list[_Image]
    annotations: list[_Object]
    categories: list[_Named] = []


def decode_annotations(text: str) -> Any:
    """Sound annotations without their masks, which are most of such a file. Any other JSON as it is."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(text, type=_Annotations)
    return msgspec.json.decode(text)


def is_annotations(document: Any) -> bool:
    if not isinstance(document, dict):
        return isinstance(document, _Annotations)
    return "annotations" in document and "images" in document


def is_results(document: Any) -> bool:
    if not isinstance(document, list):
        return isinstance(document, Results)
    return all(isinstance(item, dict) and "category_id" in item for item in document[:1])


def refuse_lone_results(document: Any, path: Path) -> None:
    if document and is_results(document) and "bbox" in document[0]:
        raise Failure(f"{path} holds COCO results, so --labels must be the annotation file that lists the images")


class Converted(NamedTuple):
    predictions: pa.RecordBatch | list[Any]
    labels: list[Any]
    unknown_categories: list[str]
    has_text_ids: bool


def as_records(result_files: list[Any], annotation_files: list[Any]) -> Converted:
    """An image that no result names has no detections."""
    try:
        parts = msgspec.convert(annotation_files, list[_Annotations])
        found = Results.joined([one if isinstance(one, Results) else Results.of_document(one) for one in result_files])
    except msgspec.ValidationError as error:
        raise Failure(f"this is not in COCO's format: {error}") from None
    truth = _Annotations(
        *([item for part in parts for item in getattr(part, key)] for key in _Annotations.__struct_fields__)
    )
    used = {one.category_id for one in truth.annotations}
    known = {str(one.id) for one in truth.categories} | {*map(str, used)}
    names = {str(category.id): category.name for category in truth.categories}
    if len(set(names.values())) < len(names):
        names = {}  # two categories of one name must stay two
    classes = {one: names.get(str(one)) or str(one) for one in (*used, *found.categories)}
    rows = {image: row for row, image in enumerate(dict.fromkeys(str(one.id) for one in truth.images))}

    labels: list[Any] = [{"id": image, "objects": []} for image in rows]
    for one in truth.annotations:
        if (row := rows.get(str(one.image_id))) is None:
            raise _not_listed(one.image_id)
        labels[row]["objects"].append(one.as_label(classes[one.category_id]))
    images = _images_of(found, truth)
    for reference, image in zip(found.references, images, strict=True):
        if image not in rows:
            raise _not_listed(reference.image_id or reference.file_name)
    owners = np.array([rows[image] for image in images], np.int32)[found.reference_of]
    return Converted(
        _predictions(found, [classes[one] for one in found.categories], [*rows], owners),
        labels,
        sorted({*map(str, found.categories)} - known),
        any(isinstance(one.id, str) for one in truth.images),
    )


def _not_listed(image: object) -> Failure:
    return Failure(f"a box names the image {image!r}, which the annotation file does not list")


def _predictions(found: Results, classes: list[str], ids: list[str], owners: Array) -> pa.RecordBatch | list[Any]:
    if found.given:
        records: list[Any] = [{"id": image, "detections": []} for image in ids]
        for row, category, (bbox, score) in zip(owners.tolist(), found.category_of.tolist(), found.given, strict=True):
            records[row]["detections"].append({"class": classes[category], "bbox": bbox, "score": score})
        return records
    order = slice(None) if (owners[1:] >= owners[:-1]).all() else np.argsort(owners, kind="stable")
    named = pa.DictionaryArray.from_arrays(found.category_of[order], pa.array(classes, pa.string()))
    boxes = pa.FixedSizeListArray.from_arrays(found.boxes[order].ravel(), 4)
    items = pa.StructArray.from_arrays([named, found.scores[order], boxes], ["class", "score", "bbox"])
    detections = pa.ListArray.from_arrays(starts_of(np.bincount(owners, minlength=len(ids))), items)
    return pa.record_batch({"id": pa.array(ids, pa.string()), "detections": detections})


def _images_of(results: Results, truth: _Annotations) -> list[str]:
    """The id of the image of each of the references. Results name all their images in one way: by id, or by file."""
    references = results.references
    ids, listed = [str(one.image_id) for one in references], {str(image.id) for image in truth.images}
    are_ids = listed.issuperset(ids)
    by_name: dict[str, set[str]] = defaultdict(set)
    for image in truth.images:
        for spelling in _spellings(image.file_name or ""):
            by_name[spelling].add(str(image.id))
    names = [one.file_name or str(one.image_id) for one in references]
    # The first spelling that any image has: a folder's name tells two files of one name apart.
    matches = {name: next(filter(None, map(by_name.get, _spellings(name))), set()) for name in dict.fromkeys(names)}
    unclear = [name for name, found in matches.items() if len(found) != 1]
    if not unclear:
        only = {name: min(found) for name, found in matches.items()}
        by_file = [only[name] for name in names]
        is_in_doubt = are_ids and by_file != ids and not all(one.file_name for one in references)
        return _better_reading(results, ids, by_file, truth.annotations) if is_in_doubt else by_file
    if are_ids or sum(map(bool, matches.values())) <= len(listed.intersection(ids)):
        return ids
    how = (
        "is the name of several files in the annotation file"
        if matches[unclear[0]]
        else "the annotation file does not list"
    )
    raise Failure(f"a box names the image {unclear[0]!r}, which {how}")


def _better_reading(results: Results, by_id: list[str], by_file: list[str], objects: list[_Object]) -> list[str]:
    """Each number is both an image's id and a file's stem. A box on the wrong image seldom meets an object."""
    moved = np.not_equal(by_id, by_file)[results.reference_of]
    as_ids, as_files = (
        _count_on_objects(results.boxes[moved], results.reference_of[moved], owners, objects)
        for owners in (by_id, by_file)
    )
    if as_ids > 2 * as_files:
        return by_id
    are_files = as_files > 2 * as_ids
    log.warning(
        "the results' image_id may be the images' ids or the numbers in their file names. %d boxes lie on an object "
        "as ids and %d as file names, so they are read as %s. Give each result a `file_name` to settle it",
        as_ids,
        as_files,
        "file names" if are_files else "ids",
    )
    return by_file if are_files else by_id


def _count_on_objects(boxes: Array, references: Array, ids: list[str], objects: list[_Object]) -> int:
    _, images = np.unique([*ids, *(str(one.image_id) for one in objects)], return_inverse=True)
    object_boxes = np.array([sides_of(one.bbox) for one in objects]).reshape(-1, 4)
    ours, theirs = _by_image(boxes, images[references]), _by_image(object_boxes, images[len(ids) :])
    found = overlaps(*ours, *theirs, np.zeros(len(objects), bool), least=0.5, is_voc=False, edge=0)
    return len(np.unique(found.detection))


def _by_image(boxes: Array, images: Array) -> tuple[Array, Array]:
    order = np.argsort(images)
    return boxes[order], images[order]


def _spellings(file_name: str) -> list[str]:
    """From the fullest to the barest. Ultralytics gives the stem, and a stem of digits as a number."""
    whole = name = file_name
    if _HAS_FOLDER.search(file_name):  # parsing a path is slow
        path = PureWindowsPath(file_name)  # it takes both kinds of slash
        whole, name = path.as_posix(), path.name
    stem = name[:dot] if 0 < (dot := name.rfind(".")) < len(name) - 1 else name
    number = [stem.lstrip("0") or "0"] if stem.isdecimal() else []
    return [whole, name, stem, *number] if file_name else []
