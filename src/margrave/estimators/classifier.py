"""The multiclass classifier."""

from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.metaestimators import available_if

from margrave._core.weights import Weights
from margrave._models.arguments import rereadable
from margrave._models.base import Data
from margrave._models.classifier import ClassifierModel
from margrave._models.outside_classifier import OutsideClassifier
from margrave._training.fit import Options
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated


@completed
class Classifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Choose a class for each row of a dense or sparse matrix.

    A missing number counts as its column's mean in training, and a row without a label is left out.

    Parameters
    ----------
    learning : "global" or "local", default="global"
        "global" learns all classes together: the Crammer-Singer SVM, or the multiclass perceptron.
        "local" learns each class against the rest, with a margin of 1 on either side of 0.
    estimator : scikit-learn classifier, optional
        For local learning, a binary classifier to use in place of ``solver``.
    loss : "hamming" or array of shape (n_classes, n_classes), default="hamming"
        The cost of each [true, predicted] pair of classes, in the order of ``classes_``.
    rescale : "margin" or "slack", default="margin"
        Whether an output's loss sets the margin that it must lose by, or multiplies its slack.
    class_weight : dict or "balanced", optional
        Multiplies the weight of each class's rows. "balanced" makes the classes' totals equal.
    fit_intercept : bool, default=True
        Learn a bias for each class.
    {scale}
    {probability parameters}
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (n_classes, n_features_in_)
        It has two rows for two classes.
    intercept_ : ndarray of shape (n_classes,)
    estimators_ : list
        With ``estimator``, its fitted copy for each class, in place of ``coef_``.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If ``X`` was a data frame, or came from a reader. Later columns are matched to these.
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> Classifier(C=10).fit([[-1], [0], [1]], ["left", "middle", "right"]).predict([[0.1]])
    array(['middle'], dtype=object)
    """

    _models = (ClassifierModel, OutsideClassifier)

    learning: str = "global"
    estimator: Any = None
    loss: Any = "hamming"
    rescale: str = "margin"
    class_weight: Any = None
    fit_intercept: bool = True
    scale: bool = True
    auto_calibrate: bool = True

    predict = delegated(ClassifierModel.predict)
    decision_function = delegated(ClassifierModel.decision_function)
    score = delegated(ClassifierModel.score)
    strongest_weights = delegated(ClassifierModel.strongest_weights)
    calibrate = calibrate
    predict_proba = available_if(lambda self: self.estimator is None)(
        delegated(ClassifierModel.predict_proba)
    )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _new_model(self) -> Any:
        return (ClassifierModel if self.estimator is None else OutsideClassifier)(self._settings())

    def _train(self, model: Any, data: Data, options: Options) -> None:
        if self.estimator is None:
            return super()._train(model, data, options)
        if self.learning != "local":
            raise ValueError("an estimator learns each class alone, so it needs learning='local'")
        if options._replace(earlier=None, search=None) != Options(callbacks=[]):
            raise ValueError(
                "an outside estimator takes no development data, callbacks or batches, "
                "and no checkpoint or cluster"
            )
        X, reader = rereadable(data.X), ClassifierModel(model.settings)
        _, truth, importance = reader.read_training(data._replace(X=X), None)
        X, kept = reader.columns.arrange(X), np.flatnonzero(truth >= 0)
        if len(kept) < len(truth):
            X, truth, importance = (
                _safe_indexing(x, kept) for x in indexable(X, truth, importance)
            )
        weighted = {} if (importance == 1).all() else {"sample_weight": importance}
        labels = range(len(reader.classes_)) if len(reader.classes_) > 1 else ()
        model.estimators_ = [clone(self.estimator).fit(X, truth == k, **weighted) for k in labels]
        model.columns, model.classes_ = reader.columns, reader.classes_
        model.finish(Weights.zeros(0))
