"""Signs that a binary monitor's config misreads its data."""

from collections import Counter
from collections.abc import Iterator

from streameval.core.snapshot import Notice
from streameval.stats.blocking import stops_dead
from streameval.stats.histogram import Buckets
from streameval.stats.intervals import Share
from streameval.stats.ranking import Ranking
from streameval.stats.summary import SeriesSummary
from streameval.tasks import scoring
from streameval.tasks.binary_config import BinaryConfig, spellings_of
from streameval.tasks.binary_tables import confusion_of, labelled_scores, predicted_scores

_FAR_MORE_OFTEN = 2


def binary_notices(
    config: BinaryConfig,
    summary: SeriesSummary,
    least: int,
    signs: Counter[str],
    ranked: Buckets,
    defaults_to_negative: bool,
) -> Iterator[Notice]:
    """`signs` are the positive labels that reading has met, and `ranked` the pairs that show how it ranks."""
    confusion, positive = confusion_of(summary), config.positive
    unseen = [text for text in positive if not spellings_of(text) & signs.keys()]
    # After a restart nothing has been seen yet, but the windows remember whether there were positives.
    has_none = not (confusion.tp + confusion.fn or signs)
    if unseen and confusion.total >= least and (has_none or (len(unseen) < len(positive))):
        yield Notice("positive", f"no label has been {' or '.join(map(repr, unseen))}; check how `positive` spells it")
    mend = "the score is probably that of the other class; check predictions.fields.score and `positive`"
    if scoring.is_reversed(Ranking(predicted_scores(summary))):
        yield Notice("reversed", f"the records predicted positive have the lower scores, so {mend}")
    elif defaults_to_negative and _seems_blocked(summary):
        remedy = "Check that `unlabelled_where` names" if config.unlabelled_where else "Set `unlabelled_where` to"
        yield Notice(
            "blocked",
            "positive labels grow commoner with the score and then stop dead, as when flagged payments are blocked "
            "and so never disputed. `default_label` counts those as negatives, so precision, recall and AUC "
            f"mislead. {remedy} the predictions that can get no label",
        )
    elif scoring.is_reversed(Ranking(ranked), summary.largest_weight):
        yield Notice("reversed", f"the AUC is provably under 0.5, so {mend}")
    yield from _sampling_notice(config, summary)


def _seems_blocked(summary: SeriesSummary) -> bool:
    confusion = confusion_of(summary)
    return stops_dead(Ranking(labelled_scores(summary)), confusion.tp + confusion.fp, summary.largest_weight or 1)


def _sampling_notice(config: BinaryConfig, summary: SeriesSummary) -> Iterator[Notice]:
    made, (tn, fp, fn, tp) = summary.counts(scoring.PREDICTED).dense(2)[0].tolist(), confusion_of(summary)
    if all(made) and not config.has_weights and config.default_label is None:
        unflagged, flagged = (
            Share(min(n / total, 1), total) for n, total in zip((tn + fn, tp + fp), made, strict=True)
        )
        if flagged.proven()[0] > _FAR_MORE_OFTEN * unflagged.proven()[1]:
            yield Notice(
                "sampling",
                f"{flagged.value:.0%} of the flagged records have labels, but only {unflagged.value:.1%} of the "
                "rest, so recall, AUC and accuracy mislead. If the rest are sampled, map labels.fields.weight; "
                "if a record without a label is negative, set `default_label`",
            )
