"""The multilabel classifier's model: a graph with a node for each label, which is on or off."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.losses import cost_matrix
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._models.arguments import as_importance
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.multilabel.label_matrix import as_flags, checked_names, in_order, label_edges
from margrave._models.probabilities import label_probabilities
from margrave._models.rows import Columns, strongest_weights
from margrave._models.rules import Examples, RuleSet, shaped_with_rules, with_quality
from margrave._models.saving import checked_weights
from margrave.features.graphs import checked_edges
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.structures.graph.structure import PAIRS, Edges, Graph, Nodes
from margrave.structures.rules.names import RowNames


class MultilabelModel(Model):
    kind = "MultilabelClassifier"
    shaping = ("graph", "fit_intercept")
    stored = ("temperature_",)

    columns: Columns
    rules: RuleSet
    edges_: NDArray[np.int64]
    temperature_: float | None = None
    penalties_ = property(lambda self: self.rules.penalties(self.weights))
    local_temperatures_ = property(lambda self: self.rules.temperatures)
    shaped_by = shaped_with_rules
    n_features_in_ = property(lambda self: self.columns.size)
    feature_names_in_ = property(lambda self: self.columns.feature_names())
    strongest_weights = strongest_weights

    def predict(self, X: Any, constraints: Any = None, *, return_quality: bool = False) -> Any:
        """Return the best set of labels for each row.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.
        return_quality : bool, default=False

        Returns
        -------
        labels : ndarray of 0 and 1, of shape (n_rows, n_labels)
        qualities : list of "exact" or "heuristic"
            Only with ``return_quality``.
        """
        packed = self.rules.pack(self._examples(self.columns.read(X)), constraints)
        flags, qualities = self.predictor.best(packed, self.weights, self.n_jobs)
        return with_quality(flags.reshape(len(qualities), -1), qualities.tolist(), return_quality)

    def predict_proba(self, X: Any, constraints: Any = None) -> Float64s:
        """Return the probability that each label is on.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
        """
        packed = self.rules.pack(self._examples(self.columns.read(X)), constraints, will_sum=True)
        return label_probabilities(self, packed)[:, 1].reshape(-1, len(self.classes_))

    @property
    def coef_(self) -> NDArray[Any]:
        both = self.layout.coefficients(self.weights, LABELS).T
        return np.asarray(both[1::2] - both[::2])

    @property
    def intercept_(self) -> Float64s:
        both = self.layout.intercept(self.weights, LABELS)
        return both[1::2] - both[::2]

    @property
    def edge_weights_(self) -> Float64s:
        return self.layout.intercept(self.weights, PAIRS).reshape(-1, 2, 2)[: len(self.edges_)]

    def prepare(self, data: Data, earlier: Self | None, solver: SolverTraits) -> TrainingSet:
        settings, y = self.settings, data.y
        self.columns, matrix = Columns.learn(self.kind, data.X, earlier)
        importance = as_importance(data.sample_weight, matrix.shape[0])
        flags = as_flags(y, matrix.shape[0], "")
        self.classes_ = earlier.classes_ if earlier else self._name_labels(_columns_of(y, flags))
        truth = in_order(flags, y, self.classes_.tolist(), "")
        graph = self.agreed.get("graph", settings.graph)
        self.edges_ = earlier.edges_ if earlier else label_edges(graph, truth, importance)
        self._lay_out(checks.flag("fit_intercept", settings.fit_intercept))
        examples, costs = self._examples(matrix), cost_matrix(settings.loss, self.loss_labels())
        return self.rules.training_set(examples, truth.ravel(), [costs], importance, solver)

    def labelled(self, data: Data) -> Labelled:
        matrix = self.columns.read(data.X)
        flags = as_flags(data.y, matrix.shape[0], data.suffix)
        truth = in_order(flags, data.y, self.classes_.tolist(), data.suffix)
        return Labelled(self.rules.pack(self._examples(matrix)), truth.ravel())

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        return self.layout.carry(weights, earlier.layout, {})

    def survey(self, data: Data) -> Any:
        flags = as_flags(data.y, Columns.learn(self.kind, data.X)[1].shape[0], "")
        distinct, kinds = np.unique(flags, axis=0, return_inverse=True)
        totals = np.bincount(kinds.ravel(), as_importance(data.sample_weight, len(flags)))
        return _columns_of(data.y, flags), distinct, totals

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        columns, flags, totals = zip(*surveys, strict=True)
        if others := [k for k, names in enumerate(columns) if names != columns[0]]:
            raise ValueError(f"shard {others[0]}: y must have the columns of shard 0, in its order")
        labels = self._name_labels(columns[0]).tolist()
        truth = in_order(np.concatenate(flags), SimpleNamespace(columns=columns[0]), labels, "")
        return {"graph": label_edges(self.settings.graph, truth, np.concatenate(totals))}

    def loss_labels(self) -> list[Any]:
        return [0, 1]

    def state(self) -> State:
        own = {"labels": self.classes_.tolist(), "edges": self.edges_}
        own |= {"intercept": self.layout.shapes[LABELS].intercept, "weights": self.weights.values}
        return self.columns.state() | self.rules.state() | own

    def restore(self, state: State) -> None:
        self.classes_ = checked_names(state["labels"])
        self.edges_ = checked_edges(state["edges"], len(self.classes_), "its graph")
        self.columns = Columns.from_state(self.kind, state)
        self._lay_out(bool(state["intercept"]), state)
        self.weights = checked_weights(state["weights"], self.layout.size)

    def _name_labels(self, columns: list[Any]) -> Any:
        given = self.settings.label_names
        return checked_names(columns if given is None else given)

    def _lay_out(self, intercept: bool, state: State | None = None) -> None:
        """One row scores all nodes, with two columns a label, and all edges, with four each."""
        shapes = {
            LABELS: Shape(self.columns.size, 2 * len(self.classes_), intercept),
            PAIRS: Shape(0, 4 * max(len(self.edges_), 1), True),  # a table cannot be empty
        }
        self.rules = RuleSet(self.settings, RowNames(self.classes_.tolist()), shapes, state)
        self.layout = self.rules.layout

    def _examples(self, matrix: Any) -> Examples:
        n_rows = matrix.shape[0]
        graph = Graph.of(
            [Nodes(np.full(n_rows, len(self.classes_)), 2)],
            [Edges(np.full(n_rows, len(self.edges_)), self.edges_, 4, is_shared=False)],
        )
        return Examples(graph, {LABELS: Rows.of(matrix)})


def _columns_of(y: Any, flags: NDArray[Any]) -> list[Any]:
    return list(getattr(y, "columns", range(flags.shape[1])))
