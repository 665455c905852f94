"""The graph labeler."""

import functools
import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.contract import Features, Oracle, Structure
from margrave._core.losses import cost_matrix
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.estimators.arguments import as_importance
from margrave.estimators.joint import JointModel, warn_of_unsummed, with_quality
from margrave.estimators.labels import checked_classes, learn_classes, number_labels
from margrave.estimators.probabilities import ProbabilityModel
from margrave.estimators.saving import checked_weights
from margrave.features.graphs import Graphs, node_labels, place_of, read_graphs
from margrave.features.tables import Shape
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.factors import pair_columns
from margrave.structures.graph.structure import Edges, Graph, Nodes
from margrave.structures.rules.names import Names

_LABELS, _PAIRS = range(2)  # the tables of weights, in the order of a graph's parts


class GraphLabeler(JointModel, ProbabilityModel):
    """Label each node of a graph, scoring labels on nodes and pairs of labels on edges.

    An example is ``(node_features, edges)`` or ``(node_features, edges, edge_features)``. Features
    are dense or sparse matrices with a row for each node or edge, and ``edges`` holds pairs of
    node numbers. `grid_edges` makes those of an image.

    Parameters
    ----------
    directed : bool, default=True
        If False, a pair of labels scores the same in either order, so it does not matter which
        end of an edge is listed first.
    loss : "hamming" or array of shape (n_labels, n_labels), default="hamming"
        The cost of each [true, predicted] pair of labels, in the order of ``classes_``.
    fit_intercept : bool, default=True
        Learn a bias for each label.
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

    _shaping = ("directed", "fit_intercept")

    def __init__(
        self,
        *,
        directed: bool = True,
        loss: Any = "hamming",
        fit_intercept: bool = True,
        auto_calibrate: bool = True,
        constraints: Any = None,
        learning: str = "global",
        inference: str = "auto",
        time_limit: float | None = 10,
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

    def predict(self, X: Any, constraints: Any = None, *, return_quality: bool = False) -> Any:
        """Return the best labels for each graph.

        Parameters
        ----------
        X : iterable of graphs
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        labels : list of lists of labels
        qualities : list of "exact" or "heuristic"
            Only with ``return_quality``.
        """
        self._check_fitted()
        graphs = read_graphs(X, "X", self._widths())
        chosen, qualities = self._infer(*self._join(graphs), self._weights, constraints)
        labels, bounds = self.classes_[chosen].tolist(), graphs.nodes.starts.tolist()
        predicted = [labels[a:b] for a, b in itertools.pairwise(bounds)]
        return with_quality(predicted, qualities, return_quality)

    def predict_proba(self, X: Any, constraints: Any = None) -> list[Float64s]:
        """Return the probability of each label on each node. The graphs must be forests.

        Parameters
        ----------
        X : iterable of graphs
        constraints : rule, list of rules or str, optional
            Rules besides the model's own. Those that tie many parts together are left out.

        Returns
        -------
        list of ndarray of shape (n_nodes, n_labels)
        """
        temperature = self._temperature()
        features, graph = self._join(read_graphs(X, "X", self._widths()))
        warn_of_unsummed(book := self._rulebook(constraints, len(graph.starts) - 1))
        found = self._probabilities(features, self._under_rules(graph, book), temperature)
        return np.split(found, graph.starts[1:])[:-1]

    @property
    def coef_(self) -> NDArray[Any]:
        return self._layout.coefficients(self._weights, _LABELS).T

    @property
    def intercept_(self) -> Float64s:
        return self._layout.intercept(self._weights, _LABELS)

    @property
    def transitions_(self) -> Float64s:
        return np.asarray(self._layout.intercept(self._weights, _PAIRS)[self._pairs])

    @property
    def edge_coef_(self) -> NDArray[Any]:
        return np.asarray(self._layout.coefficients(self._weights, _PAIRS).T[self._pairs])

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        graphs = read_graphs(X, "X", earlier and earlier._widths())
        starts = graphs.nodes.starts
        labels, place = node_labels(y, starts, ""), functools.partial(place_of, "y", "node", starts)
        self.classes_ = learn_classes(
            labels, place, self._known_labels(earlier), limit=PAIRED_LABELS
        )
        self.n_features_, self.n_edge_features_ = graphs.nodes.n_features, graphs.edges.n_features
        self._is_symmetric = not checks.flag("directed", self.directed)
        self._lay_out(checks.flag("fit_intercept", self.fit_intercept))
        return self._joint_oracle(
            *self._join(graphs),
            number_labels(labels, self.classes_),
            [cost_matrix(self.loss, self.classes_.tolist())],
            as_importance(sample_weight, len(starts) - 1),
        )

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        starts = read_graphs(X, "X", None).nodes.starts
        place = functools.partial(place_of, "y", "node", starts)
        return learn_classes(node_labels(y, starts, ""), place).tolist()

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        return {"_declared_labels": list(itertools.chain(*surveys))}

    def _widths(self) -> tuple[int, int]:
        return self.n_features_, self.n_edge_features_

    def _lay_out(self, intercept: bool, is_new: bool = True) -> None:
        n_labels = len(self.classes_)
        self._pairs = pair_columns(n_labels, n_labels, self._is_symmetric)
        self._set_layout(
            Shape(self.n_features_, n_labels, intercept),
            Shape(self.n_edge_features_, int(self._pairs.max()) + 1, True),
            is_new=is_new,
        )

    def _names(self) -> Names:
        return Names(self.classes_.tolist(), self._is_symmetric)

    def _join(self, graphs: Graphs) -> tuple[Features, Graph]:
        nodes, edges, ends = graphs
        is_shared, width = not edges.n_features, self._layout.shapes[_PAIRS].width
        on_edges = None if is_shared else (edges.rows, edges.starts)
        return self._features([(nodes.rows, nodes.starts), on_edges]), Graph.of(
            [Nodes(np.diff(nodes.starts), len(self.classes_))],
            [Edges(np.diff(edges.starts), ends, width, is_shared)],
            self._is_symmetric,
        )

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        labels = number_labels(earlier.classes_.tolist(), self.classes_)
        pairs = np.empty(earlier._layout.shapes[_PAIRS].width, np.int64)
        pairs[earlier._pairs] = self._pairs[np.ix_(labels, labels)]
        return self._carried(earlier, weights, [labels, pairs])

    def _labelled(self, X: Any, y: Any, suffix: str) -> tuple[Features, Structure, Int32s]:
        features, graph = self._join(read_graphs(X, f"X{suffix}", self._widths()))
        truth = number_labels(node_labels(y, graph.starts, suffix), self.classes_)
        return features, self._under_rules(graph, self._rulebook()), truth

    def _state(self) -> dict[str, Any]:
        return {
            "labels": self.classes_.tolist(),
            "widths": list(self._widths()),
            "symmetric": self._is_symmetric,
            "intercept": self._layout.shapes[_LABELS].intercept,
            "weights": self._weights.values,
        }

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = checked_classes(state["labels"], PAIRED_LABELS)
        self._is_symmetric = bool(state["symmetric"])
        self.n_features_, self.n_edge_features_ = (
            checks.integer("a number of features", width, least=0) for width in state["widths"]
        )
        self._lay_out(bool(state["intercept"]), is_new=False)
        self._weights = checked_weights(state["weights"], self._layout.size)
