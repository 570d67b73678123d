"""The reference file: each model's profile, as versioned JSON."""

import dataclasses
import os
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct

from streameval.core.config import MonitorConfig
from streameval.core.errors import ConfigError, Failure
from streameval.stats.features import FeatureProfile
from streameval.stats.histogram import Buckets
from streameval.stats.intervals import Mean, Share
from streameval.stats.profile import Profile
from streameval.stats.summary import OTHER
from streameval.stats.vectors import SUMS, Spread, VectorProfile, width_of

FORMAT_VERSION = 3

_Histogram = tuple[list[float], list[float], list[list[int | float]]]


class _Model(Struct):
    pairs: int
    predictions: int
    shares: dict[str, Share]
    errors: dict[str, Mean]
    classes: dict[str, int]
    scores: _Histogram | None
    labelled: _Histogram | None
    features: dict[str, tuple[int, _Histogram, float | None, dict[str, int]]] = {}
    """Since version 2, as are the key below and counts that are weights."""
    typical_weight: float = 1.0
    vectors: dict[str, dict[int, tuple[list[float], list[list[float]]]]] = {}
    """Since version 3. For each feature and length: the row of sums, and the axes of the spread."""


class _Header(Struct):
    streameval_reference: int


class _File(_Header):
    settings: dict[str, Any]
    models: dict[str, _Model]


class Reference:
    def __init__(self, profiles: dict[str, Profile]) -> None:
        self._profiles = profiles

    def of(self, model: str) -> Profile | None:
        """A model's own profile; failing that, the only one, which is how a new version meets its predecessor."""
        return next(iter(self._profiles.values())) if len(self._profiles) == 1 else self._profiles.get(model)


def save_reference(path: Path, settings: dict[str, Any], profiles: dict[str, Profile]) -> None:
    models = {
        model: {
            field.name: getattr(profile, field.name)
            for field in dataclasses.fields(profile)
            if field.name not in ("pr_curve", "read_classes", "read_evidence")
        }
        | {"features": {name: _without_ids(one)[:4] for name, one in profile.features.items()}}
        | {"vectors": {name: _stored_vectors(one) for name, one in profile.features.items() if one.vectors}}
        for model, profile in profiles.items()
        if profile.predictions or profile.pairs
    }
    content = {"streameval_reference": FORMAT_VERSION, "settings": settings, "models": models}
    draft = path.with_name(f"{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(msgspec.json.encode(content, enc_hook=lambda value: value.tolist()))
        draft.replace(path)
    except OSError as error:
        raise Failure(f"cannot write the reference {path}: {error.strerror}") from None


def load_reference(config: MonitorConfig, settings: dict[str, Any]) -> Reference | None:
    if config.reference is None:
        return None
    place = f"monitor {config.name}: the reference {config.reference}"
    try:
        content = Path(config.reference).read_bytes()
        version = msgspec.json.decode(content, type=_Header).streameval_reference
        if version > FORMAT_VERSION:
            raise ConfigError(f"{place} has format {version}, from a newer streameval; this one reads {FORMAT_VERSION}")
        file = msgspec.json.decode(content, type=_File)
        profiles = {name: _profile(model) for name, model in file.models.items()}
    except OSError as error:
        raise ConfigError(f"{place} cannot be read: {error.strerror}") from None
    except ConfigError:
        raise
    except ValueError as error:
        raise ConfigError(f"{place} is damaged, or was not written by `replay --save-reference`: {error}") from None
    for key, value in settings.items():
        if file.settings.get(key, value) != value:
            raise ConfigError(f"{place} was made with {key} {file.settings[key]}, not {value}; save it again")
    return Reference(profiles)


def _without_ids(feature: FeatureProfile) -> FeatureProfile:
    """A category that came only once may be somebody's id. It is pooled, as PSI would pool it."""
    categories: Counter[str] = Counter()
    for name, count in feature.categories.items():
        categories[name if count > 1 else OTHER] += count
    return feature._replace(categories=dict(categories))


def _stored_vectors(feature: FeatureProfile) -> dict[int, Any]:
    """A spread needs few digits. Without one, the sums are of no use, and may be somebody's vector."""
    rounded = np.vectorize(lambda number: float(f"{number:.5g}"))
    return {length: (sums, rounded(spread.axes)) for length, (sums, spread) in feature.vectors.items() if spread}


def _vectors(length: int, sums: list[float], axes: list[list[float]]) -> VectorProfile:
    if len(sums) != width_of(length) or len(axes) < 3 or {*map(len, axes)} != {len(sums[SUMS])}:
        raise ValueError("a vector's columns differ in length")
    return VectorProfile(np.array(sums), Spread(np.array(axes)))


def _profile(model: _Model) -> Profile:
    scores, labelled = (stored and _buckets(stored) for stored in (model.scores, model.labelled))
    profile = Profile(model.pairs, model.predictions, model.shares, model.errors, scores, model.classes, labelled)
    profile.typical_weight = model.typical_weight
    for name, (rows, numbers, mean, categories) in model.features.items():
        vectors = {length: _vectors(length, *own) for length, own in model.vectors.get(name, {}).items()}
        profile.features[name] = FeatureProfile(rows, _buckets(numbers), mean, categories, vectors)
    return profile


def _buckets(stored: _Histogram) -> Buckets:
    low, high, counts = np.array(stored[0]), np.array(stored[1]), np.array(stored[2])
    if not low.shape == high.shape == counts.shape[1:]:
        raise ValueError("a histogram's columns differ in length")
    return Buckets(low, high, counts)
