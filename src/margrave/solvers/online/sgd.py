"""Stochastic subgradient descent (Ratliff et al. 2007; Shalev-Shwartz et al. 2007).

Each of the n examples owns ‖w‖² / 2n of the regulariser. Step t, at the rate η = 2n / (t + 2),
shrinks w by η / n and adds a multiple of the most violated output's δφ. That multiple is the
subgradient's, ηC or 2ηCξ, taken at the step's end rather than its start. So no step overshoots the
margin, and the rate needs no tuning. Iterate t counts t² in the average.
"""

import numpy as np

from margrave._core import checks
from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.weights import add_each
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import kernel
from margrave._jit.simd import dot
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.online.averaging import note_iterate, note_update
from margrave.solvers.online.run import Iterate, OnlineRun
from margrave.solvers.sparse_sum import SparseSum, sum_vectors

_POWER = 2


class SGD(Solver):
    """Stochastic subgradient descent on the structured SVM: ``solver="sgd"``.

    Parameters
    ----------
    average : bool, default=True
        Return a weighted mean of the iterates, which is nearer the optimum than the last.
    n_examples : int, optional
        For ``partial_fit``: the size of the whole training set. By default every example passed
        counts as a new one, so several passes act like a larger C.
    """

    default_max_iter = 100
    is_online = True

    average: bool = True
    n_examples: int | None = None

    def _new_run(self, problem: Problem) -> Run:
        n_examples = 0 if self.n_examples is None else checks.integer("n_examples", self.n_examples)
        return _SGDRun(problem, checks.flag("average", self.average), n_examples)


class _SGDRun(OnlineRun):
    power = _POWER
    memory_kind = "sgd 1"

    def __init__(self, problem: Problem, average: bool, n_examples: int) -> None:
        super().__init__(problem, np.float64, average)
        n_examples = (problem.is_partial and n_examples) or problem.n_examples
        self.penalties, self.table = n_examples * problem.penalties, SparseSum()

    def train(self, examples: Int64s) -> float:
        oracle, squared = self.problem.oracle, self.problem.squared
        return _train(oracle, self.state, self.penalties, squared, examples, self.table, self.work)


@kernel
def _train(
    oracle: Oracle,
    state: Iterate,
    penalties: Float64s,  # times the number of examples
    squared: bool,
    examples: Int64s,
    table: SparseSum,
    work: Workspace,
) -> float:
    loss = 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        state.n_steps += 1
        shrinkage = 2 / (state.n_steps + 2)
        state.scale *= 1 - shrinkage
        oracle.find(example, state.vector, 1 / state.scale, work)
        slack = work.loss - state.scale * work.margin
        if slack > 0 and work.difference.ids.size:
            oracle.features.expand(example, work.difference.ids, work.vectors)
            amounts = work.difference.amounts.data
            difference = sum_vectors(table, work.vectors, amounts)[1]
            norm = dot(difference, difference)
            rate = shrinkage * penalties[example]
            step = slack / (norm + 0.5 / rate) if squared else min(rate, slack / norm)
            if norm > 0:
                add_each(work.vectors, amounts, step / state.scale, state.vector)
                note_update(state.average, work.vectors, amounts, step / state.scale)
            loss += work.loss
        note_iterate(state.average, float(state.n_steps) ** _POWER, state.scale)
    return loss
