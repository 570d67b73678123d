"""The tasks that Flink can count for."""

from collections.abc import Callable
from typing import Any

from streameval.core.config import MonitorConfig
from streameval.flink.tasks.binary import BinaryCounting
from streameval.flink.tasks.counting import Counting
from streameval.flink.tasks.multiclass import MulticlassCounting
from streameval.tasks.classes.codes import Classes

COUNTINGS: dict[str, Callable[[Any, Classes], Counting]] = {"binary": BinaryCounting, "multiclass": MulticlassCounting}


def make_counting(config: MonitorConfig, classes: Classes) -> Counting:
    if config.task not in COUNTINGS:
        raise ValueError(f"the Flink job covers the tasks {' and '.join(COUNTINGS)}, but not {config.task}")
    return COUNTINGS[config.task](config, classes)
