"""A classifier made of another library's binary classifiers, one for each class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._jit.arrays import Float64s
from margrave._models.arguments import weigh_variables
from margrave._models.base import Data, Labelled, Model, State
from margrave._models.classifier import ClassifierModel, as_decisions
from margrave._models.columns import Columns
from margrave._models.labels import checked_classes, held_out_labels, row_labels


class OutsideClassifier(Model):
    """It has no weights, so no solver trains it, and only a pickle can hold it."""

    kind = "Classifier with an outside estimator"
    shaping = ClassifierModel.shaping

    columns: Columns
    estimators_: list[Any]
    n_features_in_ = property(lambda self: self.columns.size)
    feature_names_in_ = property(lambda self: self.columns.feature_names())

    def predict(self, X: Any) -> NDArray[Any]:
        return np.asarray(self.classes_[self._scores(X).argmax(axis=1)])

    def decision_function(self, X: Any) -> Float64s:
        return as_decisions(self._scores(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        chosen = self._scores(X).argmax(axis=1)
        truth, is_given = held_out_labels(row_labels(y, len(chosen), ""), self.classes_, "y")
        importance = weigh_variables(sample_weight, np.arange(len(truth) + 1), is_given)
        return float(np.average(chosen == truth, weights=importance))

    def labelled(self, data: Data) -> Labelled:
        raise ValueError("an outside estimator is calibrated by scikit-learn's own tools")

    def saved_settings(self) -> dict[str, Any]:
        raise ValueError("a model file holds no code, so not an outside estimator: use pickle")

    def state(self) -> State:
        own = {"labels": self.classes_.tolist(), "estimators": self.estimators_}
        return self.columns.state() | own

    def restore(self, state: State) -> None:
        self.classes_, self.estimators_ = checked_classes(state["labels"]), state["estimators"]
        self.columns = Columns.from_state(ClassifierModel.kind, state)

    def _scores(self, X: Any) -> Any:
        X = self.columns.arrange(X)
        scores = [_binary_scores(estimator, X) for estimator in self.estimators_]
        return np.column_stack(scores or [np.zeros(np.shape(X)[0])])


def _binary_scores(estimator: Any, X: Any) -> Any:
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(X))
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X)[:, 1]
    return estimator.predict(X).astype(float)
