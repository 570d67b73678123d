"""What a floor or a ceiling can be about, for one task under one config."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass
class Limitable:
    floors: Sequence[str]
    ceilings: Sequence[str]
    variants: Mapping[str, Sequence[str]]
    """For the metrics of each quantile or slice field, those that the config has. A limit names one of them."""
    class_named: Callable[[str], str]
    """The exported name of a class, or of one of the `variants`, that the config names."""
    unexported: dict[str, str]
    """Those of `floors` and `ceilings` that this config does not export, each with what it needs."""
    main_labels: dict[str, str] = field(default_factory=dict)
    """Where a metric is exported several times, such as for each `k`, the labels of the one that a limit is about."""
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The lowest and the highest value of each metric that does not go from 0 to 1."""

    def is_main(self, labels: dict[str, str]) -> bool:
        return not labels or all(labels.get(key, text) == text for key, text in self.main_labels.items())
