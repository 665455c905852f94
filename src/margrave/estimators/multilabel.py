"""The multilabel classifier."""

from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.contract import Features, Oracle, Structure
from margrave._core.losses import cost_matrix
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave.estimators.arguments import as_importance
from margrave.estimators.engine import Layout
from margrave.estimators.joint import JointModel, warn_of_unsummed, with_quality
from margrave.estimators.label_matrix import as_flags, checked_names, label_edges
from margrave.estimators.probabilities import ProbabilityModel
from margrave.estimators.row_model import RowModel
from margrave.features.graphs import checked_edges
from margrave.features.rows import Rows
from margrave.features.tables import Shape
from margrave.structures.graph.structure import Edges, Graph, Nodes
from margrave.structures.rules.names import RowNames

_LABELS, _PAIRS = range(2)  # the tables of weights: two columns a label, and four an edge


class MultilabelClassifier(JointModel, RowModel, ProbabilityModel):
    """Choose any number of labels for each row, scoring labels and pairs of labels.

    ``y`` is a 0/1 matrix, dense or sparse, with a column for each label.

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
        If ``X`` was a data frame.
    {joint attributes}
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> X, y = [[1, 0], [0, 1], [0, 0]], [[1, 0, 1], [0, 1, 1], [0, 0, 0]]
    >>> MultilabelClassifier(C=10).fit(X, y).predict([[1, 0]]).tolist()
    [[1, 0, 1]]
    """

    _shaping = ("graph", "fit_intercept")

    def __init__(
        self,
        graph: Any = "auto",
        *,
        label_names: Any = None,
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
        self._check_fitted()
        flags, qualities = self._infer(*self._join(self._read_rows(X)), self._weights, constraints)
        return with_quality(flags.reshape(len(qualities), -1), qualities, return_quality)

    def predict_proba(self, X: Any, constraints: Any = None) -> Float64s:
        """Return the probability that each label is on. The labels' graph must be a forest.

        Parameters
        ----------
        X : array or sparse matrix of shape (n_rows, n_features)
        constraints : rule, list of rules or str, optional
            Rules besides the model's own. Those that tie many parts together are left out.

        Returns
        -------
        ndarray of shape (n_rows, n_labels)
        """
        temperature = self._temperature()
        features, graph = self._join(self._read_rows(X))
        warn_of_unsummed(book := self._rulebook(constraints, len(graph.starts) - 1))
        found = self._probabilities(features, self._under_rules(graph, book), temperature)
        return found[:, 1].reshape(-1, len(self.classes_))

    @property
    def coef_(self) -> NDArray[Any]:
        return np.asarray(super().coef_[1::2] - super().coef_[::2])

    @property
    def intercept_(self) -> Float64s:
        return super().intercept_[1::2] - super().intercept_[::2]

    @property
    def edge_weights_(self) -> Float64s:
        return self._layout.intercept(self._weights, _PAIRS).reshape(-1, 2, 2)[: len(self.edges_)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        matrix = self._learn_rows(X, earlier)
        importance = as_importance(sample_weight, matrix.shape[0])
        if earlier is None:
            truth = as_flags(y, matrix.shape[0], "")
            own = getattr(y, "columns", range(truth.shape[1]))
            self.classes_ = checked_names(own if self.label_names is None else self.label_names)
            truth = self._in_order(truth, y, "")
            self.edges_ = label_edges(self.graph, truth, importance)
        else:
            self.classes_, self.edges_ = earlier.classes_, earlier.edges_
            truth = self._in_order(as_flags(y, matrix.shape[0], ""), y, "")
        self._lay_out(checks.flag("fit_intercept", self.fit_intercept), is_new=True)
        costs = cost_matrix(self.loss, self._loss_labels())
        return self._joint_oracle(*self._join(matrix), truth.ravel(), [costs], importance)

    def _survey(self, X: Any, y: Any, sample_weight: Any) -> Any:
        flags = as_flags(y, self._read_rows(X, reset=True).shape[0], "")
        distinct, kinds = np.unique(flags, axis=0, return_inverse=True)
        totals = np.bincount(kinds.ravel(), as_importance(sample_weight, len(flags)))
        return list(getattr(y, "columns", range(flags.shape[1]))), distinct, totals

    def _settle(self, surveys: list[Any]) -> dict[str, Any]:
        columns, flags, totals = zip(*surveys, strict=True)
        if others := [k for k, names in enumerate(columns) if names != columns[0]]:
            raise ValueError(f"shard {others[0]}: y must have the columns of shard 0, in its order")
        self.classes_ = checked_names(columns[0] if self.label_names is None else self.label_names)
        truth = self._in_order(np.concatenate(flags), SimpleNamespace(columns=columns[0]), "")
        return {"graph": label_edges(self.graph, truth, np.concatenate(totals))}

    def _in_order(self, flags: Int32s, y: Any, suffix: str) -> Int32s:
        """Match a data frame's columns to the labels by name, if both have names."""
        labels = self.classes_.tolist()
        if flags.shape[1] != len(labels):
            raise ValueError(
                f"y{suffix} has {flags.shape[1]} columns, but the model has {len(labels)} labels"
            )
        columns, numbers = list(getattr(y, "columns", labels)), list(range(len(labels)))
        if set(columns) == set(labels):
            places = dict(zip(columns, numbers, strict=True))
            return flags[:, [places[label] for label in labels]]
        if numbers not in (columns, labels):
            missing = next(label for label in labels if label not in columns)
            raise ValueError(f"y{suffix} has no column for the label {missing!r}")
        return flags

    def _shape_parameters(self) -> list[Any]:
        graph, *others = super()._shape_parameters()
        return [graph.tolist() if isinstance(graph, np.ndarray) else graph, *others]

    def _loss_labels(self) -> list[Any]:
        return [0, 1]

    def _lay_out(self, intercept: bool, is_new: bool = False) -> None:
        self._set_layout(
            Shape(self.n_features_in_, 2 * len(self.classes_), intercept),
            Shape(0, 4 * max(len(self.edges_), 1), True),  # a table cannot be empty
            is_new=is_new,
        )

    def _names(self) -> RowNames:
        return RowNames(self.classes_.tolist())

    def _join(self, matrix: Any) -> tuple[Features, Graph]:
        n_rows = matrix.shape[0]
        return self._features([(Rows.of(matrix), np.arange(n_rows + 1)), None]), Graph.of(
            [Nodes(np.full(n_rows, len(self.classes_)), 2)],
            [Edges(np.full(n_rows, len(self.edges_)), self.edges_, 4, is_shared=False)],
        )

    def _strongest(self, n: int) -> tuple[Any, Any, list[float]]:
        coefficients = self.coef_.T
        layout = Layout(Shape(self.n_features_in_, len(self.classes_), False))
        return layout.strongest(Weights.of(coefficients.ravel()), _LABELS, n)

    def _carry(self, earlier: Self, weights: Weights) -> Weights:
        return self._carried(earlier, weights, [slice(None)] * 2)

    def _n_labels(self) -> int:
        return 2

    def _labelled(self, X: Any, y: Any, suffix: str) -> tuple[Features, Structure, Int32s]:
        features, graph = self._join(matrix := self._read_rows(X))
        truth = self._in_order(as_flags(y, matrix.shape[0], suffix), y, suffix).ravel()
        return features, self._under_rules(graph, self._rulebook()), truth

    def _state(self) -> dict[str, Any]:
        return self._row_state() | {"labels": self.classes_.tolist(), "edges": self.edges_}

    def _restore(self, state: dict[str, Any]) -> None:
        self.classes_ = checked_names(state["labels"])
        self.edges_ = checked_edges(state["edges"], len(self.classes_), "its graph")
        self._restore_rows(state)
