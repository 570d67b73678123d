"""Every monitor and model at a glance."""

from dashboards.findings import LABELS, OF_MONITORS, finding_marks, finding_panels
from dashboards.layout import dashboard, variable
from dashboards.panels import graph, stat, table
from dashboards.queries import gauge, rate

_CHOSEN, _LEGEND = 'monitor=~"$monitor"', "{{monitor}} {{model}}"


def _each(metric: str, *matchers: str) -> str:
    return gauge(metric, _CHOSEN, 'window="$window"', *matchers, by="monitor, model")


def _macro(metric: str) -> str:
    return _each(metric, 'average=~"|macro"')


_map = " or ".join(_each("mean_average_precision", 'area="all"', iou) for iou in ('iou="0.50:0.95"', 'iou!=""'))
_columns = {"F1": "f1", "Precision": "precision", "Recall": "recall", "Accuracy": "accuracy", "ROC AUC": "roc_auc"}
_accepted = rate("records_total", _CHOSEN, 'outcome="accepted"', by="monitor, stream")
_now = [
    stat(
        "Alerts firing",
        "From the shipped rules, for all monitors.",
        'count(ALERTS{alertname=~"Streameval.+", alertstate="firing"}) or 0 * max(streameval_build_info)',
        bad_from=1,
    ),
    stat(
        "Findings",
        "Pages and warnings, as listed below.",
        f"count({gauge('finding', _CHOSEN, by=LABELS)}) or 0 * max(streameval_build_info)",
        bad_from=1,
    ),
    stat("Models", "Over the chosen monitors.", f"count({_each('window_pairs')})"),
    stat("Records accepted", "Predictions and labels together.", f"sum({_accepted})", "recps"),
    stat(
        "Furthest behind",
        "The wall clock minus stream time.",
        f"time() - min({gauge('stream_timestamp_seconds', _CHOSEN, by='monitor')})",
        "s",
        bad_from=300,
    ),
]
_models = table(
    "Models",
    "Macro averages for many classes, and NDCG at its best k. A monitor that lacks the window is not listed.",
    {title: _macro(name) for title, name in _columns.items()}
    | {
        "mAP": _map,
        "MAE": _each("mean_absolute_error"),
        "NDCG": _each("ndcg"),
        "Rating": _each("mean_rating"),
        "PSI": _each("prediction_psi"),
        "Pairs": _each("window_pairs"),
    },
)
_trends = [
    graph("F1", "Classifiers and detectors.", {_LEGEND: _macro("f1")}),
    graph("mAP", "Detectors.", {_LEGEND: _map}),
    graph("MAE", "Regression models, each in the unit of its label.", {_LEGEND: _each("mean_absolute_error")}),
]
_changes = [
    graph(
        "Proven drop in precision",
        "The least that it has fallen from the baseline.",
        {_LEGEND: _each("precision_drop")},
    ),
    graph("Proven drop in recall", "The least that it has fallen from the baseline.", {_LEGEND: _each("recall_drop")}),
    graph("Proven drift", "The part of PSI that chance cannot explain.", {_LEGEND: _each("prediction_psi_lower")}),
]

DASHBOARD = dashboard(
    "overview",
    "Every monitor and model at a glance.",
    [
        variable("monitor", "streameval_monitor_info", multi=True),
        variable("window", f"streameval_window_pairs{{{_CHOSEN}}}"),
    ],
    {"Now": [_now, *finding_panels(*OF_MONITORS), [_models]], "Trends": [_trends, _changes]},
    finding_marks(*OF_MONITORS),
)
