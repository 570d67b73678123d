"""A file as people save it gives the result of a clean one, or a message that names the cause."""

import gzip
import json
import tracemalloc
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from harness.coco import coco_evaluation, scene
from harness.daemon import Page
from streameval.config.monitor import parse_monitor
from streameval.core.errors import Failure
from streameval.engine.engine import Setup
from streameval.export.prometheus import render
from streameval.offline.replay import replay
from streameval.store.files import DiskFiles
from tests.support.engine import T0
from tests.support.oracles import assert_figures, detection_figures

ROWS = [
    {"id": 41 + n, "timestamp": "2026-03-13T10:00:00Z", "score": score} for n, score in enumerate((0.9, 0.75, 0.125))
]
LINES = "".join(f"{json.dumps(row)}\n" for row in ROWS)
LABELS = "".join(
    f'{{"id": "{41 + n}", "timestamp": "2026-03-13T10:00:30Z", "label": {y}}}\n' for n, y in enumerate((1, 0, 0))
)
CSV = "id,timestamp,score\n" + "".join(f"{row['id']},{row['timestamp']},{row['score']}\n" for row in ROWS)
ISO = "2026-03-13T10:00:00Z"


@pytest.fixture
def replayed(tmp_path):
    def run(name, content, labels=("labels.jsonl", LABELS), task="binary", encoding="UTF-8", **keys):
        paths = {}
        for stream, (file, text) in (("predictions", (name, content)), ("labels", labels or (name, content))):
            paths[stream] = tmp_path / file
            paths[stream].write_bytes(text if isinstance(text, bytes) else text.encode())
        config = parse_monitor({"name": "m", "task": task, "windows": ["all"]} | keys)
        engine = replay(config, {stream: [path] for stream, path in paths.items()}, encoding=encoding)
        return Page(render(engine.report().samples()).decode())

    return run


def parquet(table):
    sink = pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(table, sink)
    return sink.getvalue().to_pybytes()


NANOSECONDS = pyarrow.array([datetime(2026, 3, 13, 10, tzinfo=UTC)] * 3, pyarrow.timestamp("ns", "Europe/Oslo"))
PARQUET = parquet(pyarrow.table({"ID": [41.0, 42.0, 43.0], "timestamp": NANOSECONDS, "score": [0.9, 0.75, 0.125]}))
SAME = {
    "gzip.jsonl.gz": gzip.compress(LINES.encode()),
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n").rstrip(),
    "capitals.jsonl": LINES.replace('"timestamp"', '"Timestamp "').replace('"id"', '"ID"'),
    "lines.json": LINES,
    "array.json": json.dumps(ROWS),
    "indented.json.gz": gzip.compress(("\ufeff" + json.dumps(ROWS, indent=2)).encode()),
    "clean.csv": CSV,
    "gzip.CSV.gz": gzip.compress(CSV.encode()),
    "tabs.tsv": CSV.replace(",", "\t"),
    "excel.csv": "\ufeff" + CSV.replace(",", ";").replace("0.", "0,").replace("\n", "\r\n;;\r\n").replace("id", "ID"),
    "old mac.csv": CSV.replace("\n", "\r"),
    "title.csv": f"Scores by id, March\nsep=,\n\n{CSV}",
    "spaces.csv": CSV.replace(",", " , ").replace("score", "Score"),
    "dataframe.csv": "".join(
        f"{n or ''},{line.replace(',2026', '.0,2026')}\n" for n, line in enumerate(CSV.splitlines())
    ),
    "percent.csv": CSV.replace("0.9", "90%").replace("0.75", '"75,0 %"').replace("0.125", "1.25e-1"),
    "joined.csv": CSV + CSV.splitlines()[0],
    "day first.csv": CSV.replace(ISO, "13.03.2026 10:00"),
    "month first.csv": CSV.replace(ISO, "3/13/2026 10:00:00 AM"),
    "words.csv": CSV.replace(ISO, '"Fri, 13 Mar 2026 11:00:00 +0100"'),
    "slashes.csv": CSV.replace(ISO, "2026/03/13 10:00:00"),
    "epoch.csv": CSV.replace(ISO, f"{(T0 + 12 * 86400) * 1000}.0"),
    "old mac.jsonl": LINES.replace("\n", "\r"),
    "joined.jsonl": "".join(f"\ufeff{line}\r\n" for line in LINES.splitlines()),
    "joined by excel.csv": "".join(f"\ufeffid,timestamp,score\r\n{line}\r\n" for line in CSV.splitlines()[1:]),
    "ids as formulas.csv": CSV.replace("41,", '="41",').replace("42,", '"=""42""",'),
    "powershell.csv": "#TYPE System.Object\n" + "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.split()),
    "tabs.txt": CSV.replace(",", "\t"),
    "table": PARQUET,
    "table.parquet": PARQUET,
    "table.parquet.gz": gzip.compress(PARQUET),
}


