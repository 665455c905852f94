"""The structured perceptron (Collins 2002).

Predict ŷ, and add rate × (φ(x, y*) − φ(x, ŷ)). It minimises no objective, and has no certificate.
"""

from collections.abc import Iterator

from margrave._core import checks
from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.weights import add_each
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.decorators import kernel
from margrave.solvers.base import Problem, Run, storage_for
from margrave.solvers.online.averaging import note_iterate, note_update
from margrave.solvers.online.run import Iterate, MistakeSolver, OnlineRun


class Perceptron(MistakeSolver):
    """The structured perceptron: ``solver="perceptron"``.

    Parameters
    ----------
    average : bool, default=True
        Return the mean of the weights after each example, which generalises better than the last.
    rate : float, default=1.0
        The size of an update.
    """

    bytes_per_weight = 4
    cluster_method = "mixing"

    average: bool = True
    rate: float = 1.0

    def _new_run(self, problem: Problem) -> Run:
        average, rate = checks.flag("average", self.average), checks.positive("rate", self.rate)
        return _PerceptronRun(problem, average, rate, float(self.needs_loss))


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

    needs_loss = True

    rate: float = 0.1


class _PerceptronRun(OnlineRun):
    memory_kind = "perceptron 1"

    def __init__(self, problem: Problem, average: bool, rate: float, loss_scale: float) -> None:
        super().__init__(problem, storage_for(problem, rate), average)
        self.rates, self.loss_scale = rate * problem.importance, loss_scale

    def run_pass(self) -> Iterator[None]:
        n_updates = self.state.n_updates
        yield from super().run_pass()
        self.finished = self.state.n_updates == n_updates and not self.state.average.is_on

    def train(self, examples: Int64s) -> float:
        oracle = self.problem.oracle
        return train_on(oracle, self.state, self.rates, self.loss_scale, examples, self.work)


@kernel
def train_on(
    oracle: Oracle,
    state: Iterate,
    rates: Float64s,
    loss_scale: float,
    examples: Int64s,
    work: Workspace,
) -> float:
    loss = 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, state.vector, loss_scale, work)
        if work.difference.ids.size:
            oracle.features.expand(example, work.difference.ids, work.vectors)
            add_each(work.vectors, work.difference.amounts.data, rates[example], state.vector)
            note_update(state.average, work.vectors, work.difference.amounts.data, rates[example])
            loss += work.loss
            state.n_updates += 1
        note_iterate(state.average, 1.0, 1.0)
    return loss
