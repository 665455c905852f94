"""Stochastic subgradient descent (Ratliff et al. 2007; Shalev-Shwartz et al. 2007).

Each of the n examples owns ‖w‖² / 2n of the regulariser. Step t, at the rate η = 2n / (t + 2),
shrinks w by η / n and adds a multiple of the most violated output's δφ. That multiple is the
subgradient's, ηC or 2ηCξ, taken at the step's end rather than its start. So no step overshoots the
margin, and the rate needs no tuning. Iterate t counts t² in the average.
"""

from margrave._core.contract import Workspace, visit
from margrave._jit import compiled
from margrave._jit.arrays import Float64s, Int64s
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.online.averaging import note_iterate
from margrave.solvers.online.run import Learner, OnlineRun, add_difference, difference_norm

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
        n_examples = (problem.is_partial and self.n_examples) or problem.n_examples
        rule = {"penalties": n_examples * problem.penalties, "squared": problem.squared}
        return OnlineRun(problem, _Learner.at_zero(problem, self.average, **rule))


class _Learner(Learner):
    penalties: Float64s  # times the number of examples
    squared: bool

    memory_kind = "sgd 1"
    power = _POWER

    @compiled
    def learn(self, examples: Int64s, work: Workspace) -> float:
        loss = 0.0
        for position in range(len(examples)):
            example = visit(examples, position, work)
            self.n_steps += 1
            shrinkage = 2 / (self.n_steps + 2)
            self.scale *= 1 - shrinkage
            self.oracle.find(example, self.vector, 1 / self.scale, work)
            slack = work.loss - self.scale * work.margin
            if slack > 0 and work.difference.ids.size:
                self.oracle.features.gather(example, work.difference.ids, work)
                norm, rate = difference_norm(self, work), shrinkage * self.penalties[example]
                step = slack / (norm + 0.5 / rate) if self.squared else min(rate, slack / norm)
                if norm > 0:
                    add_difference(self, example, step / self.scale, work)
                loss += work.loss
            note_iterate(self.average, float(self.n_steps) ** _POWER, self.scale)
        return loss
