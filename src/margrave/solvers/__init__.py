"""Training methods. Pass one as ``solver=`` to set options beside its name."""

from typing import TYPE_CHECKING, Any

from margrave.solvers import registry

if TYPE_CHECKING:
    from margrave.solvers.dual.bcfw import BCFW as BCFW
    from margrave.solvers.dual.cutting_plane import CuttingPlane as CuttingPlane
    from margrave.solvers.dual.dcd import DCD as DCD
    from margrave.solvers.dual.demi_dcd import DEMIDCD as DEMIDCD
    from margrave.solvers.dual.ms_dcd import MSDCD as MSDCD
    from margrave.solvers.dual.one_slack import OneSlack as OneSlack
    from margrave.solvers.likelihood.l2sgd import L2SGD as L2SGD
    from margrave.solvers.likelihood.lbfgs import LBFGS as LBFGS
    from margrave.solvers.online.arow import AROW as AROW
    from margrave.solvers.online.parallel_perceptron import ParallelPerceptron as ParallelPerceptron
    from margrave.solvers.online.passive_aggressive import PassiveAggressive as PassiveAggressive
    from margrave.solvers.online.perceptron import MarginPerceptron as MarginPerceptron
    from margrave.solvers.online.perceptron import Perceptron as Perceptron
    from margrave.solvers.online.sgd import SGD as SGD
    from margrave.solvers.rsd.solver import RSD as RSD

_NAMES = {home.partition(":")[2]: name for name, home in registry.HOMES.items()}
__all__ = sorted(_NAMES)


def __getattr__(name: str) -> Any:
    if name not in _NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return registry.SOLVERS[_NAMES[name]]


def __dir__() -> list[str]:
    return __all__
