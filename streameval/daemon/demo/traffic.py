"""The demo's config, and its records in the order in which they would reach Kafka."""

import heapq
import math
from collections.abc import Iterator
from random import Random
from typing import Any, NamedTuple

import msgspec

from streameval.core.config import STREAMS, Stream
from streameval.core.times import DAY, MINUTE, SECOND, TICK, Micros
from streameval.daemon.demo.models import MODELS

HISTORY: Micros = 32 * MINUTE
INCIDENT_LASTS: Micros = 20 * MINUTE
INCIDENT_REPEATS: Micros = 90 * MINUTE
PAST: Micros = 14 * DAY

_QUIET_CLUMP, _BUSY_CLUMP = 8, 100
_PAST_INCIDENT = (-7 * DAY, -4 * DAY)
_BAD_SCORE_EVERY = 5000


class Sent(NamedTuple):
    time: Micros
    stream: Stream
    value: bytes


def incident_start(started: Micros) -> Micros:
    """The judge looks every five minutes. So that nobody waits for it, it has just seen the incident's first five."""
    return ((started - 30 * SECOND) // TICK - 1) * TICK


def topic_of(monitor: str, stream: Stream) -> str:
    return f"demo.{monitor}.{stream}"


def monitor_configs() -> list[dict[str, Any]]:
    shared = {"windows": ["1m", "5m", "30m"], "label_wait": "10m", "examples": 20}
    return [
        {
            "name": name,
            **shared,
            **model.keys,
            **{stream: {"topic": topic_of(name, stream), **model.keys.get(stream, {})} for stream in STREAMS},
        }
        for name, model in MODELS.items()
    ]


class Traffic:
    """Seeded: but for its ids and times, every run is the same."""

    def __init__(self, monitor: str, started: Micros) -> None:
        self._model = MODELS[monitor]
        self._random = Random(monitor)
        self._started = started
        self._events = 0
        self._due: list[Sent] = []

    def past(self) -> list[Sent]:
        """The weeks before the live traffic. They are far thinner than it, so that the demo starts quickly."""
        make, random, sent = self._model.make_past_event, Random("past"), []
        for number, moment in enumerate(_past_moments(self._started)) if make else ():
            assert make
            predictions, label = make(random, _PAST_INCIDENT[0] <= moment - self._started < _PAST_INCIDENT[1])
            models = predictions if moment > self._started - DAY else predictions[:1]  # the others came yesterday
            sent += [_stamped(f"past-{number}", moment, "predictions", one) for one in models]
            sent.append(_stamped(f"past-{number}", moment + 8 * SECOND, "labels", label))
        return sent

    def until(self, time: Micros) -> list[Sent]:
        while (moment := self._started - HISTORY + self._events * SECOND // self._model.events_per_second) <= time:
            self._make_event(moment)
        sent = []
        while self._due and self._due[0].time <= time:
            sent.append(heapq.heappop(self._due))
        return sent

    def _make_event(self, moment: Micros) -> None:
        self._events += 1
        since_incident = moment - incident_start(self._started)
        predictions, label = self._model.make_event(
            self._random, since_incident >= 0 and since_incident % INCIDENT_REPEATS < INCIDENT_LASTS
        )
        if self._events % _BAD_SCORE_EVERY == 0 and "score" in predictions[0]:
            predictions[0]["score"] = "n/a"  # so that there is a rejection to see
        delay = self._random.lognormvariate(math.log(self._model.median_label_delay_seconds), 0.8) * SECOND
        for prediction in predictions:
            self._send(moment, "predictions", prediction)
        self._send(moment + int(delay), "labels", label)

    def _send(self, time: Micros, stream: Stream, record: dict[str, Any]) -> None:
        heapq.heappush(self._due, _stamped(f"{self._started // SECOND:.0f}-{self._events}", time, stream, record))


def _past_moments(started: Micros) -> Iterator[Micros]:
    """A clump every quarter of an hour. Each day is busiest at the hour at which the demo starts."""
    for ago in range(int(PAST), int(HISTORY + MINUTE), -int(15 * MINUTE)):
        busyness = math.cos(math.pi * ago / DAY) ** 32
        yield from [started - ago] * round(_QUIET_CLUMP + (_BUSY_CLUMP - _QUIET_CLUMP) * busyness)


def _stamped(name: str, time: Micros, stream: Stream, record: dict[str, Any]) -> Sent:
    return Sent(time, stream, msgspec.json.encode({"id": name, "timestamp": int(time // 1000)} | record))
