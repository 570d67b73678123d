"""One ranking model, or one rated model, in depth. The figures of both are means with intervals."""

from dashboards.findings import OF_MODEL, finding_marks, finding_panels
from dashboards.layout import Json, dashboard, variable
from dashboards.panels import banded_graph, graph, stat, table
from dashboards.queries import SLICE, of_each_model, of_model
from dashboards.shared import PAIRS, VOLUME, model_variables, proven_drops, proxy_panels


def _dashboard(task: str, figures: dict[str, str], watched: list[str], variables: list[Json], *matchers: str) -> Json:
    title, main = next(iter(figures.items()))
    now = [stat(title, f"{title} over the window.", of_model(name, *matchers)) for title, name in figures.items()]
    trends = [
        banded_graph(
            title,
            "The band is the 95% interval.",
            *(of_model(name + end, *matchers) for end in ("", "_lower", "_upper")),
        )
        for title, name in figures.items()
        if name in watched
    ]
    by_slice = {title: of_model(f"slice_{name}", *matchers, by=SLICE) for title, name in figures.items()}
    slices = [
        table(
            "Slices", "A slice with few pairs is noisy.", by_slice | {"Pairs": of_model("slice_window_pairs", by=SLICE)}
        ),
        graph(
            f"{title} of the worst slices",
            "The five lowest.",
            {"{{slice_by}} {{slice}}": f"bottomk(5, {by_slice[title]})"},
        ),
    ]
    by_model = {title: of_each_model(name, *matchers) for title, name in figures.items()}
    models = [
        table("Side by side", "Every model of the monitor.", by_model | {"Pairs": of_each_model("window_pairs")}),
        graph(
            f"{title} of each model",
            "Champion and challengers over time.",
            {"{{model}}": of_each_model(main, *matchers)},
        ),
    ]
    rows = {
        "Quality": [[*now, PAIRS], trends],
        "Findings": finding_panels(*OF_MODEL),
        "Errors": [slices],
        "Change": [[proven_drops(*watched), VOLUME]],
        "Champion against challenger": [models],
    }
    rows |= {"With a proxy": [proxy_panels("corrected_mean_rating")]} if task == "rating" else {}
    return dashboard(
        task, f"One {task} model in depth.", model_variables(task) + variables, rows, finding_marks(*OF_MODEL)
    )


RANKING = _dashboard(
    "ranking",
    {
        "NDCG": "ndcg",
        "MRR": "mean_reciprocal_rank",
        "Hit rate": "hit_rate",
        "Precision": "precision_at_k",
        "Recall": "recall_at_k",
    },
    ["ndcg", "hit_rate"],
    [variable("k", 'streameval_hit_rate{monitor="$monitor"}')],
    'k="$k"',
)
RATING = _dashboard("rating", {"Mean rating": "mean_rating"}, ["mean_rating"], [])
