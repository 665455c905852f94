"""Describe a fit, so that a checkpoint of another can be told from it."""

import hashlib
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core.weights import Weights
from margrave.solvers.base import Problem, Solver

# A resumed run may have a larger budget. Other parameters show in the data or the solver.
_FREE = {"max_iter", "max_time", "verbose", "n_jobs", "solver"}


def identify(
    parameters: dict[str, Any],
    solver: Solver,
    problem: Problem,
    dev_score: Callable[[Weights], float] | None,
) -> dict[str, str]:
    identity = {
        name: repr(float(value) if isinstance(value, numbers.Real) else value)
        for name, value in parameters.items()
        if name not in _FREE and isinstance(value, numbers.Real | str | None)
    }
    probe = np.random.default_rng(0).uniform(-1, 0, problem.n_weights)
    return identity | {
        "solver": repr([solver.name, solver.get_params()]),
        "n_jobs": repr(problem.n_threads if solver.is_threaded else None),
        "data, features, loss or constraints": problem.oracle.fingerprint(),
        "sample_weight": hashlib.sha256(problem.importance.data).hexdigest(),
        # These two are functions, so they are known by a value that they take.
        "regularizer values": f"{problem.regularizer.value(probe):.9g}",
        "development data": repr(dev_score and dev_score(Weights.of(probe))),
    }
