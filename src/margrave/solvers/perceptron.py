"""The structured perceptron (Collins 2002).

Predict ŷ, and add rate × (φ(x, y*) − φ(x, ŷ)). It minimises no objective, and has no certificate.
"""

from collections.abc import Iterator

import numpy as np

from margrave._core import checks
from margrave._core.arrays import Float64s, Int64s
from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.jit import kernel
from margrave._core.records import Record
from margrave._core.threads import stretches
from margrave._core.weights import Weights, add_each
from margrave.solvers.base import Problem, Run, Solver, storage_for


class Perceptron(Solver):
    """The structured perceptron: ``solver="perceptron"``.

    Parameters
    ----------
    average : bool, default=True
        Return the mean of the weights after each example, which generalises better than the last.
    rate : float, default=1.0
        The size of an update.
    """

    name = "perceptron"
    default_max_iter = 10
    _loss_scale = 0.0

    def __init__(self, *, average: bool = True, rate: float = 1.0) -> None:
        self.average = average
        self.rate = rate

    def _start(self, problem: Problem) -> Run:
        average, rate = checks.flag("average", self.average), checks.positive("rate", self.rate)
        return _PerceptronRun(problem, average, rate, self._loss_scale)


class MarginPerceptron(Perceptron):
    """The perceptron with loss-augmented inference: ``solver="margin-perceptron"``.

    It goes on updating until the truth leads every output by that output's loss.

    Parameters
    ----------
    average : bool, default=True
        Return the mean of the weights after each example.
    rate : float, default=0.1
        The size of an update. A smaller one asks for a wider margin.
    """

    name = "margin-perceptron"
    _loss_scale = 1.0

    def __init__(self, *, average: bool = True, rate: float = 0.1) -> None:
        super().__init__(average=average, rate=rate)


class _State(Record):
    weights: Weights
    lateness: Weights  # Σ (steps before an update) × update: what the mean has missed
    rates: Float64s
    average: bool
    loss_scale: float
    n_steps: int = 0
    n_updates: int = 0


class _PerceptronRun(Run):
    def __init__(self, problem: Problem, average: bool, rate: float, loss_scale: float) -> None:
        super().__init__(problem)
        self.state = _State(
            weights=Weights.zeros(problem.n_weights, storage_for(problem, rate)),
            lateness=Weights.zeros(problem.n_weights * average, storage_for(problem, rate)),
            rates=rate * problem.importance,
            average=average,
            loss_scale=loss_scale,
        )

    def run_pass(self) -> Iterator[None]:
        order, state = self.problem.shuffled(), self.state
        self.training_loss, state.n_updates = 0.0, 0
        for first, last in stretches(0, len(order)):
            self.training_loss += _train(self.problem.oracle, state, order[first:last], self.work)
            yield
        self.finished = state.n_updates == 0 and not state.average

    def weights(self) -> Weights:
        state = self.state
        if not state.average or state.n_steps == 0:
            return state.weights
        mean = Weights.zeros(self.problem.n_weights, state.weights.values.dtype)
        np.divide(state.lateness.values, state.n_steps, out=mean.values)
        np.subtract(state.weights.values, mean.values, out=mean.values)
        return mean


@kernel
def _train(oracle: Oracle, state: _State, examples: Int64s, work: Workspace) -> float:
    loss = 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, state.weights, state.loss_scale, work)
        if work.difference.ids.size:
            oracle.features.expand(example, work.difference.ids, work.vectors)
            amounts, rate = work.difference.amounts.data, state.rates[example]
            add_each(work.vectors, amounts, rate, state.weights)
            if state.average:
                add_each(work.vectors, amounts, rate * state.n_steps, state.lateness)
            loss += work.loss
            state.n_updates += 1
        state.n_steps += 1
    return loss
