"""The multilabel classifier."""

from dataclasses import field
from typing import Any

from sklearn.base import ClassifierMixin

from margrave._models.multilabel.model import MultilabelModel
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated


@completed
class MultilabelClassifier(ClassifierMixin, Estimator):  # type: ignore[misc]
    """Choose any number of labels for each row, scoring labels and pairs of labels.

    ``y`` is a 0/1 matrix, dense or sparse, with a column for each label; NaN or -100 marks an
    unknown value. As in scikit-learn, a ``y`` with one of two classes for each row is a binary
    problem, unless there are ``label_names``.

    Parameters
    ----------
    graph : "auto", "independent", "tree", "full" or list of pairs of columns, default="auto"
        Which pairs of labels get weights: none, those on the Chow-Liu tree of the training labels,
        all, or those listed. "auto" is "full" for up to 10 labels, and "tree" for more.
    label_names : list, optional
        What rules call the labels: by default the columns of ``y`` if it is a data frame, and
        otherwise their numbers.
    loss : "hamming" or array of shape (2, 2), default="hamming"
        The cost of each [true, predicted] value of a label: ``[[0, 1], [3, 0]]`` makes a missed
        label cost three times as much as a spurious one.
    fit_intercept : bool, default=True
        Learn a bias for each label.
    {scale}
    {probability parameters}
    {joint parameters}
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The labels' names, in the order of the columns.
    coef_ : ndarray of shape (n_labels, n_features_in_)
        The weights for a label's presence less those for its absence.
    intercept_ : ndarray of shape (n_labels,)
    edges_ : ndarray of shape (n_edges, 2)
        The pairs of columns that have weights.
    edge_weights_ : ndarray of shape (n_edges, 2, 2)
        The weight of each value of an edge's first label with each value of its second.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If ``X`` was a data frame, or came from a reader. Later columns are matched to these.
    {joint attributes}
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> X, y = [[1, 0], [0, 1], [0, 0]], [[1, 0, 1], [0, 1, 1], [0, 0, 0]]
    >>> MultilabelClassifier(C=10).fit(X, y).predict([[1, 0]]).tolist()
    [[1, 0, 1]]
    """

    _models = (MultilabelModel,)

    graph: Any = field(default="auto", kw_only=False)
    label_names: Any = None
    loss: Any = "hamming"
    fit_intercept: bool = True
    scale: bool = True
    auto_calibrate: bool = True
    constraints: Any = None
    learning: str = "global"
    inference: str = "auto"
    time_limit: float | None = 10

    predict = delegated(MultilabelModel.predict)
    predict_proba = delegated(MultilabelModel.predict_proba)
    decision_function = delegated(MultilabelModel.decision_function)
    score = delegated(MultilabelModel.score)
    strongest_weights = delegated(MultilabelModel.strongest_weights)
    calibrate = calibrate

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_label, tags.classifier_tags.multi_class = True, False
        return tags
