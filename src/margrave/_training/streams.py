"""Keep a model's scales from one fit or batch to the next."""

import dataclasses
from typing import Any

from margrave._core.weights import Weights
from margrave._models.base import Model
from margrave._training.problem import Posed
from margrave._training.scaling import Scaling
from margrave._training.summary import Summary
from margrave.solvers.base import Solver

_SETTLED = 100  # variables, after which scales are worth more than the steps that they led to
_FEW_ATTRIBUTES = 10_000
_VECTORS = "vector", "correction"  # of an online solver's memory, in the units of its weights


def summary_to_keep(posed: Posed, solver: Solver) -> dict[str, Any] | None:
    """A later batch may be too small to show the units. Wide data is spared the room."""
    units = posed.scaling.units.values()
    is_worth = solver.is_online or sum(len(own.scale) for own in units) <= _FEW_ATTRIBUTES
    is_kept = posed.problem.is_partial or (units and is_worth)
    return dataclasses.asdict(posed.summary) if is_kept else None


def memory_for(posed: Posed, earlier: Model) -> Any:
    """Return a stream's memory in the new scaling, so that it scores the input as it did.

    The first few examples give wild scales, so until those settle it is taken over as it is.
    """
    memory = earlier.memory
    if not (memory and posed.problem.is_partial and getattr(earlier.settings, "scale", False)):
        return memory
    summary = Summary.from_plain(earlier.summary)
    if summary.n_variables < _SETTLED:
        return memory
    before = Scaling.of(earlier, summary)
    return memory | {
        name: posed.scaling.for_solver(earlier, before.for_input(earlier, Weights.of(own))).values
        for name in _VECTORS
        if len(own := memory.get(name, ()))
    }
