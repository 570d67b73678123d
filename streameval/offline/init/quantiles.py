"""Finding a forecast's quantiles among the columns, such as `p10`, `q0.5` and `quantile_90`."""

import re
from itertools import pairwise
from statistics import median

from streameval.offline.init.columns import Column, is_number, named

_NAME = re.compile(r"(?i)(?:^|[\W_])(?:p|q|quantile)[_ ]?(?:(\d\d)|0[._](\d+))$")
_MOST_CROSSINGS = 0.1


def quantile_columns(columns: list[Column]) -> dict[float, Column]:
    """By level. They must rise with it, which tells them from features and classes that are numbered."""
    matches = ((_NAME.search(one.path), one) for one in columns if one.is_numeric)
    by_level = {float(f"0.{match[1] or match[2]}"): one for match, one in matches if match}
    found = {level: by_level[level] for level in sorted(by_level) if level}
    rising = list(found.values())
    if len(rising) < 2 or not all(_lies_below(lower, upper) for lower, upper in pairwise(rising)):
        return {}
    # Beside an output of another size they are inputs, as `latency_p50` and `latency_p99` may be.
    output = named([one for one in columns if one not in rising], "value", "score", "scores")
    low, high = median(rising[0].numbers), median(rising[-1].numbers)
    is_theirs = output is None or (output.is_numeric and low <= median(output.numbers) <= high)
    return found if is_theirs else {}


def _lies_below(lower: Column, upper: Column) -> bool:
    pairs = [(one, upper.by_row[row]) for row, one in lower.by_row.items() if row in upper.by_row]
    steps = [high - low for low, high in pairs if is_number(low) and is_number(high) and high != low]
    return sum(step < 0 for step in steps) < _MOST_CROSSINGS * len(steps)
