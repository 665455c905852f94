"""Choose C on held-out examples.

Values are tried from the smallest up, each from the duals of the one before, on examples that are
packed once. So a path costs little more than a fit at its largest value.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

from margrave._core import checks
from margrave._core.weights import Weights
from margrave._jit.decorators import working_time
from margrave._training.problem import Posed
from margrave._training.reach import by_class
from margrave.solvers.base import Memory, Solver
from margrave.solvers.registry import require

FOLDS = 5
ENOUGH_HELD_OUT = 30_000  # variables, after which "auto" needs no further fold
_ROUGHLY = 3  # times the final gap, which is near enough to compare scores
_STEPS = range(-3, 5)  # around the default, in half decades

Scores = dict[float, float]  # of each C


class Search(NamedTuple):
    values: Sequence[float] | None  # None tries those around the default
    cv: Any  # as `folds_of` takes it, if the user said

    @classmethod
    def of(cls, C: Any, cv: Any) -> Self | None:
        """Read the estimator's parameters; None if they ask for one fit alone."""
        if isinstance(C, str):
            checks.one_of("C, if not a number or a list of them,", C, ["auto"])
            return cls(None, cv)
        if isinstance(C, Iterable) and getattr(C, "shape", None) != ():
            if not (values := sorted({checks.positive("each C", value) for value in C})):
                raise ValueError("C is an empty list")
            return cls(values, cv)
        return None if cv is None else cls([] if C is None else [checks.positive("C", C)], cv)


class Path(NamedTuple):
    scores: Scores
    warm: tuple[Weights, Memory | None] | None  # how the run at the best value ended


def follow(
    posed: Posed,
    solver: Solver,
    values: Sequence[float] | None,
    score: Callable[[Weights], float],
    n_passes: int,
    seconds: float,
) -> Path:
    """Score each value, or with none the problem's own. None ends where scores fall for good."""
    if values is None or len(values) > 1:
        require(solver, lambda one: one.is_svm or one.is_likelihood, "choose among values of C")
    problem, deadline, is_open = posed.problem, working_time() + seconds, values is None
    scores: Scores = {}
    warm = best = None
    for C in [_stepped(problem.C, k) for k in _STEPS] if values is None else values or [problem.C]:
        at_C = by_class(dataclasses.replace(problem, C=C))
        run = posed._replace(problem=at_C).start(solver, seconds)
        if warm:
            run.resume(*warm, lambda same: same)
        run.run_passes(n_passes, _ROUGHLY * problem.tol, deadline)
        scores[C] = score(weights := run.weights())
        warm = None if solver.is_online else (weights, run.memory())
        if chosen(scores, problem.C) == C:
            best = warm
        elif is_open and C > problem.C:
            break
        if working_time() > deadline:
            break
    return Path(scores, best)


def chosen(scores: Scores, usual: float) -> float:
    """Return the best value, and of equals the nearest to the usual one."""
    return max(scores, key=lambda C: (scores[C], -abs(math.log(C / usual))))


def _stepped(C: float, n_steps: int) -> float:
    """Move along 1, 3, 10 and so on."""
    decade, is_three = divmod(round(2 * math.log10(C)) + n_steps, 2)
    return float(f"{1 + 2 * is_three}e{decade}") if n_steps else C
