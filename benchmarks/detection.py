"""A detector's replay beside hotcoco and faster-coco-eval, and its rate from Kafka."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

import msgspec
import numpy as np

from benchmarks.measure import cpu_seconds_at_exit, in_new_process, print_table, rounds
from harness.daemon import Page, Served, write_config
from harness.kafka import Broker

_PEER = Path(__file__).with_name("peers") / "coco_script.py"
_LIBRARIES = {"hotcoco": "hotcoco", "faster-coco-eval": "faster_coco_eval"}
_SIZES = ("small", "medium", "large")
_TWELVE = [
    *(("precision", {"area": "all", "iou": iou}) for iou in ("0.50:0.95", "0.50", "0.75")),
    *(("precision", {"area": size}) for size in _SIZES),
    *(("recall", {"area": "all", "max_detections": most}) for most in (1, 10, 100)),
    *(("recall", {"area": size}) for size in _SIZES),
]
_CLASSES, _DETECTIONS = 80, 80


def _scene(rng: np.random.Generator) -> tuple[list[dict], list[dict]]:
    """About seven objects, as in COCO. Each draws a few detections, and strays make up the rest."""

    def boxes(count: int) -> np.ndarray:
        return np.hstack(
            (rng.uniform(0, 500, (count, 2)), rng.lognormal(4, 0.8, (count, 1)) * rng.uniform(0.6, 1.5, (count, 2)))
        )

    truth = boxes(min(rng.geometric(1 / 7), 40))
    classes = rng.choice(rng.integers(1, _CLASSES + 1, 3), len(truth))
    seen = np.repeat(np.arange(len(truth)), rng.integers(4, size=len(truth)))[:_DETECTIONS]
    strays = _DETECTIONS - len(seen)
    found = np.vstack(
        (np.abs(truth[seen] + rng.normal(0, 0.08, (len(seen), 4)) * np.tile(truth[seen, 2:], 2)), boxes(strays))
    )
    named = np.append(classes[seen], rng.integers(1, _CLASSES + 1, strays))
    scores = np.append(rng.beta(3, 2, len(seen)), rng.beta(1, 6, strays))
    detections = zip(named.tolist(), found.round(2).tolist(), scores.round(5).tolist(), strict=True)
    objects = zip(classes.tolist(), truth.round(2).tolist(), (rng.random(len(truth)) < 0.01).tolist(), strict=True)
    return (
        [{"category_id": name, "bbox": box, "score": score} for name, box, score in detections],
        [
            {"category_id": name, "bbox": box, "area": round(0.6 * box[2] * box[3], 2), "iscrowd": int(is_crowd)}
            for name, box, is_crowd in objects
        ],
    )


def _write_files(folder: Path, images: int) -> None:
    rng, annotations = np.random.default_rng(0), []
    with (folder / "results.json").open("wb") as results:
        for image in range(1, images + 1):
            detections, objects = _scene(rng)
            listed = msgspec.json.encode([{"image_id": image} | one for one in detections])
            results.write((b"[" if image == 1 else b",") + listed[1:-1])
            annotations += [{"id": n, "image_id": image} | one for n, one in enumerate(objects, len(annotations) + 1)]
        results.write(b"]")
    listed_images = [{"id": n, "file_name": f"{n:012}.jpg", "width": 640, "height": 640} for n in range(1, images + 1)]
    categories = [{"id": n, "name": f"class-{n}"} for n in range(1, _CLASSES + 1)]
    (folder / "truth.json").write_text(
        json.dumps({"images": listed_images, "annotations": annotations, "categories": categories})
    )


class _Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def _measured(*arguments: object) -> _Run:
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE, text=True) as process:
        output, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments} failed")
    return _Run(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6, output)


def _from_files(images: int, times: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(_write_files, Path(folder), images)  # a child's peak memory starts from its parent's
        truth, results = Path(folder, "truth.json"), Path(folder, "results.json")
        replay = ["replay", "--task=detection", "--set=box_format=xywh", "--format=prometheus"]
        commands = {"streameval": ["-m", "streameval", *replay, "--predictions", results, "--labels", truth]}
        commands |= {name: [_PEER, module, truth, results] for name, module in _LIBRARIES.items()}
        turns = [{name: _measured(*command) for name, command in commands.items()} for _ in range(times)]
    page = Page(turns[0]["streameval"].output)
    ours = np.array([page(f"mean_average_{name}", **labels) for name, labels in _TWELVE], float)
    for name in commands:
        seconds, megabytes = (median(turn[name][at] for turn in turns) for at in (0, 1))
        ratio = median(turn[name].seconds / turn["hotcoco"].seconds for turn in turns)
        theirs = json.loads(turns[0][name].output.splitlines()[-1]) if name in _LIBRARIES else None
        distance = f"{np.abs(ours - theirs).max():.0e}" if theirs else ""
        yield [f"{images:,}", name, f"{seconds:.2f}", f"{ratio:.2f}", f"{megabytes:,.0f}", distance]


def _from_kafka(images: int) -> None:
    """A backlog of the same images, at 50 a second."""
    rng, records = np.random.default_rng(0), {"predictions": [], "labels": []}
    for image in range(images):
        for stream, field, boxes in zip(records, ("detections", "objects"), _scene(rng), strict=True):
            named = [{"class": f"class-{one.pop('category_id')}"} | one for one in boxes]
            records[stream].append(msgspec.json.encode({"id": image, field: named}))
    with tempfile.TemporaryDirectory() as folder, closing(Broker(folder)) as broker:
        topics, times = {stream: broker.topic(2) for stream in records}, time.time() - np.arange(images)[::-1] / 50
        for stream, own in records.items():
            broker.send(topics[stream], own, times)
        config = write_config(Path(folder), broker, [{"name": "m", "task": "detection", "box_format": "xywh"} | topics])
        with Served(["run", "-c", config], Path(folder, "log")) as running:
            while running.status("/-/ready") != 200:
                time.sleep(0.25)
            page = running.page()
            running.popen.terminate()
            rate = images / cpu_seconds_at_exit(running.popen)
    assert page("window_pairs", window="24h") == images
    value, bound = (page(f"mean_average_precision{end}", window="24h", **_TWELVE[0][1]) for end in ("", "_error_bound"))
    print(f"From Kafka: {rate:,.0f} images a CPU-second. The live mAP is {value:.6f}, with a bound of {bound:.6f}.")


def run(scale: float) -> None:
    small, large = (max(int(images * scale), 20) for images in (5000, 50_000))
    header = ["Images", "", "CPU-s", "Of hotcoco's", "Peak MB", "Largest distance of the twelve figures"]
    print_table(header, (row for job in ((small, 2 * rounds(scale) - 1), (large, 1)) for row in _from_files(*job)))
    _from_kafka(large)
