"""AP from every detection's outcomes, for a replay. Equal scores are in the order of their images, as in COCO."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from streameval.core.arrays import Array, owners_of, run_starts, starts_of
from streameval.core.columns import Column, from_bytes
from streameval.stats.box_precision import Outcomes
from streameval.stats.rows import Rows
from streameval.stats.summary import SeriesSummary
from streameval.stats.tables import Kept, KeptTable

IMAGES = KeptTable("images")
"""For a whole model: an `Image` for each pair that was added or taken back."""
OUTCOME = np.dtype([("score", "<f8"), ("hits", "<u2", 4), ("false_alarms", "<u2", 4), ("code", "<i2")], align=True)
"""For each range of areas, a bit for each IoU threshold."""

_DIGITS = re.compile("[0-9]+")


class Image(NamedTuple):
    id: str
    weight: float
    """Negative if the pair is taken back."""
    outcomes: bytes
    names: tuple[str, ...]
    """Of its codes, which differ among a cluster's processes."""


def kept_images(rows: Rows, ids: Column, outcomes: Array, owners: Array, names: list[str]) -> Kept:
    starts = starts_of(np.bincount(owners, minlength=len(rows))) * OUTCOME.itemsize
    packed, shared = from_bytes(outcomes.view(np.uint8), starts).to_pylist(), tuple(names)
    images = (Image(*own, shared) for own in zip(ids.to_pylist(), rows.weights.tolist(), packed, strict=True))
    return Kept(rows.whole.keys(), np.fromiter(images, object, len(rows)))


def ranked_outcomes(
    summary: SeriesSummary, names: list[str], areas: int, ids_are_text: bool
) -> Iterator[tuple[int, list[Outcomes]]]:
    """For each class that has detections, their outcomes in each range of areas."""
    images = _standing(summary.kept(IMAGES).tolist())
    images.sort(key=lambda one: one.id if ids_are_text else (_DIGITS.sub(_sortable, one.id), one.id))
    items = np.frombuffer(b"".join([one.outcomes for one in images]), OUTCOME)
    owners = owners_of(starts_of(np.array([len(one.outcomes) // OUTCOME.itemsize for one in images], int)))
    weights, codes = np.array([one.weight for one in images]), _codes(images, items["code"], owners, names)
    by_class = np.argsort(codes, kind="stable")
    for own in np.split(by_class, run_starts(codes[by_class]))[1:]:
        own = own[np.argsort(-items["score"][own], kind="stable")]
        ranked, own_weights = items.take(own), weights[owners[own]]
        by_area = zip(ranked["hits"].T[:areas], ranked["false_alarms"].T, strict=False)
        yield int(codes[own[0]]), [Outcomes(*sides, own_weights) for sides in by_area]


def _standing(images: list[Image]) -> list[Image]:
    """A pair that is taken back cancels the one that was added."""
    undone = Counter((-one.weight, _content(one)) for one in images if one.weight < 0)
    ids, standing = {one.id for one in images if one.weight < 0}, []
    for one in images:
        if one.id in ids and undone[key := (one.weight, _content(one))]:
            undone[key] -= 1
        elif one.weight > 0:
            standing.append(one)
    return standing


def _content(image: Image) -> tuple[object, ...]:
    """The same whatever the codes were."""
    items = np.frombuffer(image.outcomes, OUTCOME)
    columns = (items[name].tolist() for name in ("score", "hits", "false_alarms"))
    named = zip([image.names[code] for code in items["code"].tolist()], *columns, strict=True)
    return image.id, repr(sorted(named, key=lambda one: one[0]))


def _sortable(digits: re.Match[str]) -> str:
    number = digits[0].lstrip("0")
    return f"{len(number):06}{number}"


def _codes(images: Sequence[Image], codes: Array, owners: Array, names: list[str]) -> Array:
    """As places in `names`."""
    codes, places = codes.copy(), {name: code for code, name in enumerate(names)}
    for key, own in {id(one.names): one.names for one in images}.items():
        if list(own) != names[: len(own)]:
            is_own = np.array([id(one.names) == key for one in images])[owners]
            codes[is_own] = np.array([places.get(name, 0) for name in own])[codes[is_own]]
    return codes
