"""What a release stored must open whole in every later one. The archives in formats/ are never made again.

For a new format version, run `python -m tests.engine.test_released_formats`, and commit its archive beside the others.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

from streameval.engine.checkpoint import TopicPosition
from streameval.store.directory import FORMAT_VERSION, StateDirectory
from tests.support.daemon import Page
from tests.support.engine import T0, Driven
from tests.support.oracles import ORACLES

FORMATS = Path(__file__).with_name("formats")


def assert_holds_all_of(page, stored_text):
    found = {(sample.name, *sorted(sample.labels.items())): sample.value for sample in page.samples}
    for sample in Page(stored_text).samples:
        assert found[sample.name, *sorted(sample.labels.items())] == pytest.approx(sample.value, abs=1e-9), sample


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_released_state_and_reference_open_whole_and_carry_on(version, tmp_path, monkeypatch):
    with tarfile.open(FORMATS / f"v{version}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    directory, monitors = StateDirectory(Path("state"), 1 << 20), json.loads(Path("expected.json").read_text())
    assert len(monitors) >= 5
    for task, stored in monitors.items():
        driven = Driven(task, directory.open(task), **stored["keys"])
        assert driven.engine.state.positions == {"topic": TopicPosition("id", {0: 7, 1: 9}, {1: 2}, 1)}
        assert_holds_all_of(driven.page, stored["page"])
        assert_holds_all_of(driven.send("labels", stored["labels"], T0 + 200).advance(T0 + 2000).page, stored["later"])


def write_archive():
    rng, expected = np.random.default_rng(0), {}
    directory = StateDirectory(Path("state"), 1 << 20)
    for task, oracle in ORACLES.items():
        made = [oracle.make(rng) for _ in range(270)]
        predictions = [fields | {"site": n % 2} for n, (fields, _) in enumerate(made)]
        labels, others = ([{oracle.label_field: truths[which]} for _, truths in made] for which in (0, 1))
        if task == "binary":
            labels = [{"label": int(rng.random() < fields["score"])} for fields in predictions]
        keys = oracle.keys | {"buckets": 16, "class_buckets": 16}
        Driven(task, **keys).pairs(predictions[30:], labels[30:]).engine.save_reference(Path(f"{task}.json"))
        keys |= {"windows": ["1h", "all"], "label_wait": "10m", "slices": ["site"], "reference": f"{task}.json"}
        keys |= {"default_label": []} if task == "multilabel" else {}
        driven = Driven(task, directory.open(task), **keys).pairs(predictions[:10], labels[:10], T0 - 500)
        driven.pairs(predictions[10:30], labels[10:20]).advance(T0 + 150)
        driven.send("labels", [{"id": "early"} | labels[0], b"{"])
        driven.engine.state.positions = {"topic": TopicPosition("id", {0: 7, 1: 9}, {1: 2}, 1)}
        driven.engine.checkpoint()
        late = [{"id": n} | others[n] for n in range(15, 25)]
        expected[task] = {"keys": keys, "page": driven.page.text, "labels": late}
        expected[task]["later"] = driven.send("labels", late, T0 + 200).advance(T0 + 2000).page.text
        driven.store.close()
    Path("expected.json").write_text(json.dumps(expected))
    with tarfile.open(FORMATS / f"v{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
        archive.add(".", filter=lambda member: None if "LOG" in member.name else member)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_archive()
