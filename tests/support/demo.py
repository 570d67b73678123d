"""What the demo shows, whichever way its traffic takes."""

from streameval.daemon.demo.models import MODELS
from tests.support.prometheus import promtool


def assert_filled(running):
    running.until(lambda: running.status("/-/ready") == 200, timeout=400)
    page = running.page()
    assert all(page("window_pairs", monitor=name, window="1m") > 30 for name in MODELS)
    assert page("window_pairs", monitor="fraud", model="challenger", window="30m") > 17_000
    assert page("slice_precision", slice_by="country") > 0
    (drop,) = running.until(
        lambda: [one for one in running.json("/api/v1/findings")["findings"] if one["kind"] == "drop"]
    )
    assert drop["summary"].endswith("mostly in country BR")
    assert [one for one in drop["suspects"][1:] if "where" not in one] == [
        {"feature": "inputs.income", "signal": "missing"}
    ]
    assert running.json("/api/v1/monitors/fraud/examples?kind=false_positive&slice_by=country&slice=BR")["examples"]
    assert promtool("check", "metrics", stdin=page.text).returncode == 0
