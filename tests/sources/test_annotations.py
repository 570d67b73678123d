"""Folders of YOLO and VOC files, and rows of boxes or items, against the same data as COCO files or whole records."""

import csv
import json
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from streameval.core.errors import Failure
from tests.support.replaying import command, replayed

NAMES, WIDTH, HEIGHT, IMAGES = ["cat", "no", "traffic light"], 640, 480, 24
DETECTION = ("--task=detection", "--set=box_format=xywh")
FRACTIONS = "--set=box_units=fraction"


def scene():
    """Image 0 has no detections, image 1 no objects, and image 2 neither."""
    rng, objects, detections = random.Random(0), [], []
    for image in range(IMAGES):
        for _ in range(0 if image == 2 else 3):
            box = [rng.randrange(400), rng.randrange(280), rng.randrange(20, 200), rng.randrange(20, 180)]
            name, moved = rng.randrange(3), [side + rng.uniform(0, 12) for side in box]
            objects += [(image, name, box, int(rng.random() < 0.2))] * (image != 1)
            detections += [(image, name, moved, round(rng.random(), 5))] * (image != 0)
    return {"predictions": detections, "labels": objects}


SCENE = scene()


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "work/here").mkdir(parents=True)
    monkeypatch.chdir(folder)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def coco(stream):
    extra = "score" if stream == "predictions" else "difficult"
    boxes = [{"image_id": i, "category_id": c + 7, "bbox": box, extra: last} for i, c, box, last in SCENE[stream]]
    images = [{"id": i, "file_name": f"im.{i}.jpg", "width": WIDTH, "height": HEIGHT} for i in range(IMAGES)]
    categories = [{"id": at + 7, "name": name} for at, name in enumerate(NAMES)]
    whole = {"images": images, "annotations": boxes, "categories": categories}
    return write(f"{stream}.json", json.dumps(boxes if stream == "predictions" else whole))


