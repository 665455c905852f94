"""What the commands need to know about one kind of model."""

from abc import ABC, abstractmethod
from collections.abc import Container
from typing import Any, ClassVar, NamedTuple

import margrave as mg
from margrave.cli.options import Fitting, Inferring, Reading
from margrave.cli.output import Grid


class Examples(NamedTuple):
    """A labelled file, ready for ``fit``."""

    X: Any
    y: Any
    layout: dict[str, Any]  # how it was read, as JSON; a model keeps it as `file_layout_`
    summary: str  # its size, such as "12 sequences, 140 tokens"
    sample_weight: list[float] | None = None


class Task(ABC):
    """The bridge between files and one estimator.

    A subclass is a dataclass. Its docstring is the help of ``margrave train NAME``, and its
    fields are the options that only this task has.
    """

    name: ClassVar[str]
    estimator: ClassVar[str]  # the name of the class in `margrave`
    reads_many: ClassVar[bool] = False  # training files can be read apart, and joined

    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """Return the estimator's parameters that this task's options set."""

    @abstractmethod
    def read_training(self, path: str, reading: Reading, dev: str | None) -> list[Examples]:
        """Read the training file and, in the same way, the development file if there is one."""

    @abstractmethod
    def predict(self, model: Any, path: str, reading: Reading) -> str:
        """Return the text of a file with the model's predictions in it."""

    @abstractmethod
    def evaluate(self, model: Any, path: str, reading: Reading) -> dict[str, Any]:
        """Return the model's scores on a labelled file, as JSON."""

    @abstractmethod
    def tabulate(self, scores: dict[str, Any]) -> list[Grid]:
        """Return the result of `evaluate` as tables."""

    @abstractmethod
    def describe(self, model: Any) -> dict[str, Any]:
        """Return "n_features", and what else ``inspect`` shows for this kind of model, as JSON."""

    def build(self, fitting: Fitting, quiet: bool) -> Any:
        """Return the estimator that the options ask for, not yet fitted."""
        estimator = getattr(mg, self.estimator)
        shared = self.shared_parameters(fitting, estimator().get_params(deep=False))
        return estimator(**shared | self.parameters(), verbose=int(not quiet))

    def shared_parameters(self, options: Inferring, known: Container[str]) -> dict[str, Any]:
        """Return what the options of all tasks set, refusing any that this estimator lacks."""
        given = options.parameters()
        for name in given:
            if name not in known:
                raise ValueError(f"a {self.name} model takes no --{name.replace('_', '-')}")
        return given

    def strongest_weights(self, model: Any, n: int) -> list[tuple[str, Any, float]]:
        """Return the model's largest weights, with features named as its training file has them."""
        return list(model.strongest_weights(n))

    def predict_confidence(self, model: Any, path: str, reading: Reading) -> str:
        """Return what `predict` does, with the probability of each predicted label."""
        raise ValueError(f"--confidence is for taggers, not for this {self.name} model")

    def end_to_end(self) -> "Task":
        """Return this task as one that ignores the mentions in files, and proposes its own."""
        raise ValueError(f"a {self.name} model takes no --end-to-end")

    def sources(self) -> list[str | None]:
        """Return the files that this task's options name, so that no output replaces them."""
        return []
