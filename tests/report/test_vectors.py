"""Features whose values are lists of numbers."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.embeddings import DAY, HOUR, MONDAY, Embeddings, send
from streameval.core.times import SECOND
from streameval.export.as_json import parts_json
from tests.support.engine import T0, Driven
from tests.support.features import drift_of
from tests.support.replaying import command, replayed

KEYS = {"labels": [], "features": ["embedding"]}
REFERENCE = Path(__file__).parents[1] / "engine/formats/reference-v3.json"


def sample(traffic, rows, shift=0.0, direction=0):
    return traffic.at(np.zeros(rows)) + np.float32(shift) * traffic.directions[direction]


def compared(before, now, pieces=1, apart=0.01):
    driven = Driven(windows=["1h"], **KEYS)
    for vectors, at in ((before, 0.0), (now, 5.0 * HOUR)):
        for rows in np.array_split(np.arange(len(vectors)), pieces)[::-1]:
            send(driven.engine, at - rows * apart, vectors[rows])
            driven = driven.restarted()
    return driven.advance(MONDAY + 5 * HOUR)


@pytest.mark.parametrize(("length", "decay", "direction"), [(256, 1, 0), (256, 1, 7), (255, 0, 3)])
@pytest.mark.parametrize("shift", [0, 0.5, 4])
def test_the_distance_is_the_planted_shift(length, decay, direction, shift):
    traffic = Embeddings(length, 0, decay)
    page = compared(sample(traffic, 6000), sample(traffic, 3600, shift, direction)).page
    assert page("feature_distance") == pytest.approx(shift, rel=0.2)  # three standard errors
    assert (page("feature_missing_rate"), page("feature_psi"), page("feature_mean")) == (0, None, None)


def test_the_sums_do_not_depend_on_batches_order_or_restarts():
    traffic = Embeddings(16, 0)
    sides = sample(traffic, 900), sample(traffic, 600, 1)
    assert compared(*sides, pieces=3).page("feature_distance") == pytest.approx(
        compared(*sides).page("feature_distance")
    )


def test_a_vector_that_never_varied_is_at_0_until_it_moves():
    same = np.full((300, 3), 0.1, "f4")
    assert [compared(same, now, apart=0).page("feature_distance") for now in (same[:277], 2 * same)] == pytest.approx(
        [0, 1000]
    )


def test_other_lengths_and_broken_vectors_are_missing():
    good = np.random.default_rng(0).normal(size=(600, 4)).tolist()
    odd = [[1, 2], [], [1, 2, 3, None], [1, 2, 3, 1e300], [1, 2, 3, [4]], ["a"] * 4, [10**400] * 4, None, 7, "text"]
    page = drift_of([*good[:300], None], [*good[300:], *odd * 10])
    assert (page("feature_missing_rate"), page("feature_distance"), page("window_predictions")) == (0.25, 0, 400)


@pytest.mark.parametrize(
    ("value", "words"),
    [([0.5] * 4097, "lists of 4,097 numbers, but a vector may have up to 4,096"), ([[0.5]], "a flat list of numbers")],
)
def test_what_cannot_be_a_vector_is_named(value, words):
    driven = Driven(**KEYS).send("predictions", [{"score": 0.5, "embedding": value}] * 3)
    (notice,) = driven.engine.report(has_read_all=True).notices
    assert words in notice.text


def test_the_longest_vectors_are_read_and_the_ledger_keeps_only_their_length():
    vectors = np.random.default_rng(0).normal(size=(200, 4096)).astype("f4")
    driven = compared(vectors, vectors + 1)
    (described,) = parts_json(driven.engine.report(), "features", "1h")
    assert (described["kind"], described["dimensions"], described["distance"] > 10) == ("vector", 4096, True)
    assert driven.page("ledger_bytes") < vectors.nbytes / 100


def test_each_kind_of_file_gives_one_distance_against_a_reference(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    traffic = Embeddings(12, 0)
    before, now = (
        pd.DataFrame({"score": 0.25, "embedding": sample(traffic, 900, shift).astype(float).round(4).tolist()})
        for shift in (0, 1)
    )
    before.to_parquet("before.parquet")
    now.to_csv("a.csv")
    now.assign(embedding=now.embedding.map(np.array)).to_csv("numpy.csv")
    now.to_json("a.jsonl", orient="records", lines=True)
    now.assign(embedding=now.embedding.map(str)).to_parquet("text.parquet")
    now.assign(embedding=now.embedding.map(lambda one: {"type": 1, "values": one})).to_parquet("spark.parquet")
    pq.write_table(
        pa.table({"score": now.score, "embedding": pa.array(now.embedding, pa.list_(pa.float32(), 12))}), "a"
    )
    assert "features: [embedding]" in command("init", "--predictions=a.jsonl")
    replayed("--predictions=before.parquet", "--set=features=*", "--save-reference=reference.json")
    distances = [
        replayed(f"--predictions={path}", f"--set=features={entry}", "--set=reference=reference.json")(
            "feature_distance"
        )
        for path in ("a.csv", "numpy.csv", "a.jsonl", "text.parquet", "spark.parquet", "a")
        for entry in ["embedding", "*"][: 1 + (path != "spark.parquet")]
    ]
    assert distances == pytest.approx([distances[0]] * 11, rel=1e-4)
    assert distances[0] == pytest.approx(1, rel=0.2)


def test_a_reference_of_version_3_opens():
    assert json.loads(REFERENCE.read_text())["streameval_reference"] == 3
    vectors = np.random.default_rng(1).normal((2, 0), 1, (2000, 2)).tolist()
    driven = Driven(reference=str(REFERENCE), **KEYS)
    driven.send("predictions", [{"score": 0.5, "embedding": one} for one in vectors], T0)
    assert driven.page("feature_distance") == pytest.approx(2, rel=0.2)


def test_a_small_move_on_the_widest_axis_does_not_hide_a_shift_on_a_narrow_one():
    traffic = Embeddings(64, 0, decay=2)
    now = sample(traffic, 3600, 0.5, 7) + np.float32(0.1) * traffic.directions[0]
    assert compared(sample(traffic, 6000), now).page("feature_distance") == pytest.approx(0.5, rel=0.2)


def test_a_shift_opens_a_finding_that_a_daily_cycle_does_not_and_its_end_closes_it():
    traffic, driven, start = Embeddings(16, 0, cycle=1), Driven(judges=True, windows=["1h"], **KEYS), 3 * DAY + 9 * HOUR
    for half in range(8):
        seconds = half * DAY / 2 + np.arange(0, DAY / 2, 2.0)
        is_shifted = (seconds >= start) & (seconds < start + 2 * HOUR)
        send(
            driven.engine, seconds, traffic.at(seconds) + np.float32(0.6) * is_shifted[:, None] * traffic.directions[2]
        )
        driven = driven.advance(MONDAY + seconds[-1]).restarted()
    (found,) = driven.findings
    assert (found.kind, found.metric, found.feature) == ("feature_broken", "shifted", "embedding")
    assert 0 < found.start / SECOND - MONDAY - start <= HOUR
    assert 2 * HOUR < found.end / SECOND - MONDAY - start <= 5 * HOUR
    assert "has shifted by 0." in found.summary


def test_a_vector_that_repeats_is_stuck():
    traffic, driven = Embeddings(8, 0), Driven(judges=True, windows=["1h"], **KEYS)
    seconds = np.arange(0, 2.0 * HOUR, 2)
    send(driven.engine, seconds, np.where((seconds < HOUR)[:, None], traffic.at(seconds), 0))
    assert [one.metric for one in driven.advance(MONDAY + 2 * HOUR).findings] == ["stuck"]
