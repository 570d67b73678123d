"""Numbering a monitor's classes."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from streameval.core.columns import (
    Column,
    read_distinct,
)
from streameval.core.config import MonitorConfig
from streameval.core.values import name, names_meant_by
from streameval.stats.summary import OTHER

CLASS_BITS = 15
CODE = np.dtype("<i2")
_BUCKET_BUDGET = 65_536


class Classes(Struct, dict=True):
    """Codes are stored in payloads and panes, so they are never given up. Classes past the limit share code 0."""

    codes: dict[str, int] = field(default_factory=lambda: {OTHER: 0})
    overflows: int = 0

    @property
    def names(self) -> list[str]:
        return list(self.codes)

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The other names of listed classes. They follow from the config, and are not stored."""
        return {}

    def declare(self, listed: list[str], config: MonitorConfig) -> list[int]:
        """The codes of the config's `classes`."""
        names = [names_meant_by(text) for text in listed]
        self.aliases.update({alias: own for own, *others in names for alias in others if alias not in listed})
        return [self.code(text, "classes", config) for text in listed]

    def code(self, value: Any, field: str, config: MonitorConfig) -> int:
        text = name(value, field, config.max_label_length)
        text = self.aliases.get(text, text)
        if text not in self.codes:
            if len(self.codes) > config.max_classes:
                self.overflows += 1
                return 0
            self.codes[text] = len(self.codes)
        return self.codes[text]

    def known_codes(self, column: Column, config: MonitorConfig) -> Column:
        """Null where `code` would have to add the class, or reject the value."""

        def known_code(value: Any) -> int | None:
            text = name(value, "", config.max_label_length)
            return self.codes.get(self.aliases.get(text, text))

        return read_distinct(column, known_code, pa.int16())

    def capacity(self, config: MonitorConfig) -> int:
        """The buckets for each class: unless configured, they share a budget, so many classes cost no more than few."""
        return config.class_buckets or min(max(_BUCKET_BUDGET // max(len(self.codes) - 1, 1), 64), config.buckets)
