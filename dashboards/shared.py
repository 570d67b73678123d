"""The variables and panels that the dashboards of single models have in common."""

from dashboards.layout import Json, variable
from dashboards.panels import banded_graph, graph, matrix, stat
from dashboards.queries import gauge, of_model

WORST_CLASSES = graph(
    "Recall of the worst classes",
    "The five lowest at each moment. Empty for a binary model.",
    {"{{class}}": f"bottomk(5, {of_model('class_recall', by='class')})"},
)


def model_variables(tasks: str) -> list[Json]:
    return [
        variable("monitor", f'streameval_monitor_info{{task=~"{tasks}"}}'),
        variable("model", 'streameval_window_pairs{monitor="$monitor"}'),
        variable("window", 'streameval_window_pairs{monitor="$monitor"}'),
    ]


def setting(name: str, *matchers: str) -> str:
    return gauge(name, 'monitor="$monitor"', *matchers)


def proven_drops(*metrics: str) -> Json:
    description = "The least that each has fallen from the baseline. A window with no baseline has none."
    queries = {metric: of_model(f"{metric}_drop") for metric in metrics}
    return graph("Proven drops", description, queries)


PAIRS = stat("Pairs", "Predictions in the window that have their label.", of_model("window_pairs"), "short")
VOLUME = graph(
    "Volume",
    "Predictions made in the window, and pairs scored in it.",
    {"predictions": of_model("window_predictions"), "pairs": of_model("window_pairs")},
    "short",
)
DRIFT = graph(
    "Drift",
    "How far the predictions are from the baseline's. It needs no labels.",
    {
        "PSI": of_model("prediction_psi"),
        "proven PSI": of_model("prediction_psi_lower"),
        "KS": of_model("prediction_ks"),
    },
)
CONFUSION = matrix(
    "Confusion",
    "Rows are actual and columns predicted. Empty for multilabel, and past 20 classes.",
    of_model("confusion", by="actual, predicted"),
    rows="actual",
    columns="predicted",
)


def proxy_panels(corrected: str) -> list[Json]:
    ends = (of_model(corrected + end) for end in ("", "_lower", "_upper"))
    agreement = {"{{source}}": of_model("source_agreement", by="source")}
    return [
        banded_graph("Corrected by the checks", "What true labels would show, with its 95% interval.", *ends),
        graph("Agreement with the checks", "How often each proxy gives the true label.", agreement),
    ]
