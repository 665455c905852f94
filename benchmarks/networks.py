"""Bayesian networks: margins against counting, and prediction beside pgmpy."""

import gzip
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import ShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from benchmarks.harness.measuring import Meter, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import SECONDS, Row, Table, comparison, cost
from margrave import BayesianNetwork
from margrave.datasets import fetch_network, load_yeast

CLASSES = {"child": "Disease", "insurance": "Accident", "alarm": "VENTLUNG", "hailfinder": "R5Fcst"}
PENALTIES = 0.3, 3, 30  # each method's C is chosen from these, on development rows


@section
def network_yeast() -> Table:
    headings = "Graph", "Counting", "Max-margin", "Distance from counting", "Fit"
    return Table(headings, [_yeast("naive"), _yeast("tan")])


def _yeast(graph: str) -> Row:
    (X, y), runs = load_yeast(), []
    for train, test in ShuffleSplit(10, test_size=0.2, random_state=0).split(X):
        counted = BayesianNetwork(graph, solver="ml").fit(X[train], y[train])
        trained, seconds = _fit(BayesianNetwork(graph), X[train], y[train])
        errors = (_error(model, X[test], y[test]) for model in (counted, trained))
        runs.append([*errors, trained.distance_from_ml()["logs"], seconds])
    *paired, distances, times = np.transpose(runs)
    return (
        f"`{graph}`",
        *_paired(*paired),
        f"{distances.mean():.2f}",
        SECONDS.format(np.median(times)),
    )


@section
def network_accuracy() -> Table:
    fits = [f"{graph}, {way}" for graph in ("Naive", "TAN") for way in ("counting", "max-margin")]
    headings = "Network", *fits, "Logistic regression", "True network"
    return Table(headings, list(map(_wrong_graphs, CLASSES)))


def _wrong_graphs(name: str, n_rows: int = 1000, n_samples: int = 3) -> Row:
    target, runs = CLASSES[name], []
    truth = BayesianNetwork.from_bif(fetch_network(name), targets=target)
    build = partial(BayesianNetwork, targets=target, states=truth.states_, auto_calibrate=False)
    for seed in range(n_samples):
        data = pd.DataFrame(truth.sample(8 * n_rows, seed))
        parts = data[: 2 * n_rows], data[2 * n_rows : 3 * n_rows], data[3 * n_rows :]
        train, dev, test = ((part.drop(columns=target), part[target]) for part in parts)
        errors = []
        for choices in (
            [build("naive", solver="ml")],
            [build("naive", C=C) for C in PENALTIES],
            [build("tan", solver="ml")],
            [build("tan", C=C) for C in PENALTIES],
            list(map(_logistic_regression, PENALTIES)),
        ):
            chosen = min((model.fit(*train) for model in choices), key=lambda m: _error(m, *dev))
            errors.append(_error(chosen, *test))
        runs.append([*errors, _error(truth, *test)])
    errors = np.transpose(runs)
    return (
        name,
        *_paired(*errors[:2]),
        *_paired(*errors[2:4]),
        *(f"{e.mean():.1f}" for e in errors[4:]),
    )


def _logistic_regression(C: float) -> Any:
    encoder = OneHotEncoder(handle_unknown="ignore")
    return make_pipeline(encoder, LogisticRegression(C=C, max_iter=2000))


def _fit(model: BayesianNetwork, *data: Any) -> tuple[BayesianNetwork, float]:
    with (meter := Meter()):
        model.fit(*data)
    if not model.duality_gap_ <= model.tol:
        raise RuntimeError("the fit did not converge")
    return model, meter.figures["seconds"]


def _error(model: Any, *data: Any) -> float:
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
