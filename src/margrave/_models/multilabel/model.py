"""The multilabel classifier's model: a graph with a node for each label, which is on or off."""

import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.enums import plain
from margrave._core.losses import cost_matrix
from margrave._core.missing import mark_unknown
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave._models import ruled_training
from margrave._models.arguments import as_importance, rereadable
from margrave._models.base import Data, Labelled, Model, SolverTraits, State, TrainingSet
from margrave._models.columns import Columns, strongest_weights
from margrave._models.labels import held_out_labels, number_labels, row_labels
from margrave._models.multilabel.label_graph import label_edges
from margrave._models.multilabel.label_matrix import (
    as_flags,
    checked_names,
    is_one_column,
    two_classes,
)
from margrave._models.partial import allowing_unknown, refuse_on_cluster
from margrave._models.probabilities import label_probabilities
from margrave._models.rules import Examples, RuleSet, shaped_with_rules, with_quality
from margrave._models.saving import checked_weights
from margrave.features.frames import by_name
from margrave.features.graphs import checked_edges
from margrave.features.matrices import merge_equal_rows, owned
from margrave.features.rows import rows_of
from margrave.features.tables import Shape
from margrave.formats.memory import require_weights
from margrave.structures.graph.structure import PAIRS, Edges, Graph, Nodes
from margrave.structures.rules.names import RowNames

_SUREST = 750.0  # beyond the log-odds of any probability but 0 and 1, and finite, as metrics need


