"""A model's performance in the terms that every task shares. It is what a baseline holds, and what is compared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from streameval.core.arrays import Array
from streameval.stats.calibration import isotonic_curve
from streameval.stats.features import FeatureProfile
from streameval.stats.histogram import Buckets
from streameval.stats.intervals import Figure, Mean, Share

COMPARED_RECALLS = np.arange(1, 101) / 100
ByClass = dict[str, dict[str, Share]]
"""By the class's name, and then by the metric's, such as `class_recall`. Those that are undefined are left out."""
Evidence = dict[str, Callable[[float], Figure | None]]
"""By metric, or by `variant_key`, what gives a value its bounds."""


@dataclass
class Profile:
    pairs: int
    predictions: int
    shares: dict[str, Share] = field(default_factory=dict)
    """Figures where more is better, by metric name. Those that are undefined are left out."""
    errors: dict[str, Mean] = field(default_factory=dict)
    """Figures where less is better."""
    scores: Buckets | None = None
    """The predicted scores or values."""
    classes: dict[str, int] = field(default_factory=dict)
    """The predicted classes, where those rather than the scores are what PSI should watch."""
    labelled: Buckets | None = None
    """Negatives and positives by score, to calibrate on."""
    pr_curve: Array | None = None
    """Precision at each of `COMPARED_RECALLS`."""
    typical_weight: float = 1.0
    """Σw²/Σw, which turns the weights in `labelled` into about as many pairs as they are worth."""
    features: dict[str, FeatureProfile] = field(default_factory=dict)
    read_classes: Callable[[], ByClass] = field(default=dict, compare=False)
    read_evidence: Callable[[], Evidence] = field(default=dict, compare=False)
    """What the limited metrics that are not among those above rest on; see `stats/evidence.py`."""

    @cached_property
    def by_class(self) -> ByClass:
        """Each class's figures. They are worked out when first asked for, and a reference file has none."""
        return self.read_classes()

    def add(self, name: str, share: Share | None) -> None:
        if share:
            self.shares[name] = share

    def add_share(self, name: str, value: float | None, trials: float, slack: float = 0.0) -> None:
        if value is not None and trials > 0:
            self.shares[name] = Share(value, trials, slack)

    @cached_property
    def calibration(self) -> tuple[Array, Array]:
        assert self.labelled is not None
        return isotonic_curve(self.labelled)
