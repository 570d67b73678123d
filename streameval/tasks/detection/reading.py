"""Reading images' detections and objects into payloads, a batch at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, field

from streameval.core.arrays import Array, distinct, owners_of, run_starts, starts_of
from streameval.core.columns import Column, distinct_values, from_bytes, kept_where
from streameval.core.errors import Rejection
from streameval.tasks.class_codes import CLASS_BITS, Classes
from streameval.tasks.detection.records import CROWD, DETECTION, DIFFICULT, OBJECT, DetectionConfig
from streameval.tasks.detection.units import note_sizes
from streameval.tasks.scoring import OUT_OF_SCALE

_FLAG_WORDS = dict.fromkeys(("", "0", "0.0", "false", "no"), False) | dict.fromkeys(("1", "1.0", "true", "yes"), True)
_LARGEST_COORDINATE = 1e9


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


USUAL_TYPES: dict[str, Any] = {"detections": list[_Detection], "objects": list[_Object]}


class _Boxes(NamedTuple):
    """The boxes of some images, as they were given."""

    sizes: Array
    names: list[Any]
    name_of: Array
    sides: Array
    others: dict[str, Array]
    """`score`, or else `flags`, `area` and `has_area`."""


Rejections = dict[int, Rejection]


class BoxReader:
    """Its `field` is `detections` or `objects`. In `signs` it counts what the boxes' units seem to be."""

    def __init__(self, config: DetectionConfig, classes: Classes, signs: Counter[str]) -> None:
        self._config, self._classes, self._signs = config, classes, signs
        self.listed_codes = classes.declare(config.classes, config)

    def payload(self, field: str, value: Any) -> bytes:
        rejections: Rejections = {}
        payloads = self._packed(field, self._of_lists(field, [value], rejections), rejections)
        if rejections:
            raise rejections[0]
        return bytes(payloads[0].as_py())

    def payloads(self, field: str, values: Column | list[Any]) -> Column:
        """Null for each image that is to be rejected."""
        rejections: Rejections = {}
        boxes = _of_column(values) if field == "detections" and not isinstance(values, list) else None
        listed = values if boxes or isinstance(values, list) else values.to_pylist()
        return self._packed(field, boxes or self._of_lists(field, listed, rejections), rejections)

    def _of_lists(self, field: str, values: list[Any], rejections: Rejections) -> _Boxes:
        kind, items, flags = USUAL_TYPES[field], list[Any](), list[int]()
        sizes = np.zeros(len(values), np.int64)
        for row, value in enumerate(values):
            try:
                if isinstance(value, list) and len(value) > self._config.max_boxes:
                    raise self._too_many(field)
                own = _typed(value, kind, field)
                flags += [_flags_of(one) for one in own] if field == "objects" else ()
            except Rejection as rejection:
                rejections[row] = rejection
                continue
            items += own
            sizes[row] = len(own)
        names: defaultdict[Any, int] = defaultdict(count().__next__)
        name_of = np.fromiter([names[one.name] for one in items], np.int64, len(items))
        sides = np.fromiter(chain.from_iterable([one.bbox for one in items]), float, 4 * len(items))
        if field == "objects":
            areas = [one.area for one in items]
            has_area = np.array([one is not None for one in areas], bool)
            others = {"flags": np.array(flags), "area": np.array(areas, float), "has_area": has_area}
        else:
            others = {"score": np.fromiter([one.score for one in items], float, len(items))}
        return _Boxes(sizes, [*names], name_of, sides.reshape(-1, 4), others)

    def _packed(self, field: str, boxes: _Boxes, rejections: Rejections) -> Column:
        """Each image's boxes by class, and detections by falling score within it."""
        images, config = owners_of(starts := starts_of(boxes.sizes)), self._config
        largest = np.zeros(len(boxes.sizes))
        largest[boxes.sizes > 0] = np.maximum.reduceat(np.abs(boxes.sides).ravel(), 4 * starts[:-1][boxes.sizes > 0])
        names = [self._name(one, field) for one in boxes.names]
        packed = np.zeros(len(images), OBJECT if field == "objects" else DETECTION)
        with np.errstate(all="ignore"):  # on the boxes that are about to be rejected
            packed["box"] = sides = _from_the_corner(boxes.sides, config.box_format)
            if field == "objects":
                packed["flags"] = boxes.others["flags"]
                packed["area"] = np.where(boxes.others["has_area"], boxes.others["area"], sides[:, 2] * sides[:, 3])
            else:
                packed["score"] = config.without_rounding(boxes.others["score"])
            for rows, rejection in self._faults(field, boxes, packed, images, largest, names):
                rejections |= dict.fromkeys({*rows.tolist()} - rejections.keys(), rejection)
        is_usable, name_of = np.ones(len(largest), bool), boxes.name_of
        if rejections:
            is_usable[[*rejections]] = False
            packed, name_of, images = (one[is_usable[images]] for one in (packed, name_of, images))
        note_sizes(self._signs, field, largest[is_usable])
        packed["code"] = codes = self._codes(field, names, name_of, images)
        order = _order(images << CLASS_BITS | codes, packed["score"] if field == "detections" else None)
        starts = starts_of(boxes.sizes * is_usable) * packed.itemsize
        return kept_where(from_bytes(packed.take(order).view(np.uint8), starts), is_usable)

    def _faults(
        self, field: str, boxes: _Boxes, packed: Array, images: Array, largest: Array, names: list[str | Rejection]
    ) -> Iterator[tuple[Array, Rejection]]:
        """The images that have each. An image is rejected for the first."""
        config, sides = self._config, packed["box"]
        yield np.flatnonzero(boxes.sizes > config.max_boxes), self._too_many(field)
        is_wild = ~(largest <= _LARGEST_COORDINATE)
        yield np.flatnonzero(is_wild), Rejection("has a box that is not finite, or is beyond ±1e9", field)
        is_inverted = (sides[:, 2] < 0) | (sides[:, 3] < 0)
        yield images[is_inverted], Rejection(f"has an inverted box; is `box_format: {config.box_format}` right?", field)
        if field == "objects":
            is_area = np.isfinite(packed["area"]) & (packed["area"] >= 0)
            yield images[~is_area], Rejection("has an area that is negative or not finite", field)
        else:
            yield images[~np.isfinite(boxes.others["score"])], Rejection("has a score that is not finite", field)
            yield images[~config.is_in_scale(boxes.others["score"])], Rejection(OUT_OF_SCALE, field)
        for place, name in enumerate(names):
            if isinstance(name, Rejection):
                yield images[boxes.name_of == place], name

    def _too_many(self, field: str) -> Rejection:
        return Rejection(f"has more than max_boxes ({self._config.max_boxes})", field, "too_large")

    def _name(self, value: Any, field: str) -> str | Rejection:
        try:
            return self._classes.read([value], field, self._config)[0]
        except Rejection as rejection:
            return rejection

    def _codes(self, field: str, names: list[Any], name_of: Array, images: Array) -> Array:
        """New classes get theirs in the order of their first boxes."""
        classes, met = self._classes, pc.unique(name_of).to_numpy()
        of_names = np.zeros(len(names), np.int64)
        of_names[met] = classes.codes_of([names[at] for at in met.tolist()], field == "objects")
        codes: Array = of_names[name_of]
        if past_the_limit := np.count_nonzero(of_names > classes.shown):  # each counts once an image
            in_images = distinct((images * len(names) + name_of)[codes > classes.shown])[0]
            classes.overflows += len(in_images) - int(past_the_limit)
        return codes


