"""Find examples on which to fit the temperature of a model that was trained by margin.

A model is surer of its training examples than it should be of new ones. So without development
data, a *pilot* is trained on a sample, and judged on other examples.
"""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from margrave._core.blocks import LABELS
from margrave._core.contract import NoMarginalsError
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.oracles.parts import PartsOracle
from margrave._core.prediction import Packed
from margrave._core.pulse import stopping_when
from margrave._core.weights import Weights
from margrave._jit.arrays import Int64s
from margrave._jit.decorators import working_time
from margrave._models.base import Data
from margrave._training.summary import features_of
from margrave._training.temperature import Trial, fit_marginals, fit_softmax
from margrave.solvers.base import Problem, Solver
from margrave.solvers.registry import SOLVERS
from margrave.solvers.regularizers import Regularizer
from margrave.structures.choice import Choice
from margrave.structures.rules.constrained import Constrained

# The power of the data's size by which a temperature grows. On development data, tokens alone
# ask for 0.13, but that leaves spans and whole sequences far too doubtful.
GROWTH = 0.08
_FOLDS, _GRACE_SECONDS = 5, 0.3
# Numbers of variables:
_FEWEST_HELD_OUT, _ENOUGH_HELD_OUT, _MOST_HELD_OUT, _MOST_GIVEN = 10, 300, 4_000, 20_000
_FEWEST_FOR_TABLES = 100
_PILOT_TRAINED = 1_500, 12_000
_CHEAP_LABELS = 32  # with more, fewer variables are summed over, as a chain costs labels²
_PILOT_GAP, _LOCAL_GAP, _MOST_PASSES = 0.3, 0.05, 50


class Trained(NamedTuple):
    """The outcome of training, which a pilot imitates."""

    solver: Solver
    weights: Weights
    n_passes: int
    n_variables: float  # in all the data, of which a problem may be one batch or shard


def needs_temperature(solver: Solver, problem: Problem) -> bool:
    """Likelihood calibrates, unless it learns each class apart. Local temperatures do so too."""
    if isinstance(problem.oracle, EachVariable):
        return problem.is_partial and not solver.is_likelihood
    return not solver.is_likelihood or isinstance(problem.oracle, OneVersusAll)


def on_held_out(model: Any, held_out: Data, seconds: float = math.inf) -> float | None:
    """Return the temperature for the user's examples; None if the model knows no label there."""
    deadline = working_time() + seconds
    (features, structure), truth, _ = model.labelled(held_out)
    if not (truth >= 0).any():
        return None
    if isinstance(structure, Constrained):  # exact sums under many rules would take minutes
        structure = structure.but(is_rough=True)
    examples = np.arange(len(structure.starts) - 1)
    packed = Packed(features, structure)
    whole = Trial(packed, truth, np.ones(len(examples)), model.weights, examples)
    stride = 1 + len(truth) // _affordable(whole, _MOST_GIVEN)
    with _until(deadline):
        return fit_marginals([whole._replace(examples=examples[::stride].copy())], deadline)
    return None


def on_training_set(trained: Trained, seconds: float, problem: Problem) -> float | None:
    """Return a temperature within so many seconds; None if the examples have no marginals."""
    deadline, whole = working_time() + seconds, _as_trial(problem, trained.weights)
    if whole is None:
        return None
    sample = whole._replace(examples=_leading(whole, _affordable(whole, _MOST_HELD_OUT)))
    # The weights of tables are log-probabilities already, and only enough data overrules those.
    are_tables = type(problem.regularizer) is not Regularizer
    guess = 1.0 if are_tables else sample.guess()
    if seconds <= 0 or (are_tables and trained.n_variables < _FEWEST_FOR_TABLES):
        return guess
    try:
        with _until(deadline):
            if not _may_overfit(sample, guess, trained, problem.n_weights):
                return fit_marginals([sample], deadline)
            pilots = list(_pilots(whole, trained, problem, deadline - seconds / 2))
            trials = [trial for trial, _ in pilots]
            if sum(_size(trial, trial.examples) for trial in trials) >= _FEWEST_HELD_OUT:
                growth = max(trained.n_variables / pilots[0][1], 1)
                return fit_marginals(trials, deadline) * float(growth**GROWTH)
    except NoMarginalsError:
        return None
    return guess


def _until(deadline: float) -> AbstractContextManager[None]:
    """Give up a step that runs well past the deadline."""
    return stopping_when(lambda: working_time() > deadline + _GRACE_SECONDS)


