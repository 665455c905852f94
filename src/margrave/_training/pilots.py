"""Fit a temperature with the training set alone.

A model is surer of its training examples than it should be of new ones. So without development
data, a *pilot* is trained on a sample, and judged on other examples.
"""

import dataclasses
import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from margrave._core.contract import NoMarginalsError
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._jit.decorators import working_time
from margrave._training.reach import by_class
from margrave._training.temperature import Trial, fit_marginals, fit_softmax, until
from margrave._training.whole import Whole
from margrave.solvers.base import Problem, Solver
from margrave.solvers.registry import SOLVERS
from margrave.solvers.regularizers import Regularizer

# The power of the data's size by which a temperature grows. On development data, tokens alone
# ask for 0.13, but that leaves spans and whole sequences far too doubtful.
GROWTH = 0.08
_FOLDS = 5
# Numbers of variables:
_FEWEST_HELD_OUT, _ENOUGH_HELD_OUT, _MOST_HELD_OUT = 10, 300, 4_000
_SPARSITY = 5  # so many times as many are held out if most have the background label
_FEWEST_FOR_TABLES = 100
_PILOT_TRAINED = 1_500, 12_000
_PILOT_GAP, _LOCAL_GAP, _MOST_PASSES = 0.3, 0.05, 50


class Trained(NamedTuple):
    """The outcome of training, which a pilot imitates."""

    solver: Solver
    weights: Weights
    n_passes: int
    n_variables: float  # in all the data, of which a problem may be one batch or shard
    unselected: Float64s | None = None  # as in `TrainingSet`
    background: int | None = None  # as in `fit_marginals`


def on_training_set(trained: Trained, seconds: float, problem: Problem) -> float | None:
    """Return a temperature within so many seconds; None if the examples have no marginals."""
    if isinstance(problem.oracle, EachVariable):  # a stream's batch; one temperature serves all
        found = local_temperatures(trained.solver, problem, seconds) if seconds > 0 else [1.0]
        return statistics.geometric_mean(found) * _growth(trained, problem.n_examples)
    deadline, whole = working_time() + seconds, _as_trial(problem, trained)
    if whole is None:
        return None
    sample = whole.leading(whole.affordable(_MOST_HELD_OUT))
    # The weights of tables are log-probabilities already, and only enough data overrules those.
    are_tables = type(problem.regularizer) is not Regularizer
    guess = 1.0 if are_tables else sample.guess()
    if seconds <= 0 or (are_tables and trained.n_variables < _FEWEST_FOR_TABLES):
        return guess
    try:
        with until(deadline):
            if not _may_overfit(sample, guess, trained, problem.n_weights):
                return fit_marginals([sample], deadline)
            pilots = list(_pilots(whole, trained, problem, deadline - seconds / 2))
            trials = [trial for trial, _ in pilots]
            if sum(trial.n_variables for trial in trials) >= _FEWEST_HELD_OUT:
                return fit_marginals(trials, deadline, trained.background) * _growth(
                    trained, pilots[0][1]
                )
    except NoMarginalsError:
        return None
    return guess


def local_temperatures(solver: Solver, problem: Problem, seconds: float) -> list[float]:
    """Train without a fifth of the examples, and fit each group's temperature on that fifth."""
    oracle = problem.oracle
    assert isinstance(oracle, EachVariable)
    groups, n_groups = oracle.groups, oracle.groups.max() + 1
    is_held_out = (oracle.owners % _FOLDS == _FOLDS - 1) & (problem.importance > 0)
    rest = problem.importance * ~is_held_out
    if is_held_out.sum() < _FEWEST_HELD_OUT or not rest.any():
        return [1.0] * n_groups
    run = solver._start(dataclasses.replace(problem, importance=rest, n_seen=0))
    n_passes = 1 if problem.is_partial else min(solver.default_max_iter, 100)
    run.run_passes(n_passes, max(problem.tol, _LOCAL_GAP), working_time() + seconds)
    weights = run.weights()
    chosen = (np.flatnonzero(is_held_out & (groups == group)) for group in range(n_groups))
    return [
        fit_softmax(oracle.scores_of(some, weights), oracle.truth[some])
        if len(some) >= _FEWEST_HELD_OUT
        else 1.0
        for some in chosen
    ]


def _growth(trained: Trained, n_learned: float) -> float:
    return float(max(trained.n_variables / n_learned, 1) ** GROWTH)


def _as_trial(problem: Problem, trained: Trained) -> Trial | None:
    """Return the examples that have any weight and any variables, in a random order."""
    # Selected examples are the easy ones, so alone they would ask for too low a temperature.
    importance = problem.importance + (0 if trained.unselected is None else trained.unselected)
    features, importance, structure, truth = Whole.of(problem.oracle, importance)
    if structure is None:
        return None
    used = np.flatnonzero(importance * np.diff(structure.starts))
    order = np.random.default_rng(0).permutation(used)
    packed = Packed(features, structure)
    return Trial(packed, truth, importance, trained.weights, order) if len(order) else None


def _may_overfit(sample: Trial, temperature: float, trained: Trained, n_weights: int) -> bool:
    """A model that still makes many mistakes for its weights treats its own examples as new."""
    probabilities, truth, importance = sample.marginals(temperature)
    mistakes = importance @ (probabilities.argmax(axis=1) != truth)
    return bool(mistakes * trained.n_variables <= importance.sum() * n_weights / 2)


def _pilots(
    whole: Trial, trained: Trained, problem: Problem, deadline: float
) -> Iterator[tuple[Trial, float]]:
    """Yield pilots with the variables that each learned from: one, or for small data several."""
    n_variables, order = whole.n_variables, whole.examples
    sparsity = 1 if trained.background is None else _SPARSITY
    n_held_out = min(whole.affordable(_MOST_HELD_OUT * sparsity), n_variables // _FOLDS)
    n_trained = int(np.clip(n_variables // 6, *_PILOT_TRAINED))
    is_plain_svm = (
        trained.solver.is_svm
        and not trained.solver.is_online
        and type(problem.regularizer) is Regularizer
    )
    solver = SOLVERS["dcd"]() if is_plain_svm else trained.solver
    n_wanted = math.ceil(_ENOUGH_HELD_OUT * sparsity**2 / (n_variables / _FOLDS))
    for _ in range(min(n_wanted, _FOLDS, len(order) - 1)):
        held_out = whole._replace(examples=order).leading(n_held_out).examples
        order = np.roll(order, -len(held_out))
        learned = whole._replace(examples=order[: -len(held_out)]).leading(n_trained).examples
        importance, rng = np.zeros(len(problem.importance)), np.random.default_rng(0)
        importance[learned] = problem.importance[learned]
        smaller = dataclasses.replace(problem, importance=importance, rng=rng, n_seen=0)
        is_left_out = ~np.isin(np.arange(len(importance)), learned)
        smaller.regularizer = problem.regularizer.without(is_left_out)
        run = solver._start(by_class(smaller))
        run.run_passes(min(trained.n_passes, _MOST_PASSES), _PILOT_GAP, deadline)
        run.conclude()
        size = whole.importance[learned] @ np.diff(whole.packed.structure.starts)[learned]
        yield whole._replace(weights=run.weights(), examples=held_out), float(size)
