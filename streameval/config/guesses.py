"""Guessing which path in a user's records holds a field."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

from streameval.core.paths import FieldPath

_USUAL_WORDS = {
    "id": "id uuid guid key",
    "timestamp": "timestamp time ts at datetime date t",
    "model": "model version variant",
    "score": "score probability proba prob confidence conf risk logit p",
    "scores": "scores probabilities probas probs proba logits",
    "prediction": "prediction predicted pred",
    "value": "value prediction predicted pred forecast estimate yhat",
    "label": "label labels truth actual target outcome verdict y true is rating stars thumbs",
    "rating": "rating stars thumbs thumb feedback vote satisfaction",
    "items": "items results ranking recommendations",
    "relevant": "relevant clicked clicks item",
    "detections": "detections boxes",
    "objects": "objects annotations boxes",
    "class": "class label category name cls",
    "bbox": "bbox box bndbox",
    "image": "image img filename file frame",
    "iscrowd": "iscrowd crowd",
    "query": "query qid request search impression",
    "item": "item doc docid docno document product sku article movie",
    "rank": "rank position pos",
    "grade": "grade relevance rel relevant gain rating clicked click label",
    "relevance": "grade relevance rel relevant",
}
"""For each field, the likeliest first."""


def paths_in(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Every path that ends in a plain value, with that value. A list's first item stands for all."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from paths_in(item, _joined(path, str(key)))
    elif isinstance(value, list) and value:
        yield from paths_in(value[0], f"{path}[0]")
    elif path:
        yield path, value


def fields_in(record: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Every key's path and value, at any depth. Lists stay whole, and a key that no path can spell is left out."""
    for key, value in record.items():
        is_flattened = not path and re.fullmatch(r"\w+(\.\w+)+", key)
        own = key if is_flattened else _joined(path, key)
        if _is_path(own):
            yield own, value
            if isinstance(value, dict):
                yield from fields_in(value, own)


def _joined(path: str, key: str) -> str:
    return path + (f'["{key}"]' if re.search(r"[.\[\]]|^\$", key) else f".{key}" if path else key)


@lru_cache(4096)
def _is_path(text: str) -> bool:
    try:
        FieldPath(text)
    except ValueError:
        return False
    return True


def likeliest_path(field: str, paths: Iterable[str]) -> str | None:
    """By the words in their names: `txn_id` and `meta.requestId` both suggest an id."""
    usual, ranked = _USUAL_WORDS.get(field, field).split(), []
    for path in paths:
        words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", path)]
        if ranks := [usual.index(word) for word in words if word in usual]:
            ranked.append((path.lower() != field, words[-1] not in usual, min(ranks), len(words), path))
    return min(ranked)[-1] if ranked else None
