"""CSV and TSV as rows."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

from streameval.core.errors import Failure, Rejection
from streameval.core.plan import Plan
from streameval.core.values import Kind
from streameval.sources.files.cells import Ambiguous, CellReader, number_or_text
from streameval.sources.files.columns import folded, is_grouped_feature, renames

_LINES_BEFORE_HEADER = 50
_DELIMITERS = ",;\t|"

csv.field_size_limit(1 << 28)


_RowReader = Callable[[list[str]], dict[str, Any]]


class _Split(NamedTuple):
    """A line that may be the header, as one delimiter divides it."""

    line: int
    delimiter: str
    cells: list[str]


class MissingColumn(Failure):
    pass


def delimited_rows(
    text: Iterable[str], file: str, plan: Plan, is_shared: bool, from_folders: Iterable[str]
) -> Iterator[tuple[int, Any]]:
    """Each row's line number, and its wanted cells by name or a `Rejection`. For `jq`, every cell is wanted."""
    lines = iter(text)
    head = list(islice(lines, _LINES_BEFORE_HEADER))
    splits = [
        _Split(at, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for at, line in enumerate(head)
        for delimiter in _DELIMITERS
        if line.strip(_DELIMITERS + " \n")
    ]
    if not splits:
        raise Failure(f"{file} is empty")
    if plan.has_jq:
        skipped, delimiter, _ = min(splits, key=lambda split: (split.line, -len(split.cells)))
    else:
        skipped, delimiter, _ = _find_header(splits, file, plan, is_shared, from_folders)
    reader = csv.reader(chain(head[skipped:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header = next(reader)
        read = _every_cell(header, file) if plan.has_jq else _wanted_cells(header, file, plan, delimiter)
        header_again = ["\ufeff" + header[0], *header[1:]]  # as where two of Excel's files have been joined
        for row in reader:
            if not any(map(str.strip, row)) or row in (header, header_again):
                continue
            if any(map(str.strip, row[len(header) :])):
                yield skipped + reader.line_num, Rejection("has more cells than the header", reason="malformed")
            else:
                yield skipped + reader.line_num, read(row)
    except Ambiguous as problem:
        raise Failure(f"{file} line {skipped + reader.line_num}: {problem}") from None
    except csv.Error as error:
        raise Failure(
            f'{file} line {skipped + reader.line_num}: {error}; is a quote left open, or written as \\" and not as ""?'
        ) from None


def folder_values(columns: dict[str, str | None], file: str, plan: Plan) -> dict[str, Any]:
    """The values of a file's `key=value` folders, read as the cells of a row are."""
    if plan.has_jq:
        return {name: text and number_or_text(text) for name, text in columns.items()}
    try:
        return _wanted_cells([*columns], file, plan, ",")([text or "" for text in columns.values()]) if columns else {}
    except Ambiguous as problem:
        raise Failure(f"{file}: in the name of a folder, {problem}") from None


def _every_cell(header: list[str], file: str) -> _RowReader:
    names = [name.strip() for name in header]
    if repeated := [name for name, count in Counter(names).items() if name and count > 1]:
        raise Failure(f"{file}: several columns are named {repeated[0]!r}; keep one")
    return lambda row: dict(zip(names, map(number_or_text, chain(row, repeat(""))), strict=False))


def _wanted_cells(header: list[str], file: str, plan: Plan, delimiter: str) -> _RowReader:
    columns, cells = _columns(header, file, plan), CellReader(delimiter, plan.timestamp_format)

    def read(row: list[str]) -> dict[str, Any]:
        return {key: cells.read(row[at] if at < len(row) else "", kind, name) for at, name, key, kind in columns}

    return read


def _find_header(splits: list[_Split], file: str, plan: Plan, is_shared: bool, from_folders: Iterable[str]) -> _Split:
    """The header is the first line that names the fields. Whatever is above it is a title."""
    required = [["id"]] if plan.needs_id and (not is_shared or "id" in plan.configured) else []
    required += [plan.payload_fields, *([field] for field in plan.configured)]
    needs = [fields for fields in required if fields and not plan.constants.keys() & set(fields)]

    def lacking(cells: list[str]) -> list[list[str]]:
        names = {folded(name) for cell in (*cells, *from_folders) for name in (cell, cell.partition(".")[0])}

        def has(field: str) -> bool:
            return all({folded(p.text), *map(folded, map(str, p.steps[:1]))} & names for p in plan.paths[field])

        return [fields for fields in needs if not any(map(has, fields))]

    at, _, cells = best = min(
        splits, key=lambda split: (len(lacking(split.cells)), len(split.cells) < 2, split.line, -len(split.cells))
    )
    if missing := lacking(cells):
        wanted = " or ".join(f"`{plan.spelled(field)}`" for field in missing[0])
        raise MissingColumn(
            f"{file}: no column is named {wanted}; line {at + 1} has {', '.join(map(repr, cells[:20]))}. "
            f"Name the column with the key {plan.source.key}.fields.{missing[0][0]}, or add a header if there is none"
            + plan.hint_for(missing[0][0])
        )
    return best


def _columns(header: list[str], file: str, plan: Plan) -> list[tuple[int, str, str, Kind]]:
    """Position, name, key and kind of each wanted column. Those such as `scores.cat` share the name `scores`."""

    def kind_of_feature(feature: str) -> Kind:
        return "name" if plan.is_categorical(feature) else "feature"

    kinds = {path.text: kind_of_feature(path.text) for path in plan.features}
    kinds |= {path.text: "name" for path in plan.where}
    kinds |= {path.text: plan.kinds[field] for field, paths in plan.paths.items() for path in paths}
    spelled = renames(header, plan, file)
    columns: list[tuple[int, str, str, Kind]] = []
    for name in plan.top_level_names:
        if spelled.get(name, name) in header:
            columns.append((header.index(spelled.get(name, name)), name, name, kinds.get(name, "structure")))
        elif kinds.get(name) == "structure":
            parts = (cell.strip().partition(".") for cell in header)
            columns += [
                (at, name, f"{name}.{key}", "number")
                for at, (top, _, key) in enumerate(parts)
                if folded(top) == folded(name)
            ]
    grouped = ((at, cell.strip()) for at, cell in enumerate(header) if cell not in spelled.values())
    return columns + [
        (at, name, name, kind_of_feature(name))
        for at, name in grouped
        if is_grouped_feature(name, plan) and name not in kinds
    ]
