"""The `streameval` command as a process, and reading what it exposes."""

import json
import os
import re
import subprocess
import sys
from functools import lru_cache

from prometheus_client.parser import text_string_to_metric_families

from harness.programs import Process, http

COMMAND = [sys.executable, "-m", "streameval"]


def streameval(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, encoding="utf-8", **options)


@lru_cache(512)
def _samples_of(metric_text):
    """The parser is slow, and from one look at a page to the next most metrics stay as they were."""
    return [sample for family in text_string_to_metric_families(metric_text) for sample in family.samples]


class Page:
    """Prometheus text. Calling it sums the matching samples, and gives None if there are none."""

    def __init__(self, text):
        self.text = text
        self.samples = [sample for metric in re.split("(?<=\n)(?=# HELP )", text) for sample in _samples_of(metric)]

    def __call__(self, name, /, **labels):
        wanted = {key.rstrip("_"): str(value) for key, value in labels.items()}.items()
        found = [s.value for s in self.samples if s.name == f"streameval_{name}" and wanted <= s.labels.items()]
        return sum(found) if found else None


class Served(Process):
    """A `streameval` command that serves HTTP."""

    def __init__(self, arguments, log_file, env=None, command=COMMAND, **options):
        super().__init__([*command, *arguments], log_file, env=os.environ | (env or {}), **options)

    @property
    def url(self):
        return self.until(lambda: re.search(r"https?://127\.0\.0\.1:\d+", self.log))[0]

    def status(self, path):
        return http(self.url + path)[0]

    def page(self):
        return Page(http(f"{self.url}/metrics")[1])

    def json(self, path):
        return json.loads(http(self.url + path)[1])

    def ready(self):
        self.until(lambda: self.status("/-/ready") == 200)
        return self

    def when(self, condition, timeout=90):
        """The first page on which the condition holds."""
        return self.until(lambda: condition(page := self.page()) and page, timeout)

    def when_read(self, records, timeout=90):
        return self.when(lambda page: (page("records_total") or 0) >= records, timeout)


def write_config(folder, cluster, monitors, kafka=None, **top_level):
    """Monitors get a name and the task binary unless they have their own. A stream given as text is its topic."""

    def completed(monitor):
        streams = {s: {"topic": monitor[s]} for s in ("predictions", "labels") if isinstance(monitor.get(s), str)}
        return {"name": "m", "task": "binary"} | monitor | streams

    connection = {"bootstrap_servers": cluster.address, "start": "earliest", "options": cluster.options}
    config = {"kafka": connection | (kafka or {}), "listen": "127.0.0.1:0", "state_dir": str(folder / "state")}
    path = folder / "streameval.yaml"
    path.write_text(json.dumps(config | top_level | {"monitors": [completed(monitor) for monitor in monitors]}))
    return path
