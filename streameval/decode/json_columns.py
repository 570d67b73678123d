"""Many JSON records parsed at once, by Arrow. It leaves every record that it might read otherwise than `parse_json`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streameval.core.arrays import Array
from streameval.core.columns import Column, as_floats, as_mask, bytes_of, lengths_of
from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection
from streameval.core.json_text import parse_json
from streameval.core.paths import FieldPath
from streameval.core.plan import Plan
from streameval.core.values import absent
from streameval.decode.extracted import ARROW_TYPES, Part, Values

_SAMPLED_RECORDS = 4
_LEAST_TO_SPLIT = 64
_EXACT_INTEGERS = 2.0**53
_LENIENT_WORDS = {b"NaN": r"[:,\[]\s*-?NaN", b"Inf": r"[:,\[]\s*-?Inf", b"\\u": r"\\u[dD][c-fC-F]"}
"""What Arrow takes and JSON forbids: NaN, Infinity, and the second half of a surrogate pair on its own."""


class _Unsuited(Exception):
    """The records are of a shape that splitting them would not help."""


class JsonColumns:
    """The types of the columns are learnt from a few records of each batch."""

    def __init__(self, config: MonitorConfig, plan: Plan) -> None:
        self._config, self._plan = config, plan
        self._types = {path.text: pa.null() for path in plan.distinct_paths}

    @staticmethod
    def suits(plan: Plan) -> bool:
        steps = [step for path in plan.distinct_paths for step in path.steps]
        is_plain = plan.is_plain and not (plan.needs_envelope or plan.feature_groups)
        return is_plain and all(isinstance(step, str) or step >= 0 for step in steps)

    def parts(self, values: Column) -> Iterator[Part]:
        """The records that are in no part must be read one by one."""
        with suppress(_Unsuited):
            self._learn_types(values)
            lines, origins = self._plain_lines(values)
            if len(lines):
                yield from self._parsed(lines, origins)

    def _plain_lines(self, values: Column) -> tuple[Column, Array]:
        """The records that are surely one object each, within the limits, each ending in a line break.

        No document can run on from one such line into the next, since JSON allows no line break in text and needs a
        comma between } and {. So as many rows as lines means one row a line.
        """
        sizes, lines = lengths_of(values), _as_lines(values)
        data, starts = bytes_of(lines)
        is_plain = (data[starts[:-1]] == ord("{")) & (data[starts[1:] - 2] == ord("}"))
        is_plain &= sizes <= self._config.max_record_bytes
        text = data[starts[0] : starts[-1]].tobytes()
        if b"[" in text or np.count_nonzero(data[starts[0] : starts[-1]] == ord("{")) > np.count_nonzero(is_plain):
            openers = np.flatnonzero(data | 0x20 == ord("{"))  # [ and { differ in that bit alone
            is_plain &= np.diff(openers.searchsorted(starts)) <= self._config.max_nesting
        for word, pattern in _LENIENT_WORDS.items():
            if word[:1] in text and word in text:  # a search for one byte is far faster
                is_plain &= ~as_mask(pc.match_substring_regex(lines, pattern))
        return lines if is_plain.all() else lines.filter(is_plain), np.flatnonzero(is_plain)

    def _parsed(self, lines: Column, origins: Array) -> Iterator[Part]:
        try:
            columns = self._columns(lines)
        except (pa.ArrowInvalid, pa.ArrowIndexError, pa.ArrowNotImplementedError):
            for half in (slice(len(lines) // 2), slice(len(lines) // 2, None)) if len(lines) >= _LEAST_TO_SPLIT else ():
                self._learn_types(lines[half])
                yield from self._parsed(lines[half], origins[half])
            return
        is_exact = self._is_exact(lines, columns)
        if is_exact.all():
            yield Part(dict[str, Values](columns), origins)
        elif is_exact.any():
            yield Part({text: column.filter(is_exact) for text, column in columns.items()}, origins[is_exact])

    def _learn_types(self, values: Column) -> None:
        for value in values[:: len(values) // _SAMPLED_RECORDS + 1].to_pylist():
            if not value or len(value) > self._config.max_record_bytes:
                continue
            with suppress(Rejection):
                document = parse_json(value, self._config.max_nesting)
                for path in self._plan.distinct_paths if isinstance(document, dict) else ():
                    self._learn_type(path, document)

    def _learn_type(self, path: FieldPath, document: dict[str, Any]) -> None:
        value = path.find(document)
        if absent(value):
            return
        if type(value) not in ARROW_TYPES or (not path.is_flat and path.text in document):
            raise _Unsuited
        is_number = type(value) is int and not self._plan.is_read_as_name(path)
        self._types[path.text] = pa.float64() if is_number else ARROW_TYPES[type(value)]

    def _columns(self, lines: Column) -> dict[str, Column]:
        data, starts = bytes_of(lines)
        paths = self._plan.distinct_paths
        # A flattened record has the whole path as one name. Typed as null, that name fails the batch.
        flattened = [([path.text], pa.null()) for path in paths if not path.is_flat]
        record = _nested_type([(path.steps, self._types[path.text]) for path in paths] + flattened)
        if not pa.types.is_struct(record):
            raise _Unsuited
        table = pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(data[starts[0] : starts[-1]])),
            pyarrow.json.ReadOptions(use_threads=False, block_size=int(starts[-1] - starts[0]) + 1),
            pyarrow.json.ParseOptions(pa.schema(record), unexpected_field_behavior="ignore"),
        )
        if len(table) != len(lines):
            raise pa.ArrowInvalid("a record holds several documents")
        table.validate(full=True)  # Arrow's parser does not check that text is UTF-8
        return {path.text: _follow(table.column(path.steps[0]).combine_chunks(), path.steps[1:]) for path in paths}

    def _is_exact(self, lines: Column, columns: dict[str, Column]) -> Array:
        is_exact = np.ones(len(lines), bool)
        for path in self._plan.distinct_paths:
            column = columns[path.text]
            if column.type == pa.float64():
                too_large = _EXACT_INTEGERS if self._plan.is_read_as_name(path) else np.inf
                is_exact &= ~(np.abs(as_floats(column)) >= too_large)
            if path.text == self._plan.path_of_nulls and column.null_count:
                is_exact &= as_mask(column.is_valid()) | ~as_mask(pc.match_substring(lines, "null"))
        return is_exact


def _as_lines(values: Column) -> Column:
    """Each ends in one line break. A file's lines mostly do already, and a topic's records mostly have none."""
    data, starts = bytes_of(values)
    if not values.null_count and np.diff(starts).min() > 1:
        if (data[starts[1:] - 1] == ord("}")).all():
            return pc.binary_join_element_wise(values, b"", b"\n")
        if ((data[starts[1:] - 1] == ord("\n")) & (data[starts[1:] - 2] == ord("}"))).all():
            return values
    trimmed = pc.ascii_rtrim(values.view(pa.string()), "\r\n").view(pa.binary())
    return pc.binary_join_element_wise(trimmed.fill_null(b""), b"", b"\n")


def _nested_type(leaves: list[tuple[list[Any], pa.DataType]]) -> pa.DataType:
    """The type that has each leaf's type at its steps."""
    kinds_of_step = {type(steps[0]) if steps else None for steps, _ in leaves}
    if kinds_of_step == {None} and len({kind for _, kind in leaves}) == 1:
        return leaves[0][1]
    if kinds_of_step == {int}:
        return pa.list_(_nested_type([(steps[1:], kind) for steps, kind in leaves]))
    if kinds_of_step != {str}:
        raise _Unsuited
    names = dict.fromkeys(steps[0] for steps, _ in leaves)
    return pa.struct({n: _nested_type([(steps[1:], kind) for steps, kind in leaves if steps[0] == n]) for n in names})


def _follow(column: Column, steps: list[str | int]) -> Column:
    for step in steps:
        column = pc.struct_field(column, [step]) if isinstance(step, str) else pc.list_element(column, step)
    return column
