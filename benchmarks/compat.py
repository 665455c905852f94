"""`margrave.compat` against sklearn-crfsuite: the same script, with only the import changed."""

from collections import Counter
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import sklearn_crfsuite  # type: ignore[import-untyped]
import sklearn_crfsuite.metrics  # type: ignore[import-untyped]
from scipy.stats import expon
from sklearn.metrics import make_scorer
from sklearn.model_selection import RandomizedSearchCV

from benchmarks.crfsuite import Perceptron, chunking_attributes, open_tagger
from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table, comparison, cost, fact, value
from margrave import compat
from margrave.compat.utils import flatten
from margrave.datasets import load_conll2000, load_conll2002
from margrave.metrics import span_f1

PEER = "sklearn-crfsuite"
TUTORIAL = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "all_possible_transitions": True}
CONVERGED = {"c1": 0, "c2": 1, "all_possible_transitions": True, "delta": 1e-8}
SEARCHED_SENTENCES = 1500


@section
def compat_tutorial() -> Table:
    train, test = _spanish("train"), _spanish("testb")
    kinds = compat.CRF, partial(compat.CRF, n_jobs=2), sklearn_crfsuite.CRF
    models = [kind(**TUTORIAL) for kind in kinds]
    one, two, theirs = _fit_times(models, train)
    f1 = [span_f1(test[1], model.predict(test[0])) for model in models[::2]]
    tops = [{key for key, _ in Counter(m.state_features_).most_common(30)} for m in models[::2]]
    searches = [_search(package, train, test) for package in (compat, sklearn_crfsuite)]
    rows = [
        cost("`fit`, one thread", SECONDS, one, theirs, floor=3),
        cost("`fit`, two threads", SECONDS, two, theirs, floor=5),
        value("Objective", "{:,.1f}", *map(_objective, models[::2])),
        value("Span F1", PERCENT, *f1),
        fact("F1 within 0.3 of 78.6", abs(f1[0] - 0.786) <= 0.003, True),
        value("Shared among the 30 top features", "{}", len(tops[0] & tops[1])),
        cost("Randomised search", SECONDS, *(seconds for seconds, _ in searches)),
        value("Its best model's token F1", PERCENT, *(score for _, score in searches)),
    ]
    return comparison(PEER, rows)


@section
def compat_optimum() -> Table:
    train, (X, _) = _spanish("train"), _spanish("testb")
    models = [kind(**CONVERGED) for kind in (compat.CRF, sklearn_crfsuite.CRF)]
    seconds, objectives = _fit_times(models, train), list(map(_objective, models))
    ours, theirs = (
        np.array([list(token.values()) for token in flatten(model.predict_marginals(X))])
        for model in models
    )
    apart = abs(objectives[0] / objectives[1] - 1), np.abs(ours - theirs).max()
    rows = [
        cost("`fit`, one thread", SECONDS, *seconds, floor=3),
        value("Iterations", "{}", *(len(model.training_log_.iterations) for model in models)),
        value("Objective", "{:,.3f}", *objectives),
        value("Relative difference", "{:.1e}", apart[0], target=("≤", 1e-4)),
        value("Largest difference in a test marginal", "{:.1e}", apart[1], target=("≤", 1e-3)),
    ]
    return comparison(PEER, rows)


@section
def compat_import() -> Table:
    (X, y), (X_test, _) = load_conll2000("train"), load_conll2000("test")
    X_test = list(map(chunking_attributes, X_test))
    with TemporaryDirectory() as folder:
        Perceptron().fit(map(chunking_attributes, X), y, 10, path := Path(folder, "model"))
        ours = flatten(compat.import_model(path).predict(X_test))
        theirs = flatten(map(open_tagger(path).tag, X_test))
    n_different = sum(a != b for a, b in zip(ours, theirs, strict=True))
    rows = [
        value("Test tokens", "{:,}", len(ours), len(theirs)),
        value("Tagged differently", "{}", n_different, target=("≤", 0)),
    ]
    return comparison("python-crfsuite", rows)


def _fit_times(models: list[Any], train: Any) -> list[float]:
    def fit(model: Any, meter: Meter) -> None:
        model.fit(train[0][:20], train[1][:20])  # compiles
        with meter:
            model.fit(*train)

    return [figures["seconds"] for figures in medians(*(partial(fit, m) for m in models), runs=1)]


def _objective(model: Any) -> float:
    return float(model.training_log_.last_iteration["loss"])


def _search(package: Any, train: Any, test: Any) -> tuple[float, float]:
    """Return the time of a small search, and its winner's F1 in the report on entity tokens."""
    X, y = (part[:SEARCHED_SENTENCES] for part in train)
    labels = sorted(set(flatten(y)) - {"O"})
    scoring = make_scorer(package.metrics.flat_f1_score, average="weighted", labels=labels)
    space = {"c1": expon(scale=0.5), "c2": expon(scale=0.05)}
    search = RandomizedSearchCV(
        package.CRF(**TUTORIAL), space, n_iter=2, cv=2, scoring=scoring, random_state=0
    )
    with (meter := Meter()):
        search.fit(X, y)
    report = package.metrics.flat_classification_report(
        test[1], search.predict(test[0]), labels=labels, output_dict=True
    )
    return meter.figures["seconds"], report["weighted avg"]["f1-score"]


def _spanish(split: str) -> tuple[list[Any], list[Any]]:
    X, y = load_conll2002(split)
    return [[_features(sentence, k) for k in range(len(sentence))] for sentence in X], y


def _features(sentence: list[Any], position: int) -> dict[str, Any]:
    """Return the tutorial's kind of features: suffixes, and case and tags in a window of three."""
    word = sentence[position][0]
    features = {"bias": 1.0, "last3": word[-3:], "last2": word[-2:], "digits": word.isdigit()}
    for shift in -1, 0, 1:
        if not 0 <= position + shift < len(sentence):
            features[f"{shift}:outside"] = True
            continue
        word, tag = sentence[position + shift]
        own = {"lower": word.lower(), "title": word.istitle(), "upper": word.isupper()}
        features |= {f"{shift}:{k}": v for k, v in (own | {"tag": tag, "tag2": tag[:2]}).items()}
    return features
