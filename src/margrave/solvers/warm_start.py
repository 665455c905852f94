"""Start from an earlier run on the same training set.

Stored constraints give a lower bound only for the training set that they came from. It is known by
its slacks, which do not depend on how a release stores it: at faint seeded weights, where the loss
makes every label wrong so that labels and features show, and at the earlier run's weights. Slacks
see one output an example, and so can miss a changed cost or rule. `Problem.definition` names those.
"""

import copy
import dataclasses
import functools
import math
from abc import abstractmethod

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.solvers.base import Carry, Memory, Run

_FAINT = 1e-3
_ROUNDING = 1e-11


class WarmRun(Run):
    @abstractmethod
    def adopt(self, weights: Weights, memory: Memory) -> None:
        """Take over from an earlier run on the same training set."""

    def memory(self) -> Memory:
        weights = self.weights().values
        probes = {"weights": weights, "slacks": np.array([self._seeded, self._slacks(weights)])}
        return self.conditions() | probes | {"definition": self.problem.definition}

    def resume(self, weights: Weights, memory: Memory | None, carry: Carry) -> None:
        if memory and self.matches(memory) and self._has_same_data(weights, memory):
            self.adopt(weights, memory)

    def _has_same_data(self, weights: Weights, memory: Memory) -> bool:
        definition, n_weights = self.problem.definition, self.problem.n_weights
        if memory.get("definition", definition) != definition or len(weights.values) != n_weights:
            return False
        if "slacks" not in memory:  # a pickle of release 0.1 has only their weighted sum
            earlier = copy.copy(self)
            earlier.problem = dataclasses.replace(self.problem, C=memory["C"])
            return math.isclose(earlier.primal(weights), memory["objective"], rel_tol=_ROUNDING)
        seeded, trained = memory["slacks"]
        return _agree(self._seeded, seeded) and _agree(self._slacks(memory["weights"]), trained)

    @functools.cached_property
    def _seeded(self) -> Float64s:
        # NumPy guarantees the stream of its legacy generator alone.
        draws = np.random.RandomState(0).uniform(-_FAINT, _FAINT, self.problem.n_weights)
        return self._slacks(draws)

    def _slacks(self, weights: Float64s) -> Float64s:
        oracle, answers = self.problem.oracle, self.problem.new_answers(keeps_outputs=False)
        answers.ask(oracle, Weights.of(weights), np.arange(oracle.n_examples), Workspace())
        return answers.slacks


def _agree(new: Float64s, old: Float64s) -> bool:
    return new.shape == old.shape and np.allclose(new, old, 0, _ROUNDING * np.abs(old).max())
