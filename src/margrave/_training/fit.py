"""The one training function: it joins a model, its data and a solver."""

import functools
import itertools
import math
import statistics
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from margrave._core import checks
from margrave._core.contract import Oracle
from margrave._core.threads import keeping_threads, share_items
from margrave._core.warnings import warn
from margrave._core.weights import Weights
from margrave._jit.decorators import expect, working_time
from margrave._models.arguments import rereadable
from margrave._models.base import Data, Model, Scorer, Settings, TrainingSet
from margrave._models.folds import folds_of
from margrave._training import calibration, latent, streams, tuning
from margrave._training.budget import Budget
from margrave._training.first_duals import vouched
from margrave._training.identity import define, fingerprint, has_first_defaults, identify
from margrave._training.pilots import Trained
from margrave._training.problem import Posed, for_steps, pose
from margrave._training.reach import by_class, within_reach
from margrave._training.rounds import Rounds
from margrave._training.shards import Shards, pose_on_cluster
from margrave._training.summary import Summary
from margrave.formats.files import StrPath
from margrave.solvers.base import Solver
from margrave.solvers.checkpoint import Checkpoint
from margrave.solvers.loop import Entry, Result, Schedule, train
from margrave.solvers.registry import SOLVERS, resolve
from margrave.structures.rules.constrained import Constrained
from margrave.structures.rules.parsing import as_rules

_COMPLETING_PASSES = 5


class Options(NamedTuple):
    """What a call of ``fit`` or ``partial_fit`` asks for, beside the training data."""

    earlier: Model | None = None  # to go on from; it is not changed
    is_partial: bool = False  # one pass over a batch of a stream
    dev: Data | None = None
    callbacks: Sequence[Callable[[Entry], Any]] = ()  # meanwhile, the model can predict
    monitor: bool = False
    checkpoint: StrPath | None = None
    client: Any = None
    shards: Shards | None = None  # on that cluster, if the caller packs the examples
    search: tuning.Search | None = None  # for C


def fit(model: Model, data: Data | TrainingSet, options: Options) -> None:
    """Train a new model with the solver of its settings, on data or on examples packed for it.

    After Ctrl-C, the model is finished with the best weights so far, if training had begun.
    """
    with keeping_threads():
        _fit(model, data, options)


def _fit(model: Model, data: Data | TrainingSet, options: Options) -> None:
    settings = model.settings
    solver = resolve(settings.solver, settings.slack)[0]
    schedule = _schedule(settings, solver, options)
    if model.has_hidden:
        latent.check_uses(model, options)
    # A solver's come last, as a worker must import scikit-learn for them.
    expect(*model.training_kernels, *solver.kernels)
    budget = Budget(schedule.max_time, working_time())
    is_old = options.checkpoint is not None and has_first_defaults(options.checkpoint, model)
    model.sees_all_data = not (options.is_partial or options.client or is_old)
    scores: tuning.Scores = {}
    if options.search and isinstance(data, Data):
        data = data._replace(X=rereadable(data.X), y=rereadable(data.y))
        scores = _cross_validate(model, data, solver, options, schedule.max_iter, budget)
    posed, warm = _pose(model, data, solver, options), None
    posed = _prepared(model, solver, posed, schedule.max_iter, budget)
    problem = posed.problem
    if options.dev:
        schedule.dev_score = _scorer(model, posed, options.dev)
    if options.search and schedule.dev_score and not scores:
        values, seconds = options.search.values, budget.seconds / 2
        scores, warm = tuning.follow(
            posed, solver, values, schedule.dev_score, schedule.max_iter, seconds
        )
    if scores:
        problem.C = tuning.chosen(scores, problem.C)
        model.C_path_ = [{"C": C, "score": score} for C, score in scores.items()]
    model.C_, model.slack_ = problem.C, "squared" if problem.squared else "linear"
    wants_temperature = calibration.begin(model, solver, problem, budget.seconds / 3)
    is_plain = not (options.is_partial or options.checkpoint or options.client)
    sample = within_reach(problem, budget.seconds) if is_plain else problem
    schedule.is_sample = sample is not problem
    schedule.exact_oracle = None if options.client else _exact_oracle(settings, problem.oracle)
    problem = by_class(sample)
    if options.checkpoint is not None:
        identity = identify(vars(settings), solver, problem, bool(options.dev), is_old)
        schedule.checkpoint = Checkpoint(options.checkpoint, identity)
    schedule.max_time = budget.for_solver(wants_temperature)

    result = _run(model, solver, posed._replace(problem=problem), schedule, options, warm)
    model.n_seen = problem.n_examples
    weights = posed.scaling.for_input(model, result.weights)
    model.finish(weights, result.objective, result.gap, result.history)
    if options.is_partial and wants_temperature:
        wants_temperature = not calibration.follow_stream(model, options.earlier)
    if wants_temperature:
        # A pilot starts cold, so as few passes as a warm start made, or rounds, are too few.
        is_warm = options.earlier is not None and not solver.is_online
        n_passes = schedule.max_iter if is_warm or model.has_hidden else model.n_iter_
        n_variables = posed.summary.n_variables
        trained = Trained(
            solver, result.weights, n_passes, n_variables, posed.unselected, model.background
        )
        is_over = result.stop == "interrupt" or schedule.is_sample
        seconds = 0.0 if is_over else budget.for_calibration()
        calibration.finish(model, trained, posed, seconds, options.dev)
    if result.stop == "interrupt":
        raise KeyboardInterrupt
    _warn_of_shortfall(result, settings)


