"""Put any solver to work on hidden variables.

By margin it runs in `Rounds`. By likelihood it sums over the hidden states itself. Either way the
states of a label begin alike, and would stay so, so training sets out from a first guess at them.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from margrave._core.contract import Oracle
from margrave._core.oracles.partial import PartialOracle
from margrave._core.weights import Weights
from margrave._jit.decorators import working_time
from margrave._models.base import Model
from margrave._training.first_states import first_states
from margrave._training.problem import Posed
from margrave._training.rounds import Rounds
from margrave.solvers.base import Problem, Run, Solver

if TYPE_CHECKING:
    from margrave._training.fit import Options

_GUIDED_PASSES = 10  # of likelihood, on the first guess


def check_uses(model: Model, options: "Options") -> None:
    """Refuse what cannot go with a truth that changes, before any time is spent on the data."""
    settings = vars(model.settings)
    uses = {
        "partial_fit": options.is_partial,
        "warm_start": settings["warm_start"],
        "a checkpoint": options.checkpoint is not None,
        "a cluster": options.client is not None,
        "learning='local'": settings.get("learning") == "local",
        "rescale='slack'": settings.get("rescale") == "slack",
    }
    cause = "n_hidden above 1" if "n_hidden" in settings else "a structure that has latent"
    for use in filter(uses.get, uses):
        raise ValueError(f"{cause} cannot be trained with {use}")


def begin(model: Model, solver: Solver, posed: Posed, n_passes: int, seconds: float) -> Posed:
    """Give the problem its first guess at the truth, and say how runs on it are to start."""
    problem, complete = posed.problem, posed.complete
    if isinstance(oracle := problem.oracle, PartialOracle):
        problem.oracle = oracle.pinned(first_states(model, oracle, problem))
        complete = oracle.completed_by
    if solver.is_likelihood:
        return posed._replace(start_latent=_guided(solver, problem, oracle, seconds))
    assert complete
    rounds = functools.partial(Rounds, solver=solver, complete=complete, n_passes=n_passes)
    return posed._replace(start_latent=rounds)


def _guided(
    solver: Solver, guessed: Problem, summing: Oracle, seconds: float
) -> Callable[[Problem], Run]:
    """Return what starts to sum over hidden states, from weights that tell them apart."""
    guide = solver._start(guessed)
    guide.run_passes(_GUIDED_PASSES, deadline=working_time() + seconds)
    weights, memory = guide.weights(), guide.memory()

    def start(problem: Problem) -> Run:
        run = solver._start(dataclasses.replace(problem, oracle=summing))
        run.resume(weights, memory, lambda same: Weights.of(same.values))
        return run

    return start
