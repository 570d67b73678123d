"""Monitors take turns at large batches. Python runs one thread at a time, and each batch in hand takes memory."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Turns:
    def __init__(self, at_once: int, patience_seconds: float) -> None:
        self._at_once, self._patience_seconds = at_once, patience_seconds
        self._first_in_line, self._ended = threading.Lock(), threading.Condition()
        self._running: set[object] = set()

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Turns that outlast the patience no longer count, so a stuck monitor does not stop the others."""
        with self._first_in_line, self._ended:
            if not self._ended.wait_for(lambda: len(self._running) < self._at_once, self._patience_seconds):
                self._running.clear()
            self._running.add(own := object())
        try:
            yield
        finally:
            with self._ended:
                self._running.discard(own)
                self._ended.notify()
