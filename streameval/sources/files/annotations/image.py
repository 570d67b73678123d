"""One image's boxes, and their conversion to the format and the units of a config."""

from pathlib import Path
from typing import Any, NamedTuple

Size = tuple[float, float]
Sides = tuple[float, float, float, float]

_WHOLE = {"fraction": 1, "percent": 100}


class Box(NamedTuple):
    name: str | int
    """A number is a place in a list of classes."""
    sides: Sides
    """x, y, width and height."""
    extras: dict[str, Any]


class Image(NamedTuple):
    path: Path
    boxes: list[Box]
    units: str
    size: Size | None = None


def scale_between(units: str, wanted: str, size: Size | None) -> Size | None:
    """None if it takes the image's size, which is not known."""
    if units == wanted:
        return 1, 1
    own, other = ((_WHOLE[one],) * 2 if one in _WHOLE else size for one in (units, wanted))
    return (other[0] / own[0], other[1] / own[1]) if own and other else None


def in_format(sides: Sides, scale: Size, box_format: str) -> Sides:
    x, y, width, height = (side * factor for side, factor in zip(sides, scale * 2, strict=True))
    if box_format == "xyxy":
        return x, y, x + width, y + height
    return (x + width / 2, y + height / 2, width, height) if box_format == "cxcywh" else (x, y, width, height)
