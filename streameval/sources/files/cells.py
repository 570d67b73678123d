"""What the text in a spreadsheet's cell means. Where it could mean two things, that is an error and never a guess."""

import ast
import re
import warnings
from datetime import datetime
from typing import Any

import msgspec

from streameval.core.errors import Rejection
from streameval.core.timestamps import read_timestamp
from streameval.core.values import Kind

_NO_VALUE = {"", "nan", "null", "<na>", "#n/a", "\\n"}
_NO_NUMBER = _NO_VALUE | {"na", "n/a", "none", "nat", "-"}
_BOOLEANS = ("TRUE", "FALSE", "True", "False")
_FLOAT_OF_INTEGER = re.compile(r"(-?\d+)[.,]0+")
_ROUNDED_INTEGER = re.compile(r"\d([.,]\d+)?[eE]\+\d+")
_BETWEEN_NUMPY_NUMBERS = re.compile(r"(?<=[\d.])\s+(?=[-\d])")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}({re.escape(mark)}\d{{3}})+") for mark in ".,"}
_NOT_DIGITS = str.maketrans({"−": "-", " ": None, "\xa0": None, "\u202f": None, "'": None, "\u2019": None})
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_EXCEL_DAYS = (30_000, 60_000)
# Two defaults that differ in every part of the date reveal a cell that leaves one out.
_DEFAULT_DATES = (datetime(2000, 1, 1), datetime(2004, 3, 2))


class Ambiguous(ValueError):
    pass


class CellReader:
    def __init__(self, delimiter: str, timestamp_format: str | None) -> None:
        self._timestamp_format = timestamp_format
        self._grouping = "." if delimiter == ";" else ","
        """The thousands separator that is usual with this delimiter."""
        self._decimal_marks: dict[str, str] = {}
        self._assumed: dict[str, str] = {}

    def read(self, cell: str, kind: Kind, column: str) -> Any:
        text = cell.strip()
        if text.startswith('="') and text.endswith('"'):  # how exports keep a spreadsheet from rounding an id
            text = text[2:-1]
        if text.lower() in (_NO_VALUE if kind in ("name", "feature") else _NO_NUMBER):
            return None
        if kind == "feature":
            return self._feature(text, column)
        if kind == "name":
            return text if _THOUSANDS[self._grouping].fullmatch(text) else _name(text, column)
        if kind == "time":
            return self._time(text)
        return _structure(text) if kind == "structure" or text.startswith("[") else self._number(text, column)

    def _feature(self, text: str, column: str) -> Any:
        if text.startswith(("[", "{")):
            return _structure(text)
        return text.lower() if text in _BOOLEANS else self._number(text, column)

    def _number(self, text: str, column: str) -> float | str:
        """What is no number stays text, for the decoder to reject."""
        digits = text.translate(_NOT_DIGITS).removesuffix("%")
        marks = [character for character in digits if character in ".,"]
        mark = self._decimal_mark(digits, marks, column) if marks else "."
        whole, _, fraction = digits.partition(mark)
        grouping = "," if mark == "." else "."
        if grouping in whole and not _THOUSANDS[grouping].fullmatch(whole):
            return text
        try:
            return float(whole.replace(grouping, "") + f".{fraction}" * bool(fraction) + "e-2" * text.endswith("%"))
        except ValueError:
            return text

    def _decimal_mark(self, digits: str, marks: list[str], column: str) -> str:
        """1.234 and 1,234 are read as the column's other numbers show, or else as is usual with this delimiter."""
        last, other = marks[-1], "," if marks[-1] == "." else "."
        if len(marks) > 1 or not _THOUSANDS[last].fullmatch(digits):
            mark = self._decimal_marks[column] = other if marks.count(last) > 1 else last
            if self._assumed.get(column, mark)[-4:][0] != mark:
                raise self._unclear_number(self._assumed[column], column)
            return mark
        if column in self._decimal_marks:
            return self._decimal_marks[column]
        if last == self._grouping:
            raise self._unclear_number(digits, column)
        self._assumed[column] = digits
        return last

    @staticmethod
    def _unclear_number(text: str, column: str) -> Ambiguous:
        return Ambiguous(
            f"{text!r} in `{column}` may have a decimal mark or a thousands separator; save it without the latter"
        )

    def _time(self, text: str) -> datetime | str:
        if re.fullmatch(r"\d+,\d+", text):
            text = text.replace(",", ".")
        if self._timestamp_format:
            return text
        if _ROUNDED_INTEGER.fullmatch(text) and len(text) < len("1.772359200e+09"):
            raise Ambiguous(f"the timestamp {text!r} has lost its digits; save that column as plain numbers")
        try:
            seconds = read_timestamp(text) / 1e6
        except Rejection:
            return _spelled_date(text)
        if _EXCEL_DAYS[0] < seconds < _EXCEL_DAYS[1]:
            raise Ambiguous(
                f"the timestamp {text!r} may be seconds or a spreadsheet's days; set timestamp_format: epoch or excel"
            )
        return text


def number_or_text(cell: str) -> Any:
    """For a cell whose meaning is not known. Only what JSON would call a number is one, so `007` keeps its zeros."""
    if not _PLAIN_NUMBER.fullmatch(text := cell.strip()):
        return cell
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _name(text: str, column: str) -> str:
    if _ROUNDED_INTEGER.fullmatch(text):
        raise Ambiguous(f"{text!r} in `{column}` is a number that has lost its digits; save that column as text")
    whole = _FLOAT_OF_INTEGER.fullmatch(text)
    if whole and len(whole[1]) > 15 and abs(int(whole[1][:20])) >= 2**53:
        raise Ambiguous(f"{text!r} in `{column}` has been a float, too large to keep its digits; save it as text")
    return whole[1] if whole else text.lower() if text in _BOOLEANS else text


def _structure(text: str) -> Any:
    """JSON, or a list or dict as a dataframe prints it. Anything else stays text, for the decoder to reject."""
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        pass
    is_numpy_numbers = text.startswith("[") and not any(mark in text for mark in ",'\"")
    try:
        if is_numpy_numbers:
            return ast.literal_eval(_BETWEEN_NUMPY_NUMBERS.sub(",", text))
        # Python would join the neighbouring strings of numpy's ['a' 'b'] into one.
        return ast.literal_eval(text.replace("' '", "', '"))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def _spelled_date(text: str) -> datetime | str:
    from dateutil import parser  # slow to import

    year_first = bool(re.match(r"\d{4}\D", text))
    orders = [(False, True)] if year_first else [(False, False), (True, False)]
    try:
        with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
            readings = {
                parser.parse(text, default=d, dayfirst=o[0], yearfirst=o[1]) for d in _DEFAULT_DATES for o in orders
            }
    except parser.UnknownTimezoneWarning:
        raise Ambiguous(f"the timestamp {text!r} names a zone by its letters; write the offset, as in +01:00") from None
    except (ValueError, OverflowError):
        return text
    if len(readings) > 1 or re.search(r"(GMT|UTC) ?[-+]\d", text):
        raise Ambiguous(
            f"the timestamp {text!r} can be read in more than one way; set timestamp_format, as in %d/%m/%Y %H:%M"
        )
    return readings.pop()
