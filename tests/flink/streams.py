"""Untidy streams, with the truth that they amount to."""

import json
import time
import uuid
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
from sklearn import datasets as toy_data
from sklearn import linear_model, model_selection

from tests.support import datasets

HOUR = 3600
AWKWARD = 'it\'s; -- "a\\b" /* ${X} é😀\n'
"""Text that means something to SQL, Java, JSONPath and templates."""

BINARY = {
    "task": "binary",
    "windows": ["1h", "24h"],
    "label_wait": "6h",
    "threshold": 0.4,
    "positive": ["1", AWKWARD],
    "negative": ["0"],
    "slices": ["user.region", AWKWARD.replace('"', "")],
    "predictions": {"fields": {"id": "request.id", "score": "output.proba[1]"}, "where": {"type": ["live", AWKWARD]}},
    "labels": {"fields": {"label": "review.outcome"}},
}
DIGITS = ["zero", "one", "2.0", AWKWARD]
MULTICLASS = {
    "task": "multiclass",
    "windows": ["1h", "all"],
    "window_by": "prediction",
    "classes": DIGITS,
    "top_k": [1, 2],
    "slices": ["$header.site"],
    "predictions": {"fields": {"id": ["$key", "frame"]}, "constants": {"model": AWKWARD}},
    "labels": {"fields": {"id": ["$key.camera", "frame"]}},
}


def spelled(seconds, n):
    when = datetime.fromtimestamp(seconds, UTC)
    zones = [when.astimezone(timezone(timedelta(minutes=minutes))).isoformat() for minutes in (330, -480)]
    texts = [when.isoformat().replace("+00:00", "Z"), str(when.replace(tzinfo=None)), str(seconds)]
    return [seconds, int(seconds * 1e3), int(seconds * 1e6), int(seconds * 1e9), *zones, *texts][n % 9]


class BinaryStream:
    """Three rounds of records. Each has labels for, corrections to and duplicates of what the others hold."""

    def __init__(self, size=3000):
        predictions, labels, _ = datasets.load(datasets.BINARY_SETS[0])
        label_of = {label["id"]: int(label["label"]) for label in labels}
        real = [(one["score"], label_of[one["id"]]) for one in predictions if one["id"] in label_of][:size]
        real += [(score, n % 2) for n, score in enumerate([0.0, 1.0, 0.5, 0.4, 0.1, 5e-324, 1 - 2**-53] * 2)]
        self.rounds = [{"predictions": [], "labels": []} for _ in range(3)]
        self.scores, self.truth, self._now = [], [], int(time.time())
        for n, (score, truth) in enumerate(real):
            self._add(n, score, truth)
        for records in self.rounds:
            self._add_bad(records)
        self._add_untidy(self.rounds[0])

    def _add(self, n, score, truth):
        rng = np.random.default_rng(n)
        at = self._now - int(rng.choice([600, 3 * HOUR])) - int(rng.integers(200)) + 0.25
        labelled_at = int(rng.choice([at - 30, at + 100, self._now - 300]))
        region = [{"region": "north"}, {"region": 7}, {"region": 7.0}, {"region": None}, {}][n % 5]
        prediction = {
            "type": ["live", AWKWARD][n % 2],
            "request": {"id": [n, str(n), float(n)][n % 3]},
            "timestamp": spelled(at, n),
            "output": {"proba": [1 - score, str(score) if n % 17 == 0 else score]},
            "user": region,
            BINARY["slices"][1]: [AWKWARD, True][n % 2],
        }
        predictions = [prediction] * (1 + (n % 7 == 0)) + [prediction | {"model": "shadow"}] * (n % 4 == 0)

        def label(value, when):
            spellings = [[0, "no", False, 0.0], [1, " YES ", True, 1.0]][value]
            return {"id": n, "timestamp": spelled(when, n + 1), "review": {"outcome": spellings[n % 4]}}

        labels = [label(truth, labelled_at)]
        labels += {0: labels, 1: [label(1 - truth, labelled_at - 20)]}.get(n % 6, [])
        if n % 11 == 0:
            labels = [label(truth, at - 7 * HOUR)] * (n % 2)
        else:
            self.scores.append(score)
            self.truth.append(truth)
        for stream, records in (("predictions", predictions), ("labels", labels)):
            for record in records:
                self.rounds[rng.integers(3)][stream].append(record)

    def _add_untidy(self, records):
        """Of a model of their own, so that the truth of the rest stands."""
        scores = [1.00001, -1e-7, float(np.float32(0.4)), 0.9, 0.9, 0.9]
        for n, (score, label) in enumerate(zip(scores, ["t", "N", "+1", "1\n", "\u00a00", "Y"], strict=True)):
            key, region = str(uuid.UUID(int=0xABCDEF << 90 | n)), [" north\t", "a\0b", " "][n % 3]
            common = {"type": "live ", "model": " untidy", "user": {"region": region}}
            records["predictions"].append(common | {"request": {"id": key}, "output": {"proba": [0, score]}})
            records["labels"].append({"id": key.upper(), "review": {"outcome": label}})

    def _add_bad(self, records):
        good = {"type": "live", "request": {"id": "bad"}, "output": {"proba": [0.5, 0.5]}}
        records["predictions"] += [b"{not json", b"[1]", b"\xff\x00", b"", None, good | {"type": "test"}]
        records["predictions"] += [good | {"output": {"proba": [0, bad]}} for bad in (1.5, "NaN", "x", {}, True, None)]
        records["predictions"] += [good | {"request": {"id": bad}} for bad in (None, "", [1], "x" * 2000)]
        records["predictions"] += [good | {"timestamp": bad} for bad in ("soon", "2026-02-30", self._now + 9 * HOUR)]
        records["labels"] += [{"id": 1, "review": {"outcome": bad}} for bad in (None, "maybe", "", [])]
        records["labels"] += [{"id": 1}, {"review": {"outcome": 1}}, b"7", None]


