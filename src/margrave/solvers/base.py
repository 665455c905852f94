"""What a solver is given, and what the shared loop asks of it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from margrave._core.arrays import Float64s, Int64s
from margrave._core.contract import Oracle, Workspace
from margrave._core.jit import kernel
from margrave._core.threads import share_range
from margrave._core.weights import Weights

SLACKS = ("linear", "squared")


@dataclass
class Problem:
    """Minimise ½‖w‖² + C Σ importance × ξ, or ξ² if ``squared``, over the oracle's examples."""

    oracle: Oracle
    importance: Float64s
    C: float
    squared: bool
    tol: float
    rng: np.random.Generator
    n_threads: int = 1

    @property
    def n_weights(self) -> int:
        return self.oracle.features.n_weights

    @property
    def penalties(self) -> Float64s:
        return self.C * self.importance

    def shuffled(self) -> Int64s:
        """Return the examples that count, in a new order."""
        return self.rng.permutation(np.flatnonzero(self.importance))

    def primal(self, weights: Weights) -> tuple[float, int]:
        """Return the objective, from a full pass of the oracle, and the worst answer's quality."""
        slacks = np.empty(self.oracle.n_examples)
        spaces = [Workspace() for _ in range(self.n_threads)]

        def measure(thread: int, first: int, last: int) -> None:
            _measure_slacks(self.oracle, weights, first, last, spaces[thread], slacks)

        share_range(measure, len(slacks), self.n_threads)
        return self.objective(weights, slacks), max(work.quality for work in spaces)

    def objective(self, weights: Weights, slacks: Float64s) -> float:
        with np.errstate(over="ignore"):
            risk = np.sum(self.penalties * (slacks**2 if self.squared else slacks))
        return weights.squared_norm() / 2 + float(risk)


@kernel
def _measure_slacks(
    oracle: Oracle, weights: Weights, first: int, last: int, work: Workspace, slacks: Float64s
) -> None:
    for example in range(first, last):
        work.upcoming = min(example + 1, last - 1)
        oracle.find(example, weights, 1.0, work)
        slacks[example] = max(work.loss - work.margin, 0.0)


class Run(ABC):
    """The state of one solver on one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.work = Workspace()
        self.training_loss = 0.0  # of the oracle's answers in the latest pass
        self.finished = False  # whether further passes would change nothing

    @abstractmethod
    def run_pass(self) -> Iterator[None]:
        """Make one pass over the data, yielding wherever it may be cut short."""

    @abstractmethod
    def weights(self) -> Weights:
        """Return the weights to use if training ended now. The next pass may overwrite them."""

    def dual(self) -> float | None:
        """Return a lower bound on the optimum, if the method has one."""
        return None

    def estimated_gap(self) -> float | None:
        """Guess the relative gap at no cost, so that the loop knows when to certify it."""
        return None


class Solver(BaseEstimator, ABC):  # type: ignore[misc]
    """A training method with its own options."""

    name: ClassVar[str]
    slacks: ClassVar[tuple[str, ...]] = SLACKS
    default_max_iter: ClassVar[int] = 1000

    @abstractmethod
    def _start(self, problem: Problem) -> Run:
        """Check the options, and begin."""


def storage_for(problem: Problem, rate: float) -> Any:
    """Choose the precision for a method with no certificate: float32, unless it could overflow."""
    largest_step = rate * problem.importance.max() * problem.oracle.features.largest_value
    return np.float32 if 1e-12 < largest_step < 1e12 else np.float64
