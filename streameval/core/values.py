"""Reading one value as a name or a number."""

import math
import re
import unicodedata
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal
from uuid import UUID

from msgspec import UNSET

from streameval.core.errors import Rejection

Kind = Literal["name", "number", "time", "structure", "feature"]
"""What a field holds. Readers of untyped files need it to know what a cell means."""

_EXACT_INTEGERS = 2.0**53
_TYPED_SPELLING = re.compile(r"(-?\d+)\.0+|(True|TRUE|False|FALSE)")


def absent(value: Any) -> bool:
    return value is None or value is UNSET


def is_empty(value: Any) -> bool:
    """Also for an empty cell, and for a dataframe's NaN."""
    return absent(value) or value == "" or value != value


def kind_of(value: Any) -> str:
    """Words for a wrong value that do not give it away."""
    if isinstance(value, float) and not math.isfinite(value):
        return "not finite"
    kinds = {dict: "an object", list: "a list", str: "text", bool: "true or false", int: "a number", float: "a number"}
    return "null" if absent(value) else kinds.get(type(value), type(value).__name__)


def name(value: Any, field: str, limit: int) -> str:
    """An id, class, model or slice value as text: 42, 42.0 and "42" are one name."""
    if isinstance(value, str):
        text = value
    elif isinstance(value, bool):
        text = "true" if value else "false"
    elif isinstance(value, int | UUID):
        text = str(value)
    elif type(value) is date:
        text = value.isoformat()
    elif isinstance(value, datetime):  # a dataframe keeps a day as its midnight
        in_utc = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        text = in_utc.isoformat(" ").removesuffix(" 00:00:00")
    elif isinstance(value, Decimal) and value.is_finite():
        text = str(int(value)) if value == int(value) else str(value)
    elif isinstance(value, float) and math.isfinite(value):
        if abs(value) >= _EXACT_INTEGERS:
            raise Rejection("is a float too large to have kept its digits; send it as an integer or as text", field)
        text = str(value + 0.0).removesuffix(".0")  # the sum turns -0.0 into 0.0
    elif isinstance(value, bytes):
        try:
            text = value.decode()
        except UnicodeDecodeError:
            raise Rejection("is bytes that are not UTF-8 text", field) from None
    else:
        raise Rejection(f"should be text or a finite number, but is {kind_of(value)}", field)
    if len(text) > limit:
        raise Rejection(f"is longer than max_label_length ({limit})", field, "too_large")
    if text.isascii():
        return text
    if text.encode(errors="replace").decode() != text:
        raise Rejection("holds a lone surrogate, which is not valid Unicode", field)
    return unicodedata.normalize("NFC", text)  # an accent is the same whether stored with its letter or after it


def tidy(text: str) -> str:
    """A name that becomes a label: without spaces around it, as a CSV cell is, and with any NUL made visible."""
    return text.strip().replace("\0", "\N{SYMBOL FOR NULL}")


def names_meant_by(configured: str) -> list[str]:
    """The config does not say whether its 1.0 or True is text, so it stands for the number or boolean too."""
    text = unicodedata.normalize("NFC", configured)
    typed = _TYPED_SPELLING.fullmatch(text)
    return [text, typed[1] or typed[2].lower()] if typed else [text]


def number(value: Any, field: str) -> float:
    if isinstance(value, bool) or not isinstance(value, float | int | str | Decimal):
        raise Rejection(f"should be a number, but is {kind_of(value)}", field)
    try:
        result = float(value) + 0.0
    except (ValueError, OverflowError):
        raise Rejection("cannot be read as a number", field) from None
    if not math.isfinite(result):
        raise Rejection("is not finite", field)
    return result


def numbers(values: list[Any], field: str) -> list[float]:
    """In plain Python, which for one record's numbers is several times faster than numpy."""
    if set(map(type, values)) == {float} and math.isfinite(sum(values)):
        return [value + 0.0 for value in values] if 0.0 in values else values
    return [number(value, field) for value in values]
