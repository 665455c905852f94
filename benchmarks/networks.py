"""Bayesian networks: margins against counting, and prediction beside pgmpy."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import ShuffleSplit

from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import SECONDS, Table, comparison, cost, fact
from margrave import BayesianNetwork
from margrave.datasets import fetch_network, load_yeast
from margrave.formats.text import read_text

LEVELS = (0, 1, np.inf)
CLASSES = {"child": "Disease", "insurance": "Accident", "alarm": "VENTLUNG", "hailfinder": "R5Fcst"}


def _error(model: BayesianNetwork, *data: Any) -> float:
    return 100 * (1 - model.score(*data))


def _paired(errors: Any, counted: Any) -> str:
    """Spell a mean error, with the standard error of its difference from counting's."""
    differences = np.subtract(errors, counted)
    return f"{np.mean(errors):.1f} ± {differences.std(ddof=1) / np.sqrt(len(errors)):.1f}"


def _yeast(graph: str) -> Table:
    X, y = load_yeast()
    splits = list(ShuffleSplit(10, test_size=296, random_state=0).split(X))

    def measure(**parameters: Any) -> Any:
        figures = []
        for train, test in splits:
            model = BayesianNetwork(graph, C=1, tol=0.01, **parameters).fit(X[train], y[train])
            figures.append((_error(model, X[test], y[test]), *model.distance_from_ml().values()))
        return np.transpose(figures)

    counted = measure(solver="ml")[0]
    rows = [("counting", "", f"{counted.mean():.1f}", "0", "0")]
    for regularizer in "ml", "uniform", "l2":
        for level in LEVELS:
            errors, *distances = measure(regularizer=regularizer, selection=level)
            logs, probabilities = (f"{distance.mean():.2f}" for distance in distances)
            rows.append((regularizer, f"{level:g}", _paired(errors, counted), logs, probabilities))
    header = "Regulariser", "δ", "Test error %", "Distance from ML, logs", "Probabilities"
    return Table(header, rows)


@section
def network_yeast_naive() -> Table:
    return _yeast("naive")


@section
def network_yeast_tan() -> Table:
    return _yeast("tan")


@section
def network_wrong_graph() -> Table:
    rows = []
    for name, target in CLASSES.items():
        truth = BayesianNetwork.from_bif(fetch_network(name), targets=target)
        build = partial(BayesianNetwork, "naive", targets=target, states=truth.states_, tol=0.01)
        errors, chosen = [], []
        for seed in range(3):
            data = pd.DataFrame(truth.sample(8000, seed))
            train, dev, test = data[:2000], data[2000:3000], data[3000:]
            models = [build(C=C).fit(train) for C in (0.3, 3, 30)]
            best = min(models, key=lambda model: _error(model, dev))
            errors.append([_error(m, test) for m in (build(solver="ml").fit(train), best, truth)])
            chosen.append(f"{best.C:g}")
        counted, trained, floor = np.transpose(errors)
        figures = f"{counted.mean():.1f}", _paired(trained, counted), f"{floor.mean():.1f}"
        rows.append((name, target, *figures, ", ".join(chosen)))
    return Table(("Network", "Target", "ML %", "Max-margin %", "True network %", "C"), rows)


@section
def network_prediction() -> Table:
    from pgmpy.readwrite import BIFReader

    path = fetch_network("alarm")
    model, peer = BayesianNetwork.from_bif(path), BIFReader(string=read_text(path)).get_model()
    data, rows = pd.DataFrame(model.sample(300, 0)), []
    for targets in ["VENTLUNG"], ["HYPOVOLEMIA", "LVFAILURE", "INTUBATION", "KINKEDTUBE", "SHUNT"]:
        X = data.drop(columns=targets)
        answers: dict[str, Any] = {}
        trials = {
            "ours": partial(model.predict, X, targets),
            "theirs": partial(peer.predict, X, n_jobs=1),
        }
        trials["ours"]()
        ours, theirs = medians(*(partial(_timed, *trial, answers) for trial in trials.items()))
        found = answers["theirs"].sort_index()[targets].to_numpy()
        name = f"{len(targets)} of 37 variables"
        rows.append(cost(name, SECONDS, ours["seconds"], theirs["seconds"], floor=50))
        rows.append(
            fact("Same answers", np.array_equal(answers["ours"].ravel(), found.ravel()), True)
        )
    return comparison("pgmpy", rows)


def _timed(name: str, predict: Any, answers: dict[str, Any], meter: Meter) -> None:
    with meter:
        answers[name] = predict()