def fit_tables(model: Any, data: Data, options: Options) -> None:
    """Train a model of probability tables: as any other, or by its ``count`` alone."""
    if options.client is not None:
        raise ValueError(f"{model.kind} cannot train on a cluster")
    solver = model.settings.solver
    is_able = getattr(solver, "takes_regularizer", False)
    if is_able or checks.one_of("solver", solver, ("rsd", "ml")) != "ml":
        fit(model, data, options)
    elif options.search:
        raise ValueError("solver 'ml' only counts, so it takes no cv and no choice of C")
    else:
        model.count(data)
        model.finish(Weights.of(model.counts.ml_weights()))


def _schedule(settings: Settings, solver: Solver, options: Options) -> Schedule:
    """Check the settings of training, before any time is spent on the data."""

    def optional(check: Callable[[str, Any], Any], name: str, default: float) -> Any:
        return default if (value := getattr(settings, name)) is None else check(name, value)

    optional(checks.positive, "C", 1)
    checks.flag("scale", getattr(settings, "scale", False))
    checks.positive("tol", settings.tol, or_zero=True)
    max_iter = optional(checks.integer, "max_iter", solver.default_max_iter)
    return Schedule(
        max_iter=1 if options.is_partial else max_iter,
        max_time=optional(checks.positive, "max_time", math.inf),
        patience=optional(checks.integer, "patience", math.inf),
        monitor=options.monitor,
    )


def _pose(model: Model, data: Data | TrainingSet, solver: Solver, options: Options) -> Posed:
    if isinstance(data, TrainingSet):
        return pose(model, data, solver, Summary(), shards=options.shards)
    if options.client is not None:
        return pose_on_cluster(model, data, solver, options.client)
    earlier = options.earlier
    # Only weights need the earlier labels and features. Duals carry over on equal data.
    examples = model.prepare(data, earlier if solver.is_online else None, solver)
    if not options.is_partial:
        summary = Summary().extended(model, examples, weighs_labels=True)
        return pose(model, for_steps(model, examples, solver), solver, summary)
    summary = Summary.from_plain(earlier.summary if earlier else None).extended(model, examples)
    return pose(model, examples, solver, summary, n_seen=earlier.n_seen if earlier else 0)


def _scorer(model: Model, posed: Posed, held_out: Data) -> Scorer:
    """Return what scores a solver's weights."""
    score = model.scorer(held_out)
    return lambda weights: score(posed.scaling.for_input(model, weights))


def _cross_validate(
    model: Model, data: Data, solver: Solver, options: Options, n_passes: int, budget: Budget
) -> tuning.Scores:
    """Return the mean score of each C, or nothing if the development data is to decide."""
    assert options.search
    values, cv = options.search
    if options.is_partial or options.client:
        raise ValueError("a stream or a cluster takes one C and no cv: choose C on a sample first")
    if options.dev and cv is None:
        return {}
    if any(
        rule._example is not None for rule in as_rules(getattr(model.settings, "constraints", None))
    ):
        raise ValueError("a rule names an example, but the folds of cv number their own")
    seconds = budget.seconds / 2 / (cv if isinstance(cv, int) and cv > 0 else tuning.FOLDS)

    def follow(parts: tuple[Data, Data, Any]) -> tuple[tuning.Scores, float]:
        """The threads go to the folds, so scores do not depend on their number."""
        fold = type(model)(Settings(**vars(model.settings) | {"n_jobs": 1}))
        fold.sees_all_data = True
        posed = _pose(fold, parts[0], solver, Options())
        posed = _prepared(fold, solver, posed, n_passes, budget)
        score = _scorer(fold, posed, parts[1])
        path = tuning.follow(posed, solver, values, score, n_passes, seconds)
        return path.scores, posed.summary.n_variables / (tuning.FOLDS - 1)

    folds, done = folds_of(data, tuning.FOLDS if cv is None else cv), []
    with warnings.catch_warnings():  # the fit on all the data gives them once
        warnings.simplefilter("ignore", UserWarning)
        if cv is None or not values:  # the first fold settles the values, and how many folds
            scores, n_held_out = follow(next(folds))
            values, done = list(scores), [scores]
            n_needed = math.ceil(tuning.ENOUGH_HELD_OUT / max(n_held_out, 1))
            folds = itertools.islice(folds, n_needed - 1 if cv is None else None)
        each = done + [scores for scores, _ in share_items(follow, folds, model.n_jobs)]
    return {C: statistics.fmean(own[C] for own in each) for C in min(each, key=len)}


