"""Training methods. Pass one as ``solver=`` to set options beside its name."""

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

__all__ = [
    "AROW",
    "BCFW",
    "DCD",
    "DEMIDCD",
    "L2SGD",
    "LBFGS",
    "MSDCD",
    "RSD",
    "SGD",
    "CuttingPlane",
    "MarginPerceptron",
    "OneSlack",
    "ParallelPerceptron",
    "PassiveAggressive",
    "Perceptron",
]


def __dir__() -> list[str]:
    return __all__
