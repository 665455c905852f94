"""One machine: two threads against one, and against what two independent jobs gain."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from benchmarks import python_chain
from benchmarks.chunking import Corpus, Job, fresh
from benchmarks.harness.measuring import Meter, Trial, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, TIMES, Table
from margrave import (
    DependencyParser,
    EntityRelationExtractor,
    SequenceTagger,
    StructuredPredictor,
    Templates,
)
from margrave._models.base import Data
from margrave._models.tagger.model import TaggerModel
from margrave.datasets import load_chunking_template, load_conll04, load_ud
from margrave.metrics import relation_report
from margrave.plots import plot_convergence
from margrave.solvers import DCD
from margrave.solvers.dual import run as dual_run

THREADS = {"dcd": 1, "ms-dcd": 2, "demi-dcd": 2}


def chunker(**options: Any) -> SequenceTagger:
    return SequenceTagger(Templates(load_chunking_template()), tag_scheme=None, **options)


def parts_of_speech(split: str = "train") -> Corpus:
    """The English Web Treebank's 49 tags."""
    return load_ud("en_ewt", split, label_column="XPOS")


def tasks() -> dict[str, tuple[Any, Corpus]]:
    X, y = load_ud("en_ewt", "train", trees=True)
    return {
        "Chunking": (chunker(tol=0.02), fresh()),
        "Parts of speech": (SequenceTagger(), parts_of_speech()),
        "Parsing": (DependencyParser(solver="dcd"), (X[:500], y[:500])),
        "Relations": (EntityRelationExtractor(propose_mentions=False), load_conll04("train")),
    }


class _StartingTogether(Meter):
    def __init__(self, barrier: threading.Barrier) -> None:
        super().__init__()
        self.barrier = barrier

    def __enter__(self) -> None:
        self.barrier.wait()
        self._began = time.perf_counter()


def twice_at_once(trial: Trial, meter: Meter) -> None:
    """Record the time that each of two copies takes, halved."""
    meters = [_StartingTogether(barrier) for barrier in [threading.Barrier(2)] * 2]
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(trial, meters))
    meter.figures = {k: sum(own.figures[k] for own in meters) / 4 for k in meters[0].figures}


@section
def threads_dcd() -> Table:
    rows = []
    for name, (model, data) in tasks().items():
        trials = [partial(_fit, model, data, solver=s, n_jobs=n) for s, n in THREADS.items()]
        runs = medians(*trials, partial(twice_at_once, trials[0]), runs=5)
        serial, ms, demi, limit = (run["solver"] for run in runs)
        gains = (TIMES.format(serial / own) for own in (limit, ms, demi))
        rows.append((name, SECONDS.format(serial), *gains, f"{limit / demi:.0%}"))
    header = "Task", "`dcd`", "Limit", "`ms-dcd`", "`demi-dcd`", "Its share of the limit"
    return Table(header, rows, _plot_parts_of_speech())


def _plot_parts_of_speech() -> Any:
    tagger, histories = SequenceTagger(tol=0.01, patience=None), {}
    for solver, n_jobs in THREADS.items():
        tagger.set_params(solver=solver, n_jobs=n_jobs)
        tagger.fit(*parts_of_speech(), *parts_of_speech("test"), monitor=True)
        histories[solver] = tagger.history_
    return plot_convergence(histories)


@section
def threads_shares() -> Table:
    rows = []
    for name, (model, data) in tasks().items():
        [shares] = medians(partial(_shares, model, data))
        rows.append((name, *(f"{own:.0%}" for own in shares.values())))
    return Table(
        ("Task", "Adding to the weights", "Learning", "The dual", "Outside the solver"), rows
    )


def _shares(model: Any, data: Corpus, meter: Meter) -> None:
    """Time the steps of a serial fit that threads cannot share."""
    spent, runs = Counter[str](), []

    def timed(key: str, function: Callable[..., Any], *arguments: Any) -> Any:
        began, result = time.perf_counter(), function(*arguments)
        spent[key] += time.perf_counter() - began
        return result

    def sweep(*arguments: Any, original: Any = dual_run.sweep) -> None:
        spent["visits"] += len(arguments[1])
        timed("sweeps", original, *arguments)

    def dual(run: Any, original: Any = dual_run.DualRun.dual) -> Any:
        runs.append(run)
        return timed("dual", original, run)

    with patch.object(dual_run, "sweep", sweep), patch.object(dual_run.DualRun, "dual", dual):
        timed("fit", (model := clone(model)).fit, *data)
    solver, n_examples = model.history_[-1]["seconds"], runs[0].problem.n_examples
    state = runs[0].state
    for n_times in 1, 2:  # the second time, a block's weights are in the cache, as under the lock
        repeated = state.but(sets=state.sets.but(members=state.sets.members.repeat(n_times)))
        timed(f"adding {n_times}", dual_run.add_blocks, repeated, runs[0].work)
    n_visits = spent["visits"] + n_examples * model.n_iter_
    meter.figures = {
        "adding": (spent["adding 2"] - spent["adding 1"]) * n_visits / n_examples / solver,
        "learning": spent["sweeps"] * n_visits / spent["visits"] / solver,
        "dual": spent["dual"] / solver,
        "outside": 1 - solver / spent["fit"],
    }


