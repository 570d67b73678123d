"""Live model quality from Kafka, as Prometheus gauges. The names in `__all__` are the whole Python API."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streameval.api.histogram import ScoreHistogram
    from streameval.api.ledger import Ledger
    from streameval.api.monitor import Monitor

__all__ = ["Ledger", "Monitor", "ScoreHistogram"]
_MODULES = {"Ledger": "ledger", "Monitor": "monitor", "ScoreHistogram": "histogram"}


def __getattr__(name: str) -> object:
    """The API is imported when it is first used, so that a command can prepare the process before numpy loads."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"streameval.api.{_MODULES[name]}"), name)
