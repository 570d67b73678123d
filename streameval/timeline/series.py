"""Which models and slice values have series of their own. Past a limit, the others share `__other__`."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from streameval.core.arrays import Array, distinct
from streameval.core.batches import NOT_STORED, Predictions
from streameval.core.columns import Column, distinct_values
from streameval.core.config import MonitorConfig
from streameval.core.times import MINUTE, NEVER, Micros
from streameval.stats.summary import MISSING, OTHER, SeriesName, Summary

LINGER: Micros = 15 * MINUTE
"""How long a series whose windows have all emptied still reports its zero counts."""
MODELS = ""
"""Stands for the models where a slice field would."""

_MOST_PASSING_VALUES = 500
_LONG_AGO: Micros = -1e18


class Values(NamedTuple):
    """One field of a batch."""

    names: list[str]
    places: Array
    """For each row, the place of its name."""
    ranks: Array
    """For each name, how early it was admitted."""

    @classmethod
    def of(cls, column: Column) -> "Values":
        seen, places = distinct_values(column)
        return cls([value or MISSING for value in seen.to_pylist()], places, np.zeros(len(seen), np.int64))

    @classmethod
    def commonest(cls, column: Column) -> "Values":
        """For one batch alone, so that they take no place among the admitted."""
        names, places, ranks = cls.of(column)
        rare = set(np.argsort(-np.bincount(places), kind="stable")[_MOST_PASSING_VALUES:].tolist())
        return cls([OTHER if at in rare else name for at, name in enumerate(names)], places, ranks)


class Admitted(Struct, dict=True):
    """The values of one field that have series of their own.

    A value admitted after others have overflowed may have been among them. Its predictions up to `shared_until` stay in
    `__other__`, so that a correction always finds the series that counted the pair.
    """

    codes: dict[str, int] = field(default_factory=lambda: {OTHER: 0})
    shared_until: dict[str, Micros] = {}
    latest_overflow: Micros = NEVER
    overflows: int = 0

    @cached_property
    def rows(self) -> Counter[str]:
        """Of the busiest values since the start. It is not stored."""
        return Counter()

    def has_room(self, limit: int) -> bool:
        return len(self.codes) - (MISSING in self.codes) <= limit

    def admit(self, column: Column, predicted_at: Array, limit: int, only: set[str] | None) -> Values:
        (names, places, _), free_codes = Values.of(column), self._free_codes()
        self._note_rows(names, np.bincount(places), limit)
        for name in names:
            has_room = self.has_room(limit) if only is None else name in only
            if name not in self.codes and name != NOT_STORED and (name == MISSING or has_room):
                self.codes[name] = next(free_codes)
                if self.latest_overflow > NEVER and only is None:
                    self.shared_until[name] = self.latest_overflow
        until = np.array([self.shared_until.get(name, NEVER) if self._has(name) else np.inf for name in names])
        if until.max() > NEVER and (overflows := predicted_at <= until[places]).any():
            self.overflows += int(overflows.sum())
            self.latest_overflow = max(self.latest_overflow, float(predicted_at[overflows].max()))
            names, places = [*names, OTHER], np.where(overflows, len(names), places)
        return Values(names, places, np.array([self.codes.get(name, 0) for name in names]))

    def adopt(self, copies: list["Admitted"], limit: int) -> bool:
        """The values that copies have admitted in other processes. False if there was no room for all of them."""
        free_codes = self._free_codes()
        for name in dict.fromkeys(name for one in copies for name in one.codes if name not in self.codes):
            if name != MISSING and not self.has_room(limit):
                return False
            self.codes[name] = next(free_codes)
            if self.latest_overflow > NEVER:
                self.shared_until[name] = self.latest_overflow
        return True

    def known(self, column: Column) -> Values:
        names, places, ranks = Values.of(column)
        return Values([name if self._has(name) else OTHER for name in names], places, ranks)

    def keep_only(self, used: set[str]) -> None:
        self.codes = {name: code for name, code in self.codes.items() if name in used or name == OTHER}
        self.shared_until = {name: until for name, until in self.shared_until.items() if name in self.codes}

    def _has(self, name: str) -> bool:
        return name in self.codes or name == NOT_STORED

    def _note_rows(self, names: list[str], rows: Array, limit: int) -> None:
        self.rows.update({name: count for name, count in zip(names, rows.tolist(), strict=True) if name != MISSING})
        if len(self.rows) > 20 * limit + _MOST_PASSING_VALUES:
            for name, _ in self.rows.most_common()[10 * limit :]:
                del self.rows[name]

    def _free_codes(self) -> Iterator[int]:
        taken = set(self.codes.values())
        yield from (code for code in count() if code not in taken)


class SeriesIndex(Struct, dict=True):
    fields: dict[str, Admitted] = field(default_factory=lambda: {MODELS: Admitted()})
    """The models, and every slice field ever configured."""
    latest: dict[SeriesName, Micros] = {}
    """For each live series, the end of its latest step."""

    @cached_property
    def chosen(self) -> dict[str, set[str]]:
        """For some fields, the only values to admit. It is not stored."""
        return {}

    @property
    def slice_fields(self) -> list[str]:
        return [name for name in self.fields if name != MODELS]

    @property
    def models(self) -> Collection[str]:
        return self.fields[MODELS].codes

    def known_models(self, batch: Predictions) -> Values:
        return self.fields[MODELS].known(batch.model)

    def admit(self, config: MonitorConfig, columns: Mapping[str, Column], predicted_at: Array) -> dict[str, Values]:
        return {
            name: self.fields[name].admit(column, predicted_at, getattr(config, limit_key(name)), self.chosen.get(name))
            for name, column in columns.items()
        }

    def adopt(self, config: MonitorConfig, copies: list["SeriesIndex"]) -> bool:
        """False if the copies have counted some value under a name that it cannot have."""
        fits = [
            admitted.adopt([one.fields[name] for one in copies], getattr(config, limit_key(name)))
            for name, admitted in self.fields.items()
        ]
        return all(fits)

    def add_overflows(self, copy: "SeriesIndex") -> None:
        for name, admitted in self.fields.items():
            admitted.overflows += copy.fields[name].overflows
            admitted.latest_overflow = max(admitted.latest_overflow, copy.fields[name].latest_overflow)

    def touch(self, summary: Summary) -> None:
        stops = np.full(len(summary.names), NEVER)
        np.maximum.at(stops, summary.name_of, np.where(summary.spans[:, 0] > NEVER, summary.spans[:, 1], _LONG_AGO))
        for name, stop in zip(summary.names, stops.tolist(), strict=True):
            if stop > self.latest.get(name, NEVER) and (name.is_slice or not name.slice_by):
                self.latest[name] = stop

    def forget_before(self, time: Micros) -> None:
        """Which makes room for other values."""
        if min(self.latest.values(), default=np.inf) <= time:
            self.latest = {name: latest for name, latest in self.latest.items() if latest > time}
            for slice_by, admitted in self.fields.items():
                own = (name for name in self.latest if slice_by in (MODELS, name.slice_by))
                admitted.keep_only({name.slice if slice_by else name.model for name in own})

    def overflowing(self, config: MonitorConfig) -> dict[str, Admitted]:
        return {name: own for name, own in self.fields.items() if own.overflows and name in (MODELS, *config.slices)}

    def busiest(self, config: MonitorConfig) -> dict[str, set[str]]:
        """The values that should have had series of their own, for each field that has had too many."""
        return {
            name: {value for value, _ in admitted.rows.most_common(getattr(config, limit_key(name)))}
            for name, admitted in self.overflowing(config).items()
        }

    def overflows(self) -> Counter[str]:
        """How many values each limit has turned into `__other__`."""
        totals = Counter({"max_models": 0, "max_slice_values": 0})
        for name, admitted in self.fields.items():
            totals[limit_key(name)] += admitted.overflows
        return totals


def limit_key(field: str) -> str:
    return "max_models" if field == MODELS else "max_slice_values"


def series_of(models: Values, fields: Mapping[str, Values]) -> tuple[tuple[SeriesName, ...], Array]:
    """The sorted names of a batch's series. And for each of the fields, each row's place among them."""
    names: list[SeriesName] = []
    places = []
    for slice_by, values in fields.items():
        found, own = distinct(models.places * len(values.names) + values.places)
        places.append(len(names) + own)
        both = (divmod(cell, len(values.names)) for cell in found.tolist())
        names += [SeriesName(models.names[model], slice_by, values.names[at] * bool(slice_by)) for model, at in both]
    ordered = {name: at for at, name in enumerate(sorted(set(names)))}
    return tuple(ordered), np.array([ordered[name] for name in names])[np.stack(places)]
