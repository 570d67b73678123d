"""The inputs of one model, whatever its task."""

from dashboards.findings import OF_MODEL, finding_marks, finding_panels
from dashboards.layout import dashboard, variable
from dashboards.panels import graph, table, with_units
from dashboards.queries import of_model

_ANY_FEATURE = "streameval_feature_missing_rate"  # the one gauge that needs neither a baseline nor numbers
_OF_MONITOR = f'{_ANY_FEATURE}{{monitor="$monitor"}}'
_COLUMNS = {"PSI": "psi", "KS": "ks", "Distance": "distance", "Missing": "missing_rate", "Mean": "mean"}


def _each(figure: str) -> str:
    return of_model(f"feature_{figure}", 'feature=~"$feature"', by="feature")


def _highest(figure: str) -> dict[str, str]:
    return {"{{feature}}": f"topk(10, {_each(figure)})"}


_listed = table(
    "Features",
    "The most changed first. Categories have no KS or mean, and only vectors have a distance. "
    "Without a baseline there is no PSI, KS or distance.",
    {title: _each(figure) for title, figure in _COLUMNS.items()},
    highest_first=True,
)
_drift = [
    graph("PSI", "The ten highest at each moment. A daily cycle moves it too, so go by findings.", _highest("psi")),
    graph("KS", "The ten highest at each moment, among numeric features.", _highest("ks")),
    graph(
        "Distance", "How far each vector's mean is from the baseline's, in standard deviations.", _highest("distance")
    ),
]
_values = [
    graph("Missing", "The ten highest shares of predictions without a value.", _highest("missing_rate"), "percentunit"),
    graph("Mean", "Each in its own unit, so choose a few features.", {"{{feature}}": _each("mean")}),
]

DASHBOARD = dashboard(
    "features",
    "The inputs of one model: drift, missing values and means.",
    [
        variable("monitor", _ANY_FEATURE),
        variable("model", _OF_MONITOR),
        variable("window", _OF_MONITOR),
        variable("feature", _OF_MONITOR, multi=True),
    ],
    {
        "Findings": finding_panels(*OF_MODEL),
        "Features": [[with_units(_listed, {"Missing": "percentunit"})], _drift, _values],
    },
    finding_marks(*OF_MODEL),
)
