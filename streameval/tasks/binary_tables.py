"""A binary model's tables, which its notices and its measures read too."""

from typing import NamedTuple

from streameval.core.arrays import Array
from streameval.stats.confusion import Confusion
from streameval.stats.histogram import Buckets
from streameval.stats.summary import PAIRS, SeriesSummary
from streameval.stats.tables import CountsTable, HistogramsTable

SCORES_BY_LABEL = HistogramsTable("scores", 2)
SCORES_BY_SIDE = HistogramsTable("predicted_scores", 2)


class Scored(NamedTuple):
    """The pairs that have a score."""

    scores: Array
    labels: Array
    amounts: Array


def confusion_of(summary: SeriesSummary, table: CountsTable = PAIRS) -> Confusion:
    return Confusion(*summary.counts(table).dense(4)[0].tolist())


def labelled_scores(summary: SeriesSummary) -> Buckets:
    return summary.histograms(SCORES_BY_LABEL).buckets()


def predicted_scores(summary: SeriesSummary) -> Buckets:
    return summary.histograms(SCORES_BY_SIDE).buckets()
