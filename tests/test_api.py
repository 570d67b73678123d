from datetime import UTC, datetime

import numpy as np
import pytest

import streameval
from streameval import Monitor


def test_the_public_surface():
    assert streameval.__all__ == ["Ledger", "Monitor", "ScoreHistogram"]


def test_numpy_values_and_datetimes_are_understood_and_time_moves_when_told():
    monitor = Monitor("binary", windows=["5m"], label_wait="1m", default_label=0)
    when = datetime(2026, 3, 1, 10, tzinfo=UTC)
    times = [when, np.datetime64("2026-03-01T10:00:00.000000000")]
    monitor.add_predictions(
        {"id": np.int64(n), "timestamp": at, "score": np.float32(0.75)} for n, at in enumerate(times)
    )
    monitor.add_labels([{"id": 1, "timestamp": when, "label": np.True_}, {"id": object()}])
    assert (monitor.value("window_pairs"), monitor.value("rejections_total", stream="labels", reason="malformed")) == (
        0,
        1,
    )
    monitor.advance("2026-03-01T10:01:00Z")
    assert monitor.value("precision") == 0.5
    monitor.advance("2026-03-01T10:10:00Z")
    assert monitor.value("precision") is None


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="did you mean `threshold`"):
        Monitor("binary", treshold=0.4)
    monitor = Monitor("binary")
    monitor.add_predictions({"id": 1, "model": model, "score": 0.5} for model in "ab")
    for asked, message in ((("precison",), "did you mean `precision`"), (("window_predictions",), "also give model")):
        with pytest.raises(ValueError, match=message):
            monitor.value(*asked)


def test_a_dataframes_timestamps_and_missing_values():
    class Timestamp(datetime):
        pass

    monitor, when = Monitor("binary", slices=["site"]), Timestamp(2026, 3, 1, 10)
    monitor.add_predictions({"id": n, "timestamp": when, "score": 0.9, "site": np.nan} for n in range(2))
    monitor.add_labels([{"id": 0, "label": 1.0}, {"id": 1, "label": np.nan}])
    assert monitor.value("slice_window_pairs", slice="__missing__") == 1
    assert monitor.value("records_total", stream="labels", outcome="skipped") == 1
    assert monitor.value("last_record_timestamp_seconds", stream="predictions") == when.replace(tzinfo=UTC).timestamp()