def local_temperatures(solver: Solver, problem: Problem, seconds: float) -> list[float]:
    """Train without a fifth of the examples, and fit each group's temperature on that fifth."""
    oracle = problem.oracle
    assert isinstance(oracle, EachVariable)
    groups, n_groups = oracle.groups, oracle.groups.max() + 1
    is_held_out = (oracle.owners % _FOLDS == _FOLDS - 1) & (problem.importance > 0)
    rest = problem.importance * ~is_held_out
    if is_held_out.sum() < _FEWEST_HELD_OUT or not rest.any():
        return [1.0] * n_groups
    run = solver._start(dataclasses.replace(problem, importance=rest))
    n_passes, gap = min(solver.default_max_iter, 100), max(problem.tol, _LOCAL_GAP)
    run.run_passes(n_passes, gap, working_time() + seconds)
    weights = run.weights()
    chosen = (np.flatnonzero(is_held_out & (groups == group)) for group in range(n_groups))
    return [
        fit_softmax(oracle.scores_of(some, weights), oracle.truth[some])
        if len(some) >= _FEWEST_HELD_OUT
        else 1.0
        for some in chosen
    ]


def _as_trial(problem: Problem, weights: Weights) -> Trial | None:
    """Return the examples that have any weight and any variables, in a random order."""
    oracle, importance = problem.oracle, problem.importance
    if isinstance(oracle, PartsOracle):
        packed, truth = Packed(oracle.features, oracle.structure), oracle.known_truth()
    elif isinstance(oracle, OneVersusAll):
        truth = oracle.is_true.reshape(-1, oracle.width).argmax(axis=1).astype(np.int32)
        packed = Packed(features_of(oracle), Choice.for_rows(len(truth), oracle.width))
        importance = importance[:: oracle.width]
    else:
        return None
    used = np.flatnonzero(importance * np.diff(packed.structure.starts))
    order = np.random.default_rng(0).permutation(used)
    return Trial(packed, truth, importance, weights, order) if len(order) else None


def _may_overfit(sample: Trial, temperature: float, trained: Trained, n_weights: int) -> bool:
    """A model that still makes many mistakes for its weights treats its own examples as new."""
    probabilities, truth, importance = sample.marginals(temperature)
    mistakes = importance @ (probabilities.argmax(axis=1) != truth)
    return bool(mistakes * trained.n_variables <= importance.sum() * n_weights / 2)


def _pilots(
    whole: Trial, trained: Trained, problem: Problem, deadline: float
) -> Iterator[tuple[Trial, float]]:
    """Yield pilots with the variables that each learned from: one, or for small data several."""
    n_variables, order = _size(whole, whole.examples), whole.examples
    n_held_out = min(_affordable(whole, _MOST_HELD_OUT), n_variables // _FOLDS)
    n_trained = int(np.clip(n_variables // 6, *_PILOT_TRAINED))
    is_plain_svm = (
        trained.solver.is_svm
        and not trained.solver.is_online
        and type(problem.regularizer) is Regularizer
    )
    solver = SOLVERS["dcd"]() if is_plain_svm else trained.solver
    by_row = problem.importance.reshape(len(whole.importance), -1)  # local learning splits a row
    for _ in range(
        min(math.ceil(_ENOUGH_HELD_OUT / (n_variables / _FOLDS)), _FOLDS, len(order) - 1)
    ):
        held_out = _leading(whole._replace(examples=order), n_held_out)
        order = np.roll(order, -len(held_out))
        learned = _leading(whole._replace(examples=order[: -len(held_out)]), n_trained)
        importance, rng = np.zeros(by_row.size), np.random.default_rng(0)
        importance.reshape(by_row.shape)[learned] = by_row[learned]
        smaller = dataclasses.replace(problem, importance=importance, rng=rng, n_seen=0)
        smaller.regularizer = problem.regularizer.without(importance < problem.importance)
        run = solver._start(smaller)
        run.run_passes(min(trained.n_passes, _MOST_PASSES), _PILOT_GAP, deadline)
        run.conclude()
        size = whole.importance[learned] @ np.diff(whole.packed.structure.starts)[learned]
        yield whole._replace(weights=run.weights(), examples=held_out), float(size)


def _affordable(trial: Trial, n_variables: int) -> int:
    n_labels = trial.packed.structure.blocks()[LABELS].width
    return max(int(n_variables * min(_CHEAP_LABELS / n_labels, 1) ** 2), _ENOUGH_HELD_OUT // 2)


def _leading(trial: Trial, n_variables: int) -> Int64s:
    """Return the first examples, up to so many variables, and at least one."""
    reached = np.diff(trial.packed.structure.starts)[trial.examples].cumsum()
    return trial.examples[: max(reached.searchsorted(n_variables, "right"), 1)]


def _size(trial: Trial, examples: Int64s) -> int:
    return int(np.diff(trial.packed.structure.starts)[examples].sum())
