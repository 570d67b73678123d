"""Links, choices and refreshes of the status page."""

import pytest
from playwright.sync_api import expect

from tests.export.browsing import PHONE, chosen, fits, place_of, readings, refresh, without_segments, written
from tests.export.sites import MONITOR, cells

HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;</svg></script><script>alert(2)</script><!--#?%"


def test_the_view_is_written_in_the_link_and_stays_when_a_finding_opens_elsewhere(site, visit):
    served = site(names=["other", MONITOR], champion="old", alerts={"floors": {"precision": 0.7}})
    served.send(cells(90, 10, 10, 90, model="new") * 2 + cells(90, 10, 10, 90, model="old"))
    page = visit(served, {"monitor": MONITOR})
    assert place_of(page) == {"monitor": MONITOR, "window": "5m", "model": "old"}
    served.send(cells(100, 900, 10, 90, model="new"), is_judged=True)
    expect(page.locator("#findings")).to_contain_text("under its floor of 0.7")  # by the page's own timer
    expect(chosen(page, "Model")).to_contain_text("old")

    page.get_by_role("link", name="1h", exact=True).click()
    expect(chosen(page, "Window")).to_have_text("1h")
    for monitor in ("other", MONITOR):
        page.locator("#monitors a", has_text=monitor).click()
        expect(chosen(page, "Monitors")).to_contain_text(monitor)
    page.reload()
    expect(chosen(page, "Window")).to_have_text("1h")
    expect(chosen(page, "Model")).to_contain_text("old")
    assert place_of(visit(served)) == {"monitor": MONITOR, "window": "5m", "model": "new"}


@pytest.mark.parametrize("key", ["monitor", "window", "model"])
def test_what_a_link_names_is_not_replaced_in_silence(site, visit, key):
    served = site()
    served.send(cells(9, 1, 1, 9))
    page = visit(served, {key: "gone"})
    expect(page.locator(".finding")).to_contain_text(f"There is no {key} “gone”")
    assert place_of(page)[key] == "gone"
    expect(page.locator("#confusion")).to_have_count(1 if key == "window" else 0)


def test_a_refresh_keeps_focus_selected_text_open_folds_and_a_click(site, visit):
    served = site(examples=2)
    served.send(cells(9, 1, 1, 9))
    page = visit(served)

    def send_more(precision):
        served.send(cells(0, 10, 0, 0))
        refresh(page)
        expect(readings(page, "precision")).to_have_text(precision)

    page.locator("#findings summary").click()
    page.locator("#examples code", has_text="10").select_text()
    send_more("0.450")
    assert page.evaluate("String(getSelection())") == "10"
    expect(page.locator("#examples.held")).to_be_visible()
    expect(page.locator("#findings details .note")).to_be_visible()

    page.evaluate("getSelection().removeAllRanges()")
    page.locator("#examples tbody").hover()
    send_more("0.300")
    expect(page.locator("#examples")).not_to_contain_text("22:16:00")

    page.mouse.move(0, 0)
    chosen(page, "Model").focus()
    send_more("0.225")
    expect(page.locator(":focus")).to_have_text("default 50 pairs")
    expect(page.locator("#examples")).to_contain_text("22:17:00")

    page.get_by_role("link", name="1h", exact=True).hover()
    page.mouse.down()
    served.send(cells(0, 10, 0, 0))
    with page.expect_request_finished(lambda request: "/examples" in request.url):
        refresh(page)
    page.mouse.up()
    expect(chosen(page, "Window")).to_have_text("1h")


def test_every_model_can_be_chosen_and_long_names_are_whole_on_a_phone(site, visit):
    names = [f"fraud-gradient-boosted-trees-production-europe-west-{n}" for n in range(8)]
    served = site()
    served.send([pair for n, name in enumerate(names) for pair in cells(10 - n, n, 1, 9, model=name)])
    page = visit(served, viewport=PHONE)
    page.locator("#choices a", has_text=names[7]).click()
    expect(page.locator("#confusion :is(.right, .wrong)")).to_have_text(["9", "7", "1", "3"])
    expect(readings(page, "precision").last).to_have_text("0.300")
    is_whole = "name => name.scrollWidth <= name.clientWidth + 1 && name.getBoundingClientRect().right <= 390"
    assert page.locator("#choices .name").evaluate_all(f"names => names.map({is_whole})") == [True] * 8
    assert fits(page)


@pytest.mark.parametrize("classes", [3, 30])
def test_users_text_stays_text_on_the_page_and_in_a_report(site, visit, classes, tmp_path):
    model, country, names = f"m{HOSTILE}", f"s{HOSTILE}", [f"c{n}{HOSTILE}" for n in range(classes)]
    keys = {"slices": ["country"], "features": ["country"], "examples": 5, "alerts": {"floors": {"accuracy": 0.9}}}
    served = site(task="multiclass", folder=tmp_path, **keys)
    guesses = [{"model": model, "country": country, "scores": {name: 0.9}} for name in names]
    served.send([(guess, names[0]) for guess in guesses] * 20, is_judged=True)
    page = without_segments(visit(served.checkpoint(), viewport=PHONE))
    if classes == 3:
        page.locator("#slices a").click()
        expect(page.locator(".chip")).to_have_text(f"country={country}")
    parts = {
        "findings .finding.critical": model,
        "choices": model,
        "slices": country,
        "classes": names[1],
        "confusion": names[0],
    }
    for part, text in (parts | {"features": country, "examples": names[0]}).items():
        expect(page.locator(f"#{part}")).to_contain_text(text)
    expect(page.locator("#confusion h2")).to_contain_text("Confusion" if classes == 3 else "Commonest mistakes")
    report = visit(written(tmp_path, "replay", "-c", served.config_file), viewport=PHONE)
    for part, text in parts.items():
        expect(report.locator(f"#{part}")).to_contain_text(text)
    for one in (page, report):
        assert one.locator("#page :is(img, script)").count() == 0
        assert fits(one)


def test_of_200_monitors_the_worst_is_first_and_the_filter_outlasts_a_refresh(site, visit):
    served = site(names=[f"model-{n:03}" for n in range(200)], alerts={"floors": {"precision": 0.7}})
    for n in range(200):
        served.board.admit(f"model-{n:03}", {"team": "risk" if n % 50 == 7 else "growth"})
    served.send(cells(100, 900, 10, 90), is_judged=True, to="model-157")
    page = visit(served, viewport=PHONE)
    names = page.locator("#monitors b")
    expect(names.first).to_have_text("model-157")
    expect(page.locator("#findings .finding").first).to_be_in_viewport()
    assert fits(page)
    page.get_by_label("Filter monitors").fill("Team=risk")
    refresh(page)
    expect(names).to_have_text(["model-157", "model-007", "model-057", "model-107"])
    page.get_by_label("Filter monitors").fill("risk l-05")
    expect(page.locator("#filtered")).to_have_text("1 of 200")
    names.click()
    expect(chosen(page, "Monitors")).to_contain_text("model-057")
    page.get_by_label("Filter monitors").fill("")
    expect(names).to_have_count(200)
    expect(chosen(page, "Monitors")).to_be_in_viewport()
