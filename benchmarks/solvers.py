"""Every solver on sparse text, and those of the SVM on one objective with dense features."""

import warnings
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from benchmarks.chunking import Job, fresh
from benchmarks.harness.measuring import Figures, Meter, in_fresh_process, resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, SECONDS, Table, percent
from margrave import SequenceTagger
from margrave.datasets import load_conll2000, load_ocr
from margrave.metrics import span_f1
from margrave.plots import best_bound, compare_solvers, plot_convergence

SVMS = "dcd", "bcfw", "cutting-plane", "one-slack", "rsd", "sgd"
OTHERS = "lbfgs", "l2sgd", "perceptron", "margin-perceptron", "pa", "arow"
EXCESSES = 0.05, 0.005  # of the objective over the best lower bound


@section
def solvers_chunking() -> Table:
    rows = []
    for solver in SVMS + OTHERS:
        _fit(Job(corpus=partial(fresh, "train", 20)), solver)  # so that the child need not compile
        run = in_fresh_process(_fit, Job(), solver)
        time, peak = SECONDS.format(run["solver"]), MEGABYTES.format(run["peak"])
        rows.append((f"`{solver}`", time, percent(run.get("gap")), percent(run["f1"]), peak))
    return Table(("Solver", "Time", "Certified gap", "Test F1", "Peak memory"), rows)


def _fit(job: Job, solver: str) -> Figures:
    slack = "linear" if solver in SVMS else "auto"
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tagger = job.fit_ours(meter := Meter(), solver=solver, C=0.1, slack=slack, max_time=10)
    peak, (X, y) = resident("VmHWM"), load_conll2000("test")
    return meter.figures | {"peak": peak, "f1": span_f1(y, tagger.predict(X))}


@section
def solvers_ocr() -> Table:
    train, test = load_ocr(1), load_ocr(fold for fold in range(10) if fold != 1)
    tagger = SequenceTagger(C=0.1, slack="linear", fit_intercept=False, scale=False, tol=0.002)
    histories = compare_solvers(tagger, SVMS, *train, *test)
    bound, _ = best_bound(histories)
    rows = [
        (
            f"`{solver}`",
            *(_time_to(bound * (1 + excess), history) for excess in EXCESSES),
            f"{history[-1]['objective']:.2f}",
        )
        for solver, history in histories.items()
    ]
    header = "Solver", *(f"To within {100 * excess:g}%" for excess in EXCESSES), "Last objective"
    return Table(header, rows, plot_convergence(histories))


def _time_to(objective: float, history: list[dict[str, Any]]) -> str:
    times = [entry["seconds"] for entry in history if entry["objective"] <= objective]
    return SECONDS.format(times[0]) if times else "not reached"
