"""Find a solver by its name."""

from typing import Any

from margrave._core import checks
from margrave.solvers.base import SLACKS, Solver
from margrave.solvers.dual.bcfw import BCFW
from margrave.solvers.dual.cutting_plane import CuttingPlane
from margrave.solvers.dual.dcd import DCD
from margrave.solvers.dual.demi_dcd import DEMIDCD
from margrave.solvers.dual.ms_dcd import MSDCD
from margrave.solvers.dual.one_slack import OneSlack
from margrave.solvers.likelihood.l2sgd import L2SGD
from margrave.solvers.likelihood.lbfgs import LBFGS
from margrave.solvers.online.arow import AROW
from margrave.solvers.online.parallel_perceptron import ParallelPerceptron
from margrave.solvers.online.passive_aggressive import PassiveAggressive
from margrave.solvers.online.perceptron import MarginPerceptron, Perceptron
from margrave.solvers.online.sgd import SGD
from margrave.solvers.rsd.solver import RSD

SOLVERS: dict[str, type[Solver]] = {
    cls.name: cls
    for cls in (
        Perceptron,
        MarginPerceptron,
        ParallelPerceptron,
        PassiveAggressive,
        AROW,
        SGD,
        CuttingPlane,
        OneSlack,
        BCFW,
        DCD,
        MSDCD,
        DEMIDCD,
        RSD,
        LBFGS,
        L2SGD,
    )
}


def resolve(solver: Any, slack: Any) -> tuple[Solver, str]:
    """Return the solver and the slack that an estimator's parameters ask for."""
    if not isinstance(solver, Solver):
        solver = SOLVERS[checks.one_of("solver", solver, SOLVERS)]()
    if checks.one_of("slack", slack, ("auto", *SLACKS)) == "auto":
        return solver, solver.slacks[-1] if solver.slacks else "linear"
    if slack not in solver.slacks:
        able = ", ".join(name for name, cls in SOLVERS.items() if slack in cls.slacks)
        raise ValueError(f"solver {solver.name!r} cannot train {slack} slack; these can: {able}")
    return solver, slack
