"""The daemon's engine, in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from streameval.api.frames import as_table, batches_of, is_table
from streameval.api.records import documents
from streameval.api.report import Figures
from streameval.config.monitor import OFFLINE_DEFAULTS, parse_monitor, require_proxies_apart, require_whole_records
from streameval.core.config import STREAMS, Stream
from streameval.core.errors import nearest
from streameval.core.messages import Delivery
from streameval.core.plan import Plan
from streameval.core.times import wall_clock
from streameval.core.timestamps import read_timestamp
from streameval.engine.driver import drive
from streameval.engine.engine import Engine, Setup
from streameval.store.store import Store

if TYPE_CHECKING:
    from streameval.api.ledger import Ledger, Time

Records = Iterable[Mapping[str, Any]] | Any
"""Dicts, or a table of pandas, Polars or Arrow."""
_NAME_THE_SOURCE = "name the `source` in `add_labels`"


class Monitor(Figures):
    """The daemon's engine, in memory. It takes the keys of a monitor in the config.

    Unless you say otherwise it has the one window `all`, and waits for labels without limit.

    >>> monitor = Monitor("binary", threshold=0.5)
    >>> monitor.add_predictions([{"id": 1, "score": 0.9}, {"id": 2, "score": 0.6}, {"id": 3, "score": 0.2}])
    >>> monitor.add_labels([{"id": 2, "label": 0}, {"id": 1, "label": 1}])
    >>> monitor.value("precision"), monitor.value("waiting_records", stream="predictions")
    (0.5, 1)
    """

    def __init__(self, task: str, **keys: Any) -> None:
        config = parse_monitor(OFFLINE_DEFAULTS | {"task": task} | keys)
        for source in config.sources():
            require_whole_records(source)
        # By default the ledger holds a record about as long as the join does, so it at most doubles the memory.
        kept = [config.label_wait, *(config.windows if config.examples else ())]
        config.keep = max(kept, key=lambda length: length.micros) if config.keep is None else config.keep
        self._engine, self._rows_added = Engine(config, Store(), Setup(has_ledger=True)), 0
        super().__init__(self._engine.report, partial(_page, self._engine))

    def add_predictions(self, records: Records, source: str | None = None) -> None:
        """A bad record is counted and logged, as in the daemon. Unless a source is named, each is offered them."""
        self._add("predictions", source, records)

    def add_labels(self, records: Records, source: str | None = None) -> None:
        self._add("labels", source, records)

    def add(self, table: Any) -> None:
        """A table whose rows hold both a prediction and its label. They need no ids."""
        if not is_table(table):
            raise TypeError("expected a table of pandas, Polars or Arrow")
        table = as_table(table)
        require_proxies_apart(self._engine.config.sources(), "the table", _NAME_THE_SOURCE)
        for stream in STREAMS:
            self._drive(self._of_table(stream, None, table, self._rows_added))
        self._rows_added += len(table)

    def advance(self, to: "Time") -> None:
        """Declare that all records up to a time have been added. Waits end, and ids are forgotten, only by this."""
        self._engine.advance(read_timestamp(to))

    @property
    def ledger(self) -> "Ledger":
        """Its records, for SQL and for any period."""
        from streameval.api.ledger import LedgerInMemory

        return LedgerInMemory(self._engine)

    def explain(
        self, start: "Time | None" = None, end: "Time | None" = None, where: str | Sequence[str] = ()
    ) -> dict[str, Any]:
        """The segments that got worse since `start` or, without one, that do worst."""
        return self.ledger.explain(start, end, where)

    def _add(self, stream: Stream, source: str | None, records: Records) -> None:
        keys = {one.name: one.key for one in self._engine.config.sources(stream)}
        if source is not None and source not in keys:
            raise ValueError(f"`{source}` is no source of the {stream}; {nearest(source, keys)}")
        if isinstance(records, Mapping):
            raise TypeError("expected an iterable of records; put a single record in a list")
        if source is None:
            require_proxies_apart(self._engine.config.sources(stream), "these records", _NAME_THE_SOURCE)
        if is_table(records):
            self._drive(self._of_table(stream, source, as_table(records), None))
        else:
            name = stream if source is None else keys[source]
            self._drive(Delivery([(name, one)], wall_clock()) for one in documents(records))

    def _of_table(self, stream: Stream, source: str | None, table: Any, first_id: int | None) -> Iterator[Delivery]:
        engine = self._engine
        for one in (one for one in engine.config.sources(stream) if source in (None, one.name)):
            batches = batches_of(table, Plan(engine.config, engine.task, one), first_id)
            yield from (Delivery([(one.key, batch)], wall_clock()) for batch in batches)

    def _drive(self, deliveries: Iterable[Delivery]) -> None:
        drive(self._engine, deliveries, lambda: self._engine.last_arrival(*STREAMS), in_time_order=False)


def _page(engine: Engine) -> str:
    from streameval.export.report import report_html

    return report_html(engine.report())