@pytest.mark.parametrize("name", SAME)
def test_it_gives_the_result_of_a_clean_file(replayed, name):
    page = replayed(name, SAME[name])
    assert (page("records_total"), page("precision"), page("label_delay_seconds_sum")) == (6, 0.5, 90)
    assert page.text == replayed("clean.jsonl", LINES).text


REFUSED = {
    "which month.csv": (
        CSV.replace(ISO, "03/04/2026 10:00"),
        "line 2: the timestamp '03/04/2026 10:00' .* timestamp_format",
    ),
    "no date.csv": (CSV.replace(ISO, "10:00"), "more than one way"),
    "zone.csv": (CSV.replace(ISO, "13 Mar 2026 10:00 IST"), "names a zone by its letters"),
    "serial.csv": (CSV.replace(ISO, "46094.4167"), "timestamp_format: epoch or excel"),
    "rounded id.csv": (CSV.replace("42,", "1.23457E+17,"), "line 3: .* has lost its digits"),
    "thousands.csv": (CSV.replace("0.75", '"1,234"').replace("0.9", "1"), "line 3: '1,234' in `score` may have"),
    "mixed marks.csv": (CSV.replace(",", ";").replace("0.9", "1,234").replace("0.75", "0.5"), "'1,234' in `score`"),
    "dots.csv": (CSV.replace(",", ";").replace("0.9", "1.050"), "line 2: '1.050' in `score` may have"),
    "other name.csv": (
        CSV.replace("score", "proba"),
        "no column is named `score` or `prediction`.*'proba'.*fields.score",
    ),
    "twice.csv": (CSV.replace("timestamp", "score"), "could each be `score`"),
    "open quote.csv": (CSV.replace("42", '"42'), "quote left open"),
    "empty.csv": ("", "is empty"),
    "utf-16.csv": (CSV.encode("utf-16"), "not UTF-8 text.*--encoding"),
    "utf-16.jsonl": (LINES.encode("utf-16"), "not UTF-8 text.*--encoding"),
    "cut.jsonl.gz": (gzip.compress(LINES.encode())[:-12], "cut short"),
    "cut.json": (json.dumps(ROWS, indent=1)[:-9], "truncated"),
    "not.parquet": (CSV, "cannot be read as Parquet"),
    "no mark.csv": (CSV.encode("utf-16-le"), "not UTF-8 text.*--encoding"),
    "no mark.jsonl": (LINES.encode("utf-16-be"), "not UTF-8 text.*--encoding"),
    "ansi.csv": (CSV.replace("42", "é").encode("cp1252"), "not UTF-8 text.*--encoding"),
    "late ansi.jsonl": ((LINES * 2000 + '{"id": "é"}').encode("cp1252"), "not UTF-8 text.*--encoding"),
    "no header.csv": (CSV.partition("\n")[2], "add a header"),
    "backslashes.csv": (CSV.replace("42", r'"4\"2"'), r'written as \\"'),
    "book.csv": (b"PK\x03\x04\x14\x00", "workbook.*save the records as CSV"),
    "old book.csv": (b"\xd0\xcf\x11\xe0\xa1\xb1", "workbook.*save the records as CSV"),
    "packed.json.zst": (b"\x28\xb5\x2f\xfd\x00", "unpack it first"),
    "book.xlsx": (b"PK", "save the records as CSV"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_ambiguous_or_unreadable_is_named(replayed, name):
    with pytest.raises(Failure, match=REFUSED[name][1]):
        replayed(name, REFUSED[name][0])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "shift_jis", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("both.csv", "score,label,area\r\n0.9,1,§1\r\n"),
        ("both.txt", "score\tlabel\tarea\r\n0.9\t1\t§1\r\n"),
        ("both.jsonl", '{"id": 1, "score": 0.9, "label": 1, "area": "§1"}\r\n'),
        ("both.json", '[{"score": 0.9, "label": 1, "area": "§1"}]'),
    ],
)
def test_text_is_read_in_the_encoding_given(replayed, name, text, encoding):
    page = replayed(name, text.encode(encoding), labels=None, encoding=encoding, slices=["area"])
    assert 'slice="§1"' in page.text