def _of_column(lists: Column) -> _Boxes | None:
    """None unless each detection has just what it should, in a type that needs no reading."""
    with suppress(pa.ArrowException, AttributeError, KeyError):
        items = lists.flatten()
        names, scores, boxes = (items.field(name) for name in ("class", "score", "bbox"))
        sides, is_coded = boxes.flatten(), pa.types.is_dictionary(names.type)
        if (
            not any(one.null_count for one in (lists, items, names, scores, boxes, sides))
            and all(pa.types.is_floating(one.type) or pa.types.is_integer(one.type) for one in (scores, sides))
            and (pc.list_value_length(boxes).to_numpy() == 4).all()
        ):
            names, name_of = (names.dictionary, names.indices.to_numpy()) if is_coded else distinct_values(names)
            if all(type(one) in (str, int, float) for one in names.to_pylist()):
                scores, sides = (one.to_numpy().astype(float, copy=False) for one in (scores, sides))
                sizes = pc.list_value_length(lists).to_numpy().astype(np.int64)
                return _Boxes(sizes, names.to_pylist(), name_of, sides.reshape(-1, 4), {"score": scores})
    return None


def _from_the_corner(sides: Array, box_format: str) -> Array:
    if box_format == "xyxy":
        return np.hstack((sides[:, :2], sides[:, 2:] - sides[:, :2]))
    return np.hstack((sides[:, :2] - sides[:, 2:] / 2, sides[:, 2:])) if box_format == "cxcywh" else sides


def _order(groups: Array, scores: Array | None) -> Array:
    """By group and falling score, and otherwise as they are. Three unstable sorts are faster than one lexsort."""
    if scores is None:
        return np.argsort(groups, kind="stable")
    size = len(groups)
    # Each box's rank by score, where the earlier of two equal ones comes first.
    by_score = np.argsort(-scores)
    firsts = run_starts(scores[by_score])
    by_score = np.sort(np.repeat(firsts, np.diff(firsts, append=size)) * size + by_score) % max(size, 1)
    order: Array = by_score[np.sort(groups[by_score] * size + np.arange(size)) % max(size, 1)]
    return order


def _flags_of(one: _Object) -> int:
    is_crowd, is_difficult = one.iscrowd or one.is_crowd, one.difficult or one.is_difficult
    if not (is_crowd or is_difficult):
        return 0
    return CROWD * _is_set(is_crowd, "iscrowd") | DIFFICULT * _is_set(is_difficult, "difficult")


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
