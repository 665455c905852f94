"""The kinds of model that the commands handle. To add one, subclass `Task` and list it here."""

from typing import Any

from margrave.cli.tasks.base import Task
from margrave.cli.tasks.classifier import ClassifierTask
from margrave.cli.tasks.hmm import HMMTask
from margrave.cli.tasks.multilabel import MultilabelTask
from margrave.cli.tasks.network import NetworkTask
from margrave.cli.tasks.parser import ParserTask
from margrave.cli.tasks.relations import RelationsTask
from margrave.cli.tasks.tagger import TaggerTask

TASKS: tuple[type[Task], ...] = (
    TaggerTask,
    ClassifierTask,
    MultilabelTask,
    RelationsTask,
    ParserTask,
    HMMTask,
    NetworkTask,
)


def task_of(model: Any) -> Task:
    """Return the task that handles a loaded model."""
    for task in TASKS:
        if task.estimator == model.kind:
            return task()
    raise ValueError(f"a {model.kind} can be used only from Python")
