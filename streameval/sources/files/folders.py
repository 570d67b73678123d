"""The files and tables that paths stand for, and the columns that their `key=value` folders give them."""

import glob
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, NoReturn
from urllib.parse import unquote

from streameval.core.errors import Failure
from streameval.sources.files.tables.selection import Selection, format_of, table_around

log = logging.getLogger(__name__)

_MARKER = re.compile(r"_(SUCCESS|temporary|(common_|spark_)?metadata|(started|committed)_.*)|.*\.crc")
_HIDDEN = re.compile(r"\..*|_[^=]*|~\$.*|.*\.crc|.*_\$folder\$|Thumbs\.db|desktop\.ini")
# A shard of BigQuery's or Hive's has no suffix, or ends in its number.
_RECORDS = re.compile(r"(.*\.(parquet|parq|pq|csv|tsv|txt|json|jsonl|ndjson)|[^.]*|.*\d{3})(\.gz|\.gzip)?", re.I)
_NULL = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    path: Path
    is_one_of_many: bool = False
    """Such a file may be empty."""
    table: Selection | None = None
    """If there is one, `path` is its folder."""

    @property
    def columns(self) -> dict[str, str | None]:
        """Every folder of the path counts, so that `out/*` and `out/*/*` mean what `out` does."""
        pairs = (folder.partition("=") for folder in (self.path if self.table else self.path.parent).parts)
        return {unquote(key): None if text == _NULL else unquote(text) for key, equals, text in pairs if key and equals}


def matches(path: Path) -> list[Path]:
    """A pattern is matched here where the shell has left it alone, as it does after `NAME=`."""
    return [path] if os.path.exists(path) else sorted(map(Path, glob.glob(str(path))))


def parts_of(given: list[Path], is_one_of_many: bool) -> list[Part]:
    """All the paths in one table make one part, since a shell turns `table/*` into many."""
    paths = [path for one in given for path in matches(one) or [one]]
    is_one_of_many |= len(paths) > 1
    parts: list[Part] = []
    tables: defaultdict[Path, list[Path]] = defaultdict(list)
    for path in paths:
        if is_one_of_many and _MARKER.fullmatch(path.name):
            continue
        is_plain_folder = os.path.isdir(path) and not table_around(path)
        for found in _found_in(path, is_one_of_many) if is_plain_folder else [path]:
            if root := table_around(found):
                tables[root].append(found)
            else:
                parts.append(Part(found, is_one_of_many or is_plain_folder))
    return parts + [_table_part(root, inside) for root, inside in tables.items()]


def _table_part(root: Path, paths: list[Path]) -> Part:
    name = next((folder for folder in (paths[0], *paths[0].parents) if folder.resolve() == root), root)
    return Part(name, table=Selection(root, frozenset(map(Path.resolve, paths)), name))


def _found_in(folder: Path, may_be_empty: bool) -> list[Path]:
    found, others = list[Path](), list[Path]()
    for path in files_and_tables(folder):
        (found if _RECORDS.fullmatch(path.name) or path.is_dir() else others).append(path)
    if not may_be_empty and not any(map(_has_bytes, found)):
        hint = f", only files such as {others[0].name}; save the records as CSV or Parquet" if others else ""
        if any(one.suffix == ".xml" for one in others):
            hint = "; VOC's XML files need the task detection"
        raise Failure(f"{folder}: this folder has no records in Parquet, CSV or JSON Lines{hint}")
    if others:
        log.warning(
            "passing over %s, and %s more whose names are not of Parquet, CSV or JSON", others[0], len(others) - 1
        )
    return found


def _has_bytes(path: Path) -> bool:
    return not path.is_file() or path.stat().st_size > 0


def files_and_tables(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> NoReturn:
        raise Failure(f"cannot read {error.filename}: {error.strerror}")

    seen = set()
    for folder, folders, files in os.walk(top, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:  # links may lead in a circle
            folders.clear()
            continue
        seen.add(real)
        if format_of(Path(folder)):
            folders.clear()
            yield Path(folder)
            continue
        folders[:] = sorted(name for name in folders if not _HIDDEN.fullmatch(name))
        yield from (Path(folder, name) for name in sorted(files) if not _HIDDEN.fullmatch(name))