def _prepared(model: Any, solver: Solver, posed: Posed, n_passes: int, budget: Budget) -> Posed:
    """Make the short runs that must come before the main one."""
    problem = posed.problem
    if model.has_hidden:
        posed = latent.begin(model, solver, posed, n_passes, budget.seconds / 4)
    oracle: Any = problem.oracle
    if getattr(oracle, "is_latent", False) and not (solver.is_online or solver.is_likelihood):
        # Unknown labels are filled in once, for a solver that needs a truth which stays fixed.
        run = SOLVERS["margin-perceptron"]()._start(problem)
        run.run_passes(_COMPLETING_PASSES, deadline=working_time() + budget.seconds / 4)
        problem.oracle = oracle.completed()
    if model.settings.warm_start and not solver.is_online:
        problem.definition = define(model) + problem.definition + fingerprint(problem.oracle)
    return posed


def _exact_oracle(settings: Settings, oracle: Any) -> Oracle | None:
    """Return the oracle that certifies what the default, fast inference trains."""
    ruled = getattr(oracle, "structure", None)
    is_fast = isinstance(ruled, Constrained) and ruled.settles and settings.inference == "auto"
    return oracle.but(structure=oracle.structure.but(settles=False)) if is_fast else None


def _run(
    model: Model, solver: Solver, posed: Posed, schedule: Schedule, options: Options, warm: Any
) -> Result:
    run, earlier = posed.start(solver, schedule.max_time), options.earlier
    # A whole round is measured anyway. One that is cut short would be measured past the limit.
    schedule.monitor |= isinstance(run, Rounds) and math.isinf(schedule.max_time)
    for_input = functools.partial(posed.scaling.for_input, model)
    if warm:
        run.resume(warm[0], warm[1], lambda same: same)
    elif earlier is not None:
        earlier = earlier if solver.is_online else model.aligned(earlier)
        weights = posed.scaling.for_solver(earlier, earlier.weights)
        memory = vouched(streams.memory_of(earlier, posed), run, weights)
        run.resume(weights, memory, functools.partial(model.carry, earlier))

    def tell_caller(entry: Entry) -> bool:
        model.weights, model.n_iter_ = for_input(run.weights()), entry["pass"]
        return any([callback(entry) for callback in options.callbacks])  # noqa: C419 (calls all)

    schedule.callbacks = [tell_caller] if options.callbacks else []
    with ExitStack() as stack:
        if model.settings.verbose:
            from margrave.solvers.progress import progress

            show = stack.enter_context(progress(schedule.max_iter, run.problem.tol))
            schedule.callbacks.append(show)
        result = train(run, schedule)
    goes_on = options.is_partial or (model.settings.warm_start and not schedule.is_sample)
    streams.keep(model, posed, solver, run.memory() if goes_on else None)
    return result


def _warn_of_shortfall(result: Result, settings: Settings) -> None:
    tol, is_choice = settings.tol, getattr(settings, "inference", "exact") != "exact"
    remedy = ". inference='exact' is slower, but can give them" if is_choice else ""
    if result.faulty_example is not None:
        warn(
            f"on example {result.faulty_example}, inference returned an output that scores "
            "below the truth or one that it returned before. It is not exact, so the duality "
            "gap is not certified; mg.check_structure can help to find out why",
        )
    elif result.stop == "stalled":
        warn(
            "training stopped because inexact inference finds no more to learn from; that does not "
            "prove the weights the best, so there is no objective or gap" + remedy,
            ConvergenceWarning,
        )
    gap = "an uncertified gap" if result.gap is None else f"a gap of {result.gap:.3g}"
    if result.is_stuck:
        warn(
            f"training can make no more progress, with {gap}: lower C, or scale the features",
            ConvergenceWarning,
        )
    if result.is_short and (result.gap is None or result.gap > tol):
        warn(
            f"training stopped at {result.stop} with {gap}, above tol={tol:g}. Raise "
            f"{result.stop} or tol, or lower C",
            ConvergenceWarning,
        )
