"""The status page never looks healthy when its figures cannot be trusted."""

import re

import pytest
from playwright.sync_api import expect

from streameval.core.config import HttpConfig
from streameval.core.sections import Secret
from streameval.core.times import HOUR
from tests.export.browsing import PHONE, cells_of, chosen, readings, refresh
from tests.export.sites import MONITOR, cells


def scores(count, first=0):
    return [{"id": n, "score": 0.5} for n in range(first, first + count)]


def labels(count, prefix=""):
    return [{"id": f"{prefix}{n}", "label": 1} for n in range(count)]


@pytest.mark.parametrize(
    ("streams", "words"),
    [
        ({"predictions": scores(50)}, "No labels have come yet"),
        ({"predictions": [{"id": 1, "score": 7}] * 50}, "All 50 predictions have been rejected: score is outside"),
        ({"predictions": scores(50), "labels": labels(50, "order-")}, "No label meets a prediction: the ids differ"),
        ({"predictions": scores(3), "labels": labels(3, "x")}, "No label has met a prediction yet"),
    ],
    ids=["no labels", "all rejected", "ids differ", "a few ids differ"],
)
def test_broken_streams_show_at_once(site, visit, streams, words):
    served = site()
    served.deliver(streams)
    page = visit(served)
    expect(page.locator("#findings .finding")).to_contain_text([words])
    expect(page.locator("#monitors .flag")).to_have_text(re.compile("^1 (warning|finding)$"))
    expect(page).to_have_title(re.compile(f"^🟠 1 (warning|finding) · {MONITOR} · streameval$"))


def test_labels_that_stop_leave_quality_unknown_and_then_flag_the_monitor(site, visit):
    served = site(names=["other", MONITOR], alerts={"labels_silence": "1h"})
    served.send(cells(9, 1, 1, 9))
    served.deliver({"predictions": scores(5, 100)}, minutes_later=20)
    page = visit(served, {"monitor": MONITOR})
    expect(page.locator("#unknown")).to_contain_text("in the last 5m. The latest label came 20 min ago.")
    served.deliver({"predictions": scores(5, 200)}, minutes_later=50)
    page.get_by_role("link", name="other").click()
    expect(chosen(page, "Monitors")).to_contain_text("other")
    expect(page.locator("#monitors a").first).to_have_text(f"{MONITOR}binary1 finding")


def test_a_healthy_monitor_one_that_is_idle_and_one_that_never_had_a_record_differ(site, visit):
    served = site(names=["idle", "empty", "healthy"])
    served.send(cells(9, 1, 1, 9), to="idle")
    served.send(cells(9, 1, 1, 9), minutes_later=15)
    states = visit(served, {"monitor": "healthy"}).locator("#monitors a > :last-child")
    expect(states).to_have_text(["idle for 15 min", "no record yet", "✓ no finding"])


def test_the_age_of_the_latest_label_grows_while_max_silence_holds_stream_time(site, visit):
    served = site(labels={"topic": "labels", "max_silence": "10m"})
    served.send(cells(9, 1, 1, 9))
    page = visit(served)
    served.now += 3 * HOUR
    refresh(page)
    expect(cells_of(page, "join", "Latest")).to_have_text(["Latest", "3 h ago", "3 h ago"])
    expect(page.locator("#findings")).to_contain_text("No labels have come for 3 h")
    expect(page.get_by_role("status")).to_contain_text("3 h behind the clock")


def test_a_monitor_without_labels_is_not_blamed_for_having_none(site, visit):
    served = site(labels=[], features=["score"])
    served.deliver({"predictions": scores(50)})
    page = visit(served)
    expect(chosen(page, "Model")).to_have_text("default 50 predictions")
    expect(page.locator("#features h3")).to_have_text("score")
    expect(page.locator(".finding, .flag, .reading")).to_have_count(0)


def test_a_hung_daemon_shows_within_seconds_and_so_does_its_return(site, visit):
    served = site()
    served.send(cells(9, 1, 1, 9))
    page = visit(served, viewport=PHONE)
    page.clock.install()
    page.locator("#rejected").scroll_into_view_if_needed()
    served.status.answers.clear()
    try:
        refresh(page)
        page.clock.fast_forward(50_000)
        state = page.get_by_role("status")
        expect(state).to_have_text(
            re.compile(r"No answer from streameval \(none in 5 s\); these figures are \d\d+ \w+ old")
        )
        expect(state).to_be_in_viewport()
        expect(page).to_have_title("🔴 No answer · streameval")
    finally:
        served.status.answers.set()
    expect(page.get_by_role("status")).to_contain_text("Read up to 22:15:31")
    expect(page).to_have_title(f"{MONITOR} · streameval")


def test_stalled_ingestion_a_stopped_monitor_and_a_daemon_that_is_gone(site, visit):
    served = site(names=["damaged", MONITOR])
    served.status.unhealthy = "ingestion has not moved for 5m"
    served.board.stop("damaged", "its state is damaged")
    page = visit(served)
    expect(page.get_by_role("status")).to_have_text("Ingestion has not moved for 5m")
    expect(page.locator("#absences")).to_have_text("damaged has stopped: its state is damaged")
    expect(page.locator("#monitors a").first).to_have_text("damagedstopped")
    expect(page).to_have_title(re.compile("^🔴 Not reading, 1 stopped"))
    served.close()
    refresh(page)
    expect(page.get_by_role("status")).to_contain_text("No answer from streameval")


def test_it_works_behind_a_token_and_says_why_it_is_not_ready(site, visit):
    served = site(http=HttpConfig(bearer_token=Secret("letmein")))
    served.status.not_ready = "reading the backlog"
    served.send(cells(3, 1, 1, 3))
    page = visit(served, http_credentials={"username": "anyone", "password": "letmein"})
    expect(readings(page, "precision")).to_have_text(["0.750"])
    expect(page.get_by_role("status")).to_have_text("Starting: reading the backlog")
