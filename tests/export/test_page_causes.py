"""The status page opens on what is wrong, and leads to why."""

import re
from contextlib import closing
from dataclasses import replace

import pytest
from playwright.sync_api import expect

from streameval.core.findings import Finding
from streameval.core.times import MINUTE
from streameval.export import period as route
from tests.export.browsing import (
    PHONE,
    cells_of,
    chosen,
    fits,
    place_of,
    point_at,
    read_by_keys,
    readings,
    refresh,
    surface,
    without_segments,
    written,
)
from tests.export.sites import MONITOR, START, Site, cells, play_incident

ONSET = "2023-11-15T00:25:00Z"


@pytest.fixture(scope="module")
def incident(tmp_path_factory):
    with closing(play_incident(Site, folder=tmp_path_factory.mktemp("incident"))) as served:
        yield served


def test_the_banner_says_what_fell_since_when_and_names_the_slice_and_the_feature(incident, visit):
    page = without_segments(visit(incident, viewport=PHONE))
    drop = page.locator(".finding.critical", has_text="Recall")
    expect(drop).to_contain_text(
        re.compile(r"Recall of v1 has fallen from 0\.9 to 0\.\d+ .*Since 00:25 .*opened 00:30")
    )
    expect(drop.locator("li").first).to_contain_text(
        re.compile(r"country BR went from 0\.950 to 0\.\d+, which explains")
    )
    expect(drop).to_contain_text("The feature income has gone missing")
    expect(page).to_have_title(re.compile(r"^🔴 \d findings · my monitor"))
    drop.get_by_role("link", name="income", exact=True).click()
    expect(page.locator("#features")).to_be_focused()
    expect(page.locator("#features h3").first).to_be_in_viewport()
    assert fits(page)


def test_the_slice_that_fell_comes_before_one_that_was_always_poor(incident, visit):
    page = visit(incident)
    expect(page.locator("#slices td:first-child")).to_have_text(["country BR suspect", "country IN", "country DE"])
    column = page.locator("#slices th").all_inner_texts().index("Recall")
    expect(cells_of(page, "slices", "BR").nth(column)).to_have_text("0.950 → 0.0250")
    expect(cells_of(page, "slices", "IN").nth(column)).to_have_text("0.400 → 0.400")


def test_a_feature_has_its_distribution_before_and_now(incident, visit):
    page = visit(incident)
    expect(page.locator("#features h3")).to_have_text(["income has gone missing", "device"])
    income, device = page.locator(".feature").all()
    expect(income.locator(".facts")).to_contain_text(re.compile(r"Missing \d+% → 62%"))
    missing = income.locator(".histogram span").last
    assert missing.locator(".now").bounding_box()["height"] > 3 * missing.locator(".before").bounding_box()["height"]
    device.locator("summary").click()
    expect(device.locator("tr", has_text="phone").locator("td")).to_have_text(["phone", "50%", "50%"])


def test_a_vector_has_its_distance_in_words(site, visit):
    served = site(features=["embedding"])
    for shift, minutes in ((0, 1), (1, 180)):
        vectors = ([n % 2 + shift, n % 3] for n in range(600))
        served.send([({"score": 0.5, "embedding": one}, 1) for one in vectors], minutes)
    tile = visit(served).locator(".feature")
    expect(tile).to_contain_text(re.compile(r"A vector of 2 numbers\. Its mean is [12]\.\d+ standard deviations from"))
    expect(tile.locator(".histogram")).to_have_count(0)


def test_a_finding_leads_to_its_period_its_segments_and_their_mistakes(incident, visit):
    page = visit(incident)
    page.locator("#findings").get_by_role("link", name="Recall of v1 has fallen").click()
    expect(readings(page, "recall")).to_have_text([f"{170 / 600:.3f}"])
    assert place_of(page)["from"] == ONSET
    expect(page.locator("[data-metric=recall] .before")).to_have_text("worse than baseline 0.900")
    expect(page.locator("#scope")).to_contain_text(re.compile(r"00:25 to now against .* pairs, 14 Nov 22:15 – 15 Nov"))
    expect(cells_of(page, "slices", "BR").nth(1)).to_have_text("0.950 → 0.0250")
    expect(page.locator(".feature").first).to_contain_text("Missing 0% → 62%")
    expect(page.locator("#confusion .wrong").last).to_have_text("1,29010% → 72%")
    expect(cells_of(page, "pr", "v1").nth(1)).to_have_text("0.900 → 0.283")

    segment = page.locator("#segments tbody tr").first
    expect(segment).to_contain_text(re.compile("country=BR|income is missing"))
    segment.get_by_role("link", name="Its mistakes").click()
    expect(page.locator("#examples")).to_be_focused()
    page.get_by_role("link", name="False negative").click()
    mistakes = [re.compile(r"\d+00:35:30False negative.*0\.200.*BR")] * 5
    expect(page.locator("#examples tbody tr")).to_have_text(mistakes)
    expect(readings(page, "recall")).to_have_text(["0.0250"])
    page.get_by_role("link", name="Back to live").click()
    expect(chosen(page, "Window")).to_have_text("5m")
    assert not place_of(page).keys() & {"from", "where"}


