"""Find likely wrong labels by cross-validation."""

import warnings
from typing import Any

from sklearn.base import clone

from margrave._core.threads import count_threads, share_items
from margrave._models.base import Data
from margrave._models.folds import folds_of
from margrave._models.judging import doubted, require_judge
from margrave.features.extractors.memory import remembering
from margrave.metrics.spans import Mistake


def review(estimator: Any, X: Any, y: Any, *, cv: int = 5) -> list[Mistake]:
    """List the labels that a model trained on the other examples disagrees with, worst first.

    Parameters
    ----------
    estimator : EntityRecognizer, SequenceTagger, HMM or Classifier
        Copies of it are trained, ``n_jobs`` at once, and it stays as it is.
    X, y : iterables
    cv : int, default=5
        The number of folds.

    Returns
    -------
    list of named tuples (example, kind, start, end, given, predicted, confidence)
        ``confidence`` is how sure the model is of its own answer. A "spurious" span is
        one that the labels may lack, and a "missed" one may be no entity.
    """
    require_judge(estimator._models[0].kind, "review")

    def judge(fold: tuple[Data, Data, Any]) -> list[Mistake]:
        training, held_out, indices = fold
        model = clone(estimator).set_params(n_jobs=1).fit(training.X, training.y)._fitted()
        return [m._replace(example=int(indices[m.example])) for m in doubted(model, held_out)]

    with remembering(), warnings.catch_warnings():
        # They would count and number the examples of each fold.
        warnings.filterwarnings("ignore", r"[\d,]+ of [\d,]+ spans? ")
        each = share_items(judge, folds_of(Data(X, y), cv), count_threads(estimator.n_jobs))
    found = [mistake for own in each for mistake in own]
    return sorted(found, key=lambda own: (-(own.confidence or 0), own.example, own.start))


review.__module__ = "margrave"
