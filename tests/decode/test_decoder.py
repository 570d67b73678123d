import json
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.engine import T0, Driven
from tests.support.oracles import ORACLES


def matches(predicted_id, labelled_id):
    driven = Driven().send("predictions", [b'{"score": 0.9, "id": %s}' % predicted_id])
    return bool(driven.send("labels", [b'{"label": 1, "id": %s}' % labelled_id]).page("window_pairs"))


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (b"42", b'"42"', True),
        (b"42.0", b"42", True),
        (b"0", b'"0"', True),
        (b'"042"', b"42", False),
        (b'"e\\u0301"', b'"\\u00e9"', True),
        (b"123456789012345678901234567890", b'"123456789012345678901234567890"', True),
        (b"123456789012345678901234567890", b"123456789012345678901234567891", False),
        (b"1.2345678901234568e18", b"1.2345678901234568e18", False),
        ('"é"'.encode(), b'"\\u00e9"', True),
    ],
)
def test_ids_are_text(one, other, same):
    assert matches(one, other) == same


def test_a_first_record_that_is_dated_by_a_number_costs_no_later_one():
    driven = Driven()
    for timestamp in (20260301, T0, "2026-03-01T10:00:00Z"):
        driven.send("predictions", [json.dumps({"id": timestamp, "score": 0.9, "timestamp": timestamp}).encode()])
    assert driven.page("waiting_records", stream="predictions") == 3


SPELLINGS_OF_T0 = [
    T0,
    T0 * 1000,
    T0 * 10**6,
    T0 * 10**9,
    float(T0),
    str(T0),
    "2026-03-01T10:00:00Z",
    "2026-03-01T10:00:00",
]
SPELLINGS_OF_T0 += ["2026-03-01 11:00:00+01:00", "2026-03-01T05:00:00.000000000-0500", "2026-03-01 10:00:00 UTC"]


@pytest.mark.parametrize("spellings", [*([one] for one in SPELLINGS_OF_T0), SPELLINGS_OF_T0])
def test_timestamps_in_any_unit_or_zone(spellings):
    driven = Driven(label_wait="0", lateness="1d")
    page = driven.pairs([{"score": 0.9, "timestamp": one} for one in spellings], [{"label": 1}] * len(spellings)).page
    assert page("window_pairs") == len(spellings)


