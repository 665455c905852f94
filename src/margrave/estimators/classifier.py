"""The multiclass classifier."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from margrave._core import checks
from margrave._core.contract import Features, Oracle
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.one_versus_all import OneVersusAll
from margrave._core.oracles.parts import ORACLES
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.estimators.arguments import FitOptions, as_importance, rereadable
from margrave.estimators.engine import Layout, predict_labels
from margrave.estimators.labels import checked_classes, learn_classes, number_labels
from margrave.estimators.probabilities import ProbabilityModel
from margrave.estimators.row_model import RowModel
from margrave.features.matrices import merge_equal_rows
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.formats.limits import LABELS
from margrave.formats.memory import require_memory
from margrave.solvers.base import Problem, Solver
from margrave.solvers.loop import Result
from margrave.solvers.registry import resolve
from margrave.structures.choice import Choice


class Classifier(ClassifierMixin, RowModel, ProbabilityModel):  # type: ignore[misc]
    """Choose a class for each row of a dense or sparse matrix.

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
        If ``X`` was a data frame.
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> Classifier(C=10).fit([[-1], [0], [1]], ["left", "middle", "right"]).predict([[0.1]])
    array(['middle'], dtype=object)
    """

    _shaping = ("fit_intercept", "estimator")

    def __init__(
        self,
        *,
        learning: str = "global",
        estimator: Any = None,
        loss: Any = "hamming",
        rescale: str = "margin",
        class_weight: Any = None,
        fit_intercept: bool = True,
        auto_calibrate: bool = True,
        solver: Any = "dcd",
        C: float = 0.1,
        slack: str = "auto",
        tol: float = 0.05,
        max_iter: int | None = None,
        max_time: float | None = None,
        patience: int | None = 5,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the highest score for each row.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        self._check_fitted()
        return np.asarray(self.classes_[self._chooser(X)[0](self._weights)])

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
        self._check_fitted()
        if hasattr(self, "estimators_"):
            scores = self._outside_scores(X)
        else:
            scores = self._read_rows(X) @ self.coef_.T + self.intercept_
        return np.asarray(scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores)

    @available_if(lambda self: self.estimator is None)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Float64s:
        """Return the probability of each class: the softmax of its score over ``temperature_``.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        temperature = self._temperature()
        return self._probabilities(*self._pack(self._read_rows(X)), temperature)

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
        self._check_fitted()
        return self._scorer(X, y, "", sample_weight)(self._weights)

    def _learn(self, X: Any, y: Any, sample_weight: Any, options: FitOptions) -> Result:
        if self.estimator is None:
            return super()._learn(X, y, sample_weight, options)
        if self.learning != "local":
            raise ValueError("an estimator learns each class alone, so it needs learning='local'")
        if options._replace(earlier=None) != FitOptions():
            raise ValueError(
                "an outside estimator takes no development data, callbacks or batches, "
                "and no checkpoint or cluster"
            )
        X = rereadable(X)
        _, truth, importance = self._read_training(X, y, sample_weight, None)
        weighted = {} if (importance == 1).all() else {"sample_weight": importance}
        labels = range(len(self.classes_)) if len(self.classes_) > 1 else ()
        self.estimators_ = [clone(self.estimator).fit(X, truth == k, **weighted) for k in labels]
        self.__dict__.pop("_layout", None)  # so that there is no coef_
        return Result(Weights.zeros(0))

    def _outside_scores(self, X: Any) -> Any:
        X = rereadable(X)
        n_rows = self._read_rows(X).shape[0]
        scores = [_binary_scores(estimator, X) for estimator in self.estimators_]
        return np.column_stack(scores or [np.zeros(n_rows)])

    def _read_training(
        self, X: Any, y: Any, sample_weight: Any, earlier: Any
    ) -> tuple[Any, Int32s, Float64s]:
        matrix = self._learn_rows(X, earlier)
        labels = _row_labels(y, matrix.shape[0], "")
        self.classes_ = learn_classes(labels, "row {}".format, self._known_labels(earlier))
        truth = number_labels(labels, self.classes_)
        if checks.one_of("learning", self.learning, ("global", "local")) == "local" and (
            not isinstance(self.loss, str) or self.rescale != "margin"
        ):
            raise ValueError("loss and rescale need learning='global'; try class_weight instead")
        importance = as_importance(sample_weight, len(truth))
        importance *= self._class_weights(truth, importance)[truth]
        if not importance.any():
            raise ValueError("class_weight leaves every row with a weight of zero")
        return matrix, truth, importance

    def _class_weights(self, truth: Int32s, importance: Float64s) -> Any:
        labels, given = self.classes_.tolist(), self.class_weight
        if isinstance(given, dict):
            # A fold or a batch may lack a class, but one that is left out too suggests a slip.
            unknown = [label for label in given if label not in labels]
            if unknown and not given.keys() >= set(labels):
                raise ValueError(f"class_weight names {unknown[0]!r}, which is not a class")
            weights = (given.get(label, 1) for label in labels)
            return np.array([checks.positive("a class weight", w, or_zero=True) for w in weights])
        if checks.one_of("class_weight", given, (None, "balanced")) is None:
            return np.ones(len(labels))
        totals = np.bincount(truth, importance, len(labels))
        return totals[totals > 0].mean() / np.where(totals > 0, totals, 1)

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        matrix, truth, importance = self._read_training(X, y, sample_weight, earlier)
        self._lay_out(checks.flag("fit_intercept", self.fit_intercept))
        self._require_weights(self._layout.size)  # already, as merging takes room for each feature
        n_classes = len(self.classes_)
        require_memory(16 * n_classes**2, f"the loss of {n_classes:,} classes", LABELS.advice)
        if not resolve(self.solver, self.slack)[0].is_online:
            matrix, truth, importance = merge_equal_rows(matrix, truth, importance)
        features, choice = self._pack(matrix)
        loss = LabelLoss.of(cost_matrix(self.loss, self.classes_.tolist()))
        if self.learning == "local":
            is_true = truth[:, None] == np.arange(n_classes)
            return OneVersusAll.of(features, is_true), importance.repeat(n_classes)
        oracle = ORACLES[checks.one_of("rescale", self.rescale, ORACLES)]
        return oracle.of(features, choice, loss, truth), importance

    def _before_training(self, solver: Solver, problem: Problem, options: FitOptions) -> None:
        super()._before_training(solver, problem, options)
        if self.learning == "local":  # no solver made the classes' scores comparable
            self.temperature_ = None

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        labels = _row_labels(y, self._read_rows(X, reset=True).shape[0], "")
        classes = learn_classes(labels, "row {}".format)
        importance = as_importance(sample_weight, len(labels))
        return classes.tolist(), np.bincount(number_labels(labels, classes), importance)

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        labels = [label for some, _ in surveys for label in some]
        self.classes_, totals = learn_classes(labels, str), np.concatenate([t for _, t in surveys])
        weights = self._class_weights(number_labels(labels, self.classes_), totals)
        by_class = dict(zip(self.classes_.tolist(), weights.tolist(), strict=True))
        return {"_declared_labels": list(by_class), "class_weight": by_class}

    def _lay_out(self, intercept: bool) -> None:
        self._layout = Layout(Shape(self.n_features_in_, len(self.classes_), intercept))

    def _pack(self, matrix: Any) -> tuple[Features, Choice]:
        choice = Choice.for_rows(matrix.shape[0], len(self.classes_))
        return self._layout.features([(Rows.of(matrix), choice.starts)]), choice

    def _labelled(self, X: Any, y: Any, suffix: str) -> tuple[Features, Choice, Int32s]:
        if self.estimator is not None:
            raise ValueError("an outside estimator is calibrated by scikit-learn's own tools")
        matrix = self._read_rows(X)
        labels = _row_labels(y, matrix.shape[0], suffix)
        return *self._pack(matrix), number_labels(labels, self.classes_)

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        places = number_labels(earlier.classes_.tolist(), self.classes_)
        return self._layout.carry(weights, earlier._layout, [places])

    def _chooser(self, X: Any) -> tuple[Callable[[Weights], Any], int]:
        """Return a function from weights to each row's class, and the number of rows."""
        if hasattr(self, "estimators_"):
            chosen = self._outside_scores(X).argmax(axis=1)
            return lambda weights: chosen, len(chosen)
        matrix, n_threads = self._read_rows(X), count_threads(self.n_jobs)
        features, choice = self._pack(matrix)
        return lambda weights: predict_labels(features, choice, weights, n_threads), matrix.shape[0]

    def _scorer(
        self, X: Any, y: Any, suffix: str, sample_weight: Any = None
    ) -> Callable[[Weights], float]:
        choose, n_rows = self._chooser(X)
        truth = number_labels(_row_labels(y, n_rows, suffix), self.classes_)
        importance = as_importance(sample_weight, n_rows)
        return lambda weights: float(np.average(choose(weights) == truth, weights=importance))

    def _state(self) -> dict[str, Any]:
        if hasattr(self, "estimators_"):
            raise ValueError("a model file holds no code, so not an outside estimator: use pickle")
        return self._row_state() | {"labels": self.classes_.tolist()}

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = checked_classes(state["labels"])
        self._restore_rows(state)


def _row_labels(y: Any, n_rows: int, suffix: str) -> list[Any]:
    if y is None:
        raise ValueError("Classifier requires y to be passed, but the target y is None")
    # An array of objects, so that NumPy does not turn a list's integers into strings.
    given = np.asarray(y) if hasattr(y, "__array__") else np.array(list(y), object)
    labels = column_or_1d(given, warn=True)
    if len(labels) != n_rows:
        raise ValueError(f"X{suffix} has {n_rows} rows, but y{suffix} has {len(labels)} labels")
    if labels.dtype.kind == "f":
        check_classification_targets(labels)
    return labels.tolist()  # type: ignore[no-any-return]


def _binary_scores(estimator: Any, X: Any) -> Any:
    if hasattr(estimator, "decision_function"):
        return np.ravel(estimator.decision_function(X))
    if hasattr(estimator, "predict_proba"):
        return estimator.predict_proba(X)[:, 1]
    return estimator.predict(X).astype(float)
