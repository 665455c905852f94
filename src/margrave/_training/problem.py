"""Turn packed examples into the problem that a solver gets."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from margrave._jit.arrays import Float64s
from margrave._models.arguments import as_generator
from margrave._models.base import Completer, Model, TrainingSet
from margrave._training import defaults
from margrave._training.pieces import in_pieces
from margrave._training.regularizers import regularizer_of
from margrave._training.scaling import Scaling
from margrave._training.summary import Summary
from margrave.formats.memory import require_weights
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.registry import SOLVERS, resolve

_REMEDIES = {"min_count": "raise min_count", "hash_bits": "set or lower hash_bits"}


class Posed(NamedTuple):
    problem: Problem
    summary: Summary
    scaling: Scaling  # between the problem's weights and the model's
    shards: Any = None  # on a cluster, where the problem has no examples of its own
    unselected: Float64s | None = None  # as in `TrainingSet`
    complete: Completer | None = None  # likewise
    start_latent: Callable[[Problem], Run] | None = None  # the solver, amid hidden variables

    def start(self, solver: Solver, max_time: float) -> Run:
        if self.start_latent:
            return self.start_latent(self.problem)
        if self.shards is None:
            return solver._start(self.problem)
        return cast(Run, self.shards.start(self, solver, max_time))

    def on_examples(self, function: Callable[[Problem], Any]) -> Any:
        """Call a function on the problem or, on a cluster, on its first shard."""
        return (
            function(self.problem) if self.shards is None else self.shards.on_first(self, function)
        )


def for_steps(model: Model, examples: TrainingSet, solver: Solver) -> TrainingSet:
    """Cut long chains, unless the user's C or a likelihood says what the objective is."""
    is_ours = model.settings.C is None and not solver.is_likelihood
    return in_pieces(examples) if is_ours else examples


def pose(
    model: Model,
    examples: TrainingSet,
    solver: Solver,
    summary: Summary,
    n_seen: int | None = None,
    shards: Any = None,
) -> Posed:
    """Scale the examples and settle the objective. Only a stream has ``n_seen``."""
    settings, oracle = model.settings, examples.oracle
    _check(model, examples, solver)
    scaling = Scaling.of(model, summary) if getattr(settings, "scale", False) else Scaling({})
    scaling.apply(model, examples)
    slack = resolve(settings.solver, settings.slack)[1]
    if settings.slack == "auto" and (settings.C is None or model.usual_slack == "linear"):
        slack = defaults.choose_slack(solver, summary, model.usual_slack)
    problem = Problem(
        oracle,
        examples.importance,
        C=float(settings.C or 1),
        squared=slack == "squared",
        tol=float(settings.tol),
        rng=as_generator(settings.random_state, n_seen or 0),
        n_threads=model.n_jobs,
        is_partial=n_seen is not None,
        n_seen=n_seen or 0,
        definition=examples.definition,
        regularizer=regularizer_of(model),
    )
    posed = Posed(problem, summary, scaling, shards, examples.unselected, examples.complete)
    if settings.C is None:
        _choose_C(posed, solver, model)
    return posed


def _choose_C(posed: Posed, solver: Solver, model: Model) -> None:
    problem, summary, settings = posed.problem, posed.summary, model.settings
    is_probed = summary.length > defaults.LONG and solver.is_svm and not problem.is_partial
    seconds = (settings.max_time or math.inf) / 10
    probe = functools.partial(defaults.noise_of, getattr(settings, "loss", None), seconds)
    noise = posed.on_examples(probe) if is_probed else 0
    problem.C = defaults.choose_C(
        problem, solver, summary, posed.scaling.squared_norms(model, summary), noise
    )
    problem.tol = defaults.choose_tol(problem.tol, noise)


def _check(model: Model, examples: TrainingSet, solver: Solver) -> None:
    if solver.needs_loss and not examples.oracle.can_augment:
        raise ValueError(
            f"solver {solver.name!r} needs loss_augmented_inference, which the structure "
            "lacks; only 'perceptron' trains without it"
        )
    remedies = ["use fewer features or labels"]
    remedies += ["lower n_hidden"] * (getattr(model.settings, "n_hidden", 1) > 1)
    remedies += [text for name, text in _REMEDIES.items() if hasattr(model.settings, name)]
    remedies += ["leave all_pairs off"] * getattr(model.settings, "all_pairs", False)
    if solver.bytes_per_weight > SOLVERS["perceptron"].bytes_per_weight:
        remedies.append(f"choose a solver that keeps less than {solver.name!r} does")
    n_weights = examples.oracle.features.n_weights
    require_weights(n_weights, solver.bytes_per_weight, ", or ".join(remedies))
