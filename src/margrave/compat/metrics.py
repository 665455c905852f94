"""scikit-learn's metrics over the tokens of sequences. Further options are passed on to them."""

from typing import Any

import sklearn.metrics

from margrave.compat.utils import flatten
from margrave.metrics.counts import paired

__all__ = [
    "flat_accuracy_score",
    "flat_classification_report",
    "flat_f1_score",
    "flat_fbeta_score",
    "flat_precision_score",
    "flat_recall_score",
    "sequence_accuracy_score",
]


def flat_accuracy_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Return the share of tokens that have the right label.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    **options
        For `sklearn.metrics.accuracy_score`.
    """
    return sklearn.metrics.accuracy_score(*_tokens(y_true, y_pred), **options)


def flat_precision_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Return `sklearn.metrics.precision_score` over all tokens.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    **options
    """
    return sklearn.metrics.precision_score(*_tokens(y_true, y_pred), **options)


def flat_recall_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Return `sklearn.metrics.recall_score` over all tokens.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    **options
    """
    return sklearn.metrics.recall_score(*_tokens(y_true, y_pred), **options)


def flat_f1_score(y_true: Any, y_pred: Any, **options: Any) -> Any:
    """Return `sklearn.metrics.f1_score` over all tokens; for spans, see `margrave.metrics`.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    **options
    """
    return sklearn.metrics.f1_score(*_tokens(y_true, y_pred), **options)


def flat_fbeta_score(y_true: Any, y_pred: Any, beta: float, **options: Any) -> Any:
    """Return `sklearn.metrics.fbeta_score` over all tokens.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    beta : float
    **options
    """
    return sklearn.metrics.fbeta_score(*_tokens(y_true, y_pred), beta=beta, **options)


def flat_classification_report(y_true: Any, y_pred: Any, labels: Any = None, **options: Any) -> Any:
    """Return `sklearn.metrics.classification_report` over all tokens.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    labels : list, optional
    **options
    """
    return sklearn.metrics.classification_report(*_tokens(y_true, y_pred), labels=labels, **options)


def sequence_accuracy_score(y_true: Any, y_pred: Any) -> float:
    """Return the share of sequences in which every label is right; 0 if there are none.

    Parameters
    ----------
    y_true, y_pred : iterables of sequences of labels
    """
    truth, predicted = paired(y_true, y_pred)
    return sum(a == b for a, b in zip(truth, predicted, strict=True)) / max(len(truth), 1)


def _tokens(y_true: Any, y_pred: Any) -> list[list[Any]]:
    return list(map(flatten, paired(y_true, y_pred)))


def __dir__() -> list[str]:
    return __all__
