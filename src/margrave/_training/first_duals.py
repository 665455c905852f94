"""Decide whether the duals in a pickle of release 0.1 belong to the data of this fit.

That release's hash of the data cannot be computed again, so the objective at its weights stands in.
"""

import copy
import dataclasses
import math
from typing import Any

from margrave._core.contract import HEURISTIC, Oracle, Workspace
from margrave._core.oracles.parts import PartsOracle
from margrave._core.pulse import Pulse
from margrave._core.weights import Weights
from margrave._jit import Ints
from margrave.solvers.base import Memory, Run
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.incumbent import LEGAL, Incumbent

_ROUNDING = 1e-11


def vouched(memory: Memory | None, run: Run, weights: Weights) -> Memory | None:
    """Return such a memory with this fit's definition if the objective agrees; any other as is."""
    if not memory or "objective" not in memory:
        return memory
    problem = run.problem
    is_alike = run.matches(memory) and len(weights.values) == problem.n_weights
    if not (is_alike and problem.definition.startswith(memory.get("definition", ""))):
        return None
    earlier = copy.copy(run)
    earlier.problem = dataclasses.replace(problem, C=memory["C"], oracle=_unpriced(problem.oracle))
    is_same = math.isclose(earlier.primal(weights), memory["objective"], rel_tol=_ROUNDING)
    return memory | {"definition": problem.definition} if is_same else None


def _unpriced(oracle: Oracle) -> Oracle:
    """Where search proves no answer, the objective depends on how it searched."""
    if not isinstance(oracle, PartsOracle):
        return oracle
    if not (isinstance(ruled := oracle.structure, Constrained) and ruled.settles):
        return oracle
    fields: dict[str, Any] = ruled.fields() | {"settles": False}
    return oracle.but(structure=_Unpriced(**fields))


class _Unpriced(Constrained):
    """Searches as release 0.1 did: it branches to its limit, then settles for a legal answer."""

    def price(self, example: int, ties: Ints, best: Incumbent, work: Workspace) -> bool:
        return False

    def solve(self, example: int, found: int, pulse: Pulse, work: Workspace) -> None:
        if found == LEGAL:
            work.quality = HEURISTIC
        else:
            super().solve(example, found, pulse, work)
