"""The graph labeler."""

import functools
import itertools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.enums import plain
from margrave._core.losses import cost_matrix
from margrave._core.missing import mark_unknown
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models import ruled_training
from margrave._models.arguments import as_importance
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.hidden import HiddenStates
from margrave._models.labels import (
    checked_classes,
    held_out_labels,
    learn_classes,
    named,
    number_labels,
    split,
)
from margrave._models.partial import allowing_unknown, refuse_on_cluster
from margrave._models.probabilities import label_probabilities
from margrave._models.rules import Examples, RuleSet, shaped_with_rules, with_quality
from margrave._models.saving import checked_weights
from margrave.features.graphs import GraphColumns, Graphs, node_labels, place_of, read_graphs
from margrave.features.tables import Shape
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.factors import pair_columns
from margrave.structures.graph.structure import PAIRS, Edges, Graph, Nodes
from margrave.structures.rules.names import Names


class GraphModel(Model):
    kind = "GraphLabeler"
    shaping = ("directed", "fit_intercept")
    stored = ("temperature_",)

    columns: GraphColumns
    hidden: HiddenStates
    rules: RuleSet
    temperature_: float | None = None
    penalties_ = property(lambda self: self.rules.penalties(self.weights))
    local_temperatures_ = property(lambda self: self.rules.temperatures)
    shaped_by = shaped_with_rules
    n_features_ = property(lambda self: self.columns.widths[0])
    n_edge_features_ = property(lambda self: self.columns.widths[1])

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
        graphs = read_graphs(X, "X", self.columns)
        packed = self.rules.pack(self._examples(graphs), constraints)
        chosen, qualities = self.predictor.best(packed, self.weights, self.n_jobs)
        predicted = named(chosen, self.classes_, graphs.nodes.starts)
        return with_quality(predicted, qualities.tolist(), return_quality)

    def predict_proba(self, X: Any, constraints: Any = None) -> list[Float64s]:
        """Return the probability of each label on each node.

        Parameters
        ----------
        X : iterable of graphs
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.

        Returns
        -------
        list of ndarray of shape (n_nodes, n_labels)
        """
        graphs = read_graphs(X, "X", self.columns)
        packed = self.rules.pack(self._examples(graphs), constraints)
        return split(label_probabilities(self, packed), graphs.nodes.starts)

    @property
    def coef_(self) -> NDArray[Any]:
        return self.layout.coefficients(self.weights, LABELS).T

    @property
    def intercept_(self) -> Float64s:
        return self.layout.intercept(self.weights, LABELS)

    @property
    def transitions_(self) -> Float64s:
        return np.asarray(self.layout.intercept(self.weights, PAIRS)[self._pairs])

    @property
    def edge_coef_(self) -> NDArray[Any]:
        return np.asarray(self.layout.coefficients(self.weights, PAIRS).T[self._pairs])

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        settings = self.settings
        graphs = read_graphs(data.X, "X", earlier.columns if earlier else None, learn=True)
        starts, known = graphs.nodes.starts, self.known_labels(data, earlier)
        labels = mark_unknown(node_labels(data.y, starts, ""), known)
        place = functools.partial(place_of, "y", "node", starts)
        self.classes_ = learn_classes(
            labels, place, known, may_be_unknown=True, limit=PAIRED_LABELS
        )
        self.columns = graphs.columns
        self._is_symmetric = not checks.flag("directed", settings.directed)
        self._lay_out(checks.flag("fit_intercept", settings.fit_intercept))
        examples, truth = self._examples(graphs), number_labels(labels, self.classes_)
        self.hidden.require_room(examples.structure)
        costs = self.hidden.spread(cost_matrix(settings.loss, self.classes_.tolist()))
        importance = as_importance(data.sample_weight, len(starts) - 1)
        packed = ruled_training.training_set(
            self.rules, examples, self.hidden.first(truth), [costs], importance, solver
        )
        return allowing_unknown(packed, examples.structure, truth)

    def labelled(self, data: Data) -> Labelled:
        graphs = read_graphs(data.X, f"X{data.suffix}", self.columns)
        labels = node_labels(data.y, graphs.nodes.starts, data.suffix)
        truth, is_given = held_out_labels(labels, self.classes_, f"y{data.suffix}")
        return Labelled(self.rules.pack(self._examples(graphs)), truth, is_given)

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        labels = number_labels(earlier.classes_.tolist(), self.classes_)
        pairs = np.empty(earlier.layout.shapes[PAIRS].width, np.int64)
        pairs[earlier._pairs] = self._pairs[np.ix_(labels, labels)]
        return self.layout.carry(weights, earlier.layout, {LABELS: labels, PAIRS: pairs})

    def survey(self, data: Data) -> Any:
        starts = read_graphs(data.X, "X", learn=True).nodes.starts
        labels = mark_unknown(node_labels(data.y, starts, ""))
        refuse_on_cluster(None in labels)
        return learn_classes(labels, functools.partial(place_of, "y", "node", starts)).tolist()

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        return {"labels": list(itertools.chain(*surveys))}

    def state(self) -> State:
        own = {"labels": self.classes_.tolist(), "symmetric": self._is_symmetric}
        own |= {"intercept": self.layout.shapes[LABELS].intercept, "weights": self.weights.values}
        return self.columns.state() | self.rules.state() | self.hidden.state() | own

    def restore(self, state: State) -> None:
        self.classes_ = checked_classes(state["labels"], PAIRED_LABELS)
        self._is_symmetric = bool(state["symmetric"])
        self.columns = GraphColumns.from_state(state)
        self._lay_out(bool(state["intercept"]), state)
        self.weights = checked_weights(state["weights"], self.layout.size)

    def _lay_out(self, intercept: bool, state: State | None = None) -> None:
        self.hidden = HiddenStates.of(self.settings, len(self.classes_), state)
        labels = self.hidden.names(map(plain, self.classes_.tolist()))
        self._pairs = pair_columns(len(labels), len(labels), self._is_symmetric)
        shapes = {
            LABELS: Shape(self.n_features_, len(labels), intercept),
            PAIRS: Shape(self.n_edge_features_, int(self._pairs.max()) + 1, True),
        }
        names = functools.partial(Names, labels, self._is_symmetric)
        self.rules = RuleSet(self.settings, names, shapes, state)
        self.layout = self.rules.layout

    def _examples(self, graphs: Graphs) -> Examples:
        nodes, edges, ends, _ = graphs
        width = self.layout.shapes[PAIRS].width
        graph = Graph.of(
            [Nodes(np.diff(nodes.starts), self.hidden.n_states)],
            [Edges(np.diff(edges.starts), ends, width, is_shared=not edges.n_features)],
            self._is_symmetric,
        )
        graph.n_hidden = self.hidden.n_hidden
        return Examples(graph, {LABELS: nodes.rows, PAIRS: edges.rows})
