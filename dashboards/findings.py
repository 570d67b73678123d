"""The judge's findings, as panels and as marks on every graph."""

from dashboards.layout import Json, annotation
from dashboards.panels import graph, table, with_units
from dashboards.queries import gauge_of_any

LABELS = "monitor, severity, kind, model, metric, slice_by, slice, feature, class, segment"
_WHAT = "{{monitor}} {{model}} {{metric}} {{slice}} {{feature}} {{class}} {{segment}}"

OF_MONITORS = ('monitor=~"$monitor"',)
# A finding about the streams has no model. A regex will not do, since Grafana does not escape a single choice for one.
OF_MODEL = ('monitor="$monitor", model="$model"', 'monitor="$monitor", model=""')


def finding_panels(*choices: str) -> list[list[Json]]:
    """Two lines of them, since the table is wide."""
    listed = table(
        "Open findings",
        "Began is the best estimate of when the fault did. The status page names the suspects.",
        {
            "Began": f"1000 * {gauge_of_any('finding_onset_timestamp_seconds', choices, by=LABELS)}",
            "Opened": f"1000 * {gauge_of_any('finding_start_timestamp_seconds', choices, by=LABELS)}",
            "Before": gauge_of_any("finding_before", choices, by=LABELS),
            "At opening": gauge_of_any("finding_now", choices, by=LABELS),
            "Latest": gauge_of_any("finding_latest", choices, by=LABELS),
        },
    )
    over_time = graph(
        "Findings over time",
        "How many of each kind were open.",
        {"{{kind}}": f"count by (kind) ({gauge_of_any('finding', choices, by=LABELS)})"},
    )
    figures = graph(
        "Figures of the findings",
        "The latest figure of each, such as a class's recall or the calibration error, while it was open.",
        {_WHAT: gauge_of_any("finding_latest", choices, 'kind!="stream"', by=LABELS)},
    )
    return [[with_units(listed, dict.fromkeys(("Began", "Opened"), "dateTimeFromNow"))], [over_time, figures]]


def finding_marks(*choices: str) -> list[Json]:
    return [
        annotation(
            name, colour, gauge_of_any("finding", choices, f'severity="{severity}"', by=LABELS), "{{kind}}", _WHAT
        )
        for name, severity, colour in (("Critical findings", "critical", "red"), ("Warnings", "warning", "orange"))
    ]