def test_a_period_is_chosen_by_dragging_by_keys_or_by_the_picker(incident, visit):
    page = without_segments(visit(incident, timezone_id="Europe/Berlin"))
    chart = surface(page, "#history")
    band, box = page.locator("#history .band.critical").first.bounding_box(), chart.bounding_box()
    assert (band["x"] - box["x"]) / box["width"] == pytest.approx(26 / 29, abs=0.005), "it is marked from its onset"
    page.mouse.move(*point_at(chart, 26.5 / 29))
    expect(page.locator("#history .readout")).to_contain_text(
        re.compile(r"^01:25 – 01:30v1 0\.283 1,300 pairs.*fallen")
    )
    page.mouse.down()
    page.mouse.move(*point_at(chart, 25.5 / 29), steps=3)
    page.mouse.up()
    expect(readings(page, "recall")).to_have_text([f"{(540 + 170) / 1200:.3f}"])
    dragged = place_of(page)
    assert (dragged["from"], dragged["to"]) == ("2023-11-15T00:20:00Z", "2023-11-15T00:30:00Z")
    expect(page.get_by_label("From", exact=True)).to_have_value("2023-11-15T01:20")

    assert read_by_keys(chart, "End", "ArrowLeft", "ArrowLeft", "ArrowLeft") == "01:20 – 01:25, v1 0.900"
    read_by_keys(chart, "Shift+ArrowLeft", "Enter")
    expect(page.locator("#scope")).to_contain_text("01:15 – 01:25 (10 min)")

    page.get_by_label("From", exact=True).fill("2023-11-14T20:00")
    refresh(page)
    page.get_by_role("button", name="Show").click()
    expect(chosen(page, "Model")).to_contain_text(f"{26 * 1300:,} pairs")
    expect(page.locator("#choices .finding")).to_contain_text("The period begins before the ledger's first record")
    expect(page.locator("#scope")).to_contain_text("has no baseline")


def test_a_finger_reads_a_slices_own_history_and_chooses_from_it(incident, visit):
    page = without_segments(visit(incident, {"slice_by": "country", "slice": "BR"}, viewport=PHONE, has_touch=True))
    expect(readings(page, "recall")).to_have_text(["0.0250"])
    chart = surface(page, "#history")
    page.touchscreen.tap(*point_at(chart, 0.5 / 29))
    expect(page.locator("#history .readout")).to_contain_text("14 Nov 22:15 – 22:20v1 0.950 800 pairsbaseline 0.950")
    assert fits(page)
    screen = page.context.new_cdp_session(page)
    for kind, step in (("touchStart", 2.5), ("touchMove", 6), ("touchMove", 9.5), ("touchEnd", None)):
        points = [dict(zip("xy", point_at(chart, step / 29), strict=True))] if step else []
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    expect(page.locator("#scope")).to_contain_text("14 Nov 22:25 – 23:05 (40 min), where country=BR")
    assert place_of(page)["where"] == "country=BR"


def test_a_typed_segment_has_its_own_figures_and_history_and_a_wrong_one_is_refused(incident, visit):
    page = without_segments(visit(incident, {"from": ONSET, "where": ["country=DE", "devise=phone"]}))
    expect(page.locator("#choices .finding")).to_contain_text(re.compile("refused this choice.*did you mean `device`"))
    expect(readings(page, "recall")).to_have_text(["–"])
    page.get_by_label("Condition").fill("income<30")
    page.get_by_label("Condition").press("Enter")
    expect(page.locator(".chip")).to_have_count(3)
    page.locator(".chip", has_text="devise").click()
    expect(chosen(page, "Model")).to_contain_text("180 pairs")
    expect(readings(page, "recall")).to_have_text(["0.750"])
    expect(page.locator("[data-metric=recall] .before")).to_have_text("baseline 0.750")
    surface(page, "#history").press("Home")
    expect(page.locator("#history .readout")).to_contain_text("0.750 60 pairs")


def test_a_busy_ledger_is_asked_again_and_one_that_fails_says_why(incident, visit, monkeypatch):
    with monkeypatch.context() as busy:
        busy.setattr(route, "MOST_AT_ONCE", 0)
        page = without_segments(visit(incident, {"from": ONSET}))
        expect(page.locator("#choices .finding")).to_contain_text("The ledger is busy")
        page.clock.install()
    page.clock.fast_forward(5000)
    refresh(page)
    expect(readings(page, "recall")).to_have_text(["0.283"])
    page.close()
    monkeypatch.setattr(route, "MOST_SECONDS", 0)
    expect(visit(incident, {"from": ONSET}).locator("#choices .finding")).to_contain_text("the query was stopped after")


