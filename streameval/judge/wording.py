"""The sentences that findings say."""

from streameval.stats.summary import SeriesName

_TITLES = {
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "mean_average_precision": "mAP",
    "false_positive_rate": "The false positive rate",
}


def figure_of(metric: str, series: SeriesName) -> str:
    return f"{_TITLES.get(metric) or metric.replace('_', ' ').capitalize()} of {named(series)}"


def named(series: SeriesName) -> str:
    return f"{series.model} in {series.slice_by} {series.slice}" if series.slice_by else series.model


def change(metric: str, series: SeriesName, before: float, now: float, span: str, rival: str | None) -> str:
    if metric == "prediction_psi":
        return f"The predictions of {named(series)} have changed, with a PSI of {now:.2g} over {span}"
    if rival:
        return f"{figure_of(metric, series)} is {now:.3g} over {span}, where {rival} has {before:.3g}"
    moved = "risen" if now > before else "fallen"
    return f"{figure_of(metric, series)} has {moved} from {before:.3g} to {now:.3g} over {span}"
