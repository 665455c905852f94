"""What a solver is given, and what the shared loop asks of it."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator

from margrave._core import checks
from margrave._core.contract import EXACT, HEURISTIC, Oracle, Workspace
from margrave._core.oracles.answers import Answers
from margrave._core.threads import stretches
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import working_time
from margrave.solvers.limits import SecondsLeft, no_limit, within
from margrave.solvers.registry import HOMES, SLACKS, require
from margrave.solvers.regularizers import Regularizer
from margrave.solvers.state import keys

# Users pickle a memory, so it holds only dicts, lists, numbers, strings and arrays.
Memory = dict[str, Any]
Carry = Callable[[Weights], Weights]  # from an earlier model's layout to the present one
_OPTION_CHECKS: dict[Any, Callable[..., Any]] = {
    bool: checks.flag,
    float: checks.positive,
    int: checks.integer,
    int | None: checks.integer,
}


@dataclass
class Problem:
    """Minimise the regulariser + C Σ importance × ξ, or ξ² if ``squared``."""

    oracle: Oracle
    importance: Float64s
    C: float
    squared: bool
    tol: float
    rng: np.random.Generator
    n_threads: int = 1
    is_partial: bool = False  # one batch of a stream
    is_shard: bool = False  # its changes are added to others', so they must be plain and float64
    n_seen: int = 0  # examples in the stream's earlier batches
    regularizer: Regularizer = field(default_factory=Regularizer)
    definition: str = ""  # of the loss, the rules and then the data; if it changes, fits start cold

    checkpoint_keys = keys("rng")

    @property
    def n_examples(self) -> int:
        """Count the examples that have any weight, those of earlier batches too."""
        return self.n_seen + int(np.count_nonzero(self.importance))

    @property
    def n_weights(self) -> int:
        return self.oracle.features.n_weights

    @property
    def penalties(self) -> Float64s:
        return self.C * self.importance

    @property
    def examples(self) -> Int64s:
        """Return the examples that have any weight."""
        return np.flatnonzero(self.importance)

    def shuffled(self) -> Int64s:
        return self.rng.permutation(self.examples)

    def new_answers(self, *, keeps_outputs: bool) -> Answers:
        return Answers.room_for(self.oracle, self.n_threads, keeps_outputs)

    def objective(self, weights: Weights, slacks: Float64s) -> float:
        slacks = np.maximum(slacks, 0)
        with np.errstate(over="ignore"):
            risk = np.sum(self.penalties * (slacks**2 if self.squared else slacks))
        return self.regularizer.value(weights.values) + float(risk)


class Run(ABC):
    """The state of one solver on one problem."""

    checkpoint_keys = keys("problem", "work", "finished")
    memory_kind: str  # names the keys of its memory and their meaning, with a version
    may_round = False  # in `train_on`, as `Workspace` has it

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.work = Workspace()
        self.training_loss = 0.0  # of the oracle's answers in the latest pass
        self.finished = False  # whether further passes would change nothing
        self.seconds_left: SecondsLeft = no_limit  # for a pass that cannot yield often

    @abstractmethod
    def run_pass(self) -> Iterator[None]:
        """Make one pass over the data, yielding wherever it may be cut short."""

    def salvage(self) -> None:  # noqa: B027
        """Leave useful weights after a pass was cut, if need be by a step taken `briefly`."""

    def run_timed_pass(self, seconds_left: SecondsLeft) -> bool:
        """Make as much of a pass as there is time for, and say whether that was all of it."""
        self.seconds_left = seconds_left
        with within(seconds_left):
            if all(seconds_left() > 0 for _ in self.run_pass()):
                return True
        self.salvage()
        return False

    def train_on(self, examples: Int64s, kernel: Callable[..., float], *own: Any) -> Iterator[None]:
        """Call ``kernel(*own, chunk, work)`` on each chunk; its results sum to the loss."""
        self.training_loss = 0.0
        for chunk in chunks(examples):
            self.work.may_round = self.may_round
            try:
                self.training_loss += kernel(*own, chunk, self.work)
            finally:
                self.work.may_round = False
            yield

    def run_passes(self, count: int, gap: float = -1.0, deadline: float = math.inf) -> None:
        """Make passes outside the shared loop, until this estimated gap or working time."""
        for _ in range(count):
            if not self.run_timed_pass(lambda: deadline - working_time()) or self.finished:
                return
            if (estimate := self.estimated_gap()) is not None and estimate <= gap:
                return

    @abstractmethod
    def weights(self) -> Weights:
        """Return the weights to use if training ended now. The next pass may overwrite them."""

    def primal(self, weights: Weights) -> float:
        """Return the objective, from a full pass of the oracle, whose quality ``work`` notes."""
        return self.measure(weights, self.problem.new_answers(keeps_outputs=False))

    def measure(self, weights: Weights, answers: Answers) -> float:
        """Like `primal`, and leave the pass in ``answers``."""
        problem = self.problem
        if self.work.quality == HEURISTIC:  # earlier answers were legal, which is all a dual needs
            self.work.quality = EXACT
        answers.ask(problem.oracle, weights.but(is_precise=True), problem.examples, self.work)
        if problem.oracle.is_audited:
            self.audit(weights, answers.slacks)
        return problem.objective(weights, answers.slacks)

    def audit(self, weights: Weights, slacks: Float64s) -> None:  # noqa: B027
        """Report a fault if a cached output is more violated than the oracle's answer."""

    def conclude(self) -> None:  # noqa: B027
        """Free what only further passes need."""

    def dual(self) -> float | None:
        """Return a lower bound on the optimum, if the method has one."""
        return None

    def estimated_gap(self) -> float | None:
        """Guess the relative gap at no cost, so that the loop knows when to certify it."""
        return None

    def details(self) -> dict[str, Any]:
        """Return what else the latest pass's entry in the history should hold."""
        return {}

    def close(self) -> None:  # noqa: B027
        """Release what lies outside this process."""

    def memory(self) -> Memory | None:
        """Return what a later run needs to go on from this one, without the training data."""
        return None

    def resume(self, weights: Weights, memory: Memory | None, carry: Carry) -> None:  # noqa: B027
        """Start from an earlier fit as far as is sound, and leave its memory as it is."""

    def conditions(self) -> Memory:
        """Return the entries that a memory must have for this run to go on from it."""
        return {"kind": self.memory_kind}

    def matches(self, memory: Memory) -> bool:
        conditions = self.conditions().items()
        return all(key in memory and np.array_equal(memory[key], own) for key, own in conditions)


