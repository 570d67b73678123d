"""One regression model in depth."""

from dashboards.findings import OF_MODEL, finding_marks, finding_panels
from dashboards.layout import dashboard
from dashboards.panels import graph, stat, table
from dashboards.queries import SLICE, of_each_model, of_model
from dashboards.shared import DRIFT, PAIRS, VOLUME, model_variables, setting

_MAE = "mean_absolute_error"
_MAIN = {"MAE": _MAE, "RMSE": "root_mean_squared_error", "Mean error": "mean_error", "R squared": "r2"}
_COLUMNS = _MAIN | {"Pairs": "window_pairs"}

_now = [stat(title, f"{title} over the window.", of_model(name)) for title, name in _MAIN.items()]
_ceiling = stat("MAE ceiling", "From alerts.ceilings; empty if there is none.", setting("ceiling", f'metric="{_MAE}"'))
_trends = [
    graph(
        "Error",
        "In the unit of the label. RMSE far above MAE means a few large errors.",
        {title: of_model(_MAIN[title]) for title in ("MAE", "RMSE")},
    ),
    graph(
        "Bias", "Prediction minus label: above zero, the model overestimates.", {"mean error": of_model("mean_error")}
    ),
    graph("Variance explained", "1 is perfect, and 0 is no better than the mean.", {"R squared": of_model("r2")}),
]
_forecast = [
    graph(
        "Percentage errors",
        "MAPE is the mean of each error over its label, and WAPE the sum of the errors over that of the labels.",
        {"MAPE": of_model("mean_absolute_percentage_error"), "WAPE": of_model("weighted_absolute_percentage_error")},
        "percentunit",
    ),
    graph(
        "Quantile coverage",
        "The share of labels at or under each quantile, which should be its level. Empty without the key quantiles.",
        {"{{quantile}}": of_model("quantile_coverage", by="quantile")},
    ),
    graph(
        "Pinball loss",
        "In the unit of the label. Lower is better. Empty without the key quantiles.",
        {"{{quantile}}": of_model("pinball_loss", by="quantile")},
    ),
]
_slices = [
    table(
        "Slices",
        "A slice with few pairs is noisy.",
        {title: of_model(f"slice_{name}", by=SLICE) for title, name in _COLUMNS.items()},
    ),
    graph(
        "MAE of the worst slices",
        "The five highest at each moment.",
        {"{{slice_by}} {{slice}}": f"topk(5, {of_model(f'slice_{_MAE}', by=SLICE)})"},
    ),
]
_rise = graph(
    "Proven rise in MAE",
    "The least that MAE has risen from the baseline. A window with no baseline has none.",
    {"rise": of_model(f"{_MAE}_rise")},
)
_models = [
    table(
        "Side by side", "Every model of the monitor.", {title: of_each_model(name) for title, name in _COLUMNS.items()}
    ),
    graph("MAE of each model", "Champion and challengers over time.", {"{{model}}": of_each_model(_MAE)}),
]

DASHBOARD = dashboard(
    "regression",
    "One regression model in depth.",
    model_variables("regression"),
    {
        "Quality": [[*_now, _ceiling, PAIRS], _trends],
        "Findings": finding_panels(*OF_MODEL),
        "Errors": [_forecast, _slices],
        "Change": [[_rise, DRIFT, VOLUME]],
        "Champion against challenger": [_models],
    },
    finding_marks(*OF_MODEL),
)
