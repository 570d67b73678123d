"""`streameval backtest`: the daemon's engine and judge over files, played in time order."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from streameval.app.inputs import abreast, open_files
from streameval.app.time_order import TimeOrder
from streameval.core.config import MonitorConfig, Stream
from streameval.core.errors import Failure
from streameval.core.messages import Delivery
from streameval.core.snapshot import Snapshot
from streameval.core.times import END, NEVER, Micros, wall_clock
from streameval.engine.driver import drive
from streameval.engine.engine import Engine
from streameval.engine.joining import Joining
from streameval.engine.judging import Judging
from streameval.store.files import DiskFiles
from streameval.store.store import MemoryStore

log = logging.getLogger(__name__)

_CACHE_BYTES = 128 << 20
_SHARE_OF_READING = 0.1


def backtest(
    config: MonitorConfig,
    paths: dict[Stream, list[Path]],
    at: Micros | None,
    every: Micros,
    on_progress: Callable[[float], None] = lambda share: None,
) -> Snapshot:
    """The snapshot has every finding and point of history, and no windows."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="streameval-")))
        files = open_files(config, paths, folder, cleanup)
        ordered = TimeOrder(cleanup.enter_context((folder / "records").open("w+b")))
        joining = partial(
            Joining,
            cache_bytes=_CACHE_BYTES,
            up_to=END if at is None else at,
            shares_records=any(file.is_shared for file in files["labels"]),
            set_aside=ordered.add,
        )
        judging = partial(Judging, every=every, kept_for=math.inf)
        engine = Engine(config, MemoryStore(DiskFiles(folder / "join")), joining, judging, is_live=False)
        drive(engine, abreast(files, lambda share: on_progress(_SHARE_OF_READING * share)), lambda: NEVER)
        _require_times(ordered)
        now = NEVER

        def deliveries() -> Iterator[Delivery]:
            nonlocal now
            played = 0
            for end, batches in ordered.stretches():
                for stream, batch in batches:
                    yield Delivery([(stream, batch)], wall_clock())
                    played += len(batch)
                now = end
                yield Delivery([], wall_clock())
                on_progress(_SHARE_OF_READING + (1 - _SHARE_OF_READING) * played / ordered.records)

        drive(engine, deliveries(), lambda: now)
        engine.advance(now if at is None else at)
        return engine.report(has_read_all=True)


def _require_times(ordered: TimeOrder) -> None:
    if ordered.timeless >= max(ordered.records / 10, 1):
        raise Failure("a backtest needs the time of each record; name its field with fields.timestamp in both streams")
    if ordered.timeless:
        log.warning("%s records have no timestamp, and are left out", f"{ordered.timeless:,}")
