from streameval.app.demo.models import MODELS
from streameval.app.demo.traffic import INCIDENT_AFTER, Traffic, monitor_configs
from streameval.core.times import MINUTE, SECOND
from tests.support.engine import T0, Driven
from tests.support.prometheus import promtool


def assert_filled(running):
    page = running.ready().page()
    assert all(page("window_pairs", monitor=name, window="1m") > 30 for name in MODELS)
    assert page("window_pairs", monitor="fraud", model="challenger", window="30m") > 35_000
    assert page("slice_precision", slice_by="country") > 0
    assert promtool("check", "metrics", stdin=page.text).returncode == 0
    assert running.stop() == 0


def test_it_starts_with_its_windows_filled(serve):
    assert_filled(serve("demo", "--listen=127.0.0.1:0"))


def test_the_same_traffic_goes_through_a_broker(serve, broker):
    assert_filled(serve("demo", "--listen=127.0.0.1:0", "--kafka", broker.address))


def test_the_champion_loses_precision_after_a_minute_and_the_challenger_does_not():
    driven, traffic, drops = Driven(**monitor_configs()[0]), Traffic("fraud", T0 * SECOND), []
    for now in (T0 * SECOND + INCIDENT_AFTER, T0 * SECOND + INCIDENT_AFTER + MINUTE):
        sent = traffic.until(now)
        for stream in ("predictions", "labels"):
            driven.send(stream, [record.value for record in sent if record.stream == stream], now / SECOND)
        page = driven.advance(now / SECOND).page
        drops.append([page("precision_drop", window="1m", model=model) > 0.02 for model in ("champion", "challenger")])
    assert drops == [[False, False], [True, False]]
