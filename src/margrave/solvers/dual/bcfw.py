"""Block-coordinate Frank-Wolfe (Lacoste-Julien et al. 2013; Osokin et al. 2016).

For one example at a time, move the duals towards the oracle's answer with an exact line search. A
plain step takes mass from all outputs alike; a pairwise one takes it from a single poor output.
"""

from collections.abc import Iterator

from margrave._core.contract import Oracle, Workspace, visit
from margrave._core.weights import Weights
from margrave._jit import kernel
from margrave._jit.arrays import Int64s
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.dual.run import Dual, DualRun, close_block, open_found
from margrave.solvers.dual.steps import step_pair, step_to_corner
from margrave.solvers.dual.working_sets import admit
from margrave.solvers.online.averaging import Average, note_iterate, note_update
from margrave.solvers.state import keys


class BCFW(Solver):
    """Block-coordinate Frank-Wolfe, for linear slack, with a certified gap: ``solver="bcfw"``.

    Parameters
    ----------
    pairwise : bool, default=True
        Take pairwise steps, which converge faster but need each example's past outputs.
    average : bool, default=True
        Return a weighted mean of the iterates, whose objective falls more steadily.
    cache_mb : float, default=256
        The size of the cached outputs past which they are merged.
    """

    slacks = ("linear",)

    pairwise: bool = True
    average: bool = True
    cache_mb: float = 256

    def _new_run(self, problem: Problem) -> Run:
        return _BCFWRun(problem, self)


class _BCFWRun(DualRun):
    checkpoint_keys = DualRun.checkpoint_keys | keys("average", "n_passes")
    patience = 1

    def __init__(self, problem: Problem, options: BCFW) -> None:
        super().__init__(problem, options)
        self.average, self.n_passes = Average.beside(self.state.weights, options.average), 0
        if not options.pairwise:
            self.state.sets.most_outputs = 2  # the mix so far, and the new corner

    def run_pass(self) -> Iterator[None]:
        self.n_passes += 1
        pieces = self.problem.oracle, self.state, self.average, self.options.pairwise
        yield from self.train_on(self.problem.shuffled(), _train, *pieces, self.n_passes**3)
        self.end_selection()

    def weights(self) -> Weights:
        return self.average.of(self.state.weights)


@kernel
def _train(
    oracle: Oracle,
    dual: Dual,
    average: Average,
    pairwise: bool,
    share: float,
    examples: Int64s,
    work: Workspace,
) -> float:
    loss = 0.0
    for position in range(len(examples)):
        example = visit(examples, position, work)
        oracle.find(example, dual.weights, 1.0, work)
        loss += work.loss
        corner = admit(dual.sets, dual.features, example, work)
        block, penalty = open_found(oracle, dual, example, work), dual.penalties[example]
        violations = dual.violations.data
        if pairwise:
            dual.value += step_pair(block.duals, block.gram, violations, penalty)
        else:
            dual.value += step_to_corner(block.duals, block.gram, violations, penalty, corner)
        close_block(dual, block, work)
        note_update(average, dual.features, dual.per_part, 1.0, work)
        note_iterate(average, share, 1.0)
    return loss
