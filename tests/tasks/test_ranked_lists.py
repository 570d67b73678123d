"""What the property tests against trec_eval, in the join's and the weights' tests, do not reach."""

import itertools
import json

import pytest
import pytrec_eval

from harness.daemon import streameval
from streameval import Monitor
from streameval.store.store import DiskStore
from tests.judge.test_findings import judged, play
from tests.support.engine import T0, Driven

LIST = {"id": 1, "items": ["a", "b", "c"]}


@pytest.mark.parametrize("order", [*itertools.permutations(range(4))][::3])
def test_clicks_of_one_moment_add_up_in_any_order_before_or_after_their_list(order):
    records = [("predictions", LIST), *(("labels", {"id": 1, "relevant": item}) for item in "bcb")]
    driven = Driven("ranking", k=[3])
    for at in order:
        driven = driven.send(records[at][0], [records[at][1]]).restarted()
    assert [driven.page(name) for name in ("precision_at_k", "mean_reciprocal_rank")] == pytest.approx([2 / 3, 1 / 2])
    assert (driven.page("window_pairs"), driven.page("label_corrections_total")) == (1, 0)


def test_a_source_of_higher_priority_overrules_a_grade_and_keeps_the_other_items():
    driven = Driven("ranking", k=[3], labels=[{"name": "clicks"}, {"name": "raters", "priority": 1}]).send(
        "predictions", [LIST]
    )
    driven.send("labels/raters", [{"id": 1, "relevant": {"a": 0}}]).send(
        "labels/clicks", [{"id": 1, "relevant": ["a", "c"]}], T0 + 1
    )
    assert driven.page("mean_reciprocal_rank") == pytest.approx(1 / 3)


def test_items_are_spelled_as_ids_are():
    monitor, uuid = Monitor("ranking", k=[4]), "0E984725-C51C-4BF4-9960-E1C80E27ABA0"
    monitor.add_predictions([{"id": 1, "items": [42, "e\u0301", uuid, "07"]}])
    monitor.add_labels([{"id": 1, "relevant": ["42", "\u00e9", uuid.lower(), 7.0]}])
    assert monitor.value("precision_at_k") == 0.75


@pytest.mark.parametrize(
    ("stream", "fields", "words"),
    [
        ("predictions", {"items": [0] * 1001}, "more than max_items (1000) (too_large)"),
        ("predictions", {"items": "a"}, "should be a list of items, but is text"),
        ("predictions", {"items": [{"id": "a"}]}, "is an object"),
        ("predictions", {}, "is missing"),
        ("labels", {"relevant": {"a": "high"}}, "cannot be read as a number"),
        ("labels", {"relevant": [None]}, "is null"),
    ],
)
def test_a_bad_record_is_rejected_alone(stream, fields, words):
    driven = Driven("ranking").send(stream, [{"id": 1} | fields, {"id": 2, "items": ["a"], "relevant": ["a"]}])
    assert (driven.page("rejections_total"), driven.page("records_total", outcome="accepted")) == (1, 1)
    assert words in driven.last_rejection


def test_a_new_k_is_recounted_and_no_item_is_kept_by_name(tmp_path):
    driven = (
        Driven("ranking", DiskStore(tmp_path / "m"), k=[1])
        .pairs([{"items": ["apple", "pear"]}], [{"relevant": "pear"}])
        .restarted(k=[2])
    )
    assert (driven.page("hit_rate", k=2), driven.page("hit_rate", k=1)) == (1, None)
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert len(stored) > 1
    assert not any(b"pear" in content for content in stored)


def test_items_that_never_match_draw_a_warning():
    driven = Driven("ranking").pairs([{"items": ["sku-1"]}] * 100, [{"relevant": 1}] * 100)
    assert [one.kind for one in driven.engine.report().notices] == ["items"]


def test_lists_and_clicks_are_read_from_csv(tmp_path):
    (tmp_path / "lists.csv").write_text('id,items\n1,"[""a"", 7, ""c""]"\n')
    (tmp_path / "clicks.csv").write_text("id,relevant\n1,c\n1,7\n")
    done = streameval(
        "replay", "--task=ranking", "--predictions=lists.csv", "--labels=clicks.csv", "--format=json", cwd=tmp_path
    )
    assert {one["name"]: one["value"] for one in json.loads(done.stdout)["samples"]}["recall_at_k"] == 1


@pytest.mark.parametrize(("task", "metric"), [("ranking", "ndcg"), ("rating", "mean_rating")])
def test_a_reference_a_floor_and_a_champion_each_find_the_worse_model(task, metric, tmp_path):
    def played(**keys):
        return play(
            judged(task, **keys),
            range(3),
            lambda n: n % 10 < (1, 4)[n // 10 % 2],
            2000,
            model=lambda n: "ab"[n // 20 % 2],
        )

    play(judged(task), range(3)).save_reference(tmp_path / "reference.json")
    driven = played(reference=str(tmp_path / "reference.json"))
    assert driven.page(f"{metric}_drop", model="b", window="1h") > 0.2
    assert not driven.engine.report().longest_window.comparisons[0]["differences"][metric]["within_noise"]
    findings = [*driven.findings, *played(champion="a", alerts={"floors": {metric: 0.8}}).findings]
    assert {(one.kind, one.model, one.metric) for one in findings} == {
        (kind, "b", metric) for kind in ("drop", "past_limit", "challenger_worse")
    }


def test_a_mapping_from_item_to_score_is_ranked_as_trec_eval_ranks_it():
    run, relevant = {"a": 0.1, "d": 2, "b": 0.5, "c": 0.5, "e": -1.5}, {"b": 2, "a": 1}
    expected = pytrec_eval.RelevanceEvaluator({"q": relevant}, {"ndcg_cut.4"}).evaluate({"q": run})["q"]["ndcg_cut_4"]
    monitor = Monitor("ranking", k=[4])
    monitor.add_predictions([{"id": "q", "items": run | {"absent": None}}])
    monitor.add_labels([{"id": "q", "relevant": relevant}])
    assert monitor.value("ndcg") == pytest.approx(expected)
