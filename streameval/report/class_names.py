"""Noticing labels and predictions that name their classes differently, such as by index and by name."""

from streameval.core import metrics as m
from streameval.core.snapshot import Snapshot


def why_no_class_matches(snapshot: Snapshot) -> str | None:
    # A class has a precision only if it was predicted, and a recall only if it was a label.
    predicted, labelled = (
        sorted({sample.labels["class"] for sample in snapshot.samples() if sample.metric is metric})
        for metric in (m.CLASS_PRECISION, m.CLASS_RECALL)
    )
    if not predicted or not labelled or set(predicted) & set(labelled):
        return None
    return (
        f"no label is among the predicted classes: labels have {labelled[:3]}, and predictions {predicted[:3]}. "
        "Both must name the classes alike; for labels that are indexes, list the indexes as `classes`"
    )
