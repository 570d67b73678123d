"""A window against its baseline and its limits: proven drops, drift, and best cases."""

from collections.abc import Iterator

from streameval.core import metrics as m
from streameval.core.alerts_config import Limit
from streameval.core.metrics import Sample
from streameval.stats.drift import LEAST_PREDICTIONS, class_psi, ks_distance, score_psi
from streameval.stats.intervals import Figure, proven_excess, proven_rise
from streameval.stats.profile import Profile


def report_change(window: Profile, baseline: Profile) -> Iterator[Sample]:
    for name, metric in m.DROPS.items():
        if name in window.shares and name in baseline.shares:
            yield metric(proven_excess(baseline.shares[name], window.shares[name]))
    now, before = (profile.errors.get("mean_absolute_error") for profile in (window, baseline))
    if now and before:
        yield m.MEAN_ABSOLUTE_ERROR_RISE(proven_rise(now, before))
    yield from _report_drift(window, baseline)


def report_best_cases(figures: dict[Limit, Figure]) -> Iterator[Sample]:
    """Of a metric that has both a floor and a ceiling, it is for the one that the figure is nearer to breaking."""
    by_danger = sorted(figures, key=lambda limit: limit.excess(figures[limit].value))
    for limit in {(one.metric, one.class_name): one for one in by_danger}.values():
        (lowest, highest), of_class = figures[limit].proven(), {"class": limit.class_name} if limit.class_name else {}
        yield m.BEST_CASE(float(highest if limit.is_floor else lowest), metric=limit.metric, **of_class)


def _report_drift(window: Profile, baseline: Profile) -> Iterator[Sample]:
    def sizes(counts: list[float]) -> tuple[int, int] | None:
        """One record's many scores are one piece of evidence."""
        before, now = min(int(counts[0]), baseline.predictions), min(int(counts[1]), window.predictions)
        return (before, now) if min(before, now) >= LEAST_PREDICTIONS else None

    psi = None
    if baseline.scores and window.scores and (n := sizes([baseline.scores.counts.sum(), window.scores.counts.sum()])):
        yield m.PREDICTION_KS(ks_distance(baseline.scores, window.scores))
        psi = score_psi(baseline.scores, window.scores, n)
    if n := sizes([sum(baseline.classes.values()), sum(window.classes.values())]):
        psi = class_psi(baseline.classes, window.classes, n)
    if psi:
        yield m.PREDICTION_PSI(psi.value)
        yield m.PREDICTION_PSI_LOWER(psi.proven)
