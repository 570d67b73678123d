"""Live model quality from Kafka, as Prometheus gauges. `Monitor` and `ScoreHistogram` are the whole Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streameval.api import Monitor, ScoreHistogram

__all__ = ["Monitor", "ScoreHistogram"]


def __getattr__(name: str) -> object:
    """The API is imported when it is first used, so that a command can prepare the process before numpy loads."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("streameval.api"), name)
