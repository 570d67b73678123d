"""The status page's figures and charts, for every task."""

import re

import pytest
from playwright.sync_api import expect

from streameval.daemon.demo.models import MODELS
from tests.export.browsing import PHONE, axis_texts, cells_of, chosen, fits, point_at, readings, refresh, surface
from tests.export.sites import cells
from tests.support.demo import assert_filled

CHARTS = {
    "binary": ["pr", "roc", "costs", "wanted", "confusion", "amounts"],
    "multiclass": ["pr", "roc", "confusion", "classes"],
    "multilabel": ["pr", "roc", "wanted", "confusion", "classes"],
    "detection": ["pr", "confusion", "classes"],
    "regression": ["errors", "forecast"],
    "ranking": ["cutoffs"],
    "rating": [],
}


def test_the_demo_starts_filled_opens_on_its_suspects_and_shows_every_task_even_on_a_phone(serve, visit):
    demo = serve("demo", "--listen=127.0.0.1:0")
    demo.until(lambda: "The demo is at" in demo.log, timeout=300)
    assert_filled(demo)
    page = visit(demo, viewport=PHONE)
    expect(page.locator(".finding.critical .suspects a")).to_contain_text(["country BR", "inputs.income"])
    for monitor, model in MODELS.items():
        page.locator("#monitors a", has_text=monitor).click()
        expect(chosen(page, "Monitors")).to_contain_text(monitor)
        shown = page.locator("#charts .card").evaluate_all("cards => cards.map(card => card.id)")
        assert [one for one in shown if one != "class"] == CHARTS[model.keys["task"]]
        expect(page.locator("#slices, #history, #unlabelled, #join, #rejected")).to_have_count(5)
        figures = page.locator(".reading b").all_inner_texts()
        assert len(figures) >= (1 if model.keys["task"] == "rating" else 4)
        assert all(re.fullmatch(r"-?\d[\d.e-]+", figure) for figure in figures)
        expect(page.locator("#headline canvas")).to_have_count(page.locator("#headline .card").count())
        assert page.locator(".reading small").count() >= 1
        assert not re.search("NaN|undefined|Infinity|\\[object", page.locator("main").inner_html())
        assert fits(page)
        if model.keys["task"] == "detection":
            expect(page.locator("#confusion")).to_contain_text("A predicted (none) is an object that got no box")
    assert demo.stop() == 0


def test_figures_intervals_curves_confusion_and_rejections_are_the_engines(site, visit):
    served = site(slices=["site"], fairness="site")
    page = visit(served)
    expect(page.locator("#unknown")).to_have_text("No predictions in any window.")
    served.send(cells(50, 10, 0, 40, model="a", site="x") + cells(30, 10, 20, 140, model="a", site="y"))
    served.send([*cells(10, 30, 10, 50, model="b"), ({"score": 7}, 1)])
    refresh(page)
    expect(readings(page, "precision")).to_have_text(["0.800", "0.250"])
    expect(page.locator("[data-metric=precision] .reading small").first).to_have_text("0.711 – 0.867")
    for curve in ("pr", "roc"):
        expect(page.locator(f"#{curve} .dot")).to_have_count(2)
    expect(page.locator("#confusion :is(.right, .wrong)")).to_have_text(["180", "20", "20", "80"])
    expect(cells_of(page, "join", "Accepted")).to_have_text(["Accepted", "400", "401"])
    expect(page.locator("#rejected tbody")).to_contain_text("offset 100score is outside [0, 1]")
    expect(page.locator("#fairness table").first.locator("td:last-child")).to_have_text(["0.400", "0.333", "0.400"])
    expect(cells_of(page, "fairness", "site x")).to_have_text(["site x", "100", "0.600", "1.000", "0.200"])
    page.get_by_role("link", name="b 100 pairs").click()
    expect(page.locator("#confusion :is(.right, .wrong)")).to_have_text(["50", "30", "10", "10"])


