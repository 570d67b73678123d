"""Numbering a monitor's classes."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec import Struct, field

from streameval.core.arrays import Array, starts_of
from streameval.core.columns import (
    Column,
    read_distinct,
)
from streameval.core.config import MonitorConfig
from streameval.core.values import name, names_meant_by, tidy
from streameval.stats.summary import OTHER

CLASS_BITS = 15
CODE = np.dtype("<i2")
BACKGROUND = (1 << CLASS_BITS) - 1
"""The code of no class, in a confusion matrix."""
ONE_CLASS, TWO_CLASSES = (BACKGROUND,), (BACKGROUND, BACKGROUND << CLASS_BITS)
"""Where a table's keys have classes."""
_UNNAMED_LABEL, _UNNAMED_PREDICTION = BACKGROUND - 1, BACKGROUND - 2
"""Once the codes have run out. The two differ, so that no such prediction counts as right."""
_BUCKET_BUDGET = 65_536


class Classes(Struct, dict=True):
    """Codes are stored in payloads and panes, so they are never given up.

    The classes past `max_classes` have codes too, so that right is still told from wrong among them. The tables count
    them all under code 0.
    """

    codes: dict[str, int] = field(default_factory=lambda: {OTHER: 0})
    overflows: int = 0
    shown: int = 0
    """The last code that has figures of its own."""

    @property
    def size(self) -> int:
        """How many codes the tables use."""
        return min(len(self.codes), self.shown + 1)

    @property
    def names(self) -> list[str]:
        """Other threads may ask: codes are only ever added, and `list` copies them in one step."""
        return list(self.codes)[: self.shown + 1]

    @cached_property
    def aliases(self) -> dict[str, str]:
        """The other names of listed classes. They follow from the config, and are not stored."""
        return {}

    def limit_to(self, max_classes: int) -> None:
        """A class that has figures keeps them."""
        self.shown = max(max_classes, self.size - 1 if self.shown else len(self.codes) - 1)

    def adopt(self, other: "Classes") -> None:
        """The names that a copy has met in another process."""
        for text in other.codes:
            if len(self.codes) < _UNNAMED_PREDICTION:
                self.codes.setdefault(text, len(self.codes))

    def folded(self, codes: Array) -> Array:
        return np.where(codes <= self.shown, codes, 0)

    def named(self, codes: Array) -> Column:
        return pa.array(list(self.codes), pa.string()).take(np.where(codes < len(self.codes), codes, 0))

    def listed(self, codes: Array, owners: Array, rows: int) -> Column:
        """For each row, the names of its classes. `owners` must rise."""
        return pa.ListArray.from_arrays(starts_of(np.bincount(owners, minlength=rows)), self.named(codes))

    def declare(self, listed: list[str], config: MonitorConfig) -> list[int]:
        """The codes of the config's `classes`."""
        names = [names_meant_by(text) for text in listed]
        self.aliases.update({alias: own for own, *others in names for alias in others if alias not in listed})
        return self.codes_of(self.read(listed, "classes", config))

    def read(self, values: Iterable[Any], field: str, config: MonitorConfig) -> list[str]:
        """The classes' names. It changes nothing, so a record that is then rejected takes no class's place."""
        texts = (name(value, field, config.max_label_length) for value in values)
        return [text if text in self.codes else self.aliases.get(tidy(text), tidy(text)) for text in texts]

    def meant_by(self, configured: str, config: MonitorConfig) -> str:
        """The exported name of a class that a limit names."""
        names = self.read(names_meant_by(configured), "alerts", config)
        return next((text for text in names if text in self.codes), names[0])

    def codes_of(self, names: list[str], are_labels: bool = False) -> list[int]:
        for text in names:
            if text not in self.codes and len(self.codes) < _UNNAMED_PREDICTION:
                self.codes[text] = len(self.codes)
        unnamed = _UNNAMED_LABEL if are_labels else _UNNAMED_PREDICTION
        codes = [self.codes.get(text, unnamed) for text in names]
        if len(self.codes) > self.size:
            self.overflows += sum(code > self.shown for code in codes)
        return codes

    def code(self, value: Any, field: str, config: MonitorConfig) -> int:
        return self.codes_of(self.read([value], field, config), are_labels=field == "label")[0]

    def known_codes(self, column: Column, config: MonitorConfig) -> Column:
        """Null where `code` would have to add the class, count an overflow, or reject the value."""

        def known_code(value: Any) -> int | None:
            code = self.codes.get(self.read([value], "", config)[0])
            return code if code is not None and code <= self.shown else None

        return read_distinct(column, known_code, pa.int16())

    def capacity(self, config: MonitorConfig) -> int:
        """The buckets for each class: unless configured, they share a budget, so many classes cost no more than few."""
        return config.class_buckets or min(max(_BUCKET_BUDGET // max(self.size - 1, 1), 64), config.buckets)
