"""A timestamp such as 20260313 is the same date in every kind of file."""

import json
from decimal import Decimal

import pandas as pd
import pytest

from tests.support.replaying import refusal, replayed

LABELLED_AT = 1_773_396_030  # 2026-03-13T10:00:30Z


def total_delay(path, timestamps, pattern=None):
    rows = pd.DataFrame({"id": range(len(timestamps)), "timestamp": timestamps, "score": 0.9})
    if path.suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, rows.to_dict("records"))))
    else:
        (rows.to_csv if path.suffix == ".csv" else rows.to_parquet)(path, index=False)
    rows.assign(timestamp=LABELLED_AT, label=1).to_parquet(labels := path.with_name("labels.parquet"))
    flags = [f"--set=predictions.timestamp_format={pattern}"] if pattern else []
    page = replayed("--task=binary", f"--predictions={path}", f"--labels={labels}", *flags)
    return page("label_delay_seconds_sum")


@pytest.mark.parametrize("name", ["p.csv", "p.jsonl", "p.parquet"])
@pytest.mark.parametrize(
    ("number", "pattern", "delay"),
    [
        (20260313, None, 36_030),
        (20260313.0, None, 36_030),
        (202603131000, None, 30),
        (20260313100010, None, 20),
        (2026031309, "%Y%m%d%H", 3630),
        (13032026, "%d%m%Y", 36_030),
        (3132026, "%m%d%Y", 36_030),
        (20260313, "epoch", LABELLED_AT - 20_260_313),
    ],
)
def test_a_date_may_be_written_as_a_number(tmp_path, name, number, pattern, delay):
    assert total_delay(tmp_path / name, [number] * 3, pattern) == 3 * delay


def test_it_may_be_a_decimal_as_databases_export_it(tmp_path):
    assert total_delay(tmp_path / "p.parquet", [Decimal("20260313.000")]) == 36_030


@pytest.mark.parametrize("pattern", ["%Y%m%d", "%y%m%d%H%M%S"])
def test_an_epoch_number_is_read_whatever_the_format_of_dates(tmp_path, pattern):
    assert total_delay(tmp_path / "p.jsonl", [LABELLED_AT - 30], pattern) == 30


def test_seconds_stay_seconds_where_only_some_look_like_dates(tmp_path):
    seconds = [20_260_250, 20_260_313, 20_260_399]
    assert total_delay(tmp_path / "p.parquet", seconds) == 3 * LABELLED_AT - sum(seconds)


def test_a_format_in_another_notation_is_refused_and_not_taken_for_epoch():
    said = refusal("replay", "--task=binary", "--predictions=p.csv", "--set=predictions.timestamp_format=yyyyMMdd")
    assert "`timestamp_format` is 'yyyyMMdd'; write epoch, excel or a pattern" in said
