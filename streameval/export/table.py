"""A snapshot as tables for a terminal."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from streameval.core import metrics as m
from streameval.core.config import STREAMS
from streameval.core.counters import OUTCOMES
from streameval.core.metrics import Sample
from streameval.core.snapshot import Snapshot, WindowReport
from streameval.core.times import END, NEVER, iso

_MAX_ROWS = 100
_PLACE = ("monitor", "model", "window", "slice_by", "slice", "class", "feature")
_NOT_LISTED = {m.CONFUSION, m.AMOUNT_CONFUSION, m.PR_CURVE_PRECISION, m.ROC_CURVE_TPR, m.CLASS_BOX_ERRORS}


def plain(text: object, style: str = "") -> Text:
    """Users' text, with nothing in it that a terminal or rich would act on."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text)), style)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]], numeric: bool = True) -> Table:
    """A cell that is a list has a line for each item."""
    made = Table(title=plain(title, "bold"), title_justify="left", box=box.SIMPLE_HEAD, min_width=len(title))
    for at, name in enumerate(header):
        made.add_column(plain(name), justify="right" if at and numeric else "left", overflow="fold")
    listed = list(rows)
    for row in listed[:_MAX_ROWS]:
        made.add_row(*(Text("\n").join(map(plain, cell)) if isinstance(cell, list) else plain(cell) for cell in row))
    if len(listed) > _MAX_ROWS:
        made.caption = f"and {len(listed) - _MAX_ROWS} more; see --format json"
    return made


def tables(snapshot: Snapshot) -> Iterator[RenderableType]:
    as_of = f", as of {iso(snapshot.time)}" if NEVER < snapshot.time < END else ""
    for window in snapshot.windows:
        if window.models:
            yield _models(f"{snapshot.monitor}: window {window.name}{as_of}", window)
            for model in window.models:
                yield from _parts(snapshot, window, model)
            yield from _comparisons(window)
    if snapshot.stream_samples:
        yield _streams(snapshot.stream_samples)


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.4f}" if value == 0 or 0.001 <= abs(value) < 1e6 else f"{value:.3g}"


def _title(sample: Sample, name: str | None = None) -> str:
    place = {*_PLACE} if "slice" in sample.labels else {*_PLACE} - {"slice_by"}
    details = [
        value if key == "average" else f"{key}={value}" for key, value in sample.labels.items() if key not in place
    ]
    return " ".join(
        [name or sample.metric.name.removeprefix("slice_").removeprefix("class_").removeprefix("feature_"), *details]
    )


def _with_own_label(sample: Sample) -> Sample:
    """The best case of a quantile or of a slice field has that in `class`, but is no row among the classes."""
    if sample.metric is not m.BEST_CASE:
        return sample
    label = m.DECLARED[sample.labels["metric"]].variant_label or "class"
    return sample._replace(labels={label if key == "class" else key: one for key, one in sample.labels.items()})


def _models(title: str, window: WindowReport) -> Table:
    cells: defaultdict[str, dict[str, str]] = defaultdict(dict)
    intervals: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    interval_ends = {end: metric for metric, ends in m.INTERVALS.items() for end in ends}
    for sample in map(_with_own_label, window.samples):
        model, name = sample.labels["model"], sample.metric.name
        if sample.labels.keys() & {"slice", "class", "feature"}:
            continue
        if sample.metric in interval_ends:
            intervals[_title(sample, interval_ends[sample.metric].name), model].append(_number(sample.value))
        elif name.endswith("_error_bound"):
            bounded = cells[_title(sample, name.removesuffix("_error_bound"))]
            if model in bounded and (sample.value or 0) >= 5e-5:
                bounded[model] += f" ±{sample.value:.4f}"
        elif sample.metric not in _NOT_LISTED:
            cells[_title(sample)][model] = _number(sample.value)
    header = ["", *(heading for model in window.models for heading in (model, "95% interval")[: 1 + bool(intervals)])]
    rows = []
    for name, by_model in cells.items():
        columns = ((by_model.get(model, "–"), " – ".join(intervals.get((name, model), ()))) for model in window.models)
        rows.append([name, *(cell for column in columns for cell in column[: 1 + bool(intervals)])])
    return table(title, header, rows)