class MulticlassStream:
    """Four of scikit-learn's digits. Ids are made of the key and a field, and scores come in each of their shapes."""

    def __init__(self):
        features, truth = toy_data.load_digits(n_class=4, return_X_y=True)
        model = linear_model.LogisticRegression(max_iter=1000)
        scores = model_selection.cross_val_predict(model, features[:, 18:22], truth, method="predict_proba")
        self.predictions, self.labels, now = [], [], int(time.time())
        for n, (row, actual) in enumerate(zip(scores.tolist(), truth.tolist(), strict=True)):
            named = dict(zip(DIGITS, row, strict=True))
            shapes = [{"scores": row}, {"scores": named}, {"scores": named, "prediction": 2}, {"prediction": "one"}]
            shapes += [{"scores": {"zero": row[0], "2.0": row[2]}}, {"scores": [0.25] * 4}, {"scores": row}]
            camera, frame = f"cam/{n % 3}", {"frame": n // 3}
            when = {"timestamp": now - (3 * HOUR if n % 2 else 300)}
            headers = [("site", b"east")] if n % 5 else None
            self.predictions.append((camera.encode(), frame | when | shapes[n % 7], headers))
            key = json.dumps({"camera": camera}).encode()
            self.labels.append((key, frame | {"label": "unlisted" if n % 50 == 0 else DIGITS[actual]}, None))
            if n % 9 == 0:
                self.labels.append((key, frame | {"label": "one", "timestamp": now - 60}, None))
            if n % 10 == 0:
                self.labels.append((key, frame | {"label": "wrong", "timestamp": now - 90 * HOUR}, None))
        self.pairs = len(self.predictions)
        bad = [{}, {"scores": []}, {"scores": [0.5, 0.5]}, {"scores": {"one": 2}}, {"scores": 3}, {"prediction": []}]
        self.predictions += [(b"cam", {"frame": 0} | one, None) for one in bad] + [{"frame": 0, "prediction": "one"}]


def listed_differences():
    """For each difference that docs/flink.md lists: its words there, and a pair that only the daemon alone forms."""
    key = str(uuid.UUID(int=0xABCDEF << 90))
    return {
        "framing": (b'\x00\x00\x00\x00\x01{"id": 1, "score": 0.9, "model": "framing"}', {"id": 1, "label": 1}),
        "accent": ({"id": "caf\u00e9", "score": 0.9, "model": "accent"}, {"id": "cafe\u0301", "label": 1}),
        "UUID": ({"id": f"{key}/0", "score": 0.9, "model": "UUID"}, {"id": f"{key.upper()}/0", "label": 1}),
    }
