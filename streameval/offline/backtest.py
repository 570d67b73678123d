"""`streameval backtest`: the daemon's engine and judge over files or a ledger, played in time order."""

import math
from contextlib import ExitStack
from pathlib import Path

from streameval.core.config import MonitorConfig, Stream
from streameval.core.snapshot import Backtest, HistoryQuery, Point
from streameval.core.times import END, NEVER, TICK, Micros
from streameval.offline.on_cluster import Cluster
from streameval.offline.past import Past
from streameval.offline.playback import Playback, Progress
from streameval.sources.files.content import DEFAULT_ENCODING
from streameval.store.store import Store


def backtest(
    config: MonitorConfig,
    records: dict[Stream, list[Path]] | Past,
    at: Micros | None,
    every: Micros | None,
    on_progress: Progress = lambda share: None,
    encoding: str = DEFAULT_ENCODING,
    cluster: Cluster | None = None,
) -> Backtest:
    """With `every`, history is read as time passes, while the timeline still has its short steps."""
    with ExitStack() as cleanup:
        playback = Playback(config, records, cleanup, encoding, END if at is None else at, cluster)
        setup = playback.setup._replace(finest_step=TICK, findings_kept_for=math.inf, has_ledger=config.has_segments)
        engine = playback.read(Store(playback.folder), setup, on_progress)
        end = max(playback.extent.last_times.values(), default=NEVER) if at is None else at
        history: list[Point] = []
        read_to = NEVER
        for now in playback.play(engine, end, on_progress):
            if every and now > read_to:
                engine.flush()
                query = HistoryQuery(config.windows_in_ticks, every, read_to, read_to := now)
                history += engine.reporting.history.points(
                    engine.timeline.view(), [(NEVER, math.inf, engine.state.counts.layer)], query
                )
        faults = engine.judge.faults() if engine.judge else {}
        return Backtest(engine.report(has_read_all=True), playback.extent.first_time, history, faults)
