"""Field paths: `a.b[0]`, `$key`, `$key.a` and `$header.NAME`."""

import re
from typing import Any

from msgspec import UNSET

from streameval.core.vectors import as_vector

_STEP = re.compile(r'\.([^.\[\]]+)|\[(-?\d+)\]|\["([^"]*)"\]')


class FieldPath:
    """Where a value lies in a message. `source` is the part of the message, and `steps` lead into it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.source, rest = "value", text if text.startswith("[") else f".{text}"
        if text.startswith("$header."):
            self.source, rest = "header", ""
        elif text == "$key" or text.startswith(("$key.", "$key[")):
            self.source, rest = "key", text.removeprefix("$key")
        elif text.startswith("$"):
            raise ValueError(f"{text!r} is not a field path; write a.b[0], $key or $header.NAME")
        matches = list(_STEP.finditer(rest))
        if "".join(match[0] for match in matches) != rest:
            raise ValueError(f'{text!r} is not a field path; write a.b[0], or ["a.b"] for a name that holds a dot')
        self.steps: list[str | int] = [int(m[2]) if m[2] else m[1] or m[3] for m in matches]

    @property
    def header(self) -> str:
        return self.text.removeprefix("$header.")

    @property
    def is_flat(self) -> bool:
        return self.source == "value" and self.steps == [self.text]

    @property
    def top_level_names(self) -> set[str]:
        """The keys of a document under which `find` may look."""
        return {self.text, *(step for step in self.steps[:1] if isinstance(step, str))}

    def find(self, document: Any) -> Any:
        """The value at this path, or UNSET. A flattened document, with the whole path as one name, works too."""
        value = document
        for step in self.steps:
            if isinstance(step, str):
                found = isinstance(value, dict) and step in value
            else:
                value = as_vector(value)
                found = value is not None and -len(value) <= step < len(value)
            if not found:
                return document.get(self.text, UNSET) if isinstance(document, dict) else UNSET
            value = value[step]
        return value


class FeaturePath:
    """One entry of `features` or `categorical`: a field path, or `PATH.*` for every key of an object."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.is_group = text == "*" or text.endswith(".*")
        self.prefix = text.removesuffix("*")
        """Of a group: what the name of each of its features starts with."""
        own = text.removesuffix(".*")
        if "*" in own and text != "*":
            raise ValueError(f"{text!r} has a * that is not its last step; write it as in inputs.*")
        self.path = None if text == "*" else FieldPath(own)
        if self.is_group and self.path and self.path.source != "value":
            raise ValueError(f"{text!r} is no field path; a * works only within a record's value")

    def covers(self, feature: str) -> bool:
        return feature.startswith(self.prefix) if self.is_group else feature == self.text

    def members(self, document: dict[str, Any]) -> dict[Any, Any]:
        """A group's values by their keys. A flattened document has each under its whole path."""
        found = self.path.find(document) if self.path else document
        return found if isinstance(found, dict) else under_prefix(document, self.prefix)


def under_prefix(document: dict[Any, Any], prefix: str) -> dict[Any, Any]:
    """The values whose keys start so, by the rest of their keys."""
    return {key[len(prefix) :]: one for key, one in document.items() if str(key).startswith(prefix)}
