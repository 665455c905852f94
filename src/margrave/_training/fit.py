"""The one training function: it joins a model, its data and a solver."""

import functools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from margrave._core import checks
from margrave._core.oracles.partial import PartialOracle
from margrave._core.warnings import warn
from margrave._core.weights import Weights
from margrave._models.arguments import as_generator
from margrave._models.base import Data, Model, Settings, TrainingSet
from margrave._training import calibration
from margrave._training.identity import define, fingerprint, identify
from margrave._training.regularizers import regularizer_of
from margrave._training.shards import Shards
from margrave.formats.files import StrPath
from margrave.formats.memory import require_weights
from margrave.solvers.base import Problem, Run, Solver
from margrave.solvers.checkpoint import Checkpoint
from margrave.solvers.loop import Entry, Result, Schedule, train
from margrave.solvers.registry import SOLVERS, resolve

_COMPLETING_PASSES = 5
_REMEDIES = {"min_count": "raise min_count", "hash_bits": "set or lower hash_bits"}


class Options(NamedTuple):
    """What a call of ``fit`` or ``partial_fit`` asks for, beside the training data."""

    earlier: Model | None = None  # to go on from; it is not changed
    is_partial: bool = False  # one pass over a batch of a stream
    dev: Data | None = None
    callbacks: Sequence[Callable[[Entry], Any]] = ()  # meanwhile, the model can predict
    monitor: bool = False
    checkpoint: StrPath | None = None
    client: Any = None


def fit(model: Model, data: Data | TrainingSet, options: Options) -> None:
    """Train a new model with the solver of its settings, on data or on examples packed for it.

    After Ctrl-C, the model is finished with the best weights so far, if training had begun.
    """
    settings, earlier = model.settings, options.earlier
    solver, slack = resolve(settings.solver, settings.slack)
    schedule, start = _schedule(settings, solver, options), solver._start
    if isinstance(data, TrainingSet):
        examples = data
    elif options.client is None:
        # Only weights need the earlier labels and features. Duals carry over on equal data.
        examples = model.prepare(data, earlier if solver.is_online else None, solver)
    else:
        shards = Shards(model, data, solver, options.client)
        examples, start = shards.outline(), shards.start

    problem = _pose(model, examples, solver, slack, options)
    _complete_labels(problem, solver)
    if settings.warm_start and not solver.is_online:
        problem.definition = define(model) + examples.definition + fingerprint(problem.oracle)
    calibration.before_training(model, solver, problem, has_dev=bool(options.dev))
    run = start(problem)
    if earlier is not None:
        run.resume(earlier.weights, earlier.memory, functools.partial(model.carry, earlier))
    schedule.dev_score = model.scorer(options.dev) if options.dev else None
    if options.checkpoint is not None:
        identity = identify(vars(settings), solver, problem, bool(options.dev))
        schedule.checkpoint = Checkpoint(options.checkpoint, identity)

    result = _run(model, run, schedule, options)
    if options.dev and result.stop != "interrupt":
        calibration.after_training(model, result.weights, options.dev)
    model.n_seen = problem.n_examples
    model.memory = run.memory() if options.is_partial or settings.warm_start else None
    model.finish(result.weights, result.objective, result.gap, result.history)
    if result.stop == "interrupt":
        raise KeyboardInterrupt
    _warn_of_shortfall(result, problem.tol)


def fit_tables(model: Any, data: Data, options: Options) -> None:
    """Train a model of probability tables: as any other, or by its ``count`` alone."""
    if options.client is not None:
        raise ValueError(f"{model.kind} cannot train on a cluster")
    solver = model.settings.solver
    is_able = getattr(solver, "takes_regularizer", False)
    if is_able or checks.one_of("solver", solver, ("rsd", "ml")) != "ml":
        fit(model, data, options)
    else:
        model.count(data)
        model.finish(Weights.of(model.counts.ml_weights()))


def _schedule(settings: Settings, solver: Solver, options: Options) -> Schedule:
    """Check the settings of training, before any time is spent on the data."""

    def optional(check: Callable[[str, Any], Any], name: str, default: float) -> Any:
        return default if (value := getattr(settings, name)) is None else check(name, value)

    checks.positive("C", settings.C)
    checks.positive("tol", settings.tol, or_zero=True)
    max_iter = optional(checks.integer, "max_iter", solver.default_max_iter)
    return Schedule(
        max_iter=1 if options.is_partial else max_iter,
        max_time=optional(checks.positive, "max_time", math.inf),
        patience=optional(checks.integer, "patience", math.inf),
        monitor=options.monitor,
    )


def _pose(
    model: Model, examples: TrainingSet, solver: Solver, slack: str, options: Options
) -> Problem:
    settings, oracle = model.settings, examples.oracle
    if solver.needs_loss and not oracle.can_augment:
        raise ValueError(
            f"solver {solver.name!r} needs loss_augmented_inference, which the structure "
            "lacks; only 'perceptron' trains without it"
        )
    remedies = ["use fewer features or labels"]
    remedies += [text for name, text in _REMEDIES.items() if hasattr(settings, name)]
    if solver.bytes_per_weight > SOLVERS["perceptron"].bytes_per_weight:
        remedies.append(f"choose a solver that keeps less than {solver.name!r} does")
    require_weights(oracle.features.n_weights, solver.bytes_per_weight, ", or ".join(remedies))
    n_seen = options.earlier.n_seen if options.earlier and options.is_partial else 0
    return Problem(
        oracle,
        examples.importance,
        C=float(settings.C),
        squared=slack == "squared",
        tol=float(settings.tol),
        rng=as_generator(settings.random_state, n_seen),
        n_threads=model.n_jobs,
        is_partial=options.is_partial,
        n_seen=n_seen,
        regularizer=regularizer_of(model),
    )


def _complete_labels(problem: Problem, solver: Solver) -> None:
    """Fill in unknown labels once, for a solver that needs a truth which stays fixed."""
    oracle = problem.oracle
    if isinstance(oracle, PartialOracle) and not (solver.is_online or solver.is_likelihood):
        SOLVERS["margin-perceptron"]()._start(problem).run_passes(_COMPLETING_PASSES)
        problem.oracle = oracle.completed()


def _run(model: Model, run: Run, schedule: Schedule, options: Options) -> Result:
    def tell_caller(entry: Entry) -> bool:
        model.weights, model.n_iter_ = run.weights(), entry["pass"]
        return any([callback(entry) for callback in options.callbacks])  # noqa: C419 (calls all)

    schedule.callbacks = [tell_caller] if options.callbacks else []
    with ExitStack() as stack:
        if model.settings.verbose:
            from margrave.solvers.progress import progress

            show = stack.enter_context(progress(schedule.max_iter, run.problem.tol))
            schedule.callbacks.append(show)
        return train(run, schedule)


def _warn_of_shortfall(result: Result, tol: float) -> None:
    if result.faulty_example is not None:
        warn(
            f"on example {result.faulty_example}, inference returned an output that scores "
            "below the truth or one that it returned before. It is not exact, so the duality "
            "gap is not certified; mg.check_structure can help to find out why",
        )
    gap = "an uncertified gap" if result.gap is None else f"a gap of {result.gap:.3g}"
    if result.is_stuck:
        warn(
            f"training can make no more progress, with {gap}: scale the features, or lower C",
            ConvergenceWarning,
        )
    if result.is_short:
        warn(
            f"training stopped at {result.stop} with {gap}, above tol={tol:g}. Raise "
            f"{result.stop} or tol, lower C, or scale the features",
            ConvergenceWarning,
        )
