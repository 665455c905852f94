"""Carry a stream's summary and its solver's memory from one batch to the next.

The memory is kept in the input's units, so the next batch may be scaled in any way. But the first
few examples give wild scales, so until those settle it is handed on as it is.
"""

from collections.abc import Callable
from typing import Any

from margrave._core.weights import Weights
from margrave._models.base import Model
from margrave._training.problem import Posed
from margrave.solvers.base import Solver

_SETTLED = 100  # variables, after which scales are worth more than the steps that they led to
_FEW_ATTRIBUTES = 10_000
_VECTORS = "vector", "correction"  # of an online solver's memory, in the units of its weights


def keep(model: Model, posed: Posed, solver: Solver, memory: Any) -> None:
    """Store what a later batch needs. It may be too small to show the units, unless very wide."""
    units = posed.scaling.units.values()
    is_worth = solver.is_online or sum(len(own.scale) for own in units) <= _FEW_ATTRIBUTES
    is_kept = posed.problem.is_partial or (units and is_worth)
    model.summary = posed.summary.plain() if is_kept else None
    model.memory = _converted(model, memory, posed.scaling.for_input)


def memory_of(earlier: Model, posed: Posed) -> Any:
    """Return an earlier model's memory in the new scaling."""
    return _converted(earlier, earlier.memory, posed.scaling.for_solver)


def _converted(model: Model, memory: Any, convert: Callable[[Model, Weights], Weights]) -> Any:
    if not memory or (model.summary and model.summary["n_variables"] < _SETTLED):
        return memory
    return memory | {
        name: convert(model, Weights.of(own)).values
        for name in _VECTORS
        if len(own := memory.get(name, ()))
    }