@pytest.mark.parametrize(
    ("value", "reason", "cause"),
    [
        (b'{"id": 1, "sco', "malformed", "truncated"),
        (b"[1]", "malformed", "should be an object, but is a list"),
        (b"null", "malformed", "but is null"),
        (b'{"score": 0.5}', "missing_field", "`id` is missing"),
        (b'{"id": 1, "score": NaN}', "bad_value", "`score` is not finite"),
        (b'{"id": 1, "score": 1e999}', "bad_value", "`score` is not finite"),
        (b'{"id": 1, "score": 1.7}', "bad_value", "score_type: raw"),
        (b'{"id": 1, "score": true}', "bad_value", "should be a number"),
        (b'{"id": 1, "score": 0.5, "timestamp": "03/04/2026"}', "bad_value", "timestamp_format"),
        (b'{"id": 1, "score": 0.5, "model": "\\ud800"}', "malformed", "malformed"),
        (b'{"id": 1, "score": 0.5, "model": "%s"}' % (b"m" * 1025), "too_large", "max_label_length"),
        (b'{"id": 1, "score": 0.5, "x": "%s"}' % (b"m" * 5000), "too_large", "max_record_bytes"),
        (b'{"id": 1, "score": 0.5, "x": %s}' % (b"[" * 64 + b"]" * 64), "too_large", "max_nesting"),
        (b"\x00\x00\x00\x00\x07\x02a\x00", "malformed", "format: avro"),
        (b"{'id': 1}", "malformed", "json.dumps"),
        (b"1,0.5", "malformed", "CSV"),
        (b'{"schema": null, "payload": {"id": 1, "score": 0.5}}', "missing_field", "format: connect"),
        (b'{"op": "c", "after": {"id": 1, "score": 0.5}}', "missing_field", "format: debezium"),
        (b'{"specversion": "1.0", "id": "1", "data": {}}', "missing_field", "format: kserve"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_is_rejected_with_its_cause_and_its_neighbours_count(value, reason, cause):
    brackets_in_text = {"id": "b", "score": 0.5, "note": "[" * 100}
    driven = Driven(max_record_bytes=5000).send("predictions", [{"id": "a", "score": 0.5}, value, brackets_in_text])
    assert (driven.page("rejections_total", reason=reason), driven.page("window_predictions")) == (1, 2)
    assert driven.last_rejection.startswith("offset 1: ")
    assert cause in driven.last_rejection


def test_rejections_are_logged_at_a_limited_rate(caplog):
    with caplog.at_level(logging.WARNING):
        assert Driven().send("labels", [b"?"] * 1000).page("rejections_total") == 1000
    assert len(caplog.records) == 21


def test_an_id_of_several_fields_is_never_confused_with_another():
    both = {"fields": {"id": ["camera", "at.frame"]}}
    driven = Driven(predictions=both, labels=both)
    driven.send(
        "predictions",
        [{"camera": "a/b", "at": {"frame": "c"}, "score": 0.9}, {"camera": "a", "at.frame": 7, "score": 0.9}],
    )
    driven.send("labels", [{"camera": "a", "at": {"frame": frame}, "label": 1} for frame in ("b/c", "7")])
    assert (driven.page("window_pairs"), driven.page("waiting_records")) == (1, 2)


def test_a_key_may_be_text_json_or_connects_envelope():
    driven = Driven(predictions={"fields": {"id": "$key"}}, labels={"fields": {"id": "$key.id"}})
    driven.send("predictions", [(key, {"score": 0.9}, None) for key in (b"1", b'"2"', None, b"\xff")])
    driven.send(
        "labels", [(key, {"label": 1}, None) for key in (b'{"id": 1}', b'{"schema": {}, "payload": {"id": 2}}')]
    )
    assert (driven.page("window_pairs"), driven.page("rejections_total")) == (2, 2)


NAMES = ["id", "timestamp", "model", "site", "score", "scores", "prediction", "value", "detections", "label", "objects"]
NAMES += [
    "class",
    "bbox",
    "area",
    "iscrowd",
    "schema",
    "payload",
    "op",
    "after",
    "outputs",
    "predictions",
    "shape",
    "data",
]
SCALARS = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.integers(0, 3)
    | st.floats()
    | st.floats(0, 1)
    | st.text(st.characters(), max_size=4)
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=4),
    max_leaves=8,
)
BOX = st.fixed_dictionaries(
    {"class": SCALARS, "score": SCALARS, "bbox": st.lists(st.floats(0, 9) | SCALARS, min_size=4, max_size=4)}
)
GOOD = {"id": 1, "score": 0.5, "scores": {"a": 0.5}, "value": 1, "detections": [], "objects": []}
DOCUMENTS = st.builds(
    lambda label, changes: GOOD | {"label": label} | changes,
    st.sampled_from([1, [1]]),
    st.dictionaries(st.sampled_from(NAMES[:11]), VALUES | st.lists(BOX, max_size=2), max_size=2),
)
WRAPPERS = {
    "json": lambda document, noise: document,
    "connect": lambda document, noise: {"schema": noise, "payload": document},
    "debezium": lambda document, noise: {"op": "u", "after": document, "source": noise},
    "kserve": lambda document, noise: (
        {
            "specversion": "1",
            "type": "org.kubeflow.serving.inference.response",
            "data": {"outputs": [noise]} if noise else {"predictions": [0.5]},
        }
        | document
    ),
}


@pytest.mark.parametrize(
    ("task", "format"), [*((task, "json") for task in ORACLES), *(("binary", name) for name in list(WRAPPERS)[1:])]
)
@settings(max_examples=80)
@given(data=st.data())
def test_any_bytes_give_a_record_or_a_rejection_and_a_sound_page(task, format, data):
    wrapped = st.builds(WRAPPERS[format], DOCUMENTS, VALUES).map(lambda document: json.dumps(document).encode())
    damaged = st.builds(
        lambda text, at, noise: text[:at] + noise + text[at + 1 :], wrapped, st.integers(0, 90), st.binary(max_size=2)
    )
    values = data.draw(st.lists(wrapped | wrapped | damaged | st.binary() | st.none(), min_size=1, max_size=6))
    streams = {stream: {"format": format} for stream in ("predictions", "labels")}
    driven = Driven(task, slices=["site"], windows=["5m", "all"], **streams, **ORACLES[task].keys)
    page = driven.send("predictions", values).send("labels", values).advance(T0).restarted().page
    assert page("records_total") == 2 * len(values)
    assert len({(sample.name, *sample.labels.items()) for sample in page.samples}) == len(page.samples)


@pytest.mark.parametrize("values", [["a", "a"], ["a", 1]])
def test_a_field_may_have_any_letters_in_its_name(values):
    driven = Driven(slices=["pays é"]).pairs([{"score": 0.5, "pays é": value} for value in values], [{"label": 1}] * 2)
    assert (driven.page("slice_window_pairs", slice="__missing__"), driven.page("slice_window_pairs")) == (None, 2)
