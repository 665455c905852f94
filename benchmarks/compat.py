"""`margrave.compat` against sklearn-crfsuite: the same script, with only the import changed."""

from functools import partial
from typing import Any

import sklearn_crfsuite  # type: ignore[import-untyped]

from benchmarks.harness.measuring import Meter, medians, timing
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table, comparison, cost, value
from margrave import compat
from margrave.datasets import load_conll2002
from margrave.metrics import span_f1

TUTORIAL = {"c1": 0.1, "c2": 0.1, "max_iterations": 100, "all_possible_transitions": True}


@section
def compat_crf() -> Table:
    train, (X, y) = _spanish("train"), _spanish("testb")
    kinds = compat.CRF, partial(compat.CRF, n_jobs=2), sklearn_crfsuite.CRF
    models = [kind(**TUTORIAL) for kind in kinds]
    one, two, theirs = (r["seconds"] for r in medians(*(partial(_fit, m, train) for m in models)))
    sides, short = models[::2], [tokens[:10] for tokens in X]
    runs = medians(*(timing(_marginals, model, short) for model in sides), runs=7)
    calls = (1e6 * run["seconds"] / len(short) for run in runs)
    rows = [
        cost("`fit`, one thread", SECONDS, one, theirs),
        cost("`fit`, Margrave on two threads", SECONDS, two, theirs),
        value("Objective", "{:,.1f}", *(m.training_log_.last_iteration["loss"] for m in sides)),
        value("Test F1", PERCENT, *(span_f1(y, model.predict(X)) for model in sides)),
        cost("`predict_marginals_single`", "{:.1f} µs", *calls),
    ]
    return comparison("sklearn-crfsuite", rows)


def _fit(model: Any, train: Any, meter: Meter) -> None:
    model.fit(train[0][:20], train[1][:20])  # compiles
    with meter:
        model.fit(*train)


def _marginals(model: Any, X: list[Any]) -> None:
    for tokens in X:
        model.predict_marginals_single(tokens)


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
