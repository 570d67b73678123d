"""A batch decoded as columns, against the same records decoded one value at a time."""

import json
import random

import pytest

from streameval.config.monitor import parse_monitor
from streameval.decode import decoder, ids
from streameval.decode.json_columns import JsonColumns
from streameval.tasks import make_task
from tests.support.engine import T0, WALL, messages

ODD_VALUES = [
    *("null", "true", "false", "0", "-0", "-0.0", "1", "1.0", "1e0", "2", "-1", "0.5", "1.0000001", "1E-400", "1e400"),
    *("9007199254740993", "9007199254740993.0", "18446744073709551616", "0.1234567890123456789012", "1" + "0" * 400),
    *('""', '" "', '"1"', '"0.5"', '"yes"', '"null"', '"NaN"', '"a"', '"e\\u0301"', '"é"', '"\\u0000"', '"a\\nb"'),
    *('"\\ud83d\\ude00"', '"\\ud83d"', '"\\ude00"', '"\\x"', f'"{"x" * 70}"', '"a\tb"', '"}{"', "01", "+1", ".5", "1."),
    *("NaN", "Infinity", "-Infinity", "-NaN", "Inf", "[]", "[0.5]", "{}", '{"a": 1}', "[" * 12 + "]" * 12, "[NaN]"),
    *('"2026-03-01T10:00:00Z"', '"2026-03-01 10:00:00.1234567+05:30"', '"2026-03-01T10:00:00"', '"2026-03-01"'),
    *('"2026-02-30T10:00:00Z"', '"2026-03-01T24:00:00Z"', '"2026-03-01T10:00:60Z"', '"1969-12-31T23:59:59.9999999Z"'),
    *(f"{T0}.25", f"{T0}000000123", f'"{T0}"', f"{T0 * 2}", "-1e11", "1e17"),
]
ODD_RECORDS = [
    lambda line: line + line,
    lambda line: line + b"\n" + line,
    lambda line: line[: len(line) // 2],
    lambda line: line[len(line) // 2 :],
    lambda line: b'{"wraps":' + line,
    lambda line: line + b"}",
    lambda line: line.replace(b",", b",\r\n"),
    lambda line: line[:-1] + b",}",
    lambda line: line[:-1] + b"," + line[1:],
    lambda line: line[:-1] + b',"unused":"\xff"}',
    lambda line: line.replace(b'"a"', b'"\xc3"'),
    lambda line: line[:-1] + b',"out.p":0.25}',
    lambda line: line[:-1] + b',"unused":"%s"}' % (b"x" * 2000),
    lambda line: line.replace(b'"id"', b'"\\u0069d"'),
    lambda line: b"\xef\xbb\xbf" + line,
    lambda line: b"\x00\x00\x00\x00\x01" + line,
    lambda line: b" " + line + b"\n",
    lambda line: b"[" + line + b"]",
    *(lambda line, other=other: other for other in (None, b"", b"{}", b"null", b"}", b"{")),
]
MONITORS = {
    "binary": {"task": "binary"},
    "named": {"task": "binary", "positive": ["a"], "score_type": "raw", "threshold": 0},
    "multiclass": {"task": "multiclass"},
    "regression": {"task": "regression", "predictions": {"fields": {"value": "score"}}},
    "paths": {
        "task": "binary",
        "predictions": {"fields": {"score": "out.p", "id": ["id", "site"], "model": "out.all[1]"}},
        "labels": {"where": {"site": ["a", "1"]}},
    },
}


def record(rng, odd_share, styles):
    def text(usual):
        return rng.choice(ODD_VALUES) if rng.random() < odd_share else json.dumps(usual)

    fields = {
        "id": [rng.randrange(10**12), f"{rng.getrandbits(128):x}"][styles[0]],
        "timestamp": [T0 * 1000 + rng.randrange(9999), f"2026-03-01T10:00:{rng.randrange(60):02}.125Z"][styles[1]],
        "label": [rng.randrange(2), rng.choice(["a", "yes"])][styles[2]],
        "prediction": [None, rng.randrange(2)][styles[3]],
        **{"score": rng.random(), "model": "a", "site": rng.choice("ab"), "unused": 1},
    }
    parts = [f'"{name}": {text(value)}' for name, value in fields.items() if rng.random() >= odd_share]
    line = f'{{{",".join(parts)},"out":{{"p":{text(rng.random())},"all":[{text(1)},{text(2)}]}}}}'.encode()
    return rng.choice(ODD_RECORDS)(line) if rng.random() < 2 * odd_share else line


def decoded(keys, stream, records):
    """With classes as names, since the two ways may meet them in another order."""
    limits = {"max_nesting": 10, "max_label_length": 64, "max_record_bytes": 1500}
    config = parse_monitor({"name": "m", "slices": ["site"]} | limits | keys)
    task = make_task(config)
    for value in [*ODD_VALUES, '"b"'] if keys["task"] == "multiclass" else ():
        task.classes.codes.setdefault(value.strip('"'), len(task.classes.codes))
    one = decoder.Decoder(config, task, *config.sources(stream))
    extracted = one.extractor.extract(messages(records))
    usable, skipped, rejected = one.decode(extracted, WALL)
    columns = {
        name: column for name, column in (vars(usable) if usable else {}).items() if not isinstance(column, dict)
    } | getattr(usable, "slices", {})
    faults = [(at, fault.field, fault.reason, fault.cause) for at, fault in rejected]
    in_columns = sum(len(part.origins) for part in extracted.parts if not isinstance(part.columns["id"], list))
    return ({name: column.tolist() for name, column in columns.items()}, skipped, faults), in_columns


@pytest.mark.parametrize("stream", ["predictions", "labels"])
@pytest.mark.parametrize("monitor", MONITORS)
def test_the_fast_decoder_equals_the_slow_one(monitor, stream, monkeypatch):
    in_columns = 0
    for seed in range(12):
        rng = random.Random(f"{monitor} {stream} {seed}")
        styles, odd_share = [rng.randrange(2) for _ in range(4)], [0.0005, 0.003, 0.03][seed % 3]
        records = [record(rng, odd_share, styles) for _ in range(400)]
        if seed % 2:  # as the lines of a file
            records = [(one or b"") + b"\n" for one in records]
        fast, count = decoded(MONITORS[monitor], stream, records)
        with monkeypatch.context() as patch:
            patch.setattr(JsonColumns, "suits", lambda plan: False)
            for module in (decoder, ids):
                patch.setattr(module, "as_column", lambda values: None)
            assert (fast, 0) == decoded(MONITORS[monitor], stream, records)
        in_columns += count
    assert in_columns > 1500
