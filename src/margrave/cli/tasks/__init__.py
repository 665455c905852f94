"""The kinds of model that the commands handle. To add one, make a `Task` and list it here."""

from importlib import import_module
from typing import Any

from margrave.cli.tasks.base import Task

# Each estimator's module, which is imported only when a command needs it.
TASKS = {
    "EntityRecognizer": "entities",
    "SequenceTagger": "tagger",
    "Classifier": "classifier",
    "MultilabelClassifier": "multilabel",
    "EntityRelationExtractor": "relations",
    "DependencyParser": "parser",
    "HMM": "hmm",
    "BayesianNetwork": "network",
}


def task_named(name: str) -> Task:
    return import_module(f"{__name__}.{name}").TASK  # type: ignore[no-any-return]


def task_of(model: Any) -> Task:
    """Return the task that handles a loaded model."""
    if model.kind not in TASKS:
        raise ValueError(f"a {model.kind} can be used only from Python")
    return task_named(TASKS[model.kind])
