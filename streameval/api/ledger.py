"""The records of a monitor, from Python."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa

from streameval.api.report import Figures
from streameval.config.load import load_files
from streameval.core.errors import ConfigError, Failure, nearest
from streameval.core.snapshot import Notice
from streameval.core.times import NEVER, iso
from streameval.engine.engine import Engine
from streameval.explain.segments import Explanation
from streameval.ledger.conditions import features_in
from streameval.ledger.period import Period
from streameval.offline import post_mortem
from streameval.offline.explain import explain_ledger, explain_records, require_explainable
from streameval.offline.past import Past
from streameval.offline.period import period_of, period_of_ledger, require_fields

Time = datetime | str | float


class Ledger:
    """The records that a daemon has kept, as of its last checkpoint. It only reads, so the daemon may be running.

    A time is a datetime, ISO 8601, an epoch number, or a duration ago such as "2d". A condition is as in "age>65".
    """

    def __init__(self, config: str | os.PathLike[str], monitor: str | None = None) -> None:
        self._whole = load_files(Path(config), for_kafka=False).valid()
        by_name = {one.name: one for one in self._whole.monitors}
        if monitor is None and len(by_name) > 1:
            raise ConfigError(f"the config has several monitors; name one of {', '.join(by_name)}")
        if monitor is not None and monitor not in by_name:
            raise ConfigError(f"there is no monitor `{monitor}`; {nearest(monitor, by_name)}")
        self._config = by_name[monitor or next(iter(by_name))]

    def sql(self, query: str) -> pa.Table:
        """On the views `predictions`, `labels`, `pairs` and `findings`."""
        with self._ask(query) as rows:
            return rows.read_all()

    def period(self, start: Time | None = None, end: Time | None = None, where: str | Sequence[str] = ()) -> Figures:
        """Every figure of that period. In a notebook it shows as a post-mortem."""
        return self._figures(_period(start, end, where))

    def explain(
        self, start: Time | None = None, end: Time | None = None, where: str | Sequence[str] = ()
    ) -> dict[str, Any]:
        """As `streameval explain --format json`."""
        return self._explain(_period(start, end, where)).as_json()

    def _ask(self, query: str) -> AbstractContextManager[pa.RecordBatchReader]:
        from streameval.offline.sql import ask  # DuckDB is slow to load

        return ask(self._whole, self._config, query, lambda kind: False)

    def _figures(self, period: Period) -> Figures:
        found = period_of_ledger(past := Past(self._whole, self._config, self._config), period)
        return Figures(lambda: found.snapshot, lambda: post_mortem.of_ledger(found, period, past))

    def _explain(self, period: Period) -> Explanation:
        return explain_ledger(Past(self._whole, self._config, self._config), period)


class LedgerInMemory(Ledger):
    """A `Monitor`'s."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._config = engine, engine.config

    def _ask(self, query: str) -> AbstractContextManager[pa.RecordBatchReader]:
        from streameval.ledger.sql import answer
        from streameval.offline.sql import findings_table

        self._prepare(Period())
        self._engine.checkpoint()  # SQL reads only files
        return answer(query, self._engine.ledger.records(), lambda: findings_table(()), lambda kind: False)

    def _figures(self, period: Period) -> Figures:
        notes = self._prepare(period)
        found = period_of(self._config, self._engine.ledger.records, period, None)
        found.snapshot.notices.extend(Notice("reach", text) for text in notes)
        return Figures(lambda: found.snapshot, lambda: post_mortem.page_of(found, period, found.records, (), {}, []))

    def _explain(self, period: Period) -> Explanation:
        require_explainable(self._config)
        notes, found = self._prepare(period), explain_records(self._config, self._engine.ledger.records, period)
        return found._replace(warnings=[*notes, *found.warnings])

    def _prepare(self, period: Period) -> list[str]:
        """Gives the warnings about the period."""
        if not self._config.kept_for:
            raise Failure("this monitor keeps no records, since `keep` is 0s")
        self._engine.flush()
        stored = self._engine.ledger.stored
        require_fields(self._config, period, features_in(stored.columns))
        has_lost = stored.reach > NEVER
        return [f"the records up to {iso(stored.reach)} are gone; raise `keep`"] if has_lost else []


def _period(start: Time | None, end: Time | None, where: str | Sequence[str]) -> Period:
    first, last = (None if one is None else str(one) for one in (start, end))
    return Period.typed(first, last, [where] if isinstance(where, str) else where, ("start", "end", "where"))
