"""Figures at one moment, to be looked up, listed or shown."""

import html
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from streameval.core.errors import nearest
from streameval.core.metrics import DECLARED
from streameval.core.snapshot import Snapshot
from streameval.export.as_json import monitor_json


class Figures:
    """What a `Monitor` and a period of a `Ledger` have in common."""

    def __init__(self, snapshot: Callable[[], Snapshot], page: Callable[[], str]) -> None:
        self._snapshot, self._page = snapshot, page

    def value(self, metric: str, /, **labels: object) -> float | None:
        """One figure, or None if it is undefined. Give as many labels as it takes to tell it from the others."""
        if metric not in DECLARED:
            raise ValueError(f"`{metric}` is no metric; {nearest(metric, DECLARED)}")
        wanted = {name.removesuffix("_"): str(value) for name, value in labels.items()}
        if unknown := wanted.keys() - {*DECLARED[metric].labels}:
            raise ValueError(
                f"`{metric}` has no label `{min(unknown)}`; {nearest(min(unknown), DECLARED[metric].labels)}"
            )
        samples = self._snapshot().samples()
        found = [
            sample for sample in samples if sample.metric.name == metric and wanted.items() <= sample.labels.items()
        ]
        if len(found) > 1:
            differing = [name for name in found[0].labels if len({sample.labels.get(name) for sample in found}) > 1]
            raise ValueError(f"{len(found)} figures match `{metric}`; also give {', '.join(differing)}")
        return found[0].value if found else None

    def table(self) -> pa.Table:
        """A row for each figure: its `name`, its labels, and `value`."""
        samples = [one for one in self._snapshot().samples() if one.value is not None]
        labels = dict.fromkeys(name for one in samples for name in one.labels if name != "monitor")
        rows = [one.labels | {"name": one.metric.name + one.suffix, "value": one.value} for one in samples]
        schema = pa.schema(dict.fromkeys(("name", *labels), pa.string()) | {"value": pa.float64()})
        return pa.Table.from_pylist(rows, schema)

    def report(self) -> dict[str, Any]:
        """Everything, in the form of `replay --format json`."""
        return monitor_json(self._snapshot(), with_details=True)

    def html(self) -> str:
        """One page that needs no network."""
        return self._page()

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and scripts and the notebook's leave each other alone."""
        style = "width: 100%; height: 900px; border: 0"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'