@pytest.mark.parametrize(
    ("encoding", "saved_as", "message"),
    [
        ("utf-16", "utf-8", "not utf-16 text.*--encoding"),
        ("cp1252", "utf-8-sig", "not cp1252 text.*--encoding"),
        ("cp1252", "utf-16", "not cp1252 text.*--encoding"),
        ("klingon", "utf-8", "--encoding: 'klingon' is unknown"),
        ("base64", "utf-8", "--encoding: 'base64' is unknown"),
    ],
)
def test_a_wrong_encoding_is_refused(replayed, encoding, saved_as, message):
    with pytest.raises(Failure, match=message):
        replayed("p.csv", CSV.encode(saved_as), labels=None, encoding=encoding)


@pytest.mark.parametrize(("spelled", "pattern"), [("13/03/26 10:00", "%d/%m/%y %H:%M"), ("46094.41666666667", "excel")])
def test_timestamp_format_settles_it(replayed, spelled, pattern):
    page = replayed("p.csv", CSV.replace(ISO, spelled), predictions={"timestamp_format": pattern})
    assert page("label_delay_seconds_sum") == 90


def test_a_row_with_too_many_cells_is_rejected_with_its_line(replayed, caplog):
    assert replayed("p.csv", CSV.replace("0.75", "0,75"))("window_pairs") == 2
    assert "p.csv line 3: the record has more cells than the header" in caplog.text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("wide.csv", "id,score,label\na,0.9,TRUE\nb,0.8,FALSE\nc,0.7,\n"),
        ("no ids.csv", "Score,Label\n0.9,1.0\n0.8,0.0\n0.7,NaN\n"),
        ("long.csv", "id,score,label\na,0.9,\nb,0.8,\nc,0.7,\nb,,no\na,,yes\n"),
        (
            "long.jsonl",
            '{"id":1,"label":1}\n{"id":1,"score":0.9}\n{"id":2,"score":0.8,"label":0}\n{"id":3,"score":0.7}',
        ),
        ("no ids.jsonl", '{"score":0.9,"label":1}\n{"score":0.8,"label":0}\n{"score":0.7}'),
    ],
)
def test_one_file_may_hold_both_streams(replayed, name, content):
    page = replayed(name, content, labels=None)
    assert (page("window_pairs"), page("precision"), page("waiting_records"), page("rejections_total")) == (
        2,
        0.5,
        1,
        0,
    )


@pytest.mark.parametrize(
    "content",
    [
        'scores,label\n"{""a"": 0.9, ""b"": 0.6}","[""a""]"\n',
        "scores,label\n\"{'a': 0.9, 'b': 0.6}\",['a']\n",
        "scores.a,scores.b,label\n0.9,0.6,['a']\n",
    ],
)
def test_lists_and_mappings_in_cells(replayed, content):
    assert replayed("both.csv", content, labels=None, task="multilabel")("precision", average="micro") == 0.5


@pytest.mark.parametrize("scores", [[0.0, 0.75, 0.25], [1e-9, 1.0, 0.0], [-1.0, 2.0, -3.0]])
def test_a_numpy_array_in_a_cell(replayed, scores):
    content = f'scores,label\n"{np.array2string(np.array(scores), max_line_width=12)}",b\n'
    page = replayed("both.csv", content, labels=None, task="multiclass", classes=["a", "b", "c"], score_type="raw")
    assert (page("window_pairs"), page("accuracy")) == (1, 1)


