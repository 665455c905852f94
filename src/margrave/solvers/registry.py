"""Find a solver by its name. Listing the names imports no solver, and nothing heavy."""

import pkgutil
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from margrave._core import checks

if TYPE_CHECKING:
    from margrave.solvers.base import Solver

SLACKS = ("linear", "squared")
HOMES = {
    "perceptron": "online.perceptron:Perceptron",
    "margin-perceptron": "online.perceptron:MarginPerceptron",
    "parallel-perceptron": "online.parallel_perceptron:ParallelPerceptron",
    "pa": "online.passive_aggressive:PassiveAggressive",
    "arow": "online.arow:AROW",
    "sgd": "online.sgd:SGD",
    "cutting-plane": "dual.cutting_plane:CuttingPlane",
    "one-slack": "dual.one_slack:OneSlack",
    "bcfw": "dual.bcfw:BCFW",
    "dcd": "dual.dcd:DCD",
    "ms-dcd": "dual.ms_dcd:MSDCD",
    "demi-dcd": "dual.demi_dcd:DEMIDCD",
    "rsd": "rsd.solver:RSD",
    "lbfgs": "likelihood.lbfgs:LBFGS",
    "l2sgd": "likelihood.l2sgd:L2SGD",
}


class _Solvers(Mapping[str, "type[Solver]"]):
    def __getitem__(self, name: str) -> "type[Solver]":
        return pkgutil.resolve_name(f"margrave.solvers.{HOMES[name]}")  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[str]:
        return iter(HOMES)

    def __len__(self) -> int:
        return len(HOMES)


SOLVERS = _Solvers()


def require(solver: "Solver", can: Callable[[Any], Any], task: str) -> None:
    """Refuse a solver that cannot do a task, and name those that can."""
    if not can(solver):
        able = ", ".join(name for name, cls in SOLVERS.items() if can(cls))
        raise ValueError(f"solver {solver.name!r} cannot {task}; these can: {able}")


def resolve(solver: Any, slack: Any) -> "tuple[Solver, str]":
    """Return the solver and the slack that an estimator's parameters ask for."""
    from margrave.solvers.base import Solver

    if not isinstance(solver, Solver):
        solver = SOLVERS[checks.one_of("solver", solver, HOMES)]()
    if checks.one_of("slack", slack, ("auto", *SLACKS)) == "auto":
        return solver, solver.slacks[-1] if solver.slacks else "linear"
    require(solver, lambda one: slack in one.slacks, f"train {slack} slack")
    return solver, slack