class MultilabelModel(Model):
    kind = "MultilabelClassifier"
    shaping = ("graph", "fit_intercept")
    stored = ("temperature_",)

    columns: Columns
    rules: RuleSet
    edges_: NDArray[np.int64]
    is_binary: bool  # y had one dimension, which scikit-learn asks every classifier to take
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
        rows = flags.astype(int).reshape(len(qualities), -1)
        labels = self.classes_[rows[:, 0]] if self.is_binary else rows
        return with_quality(labels, qualities.tolist(), return_quality)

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
        both = self._probabilities(X, constraints)
        return both if self.is_binary else both[:, 1].reshape(-1, len(self.classes_))

    def decision_function(self, X: Any, constraints: Any = None) -> Float64s:
        """Return the log-odds that each label is on, which rank rows as `predict_proba` does.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
        constraints : rule, list of rules or str, optional
            Rules to obey besides the model's own.

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
            `predict` gives the best whole set, so it may differ from the sign of a doubtful label.
        """
        on = self._probabilities(X, constraints)[:, 1]
        with np.errstate(divide="ignore"):
            odds = np.log(on / (1 - on)).clip(-_SUREST, _SUREST)
        return np.asarray(odds if self.is_binary else odds.reshape(-1, len(self.classes_)))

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
        settings, y = self.settings, rereadable(data.y)
        self.columns, matrix = Columns.learn(self.kind, data.X, earlier, data.sample_weight)
        if self.columns.layout:
            kept = getattr(earlier, "file_layout_", None) or getattr(y, "file_layout", None)
            self.file_layout_ = self.columns.layout | (kept or {})
            y = self._relabelled(y)
        importance = as_importance(data.sample_weight, matrix.shape[0])
        truth = self._learn_labels(data._replace(y=y), matrix.shape[0], earlier)
        n_weights = 2 * truth.shape[1] * self.columns.size
        require_weights(n_weights, solver.bytes_per_weight, "use fewer features or labels")
        is_one_label = self.is_binary or (truth.shape[1] == 1 and settings.scale)
        if is_one_label and not (solver.is_online or settings.constraints):  # as Classifier does
            matrix, classes, importance = merge_equal_rows(
                matrix, truth.ravel(), importance, settings.scale
            )
            truth = classes[:, None]
        else:
            matrix = owned(matrix)
        self.edges_ = earlier.edges_ if earlier else self._edges(truth, importance)
        self._lay_out(checks.flag("fit_intercept", settings.fit_intercept))
        examples, costs = self._examples(matrix), cost_matrix(settings.loss, self.loss_labels())
        packed = ruled_training.training_set(
            self.rules, examples, truth.ravel(), [costs], importance, solver
        )
        return allowing_unknown(packed, examples.structure, truth.ravel())

    def _learn_labels(self, data: Data, n_rows: int, earlier: Self | None) -> Int32s:
        """Return the rows' flags. Labels that have names come as columns, never as two classes."""
        is_binary = self.settings.label_names is None and is_one_column(data.y)
        self.is_binary = earlier.is_binary if earlier else is_binary
        if self.is_binary:
            known = self.known_labels(data, earlier)
            labels = mark_unknown(row_labels(data.y, n_rows, ""), known)
            self.classes_ = two_classes(labels, known)
            return number_labels(labels, self.classes_)[:, None]
        self.classes_ = earlier.classes_ if earlier else self._name_labels(data.y, n_rows)
        return _flags_of(self.classes_, data.y, n_rows, "")

    def labelled(self, data: Data) -> Labelled:
        matrix = self.columns.read(data.X)
        packed, n_rows = self.rules.pack(self._examples(matrix)), matrix.shape[0]
        if self.is_binary:
            labels = row_labels(data.y, n_rows, data.suffix)
            return Labelled(packed, *held_out_labels(labels, self.classes_, f"y{data.suffix}"))
        y = self._relabelled(rereadable(data.y))
        truth = _flags_of(self.classes_, y, n_rows, data.suffix).ravel()
        return Labelled(packed, truth, truth >= 0)

    def carry(self, earlier: Self, weights: Weights) -> Weights:
        return self.layout.carry(weights, earlier.layout, {})

    def survey(self, data: Data) -> Any:
        y, n_rows = rereadable(data.y), Columns.learn(self.kind, data.X)[1].shape[0]
        labels = self._name_labels(y, n_rows)
        flags = _flags_of(labels, y, n_rows, "")
        refuse_on_cluster(flags.min() < 0)
        distinct, kinds = np.unique(flags, axis=0, return_inverse=True)
        totals = np.bincount(kinds.ravel(), as_importance(data.sample_weight, len(flags)))
        return labels, distinct, totals

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        labels, flags, totals = zip(*surveys, strict=True)
        if others := [k for k, own in enumerate(labels) if set(own) != set(labels[0])]:
            raise ValueError(f"shard {others[0]}: y must have the columns of shard 0")
        orders = [number_labels(labels[0].tolist(), own) for own in labels]
        truth = np.concatenate([own[:, order] for own, order in zip(flags, orders, strict=True)])
        return {"graph": self._edges(truth, np.concatenate(totals))}

    def loss_labels(self) -> list[Any]:
        return [0, 1]

    def state(self) -> State:
        own = {"labels": self.classes_.tolist(), "edges": self.edges_, "binary": self.is_binary}
        own |= {"intercept": self.layout.shapes[LABELS].intercept, "weights": self.weights.values}
        return self.columns.state() | self.rules.state() | own

    def restore(self, state: State) -> None:
        self.classes_ = checked_names(state["labels"])
        self.is_binary = bool(state.get("binary"))
        if self.is_binary and len(self.classes_) != 2:
            raise ValueError("it is binary, but has not two classes")
        self.edges_ = checked_edges(state["edges"], len(self._labels), "its graph")
        self.columns = Columns.from_state(self.kind, state)
        self._lay_out(bool(state["intercept"]), state)
        self.weights = checked_weights(state["weights"], self.layout.size)

    @property
    def _labels(self) -> NDArray[Any]:
        """What the nodes stand for. A binary problem has one, which is on for the second class."""
        return np.asarray(self.classes_[1:] if self.is_binary else self.classes_)

    def _relabelled(self, y: Any) -> Any:
        """Give a reader's labels the columns of the training file's."""
        layout = getattr(self, "file_layout_", {})
        return y.labelled_like(layout) if hasattr(y, "labelled_like") else y

    def _name_labels(self, y: Any, n_rows: int) -> Any:
        if (given := self.settings.label_names) is None:
            given = getattr(y, "columns", None)
        return checked_names(range(as_flags(y, n_rows, "").shape[1]) if given is None else given)

    def _edges(self, truth: Int32s, importance: Float64s) -> NDArray[np.int64]:
        graph = self.agreed.get("graph", self.settings.graph)
        return label_edges(graph, truth, importance, self.settings.max_time)

    def _probabilities(self, X: Any, constraints: Any) -> Float64s:
        packed = self.rules.pack(self._examples(self.columns.read(X)), constraints)
        return label_probabilities(self, packed)

    def _lay_out(self, intercept: bool, state: State | None = None) -> None:
        """One row scores all nodes, with two columns a label, and all edges, with four each."""
        shapes = {
            LABELS: Shape(self.columns.size, 2 * len(self._labels), intercept),
            PAIRS: Shape(0, 4 * max(len(self.edges_), 1), True),  # a table cannot be empty
        }
        names = functools.partial(RowNames, list(map(plain, self._labels.tolist())))
        self.rules = RuleSet(self.settings, names, shapes, state)
        self.layout = self.rules.layout

    def _examples(self, matrix: Any) -> Examples:
        n_rows = matrix.shape[0]
        graph = Graph.of(
            [Nodes(np.full(n_rows, len(self._labels)), 2)],
            [Edges(np.full(n_rows, len(self.edges_)), self.edges_, 4, is_shared=False)],
        )
        return Examples(graph, {LABELS: rows_of(matrix)})


def _flags_of(labels: NDArray[Any], y: Any, n_rows: int, suffix: str) -> Int32s:
    """Return y with a column for each of these labels, matched by name if it is a data frame."""
    names = list(map(plain, labels.tolist()))
    flags = as_flags(by_name(y, names, f"y{suffix}", kind="label"), n_rows, suffix)
    if flags.shape[1] != len(labels):
        raise ValueError(
            f"y{suffix} has {flags.shape[1]} columns, but the model has {len(labels)} labels"
        )
    return flags
