"""A real Prometheus on loopback."""

import json
import os
import subprocess
from urllib.parse import urlencode

from harness.programs import Process, free_port, http, require

HOW_TO_GET_IT = "install Prometheus with promtool (Debian: apt-get install prometheus)"


def promtool(*arguments, stdin=None):
    command = [require("promtool", HOW_TO_GET_IT), *map(str, arguments)]
    quick = os.environ | {"GOGC": "400", "GOMAXPROCS": "1"}  # a short run would spend a fifth of its time on garbage
    return subprocess.run(command, input=stdin, capture_output=True, encoding="utf-8", env=quick)


class Prometheus(Process):
    """Scrapes the given URLs each second, as the job `streameval`. `config` adds top-level keys."""

    def __init__(self, folder, *urls, **config):
        targets = [url.removeprefix("http://") for url in urls]
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "scrape_configs": [{"job_name": "streameval", "static_configs": [{"targets": targets}]}],
        } | config
        (folder / "prometheus.yml").write_text(json.dumps(config))
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        command = [require("prometheus", HOW_TO_GET_IT), f"--config.file={folder / 'prometheus.yml'}"]
        command += [f"--storage.tsdb.path={folder / 'tsdb'}", f"--web.listen-address={address}"]
        super().__init__(command, folder / "prometheus.log")
        self.until(lambda: http(f"{self.url}/-/ready")[0] == 200)

    def query(self, expression):
        """Each result's labels and value."""
        status, body = http(f"{self.url}/api/v1/query?{urlencode({'query': expression})}")
        assert status == 200, f"{expression}: {body}"
        return [(one["metric"], float(one["value"][1])) for one in json.loads(body)["data"]["result"]]

    def value(self, expression):
        found = self.query(expression)
        assert len(found) <= 1, found
        return found[0][1] if found else None
