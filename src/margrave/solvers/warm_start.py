"""Start from an earlier run on the same training set.

Stored constraints give a lower bound only for the training set that they came from, which
`Problem.definition` identifies.
"""

import copy
import dataclasses
import math
from abc import abstractmethod

from margrave._core.weights import Weights
from margrave.solvers.base import Carry, Memory, Run

_ROUNDING = 1e-11


class WarmRun(Run):
    @abstractmethod
    def adopt(self, weights: Weights, memory: Memory) -> None:
        """Take over from an earlier run on the same training set."""

    def memory(self) -> Memory:
        return self.conditions() | {"definition": self.problem.definition}

    def resume(self, weights: Weights, memory: Memory | None, carry: Carry) -> None:
        if memory and self.matches(memory) and self._has_same_data(weights, memory):
            self.adopt(weights, memory)

    def _has_same_data(self, weights: Weights, memory: Memory) -> bool:
        problem = self.problem
        if len(weights.values) != problem.n_weights:
            return False
        if "objective" not in memory:
            return bool(memory["definition"] == problem.definition)
        # A pickle of release 0.1 has the definition's start, and its objective for the data's hash.
        earlier = copy.copy(self)
        earlier.problem = dataclasses.replace(problem, C=memory["C"])
        return problem.definition.startswith(memory.get("definition", "")) and math.isclose(
            earlier.primal(weights), memory["objective"], rel_tol=_ROUNDING
        )
