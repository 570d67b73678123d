"""What a task must provide."""

from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from streameval.core.arrays import Array
from streameval.core.batches import Duels, Pairs, Predictions
from streameval.core.columns import Column
from streameval.core.config import MonitorConfig, Stream
from streameval.core.layout import Layout
from streameval.core.limitable import Limitable
from streameval.core.metrics import Figures, Metric, Sample
from streameval.core.mistakes import Mistakes
from streameval.core.snapshot import Notice
from streameval.core.values import Kind
from streameval.judge.signals import Signal
from streameval.stats.losses import Losses
from streameval.stats.profile import Profile
from streameval.stats.rows import Rows
from streameval.stats.summary import SeriesSummary, Summary
from streameval.stats.tables import Tables
from streameval.stats.tally import Tallies
from streameval.tasks.class_codes import Classes
from streameval.tasks.measures.base import Measures

ConfigT = TypeVar("ConfigT", bound=MonitorConfig)


class Task(ABC, Generic[ConfigT]):
    """Reads a record's fields into a payload, summarises batches of payloads as tables, and reports on those tables.

    A payload is a packed numpy array. It is stored while it waits, so its layout is part of the state's format.
    """

    config_type: ClassVar[type[MonitorConfig]]
    prediction_fields: ClassVar[dict[str, Kind]]
    further_numbers: Mapping[str, str] = {}
    """Fields of a prediction that the config adds after those, each with its path."""
    label_field: ClassVar[str] = "label"
    label_kind: ClassVar[Kind]
    labels_add_up: ClassVar[bool] = False
    """Whether a pair's label is the payloads of all its labels in a row, the one that would have won last."""
    reads_structures: ClassVar[bool] = False
    """Whether `read_columns` also takes Python lists, for values that are lists, mappings or of mixed types."""
    usual_types: ClassVar[dict[str, Any]] = {}
    """For some fields, a msgspec type. A batch of JSON is parsed straight into it, where the values fit."""
    has_amounts: ClassVar[bool] = False
    keeps_given: ClassVar[bool] = False
    """Whether `meaning` says how a scalar label is read. Labels then have the extra `given`, for `read_again`."""
    layouts: dict[Stream, Layout]
    """Each stream's payloads as columns. The two share no name, since a pair has both."""
    floors: ClassVar[tuple[str, ...]] = ()
    """The metrics where more is better. A name here is all that a limit needs, if the figure is from 0 to 1."""
    ceilings: ClassVar[tuple[str, ...]] = ()
    """Those where less is better."""
    signals: Sequence[Signal]
    """What the judge watches for drops. Of equally sure ones, a finding names the first."""
    overall_signals: Sequence[Signal]
    """Those on which it compares two models."""
    duelled: ClassVar[tuple[str, ...]] = ("f1",)
    """The metrics that are compared pair by pair. The judge's tallies have the sums of the first."""
    calibration_signals: Sequence[Signal] = ()
    """Those for the rows that `tally` fills with `add_to_calibration`."""
    tallied_means: ClassVar[tuple[str, ...]] = ()
    """The names in its profile's `shares` that `tally` keeps as means, by slot."""
    tallied_merits: ClassVar[str] = ""
    """With a proxy, the name there of the corrected figure."""
    tallies_records_as_a_class: ClassVar[bool] = False
    """Whether `tally` counts the predictions themselves in the last bin of the classes."""
    kinds_of_mistake: ClassVar[tuple[str, ...]]
    headline: list[Sample]
    """The figures to show first, without values. Slices are ranked by the first."""

    def __init__(
        self,
        config: ConfigT,
        classes: Classes,
        meaning: dict[str, Any] | None = None,
        counting: dict[str, Any] | None = None,
        measures: Measures[Any] | None = None,
    ) -> None:
        self.config = config
        self.classes = classes
        classes.limit_to(config.max_classes)
        self.signs: Counter[str] = Counter()
        """What reading has met since the start, for `notices`."""
        self.meaning = meaning or {}
        """The keys that stored payloads depend on. A list may grow; any other change needs a rebuild."""
        self.counting = counting or {}
        """The keys that summaries depend on. A change is followed by a recount."""
        self.reference_settings = {"task": config.task, "score_type": self.meaning.get("score_type")} | self.counting
        """The keys that a reference file must have been saved under."""
        self.measures = measures or Measures()
        self.counting = self.counting | dict(self.measures.counting)
        variants, unexported = self.measures.variants, self.measures.unexported
        class_named = str if variants else partial(classes.meant_by, config=config)
        self.limitable = Limitable(self.floors, self.ceilings, variants, class_named, unexported)
        self.limitable.ranges |= self.measures.ranges
        self.compared_slices = self.measures.compared_slices
        """The slice fields whose series a whole model's `figures` reads too."""

    @abstractmethod
    def read_prediction(self, *values: Any) -> bytes:
        """The payload for the values of `prediction_fields`. Raises `Rejection`."""

    @abstractmethod
    def read_label(self, value: Any) -> bytes:
        """Labels that say the same must have the same payload."""

    def read_columns(self, stream: Stream, *columns: Column) -> Column | None:
        """The same payloads, faster, from a column for each field. Rows that are left null are read one by one."""
        return None

    @abstractmethod
    def summarise_predictions(self, rows: Rows, predictions: Predictions) -> Tables: ...

    @abstractmethod
    def summarise_pairs(self, rows: Rows, pairs: Pairs) -> Tables:
        """The tables must include PAIRS, whose first row sums to the weight of the pairs."""

    @abstractmethod
    def summarise_duels(self, rows: Rows, duels: Duels) -> Tables:
        """Both models' losses for each of `duelled`; see `stats/duels.py`."""

    @abstractmethod
    def figures(self, summary: Summary, series: Array) -> Iterable[Figures]:
        """Every metric that `is_in_figures`, for all of the rising `series`. One that none has may be left out."""

    @abstractmethod
    def report(self, summary: SeriesSummary, baseline: Profile | None) -> Iterator[Sample]:
        """What a whole model has beyond `figures`."""

    @abstractmethod
    def profile(self, summary: SeriesSummary) -> Profile:
        """What baselines, floors and comparisons need of a whole model."""

    @abstractmethod
    def tally(self, tallies: Tallies) -> None:
        """Fill in the judge's sums from a summary, which may hold only some of the tables."""

    @abstractmethod
    def mistakes(self, pairs: Pairs) -> Mistakes: ...

    @abstractmethod
    def losses(self, pairs: Pairs) -> list[Losses]:
        """The metrics that segments are sought by. Of equally sure ones, a segment names the first."""

    def notices(self, summary: SeriesSummary, least: int) -> Iterator[Notice]:
        """Signs that the config misreads a whole model's data. An absence is one only in `least` records or more."""
        return iter(())

    def details(self, summary: SeriesSummary) -> dict[str, Any]:
        """What is too large for gauges, as JSON: `curves`, `class_curves` and `confusion`."""
        return {}


def figures_of_each(
    samples_of: Callable[[SeriesSummary], Iterable[Sample]], summary: Summary, series: Array
) -> Iterator[Figures]:
    """`Task.figures`, for what is worked out one series at a time."""
    found: defaultdict[tuple[Metric, tuple[tuple[str, str], ...]], Array]
    found = defaultdict(lambda: np.full(len(series), np.nan))
    for place, one in enumerate(series.tolist()):
        for metric, labels, value, _ in samples_of(summary.series(one)):
            if value is not None and metric.for_slices:
                found[metric, tuple(labels.items())][place] = value
    return (Figures(metric, dict(labels), values) for (metric, labels), values in found.items())
