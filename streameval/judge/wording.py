"""The sentences that findings say."""

from collections.abc import Sequence

from streameval.judge.signals import Signal
from streameval.stats.summary import CLASS, SeriesName

_TITLES = {
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "ndcg": "NDCG",
    "mean_average_precision": "mAP",
    "false_positive_rate": "The false positive rate",
}


_BREAKS = {
    "missing": "is missing from {now:.0%} of the predictions",
    "stuck": "looks stuck: it repeats its last value in {now:.0%} of the predictions",
    "out_of_range": "is outside its usual range in {now:.0%} of the predictions",
    "unseen": "has a new or rare category in {now:.0%} of the predictions",
}


def figure_of(metric: str, series: SeriesName) -> str:
    return f"{_TITLES.get(metric) or metric.replace('_', ' ').capitalize()} of {named(series)}"


def named(series: SeriesName) -> str:
    if series.slice_by == CLASS:
        return f"{series.model} for the class {series.slice}"
    return f"{series.model} in {series.slice_by} {series.slice}" if series.is_slice else series.model


def change(metric: str, series: SeriesName, before: float, now: float, span: str, rival: str | None) -> str:
    if metric == "prediction_psi":
        return f"The predictions of {named(series)} have changed, with a PSI of {now:.2g} over {span}"
    if metric == "shifted":
        return f"The feature {series.slice} of {series.model} has shifted by {now:.2g} standard deviations over {span}"
    if metric in _BREAKS:
        how = _BREAKS[metric].format(now=now)
        return f"The feature {series.slice} {how} of {series.model} over {span}, where {before:.0%} is usual"
    if rival:
        return f"{figure_of(metric, series)} is {now:.3g} over {span}, where {rival} has {before:.3g}"
    moved = "risen" if now > before else "fallen"
    return f"{figure_of(metric, series)} has {moved} from {before:.3g} to {now:.3g} over {span}"


def smallest_drop(series: SeriesName, metric: str, day: float, week: float) -> str:
    if metric == "mean_absolute_error":
        sizes = f"rise by {day:.0%} to be found within a day, and by {week:.0%}"
    else:
        unit = " of its scale" if metric == "mean_rating" else ""
        sizes = f"fall by {day:.2g}{unit} to be found within a day, and by {week:.2g}"
    return f"{figure_of(metric, series)} must {sizes} to be found within a week."


def still_learning(model: str, days: int, needed: int, has_reference: bool, signals: Sequence[Signal]) -> str:
    opening = f"Still learning what is usual for {model}: {days} of {needed} days, which takes about a week."
    if has_reference:
        return f"{opening} Until then it is held against the reference, and a habit may pass for a drop."
    signal = min(signals, key=lambda signal: signal.gross)
    gross = f"a change of {signal.gross:g} in {signal.metric}" if signal.gross < 1 else "errors that triple"
    return (
        f"{opening} Until then it sees floors, ceilings, a worse challenger, trouble in the streams and gross "
        f"changes, such as {gross}. It cannot see smaller drops or slow slides."
    )
