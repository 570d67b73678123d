"""What a release stored must open whole in every later one. The archives in formats/ are never made again.

The code of each version wrote its own archive, with the pages that it showed then and after some more records.
`v2-judge` has what the judge stores.
`v2-weights` has weights, amounts, sources, features and examples, and a reference of version 2.
`v2-timeline` has days of overlapping windows, with corrections in each. `v2-flink` is a monitor that Flink counted for.
`v1-rare` adds stated predictions, vectors, an added slice, and a checkpoint among ending waits.
For a new version, run `python -m tests.engine.test_released_formats vN`, and commit its archive beside the others.
"""

import contextlib
import json
import os
import re
import shutil
import sys
import tarfile
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from harness.daemon import Page
from streameval.config.monitor import parse_monitor
from streameval.core.errors import Failure, StateError
from streameval.core.messages import TopicPosition
from streameval.core.times import END, SECOND
from streameval.engine.edits import effect_of_edits
from streameval.export.as_json import examples_json, monitor_json
from streameval.export.history import history_json
from streameval.offline.stored import stored_state
from streameval.stats.features import FeatureProfile
from streameval.stats.summary import FEATURE, SeriesName
from streameval.store.directory import StateDirectory, stored_manifest
from streameval.store.formats import VERSION
from streameval.store.legacy import version_1
from streameval.store.store import DiskStore
from streameval.timeline.view import FEATURES, Sums
from tests.judge.test_findings import judged, play
from tests.support.engine import T0, Driven
from tests.support.kills import contents, states_left_by_kills
from tests.support.oracles import ORACLES

