"""A replay's tables."""

import re

import pytest
from rich.console import Console

from streameval.export.table import tables
from tests.support.engine import Driven


@pytest.mark.parametrize(("task", "field"), [("binary", "score"), ("regression", "value")])
def test_of_more_slices_than_fit_the_worst_come_first(task, field):
    wrong = {"s149": 3, "s120": 2, "s130": 1}
    shops = [f"s{n:03}" for n in range(150)]
    made = [{"shop": shop, field: float(n >= wrong.get(shop, 0))} for shop in shops for n in range(4)]
    driven = Driven(task, slices=["shop"], max_slice_values=200).pairs(made, [{"label": 1}] * len(made))
    console = Console(width=160, record=True)
    console.print(*tables(driven.engine.report()))
    shown = re.findall(r"shop = (\w+)", console.export_text())
    assert (shown[:4], len(shown)) == ([*wrong, "s000"], 100)
