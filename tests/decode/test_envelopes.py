import base64

import pytest

from tests.support.engine import T0, Driven

RESPONSE = "org.kubeflow.serving.inference.response"
ATTRIBUTES = {"id": "r1", "type": RESPONSE, "time": "2026-03-01T09:59:00Z", "inferenceservicename": "fraud-v2"}


def change(op, label, seconds):
    after = None if op == "d" else {"id": 1, "label": label}
    return {
        "op": op,
        "before": None,
        "after": after,
        "source": {"ts_ms": (T0 + seconds) * 1000},
        "ts_ms": (T0 + 99) * 1000,
    }


@pytest.mark.parametrize("wrap", [lambda event: event, lambda event: {"schema": {"type": "struct"}, "payload": event}])
def test_a_debezium_update_is_a_correction_by_the_databases_clock_and_a_delete_is_skipped(wrap):
    events = [change("r", None, 0), change("c", 0, 1), change("u", 1, 9), change("u", 0, 5), change("d", 0, 10)]
    driven = Driven(labels={"format": "debezium"}).send("predictions", [{"id": 1, "score": 0.9}])
    page = driven.send("labels", [*map(wrap, events), None]).page
    assert (page("precision"), page("label_corrections_total"), page("records_total", outcome="skipped")) == (1, 1, 3)


def test_connects_decimals_are_read_by_their_schema():
    decimal = {"type": "bytes", "name": "org.apache.kafka.connect.data.Decimal"}
    schema = {
        "fields": [
            decimal | {"field": name, "parameters": {"scale": scale}} for name, scale in (("id", "0"), ("score", "4"))
        ]
    }
    payload = {name: base64.b64encode(value.to_bytes(2)).decode() for name, value in (("id", 42), ("score", 7500))}
    driven = Driven(predictions={"format": "connect"}).send("predictions", [{"schema": schema, "payload": payload}])
    assert driven.send("labels", [{"id": 42, "label": 1}]).page("brier_score") == 0.0625
    assert "it looks like `format: json`" in driven.send("predictions", [{"id": 1, "score": 0.5}]).last_rejection


def binary_mode(body, **attributes):
    return None, body, [(f"ce_{key}", value.encode()) for key, value in (ATTRIBUTES | attributes).items()]


def structured_mode(body, **attributes):
    return {"specversion": "1.0", "data": body} | ATTRIBUTES | attributes


@pytest.mark.parametrize("mode", [binary_mode, structured_mode])
@pytest.mark.parametrize(
    "body",
    [
        {"predictions": [[0.1, 0.9], [0.8, 0.2]]},
        {"outputs": [{"name": "proba", "shape": [2, 2], "datatype": "FP32", "data": [0.1, 0.9, 0.8, 0.2]}]},
        {"outputs": [{"name": "proba", "shape": [2, 2], "datatype": "FP32", "data": [[0.1, 0.9], [0.8, 0.2]]}]},
    ],
)
def test_a_kserve_batch_is_a_prediction_for_each_row(mode, body):
    request = mode({"instances": [[1], [2]]}, type=RESPONSE.replace("response", "request"))
    driven = Driven(predictions={"format": "kserve", "fields": {"score": "output[1]"}}).send(
        "predictions", [request, mode(body)]
    )
    page = driven.send("labels", [{"id": "r1/0", "label": 1}, {"id": "r1/1", "label": 0}]).page
    assert (page("window_pairs", model="fraud-v2"), page("accuracy"), page("label_delay_seconds_sum")) == (2, 1, 120)
    assert page("records_total", outcome="skipped") == 1


def test_a_kserve_response_of_one_row_has_the_requests_id_and_its_outputs_by_name():
    outputs = [{"name": "class", "shape": [1], "data": [1]}, {"name": "p", "shape": [1, 1], "data": [0.75]}]
    driven = Driven(predictions={"format": "kserve", "fields": {"score": "outputs.p"}})
    driven.send("predictions", [binary_mode({"outputs": outputs})]).send("labels", [{"id": "r1", "label": 1}])
    assert driven.page("brier_score") == 0.0625
    driven.send("predictions", [binary_mode({"outputs": [{"name": "p", "shape": [3], "data": [0.5]}]})])
    assert "does not fill its shape" in driven.last_rejection
