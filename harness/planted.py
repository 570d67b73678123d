"""Rows of a binary model with a fault planted in a segment, everywhere or nowhere, for `explain` to be tried on."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from harness.habits import DAY, START
from streameval.config.monitor import parse_monitor
from streameval.core.arrays import Array
from streameval.core.config import MonitorConfig
from streameval.core.times import SECOND
from streameval.explain.segments import Explanation
from streameval.ledger.conditions import Condition
from streameval.ledger.period import Period
from streameval.offline.explain import explain_files
from streameval.offline.inputs import paths_of

PERIOD_START = START + 14 * DAY
EVERYWHERE = ("shuffled", "some shuffled", "lower scores", "higher scores")


@dataclass(frozen=True)
class Rows:
    columns: dict[str, Array]
    score: Array
    label: Array
    time: Array

    @property
    def is_now(self) -> Array:
        return self.time >= PERIOD_START

    @property
    def config(self) -> MonitorConfig:
        keys = {"windows": ["all"], "features": list(self.columns), "label_wait": "all"}
        return parse_monitor({"name": "planted", "task": "binary"} | keys)

    def meeting(self, where: list[Condition] | tuple[Condition, ...]) -> Array:
        named = {one.field: self.columns[one.field] for one in where}
        table = pa.record_batch(
            {
                ("category:" if own.dtype.kind in "UO" else "number:") + name: pa.array(own, from_pandas=True)
                for name, own in named.items()
            }
        )
        return np.logical_and.reduce([one.holds_in(table) for one in where])

    def shuffled(self, is_hit: Array, rng: np.random.Generator) -> "Rows":
        """In the period, each of those rows gets the score of an unrelated one."""
        return replace(self, score=np.where(is_hit & self.is_now, rng.permutation(self.score), self.score))

    def broken_everywhere(self, how: str, rng: np.random.Generator) -> "Rows":
        if how.endswith("shuffled"):
            return self.shuffled(rng.random(len(self.time)) < (0.15 if how.startswith("some") else 1), rng)
        factor = np.where(self.is_now, 0.4 if how == "lower scores" else 2.5, 1)
        return replace(self, score=factor * self.score / (factor * self.score + 1 - self.score))

    def write(self, path: Path, first_id: int = 0) -> None:
        own = {
            "id": first_id + np.arange(len(self.time)),
            "timestamp": self.time,
            "score": self.score,
            "label": self.label,
        }
        pq.write_table(
            pa.table(own | {name: pa.array(one, from_pandas=True) for name, one in self.columns.items()}), path
        )

    def explain(self, start: float = PERIOD_START) -> Explanation:
        with tempfile.TemporaryDirectory() as folder:
            self.write(path := Path(folder, "rows.parquet"))
            paths = paths_of(self.config, [path], None, "utf-8")
            return explain_files(self.config, paths, Period(start * SECOND), lambda share: None, "utf-8")


def times_of(count: int, rng: np.random.Generator) -> Array:
    """In no order: half in the two weeks of the baseline, and half in the two days after."""
    return PERIOD_START + np.where(rng.random(count) < 0.5, -14, 2) * DAY * rng.random(count)


def simulated(count: int, columns: int, rng: np.random.Generator) -> Rows:
    """Some columns sway the share of positives, and some how well the model does, in the baseline too."""
    made: dict[str, Array] = {}
    for at in range(columns):
        if at % 2:
            made[f"x{at}"] = rng.lognormal(3, 0.8, count).round(2) if at % 4 == 1 else rng.normal(40, 13, count).round()
        else:
            shares = 1 / np.arange(2, 2 + (3, 5, 8, 20)[at // 2 % 4])
            made[f"x{at}"] = np.array([f"v{one}" for one in range(20)])[
                rng.choice(len(shares), count, p=shares / shares.sum())
            ]
    prior = -1.3 + 0.6 * (np.log(made["x1"] + 1) - 3) + 0.7 * (made["x0"] == "v1")
    label = rng.random(count) < 1 / (1 + np.exp(-prior))
    gap = np.where(made["x2"] == "v3", 0.6, 1.7) * np.where(made["x3"] > 55, 0.7, 1)
    logit = prior + gap * rng.normal(gap * label) - gap**2 / 2
    return Rows(made, 1 / (1 + np.exp(-logit)), label, times_of(count, rng))


def random_segment(rows: Rows, conditions: int, rng: np.random.Generator) -> list[Condition]:
    """It holds 1% to 10% of the rows, and both labels. Each condition leaves out over a third of the others' rows."""
    while True:
        where = []
        for name in rng.choice(list(rows.columns), conditions, replace=False).tolist():
            values, tail = rows.columns[name], rng.uniform(0.02, 0.5)
            if values.dtype.kind in "UO":
                where.append(Condition(name, "=", str(values[rng.integers(len(values))])))
            else:
                operator, share = (">", 1 - tail) if rng.random() < 0.5 else ("<=", tail)
                where.append(Condition(name, operator, f"{np.nanquantile(values, share):.4g}"))
        inside = rows.meeting(where)
        if 0.01 < inside.mean() < 0.1 and 0.05 < rows.label[inside].mean() < 0.95:
            wider = [rows.meeting(where[:at] + where[at + 1 :]) for at in range(conditions * (conditions > 1))]
            if all(one.mean() > 1.5 * inside.mean() for one in wider):
                return where


def is_the_same(found: Array, planted: Array) -> bool:
    """Real columns can say one thing in several ways, so segments are compared by their rows."""
    return bool((found & planted).sum() >= 0.8 * (found | planted).sum())
