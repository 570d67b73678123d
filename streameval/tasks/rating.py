"""A model whose answers get marks or thumbs."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar

import numpy as np
import pyarrow as pa
from msgspec import Meta, field

from streameval.core.arrays import Array
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import Column, items_of, read_distinct
from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Rejection
from streameval.core.metrics import Figures, Group, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.values import Kind, number
from streameval.judge.signals import mean_signal
from streameval.stats.duels import duel_tables
from streameval.stats.losses import Losses, LossMetric
from streameval.stats.means import MEANS, means_of_each, means_table, read_mean, tally_means
from streameval.stats.profile import Profile
from streameval.stats.rows import Rows
from streameval.stats.selection import Selection
from streameval.stats.summary import PAIRS, PREDICTIONS, SeriesSummary, Summary
from streameval.stats.tables import Tables
from streameval.stats.tally import Tallies
from streameval.tasks.base import Task
from streameval.tasks.class_codes import Classes
from streameval.tasks.layouts import NUMBER, Empty, Items, OneItem
from streameval.tasks.scoring import report_interval

_in = Group("Ratings")
MEAN_RATING = _in("mean_rating", "Mean of the marks.", sliced=True)
_in.intervals(MEAN_RATING)
_in.drops(MEAN_RATING)

_MARK = np.dtype("<f8")
_THUMBS = (
    ("👎", "👍"),
    (":-1:", ":+1:"),
    (":thumbsdown:", ":thumbsup:"),
    ("thumbsdown", "thumbsup"),
    ("thumbdown", "thumbup"),
    ("down", "up"),
    ("downvote", "upvote"),
    ("dislike", "like"),
    ("disliked", "liked"),
    ("false", "true"),
    ("no", "yes"),
    ("f", "t"),
    ("n", "y"),
)
_OPINIONS = (("bad", "good"), ("negative", "positive"), ("unhelpful", "helpful"), ("nothelpful", "helpful"))
"""Thumbs only on a scale for thumbs: among five marks, "good" is not the best."""
_SCALES_FOR_THUMBS = ((0, 1), (-1, 1))
_DECORATION = re.compile(r"[\U0001f3fb-\U0001f3ff\ufe0e\ufe0f]|:skin-tone-\d:|_tone\d|(?<=[a-z])[-_ ](?=[a-z])")
"""Skin tones, the marks that choose how an emoji is drawn, and what stands between words."""


class RatingConfig(MonitorConfig, kw_only=True):
    scale: Annotated[list[Annotated[float, Meta(ge=-1e9, le=1e9)]], Meta(min_length=2, max_length=2)] = field(
        default_factory=lambda: [0.0, 1.0]
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scale[0] >= self.scale[1]:
            raise ValueError("`scale` is the lowest mark and then the highest, as in [1, 5]")


class Rating(Task[RatingConfig]):
    """A prediction's payload is empty, and a label's is its mark."""

    config_type = RatingConfig
    prediction_fields: ClassVar[dict[str, Kind]] = {}
    label_kind = "number"
    keeps_given = True
    floors = duelled = tallied_means = (MEAN_RATING.name,)
    kinds_of_mistake = ("low_rating",)

    def __init__(self, config: RatingConfig, classes: Classes) -> None:
        super().__init__(config, classes, {"scale": "{:.15g} to {:.15g}".format(*config.scale)})
        self.reference_settings |= self.meaning
        self.headline = [MEAN_RATING(None)]
        self._scale = self._low, self._high = config.scale[0], config.scale[1]
        self.limitable.ranges[MEAN_RATING.name] = self._scale
        words = _THUMBS + (_OPINIONS if self._scale in _SCALES_FOR_THUMBS else ())
        self._thumbs = {word: mark for pair in words for word, mark in zip(pair, self._scale, strict=True)}
        self.signals = self.overall_signals = (mean_signal(MEAN_RATING.name, 0, self._scale),)
        self.layouts = {"predictions": Empty(), "labels": OneItem(Items(_MARK, {"label": NUMBER}), self.read_label)}

    def read_prediction(self, *values: Any) -> bytes:
        return b""

    def read_label(self, value: Any) -> bytes:
        thumb = (
            self._thumbs.get(_DECORATION.sub("", str(value).strip().lower())) if isinstance(value, str | bool) else None
        )
        try:
            mark = number(value, "label") if thumb is None else thumb
        except Rejection:
            raise Rejection(
                "is neither a finite number nor a thumb, such as up/down, true/false or yes/no", "label"
            ) from None
        if not self._low <= mark <= self._high:
            raise Rejection(f"is off the `scale` of {self._low:g} to {self._high:g}", "label")
        return np.array(mark, _MARK).tobytes()

    def read_columns(self, stream: Stream, *columns: Column) -> Column | None:
        return read_distinct(columns[0], self.read_label, pa.binary()) if stream == "labels" else None

    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables:
        return {}

    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        return {PAIRS: rows.count(), MEANS: means_table(rows, {0: self._shares(pairs)})}

    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        """An id has one mark, so two models differ only on the ids that they do not share."""
        return duel_tables(rows, self._shares(duels), self._shares(duels))

    def figures(self, summary: Summary, series: Array) -> Iterator[Figures]:
        (shares,) = means_of_each(Selection(summary, series), [0])
        yield Figures(MEAN_RATING, {}, self._low + shares * (self._high - self._low))

    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        yield from report_interval(MEAN_RATING, read_mean(summary, 0, self._scale))

    def profile(self, summary: SeriesSummary) -> Profile:
        profile = Profile(summary.pairs, summary.total(PREDICTIONS))
        profile.add(MEAN_RATING.name, read_mean(summary, 0, self._scale))
        return profile

    def tally(self, tallies: Tallies) -> None:
        tally_means(tallies, [0])

    def losses(self, pairs: Pairs) -> list[Losses]:
        return [Losses(LossMetric(MEAN_RATING.name, self._high, self._low), 1 - self._shares(pairs))]

    def mistakes(self, pairs: Pairs) -> Mistakes:
        marks = items_of(pairs.label, _MARK)
        return Mistakes({"low_rating": (0.5 - self._shares(pairs)).clip(0)}, lambda rows: {"label": marks[rows]})

    def _shares(self, pairs: Pairs) -> Array:
        return (items_of(pairs.label, _MARK) - self._low) / (self._high - self._low)
