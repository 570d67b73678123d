"""A detector's errors on the status page."""

import pytest
from playwright.sync_api import expect

from tests.export.browsing import PHONE, cells_of, fits
from tests.tasks.test_detection import BOX, image, objects


def test_a_drop_leads_to_the_type_that_grew_and_its_boxes_are_drawn(site, visit, tmp_path):
    served = site(task="detection", box_format="xywh", examples=3, folder=tmp_path)
    for tick in range(7):
        ids, found = range(200 * tick, 200 * tick + 200), [20, 10, 20, 10] if tick == 6 else BOX
        predictions = [{"id": n} | image(("<b>can", 0.9, found if n % 4 else BOX)) for n in ids]
        labels = [{"id": n, "objects": objects(("<b>can", BOX))} for n in ids]
        served.deliver({"predictions": predictions, "labels": labels}, 5 if tick else 0.5, is_judged=True)
    page = visit(served.checkpoint(), {"window": "1h"}, viewport=PHONE)
    suspect = page.locator(".finding.critical .suspects li")
    expect(suspect).to_have_text("Localisation errors went from 0.000 to 0.750 per object")
    expect(cells_of(page, "box-errors", "Localisation").nth(1)).to_have_text("150")
    expect(cells_of(page, "box-errors", "Localisation").last).to_have_text("<b>can")
    mistake = page.locator("#examples .wrong-boxes").first
    expect(mistake).to_contain_text("Localisation: <b>can score 0.900, IoU 0.200")
    sides = "one => Object.fromEntries(['x', 'width', 'height'].map(key => [key, one.getBBox()[key]]))"
    true, predicted = (mistake.locator(f"rect.{side}").evaluate(sides) for side in ("actual", "predicted"))
    assert (predicted["x"] - true["x"], predicted["height"]) == pytest.approx((true["width"] / 2, true["height"] / 2))
    assert fits(page)
    suspect.get_by_role("link").click()
    expect(page.locator("#box-errors")).to_be_focused()
    expect(cells_of(page, "box-errors", "Localisation").nth(3)).to_have_text("0.000 → 0.750")
