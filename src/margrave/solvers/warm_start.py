"""Start from an earlier run on the same training set.

Stored constraints give a lower bound only for the training set that they came from, which
`Problem.definition` identifies.
"""

from abc import abstractmethod

from margrave._core.weights import Weights
from margrave.solvers.base import Carry, Memory, Run


class WarmRun(Run):
    @abstractmethod
    def adopt(self, weights: Weights, memory: Memory) -> None:
        """Take over from an earlier run on the same training set."""

    def memory(self) -> Memory:
        return self.conditions() | {"definition": self.problem.definition}

    def resume(self, weights: Weights, memory: Memory | None, carry: Carry) -> None:
        if not (memory and self.matches(memory)) or len(weights.values) != self.problem.n_weights:
            return
        if memory["definition"] == self.problem.definition:
            self.adopt(weights, memory)
