"""Find the temperatures that turn scores trained by margin into log-probabilities."""

import contextlib
import dataclasses
from typing import Any

import numpy as np
import scipy.optimize
import scipy.special

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.contract import NoMarginalsError
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.oracles.parts import PartsOracle
from margrave._core.prediction import SHARED, Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s, offsets
from margrave._models.base import Data
from margrave.solvers.base import Problem, Solver
from margrave.solvers.loop import Schedule, train
from margrave.solvers.registry import SOLVERS

_FOLDS = 5
_FEWEST_HELD_OUT = 10  # variables, below which a temperature stays 1
_MOST_HELD_OUT = 20_000  # variables; more would hardly move one number
_PILOT_HELD_OUT, _PILOT_TRAINED = 6_000, (1_000, 12_000)  # variables
_PILOT_PASSES, _PILOT_GAP = 10, 0.3
_GROWTH = 0.08  # the power of the data's size by which the temperature grew on development data


def before_training(model: Any, solver: Solver, problem: Problem, has_dev: bool) -> None:
    """Set the temperatures that follow from the solver, or from a smaller run of their own."""
    oracle, settings = problem.oracle, model.settings
    if isinstance(oracle, EachVariable) and not (problem.is_partial or solver.is_likelihood):
        model.rules.temperatures = _local_temperatures(oracle, solver, problem, settings.max_time)
    if not hasattr(model, "temperature_"):
        return
    # No solver makes the scores of classes comparable if it learns each against the rest.
    is_calibrated = solver.is_likelihood and not isinstance(oracle, OneVersusAll)
    model.temperature_ = 1.0 if is_calibrated else None
    is_wanted = checks.flag("auto_calibrate", settings.auto_calibrate) and solver.is_svm
    if is_wanted and isinstance(oracle, PartsOracle) and not (has_dev or problem.is_partial):
        with contextlib.suppress(NoMarginalsError):
            model.temperature_ = _pilot_temperature(oracle, problem)


def after_training(model: Any, weights: Weights, dev: Data) -> None:
    """Fit a temperature on the development data, if the model still lacks one."""
    if getattr(model, "temperature_", 1) is None and model.settings.auto_calibrate:
        with contextlib.suppress(NoMarginalsError):
            model.temperature_ = temperature_on(model, dev, weights)


def temperature_on(model: Any, held_out: Data, weights: Weights) -> float | None:
    packed, truth, _ = model.labelled(held_out)
    examples = np.arange(len(packed.structure.starts) - 1)
    return _marginal_temperature(packed, weights, truth, examples)


def _local_temperatures(
    oracle: EachVariable, solver: Solver, problem: Problem, max_time: float | None
) -> list[float]:
    """Train without a fifth of the examples, and fit each group's temperature on that fifth."""
    groups, n_groups = oracle.groups, oracle.groups.max() + 1
    is_held_out = (oracle.owners % _FOLDS == _FOLDS - 1) & (problem.importance > 0)
    rest = problem.importance * ~is_held_out
    if is_held_out.sum() < _FEWEST_HELD_OUT or not rest.any():
        return [1.0] * n_groups
    smaller = dataclasses.replace(problem, importance=rest, tol=max(problem.tol, 0.05))
    schedule = Schedule(max_iter=min(solver.default_max_iter, 100), max_time=max_time or np.inf)
    result = train(solver._start(smaller), schedule)
    if result.stop == "interrupt":
        raise KeyboardInterrupt
    chosen = (np.flatnonzero(is_held_out & (groups == group)) for group in range(n_groups))
    return [
        _softmax_temperature(oracle.scores_of(some, result.weights), oracle.truth[some])
        if len(some) >= _FEWEST_HELD_OUT
        else 1.0
        for some in chosen
    ]


def _softmax_temperature(scores: Float64s, truth: np.ndarray) -> float:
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


def _pilot_temperature(oracle: PartsOracle, problem: Problem) -> float | None:
    """Train a small SVM on a sample, and fit a temperature on other examples.

    The margin fixes the scale of an SVM's scores, so that temperature nearly suits the whole fit.
    """
    rng, sizes = np.random.default_rng(0), np.diff(oracle.structure.starts)
    order = rng.permutation(np.flatnonzero(problem.importance))
    reached = sizes[order].cumsum()
    n_held_out = min(_PILOT_HELD_OUT, reached[-1] // _FOLDS)
    n_trained = np.clip(reached[-1] // _FOLDS, *_PILOT_TRAINED)
    held_out = order[reached <= n_held_out]
    trained = order[(reached > n_held_out) & (reached - sizes[order] < n_held_out + n_trained)]
    if sizes[held_out].sum() < _FEWEST_HELD_OUT:
        return None
    packed = Packed(oracle.features, oracle.structure)
    nothing = Weights.zeros(problem.n_weights)  # before any work, see that there are marginals
    SHARED.marginals(packed, nothing, examples=held_out[:9])
    importance = np.zeros(len(sizes))
    importance[trained] = problem.importance[trained]
    run = SOLVERS["dcd"]()._start(dataclasses.replace(problem, importance=importance, rng=rng))
    for _ in range(_PILOT_PASSES):
        if not (run.estimated_gap() or 0) <= _PILOT_GAP:
            run.run_passes(1)
    found = _marginal_temperature(packed, run.weights(), oracle.known_truth(), held_out)
    return found and found * float(reached[-1] / sizes[trained].sum()) ** _GROWTH


def _marginal_temperature(
    packed: Packed, weights: Weights, truth: Int32s, examples: Int64s
) -> float | None:
    """Return the T at which marginals give these examples' true labels most likelihood.

    The truth lists all examples' variables, and is negative for those to leave out.
    """
    starts = packed.structure.starts
    examples = examples[:: 1 + np.diff(starts)[examples].sum() // _MOST_HELD_OUT].copy()
    sizes = np.diff(starts)[examples]
    truth = truth[np.arange(sizes.sum()) + (starts[examples] - offsets(sizes)[:-1]).repeat(sizes)]
    if not len(known := np.flatnonzero(truth >= 0)):
        return None
    doubt = 1 / (len(known) + 2)  # as above; it also bounds the cost of a label that is illegal

    def cost(log_temperature: float) -> float:
        temperature = scale * np.exp(log_temperature)
        found, _ = SHARED.marginals(packed, weights, [LABELS], temperature, examples=examples)
        right = found[LABELS][known, truth[known]].clip(doubt**2, 1 - doubt**2)
        return -float(np.mean((1 - doubt) * np.log(right) + doubt * np.log1p(-right)))

    # Start from the range of scores that a variable typically has, whatever the weights' units.
    few = examples[:: 1 + len(examples) // 50].tolist()
    scores = np.concatenate([SHARED.scores(packed, weights, k)[LABELS] for k in few])
    if (scale := float(np.ptp(scores, axis=1).sum() / max(len(scores), 1))) == 0:
        return 1.0
    best = scipy.optimize.minimize_scalar(cost, bounds=(-4.5, 2), options={"xatol": 0.02})
    return scale * float(np.exp(best.x))
