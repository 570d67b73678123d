"""How soon `backtest` finds the fault of each regime, whether the finding stays open, and what it finds falsely."""

import math
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from benchmarks.measure import print_table
from harness.regimes import REGIMES, Regime, time_of
from streameval.core.times import HOUR

_SEEDS = 3


class _Outcome(NamedTuple):
    hours: float
    is_open: bool
    false_pages: int
    false_warnings: int


def _outcome(regime: Regime, seed: int) -> _Outcome:
    """A finding is false if it opens before the fault, or in a regime that has none."""
    findings = regime.backtest(seed).snapshot.findings
    fault = time_of(regime.change_day) if regime.wanted else math.inf
    first = next((one for one in findings if one.kind == regime.wanted and one.start > fault), None)
    false = [one.severity for one in findings if one.start <= fault]
    hours = (first.start - fault) / HOUR if first else math.inf
    return _Outcome(hours, bool(first and first.end is None), false.count("critical"), false.count("warning"))


def _row(name: str, regime: Regime, seeds: int) -> list[object]:
    hours, are_open, pages, warnings = zip(*(_outcome(regime, seed) for seed in range(seeds)), strict=True)
    found = [f"`{regime.wanted}`", f"{median(hours):.1f}", f"{sum(are_open)} of {seeds}"]
    healthy_days = seeds * (regime.change_day if regime.wanted else regime.days)
    return [name, *(found if regime.wanted else ["none", "", ""]), f"{healthy_days:.0f}", sum(pages), sum(warnings)]


def run(scale: float) -> None:
    regimes = REGIMES if scale >= 0.1 else {name: replace(one, change_day=0.5, days=1) for name, one in REGIMES.items()}
    rows = (_row(name, regime, math.ceil(_SEEDS * scale)) for name, regime in regimes.items())
    print_table(
        ["Regime", "Wanted", "Median hours", "Open at the end", "Healthy days", "False pages", "False warnings"], rows
    )
