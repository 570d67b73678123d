"""Playing files in time order through an engine and its judge, as `backtest` and `backfill` do."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from streameval.cluster.file_engine import FileEngine
from streameval.core.batches import Labels, Predictions
from streameval.core.config import MonitorConfig, Source, Stream
from streameval.core.errors import Failure
from streameval.core.messages import Delivery
from streameval.core.times import END, NEVER, Micros, wall_clock
from streameval.engine.engine import Engine, Setup
from streameval.engine.intake import Reading
from streameval.offline.inputs import abreast, open_files
from streameval.offline.on_cluster import Cluster
from streameval.offline.past import Past
from streameval.offline.time_order import TimeOrder
from streameval.store.store import Store

log = logging.getLogger(__name__)

Progress = Callable[[float], None]

_CACHE_BYTES = 128 << 20
_SHARE_OF_READING = 0.1
_SECONDS_BETWEEN_CHECKPOINTS = 10
"""Only a checkpoint moves the timeline out of memory, and frees the disk that forgotten records take."""


class Playback:
    """Call `read`, with `setup` or a changed one, and then `play`. It takes files, or a ledger."""

    def __init__(
        self,
        config: MonitorConfig,
        records: dict[Stream, list[Path]] | Past,
        cleanup: ExitStack,
        encoding: str,
        up_to: Micros = END,
        cluster: Cluster | None = None,
    ) -> None:
        self._config, self._cluster = config, cluster
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streameval-")))
        self._records = (
            records if isinstance(records, Past) else open_files(config, records, self.folder, cleanup, encoding)
        )
        self._ordered = TimeOrder(cleanup.enter_context((self.folder / "records").open("w+b")))
        self.extent = self._ordered.extent
        is_shared = not isinstance(self._records, Past) and any(file.is_shared for file in self._records["labels"])
        removed = records.removed_sources if isinstance(records, Past) else {}
        reading = Reading(up_to=up_to, shares_records=is_shared)
        self.setup = Setup(has_judge=True, reading=reading, cache_bytes=_CACHE_BYTES, removed_sources=removed)

    def read(self, store: Store, setup: Setup, on_progress: Progress) -> Engine:
        """An engine that has decoded the records, and counted none yet."""
        engine: Engine
        if self._cluster and not isinstance(self._records, Past):
            engine = self._cluster.engine(self._config, store, setup)
            self.extent = engine.put_in_order(self._cluster.inputs(self._records))
        else:
            engine = Engine(self._config, store, setup)
            for source, batch in self._decoded(engine, on_progress):
                self._ordered.add(source, batch, engine.task.layouts[source.stream])
        if self.extent.timeless >= max(self.extent.records / 10, 1):
            raise Failure("this needs the time of each record; name its field with fields.timestamp in both streams")
        if self.extent.timeless:
            log.warning("%s records have no timestamp, and are left out", f"{self.extent.timeless:,}")
        return engine

    def play(self, engine: Engine, end: Micros, on_progress: Progress) -> Iterator[Micros]:
        """Every record is counted, but stream time goes no further than `end`.

        Gives each time up to which all has been judged.
        """
        played, checkpointed = 0, time.monotonic()
        for stop, records in engine.count_stretches(end) if isinstance(engine, FileEngine) else self._ingested(engine):
            played += records
            yield from _advance(engine, min(stop, end))
            on_progress(_SHARE_OF_READING + (1 - _SHARE_OF_READING) * played / self.extent.records)
            if time.monotonic() > checkpointed + _SECONDS_BETWEEN_CHECKPOINTS:
                engine.checkpoint()
                checkpointed = time.monotonic()
        yield from _advance(engine, end)

    def _decoded(self, engine: Engine, on_progress: Progress) -> Iterator[tuple[Source, Predictions | Labels]]:
        if isinstance(self._records, Past):
            return self._records.read(engine.task, NEVER, self.setup.reading.up_to + 1)
        deliveries = abreast(self._records, lambda share: on_progress(_SHARE_OF_READING * share))
        return (one for delivery in deliveries for one in engine.decode(delivery))

    def _ingested(self, engine: Engine) -> Iterator[tuple[Micros, int]]:
        """The end of each stretch, and its number of records."""
        for stop, batches in self._ordered.stretches():
            records = 0
            for batch in batches:
                engine.ingest(Delivery([batch], wall_clock()))
                records += len(batch[1])
            yield stop, records


def _advance(engine: Engine, to: Micros) -> Iterator[Micros]:
    """Gives the judge's time as it moves, so that what it has just passed is still in short steps."""
    while engine.step_to(to):
        if engine.judge and engine.judge.unjudged_since > NEVER:
            yield engine.judge.unjudged_since
