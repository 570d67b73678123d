"""Findings as rows of text, for a backtest's table and its report."""

from collections.abc import Sequence

from streameval.core.findings import Finding
from streameval.core.times import iso

STILL_OPEN = "still open"


def finding_rows(findings: Sequence[Finding]) -> list[dict[str, str]]:
    """By heading. There is a column of classes only if some finding has one."""
    has_classes = any(one.class_name is not None for one in findings)
    return [
        {
            "began": iso(one.onset or one.start),
            "opened": iso(one.start),
            "closed": STILL_OPEN if one.end is None else iso(one.end),
            "kind": one.kind,
            **({"class": one.class_name or ""} if has_classes else {}),
            "latest": "" if one.latest is None else f"{one.latest:.3g}",
            "what": one.summary,
        }
        for one in findings
    ]
