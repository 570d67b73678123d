"""AUC and average precision of any number of scores."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from streameval.stats.histogram import Histograms
from streameval.stats.ranking import Ranking


class ScoreHistogram:
    """ROC AUC and average precision in bounded memory, each with a bound on its error.

    Both equal scikit-learn's while there are no more distinct scores than `buckets`. An undefined figure is None.

    >>> histogram = ScoreHistogram()
    >>> histogram.add(scores=[0.1, 0.4, 0.35, 0.8], labels=[0, 0, 1, 1])
    >>> histogram.roc_auc, histogram.roc_auc_error_bound
    (0.75, 0.0)
    >>> histogram.remove(scores=[0.4], labels=[0])
    >>> histogram.average_precision
    1.0
    """

    def __init__(self, buckets: int = 4096, score_type: Literal["probability", "raw"] = "probability") -> None:
        if buckets < 2:
            raise ValueError(f"buckets must be at least 2, not {buckets}")
        if score_type not in ("probability", "raw"):
            raise ValueError(f"score_type must be 'probability' or 'raw', not {score_type!r}")
        self._buckets = buckets
        self._probability = score_type == "probability"
        self._table = self._counted([], [], 1)

    def add(self, scores: ArrayLike, labels: ArrayLike) -> None:
        """Count scores with their labels, 1 for positive and 0 for negative."""
        self._table = Histograms.merge([self._table, self._counted(scores, labels, 1)])

    def remove(self, scores: ArrayLike, labels: ArrayLike) -> None:
        """Take back what was added."""
        table = Histograms.merge([self._table, self._counted(scores, labels, -1)])
        if table.counts.min(initial=0) < 0:
            raise ValueError("cannot remove a score and label that were not added")
        self._table = table

    def merge(self, other: "ScoreHistogram") -> None:
        """Add all that another histogram holds."""
        if other._probability != self._probability:
            raise ValueError("cannot merge histograms of different score_type")
        self._table = Histograms.merge([self._table, other._table])

    def __len__(self) -> int:
        return int(self._table.counts.sum())

    @property
    def roc_auc(self) -> float | None:
        return figure.value if (figure := self._ranking.roc_auc) else None

    @property
    def roc_auc_error_bound(self) -> float | None:
        return figure.error_bound if (figure := self._ranking.roc_auc) else None

    @property
    def average_precision(self) -> float | None:
        return figure.value if (figure := self._ranking.average_precision) else None

    @property
    def average_precision_error_bound(self) -> float | None:
        return figure.error_bound if (figure := self._ranking.average_precision) else None

    def curves(self) -> dict[str, dict[str, list[float | None]]]:
        """`pr` (threshold, recall, precision) and `roc` (threshold, fpr, tpr), where they are defined."""
        return self._ranking.curves()

    @property
    def _ranking(self) -> Ranking:
        return Ranking(self._table.buckets())

    def _counted(self, scores: ArrayLike, labels: ArrayLike, sign: int) -> Histograms:
        values, sides = np.atleast_1d(np.asarray(scores, float)), np.atleast_1d(np.asarray(labels))
        if values.ndim != 1 or values.shape != sides.shape:
            raise ValueError(f"scores and labels must be flat and equally long, not {values.shape} and {sides.shape}")
        if (wrong := ~np.isin(sides, (0, 1))).any():
            raise ValueError(f"labels must be 0 or 1, not {sides[wrong].tolist()[0]!r}")
        if (wrong := ~np.isfinite(values)).any():
            raise ValueError(f"scores must be finite, not {values[wrong][0]}")
        if self._probability and (wrong := (values < 0) | (values > 1)).any():
            raise ValueError(f"the score {values[wrong][0]} is outside [0, 1]; use score_type='raw'")
        counts = np.stack((sides == 0, sides == 1)).astype(np.int8) * sign
        return Histograms.of(np.zeros(len(values), np.int64), values, counts, self._buckets, self._probability)
