"""Writing Flink SQL. Text from the config enters a job only through `literal` and `json_path`."""

import re
from collections.abc import Iterable, Sequence

from streameval.core import values

Sql = str
Columns = dict[str, Sql]

_PLAIN = re.compile(r"(?!.*(?:--|/\*|\$\{))[ -:<-~]*")
_NUMBER = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_SPACE_AT_THE_ENDS = r"(?U)^[\s\x1c-\x1f]+|[\s\x1c-\x1f]+\z"
_NUL = r"\x00"


def literal(value: str) -> Sql:
    """What a client's statement splitter or a template might act on is spelled in code points, as is all but ASCII."""
    if _PLAIN.fullmatch(value):
        return "'" + value.replace("'", "''") + "'"
    return "U&'" + _escaped(value, r"[^A-Za-z0-9_ .=]", "\\") + "'"


def text(value: str) -> Sql:
    """Typed as STRING, since SQL may pad bare literals of unequal lengths."""
    return f"CAST({literal(value)} AS STRING)"


def json_path(steps: Sequence[str | int]) -> Sql:
    names = (str(step) if isinstance(step, int) else '"' + _escaped(step, r"\W|[^ -~]", "\\u") + '"' for step in steps)
    return literal("lax $" + "".join(f"[{name}]" for name in names))


def double(value: float) -> Sql:
    digits = repr(float(value)).upper()
    return digits if "E" in digits else f"{digits}E0"


def number(value: Sql) -> Sql:
    """Text as a DOUBLE, or NULL. The pattern keeps out NaN, which the planner's rewrites of comparisons ignore."""
    return case([(f"REGEXP({value}, {literal(_NUMBER)})", f"TRY_CAST({value} AS DOUBLE)")])


def stripped(value: Sql) -> Sql:
    """As Python's `strip`. SQL's TRIM takes off only spaces."""
    return f"REGEXP_REPLACE({value}, {literal(_SPACE_AT_THE_ENDS)}, '')"


def tidy(value: Sql) -> Sql:
    """As `core.values.tidy`."""
    return f"REGEXP_REPLACE({stripped(value)}, {literal(_NUL)}, {literal(values.tidy(chr(0)))})"


def is_among(value: Sql, texts: Iterable[str]) -> Sql:
    return f"{value} IN ({', '.join(map(text, texts))})"


def case(branches: Iterable[tuple[Sql, Sql]], otherwise: Sql | None = None) -> Sql:
    parts = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    parts += [f"ELSE {otherwise}"] if otherwise else []
    inline = f"CASE {' '.join(parts)} END"
    return inline if len(inline) < 100 else f"CASE\n{_indented(parts, '')}\nEND"


def select(columns: Columns, source: Sql, hint: str = "") -> Sql:
    listed = (f"`{name}`" if name == value else f"{value} AS `{name}`" for name, value in columns.items())
    return f"SELECT{hint}\n{_indented(listed)}\nFROM {source}"


def same(*names: str) -> Columns:
    return {name: name for name in names}


def view(name: str, query: Sql) -> Sql:
    return f"CREATE TEMPORARY VIEW {name} AS\n{query};"


def for_each(source: str, rows: Sequence[Columns], unless: dict[Sql, list[Columns]] | None = None) -> Sql:
    """Each row of the source, once with each of these sets of further columns, or of those whose condition it meets."""

    def array(members: Sequence[Columns]) -> Sql:
        return _enclosed("ARRAY[", (_enclosed("ROW(", row.values(), ")") for row in members), "]")

    made = case(((when, array(others)) for when, others in unless.items()), array(rows)) if unless else array(rows)
    names = ", ".join(f"`{name}`" for name in rows[0])
    return f"(SELECT *, {made} AS made FROM {source}) AS s\nCROSS JOIN UNNEST(s.made) AS u ({names})"


def in_steps(name: str, source: str, kept: Sequence[str], steps: Sequence[Columns]) -> list[Sql]:
    """Views, the last of them `name`, that each add columns which later steps may use.

    The planner copies a plain column's expression into every use, and would parse a record dozens of times. It does
    not look through UNNEST.
    """
    views, columns = [], list(kept)
    for at, step in enumerate(steps, start=1):
        columns += step
        target = name if at == len(steps) else f"{name}_{at}"
        listed = ", ".join(f"`{column}`" for column in columns)
        views.append(view(target, f"SELECT {listed}\nFROM {for_each(source, [step])}"))
        source = target
    return views


def table(name: str, columns: Iterable[Sql], options: dict[str, Sql]) -> Sql:
    listed = _indented(f"'{key}' = {value}" for key, value in options.items())
    return f"CREATE TEMPORARY TABLE {name} (\n{_indented(columns)}\n) WITH (\n{listed}\n);"


def _enclosed(opening: str, parts: Iterable[Sql], closing: str) -> Sql:
    return f"{opening}\n{_indented(parts)}\n{closing}"


def _indented(parts: Iterable[Sql], separator: str = ",") -> Sql:
    return "  " + f"{separator}\n".join(parts).replace("\n", "\n  ")


def _escaped(value: str, unsafe: str, prefix: str) -> str:
    def units(match: re.Match[str]) -> str:
        return "".join(prefix + unit for unit in match[0].encode("utf-16-be", "surrogatepass").hex(" ", 2).split())

    return re.sub(unsafe, units, value)
