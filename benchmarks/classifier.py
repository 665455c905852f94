"""The Crammer-Singer SVM, beside LIBLINEAR as scikit-learn ships it."""

from collections.abc import Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.svm import LinearSVC

from benchmarks.crfsuite import word_attributes
from benchmarks.harness.measuring import Figures, Meter, medians
from benchmarks.harness.sections import section
from benchmarks.harness.tables import PERCENT, SECONDS, Row, Table, comparison, cost, value
from margrave import Classifier
from margrave.datasets import load_conll2000, load_dna

PEER = "scikit-learn"
C = 0.1
OBJECTIVE = "{:,.3f}"

Data = tuple[Any, Any]

new_ours = partial(Classifier, C=C, slack="linear", fit_intercept=False)
new_theirs = partial(
    LinearSVC, C=C, multi_class="crammer_singer", fit_intercept=False, random_state=0
)


@section
def classifier_dna() -> Table:
    fit = partial(_fit, _for_both(*load_dna("train")), _for_both(*load_dna("test")))
    _warm_up()
    ours, theirs = medians(partial(fit, new_ours(tol=1e-4)), partial(fit, new_theirs()))
    return comparison(PEER, _rows(ours, theirs, floor=None, excess=1e-4))


@section
def classifier_pos() -> Table:
    vectorizer = CountVectorizer(analyzer=list, binary=True)
    (X, y), (X_test, y_test) = _tokens("train"), _tokens("test")
    train = _for_both(vectorizer.fit_transform(X), y)
    fit = partial(_fit, train, _for_both(vectorizer.transform(X_test), y_test))
    _warm_up()
    # LIBLINEAR's own default tolerance is far looser than scikit-learn's, and so far faster.
    models = new_ours(tol=0.01), new_theirs(), new_theirs(tol=0.1)
    ours, theirs, loose = medians(*(partial(fit, model) for model in models), runs=1)
    rows = [
        *_rows(ours, theirs, floor=5, excess=0.01),
        cost("Whole fit, the peer at `tol=0.1`", SECONDS, ours["seconds"], loose["seconds"]),
        value("Objective, the peer at `tol=0.1`", OBJECTIVE, ours["objective"], loose["objective"]),
    ]
    return comparison(PEER, rows)


def _rows(ours: Figures, theirs: Figures, floor: float | None, excess: float) -> Sequence[Row]:
    objectives = ours["objective"], theirs["objective"]
    above = objectives[0] / objectives[1] - 1
    return [
        cost("Whole fit", SECONDS, ours["seconds"], theirs["seconds"], floor),
        value("Objective", OBJECTIVE, *objectives),
        value("Above the peer's objective", "{:.3%}", above, target=("≤", excess)),
        value("Test accuracy", PERCENT, ours["accuracy"], theirs["accuracy"]),
    ]


def _fit(train: Data, test: Data, model: Any, meter: Meter) -> None:
    with meter:
        model.fit(*train)
    meter.figures |= {"objective": _objective(model, *train), "accuracy": model.score(*test)}


def _objective(model: Any, X: Any, y: Any) -> float:
    """Compute it from ``coef_``, so that neither side is judged by its own account."""
    scores, is_true = X @ model.coef_.T, y[:, None] == model.classes_
    slacks = (scores + ~is_true).max(axis=1) - scores[is_true]
    return float(np.sum(model.coef_**2) / 2 + C * slacks.sum())


def _warm_up() -> None:
    new_ours().fit(*_for_both(*load_dna("test")))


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
