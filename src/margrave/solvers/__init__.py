"""Training methods. Pass one as ``solver=`` to set options beside its name."""

from margrave.solvers.dcd import DCD
from margrave.solvers.perceptron import MarginPerceptron, Perceptron

__all__ = ["DCD", "MarginPerceptron", "Perceptron"]
