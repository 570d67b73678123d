"""How often the judge pages for a healthy model, and how soon for a broken one."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import NormalDist

import numpy as np
import pyarrow.parquet

from benchmarks.measure import print_table
from harness.datasets import DATA
from harness.habits import DAY, KINDS, START, Traffic, healthy, with_fault
from harness.trials import Trial
from streameval.config.monitor import parse_monitor
from streameval.core.findings import Finding
from streameval.core.messages import Delivery, Documents
from streameval.core.times import END, SECOND
from streameval.engine.engine import Engine, Setup
from streameval.store.store import Store

Figures = Iterator[tuple[str, float]]
"""Titles that start with "Minutes" or "Days" get medians, and the others means."""

_FIRST_COUNTED_DAY, _DAYS = 15, 45


def _day(time: float | None) -> float:
    return np.inf if time is None else (time / SECOND - START) / DAY


def _after(findings: list[Finding], day: float, *kinds: str) -> list[Finding]:
    return [finding for finding in findings if _day(finding.start) > day and finding.kind in kinds]


def _minutes_to_find(trial: Trial, traffic: Traffic, day: float, days: int, kind: str = "drop", **wanted: str) -> float:
    for stop in range(int(day) + 1, int(day) + days + 1):
        for finding in _after(trial.play(traffic, stop), day, kind):
            if all(getattr(finding, key) == value for key, value in wanted.items()):
                return (_day(finding.start) - day) * 1440
    return np.inf


def of_one_stream(kind: str, seed: int, days: int = _DAYS) -> Figures:
    traffic, day = healthy(kind, days, seed), _FIRST_COUNTED_DAY * days / _DAYS + seed * 2.71 % 7 * days / _DAYS
    binary, regression = Trial(), Trial("regression", regions=[])
    binary.play(traffic, int(day))
    regression.play(traffic, int(day))

    def faulty(fault: str, lasting: float = np.inf, days: int = 3) -> Traffic:
        return with_fault(traffic.between(int(day), int(day) + days), fault, day, day + lasting, seed)

    first_day = with_fault(traffic.between(0, 2), "dead", 0.3 + seed * 0.13)
    yield (
        "Minutes to find `dead` on the first day",
        _minutes_to_find(Trial(regions=[]), first_day, 0.3 + seed * 0.13, 2),
    )
    dead = _after(binary.branch(False).play(faulty("dead", 0.25), int(day) + 3), day, "drop")
    yield "Minutes to find `dead`", (_day(dead[0].start) - day) * 1440 if dead else np.inf
    yield "Minutes to close after its mend", (_day(dead[-1].end) - day - 0.25) * 1440 if dead else np.inf
    lasting = _after(binary.branch(False).play(faulty("shuffle", days=15), min(int(day) + 15, days)), day, "drop")
    yield "Minutes to find `shuffle`", (_day(lasting[0].start) - day) * 1440 if lasting else np.inf
    yield "Pages for it in 14 days", len(lasting)
    yield "Share still open then", bool(lasting) and lasting[-1].end is None
    yield "Days to find `slide`", _minutes_to_find(binary.branch(False), faulty("slide", days=12), day, 12) / 1440
    yield "Minutes to find `errors`", _minutes_to_find(regression.branch(), faulty("errors"), day, 3)
    for fault, region in (("slice10", "r10"), ("slice2", "r2")):
        yield (
            f"Minutes to find `{fault}`",
            _minutes_to_find(binary.branch(), faulty(fault), day, 3, "slice_drop", slice=region),
        )
    yield "Minutes to find `canary`", _minutes_to_find(binary.branch(False), faulty("canary"), day, 3, model="v2")
    twin = _after(binary.branch(False).play(faulty("twin", days=days), days), day, "drop")
    yield "Pages for `twin`", sum(finding.model == "v2" for finding in twin)

    findings = binary.play(traffic, days)
    yield "False pages in the first two days", len(_after(findings, 0, "drop")) - len(_after(findings, 2, "drop"))
    yield (
        "False pages from then to day 15",
        len(_after(findings, 2, "drop")) - len(_after(findings, _FIRST_COUNTED_DAY, "drop")),
    )
    yield "False pages", len(_after(findings, _FIRST_COUNTED_DAY, "drop"))
    yield "False pages, regression", len(_after(regression.play(traffic, days), _FIRST_COUNTED_DAY, "drop"))
    for warning in ("slice_drop", "miscalibrated", "prediction_drift", "stream"):
        yield f"False `{warning}`", len(_after(findings, _FIRST_COUNTED_DAY, warning))


def _falling_precision(
    rng: np.random.Generator, flagged: int, first_day: int, stop_day: int, fall_day: float
) -> Traffic:
    """From 0.8 to 0.7. Recall stays 0.8, and as many records are flagged."""
    time = np.sort(rng.uniform(first_day * DAY, stop_day * DAY, 3 * flagged * 1440 * (stop_day - first_day)))
    has_fallen, label = time >= fall_day * DAY, np.arange(len(time)) % 3 == 0
    centres = [NormalDist().inv_cdf(share) for share in (0.8, 0.1, 0.15)]
    score = 1 / (1 + np.exp(-rng.normal(np.take(centres, np.where(label, 0, 1 + has_fallen)))))
    kept, nothing = ~(label & has_fallen & (rng.random(len(time)) < 1 / 8)), np.zeros(len(time), int)
    return Traffic(*(one[kept] for one in (time, time, nothing, nothing > 0, score, label, score, score)))


def _minutes_to_find_precision(flagged: int, trials: int, days: int) -> float:
    rng, trial, minutes = np.random.default_rng(0), Trial(regions=[]), []
    for day in range(days):
        trial.play(_falling_precision(rng, flagged, day, day + 1, np.inf), day + 1)
    for fall_day in days + rng.uniform(0, 0.9, trials):
        traffic = _falling_precision(rng, flagged, days, days + 1, fall_day)
        minutes.append(_minutes_to_find(trial.branch(), traffic, fall_day, 1))
    return float(np.median(minutes))


def _minutes_to_find_a_blind_camera(seed: int, hours: int) -> float:
    """One of 20, at 10 images a minute each, through the real engine and with no labels."""
    rng, box = np.random.default_rng(seed), {"class": "car", "score": 0.9, "bbox": [0, 0, 9, 9]}
    keys = {"name": "m", "task": "detection", "box_format": "xywh", "slices": ["camera"]}
    engine, blind_from = (
        Engine(parse_monitor(keys), Store(), Setup(has_judge=True)),
        60 * hours + rng.uniform(0, 5),
    )
    for first in range(0, 60 * hours + 60, 5):
        minutes = np.sort(rng.uniform(first, first + 5, 1000))
        cameras = rng.integers(20, size=len(minutes))
        counts = rng.poisson(0.5 + cameras / 5) * ((cameras != 7) | (minutes < blind_from))
        images = [
            {"id": minute, "timestamp": START + 60 * minute, "camera": camera, "detections": [box] * count}
            for minute, camera, count in zip(minutes.tolist(), cameras.tolist(), counts.tolist(), strict=True)
        ]
        engine.ingest(Delivery([("predictions", Documents(images, str))], END))
        engine.advance((START + 60 * (first + 5.5)) * SECOND)
        for finding in engine.report().findings:
            return _day(finding.start) * 1440 - blind_from if finding.slice == "7" else np.inf
    return np.inf


def _pages_on_flights() -> list[tuple[str, str]]:
    if not (DATA / "flights").exists():
        return []
    table = pyarrow.parquet.read_table(DATA / "flights" / "rows.parquet").sort_by("t")
    time, label_time, score, label, value, truth = (
        table[name].to_numpy().astype(float) for name in ("t", "label_t", "score", "label", "value", "truth")
    )
    nothing, days = np.zeros(len(time), int), int(time[-1] // DAY)
    traffic, rows = Traffic(time, label_time, nothing, nothing > 0, score, label > 0, value, truth), []
    for task in ("binary", "regression"):
        pages = _after(Trial(task, regions=[]).play(traffic, days), _FIRST_COUNTED_DAY, "drop")
        rows.append(
            (f"Pages in 30 days on real flights, {task}", f"{len(pages) * 30 / (days - _FIRST_COUNTED_DAY):.2f}")
        )
    return rows


def run(scale: float) -> None:
    is_full = scale >= 0.2
    figures: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    kinds = list(KINDS) if is_full else ["all"]
    for kind in kinds:
        for seed in range(max(round(5 * scale), 1)):
            for title, figure in of_one_stream(kind, seed, _DAYS if is_full else 2):
                figures[title][kind].append(figure)
    rows = []
    for title, by_kind in figures.items():
        middle = np.median if title.startswith(("Minutes", "Days")) else np.mean
        rows.append(
            [title, *(f"{middle(own):,.{0 if title.startswith('Minutes') else 1}f}" for own in by_kind.values())]
        )
    print_table(["", *kinds], rows)
    others = _pages_on_flights() if is_full else []
    for rate in (60, 600) if is_full else (1,):
        minutes = _minutes_to_find_precision(rate, *((15, _FIRST_COUNTED_DAY) if is_full else (1, 0)))
        others.append(
            (f"Minutes to find a fall in precision from 0.8 to 0.7, at {rate} flagged a minute", f"{minutes:.1f}")
        )
    minutes = np.median([_minutes_to_find_a_blind_camera(seed, 2 * is_full) for seed in range(5 if is_full else 1)])
    print_table(["", "Result"], [*others, ("Minutes to find a blind camera", f"{minutes:.1f}")])
