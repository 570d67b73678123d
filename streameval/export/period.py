"""The routes that ask the ledger. Each query is a process, so it can be stopped and costs the daemon no memory."""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Literal, NamedTuple

from aiohttp import web

from streameval.core.config import MonitorConfig, SparkConfig
from streameval.core.errors import ConfigError, nearest
from streameval.core.times import HOUR, Micros, whole_ticks
from streameval.ledger.period import Period

log = logging.getLogger(__name__)

MOST_AT_ONCE = 2
MOST_SECONDS = 60
MOST_BYTES = 1 << 30
REFUSED, FAILED = 3, 4
"""The exit codes of a process whose output is a message."""

Route = Literal["period", "history", "explain"]

_PARAMETERS = ("from", "to", "where")
_MORE_PARAMETERS = {"period": ["baseline"], "history": ["step"], "explain": []}
_SECONDS_BETWEEN_LOOKS = 0.1
# Each thread and each arena of an allocator would count towards the limit on memory, used or not.
_FRUGAL = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "ARROW_DEFAULT_MEMORY_POOL": "system"}


class Question(NamedTuple):
    state_dir: str
    spark: SparkConfig | None
    config: MonitorConfig
    period: Period
    route: Route = "period"
    has_baseline: bool = False
    step: Micros = HOUR


class PeriodQueries:
    def __init__(self, state_dir: str, spark: SparkConfig | None) -> None:
        self._state_dir, self._spark = state_dir, spark
        self._running: set[subprocess.Popen[bytes]] = set()
        self._lock = threading.Lock()

    def answer(self, route: Route, config: MonitorConfig, request: web.Request) -> bytes:
        try:
            question = pickle.dumps(self._question(route, config, request))
        except ConfigError as error:
            raise web.HTTPBadRequest(text=f"{error}\n") from None
        with self._start() as process:
            try:
                output, errors = _wait_for(process, question, request)
            finally:
                process.kill()
                with self._lock:
                    self._running.remove(process)
        if process.returncode == 0:
            return output
        if process.returncode in (REFUSED, FAILED):
            refusal = web.HTTPBadRequest if process.returncode == REFUSED else web.HTTPServiceUnavailable
            raise refusal(text=output.decode(errors="replace"))
        log.error("%s: a query ended with %s. %s", config.name, process.returncode, errors.decode(errors="replace"))
        raise web.HTTPServiceUnavailable(text="the query was stopped or has failed; see the daemon's log\n")

    def stop(self) -> None:
        with self._lock:
            for process in self._running:
                process.kill()

    def _question(self, route: Route, config: MonitorConfig, request: web.Request) -> Question:
        query, known = request.query, [*_PARAMETERS, *_MORE_PARAMETERS[route]]
        for unknown in sorted(query.keys() - {*known}):
            raise ConfigError(f"there is no parameter `{unknown}`; {nearest(unknown, known)}")
        if (baseline := query.get("baseline") or "false") not in ("true", "false"):
            raise ConfigError(f"baseline: {baseline!r} is neither true nor false")
        period = Period.typed(query.get("from"), query.get("to"), filter(None, query.getall("where", [])), _PARAMETERS)
        step = whole_ticks(query.get("step") or "1h", "step")
        return Question(self._state_dir, self._spark, config, period, route, baseline == "true", step)

    def _start(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if len(self._running) >= MOST_AT_ONCE:
                text = f"{MOST_AT_ONCE} queries are running; ask again when one has ended\n"
                raise web.HTTPTooManyRequests(text=text, headers={"Retry-After": "5"})
            command, pipe = [sys.executable, "-P", "-m", "streameval.offline.period_process"], subprocess.PIPE
            process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | _FRUGAL)
            self._running.add(process)
            return process


def _wait_for(process: subprocess.Popen[bytes], question: bytes, request: web.Request) -> tuple[bytes, bytes]:
    """Only while the client does, so that a question which the page has given up leaves its place to the next."""
    assert process.stdin
    deadline = time.monotonic() + MOST_SECONDS
    with suppress(BrokenPipeError):
        process.stdin.write(question)
    while time.monotonic() < deadline and request.transport is not None:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=_SECONDS_BETWEEN_LOOKS)
    text = f"the query was stopped after {MOST_SECONDS} s; narrow it, or use `streameval replay`\n"
    raise web.HTTPServiceUnavailable(text=text)