def test_cocos_own_files(replayed):
    rng = np.random.default_rng(0)
    predictions, labels = zip(*(scene(rng, strays=1) for _ in range(40)), strict=True)
    assert not all(one["detections"] for one in predictions)
    files = coco_evaluation(predictions, labels)
    results = json.dumps(
        [
            {key: box[key] for key in ("image_id", "category_id", "bbox", "score")}
            for box in files.cocoDt.dataset["annotations"]
        ]
    )
    page = replayed(
        "results.json", results, ("truth.json", json.dumps(files.cocoGt.dataset)), "detection", box_format="xywh"
    )
    assert_figures(page, detection_figures(predictions, labels))
    assert (page("window_pairs"), page("class_support", class_="a") > 0) == (40, True)
    with pytest.raises(Failure, match="needs the task detection and `box_format: xywh`"):
        replayed(
            "results.json", results, ("truth.json", json.dumps(files.cocoGt.dataset)), "detection", box_format="xyxy"
        )


def test_an_id_with_a_thousands_separator_is_not_its_first_digits(replayed):
    page = replayed("both.csv", 'id,score,label\n1,0.9,1.000\n"1,000",0.9,0.000\n', labels=None)
    assert (page("window_pairs"), page("precision")) == (2, 0.5)


def test_records_past_the_cache_spill_to_disk_and_still_pair(replayed, monkeypatch):
    spills, write = [], DiskFiles.write
    monkeypatch.setattr("streameval.offline.replay.Setup", partial(Setup, cache_bytes=1 << 18))
    monkeypatch.setattr(DiskFiles, "write", lambda *arguments: spills.append(write(*arguments)) or spills[-1])
    predictions = "".join(f'{{"id": {n}, "score": 0.9}}\n' for n in range(30_000))
    labels = "".join(f'{{"id": {n}, "label": {n % 2}}}\n' for n in reversed(range(30_000)))
    page = replayed("predictions.jsonl", predictions, ("labels.jsonl", labels))
    assert (page("window_pairs"), page("precision"), len(spills) > 1) == (30_000, 0.5, True)


def test_parquet_columns_that_python_has_no_type_for_do_no_harm_unless_they_are_used(replayed):
    nanoseconds = pyarrow.array([1, 2, 3], pyarrow.timestamp("ns"))
    table = {
        "id": [41, 42, 43],
        "out": pyarrow.StructArray.from_arrays([pyarrow.array([0.9, 0.75, 0.125]), nanoseconds], ["p", "at"]),
        "took": pyarrow.array([1, 2, 3], pyarrow.duration("ns")),
        "expires": pyarrow.array([1 << 48] * 3, pyarrow.timestamp("ms")),
    }
    pyarrow.parquet.write_table(pyarrow.table(table), sink := pyarrow.BufferOutputStream())
    content, keys = sink.getvalue().to_pybytes(), {"predictions": {"fields": {"score": "out.p"}}}
    assert replayed("p.parquet", content, **keys)("precision") == 0.5
    with pytest.raises(Failure, match="the column `expires` has values of type timestamp"):
        replayed("p.parquet", content, **keys, slices=["expires"])
    with pytest.raises(Failure, match=r"cannot be read as Parquet: (?!None)"):
        replayed("p.parquet", content[:4] + b"\xff" * 200 + content[204:], **keys)


@pytest.mark.parametrize("jq", [{}, {"jq": ".id = .ID"}])
@pytest.mark.parametrize("index", [range(41, 44), range(43, 40, -1), range(47, 40, -2), [43, 41, 42]])
def test_a_dataframes_index_is_a_column(replayed, index, jq, monkeypatch):
    monkeypatch.setattr("streameval.sources.files.parquet._MOST_ROWS", 2)
    frame = pd.DataFrame({"score": [0.9 if id_ == 41 else 0.1 for id_ in index]}, pd.Index(index, name="ID"))
    page = replayed("p.parquet", frame.to_parquet(), predictions=jq)
    assert (page("window_pairs"), page("accuracy")) == (len({41, 42, 43} & {*index}), 1)


