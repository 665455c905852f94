"""One machine: two threads against one."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone

from benchmarks.chunking import Corpus, Job, fresh
from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, TIMES, Table, cost, value
from margrave import (
    DependencyParser,
    EntityRelationExtractor,
    SequenceTagger,
    StructuredPredictor,
    Templates,
)
from margrave.constraints import at_most
from margrave.datasets import load_chunking_template, load_conll04, load_ud
from margrave.metrics import relation_report
from margrave.plots import plot_convergence

THREADS = {"dcd": 1, "ms-dcd": 2, "demi-dcd": 2}


@section
def threads_dcd() -> Table:
    X, y = load_ud("en_ewt", "train", trees=True)
    extractor = EntityRelationExtractor(propose_mentions=False)
    rows = []
    for name, fit in [
        ("Chunking", partial(Job().fit_ours, tol=0.02)),
        ("Parsing", partial(_fit, DependencyParser(), (X[:500], y[:500]))),
        ("Relations", partial(_fit, extractor, load_conll04("train"))),
    ]:
        trials = (partial(fit, solver=solver, n_jobs=n) for solver, n in THREADS.items())
        serial, *others = (run["solver"] for run in medians(*trials))
        cells = (f"{SECONDS.format(own)} ({TIMES.format(serial / own)})" for own in others)
        rows.append((name, SECONDS.format(serial), *cells))
    return Table(("Task", *(f"`{solver}`" for solver in THREADS)), rows, _plot_chunking())


def _plot_chunking() -> Any:
    features, histories = Templates(load_chunking_template()), {}
    tagger = SequenceTagger(features, tag_scheme=None, tol=0.02, patience=None)
    for solver, n_jobs in THREADS.items():
        tagger.set_params(solver=solver, n_jobs=n_jobs).fit(*fresh(), *fresh("test"), monitor=True)
        histories[solver] = tagger.history_
    return plot_convergence(histories)


@section
def threads_relations() -> Table:
    train, test = load_conll04("train"), load_conll04("test")
    figure = Figure((5.5, 3.4), layout="constrained")
    axes, curves = figure.subplots(), {}
    for (solver, n_jobs), marker in zip(THREADS.items(), "os^", strict=True):
        model = EntityRelationExtractor(propose_mentions=False, solver=solver, n_jobs=n_jobs)
        model.fit(train[0][:20], train[1][:20])  # loads the compiled code
        curves[solver] = seconds, f1 = _relation_f1_by_pass(model, train, test)
        axes.plot(seconds, 100 * f1, marker=marker, markersize=4, label=solver)
    axes.set(xlabel="Training time (s)", ylabel="Relation F1 (%)")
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
    tagger = Job().fit_ours(Meter())

    def predict(n_jobs: int, meter: Meter) -> None:
        X = fresh()[0]
        with meter:
            tagger.set_params(n_jobs=n_jobs).predict(X)

    def mix(solver: str, n_jobs: int, seeds: Any, meter: Meter) -> None:
        Job(scored=True).fit_ours(meter, solver=solver, n_jobs=n_jobs, random_state=next(seeds))

    two, one = medians(partial(predict, 2), partial(predict, 1), runs=7)
    rows = [cost("Tagging the training file", SECONDS, two["seconds"], one["seconds"])]

    sides = ("parallel-perceptron", 2), ("perceptron", 1)
    two, one = medians(*(partial(mix, *side, iter(range(3))) for side in sides))
    rows.append(cost("`parallel-perceptron`, solver", SECONDS, two["solver"], one["solver"]))
    rows.append(value("`parallel-perceptron`, F1", PERCENT, two["f1"], one["f1"]))

    X, y = np.random.default_rng(0).normal(size=(600, 40, 40, 4)), [np.arange(40)] * 600
    X[:, y[0], y[0]] += 1
    ruled = SequenceTagger(constraints=[at_most(3, "B-NP").soft(1)], inference="lp", max_iter=2)
    for name, model, data in [
        ("A structure in Python", StructuredPredictor(_Matching(), max_iter=15), (list(X), y)),
        ("Rules through HiGHS", ruled, fresh("train", 30)),
    ]:
        trials = (partial(_fit, model, data, solver="cutting-plane", n_jobs=n) for n in (2, 1))
        two, one = medians(*trials)
        rows.append(cost(name, SECONDS, two["seconds"], one["seconds"]))
    return Table(("Measure", "Two jobs", "One job", "Ratio"), rows)


class _Matching:
    def joint_feature(self, x: Any, y: Any) -> Any:
        return x[np.arange(len(x)), y].sum(axis=0)

    def inference(self, x: Any, w: Any) -> Any:
        return linear_sum_assignment(-x @ w)[1]

    def loss(self, y: Any, y_hat: Any) -> int:
        return int(np.count_nonzero(y != y_hat))

    def loss_augmented_inference(self, x: Any, y: Any, w: Any) -> Any:
        return linear_sum_assignment(np.eye(len(y))[y] - x @ w)[1]


def _fit(model: Any, data: Corpus, meter: Meter, **options: Any) -> None:
    model = clone(model).set_params(**options)
    with meter:
        model.fit(*data)
    meter.figures["solver"] = model.history_[-1]["seconds"]
