"""The graph labeler."""

from typing import Any

from margrave._models.graph_labeler import GraphModel
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated


@completed
class GraphLabeler(Estimator):
    """Label each node of a graph, scoring labels on nodes and pairs of labels on edges.

    An example is ``(node_features, edges)`` or ``(node_features, edges, edge_features)``. Features
    are dense or sparse matrices with a row for each node or edge, and ``edges`` holds pairs of
    node numbers. `grid_edges` makes those of an image.

    In ``y``, None, NaN or -100 marks a node whose label is unknown.

    Parameters
    ----------
    directed : bool, default=True
        If False, a pair of labels scores the same in either order, so it does not matter which
        end of an edge is listed first.
    loss : "hamming" or array of shape (n_labels, n_labels), default="hamming"
        The cost of each [true, predicted] pair of labels, in the order of ``classes_``.
    fit_intercept : bool, default=True
        Learn a bias for each label.
    {hidden states}
    {scale}
    {probability parameters}
    {joint parameters}
    {training parameters}

    Attributes
    ----------
    classes_ : ndarray of shape (n_labels,)
        The labels, sorted.
    coef_ : ndarray of shape (n_labels, n_features_)
    intercept_ : ndarray of shape (n_labels,)
    transitions_ : ndarray of shape (n_labels, n_labels)
        The weight of each pair of labels on any edge, from × to.
    edge_coef_ : ndarray of shape (n_labels, n_labels, n_edge_features_)
        What each edge feature adds to that.
    n_features_, n_edge_features_ : int
    {joint attributes}
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> X = [([[1], [0]], [(0, 1)]), ([[-1], [0]], [(0, 1)])]
    >>> GraphLabeler(C=10).fit(X, [["a", "a"], ["b", "b"]]).predict(X)
    [['a', 'a'], ['b', 'b']]
    """

    _models = (GraphModel,)

    directed: bool = True
    loss: Any = "hamming"
    fit_intercept: bool = True
    n_hidden: int = 1
    scale: bool = True
    auto_calibrate: bool = True
    constraints: Any = None
    learning: str = "global"
    inference: str = "auto"
    time_limit: float | None = 10

    predict = delegated(GraphModel.predict)
    predict_proba = delegated(GraphModel.predict_proba)
    calibrate = calibrate
