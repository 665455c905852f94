"""The multiclass classifier."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.missing import mark_unknown
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.oracles.parts import ORACLES
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.arguments import class_weights, weigh_variables
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.columns import Columns, strongest_weights
from margrave._models.labels import (
    checked_classes,
    held_out_labels,
    learn_classes,
    number_labels,
    row_labels,
)
from margrave._models.probabilities import label_probabilities
from margrave._models.saving import checked_weights
from margrave.features.matrices import merge_equal_rows, owned
from margrave.features.rows import rows_of
from margrave.features.tables import Layout, Shape
from margrave.formats.memory import require_weights
from margrave.structures.choice import Choice


class ClassifierModel(Model):
    kind = "Classifier"
    shaping = ("fit_intercept", "estimator")
    stored = ("temperature_",)

    columns: Columns
    temperature_: float | None = None
    n_features_in_ = property(lambda self: self.columns.size)
    feature_names_in_ = property(lambda self: self.columns.feature_names())
    strongest_weights = strongest_weights

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the highest score for each row.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        chosen, _ = self.predictor.best(self._pack(self.columns.read(X)), self.weights, self.n_jobs)
        return np.asarray(self.classes_[chosen])

    def decision_function(self, X: Any) -> Float64s:
        """Return each class's score.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            For two classes, as in scikit-learn, the second's score less the first's.
        """
        return as_decisions(self.columns.read(X) @ self.coef_.T.astype(float) + self.intercept_)

    def predict_proba(self, X: Any) -> Float64s:
        """Return the probability of each class: the softmax of its score over ``temperature_``.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return label_probabilities(self, self._pack(self.columns.read(X)))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows that get the right class.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
        y : array of shape (n_rows,)
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        return self.scorer(Data(X, y, sample_weight))(self.weights)

    @property
    def coef_(self) -> NDArray[Any]:
        return self.layout.coefficients(self.weights, LABELS).T

    @property
    def intercept_(self) -> Float64s:
        return self.layout.intercept(self.weights, LABELS)

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        settings = self.settings
        matrix, truth, importance = self.read_training(data, earlier)
        self._lay_out(checks.flag("fit_intercept", settings.fit_intercept))
        # Training checks this too, but merging rows already takes memory for each feature.
        require_weights(self.layout.size, solver.bytes_per_weight, "use fewer features or labels")
        if not (is_known := truth >= 0).all():
            matrix, truth, importance = matrix[is_known], truth[is_known], importance[is_known]
        if solver.is_online:
            matrix = owned(matrix)
        else:
            matrix, truth, importance = merge_equal_rows(matrix, truth, importance, settings.scale)
        features, choice = self._pack(matrix)
        loss = LabelLoss.of(cost_matrix(settings.loss, self.classes_.tolist()))
        if settings.learning == "local":
            return TrainingSet(OneVersusAll.of(features, truth, len(self.classes_)), importance)
        oracle = ORACLES[checks.one_of("rescale", settings.rescale, ORACLES)]
        return TrainingSet(oracle.of(features, choice, loss, truth), importance)

    def read_training(self, data: Data, earlier: Self | None) -> tuple[Any, Int32s, Float64s]:
        """Learn columns and classes; return the rows, and each one's class (or -1) and weight."""
        settings = self.settings
        self.columns, matrix = Columns.learn(self.kind, data.X, earlier, data.sample_weight)
        if self.columns.layout:
            self.file_layout_ = self.columns.layout
        known = self.known_labels(data, earlier)
        self.classes_, truth, importance = _read_labels(data, matrix.shape[0], known)
        if checks.one_of("learning", settings.learning, ("global", "local")) == "local" and (
            not isinstance(settings.loss, str) or settings.rescale != "margin"
        ):
            raise ValueError("loss and rescale need learning='global'; try class_weight instead")
        given = self.agreed.get("class_weight", settings.class_weight)
        importance *= class_weights(given, self.classes_.tolist(), truth, importance)[truth]
        if not importance.any():
            raise ValueError("class_weight leaves every row with a weight of zero")
        return matrix, truth, importance

    def labelled(self, data: Data) -> Labelled:
        matrix = self.columns.read(data.X)
        labels = row_labels(data.y, matrix.shape[0], data.suffix)
        return Labelled(
            self._pack(matrix), *held_out_labels(labels, self.classes_, f"y{data.suffix}")
        )

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        places = number_labels(earlier.classes_.tolist(), self.classes_)
        return self.layout.carry(weights, earlier.layout, {LABELS: places})

    def survey(self, data: Data) -> Any:
        n_rows = Columns.learn(self.kind, data.X)[1].shape[0]
        classes, truth, importance = _read_labels(data, n_rows, [])
        return classes.tolist(), np.bincount(truth.clip(0), importance)

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        labels = [label for some, _ in surveys for label in some]
        classes, totals = learn_classes(labels, str), np.concatenate([t for _, t in surveys])
        names, truth = classes.tolist(), number_labels(labels, classes)
        weights = class_weights(self.settings.class_weight, names, truth, totals)
        return {"labels": names, "class_weight": dict(zip(names, weights.tolist(), strict=True))}

    def state(self) -> State:
        return self.columns.state() | {
            "labels": self.classes_.tolist(),
            "intercept": self.layout.shapes[LABELS].intercept,
            "weights": self.weights.values,
        }

    def restore(self, state: State) -> None:
        self.classes_ = checked_classes(state["labels"])
        self.columns = Columns.from_state(self.kind, state)
        self._lay_out(bool(state["intercept"]))
        self.weights = checked_weights(state["weights"], self.layout.size)

    def _lay_out(self, intercept: bool) -> None:
        self.layout = Layout({LABELS: Shape(self.columns.size, len(self.classes_), intercept)})

    def _pack(self, matrix: Any) -> Packed:
        choice = Choice.for_rows(matrix.shape[0], len(self.classes_))
        return Packed(self.layout.features(choice.blocks(), {LABELS: rows_of(matrix)}), choice)


def as_decisions(scores: Any) -> Float64s:
    """For two classes, as in scikit-learn, give the second's score less the first's."""
    return np.asarray(scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores)


def _read_labels(data: Data, n_rows: int, known: list[Any]) -> tuple[Any, Int32s, Float64s]:
    """Return the classes, and each row's class and weight. A row without a label has no weight."""
    labels = mark_unknown(row_labels(data.y, n_rows, ""), known)
    classes = learn_classes(labels, "row {}".format, known, may_be_unknown=True)
    truth = number_labels(labels, classes)
    return classes, truth, weigh_variables(data.sample_weight, np.arange(n_rows + 1), truth >= 0)