def option(default: Any, **limits: Any) -> Any:
    """Declare a solver's option with ``choices``, or with limits for its type's check."""
    return field(default=default, metadata=limits)


@dataclass_transform(kw_only_default=True, eq_default=False)
class Solver(BaseEstimator, ABC):  # type: ignore[misc]
    """A training method. One in the registry declares its options as a dataclass does.

    An option is checked by its type: a number must be above 0, unless `option` says otherwise.
    """

    name: ClassVar[str]  # as in the registry
    slacks: ClassVar[tuple[str, ...]] = SLACKS
    default_max_iter: ClassVar[int] = 1000
    is_online: ClassVar[bool] = False  # it can learn from a stream of batches
    is_threaded: ClassVar[bool] = False  # its steps depend on the number of threads
    needs_loss: ClassVar[bool] = True
    is_svm: ClassVar[bool] = True  # it minimises the objective of `Problem`
    is_likelihood: ClassVar[bool] = False  # so its scores are log-probabilities
    takes_regularizer: ClassVar[bool] = False  # any `Regularizer`, and not only ½‖w‖²
    cluster_method: ClassVar[str | None] = None  # a key of `cluster.runs`, if it can train on one
    kernels: ClassVar[tuple[Any, ...]] = ()  # those that take long to compile
    bytes_per_weight: ClassVar[int] = 8  # the least that it writes, however sparse the data

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, home in HOMES.items():
            if f"{cls.__module__}:{cls.__name__}" == f"margrave.solvers.{home}":
                dataclass(cls, kw_only=True, repr=False, eq=False)
                cls.name, cls.__module__ = name, "margrave.solvers"  # which a pickle then names

    def _checked(self, problem: Problem) -> Self:
        """Return a copy whose options are checked, if this solver can train the problem."""
        if type(problem.regularizer) is not Regularizer:
            require(self, lambda one: one.takes_regularizer, "train with this regularizer")
        solver = copy.copy(self)
        for one in fields(self):
            check = checks.one_of if "choices" in one.metadata else _OPTION_CHECKS[one.type]
            if (value := getattr(self, one.name)) is not None or one.default is not None:
                setattr(solver, one.name, check(one.name, value, **one.metadata))
        return solver

    def _start(self, problem: Problem) -> Run:
        return self._checked(problem)._new_run(problem)

    def _serial(self) -> "Solver":
        """Return the solver that a cluster's worker runs on its shard."""
        return self

    @abstractmethod
    def _new_run(self, problem: Problem) -> Run:
        """Begin, with options that are checked."""


def chunks(examples: Int64s, quick: int = 0) -> Iterator[Int64s]:
    """Cut examples into pieces, between which Ctrl-C and the time limit are noticed."""
    return (examples[first:last] for first, last in stretches(0, len(examples), quick))