def test_a_threshold_is_read_off_a_curve_and_a_click_or_a_key_keeps_it(site, visit):
    served = site(costs={"false_positive": 1, "false_negative": 4})
    served.send(cells(60, 20, 40, 80))
    page = visit(served)
    expect(cells_of(page, "costs", "default")).to_have_text(["default", "0.900", "0.2", "0.100"])
    page.mouse.move(*point_at(surface(page, "#costs"), 0.02))
    expect(cells_of(page, "costs", "default")).to_have_text(["default", "0.900", "0.1", "0.500"])
    for name, typed, answer in (
        ("recall", "55%", ["0.9", "1.000", "0.600"]),
        ("precision", "0,8", ["0.2", "0.833", "1.000"]),
    ):
        page.locator(f"[data-wanted={name}] input").fill(typed)
        expect(page.locator(f"[data-wanted={name}] td")).to_have_text(["default", *answer])
    expect(page.locator("#pr .threshold b")).to_have_text("0.8")
    expect(cells_of(page, "pr", "default")).to_have_text(["default", "0.600", "0.750"])
    chart = surface(page, "#pr")
    page.mouse.move(*point_at(chart, 0.98))
    expect(page.locator("#pr .threshold b")).to_have_text("0.1")
    page.mouse.move(0, 0)
    expect(page.locator("#pr .threshold b")).to_have_text("0.8")
    page.locator("#pr input").press("ArrowLeft")
    expect(page.locator("#pr .threshold b")).to_have_text("0.2")
    expect(cells_of(page, "roc", "default")).to_have_text(["default", "0.200", "1.000"])
    chart.click(position={"x": 0.6 * chart.bounding_box()["width"], "y": 5})
    expect(page.locator("#pr .threshold b")).to_have_text("0.9")
    page.mouse.move(*point_at(chart, 0.98))
    expect(page.locator("#pr .threshold b")).to_have_text("0.9")
    served.send(cells(0, 0, 20, 0))
    page.reload()
    expect(cells_of(page, "pr", "default")).to_have_text(["default", "0.500", "1.000"])


def test_small_errors_keep_their_digits_and_fall_over_or_under(site, visit):
    served = site(task="regression", quantiles={0.5: "value"})
    for _ in range(2):
        served.send([({"value": 0.002}, 0)] * 30 + [({"value": 0}, 0.0004)] * 10 + [({"value": 0}, 0)] * 10)
    page = visit(served)
    expect(page.locator("#forecast td:last-child")).to_have_text(["100.0%", "1,600%", "0.800", "0.000640"])
    expect(readings(page, "mean_absolute_error")).to_have_text("0.00128")
    assert "0.0013" in axis_texts(page)
    expect(page.locator("[data-metric=mean_error] h2")).to_contain_text("below 0, predictions are too low")
    expect(cells_of(page, "errors", "Too high")).to_have_text(["Too high", "60", "60%", "0.00200"])
    expect(cells_of(page, "errors", "Too low")).to_have_text(["Too low", "20", "20%", "0.000400"])


def test_a_ceiling_that_is_passed_turns_its_figure_red_and_is_listed_once_mended(site, visit):
    served = site(task="regression", windows=["5m"], alerts={"ceilings": {"mean_absolute_error": 2}})
    served.send([({"value": n % 10}, n % 10 + 4) for n in range(500)], is_judged=True)
    page = visit(served)
    expect(page.locator("#findings")).to_contain_text("is 4 over 5m, over its ceiling of 2Since 22:15")
    expect(page.locator(".reading .bad")).to_have_text("4.000")
    served.send([({"value": n % 10}, n % 10 + 1) for n in range(500)], minutes_later=20, is_judged=True)
    refresh(page)
    expect(page.locator("#closed")).to_contain_text("over its ceiling of 2")
    expect(page.locator("#findings .finding, #monitors .flag")).to_have_count(0)


