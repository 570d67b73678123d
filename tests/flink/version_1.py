"""What Flink read to write the records in `version_1/`. Those records are released: never make them anew."""

from pathlib import Path

from tests.support.engine import T0

FOLDER = Path(__file__).with_name("version_1")
_COMMON = {"name": "m", "windows": ["5m", "1h"], "slices": ["country"], "counts_topic": "counts"}
_COMMON |= {"predictions": {"topic": "predictions"}, "labels": {"topic": "labels"}}
MONITORS = {
    "binary": _COMMON | {"task": "binary"},
    "multiclass": _COMMON | {"task": "multiclass", "classes": ["a", "b", "c"], "top_k": [2]},
}
_PAYLOADS = {
    "binary": [
        ({"score": 0.9}, 1),
        ({"score": 0.7}, 0),
        ({"score": 0.2}, 1),
        ({"score": 0.0}, 0),
        ({"prediction": 1}, 1),
    ],
    "multiclass": [
        ({"scores": [0.7, 0.2, 0.1]}, "a"),
        ({"scores": {"a": 0.6, "b": 0.4}}, "b"),
        ({"prediction": "c"}, "c"),
    ],
}


def records_of(task):
    """Pairs a minute apart, then a duplicate of each kind, a correction, and a bad record."""
    predictions, labels = [], []
    for n, (prediction, label) in enumerate(_PAYLOADS[task]):
        predictions.append({"id": n, "timestamp": T0 + 60 * n, "country": "FR" if n else None} | prediction)
        labels.append({"id": n, "timestamp": T0 + 60 * n + 7, "label": label})
    earlier = labels[0] | {"timestamp": T0 + 2, "label": labels[1]["label"]}
    return {"predictions": [*predictions, predictions[0], b"{"], "labels": [earlier, *labels, labels[1]]}
