"""A COCO results file as columns. It may have millions of boxes, so only a few at a time are Python objects."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct

from streameval.core.arrays import Array

_CHARACTERS_AT_ONCE = 1 << 17
"""Their objects fit the processor's cache."""
_BETWEEN_OBJECTS = re.compile(r"\}\s*(,)\s*\{")


class Reference(NamedTuple):
    """How a result names its image."""

    image_id: int | str | None
    file_name: str | None


class _Plain(Struct, gc=False):
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float
    image_id: int | str | None = None
    file_name: str | None = None


class _Any(Struct):
    category_id: int | str
    bbox: Any = None
    score: Any = None
    image_id: int | str | None = None
    file_name: str | None = None


class Results(NamedTuple):
    references: list[Reference]
    categories: list[int | str]
    reference_of: Array
    category_of: Array
    """Both are places in those lists."""
    boxes: Array
    scores: Array
    given: list[tuple[Any, Any]] | None = None
    """Each box and score as they were written, unless all are plain numbers. The task then finds the bad ones."""

    @classmethod
    def of_document(cls, document: list[Any]) -> "Results":
        items = msgspec.convert(document, list[_Any])
        plain = [_Plain(one.category_id, sides_of(one.bbox), 0, one.image_id, one.file_name) for one in items]
        return _columns([plain])._replace(given=[(one.bbox, one.score) for one in items])

    @classmethod
    def joined(cls, parts: Sequence["Results"]) -> "Results":
        if len(parts) < 2:
            return parts[0] if parts else _columns([[]])
        references, categories, reference_of, category_of = list[Reference](), list[int | str](), [], []
        for one in parts:
            reference_of.append(one.reference_of + len(references))
            category_of.append(one.category_of + len(categories))
            references += one.references
            categories += one.categories
        return cls(
            references,
            categories,
            np.concatenate(reference_of),
            np.concatenate(category_of),
            np.concatenate([one.boxes for one in parts]),
            np.concatenate([one.scores for one in parts]),
            [pair for one in parts for pair in one.as_given()] if any(one.given for one in parts) else None,
        )

    def as_given(self) -> list[tuple[Any, Any]]:
        return self.given or list(zip(self.boxes.tolist(), self.scores.tolist(), strict=True))


def decode_results(text: str) -> Any:
    """`Results` if the JSON is a list of plain ones, and otherwise whatever it holds."""
    with suppress(msgspec.DecodeError):
        return _columns(map(msgspec.json.Decoder(list[_Plain]).decode, _shorter_lists(text)))
    return msgspec.json.decode(text)


def sides_of(bbox: Any) -> tuple[float, float, float, float]:
    """A bad box meets nothing. The task rejects it later, with its cause."""
    try:
        return msgspec.convert(bbox, tuple[float, float, float, float], strict=False)
    except msgspec.ValidationError:
        return 0, 0, 0, 0


def _shorter_lists(text: str) -> Iterator[str]:
    """A cut inside an item leaves a piece that is no valid JSON, so it cannot pass unseen."""
    start, opening = 0, ""
    while cut := _BETWEEN_OBJECTS.search(text, start + _CHARACTERS_AT_ONCE):
        yield f"{opening}{text[start : cut.start(1)]}]"
        start, opening = cut.end(1), "["
    yield opening + text[start:]


def _references(items: list[_Plain]) -> list[Any]:
    """An id alone is quicker to look up."""
    return [one.image_id if one.file_name is None else (one.image_id, one.file_name) for one in items]


def _columns(parts: Iterable[list[_Plain]]) -> Results:
    references: defaultdict[Any, int] = defaultdict(count().__next__)
    categories: defaultdict[int | str, int] = defaultdict(count().__next__)
    columns = [
        (
            np.fromiter(map(references.__getitem__, _references(items)), np.int32, len(items)),
            np.fromiter([categories[one.category_id] for one in items], np.int32, len(items)),
            np.fromiter(chain.from_iterable([one.bbox for one in items]), float, 4 * len(items)),
            np.fromiter([one.score for one in items], float, len(items)),
        )
        for items in parts
    ]
    reference_of, category_of, sides, scores = map(np.concatenate, zip(*columns, strict=True))
    named = [Reference(*one) if isinstance(one, tuple) else Reference(one, None) for one in references]
    return Results(named, [*categories], reference_of, category_of, sides.reshape(-1, 4), scores)
