"""Guessing why two sets of ids have nothing in common."""

import re
from collections.abc import Callable

_LIKELY_DIFFERENCES: dict[str, Callable[[str], str]] = {
    "differ in capitals": str.lower,
    "differ in surrounding spaces or quotes": lambda text: text.strip(" \t\r\n\"'"),
    "differ in leading zeros": lambda text: text.lstrip("0"),
    "differ by a trailing .0, as when a dataframe holds them as floats": lambda text: text.removesuffix(".0"),
    "differ in dashes or other punctuation": lambda text: re.sub(r"[\W_]", "", text).lower(),
    "differ by a row number: in a batch, a label names its row as ID/ROW": lambda text: re.sub(r"/\d+$", "", text),
    "differ by a prefix": lambda text: re.sub(r"^([A-Za-z]+[-_:/])?[A-Za-z]*", "", text),
}


def why_no_match(predicted: list[str], labelled: list[str]) -> tuple[str, bool]:
    """The likely reason, and whether it lies in how the ids are written."""
    examples = f"(a prediction has {predicted[0]!r}, a label {labelled[0]!r})"
    for difference, plain in _LIKELY_DIFFERENCES.items():
        originals = {plain(key): key for key in predicted}
        twins = [(originals[plain(key)], key) for key in labelled if plain(key) and plain(key) in originals]
        if twins:
            return f"the ids {difference} (a prediction has {twins[0][0]!r}, its label {twins[0][1]!r})", True
    if not {_shape(key) for key in predicted} & {_shape(key) for key in labelled}:
        return f"the ids are of different kinds {examples}; check fields.id of both streams", True
    return f"the ids look alike {examples}, so the labels may be for predictions that Kafka no longer holds", False


def _shape(text: str) -> str:
    """What ids of one kind share: their punctuation, and which parts are plain numbers."""
    return re.sub(r"[^\W_]+", lambda part: "9" if part[0].isdigit() and len(text) < 24 else "a", text)
