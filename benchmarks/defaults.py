"""What a user gets with no options, on data unlike short sentences of text."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.calibration import calibration_error
from benchmarks.harness.measuring import fit_once
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Row, Table
from margrave import Classifier, SequenceTagger
from margrave.datasets import load_conll2000, load_protein
from margrave.metrics import span_f1, token_accuracy

COIL = "_"
SOLVERS = "dcd", "sgd", "lbfgs", "l2sgd", "perceptron", "margin-perceptron", "pa", "arow"
N_CALIBRATED = 1000  # training sentences


@section
def defaults() -> Table:
    rows = [_protein(), *_lengths(), *_raw_tables(), *_calibration()]
    return Table(("Job", "Result", "Yardstick", "Passes", "Fit"), rows)


def _protein() -> Row:
    X, y = load_protein("test", window=13)
    tagger, costs = _fit(SequenceTagger(), *load_protein("train", window=13))
    guesses = tagger.predict(X), [[COIL] * len(labels) for labels in y]
    return "Protein, accuracy", *(PERCENT.format(token_accuracy(y, g)) for g in guesses), *costs


def _lengths() -> Iterator[Row]:
    train, test = load_conll2000("train"), load_conll2000("test")
    for n in 1, 10, 100:
        tagger, costs = _fit(SequenceTagger(), *(_joined(part, n) for part in train))
        X, y = (_joined(part, n) for part in test)
        f1 = PERCENT.format(span_f1(y, tagger.predict(X)))
        yield f"Chunks, sentences joined in {n}s, F1" if n > 1 else "Chunks, F1", f1, "", *costs


def _joined(sentences: list[Any], n: int) -> list[list[Any]]:
    return [list(chain(*sentences[k : k + n])) for k in range(0, len(sentences), n)]


def _raw_tables() -> Iterator[Row]:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    for name, load in ("Wine", load_wine), ("Breast cancer", load_breast_cancer):
        X, y = load(return_X_y=True)
        Classifier().fit(X, y)  # loads the compiled code
        ours, theirs = (
            cross_validate(model, X, y, cv=folds, return_estimator=True, error_score="raise")
            for model in (Classifier(), make_pipeline(StandardScaler(), LogisticRegression()))
        )
        accuracies = (PERCENT.format(side["test_score"].mean()) for side in (ours, theirs))
        passes = np.median([model.n_iter_ for model in ours["estimator"]])
        seconds = SECONDS.format(np.median(ours["fit_time"]))
        yield f"{name}, accuracy", *accuracies, f"{passes:.0f}", seconds


def _calibration() -> Iterator[Row]:
    train, (X, y) = (
        [part[:N_CALIBRATED] for part in load_conll2000("train")],
        load_conll2000("test"),
    )
    for solver in SOLVERS:
        tagger, costs = _fit(SequenceTagger(solver=solver), *train)
        judged: list[tuple[float, Any]] = []
        for best, truth in zip(tagger.predict_confidence(X), y, strict=True):
            judged += zip(best.tokens, np.equal(best.labels, truth), strict=True)
        yield f"Calibration error, `{solver}`", f"{calibration_error(judged):.3f}", "", *costs


def _fit(tagger: SequenceTagger, X: Any, y: Any) -> tuple[SequenceTagger, Row]:
    seconds = fit_once(tagger, X, y)
    return tagger, (str(tagger.n_iter_), SECONDS.format(seconds))
