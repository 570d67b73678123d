"""How often the projected figures' intervals hold what the predictions finally show, and how wide they are."""

from benchmarks.measure import print_table
from harness.maturing import REGIMES, trials


def _row(title: str, regime: str, days: int, per_day: int, seeds: range) -> list[str]:
    found = trials(REGIMES[regime], days, per_day, seeds).values()
    cells = (f"{own[:, 0].mean():.0%}, ±{own[:, 1].mean() / 2:.3f}" if len(own) else "absent" for own in found)
    return [title, *cells]


def run(scale: float) -> None:
    many, few = range(max(int(150 * scale), 1)), range(max(int(50 * scale), 1))
    rows = [_row(regime, regime, 45, 2000, many) for regime in REGIMES]
    rows.append(_row("maturing, a day after the first wait ends", "maturing", 31, 2000, many))
    for regime in ("maturing", "maturing, worse for 1 day"):
        rows.append(_row(f"{regime}, at 20,000 a day", regime, 35, 20_000, few))
    print_table(["Labels", "Precision", "Recall", "Positive rate"], rows)
