"""Prints docs/metric-names.md from the declarations."""

from itertools import groupby

import streameval.tasks  # noqa: F401  (some metrics are declared by their task)
from streameval.core.metrics import DECLARED, WINDOW_LABELS

INTRODUCTION = """# Metric names

Generated from `streameval/core/metrics.py` by `make docs`. [Metrics](metrics.md) has the formulas.

Every name starts with `streameval_`. Names that end in `_total` are counters, `label_delay_seconds` is a histogram, and
the rest are gauges. A ✓ means that each slice has it too, as `slice_NAME` with the labels `slice_by` and `slice`.
`average` appears only for multiclass and multilabel models. The usual `process_` metrics are exported as well.
"""


def metric_reference():
    lines = [INTRODUCTION]
    listed = (metric for metric in DECLARED.values() if not metric.name.startswith("slice_"))
    for group, members in groupby(listed, lambda metric: metric.group):
        metrics = list(members)
        shared = [label for label in WINDOW_LABELS if all(label in metric.labels for metric in metrics)]
        lines += [f"## {group}\n", *([f"Each has the labels `{'`, `'.join(shared)}`.\n"] if shared else [])]
        lines += ["| Name | Other labels | Slices | Meaning |", "|---|---|---|---|"]
        for metric in metrics:
            labels = ", ".join(f"`{label}`" for label in metric.labels if label not in shared)
            lines.append(f"| `{metric.name}` | {labels} | {'✓' * bool(metric.for_slices)} | {metric.help} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(metric_reference(), end="")
