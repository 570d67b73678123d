"""The kinds of model. A task is the one extension point: nothing outside this package asks which one it has."""

from typing import Any

from streameval.config.schema import MonitorConfig
from streameval.tasks.base import Task
from streameval.tasks.binary import Binary
from streameval.tasks.classes import Classes
from streameval.tasks.detection import Detection
from streameval.tasks.multiclass import Multiclass
from streameval.tasks.multilabel import Multilabel
from streameval.tasks.regression import Regression

AnyTask = Task[Any]

TASKS: dict[str, type[AnyTask]] = {
    "binary": Binary,
    "multiclass": Multiclass,
    "multilabel": Multilabel,
    "regression": Regression,
    "detection": Detection,
}


def make_task(config: MonitorConfig, classes: Classes | None = None) -> AnyTask:
    return TASKS[config.task](config, classes or Classes())
