"""What both ways of writing a structure share: calling the user's code, and blaming it clearly."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from margrave._core import checks
from margrave._core.contract import Oracle
from margrave._core.sparse import is_sparse
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s

ROUNDING = 1e-6  # relative; leaves room for a user's float32 arithmetic


class Vector(NamedTuple):
    """A sparse vector. An index listed twice counts twice."""

    indices: Int64s
    values: Float64s

    def dot(self, w: Float64s) -> float:
        return float(self.values @ w[self.indices])

    def reach(self, w: Float64s) -> float:
        """Return the scale of the rounding error in `dot`."""
        return float(np.abs(self.values) @ np.abs(w[self.indices]))

    def minus(self, other: "Vector") -> "Vector":
        """Subtract, listing each index once and no zeros."""
        indices = np.concatenate([self.indices, other.indices])
        order = np.argsort(indices, kind="stable")  # merges two sorted runs in linear time
        indices, values = indices[order], np.concatenate([self.values, -other.values])[order]
        firsts = np.flatnonzero(np.diff(indices, prepend=-1))
        sums = np.add.reduceat(values, firsts)
        return Vector(indices[firsts[sums != 0]], sums[sums != 0])


def call(function: Callable[..., Any], method: str, where: str, *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        error.add_note(f"raised by the structure's {method}, on {where}")
        raise


def broken(method: str, where: str, problem: str) -> ValueError:
    return ValueError(f"{method}, on {where}: {problem}")


def name_example(example: int, suffix: str) -> str:
    return f"example {example} of X{suffix}"


class Case(ABC):
    """One example, and the structure's checked answers about it."""

    truth: Any  # in the form that `infer` returns

    def __init__(self, adapter: Any, x: Any, y: Any, where: str) -> None:
        self.adapter, self.x, self.y, self.where = adapter, x, y, where

    def ask(self, method: str, *arguments: Any) -> Any:
        return self.adapter.call(
            getattr(self.adapter.structure, method), method, self.where, *arguments
        )

    def require(self, holds: Any, method: str, problem: str) -> None:
        if not holds:
            raise broken(method, self.where, problem)

    def check_size(self, method: str, size: int) -> None:
        """Hold all examples to one number of features, which the first of them sets."""
        self.require(size, method, "it returned no features")
        known = self.adapter.n_weights = self.adapter.n_weights or size
        self.require(
            size == known, method, f"it returned {size} features, but the model has {known}"
        )

    @abstractmethod
    def check_truth(self) -> None:
        """Check all that can be checked without weights."""

    def check_output(self, output: Any) -> None:  # noqa: B027 (optional)
        """Check what training does not depend on."""

    def check_marginals(self, rng: np.random.Generator) -> None:  # noqa: B027 (optional)
        """Check any probabilities against their log-sum."""

    @abstractmethod
    def check_reach(self) -> None:
        """Check that the search gives the truth where the scores favour it."""

    @abstractmethod
    def infer(self, w: Float64s, loss_scale: float) -> Any:
        """Return the output that maximises its score plus ``loss_scale`` times its loss."""

    @abstractmethod
    def vector(self, output: Any) -> Vector: ...

    @abstractmethod
    def loss(self, output: Any) -> float: ...


AnyCase = TypeVar("AnyCase", bound=Case)


class Adapter(ABC, Generic[AnyCase]):
    """Trains and predicts with a copy of the user's structure."""

    case: type[AnyCase]
    way: ClassVar[str]
    required: ClassVar[tuple[str, ...]]
    searches: ClassVar[tuple[str, str]]  # the methods that maximise without and with the loss

    def __init__(self, structure: Any) -> None:
        self.given = structure
        self.structure = call(copy.deepcopy, "copying", "its way into the model", structure)
        self.exact = checks.flag("the structure's exact", getattr(structure, "exact", True))
        self.n_weights = 0  # until it is known
        self.call = call  # `check_structure` puts its own here

    def has(self, method: str) -> bool:
        return callable(getattr(self.structure, method, None))

    @property
    def can_augment(self) -> bool:
        return self.has(self.searches[1])

    def initialize(self, X: list[Any], y: list[Any]) -> None:
        if self.has("initialize"):
            self.call(self.structure.initialize, "initialize", "the training data", X, y)

    def restore(self, n_weights: int) -> None:
        """Take the place of the structure that a saved model was trained with."""
        self.n_weights = n_weights

    def cases(self, X: list[Any], y: list[Any] | None, suffix: str = "") -> list[AnyCase]:
        return [
            self.case(self, x, None if y is None else y[k], name_example(k, suffix))
            for k, x in enumerate(X)
        ]

    @abstractmethod
    def oracle(self, X: list[Any], y: list[Any]) -> Oracle: ...

    @abstractmethod
    def predict(self, X: list[Any], weights: Weights, n_threads: int) -> list[Any]: ...

    @abstractmethod
    def scorer(
        self, X: list[Any], y: list[Any], importance: Float64s, suffix: str, n_threads: int
    ) -> Callable[[Weights], float]: ...


def as_examples(given: Any, name: str) -> list[Any]:
    """List the examples; those of a matrix or a data frame are its rows."""
    if is_sparse(given):
        return list(given.tocsr())
    if isinstance(given, str | bytes | Mapping | set) or not isinstance(given, Iterable):
        raise TypeError(f"{name} must be a list of examples, not a {type(given).__name__}")
    return list(np.asarray(given) if hasattr(given, "columns") else given)


def as_labelled(X: Any, y: Any, suffix: str = "") -> tuple[list[Any], list[Any]]:
    X, y = as_examples(X, f"X{suffix}"), as_examples(y, f"y{suffix}")
    if len(X) != len(y):
        raise ValueError(f"X{suffix} has {len(X)} examples, but y{suffix} has {len(y)}")
    if not X:
        raise ValueError(f"X{suffix} holds no examples")
    return X, y


def as_numbers(values: Any, kinds: str) -> Any:
    """Return an array of one of these NumPy kinds, or None if the values are anything else."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in kinds or array.size == 0 else None


def describe(value: Any) -> str:
    if getattr(value, "ndim", 0):
        return f"an array of {getattr(value, 'dtype', 'values')} with shape {value.shape}"
    return f"{value!r:.60}"
