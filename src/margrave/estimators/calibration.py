"""Turn locally trained scores into log-probabilities, so that they can be added up."""

import dataclasses

import numpy as np
import scipy.optimize
import scipy.special

from margrave._core.arrays import Float64s
from margrave._core.each_variable import EachVariable
from margrave.solvers.base import Problem, Solver
from margrave.solvers.loop import Settings, train

_FOLDS = 5
_FEWEST_HELD_OUT = 10  # variables, below which a temperature stays 1


def fit_temperatures(
    oracle: EachVariable, solver: Solver, problem: Problem, max_time: float | None
) -> list[float]:
    """Train without a fifth of the examples, and fit each group's temperature on that fifth."""
    groups, n_groups = oracle.groups, oracle.groups.max() + 1
    is_held_out = (oracle.owners % _FOLDS == _FOLDS - 1) & (problem.importance > 0)
    rest = problem.importance * ~is_held_out
    if is_held_out.sum() < _FEWEST_HELD_OUT or not rest.any():
        return [1.0] * n_groups
    run = solver._start(dataclasses.replace(problem, importance=rest, tol=max(problem.tol, 0.05)))
    result = train(
        run, Settings(max_iter=min(solver.default_max_iter, 100), max_time=max_time or np.inf)
    )
    if result.stop == "interrupt":
        raise KeyboardInterrupt
    chosen = (np.flatnonzero(is_held_out & (groups == group)) for group in range(n_groups))
    return [
        best_temperature(oracle.scores_of(some, result.weights), oracle.truth[some])
        if len(some) >= _FEWEST_HELD_OUT
        else 1.0
        for some in chosen
    ]


def best_temperature(scores: Float64s, truth: np.ndarray) -> float:
    """Return the T at which softmax(scores / T) gives the truth most likelihood."""
    spread = float(np.ptp(scores, axis=1).mean())
    if spread == 0:
        return 1.0
    # As in Platt's scaling, targets stop short of certainty, so separable data gives a finite T.
    doubt = 1 / (len(truth) + 2)
    targets = (1 - doubt) * scores[np.arange(len(truth)), truth] + doubt * scores.mean(axis=1)

    def cost(log_temperature: float) -> float:
        temperature = spread * np.exp(log_temperature)
        totals = scipy.special.logsumexp(scores / temperature, axis=1)
        return float(np.mean(totals - targets / temperature))

    return spread * float(np.exp(scipy.optimize.minimize_scalar(cost, bounds=(-7, 5)).x))
