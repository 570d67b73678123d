"""YOLO's text files. Each line is `class cx cy width height`, in fractions of the image, and then any confidence."""

import re
from pathlib import Path

from streameval.core.errors import Failure
from streameval.sources.files.annotations.image import Box, Image
from streameval.sources.files.content import read_text

_LINE = re.compile(r"[^\s,;{\[]+([ \t]+[-+]?[\d.,]+([eE][-+]?\d+)?){4,}")
_MARGIN = 0.5
"""How far a box may reach past the edge of its image."""


def is_yolo(path: Path, encoding: str) -> bool | None:
    """None for an empty file."""
    first = read_text(path, encoding, 1 << 16).strip().partition("\n")[0].strip()
    return bool(_LINE.fullmatch(first)) if first else None


def read_yolo(path: Path, encoding: str, needs_scores: bool) -> Image:
    boxes = []
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        try:
            boxes += [_box(line.split(), needs_scores)] if line.strip() else []
        except ValueError as problem:
            raise Failure(f"{path} line {number} {problem}") from None
    return Image(path, boxes, "fraction")


def _box(words: list[str], needs_scores: bool) -> Box:
    try:
        x, y, width, height, *rest = (float(word.replace(",", ".")) for word in words[1:])
    except ValueError:
        raise ValueError("is not in YOLO's format, which is `class cx cy width height`") from None
    is_tracked = needs_scores and len(rest) == 2 and rest[1] >= 1 and rest[1].is_integer()
    if len(rest) > 1 and not is_tracked:
        raise ValueError(f"has {len(words)} numbers, as a polygon or a pose has; export plain boxes")
    if not all(-_MARGIN <= side <= 1 + _MARGIN for side in (x, y, width, height)):
        raise ValueError("has a box that is not in fractions of the image, as YOLO's are; is it in pixels or percent?")
    if needs_scores and not rest:
        raise ValueError(
            "has no confidence; save the predictions with `save_conf=True`, or check that they are no labels"
        )
    if needs_scores and rest[0] > 1:
        raise ValueError("ends in a number over 1, where the confidence belongs; save it with `save_conf=True`")
    name = int(float(words[0])) if re.fullmatch(r"\d{1,9}(\.0*)?|\d\.\d+e\+0\d", words[0]) else words[0]
    return Box(name, (x - width / 2, y - height / 2, width, height), {"score": rest[0]} if needs_scores else {})
