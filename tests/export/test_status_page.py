import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from streameval.app.config.load import parse_monitor
from streameval.app.demo.models import MODELS
from streameval.core.config import Address, HttpConfig, Secret
from streameval.core.messages import Delivery
from streameval.core.times import MINUTE, SECOND
from streameval.engine.engine import Engine
from streameval.engine.judging import Judging
from streameval.export.board import Board
from streameval.export.http import Server
from streameval.store.store import MemoryStore
from tests.support.daemon import Served
from tests.support.engine import messages
from tests.support.programs import require

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
HOSTILE = "<img src=x onerror=alert(1)>\"'&amp;</svg><script>alert(2)</script>#?%"
expect.set_options(timeout=60_000)  # only ends a test that has already failed


@pytest.fixture(scope="module")
def browser():
    chromium = require("chromium", "install Chromium (Debian: apt-get install chromium)")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=QUIET)) as started,
    ):
        yield started


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, it must have raised nothing, broken no policy and asked no other host."""
    faults, strays, contexts = [], [], []

    def open_page(url, chosen=None, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(f"{url}/") or strays.append(request.url))
        page.goto(f"{url}/#{urlencode(chosen or {})}")
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert (faults, strays) == ([], [])


class Site:
    """A real engine and server, whose records and time the test controls."""

    def __init__(self, http=None, **keys):
        config = parse_monitor({"name": "my monitor", "task": "binary", "windows": ["5m", "1h"]} | keys)
        self._engine, self.board = Engine(config, MemoryStore(), make_judging=Judging), Board([config.name])
        self._now, self._ids = 1_700_000_100.0 * SECOND, 0
        self.board.publish(self._engine.report())
        with ThreadPoolExecutor(1) as elsewhere:  # Playwright's event loop occupies this thread
            self._server = elsewhere.submit(Server, self.board, Address("127.0.0.1", 0), http or HttpConfig()).result()
        self.url = self._server.url

    def send(self, pairs, minutes_later=0.5, is_judged=False):
        self._now += minutes_later * MINUTE
        streams = {"predictions": [one for one, _ in pairs], "labels": [{"label": label} for _, label in pairs]}
        for stream, records in streams.items():
            values = [{"id": self._ids + at} | one for at, one in enumerate(records)]
            self._engine.ingest(Delivery([(stream, messages(values, self._now / SECOND))], self._now))
        self._ids += len(pairs)
        self._engine.advance(self._now + (4.9 * MINUTE if is_judged else SECOND))
        self.board.publish(self._engine.report())

    def close(self):
        if self._server:
            self._server.close()
        self._server = None


@pytest.fixture
def site():
    sites = []
    yield lambda **keys: sites.append(Site(**keys)) or sites[-1]
    for one in sites:
        one.close()


def cells(tp, fp, fn, tn, **fields):
    kinds = [(0.9, 1)] * tp + [(0.8, 0)] * fp + [(0.2, 1)] * fn + [(0.1, 0)] * tn
    return [({"score": score} | fields, label) for score, label in kinds]


def readings(page, metric):
    return page.locator(f"[data-metric={metric}] .reading b")


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Served(["demo", "--listen", "127.0.0.1:0"], tmp_path_factory.mktemp("demo") / "log") as running:
        running.until(lambda: "The demo is at" in running.log, timeout=300)
        yield running


CHARTS = {
    "binary": ["pr", "roc", "confusion"],
    "multiclass": ["pr", "roc", "confusion", "classes"],
    "multilabel": ["pr", "roc", "classes"],
    "detection": ["pr", "confusion", "classes"],
    "regression": [],
}


@pytest.mark.parametrize("monitor", MODELS)
def test_the_demo_shows_every_task_even_on_a_phone(demo, visit, monitor):
    page = visit(demo.url, viewport={"width": 390, "height": 800})
    page.get_by_role("link", name=monitor).click()
    expect(page.locator("#monitors [aria-current] b")).to_have_text(monitor)
    shown = page.locator(".cards .card").evaluate_all("cards => cards.map(card => card.id)")
    assert shown == [*CHARTS[MODELS[monitor].keys["task"]], "slices", "unlabelled", "join", "rejected"]
    if "pr" in shown:
        is_binary = MODELS[monitor].keys["task"] == "binary"
        expect(page.locator("#pr h2 small")).to_have_text(
            "dots mark the threshold" if is_binary else "all classes pooled"
        )
        assert page.locator("#pr circle.mark").count() >= 1
    figures = page.locator(".reading b").all_inner_texts()
    assert len(figures) >= 4
    assert all(re.fullmatch(r"-?\d[\d.e-]+", figure) for figure in figures)
    expect(page.locator(".trend polyline")).to_have_count(len(figures))
    assert page.locator(".reading small").count() >= 1
    assert not re.search("NaN|undefined|Infinity", page.locator("main").inner_html())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_figures_intervals_curves_confusion_slices_and_rejections_are_the_engines(site, visit):
    served = site(slices=["country"])
    served.send(cells(50, 0, 5, 100, model="a", country="DE") + cells(30, 20, 15, 80, model="a", country="BR"))
    served.send([*cells(10, 30, 10, 50, model="b", country="DE"), ({"score": 7}, 1)])
    page = visit(served.url)
    expect(readings(page, "precision")).to_have_text(["0.800", "0.250"])
    expect(page.locator("[data-metric=precision] .reading small").first).to_have_text("0.711 – 0.867")
    for curve in ("pr", "roc"):
        expect(page.locator(f"#{curve} polyline")).to_have_count(2)
    expect(page.locator("#confusion :is(.right, .wrong)")).to_have_text(["180", "20", "20", "80"])
    expect(page.locator("#slices td")).to_have_text(["country BR", "145", "0.632", "country DE", "155", "0.952"])
    expect(page.locator("#join tr", has_text="Accepted").locator("td")).to_have_text(["Accepted", "400", "401"])
    expect(page.locator("#rejected tbody")).to_contain_text("offset 100score is outside [0, 1]")
    page.get_by_role("link", name="b 100 pairs").click()
    expect(page.locator("#confusion :is(.right, .wrong)")).to_have_text(["50", "30", "10", "10"])


def test_it_refreshes_itself_from_empty_to_a_proven_drop_and_says_when_the_daemon_is_gone(site, visit):
    served = site(alerts={"floors": {"precision": 0.7, "recall": 0.7}})
    page = visit(served.url)
    expect(page.locator("#headline")).to_have_text("No predictions in any window.")
    served.send(cells(900, 100, 100, 900))
    expect(readings(page, "precision")).to_have_text(["0.900"])
    expect(page.locator(".concern, .flag")).to_have_count(0)

    expect(page.locator("#concerns")).to_contain_text("Still learning what is usual for default")

    served.send(cells(900, 900, 100, 100), minutes_later=20, is_judged=True)
    expect(page.locator("#concerns")).to_contain_text("false positive rate of default has risen from 0.1 to 0.9 over ")
    expect(page.locator("#concerns")).to_contain_text("Precision of default is 0.5 over 5m, under its floor of 0.7")
    expect(page.locator(".flag")).to_contain_text("findings")
    expect(page.locator("#concerns")).not_to_contain_text("Recall")
    expect(page.locator("[data-metric=precision] .bad")).to_have_text("0.500")
    page.get_by_role("link", name="1h", exact=True).click()
    expect(readings(page, "precision")).to_have_text(["0.643"])

    served.send([({"score": "none"}, 1)], minutes_later=10)
    page.get_by_role("link", name="5m", exact=True).click()
    expect(readings(page, "precision")).to_have_text(["–"])
    served.close()
    expect(page.get_by_role("status")).to_contain_text("No answer from streameval")


def test_a_rise_in_error_and_a_ceiling_are_concerns(site, visit):
    served = site(task="regression", alerts={"ceilings": {"mean_absolute_error": 2}})
    served.send([({"value": n % 10}, n % 10 + 1) for n in range(500)])
    served.send([({"value": n % 10}, n % 10 + 4) for n in range(500)], minutes_later=20, is_judged=True)
    served.board.stop("other", "its state is damaged")
    page = visit(served.url)
    for words in (
        "has risen from 1 to 4",
        "is 4 over 5m, over its ceiling of 2",
        "other has stopped: its state is damaged",
    ):
        expect(page.locator("main")).to_contain_text(words)


@pytest.mark.parametrize("classes", [3, 30])
def test_hostile_names_stay_text(site, visit, classes):
    model, country, names = f"m{HOSTILE}", f"s{HOSTILE}", [f"c{n}{HOSTILE}" for n in range(classes)]
    served = site(task="multiclass", slices=["country"], alerts={"floors": {"accuracy": 0.9}})
    guesses = [{"model": model, "country": country, "scores": {name: 0.9}} for name in names]
    served.send([(guess, names[0]) for guess in guesses] * 20, is_judged=True)
    page = visit(served.url)
    page.locator(".concern a").first.click()
    for part, text in {"concerns": model, "choices": model, "slices": country, "classes": HOSTILE}.items():
        expect(page.locator(f"#{part}")).to_contain_text(text)
    expect(page.locator("#confusion")).to_contain_text(names[0])
    expect(page.locator("#confusion h2")).to_contain_text("Confusion" if classes == 3 else "Commonest mistakes")
    assert page.locator("body :is(img, script)").count() == 0


def test_it_works_behind_a_token_and_says_why_it_is_not_ready(site, visit):
    served = site(http=HttpConfig(bearer_token=Secret("letmein")))
    served.board.why_not_ready = lambda: "reading the backlog"
    served.send(cells(3, 1, 1, 3))
    page = visit(served.url, http_credentials={"username": "anyone", "password": "letmein"})
    expect(readings(page, "precision")).to_have_text(["0.750"])
    expect(page.get_by_role("status")).to_have_text("Starting: reading the backlog")
