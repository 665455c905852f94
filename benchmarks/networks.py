"""Bayesian networks: margins against counting, and prediction beside pgmpy."""

import gzip
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit

from benchmarks.harness.measuring import Meter, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import SECONDS, Row, Table, comparison, cost
from margrave import BayesianNetwork
from margrave.datasets import fetch_network, load_yeast

CLASSES = {"child": "Disease", "insurance": "Accident", "alarm": "VENTLUNG", "hailfinder": "R5Fcst"}


@section
def network_accuracy() -> Table:
    rows = [_yeast("naive"), _yeast("tan"), *map(_wrong_graph, CLASSES)]
    return Table(("Data", "Counting", "Max-margin", "True network", "Fit"), rows)


def _yeast(graph: str) -> Row:
    (X, y), runs = load_yeast(), []
    for train, test in ShuffleSplit(10, test_size=0.2, random_state=0).split(X):
        counted = BayesianNetwork(graph, solver="ml").fit(X[train], y[train])
        trained, seconds = _fit(BayesianNetwork(graph, tol=0.01), X[train], y[train])
        runs.append([*(_error(model, X[test], y[test]) for model in (counted, trained)), seconds])
    *errors, times = np.transpose(runs)
    return f"Yeast, `{graph}`", *_paired(*errors), "", SECONDS.format(np.median(times))


def _wrong_graph(name: str) -> Row:
    truth, runs = BayesianNetwork.from_bif(fetch_network(name), targets=CLASSES[name]), []
    build = partial(BayesianNetwork, "naive", targets=CLASSES[name], states=truth.states_, tol=0.01)
    for seed in range(3):
        data = pd.DataFrame(truth.sample(8000, seed))
        train, dev, test = data[:2000], data[2000:3000], data[3000:]
        fits = [_fit(build(C=C), train) for C in (0.3, 3, 30)]
        trained, seconds = fits[np.argmin([_error(model, dev) for model, _ in fits])]
        counted = build(solver="ml").fit(train)
        runs.append([*(_error(model, test) for model in (counted, trained, truth)), seconds])
    *errors, floor, times = np.transpose(runs)
    return name, *_paired(*errors), f"{floor.mean():.1f}", SECONDS.format(np.median(times))


def _fit(model: BayesianNetwork, *data: Any) -> tuple[BayesianNetwork, float]:
    with (meter := Meter()):
        model.fit(*data)
    return model, meter.figures["seconds"]


def _error(model: BayesianNetwork, *data: Any) -> float:
    return 100 * (1 - model.score(*data))


def _paired(counted: Any, trained: Any) -> tuple[str, str]:
    """Spell two mean errors, the second with the standard error of their difference."""
    spread = (trained - counted).std(ddof=1) / np.sqrt(len(trained))
    return f"{counted.mean():.1f}", f"{trained.mean():.1f} ± {spread:.1f}"


@section
def network_prediction() -> Table:
    from pgmpy.readwrite import BIFReader  # slow to import, for other sections

    path, targets = fetch_network("alarm"), [CLASSES["alarm"]]
    with (gzip.open if path.endswith(".gz") else open)(path, "rt") as file:
        model, peer = BayesianNetwork.from_bif(path), BIFReader(string=file.read()).get_model()
    X = pd.DataFrame(model.sample(300, 0)).drop(columns=targets)
    sides = partial(model.predict, X, targets), partial(peer.predict, X, n_jobs=1)
    if not np.array_equal(sides[0]().ravel(), sides[1]().sort_index()[targets].to_numpy().ravel()):
        raise RuntimeError("the two sides answer differently")
    times = (run["seconds"] for run in medians(*map(timing, sides)))
    return comparison("pgmpy", [cost("300 rows", SECONDS, *times)])
