"""Decide if a fit needs a temperature for its probabilities, and on which examples to fit it."""

import contextlib
import functools
import math
import sys
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.contract import NoMarginalsError
from margrave._core.oracles.each_variable import EachVariable
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.prediction import Packed
from margrave._core.streams import forgiving
from margrave._jit.decorators import working_time
from margrave._models.base import Data
from margrave._training import pilots
from margrave._training.problem import Posed
from margrave._training.temperature import Trial, fit_marginals, until
from margrave.solvers.base import Problem, Solver
from margrave.structures.rules.constrained import Constrained

_MOST_GIVEN = 20_000  # variables of the user's development data


def begin(model: Any, solver: Solver, problem: Problem, seconds: float) -> bool:
    """Set the temperatures that are known before training, and say if one is still to be fitted.

    Likelihood calibrates, unless it learns each class apart. So do local temperatures.
    """
    is_local = isinstance(problem.oracle, EachVariable) and not problem.is_partial
    if is_local and not solver.is_likelihood:
        model.rules.temperatures = pilots.local_temperatures(solver, problem, seconds)
    if not hasattr(model, "temperature_"):
        return False
    is_wanted = checks.flag("auto_calibrate", model.settings.auto_calibrate)
    is_known = is_local or (solver.is_likelihood and not isinstance(problem.oracle, OneVersusAll))
    model.temperature_ = 1.0 if is_known else None
    return is_wanted and not is_known


def follow_stream(model: Any, earlier: Any) -> bool:
    """Carry the earlier temperature on, and say so, unless the stream has doubled since its fit."""
    is_recent = earlier and earlier.temperature_ and earlier.n_seen
    if not (is_recent and earlier.n_seen.bit_length() == model.n_seen.bit_length()):
        return False
    model.temperature_ = earlier.temperature_ * (model.n_seen / earlier.n_seen) ** pilots.GROWTH
    return True


def finish(
    model: Any, trained: pilots.Trained, posed: Posed, seconds: float, dev: Data | None
) -> None:
    """Fit the temperature on development data, or else on the training set."""
    if posed.shards is None:  # a guess, which is what Ctrl-C leaves
        model.temperature_ = pilots.on_training_set(trained, 0.0, posed.problem)
    if seconds <= 0:
        return
    if model.settings.verbose and not posed.problem.is_partial:
        print("calibrating probabilities", file=forgiving(sys.stderr))
    if dev:
        model.temperature_, guess = None, model.temperature_
        with contextlib.suppress(NoMarginalsError):
            model.temperature_ = on_held_out(model, dev, seconds) or guess
    else:
        on_problem = functools.partial(pilots.on_training_set, trained, seconds)
        model.temperature_ = posed.on_examples(on_problem)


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
    stride = 1 + len(truth) // whole.affordable(_MOST_GIVEN)
    with until(deadline):
        return fit_marginals(
            [whole._replace(examples=examples[::stride].copy())], deadline, model.background
        )
    return None
