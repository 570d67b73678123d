"""Matching the names in a file to the fields that are wanted, whatever their capitals and spaces."""

import re
from collections.abc import Iterable

from streameval.core.errors import Failure
from streameval.core.plan import Plan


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
