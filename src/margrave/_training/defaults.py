"""Choose C and the slack from the data, where the user gave no C."""

import dataclasses
import math
from typing import Any

import numpy as np

from margrave._core.oracles.parts import PartsOracle
from margrave._core.weights import Weights
from margrave._jit.decorators import working_time
from margrave._training.summary import Summary
from margrave.solvers.base import Problem, Solver
from margrave.solvers.registry import SOLVERS

LONG, SENTENCE = 80, 32  # variables in an example
_USUAL_NORMS = 30, 0  # the built-in word features', for a model whose own cannot be measured
# All these were chosen on development data.
_MOST_FOR_FLAGS, _LIKELIHOOD_FACTOR = 0.1, 10
_CLEAN, _NOISY = 0.2, 0.45  # shares of mistakes, for a noise of 0 and of 1
_PROBED = 4_000  # variables


def choose_slack(solver: Solver, summary: Summary, usual: str) -> str:
    """Squaring a slack that grows with the length would make long examples count far too much."""
    return "linear" if summary.length > LONG or "squared" not in solver.slacks else usual


def choose_C(
    problem: Problem, solver: Solver, summary: Summary, norms: tuple[float, float], noise: float
) -> float:
    """Keep the regulariser's strength the same, however many features a variable has.

    ``norms`` are the squared norms of a variable's flags and of its numbers. Noise strengthens the
    regulariser up to tenfold, if there are weights enough to learn that by heart.
    """
    flags, numbers = norms if summary.tables else _USUAL_NORMS
    # Most flags are rare, so their weights need more freedom.
    C = max(1 / (1 + flags + numbers), min(1 / ((1 + flags) / 3 + numbers), _MOST_FOR_FLAGS))
    C *= _LIKELIHOOD_FACTOR if solver.is_likelihood else 1
    C /= 10 ** (noise * math.sqrt(min(problem.n_weights / max(summary.n_variables, 1), 1)))
    if problem.squared and summary.length > LONG:  # the user asked for that slack
        C *= SENTENCE / summary.length
    # One of 1, 3, 10 and so on, so that a little more data seldom changes it.
    decade, is_three = divmod(round(2 * math.log10(C)), 2)
    return float(f"{1 + 2 * is_three}e{decade}")


def choose_tol(tol: float, noise: float) -> float:
    """With noise, most of the objective is a slack that no weights remove, and a gap says less."""
    return float(tol / 10**noise)


def noise_of(loss: Any, seconds: float, problem: Problem) -> float:
    """Say, from 0 to 1, how hard the labels are to predict."""
    costs = np.asarray(loss, float) if np.ndim(loss) == 2 else np.ones(1)
    mistakes = _mean_loss(problem, working_time() + seconds) / (
        costs.sum() / max(np.count_nonzero(costs), 1) or 1
    )
    return min(max((float(mistakes) - _CLEAN) / (_NOISY - _CLEAN), 0), 1)


def _mean_loss(problem: Problem, deadline: float) -> float:
    """Return a perceptron's loss a variable on a sample, after a pass over another; else 0."""
    oracle, rng = problem.oracle, np.random.default_rng(0)
    order = rng.permutation(problem.examples)
    if not isinstance(oracle, PartsOracle) or len(order) < 2:
        return 0.0
    sizes = np.diff(oracle.structure.starts)[order]
    n_used = max(sizes.cumsum().searchsorted(2 * _PROBED), 2)
    weights = Weights.zeros(problem.n_weights, np.float32)
    for half in order[:n_used:2], order[1:n_used:2]:
        importance = np.isin(np.arange(oracle.n_examples), half).astype(float)
        run = SOLVERS["perceptron"]()._start(
            dataclasses.replace(problem, importance=importance, rng=rng)
        )
        run.resume(weights, None, lambda same: same)
        run.run_passes(1, deadline=deadline)
        weights = run.weights()
    return run.training_loss / max(int(sizes[1:n_used:2].sum()), 1)
