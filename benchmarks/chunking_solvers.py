"""The solvers at scale, on CoNLL-2000 chunking: linear slack's time, and every solver's memory."""

import multiprocessing
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from benchmarks.chunking import Job, fresh, warm_up
from benchmarks.crfsuite import PEER
from benchmarks.harness.measuring import Figures, Meter, medians, resident
from benchmarks.harness.sections import section
from benchmarks.harness.tables import MEGABYTES, PERCENT, SECONDS, Table, comparison, cost, value
from margrave.solvers.registry import SOLVERS

LINEAR: dict[str, Any] = {"C": 0.1, "slack": "linear", "tol": 0.05}
MAX_TIME = 15


@section
def chunking_linear_slack() -> Table:
    warm_up()
    job = Job(scored=True)
    ours, theirs = medians(partial(job.fit_ours, solver="dcd", **LINEAR), job.fit_theirs)
    rows = [
        cost("Solver, against the 10 passes", SECONDS, ours["solver"], theirs["solver"], 0.5),
        cost("Whole fit, against `train`", SECONDS, ours["seconds"], theirs["train"], 0.5),
        value("Certified gap", PERCENT, ours["gap"], target=("≤", 0.05)),
        value("Test F1", PERCENT, ours["f1"], theirs["f1"]),
    ]
    return comparison(PEER, rows)


@section
def chunking_memory() -> Table:
    rows = []
    for solver in SOLVERS:
        _fit(Job(corpus=partial(fresh, "train", 20)), solver)  # so that the child need not compile
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(_fit, Job(), solver).result()
        name, peak, *_, target, met = value(
            f"`{solver}`", MEGABYTES, figures["peak"], target=("<", 1000)
        )
        gap = PERCENT.format(figures["gap"]) if "gap" in figures else "none"
        time, passes = SECONDS.format(figures["solver"]), f"{figures['passes']:g}"
        rows.append((name, time, passes, gap, peak, target, met))
    header = "Solver", "Time", "Passes", "Certified gap", "Peak memory", "Target", "Met"
    return Table(header, rows)


def _fit(job: Job, solver: str) -> Figures:
    options = LINEAR if SOLVERS[solver].slacks else LINEAR | {"slack": "auto"}
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        tagger = job.fit_ours(meter := Meter(), solver=solver, max_time=MAX_TIME, **options)
    return meter.figures | {"passes": tagger.n_iter_, "peak": resident("VmHWM")}
