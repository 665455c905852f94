"""The one-slack cutting-plane method (Joachims, Finley and Yu 2009).

An iteration sums one output of every example into a single constraint, and solves a small problem
over such sums. Cached outputs are tried first; the oracle is asked, and a pass counted, only when
they no longer give a constraint that is violated enough.
"""

from collections.abc import Iterator

import numpy as np

from margrave._core.contract import Workspace, visit
from margrave._core.scratch import copy
from margrave._core.weights import Weights
from margrave._jit import kernel
from margrave._jit.arrays import Float64s, Int64s
from margrave.solvers.base import Memory, Problem, Run, Solver, chunks
from margrave.solvers.dual.planes import Planes
from margrave.solvers.dual.run import Dual, DualRun, cache_outputs, open_block
from margrave.solvers.dual.working_sets import gather_block, row_of
from margrave.solvers.limits import briefly
from margrave.solvers.state import keys, restore, snapshot

_CACHED_OUTPUTS = 10
_MOST_ITERATIONS = 30  # in a pass


class OneSlack(Solver):
    """The one-slack method, for linear slack, with a certified gap: ``solver="one-slack"``.

    Parameters
    ----------
    cache_mb : float, default=128
        The size of the summed constraints past which they are merged. Cached outputs may take half
        as much again.
    """

    bytes_per_weight = 24
    slacks = ("linear",)

    cache_mb: float = 128

    def _new_run(self, problem: Problem) -> Run:
        return _OneSlackRun(problem, self)


class _OneSlackRun(DualRun):
    """Its working sets are only a cache: their duals stay 0, and the planes hold the real ones."""

    checkpoint_keys = DualRun.checkpoint_keys | keys("planes", "best", "lowest", "latest")
    memory_kind = "planes 1"
    patience = np.iinfo(np.int64).max

    def __init__(self, problem: Problem, options: OneSlack) -> None:
        super().__init__(problem, options)
        self.state.sets.most_outputs = _CACHED_OUTPUTS
        self.state.sets.budget //= 2
        self.planes = Planes(options.cache_mb * 2**20, problem.n_weights)
        self.plane = Weights.zeros(problem.n_weights)
        # The iterates swing, so the best so far is kept.
        self.best, self.lowest = Weights.zeros(problem.n_weights), np.inf
        self.latest: float | None = None  # the objective when the oracle was last asked

    def run_pass(self) -> Iterator[None]:
        examples = self.problem.examples
        primal = self._ask(examples) if self.latest is None else self.latest
        yield from self._iterate(examples, primal - self.state.value)
        self.latest = self._ask(examples)

    def _ask(self, examples: Int64s) -> float:
        """Cache the oracle's answers at the current weights, and return their objective."""
        state = self.state
        primal = self.measure(state.weights, self.answers)
        self.training_loss = float(self.answers.losses.sum())
        # Zero weights can be within tol of the optimum when C is small, but they predict nothing.
        if len(self.planes.duals) and primal < self.lowest:
            self.best, self.lowest = Weights.of(state.weights.values), primal
        self.gap = self.lowest - state.value
        for some in chunks(examples):
            cache_outputs(self.answers, state, some, self.work)
        state.sets.enforce_budget()
        return primal

    def _iterate(self, examples: Int64s, pass_gap: float) -> Iterator[None]:
        """Add planes from the cache until they have closed half of this gap."""
        problem, state = self.problem, self.state
        for _ in range(_MOST_ITERATIONS):
            totals = np.zeros(2)  # the plane's loss and violation
            for some in chunks(examples):
                _sum_plane(state, problem.importance, some, self.plane, totals, self.work)
            gap = state.weights.squared_norm() / 2 + problem.C * totals[1] - state.value
            self._add_plane(totals[0], min(gap, self.lowest - state.value) / 20)
            yield
            if gap <= pass_gap / 2:
                break

    def _add_plane(self, loss: float, precision: float) -> None:
        """Add the plane that has been summed, and solve the restricted problem again."""
        self.planes.add(self.plane, loss)
        self.planes.solve(self.problem.C, precision)
        self.planes.thin(self.plane)
        self.planes.combine(self.state.weights)
        self.state.value = self.planes.value()

    def salvage(self) -> None:
        if len(self.planes.duals):
            return
        problem, totals = self.problem, np.zeros(2)
        self.plane.values[:] = 0
        with briefly():  # a sum over only some examples is a valid constraint too
            for some in chunks(problem.shuffled()):
                cache_outputs(problem.oracle, self.state, some, self.work)
                _sum_plane(self.state, problem.importance, some, self.plane, totals, self.work)
        self._add_plane(totals[0], 0.0)

    def weights(self) -> Weights:
        return self.best if self.lowest < np.inf else self.state.weights

    def dual(self) -> float:
        return float(self.planes.duals @ self.planes.losses) - self.state.weights.squared_norm() / 2

    def conditions(self) -> Memory:
        return super().conditions() | {"importance": self.problem.importance.copy()}

    def memory(self) -> Memory:
        return super().memory() | {"planes": snapshot(self.planes)}

    def adopt(self, weights: Weights, memory: Memory) -> None:
        super().adopt(weights, memory)
        restore(memory["planes"], self.planes)
        self.planes.duals *= self.problem.C / max(self.planes.duals.sum(), self.problem.C)
        self.planes.solve(self.problem.C, 0.0)
        self.planes.combine(self.state.weights)
        self.state.value = self.planes.value()


@kernel
def _sum_plane(
    dual: Dual,
    importance: Float64s,
    examples: Int64s,
    plane: Weights,
    totals: Float64s,
    work: Workspace,
) -> None:
    for position in range(len(examples)):
        example = visit(examples, position, work)
        gather_block(dual.sets, dual.features, example, work)
        dual.features.prefetch_gathered(dual.weights, work)
        block, worst, slack = open_block(dual, example, work), -1, 0.0
        for output in range(len(block.duals)):
            block.idle[output] += 1
            if dual.violations.data[output] > slack:
                worst, slack = output, dual.violations.data[output]
        if worst >= 0:
            block.idle[worst] = 0
            copy(row_of(block, worst)[0], dual.per_part.data, len(block.parts))
            dual.features.add_gathered(dual.per_part, importance[example], plane, work)
            totals[0] += importance[example] * block.losses[worst]
            totals[1] += importance[example] * slack
