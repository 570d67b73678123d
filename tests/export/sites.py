"""Real engines behind a real server, whose records and time a test controls."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

from streameval.config.monitor import parse_monitor
from streameval.core.config import Address, HttpConfig
from streameval.core.messages import Delivery
from streameval.core.times import MINUTE, SECOND
from streameval.engine.engine import Engine, Setup
from streameval.export.board import Board
from streameval.export.http import Server
from streameval.store.directory import StateDirectory
from streameval.store.store import Store
from tests.support.engine import messages

START = 1_700_000_100.0 * SECOND
"""2023-11-14T22:15:00Z."""
MONITOR = "my monitor"


class Status:
    """A daemon that says what the test tells it to, and answers only while `answers` is set."""

    def __init__(self):
        self.unhealthy = self.not_ready = None
        self.answers = threading.Event()
        self.answers.set()

    def samples(self):
        return []

    def why_unhealthy(self):
        return self.unhealthy

    def why_not_ready(self):
        self.answers.wait()
        return self.not_ready


class Site:
    """Its monitors have the same config. Records go to the last of them unless another is named.

    Only one with a `folder` has a ledger that other processes can read, as of its last `checkpoint`.
    """

    def __init__(self, http=None, names=(MONITOR,), folder=None, **keys):
        monitors = [{"name": name, "task": "binary", "windows": ["5m", "1h"]} | keys for name in names]
        self._directory, state_dir = None, ""
        if folder:
            self._directory, state_dir = StateDirectory(folder / "state"), str(folder / "state")
            self.config_file = folder / "streameval.yaml"
            self.config_file.write_text(json.dumps({"state_dir": state_dir, "monitors": monitors}))
        setup = Setup(has_judge=True, has_ledger=True)
        self._engines = {
            config.name: Engine(config, self._directory.open(config.name) if folder else Store(), setup)
            for config in map(parse_monitor, monitors)
        }
        self._default, self._ids = names[-1], 0
        self.board, self.status, self.now = Board(names), Status(), START
        self._publish()
        with ThreadPoolExecutor(1) as elsewhere:  # Playwright's event loop occupies this thread
            arguments = self.board, self.status, Address("127.0.0.1", 0), http or HttpConfig(), state_dir
            self._server = elsewhere.submit(Server, *arguments).result()
        self.url = self._server.url

    def send(self, pairs, minutes_later=0.5, is_judged=False, to=None):
        """Each prediction with its label, under a new id."""
        ids = range(self._ids, self._ids + len(pairs))
        self._ids += len(pairs)
        predictions = [{"id": n} | one for n, (one, _) in zip(ids, pairs, strict=True)]
        labels = [{"id": n, "label": label} for n, (_, label) in zip(ids, pairs, strict=True)]
        self.deliver({"predictions": predictions, "labels": labels}, minutes_later, is_judged, to)

    def deliver(self, streams, minutes_later=0.5, is_judged=False, to=None):
        self.now += minutes_later * MINUTE
        engine = self._engines[to or self._default]
        for stream, records in streams.items():
            engine.ingest(Delivery([(stream, messages(records, self.now / SECOND))], self.now))
        engine.advance(self.now + (4.9 * MINUTE if is_judged else SECOND))
        self._publish()

    def checkpoint(self):
        for engine in self._engines.values():
            engine.checkpoint()
        self._publish()
        return self

    def close(self):
        for one in filter(None, (self._server, self._directory)):
            one.close()
        self._server = self._directory = None

    def _publish(self):
        for engine in self._engines.values():
            self.board.publish(engine.report())


def cells(tp, fp, fn, tn, **fields):
    """The pairs of a binary model with this confusion."""
    kinds = [(0.9, 1)] * tp + [(0.8, 0)] * fp + [(0.2, 1)] * fn + [(0.1, 0)] * tn
    return [({"score": score} | fields, label) for score, label in kinds]


def play_incident(make_site, features=("income", "device"), **keys):
    """After two quiet hours, `income` goes missing in BR, and recall there falls from 0.95. IN was always poor.

    Traffic comes at 22:15:30 and then every five minutes. The last three lots, from 00:25:30, are broken.
    """
    site = make_site(slices=["country"], features=list(features), examples=5, **keys)

    def traffic(is_broken):
        brazil = cells(10, 20, 390, 380, country="BR") if is_broken else cells(380, 20, 20, 380, country="BR")
        pairs = brazil + cells(140, 10, 10, 140, country="DE") + cells(20, 150, 30, 0, country="IN")
        for at, (prediction, label) in enumerate(pairs):
            income = None if is_broken and prediction["country"] == "BR" else 20 + at % 50
            inputs = {"income": income, "device": ("phone", "laptop")[at % 2], "embedding": [at % 7, at % 11]}
            yield prediction | {"model": "v1"} | inputs, label

    for step in range(29):
        site.send(list(traffic(step >= 26)), minutes_later=5 if step else 0.5, is_judged=step == 28)
    return site.checkpoint()
