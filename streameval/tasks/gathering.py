"""For `gather: true`: the fields of a row that is one box or one item, and how such rows make up a record's list."""

from collections.abc import Callable
from typing import Any, NamedTuple

from streameval.core.config import Stream
from streameval.core.errors import Rejection
from streameval.core.values import Kind, name, number

Row = dict[str, Any]
"""By field. What is empty is left out."""


class Gathering(NamedTuple):
    fields: dict[str, Kind]
    """Every file must have the first."""
    value_of: Callable[[list[Row], set[str]], Any]
    """From one record's rows, and the fields that any row of the stream has."""
    omits_empty: bool = False
    """Whether an id that has no row stands for an empty list."""


def _boxes(rows: list[Row], known: set[str]) -> list[Row]:
    """A row with neither a class nor a box stands for an image that has none."""
    return [row for row in rows if row.keys() & {"class", "bbox"}]


def _ranked(rows: list[Row], known: set[str]) -> list[str] | dict[str, float]:
    field = "rank" if "rank" in known else "score"
    if any(field not in row for row in rows if "item" in row):
        raise Rejection("has an item with no `rank` or `score`; map one in `fields`", reason="missing_field")
    ranked = sorted((number(row[field], field), _item(row)) for row in rows if "item" in row)
    return [item for _, item in ranked] if field == "rank" else {item: score for score, item in ranked}


def _graded(rows: list[Row], known: set[str]) -> dict[str, float]:
    """Without any grades, each item that is listed is relevant."""
    default = float("grade" not in known)
    graded = sorted((_grade(row.get("grade", default)), _item(row)) for row in rows if "item" in row)
    return {item: grade for grade, item in graded}


def _grade(value: Any) -> float:
    return number({"true": 1, "false": 0}.get(str(value).lower(), value), "grade")


def _item(row: Row) -> str:
    return name(row["item"], "item", 1 << 30)


_BOX: dict[str, Kind] = {"class": "name", "bbox": "structure"}
GATHERINGS: dict[tuple[str, Stream], Gathering] = {
    ("detection", "predictions"): Gathering(_BOX | {"score": "number"}, _boxes, omits_empty=True),
    ("detection", "labels"): Gathering(
        _BOX | {"iscrowd": "name", "difficult": "name", "area": "number"}, _boxes, omits_empty=True
    ),
    ("ranking", "predictions"): Gathering({"item": "name", "rank": "number", "score": "number"}, _ranked),
    ("ranking", "labels"): Gathering({"item": "name", "grade": "number"}, _graded),
}
