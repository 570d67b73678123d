"""A regression monitor's keys."""

import math
from typing import Annotated, Any

from msgspec import Meta

from streameval.core.config import MonitorConfig
from streameval.core.paths import FieldPath

LEVEL_UNIT = 1_000_000
"""A quantile's level is stored as a whole number of millionths."""


class RegressionConfig(MonitorConfig, kw_only=True):
    quantiles: Annotated[dict[Any, str], Meta(max_length=100)] = {}

    def __post_init__(self) -> None:
        super().__post_init__()
        for typed, path in self.quantiles.items():
            if level_of(typed) is None:
                raise ValueError(
                    f"`quantiles`: {typed} is not a level between 0 and 1 of up to six decimals; "
                    "write each level and then its field, as in {0.9: p90}"
                )
            try:
                FieldPath(path)
            except ValueError as error:
                raise ValueError(f"`quantiles`: {error}") from None
        if len({*self.paths_by_level.values()}) < len(self.quantiles):
            raise ValueError("`quantiles` names one level or one field twice")

    @property
    def paths_by_level(self) -> dict[int, str]:
        """Lowest first."""
        return dict(sorted((level_of(typed) or 0, path) for typed, path in self.quantiles.items()))


def level_of(typed: Any) -> int | None:
    try:
        units = float(typed) * LEVEL_UNIT
    except (TypeError, ValueError):
        return None
    return round(units) if 0.5 < units < LEVEL_UNIT - 0.5 and math.isclose(units, round(units)) else None


def spell_level(level: int) -> str:
    return f"{level / LEVEL_UNIT:.6f}".rstrip("0")