def test_the_post_mortem_of_the_ledger_has_the_pages_figures_and_no_id(incident, visit, tmp_path):
    report = written(tmp_path, "replay", "-c", incident.config_file, "--from", ONSET)
    page = visit(report, viewport=PHONE)
    expect(page.locator("h1")).to_have_text(f"Post-mortem of {MONITOR}")
    expect(page.locator("[data-metric=recall] .reading")).to_contain_text(re.compile(r"0\.283.*baseline 0\.900"))
    expect(page.locator(".finding.critical", has_text="Recall")).to_contain_text("country BR went from 0.950 to")
    expect(page.locator("#segments tbody tr").first).to_contain_text(re.compile("country=BR|income is missing"))
    expect(cells_of(page, "slices", "BR").nth(1)).to_have_text("0.950 → 0.0250")
    assert read_by_keys(surface(page, "#history"), "End") == "15 Nov 00:35 – 00:40, v1 0.283"
    assert fits(page)
    assert '"id"' not in page.locator("#figures").text_content()


def test_a_point_of_the_history_is_of_its_own_step_and_a_gap_has_none(site, visit):
    served = site(windows=["24h"])
    for minutes, hits in ((0.5, 10), (60, 2), (48 * 60, 5)):
        served.send(cells(hits, 0, 10 - hits, 10), minutes_later=minutes)
    page = visit(served, {"figure": "Recall", "span": "7d"})
    chart = surface(page, "#history")
    assert [read_by_keys(chart, key) for key in ("Home", "ArrowRight", "ArrowRight")] == [
        "14 Nov 22:00 – 23:00, default 1.000",
        "14 Nov 23:00 – 15 Nov 00:00, default 0.200",
        "23:00 – 23:15, default 0.500",
    ]
    page.get_by_role("link", name="1d", exact=True).click()
    expect(chart).to_have_attribute("aria-valuemax", "0")
    served.send(cells(5, 0, 5, 10), minutes_later=4 * 24 * 60)
    page.get_by_role("link", name="7d", exact=True).click()
    expect(page.locator("#history h2")).to_contain_text("each point is of 6h alone")  # since the stream is so thin


def test_the_latest_figure_stands_beside_a_summary_that_is_old(site, visit):
    served = site()
    served.send(cells(9, 1, 1, 9), minutes_later=60)
    figures = {"onset": START, "start": START + 5 * MINUTE, "now": 0.32, "latest": 0.0066}
    broken = Finding(kind="feature_broken", metric="missing", summary="It is missing from 32%", **figures)
    served.board.publish(replace(served.board.snapshots[MONITOR], findings=[broken]))
    expect(visit(served).locator(".course")).to_have_text("Since 22:15 (60 min) · opened 22:20 at 32% · now 0.66%")


def test_a_change_of_mix_a_new_slice_and_a_new_model_are_put_in_words(site, visit):
    served = site()
    served.send(cells(9, 1, 1, 9, model="v1") + cells(9, 1, 1, 9, model="v2"))
    suspects = [
        {"mix": "country", "grew": "IN", "share_before": 0.05, "share_now": 0.6},
        {"slice_by": "shop", "slice": "kiosk", "before": None, "now": 0.2, "explains": 0.8},
        {"where": ["age>65", "shop=web"], "metric": "roc_auc", "before": 0.9, "now": 0.5, "explains": 0.7},
        {"model": "v2"},
    ]
    drop = Finding(kind="drop", model="v1", metric="recall", start=served.now, summary="It fell", suspects=suspects)
    served.board.publish(replace(served.board.snapshots[MONITOR], findings=[drop]))
    page = visit(served)
    expect(page.locator(".suspects li")).to_have_text(
        [
            "Only the mix has changed: country IN grew from 5% to 60% of the traffic",
            "shop kiosk is new, at 0.200, which explains 80% of the change",
            "age>65 and shop=web: ROC AUC went from 0.900 to 0.500, which explains 70% of the change",
            "The model v2 appeared at about that time",
        ]
    )
    page.locator(".suspects a", has_text="v2").click()
    expect(chosen(page, "Model")).to_contain_text("v2")


def test_no_slice_is_hidden(site, visit):
    served = site(slices=["shop"])
    served.send([pair for n in range(30) for pair in cells(n + 1, 5, 5, 5, shop=f"s{n}")])
    page = visit(served)
    expect(page.locator("#slices td:first-child")).to_have_text([f"shop s{n}" for n in range(30)])


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_each_challenger_gets_a_verdict_and_the_page_opens_on_the_champion(site, visit, task):
    def pairs(model, wrong):
        if task == "binary":
            return cells(500 - wrong, wrong, wrong, 500 - wrong, model=model)
        return [({"value": n % 7 * wrong, "model": model}, 0) for n in range(1000)]

    served = site(task=task, champion="old")
    served.send(pairs("better", 20) + pairs("like", 101) + pairs("old", 100) + pairs("worse", 200))
    page = visit(served, viewport=PHONE)
    expect(chosen(page, "Model")).to_contain_text("old champion")
    verdicts = ["better is better than old", "like cannot yet be told apart from old", "worse is worse than old"]
    expect(page.locator(".verdict")).to_have_text(verdicts)
    assert page.locator("#comparison .scrolls").evaluate("table => table.scrollWidth <= table.clientWidth")
