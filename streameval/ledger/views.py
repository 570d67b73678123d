"""The ledger's signed rows as the records that now stand, in SQL. No value of a record is ever part of the text."""

from collections.abc import Iterable

import pyarrow as pa

from streameval.core.batches import PROXY_PREFIX
from streameval.ledger.tables import LABELS, PAIRS, PREDICTIONS
from streameval.store.formats import CATEGORY_PREFIX, NUMBER_PREFIX, SLICE_PREFIX

_FEATURE_PREFIXES = (NUMBER_PREFIX, CATEGORY_PREFIX)
_BOOKKEEPING = ("sign", "sequence")
_TIME_NAMES = {PREDICTIONS: "prediction_time", LABELS: "label_time"}
_IDENTITY = {PREDICTIONS: ("id", "model", "time"), PAIRS: ("id", "model", "time", "prediction_time")}


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def stored_name(table: str) -> str:
    return f"stored_{table}"


def is_feature(column: str) -> bool:
    return column.startswith(_FEATURE_PREFIXES)


class _Scan:
    """A stored table under an alias. Its columns go by their places, since SQL's names ignore case and paths do not."""

    def __init__(self, table: str, schema: pa.Schema, alias: str) -> None:
        self.columns = {name: f"{alias}.c{at}" for at, name in enumerate(schema.names)}
        self.source = f"{stored_name(table)} AS {alias}({', '.join(f'c{at}' for at in range(len(schema)))})"


def view_of(table: str, schemas: dict[str, pa.Schema]) -> str:
    rows = _Scan(table, schemas[table], "r")
    own, source = rows.columns, rows.source
    stands = f"{own['sign']} > 0"
    if table in _IDENTITY:
        back = _Scan(table, schemas[table], "b")
        same = " AND ".join(f"{own[name]} = {back.columns[name]}" for name in _IDENTITY[table])
        source += (
            f" LEFT JOIN {back.source} ON {same}"
            f" AND {back.columns['sign']} < 0 AND {back.columns['sequence']} > {own['sequence']}"
        )
        # Unlike an anti join, this passes a filter on time to both sides.
        stands += f" AND {back.columns['sign']} IS NULL"
    shown = {name: _value(name, own) for name in own if name not in _BOOKKEEPING}
    if table == PAIRS and (features := [*filter(is_feature, schemas[PREDICTIONS].names)]):
        source += (
            f" LEFT JOIN ({_features(schemas[PREDICTIONS], features)}) AS f"
            f" ON f.id = {own['id']} AND f.model = {own['model']} AND f.made = {own['prediction_time']}"
        )
        shown |= {name: f"f.f{at}" for at, name in enumerate(features)}
    columns = [f"{shown[stored]} AS {quoted(name)}" for stored, name in _names(shown).items()]
    if table in _TIME_NAMES and not any(_path(name).lower() == _TIME_NAMES[table] for name in shown):
        columns.append(f"{own['time']} AS {_TIME_NAMES[table]}")
    return f"SELECT {', '.join(columns)} FROM {source} WHERE {stands}"


def _features(schema: pa.Schema, features: list[str]) -> str:
    """It is grouped by the join's keys, so DuckDB can leave the join out of a query that uses no feature."""
    scan = _Scan(PREDICTIONS, schema, "p")
    own = scan.columns
    values = ", ".join(f"any_value({_value(name, own)}) AS f{at}" for at, name in enumerate(features))
    keys = f"{own['id']} AS id, {own['model']} AS model, {own['time']} AS made"
    return f"SELECT {keys}, {values} FROM {scan.source} GROUP BY 1, 2, 3"


def _value(name: str, columns: dict[str, str]) -> str:
    """What a slice or a category lacks may have been stored as a feature, or as a number."""
    if not name.startswith((SLICE_PREFIX, CATEGORY_PREFIX)):
        return columns[name]
    features = [prefix + _path(name) for prefix in _FEATURE_PREFIXES]
    others = [f"{columns[one]}::VARCHAR" for one in features if one in columns and one != name]
    return f"coalesce({', '.join([f'nullif({columns[name]}, chr(0))', *others])})"


def _path(stored: str) -> str:
    return stored if stored.startswith(PROXY_PREFIX) else stored.partition(":")[2] or stored


def _names(stored: Iterable[str]) -> dict[str, str]:
    """A path that is taken keeps its prefix. The ledger's own columns choose first, then slices, then categories."""
    names, taken = {}, set()
    for one in sorted(stored, key=lambda one: (one.startswith(NUMBER_PREFIX), is_feature(one), one != _path(one))):
        name = one if _path(one).lower() in taken else _path(one)
        while name.lower() in taken:
            name += "_"
        names[one] = name
        taken.add(name.lower())
    return names
