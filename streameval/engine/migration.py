"""Moving the join's entries from where version 1 kept them into the entry log.

The new files count only once a checkpoint names them, and the old keys go only after that. So a kill at any moment
leaves either the old state or the new one.
"""

import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from streameval.core.arrays import starts_of
from streameval.core.messages import BATCH_BYTES
from streameval.decode.ids import with_plain_uuids
from streameval.engine.checkpoint import State
from streameval.join.entries import Entries, Grouped, records_of, slice_columns
from streameval.join.join import Join
from streameval.store import version_1
from streameval.store.store import Store
from streameval.windows.panes import Panes

log = logging.getLogger(__name__)


def move_entries(monitor: str, task: str, store: Store, state: State, join: Join, panes: Panes) -> None:
    log.info("%s: converting the state of the first release; this reads every waiting record once", monitor)
    join.settled_to = state.now - join.rules.wait
    for stored in _in_batches(store):
        entries = _as_entries(stored, task, list(state.series.slices), join.log.schema)
        # Version 1 ended waits id by id, and a checkpoint could fall before it had reached them all.
        settled_to = np.array([entry.settled_at for entry in stored.values()]) - join.rules.wait
        for pairs in join.settle(entries, settled_to[entries.predictions.owner], join.settled_to):
            panes.add(pairs)
        for pairs in join.adopt(entries):
            panes.add(pairs)


def drop_old_keys(store: Store) -> None:
    for start, stop in version_1.KEY_RANGES:
        if any(store.scan(start, stop)):
            store.drop(start, stop)


def _in_batches(store: Store) -> Iterator[dict[str, version_1.Entry]]:
    """No batch has two ids that differ only in their capitals, since two spellings of a UUID are now one id."""
    batch: dict[str, version_1.Entry] = {}
    folded: set[str] = set()
    total = 0
    for key, entry, size in version_1.entries(store):
        if total >= BATCH_BYTES // 2 or ("-" in key and key.lower() in folded):
            yield batch
            batch, folded, total = {}, set(), 0
        batch[key], total = entry, total + size
        folded.add(key.lower())
    if batch:
        yield batch


def _as_entries(stored: dict[str, version_1.Entry], task: str, slice_fields: list[str], schema: pa.Schema) -> Entries:
    entries = list(stored.values())
    predictions = [
        version_1.Prediction(row[0], row[1], row[2], row[3:]) for entry in entries for row in entry.predictions
    ]
    labels = [label for entry in entries for label in entry.labels]
    slices = {
        field: pa.array([one.slices[at] if at < len(one.slices) else None for one in predictions], pa.string())
        for at, field in enumerate(slice_fields)
    }
    prediction_columns = slice_columns(slices) | {
        "time": np.array([one.time for one in predictions], float),
        "model": pa.array([one.model for one in predictions], pa.string()),
        "payload": pa.array([version_1.prediction_payload(task, one.payload) for one in predictions], pa.binary()),
    }
    label_columns = {
        "time": np.array([time for time, _ in labels], float),
        "payload": pa.array([version_1.label_payload(task, payload) for _, payload in labels], pa.binary()),
    }
    return Entries.of(
        schema,
        with_plain_uuids(pa.array(list(stored), pa.string())),
        np.array([entry.arrival for entry in entries], float),
        Grouped(
            records_of(schema, "predictions", prediction_columns),
            starts_of(np.array([len(e.predictions) for e in entries])),
        ),
        Grouped(records_of(schema, "labels", label_columns), starts_of(np.array([len(e.labels) for e in entries]))),
    )