def _parts(snapshot: Snapshot, window: WindowReport, model: str) -> Iterator[Table]:
    headline = ["window_pairs", *(_title(sample) for sample in snapshot.headline[:4])]
    matrix: defaultdict[str, dict[str, str]] = defaultdict(dict)
    classes: defaultdict[str, dict[str, str]] = defaultdict(dict)
    slices: defaultdict[str, dict[str, str]] = defaultdict(dict)
    features: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for sample in (_with_own_label(one) for one in window.samples if one.labels["model"] == model):
        labels, value = sample.labels, _number(sample.value)
        if sample.metric is m.CONFUSION:
            matrix[labels["actual"]][labels["predicted"]] = value
        elif "class" in labels and not sample.metric.name.endswith("_error_bound"):
            classes[labels["class"]][_title(sample)] = value
        elif "feature" in labels:
            features[labels["feature"]][_title(sample)] = value
        elif "slice" in labels and _title(sample) in headline:
            slices[_slice_of(sample)][_title(sample)] = value
    worst_first = _worst_first(snapshot, window, model)
    for title, corner, rows in (
        ("confusion", "actual \\ predicted", matrix),
        ("classes", "", dict(sorted(classes.items()))),
        ("slices, worst first", "", {name: slices[name] for name in worst_first if name in slices}),
        ("features", "", features),
    ):
        columns = list(dict.fromkeys(column for row in rows.values() for column in row))
        if rows and len(columns) <= 12:
            lines = ([name, *(row.get(column, "–") for column in columns)] for name, row in rows.items())
            yield table(f"{model}: {title}", [corner, *columns], lines)


def _slice_of(sample: Sample) -> str:
    return "{slice_by} = {slice}".format_map(sample.labels)


def _worst_first(snapshot: Snapshot, window: WindowReport, model: str) -> list[str]:
    """By the first headline figure that slices have, and then the largest first. Those without it come last."""
    own = [one for one in window.samples if one.labels["model"] == model and "slice" in one.labels]
    figures: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for sample in own:
        figures[_title(sample)][_slice_of(sample)] = sample.value or 0
    leading = next((title for title in map(_title, snapshot.headline) if figures[title]), "")
    sign = -1 if leading.endswith(("_error", "_loss")) else 1
    goodness, sizes = {name: sign * value for name, value in figures[leading].items()}, figures["window_pairs"]
    names = dict.fromkeys(map(_slice_of, own))
    return sorted(names, key=lambda name: (goodness.get(name, math.inf), -sizes.get(name, 0)))


def _comparisons(window: WindowReport) -> Iterator[RenderableType]:
    for comparison in window.comparisons:
        rows = (
            [name, f"{d['value']:+.4f}", f"{d['lower']:+.4f} – {d['upper']:+.4f}", "within noise" * d["within_noise"]]
            for name, d in comparison["differences"].items()
        )
        yield table(
            f"{comparison['model']} against {comparison['against']}", ["", "difference", "95% interval", ""], rows
        )
        yield plain(" ".join(comparison["notes"]))
        yield Text()


def _streams(samples: list[Sample]) -> Table:
    counts = {
        (sample.labels.get("stream"), sample.labels.get("outcome", sample.metric.name)): sample.value
        for sample in samples
        if "source" not in sample.labels
    }
    columns = {outcome: outcome for outcome in OUTCOMES} | {
        "waiting": m.WAITING_RECORDS.name,
        "unmatched": m.UNMATCHED.name,
    }
    rows = ([stream, *(_number(counts[stream, key]) for key in columns.values())] for stream in STREAMS)
    sources: defaultdict[str, list[str]] = defaultdict(list)
    for sample in (sample for sample in samples if sample.metric is m.SOURCE_RECORDS):
        sources["{stream}/{source}".format_map(sample.labels)].append(_number(sample.value))
    return table("records", ["", *columns], [*rows, *([name, *own] for name, own in sources.items())])
