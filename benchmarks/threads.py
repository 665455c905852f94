"""One machine: two threads against one, and the three kinds of dual coordinate descent."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.base import clone

from benchmarks.chunking import Corpus, Job, fresh
from benchmarks.harness.measuring import Figures, Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Row, Table, cost, value
from benchmarks.tagger import _parts_of_speech
from margrave import DependencyParser, EntityRelationExtractor, SequenceTagger, StructuredPredictor
from margrave.constraints import at_most
from margrave.datasets import load_conll04, load_ud
from margrave.plots import plot_convergence

JOBS = {"dcd": 1, "ms-dcd": 2, "demi-dcd": 2}
HEADER = "Measure", "Two jobs", "One job", "Ratio", "Target", "Met"


@section
def threads_chunking() -> Table:
    return _race(partial(Job().fit_ours, tol=0.02), floor=1.5)


@section
def threads_many_labels() -> Table:
    X, _ = fresh("train", 1500)
    rng, words = np.random.default_rng(0), sorted({word for tokens in X for word, _ in tokens})
    labels = dict(zip(words, rng.integers(200, size=len(words)).tolist(), strict=True))
    data = [[word for word, _ in tokens] for tokens in X], [[labels[w] for w, _ in t] for t in X]
    return _race(partial(_fit, SequenceTagger(), data), floor=1.6)


@section
def threads_python() -> Table:
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 40, 40, 4)), [np.arange(40)] * 600
    X[:, y[0], y[0]] += 1
    ruled = SequenceTagger(constraints=[at_most(3, "B-NP").soft(1)], inference="lp")
    tasks = {
        "A structure in Python": (StructuredPredictor(_Matching(), max_iter=15), (list(X), y)),
        "Rules through HiGHS": (ruled.set_params(max_iter=2), fresh("train", 30)),
    }
    rows = []
    for name, (model, data) in tasks.items():
        trials = (partial(_fit, model, data, solver="cutting-plane", n_jobs=n) for n in (2, 1))
        two, one = medians(*trials)
        rows.append(cost(name, SECONDS, two["seconds"], one["seconds"]))
    return Table(HEADER, rows, ["joblib", "scipy"])


@section
def threads_prediction() -> Table:
    tagger = Job().fit_ours(Meter())

    def predict(n_jobs: int, meter: Meter) -> None:
        X = fresh()[0]
        with meter:
            tagger.set_params(n_jobs=n_jobs).predict(X)

    two, one = medians(partial(predict, 2), partial(predict, 1), runs=7)
    return Table(HEADER, [cost("From raw columns", SECONDS, two["seconds"], one["seconds"], 1.7)])


@section
def threads_mixing() -> Table:
    def fit(solver: str, n_jobs: int, seeds: Any, meter: Meter) -> None:
        Job(scored=True).fit_ours(meter, solver=solver, n_jobs=n_jobs, random_state=next(seeds))

    sides = ("parallel-perceptron", 2), ("perceptron", 1)
    two, one = medians(*(partial(fit, *side, iter(range(3))) for side in sides))
    rows = [
        cost("Solver, 10 passes", SECONDS, two["solver"], one["solver"]),
        value("Test F1", PERCENT, two["f1"], one["f1"]),
        value("F1 lost by mixing", PERCENT, one["f1"] - two["f1"], target=("≤", 0.002)),
    ]
    return Table(HEADER, rows)


@section
def threads_pos() -> Table:
    return _compare(SequenceTagger(tol=0.05), _parts_of_speech("train"), _parts_of_speech("test"))


@section
def threads_relations() -> Table:
    model = EntityRelationExtractor(propose_mentions=False, learning="global", tol=0.01)
    return _compare(model, load_conll04("train"), load_conll04("test"))


@section
def threads_parser() -> Table:
    X, y = load_ud("en_ewt", "train", trees=True)
    return _race(partial(_fit, DependencyParser(), (X[:1000], y[:1000])), floor=1.6)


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
    model, began = clone(model).set_params(**options), time.process_time()
    with meter:
        model.fit(*data)
        busy = time.process_time() - began
    meter.figures |= {"solver": model.history_[-1]["seconds"], "gap": model.duality_gap_}
    # All that lies outside the solver runs on one core.
    outside = meter.figures["seconds"] - meter.figures["solver"]
    meter.figures["cpu"] = (busy - outside) / meter.figures["solver"]


def _trials(fit: Callable[..., Any]) -> dict[str, Figures]:
    trials = (partial(fit, solver=solver, n_jobs=n_jobs) for solver, n_jobs in JOBS.items())
    return dict(zip(JOBS, medians(*trials), strict=True))


def _race(fit: Callable[..., Any], floor: float) -> Table:
    results = _trials(fit)
    serial, rows = results.pop("dcd"), list[Row]()
    for solver, ours in results.items():
        target = floor if ours is min(results.values(), key=lambda r: r["solver"]) else None
        rows.append(cost(f"`{solver}`, time", SECONDS, ours["solver"], serial["solver"], target))
        rows.append(value(f"`{solver}`, certified gap", PERCENT, ours["gap"], serial["gap"]))
    return Table((HEADER[0], "Two threads", "`dcd`", *HEADER[3:]), rows)


def _compare(model: Any, train: Corpus, test: Corpus) -> Table:
    rows, histories = [], {}
    for solver, n_jobs in JOBS.items():
        options = {"solver": solver, "n_jobs": n_jobs, "patience": None}
        watched = clone(model).set_params(**options).fit(*train, *test, monitor=True)
        histories[solver] = watched.history_
        (alone,) = medians(partial(_fit, model, train, **options), runs=1)
        shares = alone["gap"], watched.history_[-1]["dev_score"]
        timing = SECONDS.format(alone["solver"]), f"{alone['cpu']:.0%}"
        rows.append([f"`{solver}`", str(n_jobs), *timing, *map(_percent, shares)])
    header = "Solver", "Threads", "Time", "CPU use", "Certified gap", "Test score"
    return Table(header, rows, figure=plot_convergence(histories))


def _percent(share: float | None) -> str:
    return "none" if share is None else PERCENT.format(share)
