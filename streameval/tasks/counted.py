"""The tasks that Flink can count for."""

from collections.abc import Callable
from typing import Any

from streameval.config.schema import MonitorConfig
from streameval.tasks.classes import Classes
from streameval.tasks.counted_binary import BinaryCounting
from streameval.tasks.counted_multiclass import MulticlassCounting
from streameval.tasks.counting import Counting

COUNTINGS: dict[str, Callable[[Any, Classes], Counting]] = {"binary": BinaryCounting, "multiclass": MulticlassCounting}


def make_counting(config: MonitorConfig, classes: Classes) -> Counting:
    if config.task not in COUNTINGS:
        raise ValueError(f"the Flink job covers the tasks {' and '.join(COUNTINGS)}, but not {config.task}")
    return COUNTINGS[config.task](config, classes)
