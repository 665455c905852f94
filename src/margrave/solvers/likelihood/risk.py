"""The part of a likelihood's objective that the examples give: −C Σ log p(truth)."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave._jit import kernel
from margrave._jit.arrays import Float64s, Int64s
from margrave.solvers.base import Problem


class Risk(Protocol):
    """Sums over examples, wherever they are."""

    n_parts: int  # in which it gives a gradient
    largest_value: float  # of any feature; known after the first gradient

    def add_gradient(
        self, weights: Weights, parts: Sequence[Weights], may_be_cut: bool = False
    ) -> tuple[float, float]:
        """Return the risk and the plain sum of the losses, and add the gradient to its parts.

        If it ``may_be_cut`` short, what has been added by then should be a fair sample.
        """

    def details(self) -> dict[str, Any]:
        """As for `Run`."""

    def close(self) -> None:
        """As for `Run`."""


class ThreadedRisk:
    """Each thread has a fixed share of the examples, so sums do not depend on timing."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.examples = problem, problem.examples
        self.n_parts = min(problem.n_threads, len(self.examples))
        self.largest_value = problem.oracle.features.largest_value
        self.workspaces = [Workspace() for _ in range(self.n_parts)]

    def add_gradient(
        self, weights: Weights, parts: Sequence[Weights], may_be_cut: bool = False
    ) -> tuple[float, float]:
        oracle, penalties = self.problem.oracle, self.problem.penalties
        order = np.random.default_rng(0).permutation(self.examples) if may_be_cut else self.examples
        losses = np.zeros(oracle.n_examples)

        def run(thread: int, first: int, last: int) -> None:
            target, work = parts[thread].but(takes_spills=True), self.workspaces[thread]
            _add_gradients(oracle, weights, penalties, order[first:last], target, losses, work)

        try:
            share_range(run, len(order), self.n_parts)
        finally:  # a pass that is cut short may still give a step
            for part in parts:
                oracle.features.mop_up(part)
        return float(np.sum(losses * penalties)), float(losses.sum())

    def details(self) -> dict[str, Any]:
        return {}

    def close(self) -> None:
        pass


@kernel
def _add_gradients(
    oracle: Oracle,
    weights: Weights,
    penalties: Float64s,
    examples: Int64s,
    gradient: Weights,
    losses: Float64s,
    work: Workspace,
) -> None:
    for position in range(len(examples)):
        example = visit(examples, position, work)
        step = penalties[example]
        losses[example] = oracle.add_gradient(example, weights, 1.0, step, gradient, work)
