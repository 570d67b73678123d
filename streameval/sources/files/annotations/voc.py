"""Pascal VOC's XML files, as its own data, labelImg, CVAT and Roboflow have them."""

from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from streameval.core.errors import Failure
from streameval.sources.files.annotations.image import Box, Image, Size
from streameval.sources.files.content import read_text


def read_voc(path: Path, encoding: str, needs_scores: bool) -> Image:
    try:
        root = ElementTree.fromstring(read_text(path, encoding).strip() or "<annotation/>")
    except ElementTree.ParseError as error:
        raise Failure(f"{path} is not valid XML: {error}") from None
    if root.tag != "annotation":
        raise Failure(f"{path} is not in VOC's format: it starts with <{root.tag}>, and not with <annotation>")
    boxes = []
    for number, one in enumerate(root.findall("object"), 1):  # not the parts of an object, such as a person's head
        try:
            boxes.append(_box(one, needs_scores))
        except ValueError as problem:
            raise Failure(f"{path}: object {number} {problem}") from None
    return Image(path, boxes, "pixels", _size(root))


def _box(one: Element, needs_scores: bool) -> Box:
    if not (name := one.findtext("name", "").strip()):
        raise ValueError("has no <name>")
    left, top, right, bottom = (_number(one, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
    sides = left, top, right - left, bottom - top
    if min(sides[2:]) < 0:
        raise ValueError("has an <xmax> or <ymax> below its minimum")
    if needs_scores:
        return Box(name, sides, {"score": _number(one, "score", "confidence", "conf")})
    flags = {flag: one.findtext(flag, "").strip() for flag in ("difficult", "iscrowd")}
    return Box(name, sides, {flag: text for flag, text in flags.items() if text != "Unspecified"})


def _number(element: Element, *paths: str) -> float:
    text = next(filter(None, map(element.findtext, paths)), "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise ValueError(f"has no number in {' or '.join(f'<{path}>' for path in paths)}") from None


def _size(root: Element) -> Size | None:
    """labelImg writes 0 for a picture that it could not measure."""
    try:
        size = _number(root, "size/width"), _number(root, "size/height")
    except ValueError:
        return None
    return size if min(size) > 0 else None
