"""Chromium, for the status page's tests."""

from contextlib import ExitStack, closing
from pathlib import Path
from types import SimpleNamespace
from unittest import mock
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from typer.testing import CliRunner

from harness.programs import require
from streameval.cli.main import app
from streameval.core.times import SECOND
from streameval.export import http
from tests.export.sites import Site

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"width": 390, "height": 800}
expect.set_options(timeout=60_000)  # only ends a test that has already failed


@pytest.fixture(scope="module")
def browser():
    """Not for the whole session, since Playwright's event loop would stay in the way of other tests."""
    chromium = require("chromium", "install Chromium (Debian: apt-get install chromium)")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=QUIET)) as started,
    ):
        yield started


@pytest.fixture
def visit(browser, monkeypatch):
    """Opens a page or a file. Afterwards, it must have raised nothing, broken no policy and asked no other host."""
    faults, strays = [], []

    def open_page(served, place=None, **options):
        if isinstance(served, Site):
            monkeypatch.setattr(http, "time", SimpleNamespace(time=lambda: served.now / SECOND))
        url = served.as_uri() if isinstance(served, Path) else f"{served.url}/"
        page = contexts.enter_context(closing(browser.new_context(**{"timezone_id": "UTC"} | options))).new_page()
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or strays.append(request.url))
        page.goto(f"{url}#{urlencode(place or {}, doseq=True)}")
        expect(page.locator("#state")).not_to_be_empty()
        return page

    with ExitStack() as contexts:
        yield open_page
    assert (faults, strays) == ([], [])


@pytest.fixture
def site():
    with ExitStack() as sites:
        yield lambda **keys: sites.enter_context(closing(Site(**keys)))


def written(folder, *arguments):
    """The report that a command prints, as a file."""
    with mock.patch("streameval.core.logs.log_to_stderr"):
        done = CliRunner().invoke(app, [*map(str, arguments), "--format=html"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    (path := folder / "report.html").write_bytes(done.stdout_bytes)
    return path


def without_segments(page):
    """Saves a process for each choice, in a test that does not read them."""
    page.route("**/explain?*", lambda route: route.abort())
    return page


def refresh(page):
    """Saves waiting for the page's own timer."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def place_of(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).fragment))


def readings(page, metric):
    return page.locator(f"[data-metric={metric}] .reading b")


def cells_of(page, card, text):
    return page.locator(f"#{card} tbody tr", has_text=text).locator("td")


def chosen(page, title):
    return page.get_by_role("navigation", name=title, exact=True).locator("[aria-current]")


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def surface(page, within):
    """The area of a chart that takes the pointer."""
    found = page.locator(f"{within} .surface")
    found.scroll_into_view_if_needed()
    return found


def point_at(chart, share):
    box = chart.bounding_box()
    return box["x"] + share * box["width"], box["y"] + box["height"] / 2


def read_by_keys(chart, *keys):
    for key in keys:
        chart.press(key)
    return chart.get_attribute("aria-valuetext")


def axis_texts(page):
    """Loads the page again, and gives what its charts write on their canvases."""
    page.add_init_script(
        """const write = CanvasRenderingContext2D.prototype.fillText;
        globalThis.written = new Set();
        CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
          written.add(String(text));
          write.call(this, text, ...rest);
        };"""
    )
    page.reload()
    expect(page.locator(".surface").first).to_be_visible()
    return page.evaluate("[...written]")
