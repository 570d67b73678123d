"""The kinds of model. A task is the one extension point: nothing outside this package asks which one it has."""

from typing import Any

from streameval.core.config import MonitorConfig
from streameval.tasks.base import Task
from streameval.tasks.binary import Binary
from streameval.tasks.class_codes import Classes
from streameval.tasks.classes.multiclass import Multiclass
from streameval.tasks.classes.multilabel import Multilabel
from streameval.tasks.detection.task import Detection
from streameval.tasks.proxy import PROXIED
from streameval.tasks.ranking import RankedLists
from streameval.tasks.rating import Rating
from streameval.tasks.regression import Regression

AnyTask = Task[Any]

TASKS: dict[str, type[AnyTask]] = {
    "binary": Binary,
    "multiclass": Multiclass,
    "multilabel": Multilabel,
    "regression": Regression,
    "detection": Detection,
    "ranking": RankedLists,
    "rating": Rating,
}


def make_task(config: MonitorConfig, classes: Classes | None = None) -> AnyTask:
    return (PROXIED if config.proxies else TASKS)[config.task](config, classes or Classes())