def yolo(stream):
    """As Ultralytics writes them, with no file for an empty image."""
    folder = "runs/detect/predict/labels" if stream == "predictions" else "set/labels/val"
    for image in {one[0] for one in SCENE[stream]}:
        rows = [
            (c, (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT, *[last] * (stream == "predictions"))
            for i, c, (x, y, w, h), last in SCENE[stream]
            if i == image
        ]
        write(f"{folder}/im.{image}.txt", "".join(" ".join(f"{one:g}" for one in row) + "\n" for row in rows))
    if stream == "labels":
        write("set/data.yaml", "path: .\nnames:\n  0: cat\n  1: no\n  2: traffic light\n")
        for image in range(IMAGES):
            write(f"set/images/val/im.{image}.jpg", "")
    return folder


def voc(stream):
    tag = "confidence" if stream == "predictions" else "difficult"
    head = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    for image in range(IMAGES):
        objects = "".join(
            f"<object>{head}<name>{NAMES[c]}</name><{tag}>{last}</{tag}><bndbox><ymin>{y}</ymin><xmin>{x}</xmin>"
            f"<xmax>{x + w}</xmax><ymax>{y + h}</ymax></bndbox></object>"
            for i, c, (x, y, w, h), last in SCENE[stream]
            if i == image
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        write(f"voc-{stream}/im.{image}.xml", f'<?xml version="1.0"?>\n<annotation>{size}{objects}</annotation>')
    return f"voc-{stream}"


def table(path, rows):
    rows = random.Random(1).sample(rows, len(rows))
    if path.endswith(".csv"):
        with open(path, "w", newline="") as file:
            writer = csv.DictWriter(file, max(rows, key=len))
            writer.writeheader()
            writer.writerows(rows)
    elif path.endswith(".jsonl"):
        write(path, "\n".join(map(json.dumps, rows)))
    else:  # in parts, over which each id's rows are spread
        Path(path).mkdir()
        for part in range(2):
            whole = pa.Table.from_pylist(sorted(rows[part::2], key=len, reverse=True))
            pq.write_table(whole, f"{path}/part-{part}.parquet")
    return path


def box_rows(stream, suffix, scale=(1, 1)):
    extra, (across, down) = "conf" if stream == "predictions" else "difficult", scale
    rows = [
        {"filename": f"im.{i}", "label": NAMES[c], extra: last}
        | {"xmin": x * across, "ymin": y * down, "xmax": (x + w) * across, "ymax": (y + h) * down}
        for i, c, (x, y, w, h), last in SCENE[stream]
    ]
    return table(stream + suffix, rows + [{"filename": "im.2"}] * (stream == "labels"))


def shown(page, *options):
    main = "0.50" if "--set=protocol=voc" in options else "0.50:0.95"
    return [
        page("mean_average_precision", window="all", iou=main, area="all"),
        page("class_recall", window="all", **{"class": "no"}),
        *(page(name, window="all") for name in ("precision", "recall", "window_pairs")),
        page("rejections_total"),
    ]


def expected(*options):
    inputs = "--predictions", coco("predictions"), "--labels", coco("labels")
    figures = shown(replayed(*inputs, *DETECTION, *options), *options)
    assert 0.1 < figures[0] < 0.9
    assert figures[-2:] == [IMAGES, 0]
    return pytest.approx(figures, abs=1e-6)


def drafted(*inputs, options=()):
    command("init", *inputs, "-o", "draft.yaml")
    assert "FILL IN" not in Path("draft.yaml").read_text()
    return replayed("-c", "draft.yaml", *inputs, *options)


@pytest.mark.parametrize(
    ("predictions", "labels", "options"),
    [
        (yolo, yolo, ()),
        (voc, voc, ()),
        (voc, voc, ("--set=protocol=voc",)),
        (voc, voc, ("--set=box_units=percent", "--set=box_format=cxcywh")),
        (yolo, voc, ("--set=protocol=voc",)),
        (voc, yolo, ()),
        (yolo, coco, ()),
        (voc, coco, ()),
    ],
)
def test_folders_and_their_drafts_give_the_figures_of_coco_files(predictions, labels, options):
    inputs = "--predictions", predictions("predictions"), "--labels", labels("labels")
    if predictions is yolo and labels is not yolo:
        write(f"{inputs[1]}/classes.txt", "\r\n".join(NAMES) + "\r\n")
    protocol = [one for one in options if "protocol" in one]
    assert shown(drafted(*inputs, options=options), *options) == expected(*protocol)


@pytest.mark.parametrize(
    ("suffix", "scale"), [(".csv", (1, 1)), (".jsonl", (100 / WIDTH, 100 / HEIGHT)), ("-parts", (1, 1))]
)
def test_a_row_for_each_box_gives_the_figures_of_coco_files(suffix, scale):
    inputs = "--predictions", box_rows("predictions", suffix, scale), "--labels", box_rows("labels", suffix, scale)
    assert shown(drafted(*inputs)) == expected()
    assert ("box_units: percent" in Path("draft.yaml").read_text()) == (scale != (1, 1))


@pytest.mark.parametrize(
    ("files", "options", "words"),
    [
        ({}, (), "no VOC or COCO file gives the size of that image. Set `box_units: fraction`"),
        ({"p/a.txt": "0 0.5 0.5 0.1 0.1"}, (FRACTIONS,), "a.txt line 1 has no confidence"),
        ({"l/a.txt": "\n0 50 50 10 10"}, (FRACTIONS,), "a.txt line 2 has a box that is not in fractions"),
        ({"l/a.txt": "0 .1 .1 .2 .1 .2 .2 .1 .2"}, (FRACTIONS,), "as a polygon or a pose has"),
        ({"l/classes.txt": "cat"}, (FRACTIONS,), "has the class 1, which is not among those in"),
        ({"l/train/a.txt": ""}, (FRACTIONS,), "are of images with one name"),
        ({"l/a.xml": "<annotation><object>"}, (), "a.xml is not valid XML"),
        ({"l/b.xml": "<annotation/>"}, (FRACTIONS,), "it has 'a', and the other has 'b'"),
    ],
)
def test_a_folder_that_cannot_be_read_names_the_cause(files, options, words):
    for path, text in ({"p/a.txt": "1 0.5 0.5 0.1 0.1 0.9", "l/a.txt": "1 0.5 0.5 0.1 0.1"} | files).items():
        write(path, text)
    with pytest.raises(Failure, match=words):
        replayed("--predictions", "p", "--labels", "l", *DETECTION, *options)


def test_numbered_classes_against_named_ones_ask_for_the_names():
    with pytest.raises(Failure, match="number their classes"):
        replayed("--predictions", yolo("predictions"), "--labels", voc("labels"), *DETECTION)


def test_rows_without_gather_are_told_of_it():
    with pytest.raises(Failure, match=r"predictions\.gather: true"):
        replayed("--predictions", write("p.csv", "id,item,rank\n1,a,1"), "--labels", "p.csv", "--task=ranking")


@pytest.mark.parametrize(("order", "is_one_file"), [("position", False), ("score", False), ("score", True)])
def test_a_row_for_each_item_gives_the_figures_of_whole_lists(order, is_one_file):
    rng = random.Random(0)
    lists = {f"q{n}": {f"d{item}": rng.randrange(3) for item in rng.sample(range(40), 12)} for n in range(20)}
    whole = table("whole.jsonl", [{"id": query, "items": [*own], "relevant": own} for query, own in lists.items()])
    rows = [
        {"query_id": query, "doc_id": item, order: at + 1 if order == "position" else 1 - at / 16, "relevance": grade}
        for query, own in lists.items()
        for at, (item, grade) in enumerate(own.items())
    ]
    made, given = ([{key: row[key] for key in row if key != lacks} for row in rows] for lacks in ("relevance", order))
    apart = table("p.csv", made), "--labels", table("l-parts", given)
    page = drafted("--predictions", *([table("both.csv", rows)] if is_one_file else apart))
    of_lists = replayed("--predictions", whole, "--task=ranking")
    for name in ("ndcg", "average_precision_at_k", "window_pairs"):
        assert page(name, window="all") == pytest.approx(of_lists(name, window="all"))


def test_gathering_keeps_models_slices_times_and_filters_and_rejects_a_bad_list_alone():
    write(
        "p.csv",
        "id,model,country,timestamp,item,rank,shown\n"
        "1,a,NO,02/03/2026,x,2,1\n1,b,NO,02/03/2026,x,1,1\n1,a,NO,01/03/2026,y,1,1\n1,a,NO,02/03/2026,z,0,0\n"
        "2,a,NO,02/03/2026,x,first,1\n,a,NO,02/03/2026,x,1,1\n",
    )
    write("l.jsonl", '{"id": 1, "relevant": "x", "timestamp": "2026-03-01T12:00:00Z"}')
    stream = "predictions={gather: true, where: {shown: 1}, timestamp_format: '%d/%m/%Y'}"
    page = replayed(
        "--predictions=p.csv", "--labels=l.jsonl", "--task=ranking", "--set=slices=country", f"--set={stream}"
    )
    assert [page("slice_mean_reciprocal_rank", model=model, slice="NO") for model in "ab"] == [0.5, 1]
    assert page("rejections_total") == 2


def test_gathered_rows_may_be_dated_by_numbers():
    table("p.jsonl", [{"id": 1, "timestamp": 20260301, "item": item, "rank": rank} for rank, item in enumerate("xy")])
    write("l.jsonl", '{"id": 1, "relevant": "x", "timestamp": "2026-03-01T00:01:00Z"}')
    page = replayed("--predictions=p.jsonl", "--labels=l.jsonl", "--task=ranking", "--set=predictions.gather=true")
    assert page("label_delay_seconds_sum") == 60


def test_timed_predictions_without_a_label_file_are_not_taken_for_empty_images():
    found = [{"class": 0, "score": 0.9, "bbox": [0.4, 0.4, 0.2, 0.2]}]
    table("p.jsonl", [{"id": image, "timestamp": "2026-03-01", "detections": found} for image in "abc"])
    write("l/a.txt", "0 0.5 0.5 0.2 0.2")
    page = replayed("--predictions=p.jsonl", "--labels=l", *DETECTION, FRACTIONS)
    assert (page("window_pairs"), page("precision")) == (1, 1)
