"""The Crammer-Singer SVM, beside LIBLINEAR as scikit-learn ships it."""

import warnings
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from benchmarks.crfsuite import word_attributes
from benchmarks.harness.measuring import Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Table, comparison, cost, value
from margrave import Classifier
from margrave.datasets import load_conll2000, load_dna

C = 0.1
MOST_PASSES = 20_000

Data = tuple[Any, Any]

new_ours = partial(Classifier, C=C, slack="linear", fit_intercept=False, scale=False, tol=0)
new_theirs = partial(
    LinearSVC, C=C, multi_class="crammer_singer", fit_intercept=False, random_state=0
)


@section
def classifier() -> Table:
    dna = [_for_both(*load_dna(split)) for split in ("train", "test")]
    vectorizer = CountVectorizer(analyzer=list, binary=True)
    (X, y), (X_test, y_test) = _tokens("train"), _tokens("test")
    tags = (
        _for_both(vectorizer.fit_transform(X), y),
        _for_both(vectorizer.transform(X_test), y_test),
    )
    rows = []
    for name, data, tol in ("DNA", dna, 1e-4), ("Parts of speech", tags, 0.1):
        peer = new_theirs(tol=tol).fit(*data[0])
        model = new_ours(max_iter=_passes_to(_objective(peer, *data[0]), data[0]))
        ours, theirs = medians(*(partial(_fit, *data, side) for side in (model, peer)))
        if ours["objective"] > theirs["objective"]:
            raise RuntimeError(f"{name}: Margrave stopped above the peer's objective")
        rows += [
            cost(f"{name}, fit", SECONDS, ours["seconds"], theirs["seconds"]),
            value(f"{name}, objective", "{:,.3f}", ours["objective"], theirs["objective"]),
            value(f"{name}, accuracy", PERCENT, ours["accuracy"], theirs["accuracy"]),
        ]
    return comparison("LIBLINEAR", rows)


def _passes_to(target: float, train: Data) -> int:
    """Count the passes after which Margrave's objective is first no higher than the target."""

    def is_reached(_: Any, entry: dict[str, Any]) -> bool:
        return bool(entry["objective"] <= target)

    return new_ours(max_iter=MOST_PASSES).fit(*train, monitor=True, callbacks=is_reached).n_iter_


def _fit(train: Data, test: Data, model: Any, meter: Meter) -> None:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning), meter:
        model.fit(*train)
    meter.figures |= {"objective": _objective(model, *train), "accuracy": model.score(*test)}


def _objective(model: Any, X: Any, y: Any) -> float:
    """Compute it from ``coef_``, so that neither side is judged by its own account."""
    scores, is_true = X @ model.coef_.T, y[:, None] == model.classes_
    slacks = (scores + ~is_true).max(axis=1) - scores[is_true]
    return float(np.sum(model.coef_**2) / 2 + C * slacks.sum())


def _tokens(split: str) -> tuple[list[list[str]], list[str]]:
    """Return each CoNLL-2000 token's attributes, and its part of speech."""
    sentences = load_conll2000(split)[0]
    attributes = (word_attributes([token[0] for token in tokens]) for tokens in sentences)
    tags = [token[1] for tokens in sentences for token in tokens]
    return list(chain.from_iterable(attributes)), tags


def _for_both(X: Any, y: Any) -> Data:
    """Convert off the clock to what LIBLINEAR takes: float64 values and 32-bit indices."""
    X = X.tocsr().astype(np.float64)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    X.sort_indices()
    return X, np.array(y)
