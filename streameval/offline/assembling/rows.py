"""The rows of some files, each with its id and the raw values of its fields."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streameval.core.config import MonitorConfig
from streameval.core.errors import Rejection
from streameval.core.messages import Locator
from streameval.core.plan import Plan
from streameval.decode.decoder import is_among
from streameval.decode.extract import Extractor
from streameval.decode.extracted import Part, values_at
from streameval.decode.ids import read_ids
from streameval.decode.verdicts import Verdicts
from streameval.sources.files.record_file import RecordFile


class Row(NamedTuple):
    id: str
    values: dict[str, Any]
    """By path. A group of features has a mapping."""
    unmet: list[str]
    """The paths of `where` that skip it."""
    locate: Locator
    at: int
    rejection: Rejection | None = None

    @property
    def place(self) -> str:
        return self.locate(self.at)


def rows_of(config: MonitorConfig, file: RecordFile, paths: list[str] | None = None) -> Iterator[Row]:
    """With the values at those paths, or at all."""
    extractor = Extractor(config, file.plan, None)
    for batch in file.batches():
        extracted = extractor.extract(batch)
        yield from (Row("", {}, [], batch.locate, at, rejection) for at, rejection in extracted.rejected)
        rows = (row for part in extracted.parts for row in _rows(config, file.plan, part, paths, batch.locate))
        yield from sorted(rows, key=lambda row: row.at)


def _rows(config: MonitorConfig, plan: Plan, part: Part, paths: list[str] | None, locate: Locator) -> Iterator[Row]:
    every_row, verdicts, limit = np.arange(len(part.origins)), Verdicts(len(part.origins)), config.max_label_length
    id_parts = [part.columns[path.text] for path in plan.paths.get("id", [])]
    ids = read_ids(id_parts or [[plan.constants["id"]] * len(every_row)], limit, verdicts).to_pylist()
    paths = list(part.columns) if paths is None else [*paths, *(path.text for path in plan.where)]
    columns = {path: values_at(part.columns[path], every_row) for path in paths}
    for row, at in enumerate(part.origins.tolist()):
        values = {path: column[row] for path, column in columns.items()}
        unmet = [path.text for path, allowed in plan.where.items() if not is_among(allowed, limit, values[path.text])]
        yield Row(ids[row] or "", values, unmet, locate, at, verdicts.rejections.get(row))