def test_multilabel_has_a_confusion_for_each_class(site, visit):
    served = site(task="multilabel")
    guess = {"scores": {"cat": 0.9, "dog": 0.1}}
    served.send([(guess, ["cat"])] * 5 + [(guess, ["dog"])] * 3 + [(guess, ["cat", "dog"])] * 2)
    page = visit(served)
    expect(page.locator("#confusion td")).to_have_text(["dog", "0", "5", "0", "5", "cat", "7", "0", "3", "0"])
    expect(page.locator("[data-metric=f1] h2 small")).to_have_text(["micro", "macro"])


@pytest.mark.parametrize("metrics", [None, ["accuracy"]], ids=["all gauges", "no gauges of classes"])
def test_a_rare_class_that_is_the_worst_comes_first(site, visit, metrics):
    served = site(task="multiclass", **({"metrics": metrics} if metrics else {}))
    common = [({"scores": {f"c{n}": 0.9}}, f"c{n}") for n in range(60)] * 10
    served.send([*common, ({"scores": {"c0": 0.9}}, "rare")])
    page = visit(served)
    expect(page.locator("#classes tbody tr")).to_have_count(61)
    expect(page.locator("#classes tbody tr").first.locator("td")).to_have_text(["rare", "1", "–", "0.000", "0.000"])
    expect(page.locator("#class tbody td")).to_have_text(["rare", "c0", "1", "100%"])
    page.locator("#classes").get_by_role("link", name="c7", exact=True).click()
    expect(page.locator("#class")).to_contain_text(re.compile("Mistakes of c7.*It has no mistake"))


def test_every_k_and_a_ratings_scale_are_shown(site, visit):
    served = site(task="ranking", k=[1, 2])
    served.deliver({"predictions": [{"id": 1, "items": ["a", "b"]}], "labels": [{"id": 1, "relevant": ["b"]}]})
    expect(cells_of(visit(served), "cutoffs", "Hit rate")).to_have_text(["Hit rate", "0.000", "1.000"])
    served = site(task="rating", scale=[1, 10])
    served.send([({}, 7)])
    expect(visit(served).locator("#headline h2")).to_have_text("Mean ratingon a scale of 1 to 10")


def test_a_metrics_list_without_window_pairs_leaves_the_page_whole(site, visit):
    served = site(metrics=["recall"], slices=["country"])
    served.send(cells(6, 2, 4, 8, country="DE"))
    page = visit(served)
    expect(chosen(page, "Model")).to_have_text("default 20 pairs")
    expect(readings(page, "recall")).to_have_text("0.600")
    expect(readings(page, "precision")).to_have_text("0.750")
    expect(cells_of(page, "slices", "DE").last).to_have_text("20")
    expect(page.locator("#pr, #confusion")).to_have_count(2)


def test_any_label_qualifies_a_figure_and_counts_need_not_be_whole(site, visit):
    page = visit(site())
    for call, text in {
        "fullTitleOf({name: 'ndcg', labels: {k: '10'}})": "NDCG k = 10",
        "fullTitleOf({name: 'mean_average_precision', labels: {iou: '0.50', area: 'all'}})": "mAP IoU 0.50",
        "fullTitleOf({name: 'mean_rating', labels: {}})": "Mean rating",
        "count(0.25)": "0.25",
        "count(12345.6)": "12,346",
    }.items():
        assert page.evaluate(f"import('./words.js').then(words => words.{call})") == text


def test_amounts_and_sources_are_shown_where_there_are_any(site, visit):
    served = site(predictions={"fields": {"amount": "usd"}}, labels=[{"name": "reviews"}])
    served.send(cells(1, 0, 0, 0, usd=300) + cells(0, 0, 1, 0, usd=900))
    page = visit(served)
    expect(readings(page, "amount_recall")).to_have_text(["0.250"])
    expect(page.locator("#amounts .matrix td.wrong")).to_have_text(["0", "900"])
    expect(page.locator("#amounts th")).to_contain_text(["Predicted", "Actual"])
    expect(cells_of(page, "sources", "reviews")).to_contain_text(["reviews", "labels", "2", "0"])
