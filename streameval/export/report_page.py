"""A backtest as one HTML file, with no script and nothing to load: the history, with the findings marked on it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files

import numpy as np

from streameval.core import metrics as m
from streameval.core.findings import Finding
from streameval.core.snapshot import Backtest
from streameval.core.times import DAY, Duration, Micros, iso
from streameval.export.finding_rows import finding_rows

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 1000, 170, 60, 8, 22
_MOST_MODELS = 6

Lines = dict[str, dict[str, list[tuple[Micros, float]]]]
"""By model and then by window."""


def report_page(backtest: Backtest) -> bytes:
    snapshot, findings, history = backtest.snapshot, backtest.snapshot.findings, backtest.history
    charts: defaultdict[str, Lines] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for point in history:
        for metric, labels, value, _ in point.samples:
            if metric is not m.WINDOW_PREDICTIONS:
                title = " ".join(
                    [metric.name, *(text for key, text in labels.items() if key not in ("model", "window"))]
                )
                charts[title][labels["model"]][labels["window"]].append((point.time, value or 0))
    span = (history[0].time if history else 0, snapshot.time)
    models = list(dict.fromkeys(model for lines in charts.values() for model in lines))[:_MOST_MODELS]
    pages = sum(finding.severity == "critical" for finding in findings)
    body = [
        f"<h1>Backtest of {escape(snapshot.monitor)}</h1>",
        f"<p><b>{pages} page(s)</b> and {len(findings) - pages} warning(s), up to {iso(max(snapshot.time, 0))}.</p>",
        *(f'<p class="note">{escape(caveat)}</p>' for caveat in snapshot.caveats),
        *(f'<p class="note">{escape(one.summary)}</p>' for one in snapshot.smallest_drops),
        *_table(findings),
        "<p>"
        + " ".join(f'<span class="key series-{at}">{escape(one)}</span>' for at, one in enumerate(models))
        + "</p>",
        '<p class="note">The darker line is the longer window. Red marks a page, and amber a warning.</p>',
        *(_chart(title, charts[title], models, findings, span) for title in sorted(charts, key="window_pairs".__eq__)),
    ]
    style = (files(__package__) / "page" / "report.css").read_text()
    head = f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><style>{style}</style>'
    title = f"<title>{escape(snapshot.monitor)}: backtest</title>"
    return f'<!doctype html>\n<html lang="en"><head>{head}{title}</head><body>{"".join(body)}</body></html>\n'.encode()


def _table(findings: Sequence[Finding]) -> Iterator[str]:
    if rows := finding_rows(findings):
        yield f"<table><tr>{''.join(f'<th>{heading.capitalize()}</th>' for heading in rows[0])}</tr>"
        for at, (one, row) in enumerate(zip(findings, rows, strict=True)):
            cells = "".join(f"<td>{escape(cell)}</td>" for cell in row.values())
            yield f'<tr id="finding-{at}" class="{one.severity}">{cells}</tr>'
        yield "</table>"


def _chart(
    title: str, lines: Lines, models: list[str], findings: Sequence[Finding], span: tuple[Micros, Micros]
) -> str:
    windows = sorted({window for own in lines.values() for window in own}, key=lambda text: Duration(text).micros)
    windows = windows[-1:] if title == "window_pairs" else windows[-2:]
    values = [value for model in models for window in windows for _, value in lines[model][window]] or [0.0]
    low, high = min(values), max(values) + (min(values) == max(values))

    def x(time: Micros) -> float:
        return float(np.interp(time, span, (_LEFT, _WIDTH - 1)))

    def y(value: float) -> float:
        return float(np.interp(value, (low, high), (_HEIGHT - _BOTTOM, _TOP)))

    shapes = []
    for at, one in sorted(enumerate(findings), key=lambda item: item[1].severity == "critical"):
        width, height = (
            max(x(one.end or span[1]) - x(one.start), 2),
            _HEIGHT - _BOTTOM if one.severity == "critical" else _TOP,
        )
        mark = f'<rect class="{one.severity}" x="{x(one.start):.1f}" width="{width:.1f}" height="{height}">'
        shapes.append(f'<a href="#finding-{at}">{mark}<title>{escape(one.summary)}</title></rect></a>')
    for window in windows:
        for at, model in enumerate(models):
            points = " ".join(f"{x(time):.1f},{y(value):.1f}" for time, value in lines[model][window])
            shapes.append(f'<polyline class="series-{at}{" pale" * (window != windows[-1])}" points="{points}"/>')
    shapes += [
        f'<text x="{_LEFT - 6}" y="{y(one) + 4:.0f}" text-anchor="end">{one:,.{0 if high >= 1000 else 3}f}</text>'
        for one in (low, high)
    ]
    days = np.arange(-(-span[0] // DAY), span[1] / DAY) * DAY
    for day in days[:: len(days) // 9 + 1].tolist():
        shapes.append(f'<text x="{x(day):.0f}" y="{_HEIGHT - 5}" text-anchor="middle">{iso(day)[:10]}</text>')
    svg = f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(title)}">{"".join(shapes)}</svg>'
    return f"<h2>{escape(title)} <small>over {' and '.join(windows)}</small></h2>{svg}"
