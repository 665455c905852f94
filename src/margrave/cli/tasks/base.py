"""What the commands need to know about one kind of model."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from margrave.cli.options import Reading
from margrave.cli.output import Grid


class Examples(NamedTuple):
    """A labelled file, ready for ``fit``."""

    X: Any
    y: Any
    layout: dict[str, Any]  # how it was read, as JSON; a model keeps it as `file_layout_`
    summary: str  # its size, such as "12 sequences, 140 tokens"


class Task(ABC):
    """The bridge between files and one estimator.

    A subclass is a dataclass. Its docstring is the help of ``margrave train NAME``, and its
    fields are the options that only this task has.
    """

    name: ClassVar[str]
    estimator: ClassVar[str]  # the name of the class in `margrave`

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
        """Return the facts that ``inspect`` shows only for this kind of model, as JSON."""

    def sources(self) -> list[str | None]:
        """Return the files that this task's options name, so that no output replaces them."""
        return []
