"""Describe a fit, so that a checkpoint of another can be told from it."""

import hashlib
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core.contract import Oracle, Workspace
from margrave._core.jit import kernel
from margrave._core.weights import Weights
from margrave.solvers.base import Problem, Solver

# A resumed run may have a larger budget. The other two are described below.
_FREE = {"max_iter", "max_time", "verbose", "n_jobs", "solver"}


def identify(
    parameters: dict[str, Any],
    solver: Solver,
    problem: Problem,
    dev_score: Callable[[Weights], float] | None,
) -> dict[str, str]:
    """Name each thing that decides the weights. Functions are known by values that they take."""
    options = {f"solver's {name}": value for name, value in solver.get_params().items()}
    identity = {
        name: _describe(value)
        for name, value in (parameters | options).items()
        if name not in _FREE
    }
    probe = np.random.default_rng(0).uniform(-1, 0, problem.n_weights)
    is_code = "structure" in parameters  # whose fingerprint holds only within one process
    data = _behaviour(problem.oracle) if is_code else problem.oracle.fingerprint()
    return identity | {
        "solver": solver.name,
        "data, features, loss or constraints": data,
        "n_jobs": repr(problem.n_threads if solver.is_threaded else None),
        "sample_weight": hashlib.sha256(problem.importance.data).hexdigest(),
        "regularizer values": f"{problem.regularizer.value(probe):.9g}",
        "development data": repr(dev_score and float(dev_score(Weights.of(probe)))),
    }


def _describe(value: Any) -> str:
    if isinstance(value, numbers.Real | np.bool_):
        return repr(float(value))
    return str(value) if isinstance(value, str | None) else ""  # the rest shows in the data


def _behaviour(oracle: Oracle) -> str:
    """Sum up every example's answers to opposite weights, as both can hardly be the truth."""
    rng, work, total = np.random.default_rng(0), Workspace(), 0.0
    probe = rng.uniform(-1, 1, oracle.features.n_weights)
    for weights in Weights.of(probe), Weights.of(-probe):
        for example, factor in enumerate(rng.uniform(-1, 1, oracle.n_examples)):
            total += factor * _violation(oracle, example, weights, work)
    return f"{total:.10g}"


@kernel
def _violation(oracle: Oracle, example: int, weights: Weights, work: Workspace) -> float:
    loss_scale = 1.0 if oracle.can_augment else 0.0
    oracle.find(example, weights, loss_scale, work)
    return loss_scale * work.loss - work.margin
