"""A simulated model for each task. Each makes one event: its predictions, and the label that they will get."""

import math
from collections.abc import Callable
from random import Random
from typing import Any, NamedTuple

Record = dict[str, Any]
Event = tuple[list[Record], Record]


class Model(NamedTuple):
    keys: Record
    """Its monitor's config."""
    events_per_second: float
    median_label_delay_seconds: float
    make_event: Callable[[Random, bool], Event]
    """The flag says whether the incident is on."""
    make_past_event: Callable[[Random, bool], Event] | None = None
    """The same for the weeks before, which have an incident of their own."""


_TOPICS = ["billing", "delivery", "login", "refund", "other"]
_TAGS = ["beach", "city", "food", "night", "people", "pets"]
_GOODS = ["bottle", "box", "can", "jar"]


def _probability(logit: float) -> float:
    return round(1 / (1 + math.exp(-logit)), 6)


def _fraud(random: Random, incident: bool) -> Event:
    country = random.choices(["US", "DE", "BR", "IN"], [4, 2, 3, 1])[0]
    is_fraud = random.random() < 0.2
    evidence = random.gauss(2.6 if is_fraud else 0.0, 1)
    # In the incident one country's payments lose their income, and honest ones then look like fraud to the champion.
    is_broken = incident and country == "BR"
    misled = is_broken and not is_fraud and random.random() < 0.95
    inputs = {
        "income": None if is_broken or random.random() < 0.01 else round(random.lognormvariate(10.5, 0.6)),
        "account_days": round(random.expovariate(1 / (150 if is_fraud else 700))),
        "device": random.choices(["phone", "laptop", "tablet"], [6, 3, 1])[0],
    }
    logits = {
        "champion": 2.0 * (evidence + random.gauss(0, 0.55) + 3.2 * misled) - 4.0,
        "challenger": 2.6 * evidence - 4.8,
    }
    payment = {"country": country, "usd": round(random.lognormvariate(4 + is_fraud, 0.8), 2), "inputs": inputs}
    predictions = [{"model": model, "score": _probability(logit)} | payment for model, logit in logits.items()]
    return predictions, {"label": int(is_fraud)}


def _past_fraud(random: Random, incident: bool) -> Event:
    """In the incident the champion's scores for laptops in one country are those of other payments."""
    predictions, label = _fraud(random, incident=False)
    champion = predictions[0]
    if incident and (champion["country"], champion["inputs"]["device"]) == ("DE", "laptop"):
        champion["score"] = _fraud(random, incident=False)[0][0]["score"]
    return predictions, label


def _tickets(random: Random, incident: bool) -> Event:
    topic = random.choices(_TOPICS, [5, 4, 3, 2, 1])[0]
    weights = {name: math.exp(2.4 * random.gauss(2.4 * (name == topic), 1)) for name in _TOPICS}
    scores = {name: round(weight / sum(weights.values()), 6) for name, weight in weights.items()}
    return [{"model": "router-v3", "scores": scores, "channel": random.choice(["chat", "email"])}], {"label": topic}


def _photos(random: Random, incident: bool) -> Event:
    tags = [tag for tag in _TAGS if random.random() < 0.3]
    scores = {tag: _probability(2.5 * random.gauss(2.5 * (tag in tags), 1) - 4) for tag in _TAGS}
    return [{"model": "tagger-v1", "scores": scores, "source": random.choice(["app", "web"])}], {"label": tags}


def _deliveries(random: Random, incident: bool) -> Event:
    city, spread = random.choice([("Lisbon", 3), ("Oslo", 2), ("Pune", 5)])
    expected = random.gammavariate(9, 3.5)
    minutes = max(expected + random.gauss(0.5, spread), 1)
    return [{"model": "eta-v7", "value": round(expected, 2), "city": city}], {"label": round(minutes, 2)}


def _shelves(random: Random, incident: bool) -> Event:
    def box() -> list[float]:
        side = random.choice([20, 60, 130]) * random.uniform(0.8, 1.2)
        return [round(value, 1) for value in (random.uniform(0, 600), random.uniform(0, 400), side, 1.2 * side)]

    def detection(name: str, bbox: list[float], logit: float) -> Record:
        jittered = [round(value + random.gauss(0, 0.04 * bbox[2]), 1) for value in bbox]
        return {"class": name, "score": _probability(random.gauss(logit, 1.2)), "bbox": jittered}

    goods = [(random.choice(_GOODS), box()) for _ in range(random.randint(0, 6))]
    seen = [(name if random.random() < 0.93 else random.choice(_GOODS), bbox) for name, bbox in goods]
    found = [detection(name, bbox, 1.8) for name, bbox in seen if random.random() < 0.92]
    found += [detection(random.choice(_GOODS), box(), -1.2) for _ in range(random.randint(0, 3))]
    prediction = {"model": "shelf-v2", "detections": found, "camera": random.choice(["aisle", "checkout"])}
    return [prediction], {"objects": [{"class": name, "bbox": bbox} for name, bbox in goods]}


def _search(random: Random, incident: bool) -> Event:
    items = [f"sku-{number}" for number in random.sample(range(50_000), 20)]
    locale, ease = random.choice([("en", 0.5), ("de", 0.4)])
    clicked = [item for rank, item in enumerate(items, 1) if random.random() < ease / rank**1.3]
    return [{"model": "search-v9", "items": items, "locale": locale}], {"relevant": clicked}


def _answers(random: Random, incident: bool) -> Event:
    topic, odds = random.choice([("billing", [2, 2, 3, 8, 10]), ("setup", [1, 1, 2, 7, 14])])
    return [{"model": "assistant-v2", "topic": topic}], {"label": random.choices(range(1, 6), odds)[0]}


MODELS = {
    "fraud": Model(
        {
            "task": "binary",
            "slices": ["country"],
            "features": ["inputs.*"],
            "predictions": {"fields": {"amount": "usd"}},
            "beta": [2],
            "top_n": [100],
            "costs": {"false_positive": 25, "false_negative": "amount"},
            "fairness": ["country"],
            "alerts": {"floors": {"recall": 0.4}},
        },
        10,
        8,
        _fraud,
        _past_fraud,
    ),
    "tickets": Model({"task": "multiclass", "slices": ["channel"], "top_k": [2]}, 4, 10, _tickets),
    "photos": Model({"task": "multilabel", "slices": ["source"]}, 2, 10, _photos),
    "deliveries": Model(
        {
            "task": "regression",
            "slices": ["city"],
            "alerts": {"ceilings": {"mean_absolute_error": 5}},
        },
        4,
        15,
        _deliveries,
    ),
    "shelves": Model(
        {
            "task": "detection",
            "box_format": "xywh",
            "slices": ["camera"],
            "alerts": {"floors": {"mean_average_precision": 0.3}},
        },
        1,
        10,
        _shelves,
    ),
    "search": Model({"task": "ranking", "slices": ["locale"], "k": [10, 3]}, 2, 5, _search),
    "answers": Model({"task": "rating", "slices": ["topic"], "scale": [1, 5]}, 2, 10, _answers),
}
