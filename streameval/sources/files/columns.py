"""Matching the names in a file to the fields that are wanted, whatever their capitals and spaces."""

import re
from collections.abc import Iterable

from streameval.core.errors import Failure
from streameval.core.plan import Plan

_NAMELESS_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: \d+(\.\d+)?|")


def is_nameless_index(column: str) -> bool:
    """A dataframe's row numbers, as Parquet and CSV get them, or as pandas calls them once it has read that CSV."""
    return bool(_NAMELESS_INDEX.fullmatch(column))


def is_grouped_feature(column: str, plan: Plan) -> bool:
    return plan.is_in_a_group(column) and not is_nameless_index(column)


def wanted_spellings(names: list[str], plan: Plan, file: str) -> dict[str, str]:
    """For each of these columns that is wanted, the plan's name for it and the file's."""
    wanted = plan.top_level_names
    in_parts = tuple(f"{path}." for path in plan.structures.difference(names))
    spelled = {
        name: name for name in names if name in wanted or name.startswith(in_parts) or is_grouped_feature(name, plan)
    }
    return spelled | renames(names, plan, file)


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def renames(names: Iterable[object], plan: Plan, file: str) -> dict[str, str]:
    """For each wanted name that the file spells in another way, that spelling."""
    texts = [name for name in names if isinstance(name, str)]
    found = {}
    for wanted in plan.top_level_names:
        spellings = [name for name in texts if name == wanted] or [n for n in texts if folded(n) == folded(wanted)]
        if len(spellings) > 1:
            raise Failure(
                f"{file}: the columns {' and '.join(map(repr, spellings))} could each be `{wanted}`; keep one"
            )
        if spellings and spellings[0] != wanted:
            found[wanted] = spellings[0]
    return found
