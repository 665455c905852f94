"""The latent structured SVM, by the concave-convex procedure (Yu and Joachims 2009).

An example's slack is max over all outputs of (Δ + w·φ), less the max of w·φ over the completions of
its truth. Fixing one completion gives an ordinary SVM, whose objective bounds the latent one from
above, and touches it at the weights that chose the completion. So solving that SVM cannot raise the
latent objective. A solver stops short of the optimum, though, so each round is checked.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from margrave._core.contract import Oracle, Workspace
from margrave._core.weights import Weights
from margrave._jit.decorators import working_time
from margrave._models.base import Completer
from margrave.solvers.base import Problem, Run, Solver

_ROUGHLY = 1.5  # times tol, for a solver's estimate of its gap, which lags behind the true one
# Times that gap, this is the least share of the objective by which a round must lower it.
_WORTHWHILE = 1 / 3


class Rounds(Run):
    """To the shared loop, a round is a pass. It keeps the latest completion in its problem."""

    def __init__(self, problem: Problem, solver: Solver, complete: Completer, n_passes: int):
        super().__init__(problem)
        self.solver, self.complete, self.n_passes = solver, complete, n_passes
        self.gap = _ROUGHLY * problem.tol  # at which a round ends
        self.inner: Run | None = None  # of the round in hand
        self.kept: Weights | None = None
        self.value = math.inf  # of the objective at those weights

    def run_pass(self) -> Iterator[None]:
        problem = self.problem
        # It starts cold, as a solver's cached outputs are differences from the earlier truth.
        self.inner = inner = self.solver._start(dataclasses.replace(problem))
        deadline = working_time() + self.seconds_left()
        inner.run_passes(self.n_passes, self.gap, deadline)
        self.training_loss, weights = inner.training_loss, Weights.of(inner.weights().values)
        value, oracle, verdict = self._judge(weights)
        self.finished = not value < self.value * (1 - _WORTHWHILE * self.gap)
        if value <= self.value:
            self.kept, self.value, problem.oracle = weights, value, oracle
            self.work.quality = verdict.quality
        self.work.faulty_example = max(
            own.faulty_example for own in (self.work, inner.work, verdict)
        )
        self.inner = None if self.kept else inner
        yield

    def run_passes(self, count: int, gap: float = -1.0, deadline: float = math.inf) -> None:
        """Rounds have no gap of their own, so a rough one is for the solver."""
        self.gap = max(self.gap, gap)
        super().run_passes(count, deadline=deadline)

    def weights(self) -> Weights:
        """Until a round has ended, these are the solver's own."""
        if self.kept is None and self.inner:
            return self.inner.weights()
        return self.kept or Weights.zeros(self.problem.n_weights)

    def primal(self, weights: Weights) -> float:
        if weights is self.kept:
            return self.value
        value, _, verdict = self._judge(weights)
        self.work.absorb(verdict)
        return value

    def details(self) -> dict[str, Any]:
        return {"value": self.value if self.kept else None}

    def _judge(self, weights: Weights) -> tuple[float, Oracle, Workspace]:
        """Return the latent objective, the oracle of the best completion, and their quality."""
        problem, precise, verdict = self.problem, weights.but(is_precise=True), Workspace()
        oracle, answers = self.complete(precise, verdict), problem.new_answers(keeps_outputs=False)
        answers.ask(oracle, precise, problem.examples, verdict)
        return problem.objective(weights, answers.slacks), oracle, verdict