FORMATS = Path(__file__).with_name("formats")
POSITIONS = {"topic": TopicPosition("id", {0: 7, 1: 9}, {1: 2}, 1)}
COVERAGE = "streameval_window_coverage"
OF_THE_BASELINE = re.compile("_drop$|_rise$|_psi|_ks|_estimated_")
"""Versions 1 and 2 compared each window with the rest of a longer one."""


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    def monitors_of(name):
        with tarfile.open(FORMATS / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        return json.loads(Path("expected.json").read_text())

    monkeypatch.chdir(tmp_path)
    return monitors_of


def state_directory():
    return StateDirectory(Path("state").absolute())


def key_of(sample):
    """As in Prometheus, an empty label is the same as none."""
    return (sample.name, *sorted((name, value) for name, value in sample.labels.items() if value))


def as_released(findings):
    """Without the keys that findings have gained since."""
    return [{key: one[key] for key in one.keys() - {"class", "onset", "latest", "segment"}} for one in findings]


def with_limits_mended(findings):
    """The release closed a floor's finding an hour too soon, and days later warned of the same fault in two slices."""
    ends = {("past_limit", "2026-03-14T12:00:00Z"): "2026-03-14T13:00:00Z"}
    kept = [one for one in findings if (one["kind"], one["start"]) != ("slice_drop", "2026-03-20T00:00:00Z")]
    return [one | {"end": ends.get((one["kind"], one["end"]), one["end"])} for one in kept]


def assert_holds_all_of(page, stored_text):
    found = {key_of(sample): sample.value for sample in page.samples}
    for sample in Page(stored_text).samples:
        assert found[key_of(sample)] == pytest.approx(sample.value, abs=1e-9), sample


def assert_shows(driven, stored):
    def figures(page):
        own = (sample for sample in page.samples if not OF_THE_BASELINE.search(sample.name))
        return {key_of(sample): sample.value for sample in own}

    found, expected = figures(driven.page), figures(Page(stored["page"]))
    assert {key: found.get(key) for key in expected} == pytest.approx(expected, abs=1e-9)
    assert not [key for key in found.keys() - expected.keys() if "window" in dict(key[1:]) and key[0] != COVERAGE]
    assert {value for key, value in found.items() if key[0] == COVERAGE} == {1}
    document = monitor_json(driven.engine.report())
    assert (as_released(document["findings"]), document["learning"]) == (stored["findings"], stored["learning"])
    if "history" in stored:
        assert history_json(driven.history()) == stored["history"]


def assert_opens_and_carries_on(directory, name, stored):
    driven = Driven(store=directory.open(name), **{"task": name} | stored["keys"]).restarted()
    driven.engine.advance(driven.engine.now)
    assert driven.engine.positions == POSITIONS
    assert_holds_all_of(driven.page, stored["page"])
    # The ledger does not have the order in which an earlier release read equally bad mistakes.
    found, expected = examples_json(driven.engine.report(), {}), stored.get("examples", [])
    found = [{key: one[key] for key in one if key != "box_errors"} for one in found]  # a key gained since
    assert sorted(found, key=json.dumps) == sorted(expected, key=json.dumps)
    if "predictions" in stored:
        driven.send("predictions", stored["predictions"], T0 + 200)
    assert_holds_all_of(driven.send("labels", stored["labels"], T0 + 200).advance(T0 + 2000).page, stored["later"])


@pytest.mark.parametrize("archive", ["v1-rare", "v2-weights", "v1", "v2", "v3"])
def test_a_released_state_and_reference_open_whole_and_carry_on(archive, unpack):
    monitors, directory = unpack(archive), state_directory()
    assert len(monitors) >= 5
    for name, stored in monitors.items():
        assert_opens_and_carries_on(directory, name, stored)
    assert Path("state/format").read_text() == f"{VERSION}\n"


@pytest.mark.parametrize("name", ["binary", "multiclass"])
def test_overlapping_windows_open_whole_take_corrections_and_slide_on(name, unpack):
    stored = unpack("v2-timeline")[name]
    driven = Driven(store=state_directory().open(name), judges=True, **stored["keys"])
    assert_shows(driven, stored)
    assert_shows(driven := driven.restarted(), stored)
    driven.send("labels", stored["labels"], stored["labels_at"])
    for later in stored["later"]:
        assert_shows(driven.advance(later["now"]), later | {"findings": with_limits_mended(later["findings"])})


@pytest.mark.parametrize("archive", ["v1", "v2"])
def test_an_edit_with_the_upgrade_counts_the_remembered_pairs_and_can_be_undone(archive, unpack):
    stored = unpack(archive)["binary"]
    keys, before = stored["keys"], Page(stored["page"])
    edited = Driven(
        store=state_directory().open("binary"), **keys | {"threshold": 0.01, "label_wait": "11m", "reference": None}
    )
    assert (edited.page("window_pairs", window="1h"), edited.page("recall", window="1h")) == (
        before("window_pairs", window="1h"),
        1,
    )
    assert edited.page("waiting_records") == before("waiting_records")
    edited.engine.checkpoint()
    assert_holds_all_of(Driven(store=edited.store, **keys).page, stored["page"])


def test_a_released_ledger_is_joined_and_counted_again_to_the_same_figures(unpack):
    monitors, directory = unpack("v3"), state_directory()
    for name, stored in monitors.items():
        if "default_label" not in stored["keys"]:  # whose pairs move with the wait
            edited = Driven(name, directory.open(name), **stored["keys"] | {"label_wait": "11m"})
            assert edited.engine.state.edits == 1
            for gauge in ("window_pairs", "window_predictions", "window_weight"):
                assert edited.page(gauge, window="all") == pytest.approx(Page(stored["page"])(gauge, window="all"))


@pytest.mark.parametrize("archive", ["v1", "v2"])
def test_percentage_errors_are_absent_until_the_pairs_of_an_earlier_release_have_left_the_window(archive, unpack):
    stored = unpack(archive)["regression"]
    driven = Driven("regression", state_directory().open("regression"), **stored["keys"] | {"quantiles": {0.9: "p90"}})
    driven.send("labels", stored["labels"], T0 + 200)
    for at, expected in ((T0 + 200, None), (T0 + 9000, 0.25)):
        driven.send("predictions", [{"id": at, "value": 5, "p90": 6}], at).send("labels", [{"id": at, "label": 4}], at)
        page = driven.advance(at + 1).page
        for name in ("mean_absolute_percentage_error", "weighted_absolute_percentage_error"):
            assert (page(name, window="1h"), page(name, window="all")) == (expected, None)
        assert page("pinball_loss", window="all") == pytest.approx(0.2)


def test_costs_and_fairness_can_be_asked_of_what_an_earlier_release_counted(unpack):
    stored = unpack("v2-weights")["binary"]
    keys = stored["keys"] | {"costs": {"false_positive": 2, "false_negative": "amount"}, "fairness": ["site"]}
    page = Driven(store=state_directory().open("binary"), **keys).page
    own = {"window": "all", "model": "default"}
    false_alarms = page("confusion", actual="negative", predicted="positive", **own)
    missed = page("amount_confusion", actual="positive", predicted="negative", **own)
    assert page("mean_cost", **own) == pytest.approx((2 * false_alarms + missed) / page("window_weight", **own))
    assert 0 < page("best_mean_cost", **own) < page("mean_cost", **own)


@pytest.mark.parametrize(("archive", "may_lose_pairs"), [("v1", True), ("v2", True), ("v3", False)])
def test_check_warns_that_an_edit_with_the_upgrade_has_no_full_ledger(archive, may_lose_pairs, unpack):
    keys = {"name": "binary", "task": "binary"} | unpack(archive)["binary"]["keys"] | {"threshold": 0.123}
    said = effect_of_edits(parse_monitor(keys), stored_manifest(Path("state"), "binary"))
    assert ("will start with those of about the last label_wait" in said) == may_lose_pairs


def test_a_query_of_a_state_that_is_not_yet_converted_says_to_start_the_daemon(unpack):
    keys = {"name": "binary", "task": "binary"} | unpack("v2")["binary"]["keys"]
    with pytest.raises(Failure, match="start the daemon to convert it"):
        stored_state("state", parse_monitor(keys))


def test_an_edit_that_is_undone_keeps_what_only_the_sum_of_all_time_holds(unpack):
    stored = unpack("v2-timeline")["binary"]
    driven = Driven(store=state_directory().open("binary"), judges=True, **stored["keys"])
    assert_shows(driven.restarted(threshold=0.9).restarted(threshold=0.5), stored)


def test_a_monitor_that_flink_counted_for_opens_with_its_windows_and_history(unpack):
    stored = unpack("v2-flink")["binary"]
    driven = Driven(store=state_directory().open("binary"), judges=True, **stored["keys"])
    assert_shows(driven, stored)
    assert_shows(driven.restarted(), stored)


def test_what_flink_counted_is_not_counted_again_and_what_came_after_it_is(unpack):
    stored = unpack("v2-flink")["binary"]
    driven, before = Driven(store=state_directory().open("binary"), judges=True, **stored["keys"]), Page(stored["page"])
    now, earlier = stored["now"], driven.engine.state.counted_to / SECOND - 10
    assert driven.engine.positions == {}

    def gains():
        figures = [(name, {"window": "1h"}) for name in ("window_predictions", "window_pairs")]
        figures += [("confusion", {"window": "1h", "actual": "positive", "predicted": "positive"})]
        figures += [("records_total", {"outcome": "accepted"})]
        page = driven.page
        return [page(name, **labels) - before(name, **labels) for name, labels in figures]

    def predictions(*ids):
        return [{"id": n, "score": 0.9} for n in ids]

    driven.send("labels", [{"id": "read first", "label": 1}], now)
    driven.send("predictions", predictions("paired", "corrected", "waiting", "held up", "read first"), earlier)
    driven.send("labels", [{"id": "paired", "label": 1}, {"id": "corrected", "label": 0}], earlier + 1)
    assert (gains(), driven.page("waiting_records")) == ([0, 1, 1, 1], 2)
    driven = driven.restarted().send("predictions", predictions("new"), now)
    driven.send("labels", [{"id": n, "label": 1} for n in ("corrected", "waiting", "new")], now)
    driven.send("labels", [{"id": "held up", "label": 1, "timestamp": earlier + 1}], now)
    assert (gains(), driven.page("waiting_records")) == ([1, 4, 5, 6], 0)


def test_the_features_norms_hold_each_old_prediction_once(unpack):
    stored = unpack("v2-timeline")["binary"]
    driven = Driven(store=state_directory().open("binary"), judges=True, **stored["keys"])
    total = Sums().total(driven.engine.timeline.view().layer(FEATURES), [(0, END)])
    pooled = total.renamed(lambda name: name._replace(model=""))
    numbers, texts = (FeatureProfile.of(pooled.named(SeriesName("", FEATURE, name)), 0) for name in ("x", "kind"))
    predictions = Page(stored["page"])("window_predictions", window="all")
    assert (numbers.numbers.counts.sum(), sum(texts.categories.values())) == (predictions, predictions)
    assert numbers.numbers.counts.min() >= 0


def committed(path, keys):
    """The files of a store once it has been opened."""
    Driven(store=DiskStore(path), judges=True, **keys)
    return contents(path)


@pytest.mark.parametrize(("archive", "name"), [("v1-rare", "binary-default"), ("v2-weights", "binary")])
def test_a_kill_at_any_step_of_the_conversion_loses_nothing(archive, name, unpack):
    keys, folder = unpack(archive)[name]["keys"], Path("state/monitors", name).absolute()
    for other in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(other)
    old_format, old_files = Path("state/format").read_text(), contents(folder)
    with states_left_by_kills(Path("state").absolute()) as states:
        Driven(store=state_directory().open(name), judges=True, **keys)
    converted, stages = contents(folder), Counter()
    assert {path.parts[0] for path in converted} == {"manifest", "join", "timeline", "attachments", "ledger"}
    for state in states:
        left = contents(state / "monitors" / name)
        stages[(state / "format").read_text(), Path("manifest") in left] += 1
        assert Path("manifest") in left or left.items() >= old_files.items()
        assert committed(state / "monitors" / name, keys) == converted, state
    # An earlier release goes by the format, so it must never meet a manifest under the old one.
    assert stages.keys() == {(old_format, False), (f"{VERSION}\n", False), (f"{VERSION}\n", True)}
    assert min(stages.values()) > 1


@pytest.mark.parametrize("pattern", ["CURRENT", "MANIFEST-*", "*.sst", "join/*.arrow"])
@pytest.mark.parametrize("harm", [Path.unlink, lambda path: os.truncate(path, path.stat().st_size // 2)])
def test_a_damaged_old_state_is_refused_untouched(pattern, harm, unpack):
    keys = unpack("v2")["binary"]["keys"]
    harm(max(Path("state/monitors/binary").glob(pattern), key=lambda path: path.stat().st_size))
    before = contents(Path("state"))
    with pytest.raises(StateError, match="damaged"):
        Driven(store=state_directory().open("binary"), **keys)
    assert contents(Path("state")) == before


def test_a_start_that_is_refused_leaves_the_old_format(unpack):
    unpack("v1")
    with pytest.raises(StateError, match="`task` was binary"):
        Driven("regression", state_directory().open("binary"))
    assert Path("state/format").read_text() == "1\n"


def test_what_the_judge_stored_opens_whole_and_carries_on(unpack):
    stored, store = unpack("v2-judge"), state_directory().open("m")
    driven = judged(store=store, **stored["keys"])
    document = monitor_json(driven.engine.report()) | {"history": history_json(driven.history())}
    document["findings"] = as_released(document["findings"])
    assert {key: document[key] for key in stored["document"]} == stored["document"]
    assert [one.end is None for one in driven.findings if one.kind == "drop"] == [True]
    assert [one.end is None for one in play(driven, range(*stored["mended"])).findings if one.kind == "drop"] == [False]


def test_a_uuid_that_was_stored_with_capitals_joins_in_any_spelling(unpack):
    stored, directory = unpack("v1-rare")["binary"], state_directory()
    labels = [label | {"id": str(label["id"]).lower()} for label in stored["labels"]]
    assert labels != [label | {"id": str(label["id"])} for label in stored["labels"]]
    assert_opens_and_carries_on(directory, "binary", stored | {"labels": labels})


def test_two_stored_spellings_of_a_uuid_become_one_id(unpack, monkeypatch):
    stored, store = unpack("v1-rare")["binary"], state_directory().open("binary")
    found = list(version_1.entries(store.old_state().rocks))
    entries = ((key, entry) for key, entry, _ in found if key != key.lower())
    key, entry = next((key, entry) for key, entry in entries if len(entry.predictions) == 1 and not entry.labels)
    found.append((key.lower(), version_1.Entry(entry.arrival, [], [(entry.arrival, 1)], entry.settled_at), 30))
    monkeypatch.setattr(version_1, "entries", lambda rocks: sorted(found, key=lambda one: one[0]))
    page, before = Driven(store=store, **stored["keys"]).page, Page(stored["page"])
    assert page("window_pairs", window="all") == before("window_pairs", window="all") + 1
    assert (page("records_total"), page("window_predictions")) == (
        before("records_total"),
        before("window_predictions"),
    )


def write_archive(name):
    rng, expected = np.random.default_rng(0), {}
    directory = state_directory()
    for task, oracle in ORACLES.items():
        made = [oracle.make(rng) for _ in range(270)]
        predictions = [fields | {"site": n % 2} for n, (fields, _) in enumerate(made)]
        labels, others = ([{oracle.label_field: truths[which]} for _, truths in made] for which in (0, 1))
        if task == "binary":
            labels = [{"label": int(rng.random() < fields["score"])} for fields in predictions]
        predictions = [one | {"x": rng.normal(), "kind": "ab"[n % 2], "usd": n} for n, one in enumerate(predictions)]
        labels, others = ([one | {"w": rng.lognormal()} for one in own] for own in (labels, others))
        keys = oracle.keys | {"buckets": 16, "class_buckets": 16, "features": ["x", "kind"], "examples": 3}
        keys |= {"labels": [{"name": "reviews", "fields": {"weight": "w"}, "priority": 1}]}
        keys |= {"predictions": {"fields": {"amount": "usd"}}} if task == "binary" else {}
        Driven(task, **keys).pairs(predictions[30:], labels[30:]).save_reference(Path(f"{task}.json"))
        keys |= {"windows": ["1h", "all"], "label_wait": "10m", "slices": ["site"], "reference": f"{task}.json"}
        keys |= {"default_label": []} if task == "multilabel" else {}
        driven = Driven(task, directory.open(task), **keys).pairs(predictions[:10], labels[:10], T0 - 500)
        driven.pairs(predictions[10:30], labels[10:20]).advance(T0 + 150)
        driven.send("labels", [{"id": "early"} | labels[0], b"{"], positions=POSITIONS)
        driven.engine.checkpoint()
        late = [{"id": n} | others[n] for n in range(15, 25)]
        expected[task] = {"keys": keys, "page": driven.page.text, "labels": late}
        expected[task]["examples"] = examples_json(driven.engine.report(), {})
        expected[task]["later"] = driven.send("labels", late, T0 + 200).advance(T0 + 2000).page.text
    Path("expected.json").write_text(json.dumps(expected))
    with tarfile.open(FORMATS / f"{name}.tar.xz", "x:xz") as archive:
        archive.add(".")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_archive(sys.argv[1])
