"""The one loop that drives an engine. The commands differ only in their deliveries and their clock."""

import logging
from collections.abc import Callable, Iterable

from streameval.core.errors import Unavailable
from streameval.core.messages import Delivery
from streameval.core.times import Micros
from streameval.engine.engine import Engine

log = logging.getLogger(__name__)

_MAX_RETRY_SECONDS = 10.0

Pause = Callable[[float], bool]
"""Waits for so many seconds, and says whether to go on."""


def drive(
    engine: Engine,
    deliveries: Iterable[Delivery],
    clock: Callable[[], Micros],
    in_time_order: bool = True,
    pause: Pause | None = None,
) -> None:
    """Counts each delivery, and then moves time to what the clock says.

    Unless the deliveries come `in_time_order`, only the windows move, since a record's other half may still come.
    """
    for delivery in deliveries:
        if not _ingest(engine, delivery, pause):
            return
        now = clock()
        if not in_time_order:
            engine.slide_windows(now)
            continue
        while engine.step_to(now):
            if pause and not pause(0):
                return


def _ingest(engine: Engine, delivery: Delivery, pause: Pause | None) -> bool:
    """While a schema registry is down the same records are tried again, so none is rejected or passed over."""
    delay = 0.5
    while True:
        try:
            engine.ingest(delivery)
            return True
        except Unavailable as error:
            if pause is None:
                raise
            log.warning("%s: paused, %s; trying again in %.2g s", engine.config.name, error, delay)
        if not pause(delay):
            return False
        delay = min(2 * delay, _MAX_RETRY_SECONDS)