def test_an_index_that_describes_other_rows_is_not_used(replayed):
    whole = pyarrow.Table.from_pandas(pd.DataFrame({"score": [0.9, 0.1, 0.1]}, pd.RangeIndex(41, 44, name="id")))
    assert replayed("p.parquet", parquet(whole[1:]))("rejections_total") == 2


@pytest.mark.parametrize("name", ["both.parquet", "both.csv"])
def test_a_nameless_index_is_no_feature(replayed, name):
    frame = pd.DataFrame({"score": 0.9, "label": 1, "age": 30}, [1, 2, 7])
    content = frame.to_parquet() if name.endswith("parquet") else frame.to_csv()
    page = replayed(name, content, labels=None, features=["*"])
    assert page.text.count("streameval_feature_mean{") == 1
    assert page("feature_mean", feature="age") == 30


def test_sparks_times_reach_the_year_9999(replayed):
    times = [datetime(2026, 3, 13, 10), datetime(2026, 3, 13, 10), datetime(9999, 12, 31)]
    table = pyarrow.table({"id": [41, 42, 43], "score": [0.9, 0.75, 0.125], "timestamp": times})
    pyarrow.parquet.write_table(table, sink := pyarrow.BufferOutputStream(), use_deprecated_int96_timestamps=True)
    content = sink.getvalue().to_pybytes()
    page = replayed("p.parquet", content)
    assert (page("label_delay_seconds_sum"), page("rejections_total", reason="future")) == (60, 1)
    years = replayed("p.parquet", content, predictions={"jq": "{id, score, year: .timestamp[:4]}"}, slices=["year"])
    assert 'slice="9999"' in years.text


@pytest.mark.parametrize(
    ("place", "opening", "filler", "lines"),
    [
        (0, b'{"id": 9, "images": ["', b"x", LINES),
        (0, b"[", b"1", SAME["capitals.jsonl"]),
        (1, b"", b" ", LINES),
        (2, b'{"id": 9, "score": 1}', b" ", SAME["capitals.jsonl"]),
        (3, b'{"id": "', b"x", LINES),
        (4, b'{"id": "', b"x", '{"id": 8, "sco\n' + LINES),
    ],
    ids=["first", "first, a list", "spaces", "valid at first", "last", "after a broken line"],
)
def test_a_huge_line_is_rejected_without_being_held(replayed, caplog, place, opening, filler, lines):
    size, pieces = 64 << 20, [gzip.compress(line) for line in lines.encode().splitlines(keepends=True)]
    ending = b"1\n" if place < len(pieces) else b"1"
    pieces.insert(place, gzip.compress(opening) + gzip.compress(filler * (size >> 6)) * 64 + gzip.compress(ending))
    replayed("warm-up.jsonl", LINES)
    tracemalloc.start()
    try:
        page = replayed("p.jsonl.gz", b"".join(pieces), max_record_bytes=100_000)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (page("window_pairs"), page("rejections_total", reason="too_large")) == (3, 1)
    assert f"p.jsonl.gz line {place + 1}: the record is larger than max_record_bytes" in caplog.text
    assert peak < size / 2


def test_an_array_on_one_line_may_be_larger_than_a_record(replayed):
    rows = json.dumps([row | {"note": "x" * 50_000} for row in ROWS])
    assert replayed("p.json", rows, max_record_bytes=60_000)("window_pairs") == 3


@pytest.mark.parametrize(
    ("name", "content", "limit", "message"),
    [
        ("p.csv", CSV + "x" * 300_000, "content._LONGEST_ROW", "p.csv line 5 is too large"),
        ("p.json", json.dumps(ROWS * 2000), "json_lines._LARGEST_DOCUMENT", "too large.*as JSON Lines"),
    ],
    ids=["row", "array"],
)
def test_what_cannot_be_passed_over_is_refused_at_its_limit(replayed, monkeypatch, name, content, limit, message):
    monkeypatch.setattr(f"streameval.sources.files.{limit}", 100_000)
    with pytest.raises(Failure, match=message):
        replayed(name, content, max_record_bytes=1000)
