"""The standard workload: a binary model, three windows, one slice field, JSON of about 120 bytes and UUID ids."""

import gc
from typing import Any, NamedTuple

import numpy as np

from streameval.app.config.load import parse_monitor
from streameval.core.arrays import Array
from streameval.core.messages import Messages
from streameval.core.times import SECOND
from streameval.engine.engine import Engine
from streameval.stats.rows import Rows
from streameval.stats.summary import PAIRS
from streameval.store.store import MemoryStore, Store

MONITOR = {"name": "bench", "task": "binary", "slices": ["country"]}
BATCH = 10_000
START = 1_772_359_200 * SECOND
WALL = START + 1e9 * SECOND

_PREDICTION = b'{"id":"%s","timestamp":%d,"model":"fraud-v%d","score":%.7f,"country":"C%d"}'
_LABEL = b'{"id":"%s","timestamp":%d,"label":%d}'


class Traffic(NamedTuple):
    ids: list[bytes]
    predictions: list[bytes]
    labels: list[bytes]


def scored(rng: np.random.Generator, size: int) -> tuple[Array, Array]:
    labels = (rng.random(size) < 0.2).astype(np.int8)
    return 1 / (1 + np.exp(2 - rng.normal(2.5 * labels, 1.3))), labels


def traffic(rng: np.random.Generator, times: Array, label_times: Array, models: int = 1, countries: int = 8) -> Traffic:
    size, digits = len(times), rng.bytes(16 * len(times)).hex().encode()
    hexes = (digits[at : at + 32] for at in range(0, 32 * size, 32))
    ids = [b"%s-%s-%s-%s-%s" % (one[:8], one[8:12], one[12:16], one[16:20], one[20:]) for one in hexes]
    scores, labels = scored(rng, size)
    columns = (times // 1000, rng.integers(models, size=size), scores, rng.integers(countries, size=size))
    predictions = [_PREDICTION % row for row in zip(ids, *(column.tolist() for column in columns), strict=True)]
    rows = zip(ids, (label_times // 1000).tolist(), labels.tolist(), strict=True)
    return Traffic(ids, predictions, [_LABEL % row for row in rows])


def engine(store: Store | None = None, **keys: Any) -> Engine:
    gc.set_threshold(100_000, 50, 50)  # as the command line sets it
    return Engine(parse_monitor(MONITOR | keys), store or MemoryStore(), 256 << 20)


def feed(target: Engine, stream: Any, values: list[bytes], times: Array) -> None:
    for at in range(0, len(values), BATCH):
        target.read(stream, Messages(values[at : at + BATCH], str, times[at : at + BATCH]), WALL)
        target.spill_if_full()


def count_pairs(target: Engine, times: Array, scores: Array, labels: Array) -> None:
    """Straight into the panes, as the join would put them."""
    whole = target.panes.series_of(["model"], {}, times[:1]).repeat(len(times), axis=1)
    rows = Rows(whole, np.ones(len(times), np.int8), np.column_stack((scores, scores >= 0.5)), labels)
    target.panes.add_rows(PAIRS, times, rows)
