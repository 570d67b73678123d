"""A post-mortem or a backtest as one HTML file: the status page's renderer, with its figures and nothing to load."""

import base64
import hashlib
import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

import msgspec

from streameval.core.snapshot import Backtest, Baseline, Point, Snapshot
from streameval.core.times import END, NEVER, Micros, iso
from streameval.export.as_json import finding_json, monitor_json
from streameval.export.history import history_json
from streameval.export.page_files import page_files
from streameval.export.period_json import period_json

_IMPORT = re.compile(r'(?<= from ")(\.[^"]+)(?=";)')


def report_html(
    snapshot: Snapshot,
    baseline: Baseline | None = None,
    history: Iterable[Point] = (),
    segments: Mapping[str, Any] | None = None,
    start: Micros = NEVER,
    where: Sequence[str] = (),
) -> str:
    """A whole document, which holds no record's id. To show it inside another page, make it an iframe's `srcdoc`.

    `segments` is an explanation's JSON. `start` and `where` say what the snapshot's figures are of.
    """
    document = period_json(snapshot, baseline, start) | {"segments": segments, "where": where}
    return _page("post-mortem", snapshot, history, document)


def backtest_html(backtest: Backtest) -> str:
    snapshot, start = backtest.snapshot, backtest.start
    models = dict.fromkeys(one.labels["model"] for point in backtest.history for one in point.samples)
    document = monitor_json(snapshot)
    document["from"] = iso(start) if NEVER < start < END else None
    document |= {"samples": [], "rejections": [], "windows": [*snapshot.config.windows_in_ticks]}
    document["models"] += [{"window": None, "model": model, "pairs": 0, "predictions": 0} for model in models]
    return _page("backtest", snapshot, backtest.history, document)


def _page(kind: str, snapshot: Snapshot, history: Iterable[Point], document: dict[str, Any]) -> str:
    findings = [finding_json(one) for one in snapshot.findings]
    figures = document | {"report": kind, "findings": findings, "history": history_json(history)}
    texts = {name: path.read_text("utf-8") for name, path in page_files().items()}
    style = "".join(texts[name] for name in re.findall(r'rel="stylesheet" href="(.+?)"', texts["index.html"]))
    libraries = re.findall(r'<script defer src="(.+?)"', texts["index.html"])
    imports = _embedded({"imports": {name: _as_url(text) for name, text in _modules("report.js", texts).items()}})
    policy = f"default-src 'none'; img-src data:; script-src data: {_hash(imports)}; style-src {_hash(style)}"
    licences = "\n".join(f"{name}\n\n{text}" for name, text in texts.items() if "LICENSE" in name)
    lines = [
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(snapshot.monitor)}: {kind}</title>",
        f'<link rel="icon" href="data:,"><style>{style}</style></head><body>',
        '<noscript>This report needs JavaScript. Save it, and open it in a browser.</noscript><div id="page"></div>',
        f'<script type="application/json" id="figures">{_embedded(figures)}</script>',
        f'<script type="importmap">{imports}</script>',
        *(f'<script src="{_as_url(texts[name])}"></script>' for name in libraries),
        f"""<script type="module" src="{_as_url('import "report.js";')}"></script>""",
        f'<template id="licences">{escape(licences)}</template></body></html>\n',
    ]
    return "\n".join(lines)


def _modules(first: str, texts: dict[str, str]) -> dict[str, str]:
    """That one and all that it needs. An embedded module has no folder, so they import each other by whole paths."""
    found, needed = {}, [first]
    for name in needed:
        if name not in found:
            pieces = _IMPORT.split(texts[name])
            pieces[1::2] = [posixpath.normpath(f"{name}/../{path}") for path in pieces[1::2]]
            found[name] = "".join(pieces)
            needed += pieces[1::2]
    return found


def _embedded(document: object) -> str:
    """No text in it can end its element or begin a comment."""
    return msgspec.json.encode(document).decode().replace("<", "\\u003c")


def _as_url(script: str) -> str:
    return f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(script.encode()).decode()}"


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
