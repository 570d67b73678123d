"""The reports that are one file: a post-mortem of files, and a backtest."""

import json
import re
from html import escape

import numpy as np
from playwright.sync_api import expect
from sklearn import metrics

from streameval.export.report import report_html
from tests.export.browsing import PHONE, axis_texts, cells_of, chosen, fits, read_by_keys, readings, surface, written
from tests.support.engine import T0, Driven

HOUR = 3600


def as_file(folder, rows):
    (path := folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return path


def tickets():
    """Over four hours. In the last, most of the `refund`s of tablets in BR are taken for `other`."""
    rng = np.random.default_rng(0)
    for n in range(12_000):
        row = {"id": n, "timestamp": T0 + n * 1.2, "label": str(rng.choice(["refund", "login", "other"]))}
        row |= {"country": str(rng.choice(["BR", "DE"])), "device": str(rng.choice(["phone", "tablet"]))}
        is_broken = n >= 9000 and (row["label"], row["country"], row["device"]) == ("refund", "BR", "tablet")
        yield row | {"prediction": "other" if rng.random() < (0.95 if is_broken else 0.02) else row["label"]}


def test_a_post_mortem_of_files_has_their_figures_findings_segments_and_classes(visit, tmp_path):
    rows = list(tickets())
    keys = ["--task=multiclass", "--set=slices=[country, device]", "--set=alerts.floors.accuracy=0.95"]
    page = visit(written(tmp_path, "replay", *keys, "--predictions", as_file(tmp_path, rows), "--from", T0 + 3 * HOUR))
    before, now = ([[one[key] for one in own] for key in ("label", "prediction")] for own in (rows[:9000], rows[9000:]))
    expect(readings(page, "accuracy")).to_have_text(f"{metrics.accuracy_score(*now):.3f}")
    expect(page.locator("[data-metric=accuracy] .before")).to_contain_text(f"{metrics.accuracy_score(*before):.3f}")
    recalls = [metrics.recall_score(*one, labels=["refund"], average="macro") for one in (before, now)]
    expect(cells_of(page, "classes", "refund").nth(3)).to_have_text("{:.3f} → {:.3f}".format(*recalls))
    expect(page.locator("#segments td").first).to_have_text("country=BR and device=tablet")
    expect(page.locator("#findings")).to_contain_text("under its floor of 0.95")
    page.locator("#classes").get_by_role("link", name="refund").click()
    expect(page.locator("#class tbody tr").first).to_contain_text("refundother")
    first = [[one[key] for one in rows[3000:3250]] for key in ("label", "prediction")]
    said = read_by_keys(surface(page, "#history"), "Home")
    assert said == f"1 Mar 11:00 – 11:05, default {metrics.accuracy_score(*first):.3f}"


def test_rows_without_times_get_a_report_that_says_what_it_lacks(visit, tmp_path):
    rows = [{"id": n, "score": 0.9, "label": n % 4 > 0} for n in range(40)]
    page = visit(written(tmp_path, "replay", "--task=binary", "--predictions", as_file(tmp_path, rows)))
    expect(readings(page, "precision")).to_have_text("0.750")
    expect(page.locator("#choices .finding")).to_contain_text("No findings were looked for")


def test_a_backtest_draws_the_model_that_paged_with_axes_that_can_be_read(visit, tmp_path):
    rows = [
        {
            "id": f"{model}-{n}",
            "model": f"m{model}",
            "timestamp": T0 + 20 * n,
            "label": 0,
            "value": 0.0002 + n % 3 / 1e5,
        }
        for n in range(540)
        for model in range(8)
    ]
    rows = [one | {"value": 0.0009} if one["model"] == "m7" and one["timestamp"] > T0 + HOUR else one for one in rows]
    keys = ["--task=regression", "--set=alerts.ceilings.mean_absolute_error=0.0005", "--every=5m"]
    page = visit(written(tmp_path, "backtest", *keys, "--predictions", as_file(tmp_path, rows)), viewport=PHONE)
    expect(chosen(page, "Model")).to_contain_text("m7")
    paged = page.locator(".finding.critical", has_text="over its ceiling")
    expect(paged.locator(".flag")).to_have_text("Page")
    assert paged.locator(".course").bounding_box()["width"] > 300
    assert read_by_keys(surface(page, "#history-0"), "End").endswith("m7 0.000900")
    assert {"0.0004", "0.0008", "12:00"} <= {*axis_texts(page)}
    assert fits(page)


def test_a_snapshot_alone_makes_a_report_that_works_in_a_notebooks_frame(visit, tmp_path):
    predictions = [{"score": 0.9, "model": model} for model in "aab"]
    report = report_html(Driven().pairs(predictions, [{"label": label} for label in (1, 0, 1)]).engine.report())
    cell = f'<iframe width="900" height="900" srcdoc="{escape(report)}"></iframe>'
    (path := tmp_path / "notebook.html").write_text(f'<meta charset="utf-8"><p id="state">A cell</p>{cell}')
    frame = visit(path).frame_locator("iframe")
    expect(readings(frame, "precision")).to_have_text(["0.500", "1.000"])
    frame.get_by_role("link", name=re.compile("^b")).click()
    expect(chosen(frame, "Model")).to_have_text("b 1 pair")
