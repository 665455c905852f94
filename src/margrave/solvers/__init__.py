"""Training methods. Pass one as ``solver=`` to set options beside its name."""

from margrave.solvers.arow import AROW
from margrave.solvers.bcfw import BCFW
from margrave.solvers.cutting_plane import CuttingPlane
from margrave.solvers.dcd import DCD
from margrave.solvers.demi_dcd import DEMIDCD
from margrave.solvers.l2sgd import L2SGD
from margrave.solvers.lbfgs.solver import LBFGS
from margrave.solvers.ms_dcd import MSDCD
from margrave.solvers.one_slack import OneSlack
from margrave.solvers.parallel_perceptron import ParallelPerceptron
from margrave.solvers.passive_aggressive import PassiveAggressive
from margrave.solvers.perceptron import MarginPerceptron, Perceptron
from margrave.solvers.rsd.solver import RSD
from margrave.solvers.sgd import SGD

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
