"""Telling people about rejected records, without flooding the log."""

import logging
from collections import deque

from streameval.core.messages import Locator, Rejected
from streameval.core.snapshot import RejectionNote
from streameval.core.times import MINUTE, NEVER, SECOND, Micros

log = logging.getLogger(__name__)

_LINES_PER_MINUTE = 20


class RejectionLog:
    def __init__(self, monitor: str, is_logged: bool) -> None:
        self._monitor, self._is_logged = monitor, is_logged
        self.latest: deque[RejectionNote] = deque(maxlen=_LINES_PER_MINUTE)
        self._minute: Micros = NEVER
        self._in_minute = 0
        self.last_wall: Micros = 0

    def add(self, stream: str, rejected: list[Rejected], locate: Locator, wall: Micros) -> None:
        """Of many, only the first and the last are told of."""
        told = (
            rejected
            if len(rejected) <= 2 * _LINES_PER_MINUTE
            else rejected[:_LINES_PER_MINUTE] + rejected[-_LINES_PER_MINUTE:]
        )
        notes = [RejectionNote(wall / SECOND, stream, locate(at), one.field, one.reason, one.cause) for at, one in told]
        self.add_notes(notes, wall)

    def add_notes(self, notes: list[RejectionNote], wall: Micros) -> None:
        self.last_wall = wall
        if wall >= self._minute + MINUTE:
            self._minute, self._in_minute = wall, 0
        self.latest += notes
        for note in notes if self._is_logged else ():
            self._in_minute += 1
            if self._in_minute <= _LINES_PER_MINUTE:
                log.warning("%s: rejected from %s, %s", self._monitor, note.stream, note)
            if self._in_minute == _LINES_PER_MINUTE + 1:
                log.warning("%s: further rejections this minute are counted, but not logged", self._monitor)
