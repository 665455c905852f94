"""The kinds of model that the commands handle. To add one, subclass `Task` and list it here."""

from typing import Any

from margrave.cli.tasks.base import Task
from margrave.cli.tasks.classifier import Classifier
from margrave.cli.tasks.hmm import HMM
from margrave.cli.tasks.multilabel import Multilabel
from margrave.cli.tasks.network import Network
from margrave.cli.tasks.parser import Parser
from margrave.cli.tasks.relations import Relations
from margrave.cli.tasks.tagger import Tagger

TASKS: tuple[type[Task], ...] = (Tagger, Classifier, Multilabel, Relations, Parser, HMM, Network)


def task_of(model: Any) -> Task:
    """Return the task that handles a loaded model."""
    kind = type(model).__name__
    for task in TASKS:
        if task.estimator == kind:
            return task()
    raise ValueError(f"a {kind} can be used only from Python")
