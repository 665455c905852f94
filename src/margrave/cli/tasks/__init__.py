"""The kinds of model that the commands handle. To add one, make a `Task` and list it here."""

from typing import Any

from margrave.cli.tasks import classifier, hmm, multilabel, network, parser, relations, tagger
from margrave.cli.tasks.base import Task

_MODULES = tagger, classifier, multilabel, relations, parser, hmm, network
TASKS: list[Task] = [module.TASK for module in _MODULES]


def task_of(model: Any) -> Task:
    """Return the task that handles a loaded model."""
    for task in TASKS:
        if task.estimator == model.kind:
            return task
    raise ValueError(f"a {model.kind} can be used only from Python")