@section
def threads_relations() -> Table:
    train, test = load_conll04("train"), load_conll04("test")
    figure = Figure((9, 3.4), layout="constrained")
    (left, right), curves = figure.subplots(1, 2), {}
    for (solver, n_jobs), marker in zip(THREADS.items(), "os^", strict=True):
        model = EntityRelationExtractor(propose_mentions=False, solver=solver, n_jobs=n_jobs)
        model.fit(train[0][:20], train[1][:20])  # loads the compiled code
        curves[solver] = seconds, f1 = _relation_f1_by_pass(model, train, test)
        right.plot(seconds, 100 * f1, marker=marker, markersize=4, label=solver)
        history = model.set_params(inference="exact").fit(*train, monitor=True).history_
        points = np.transpose([(entry["seconds"], entry["objective"]) for entry in history])
        left.plot(*points, marker=marker, markersize=4, label=solver)
    for axes, title in (left, "Primal value, by exact inference"), (right, "Relation F1 (%)"):
        axes.set(xlabel="Training time (s)", ylabel=title)
        axes.grid(alpha=0.3)
        axes.legend()
    target, rows = curves["dcd"][1][-1] - 0.01, []
    for solver, (seconds, f1) in curves.items():
        near = SECONDS.format(seconds[f1 >= target][0]) if max(f1) >= target else "not reached"
        rows.append((f"`{solver}`", near, SECONDS.format(seconds[-1]), PERCENT.format(f1[-1])))
    return Table(("Solver", "To within a point", "To its stop", "Last relation F1"), rows, figure)


def _relation_f1_by_pass(model: Any, train: Corpus, test: Corpus) -> Any:
    points = []

    def measure(model: Any, entry: dict[str, Any]) -> None:  # off the clock, as any callback
        report = relation_report(test[1], model.predict(test[0]))
        points.append((entry["seconds"], report["relation_f1"]))

    model.fit(*train, callbacks=measure)
    return np.transpose(points)


@section
def threads_other() -> Table:
    (X, y), lists = fresh(), Job(raw=False)._input(fresh()[0])
    tagger, words = chunker().fit(X, y), [[token[0] for token in own] for own in X]

    def extract(model: Any, X: Any, n_jobs: int) -> Trial:
        settings = clone(model).set_params(n_jobs=n_jobs)._settings()
        return timing(lambda: TaggerModel(settings).prepare(Data(X, y), None, DCD()))

    def fit(model: Any, data: Corpus, n_jobs: int, **options: Any) -> Trial:
        return partial(_fit, model, data, n_jobs=n_jobs, **options)

    def mix(n_jobs: int) -> Trial:
        solver = "parallel-perceptron" if n_jobs > 1 else "perceptron"
        return fit(chunker(solver=solver, auto_calibrate=False), (X, y), n_jobs)

    def infer(n_jobs: int) -> Trial:
        model = StructuredPredictor(python_chain.Chain(), solver="ms-dcd" if n_jobs > 1 else "dcd")
        return fit(model.set_params(max_iter=6, tol=0), python_chain.examples(2200), n_jobs)

    def tag(n_jobs: int) -> Trial:
        return timing(lambda: tagger.set_params(n_jobs=n_jobs).predict(X))

    folds = SequenceTagger(C=[0.03, 0.1], cv=4, auto_calibrate=False), (words[:3000], y[:3000])
    jobs: dict[str, tuple[Callable[[int], Trial], str, int]] = {
        "`parallel-perceptron`, ten passes": (mix, "solver", 15),
        "`lbfgs`, 15 steps": (
            partial(fit, chunker(solver="lbfgs", max_iter=15), (X, y)),
            "solver",
            3,
        ),
        "Four folds, and the last fit": (partial(fit, *folds), "seconds", 5),
        "Tagging the training file": (tag, "seconds", 15),
        "Features from templates": (partial(extract, chunker(), X), "seconds", 15),
        "Built-in features": (partial(extract, SequenceTagger(), words), "seconds", 15),
        "Features from lists": (partial(extract, SequenceTagger(), lists), "seconds", 15),
        "A structure in Python, six passes": (infer, "seconds", 3),
    }
    rows = []
    for name, (trial, figure, runs) in jobs.items():
        twice = [] if trial is infer else [partial(twice_at_once, trial(1))]  # it needs processes
        one, *others = (run[figure] for run in medians(trial(1), trial(2), *twice, runs=runs))
        rows.append([name, SECONDS.format(one), *(TIMES.format(one / t) for t in others), ""][:4])
    return Table(("Work", "One job", "Two jobs", "Twice at once, on threads"), rows)


def _fit(model: Any, data: Corpus, meter: Meter, **options: Any) -> None:
    model = clone(model).set_params(**options)
    with meter:
        model.fit(*data)
    meter.figures["solver"] = model.history_[-1]["seconds"]
