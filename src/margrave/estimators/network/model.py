"""The Bayesian network."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import ClassifierMixin

from margrave._core.contract import Workspace
from margrave._core.threads import count_threads, share_range
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave.estimators.arguments import as_importance
from margrave.estimators.engine import predict_labels
from margrave.estimators.network.tables import NetworkTables
from margrave.estimators.network.training import Goal, joined
from margrave.estimators.network.variables import MISSING, Columns, columns_of, length_of
from margrave.structures.network.dag import place_of
from margrave.structures.network.elimination import score_labels
from margrave.structures.network.plan import OBSERVED, SUMMED, TARGET
from margrave.structures.network.slices import Slices


class BayesianNetwork(ClassifierMixin, NetworkTables):  # type: ignore[misc]
    """A discrete Bayesian network, whose tables are trained to predict some of its variables.

    A table of data is a 2-D array, a data frame or a dict of columns. An array's columns are named
    0, 1, …, or after a BIF file's variables. None and NaN are missing values.

    Parameters
    ----------
    graph : "tan", "naive", list of (parent, child) or path, default="tan"
        Tree-augmented naive Bayes, naive Bayes, edges, or the graph and states of a BIF file.
    targets : str, list or int, optional
        The variables to predict, which name the columns of y if it is given. Without y, an integer
        draws that many for each row, so that the rows cover the graph; by default one.
    states : dict, optional
        All the states of some variables, in order. The others' are those that training sees.
    bins : int or None, default=4
        Quantile bins for a column with fractions, or with more than 20 distinct numbers.
    loss : "hamming", matrix or dict of matrices, default="hamming"
        The cost of each [true, predicted] pair of a target's states.
    rescale : "margin" or "slack", default="margin"
        Whether an output's loss sets the margin that it must lose by, or multiplies its slack.
    selection : float, optional
        Train margins only on rows whose truth trails the ML model's answer by at most this much,
        in log-probability. All rows are counted.
    regularizer : "uniform", "ml", "l2" or dict of tables, default="ml"
        KL divergence from even rows, from the smoothed counts, or from tables shaped as
        ``tables_``, each row weighted by its sum; or half the squared norm of the logarithms.
    smoothing : float, default=1.0
        Added to every count.
    inference : "exact" or "approximate", default="exact"
        "approximate" splits the tables that "exact" refuses, and then certifies no gap.
    max_cells : int, optional
        The largest table of an elimination: 4,194,304, or 1,024 for approximate inference.
    solver : "rsd", "ml" or RSD, default="rsd"
        "rsd" trains for a large margin, and "ml" counts.
    C : float, default=1.0
        The weight of the summed slacks against the regulariser.
    slack : "linear" or "squared", default="linear"
    tol : float, default=0.001
        Stop at this certified relative gap.
    max_iter, max_time, patience, warm_start, n_jobs, random_state, verbose
        As in `Classifier`.

    Attributes
    ----------
    variables_, edges_, targets_ : list
    states_, bins_ : dict
        Each variable's states, and the cuts between those that are bins.
    classes_ : ndarray
        The target's states; with several targets, a list of those.
    tables_ : dict
        Each variable's probabilities as trained, with an axis for each parent, in the order of
        ``edges_``, and the last for itself.
    missing_mass_ : dict
        What each row of those lacks to sum to 1.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        If ``X`` had named columns.
    n_selected_ : int
        The rows on which margins were trained.
    {training attributes}

    Examples
    --------
    >>> X = [["sun", "calm"], ["sun", "wind"], ["rain", "calm"], ["rain", "wind"]]
    >>> BayesianNetwork().fit(X, ["out", "out", "in", "in"]).predict([["rain", None]])
    array(['in'], dtype=object)
    """

    def __init__(
        self,
        graph: Any = "tan",
        *,
        targets: Any = None,
        states: Any = None,
        bins: int | None = 4,
        loss: Any = "hamming",
        rescale: str = "margin",
        selection: float | None = None,
        regularizer: Any = "ml",
        smoothing: float = 1.0,
        inference: str = "exact",
        max_cells: int | None = None,
        solver: Any = "rsd",
        C: float = 1.0,
        slack: str = "linear",
        tol: float = 1e-3,
        max_iter: int | None = None,
        max_time: float | None = None,
        patience: int | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
    ) -> None:
        self._keep(locals())

    def fit(
        self,
        X: Any,
        y: Any = None,
        X_dev: Any = None,
        y_dev: Any = None,
        *,
        targets: Any = None,
        loss_scale: Any = None,
        sample_weight: Any = None,
        callbacks: Any = (),
        monitor: bool = False,
        checkpoint: Any = None,
        client: Any = None,
    ) -> Self:
        """Learn the tables. A row trains those in whose family it has no missing value.

        Parameters
        ----------
        X : table
        y : column or table, optional
            The targets, unless X holds them. A column with no name is called "class".
        X_dev, y_dev, sample_weight, callbacks, monitor, checkpoint, client
            As in `Classifier.fit`.
        targets : list of lists, optional
            The variables to predict in each row.
        loss_scale : array of shape (n_rows,), optional
            Multiplies each row's loss.

        Returns
        -------
        self
        """
        dev = X_dev, None if X_dev is None and y_dev is None else Goal(y_dev)
        goal = Goal(y, targets, loss_scale)
        return super().fit(
            X,
            goal,
            *dev,
            sample_weight=sample_weight,
            callbacks=callbacks,
            monitor=monitor,
            checkpoint=checkpoint,
            client=client,
        )

    def predict(self, X: Any, targets: Any = None) -> NDArray[Any]:
        """Return the targets' most probable joint states, with missing values summed out.

        Parameters
        ----------
        X : table
            A state that training never saw counts as missing. The targets' own values are ignored.
        targets : str or list, optional
            By default ``targets_``.

        Returns
        -------
        ndarray of shape (n_rows, n_targets), or (n_rows,) for one target
        """
        codes, places = self._query(X, targets)
        found = self._decoder(codes, _in_every_row(places, codes))(self._weights)
        columns = [self._variables[k].labels[found[:, k]] for k in places]
        return columns[0] if len(columns) == 1 else np.column_stack(columns)

    def predict_proba(self, X: Any, target: Any = None) -> Float64s:
        """Return the probabilities of one variable's states, given each row's observed values.

        Parameters
        ----------
        X : table
        target : name, optional
            Needed unless the network has one target. Its own values in X are ignored.

        Returns
        -------
        ndarray of shape (n_rows, n_states)
        """
        codes, places = self._query(X, None if target is None else [target])
        if len(places) != 1:
            raise ValueError(f"predict_proba needs one target; choose from {self.targets_}")
        slices = self._slices(codes, _in_every_row(places, codes))
        scores = np.empty((len(codes), self._dag.sizes[places[0]]))

        def fill(thread: int, first: int, last: int) -> None:
            pieces = slices, slices.network, self._weights
            score_labels(*pieces, first, last, Workspace(), scores.ravel())

        share_range(fill, len(codes), count_threads(self.n_jobs))
        return np.asarray(softmax(scores, axis=1))

    def impute(self, X: Any, targets: Any = None) -> dict[Any, NDArray[Any]]:
        """Fill in each row with the most probable joint states of the variables that it lacks.

        Parameters
        ----------
        X : table
        targets : list of lists, optional
            The variables to predict in each row; the other missing ones are then summed out.

        Returns
        -------
        dict
            A column of states for each variable, with None for what is still missing.
        """
        self._check_fitted()
        codes = self._codes(self._columns(X))
        mask = codes < 0 if targets is None else self._target_mask(targets, len(codes))
        found = self._decoder(codes, mask)(self._weights).clip(MISSING)
        return {
            variable.name: np.array([*variable.states, None], object)[column]
            for variable, column in zip(self._variables, found.T, strict=True)
        }

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return the share of targets that get the right state, of those that are not missing.

        Parameters
        ----------
        X : table
        y : column or table, optional
            The targets, unless X holds them. Without fixed ones, they are drawn as in training.
        sample_weight : array of shape (n_rows,), optional

        Returns
        -------
        float
        """
        self._check_fitted()
        return self._scorer(X, Goal(y), "", sample_weight)(self._weights)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    def _columns(self, X: Any, what: str = "X") -> Columns:
        inputs = self.variables_[: self.n_features_in_]
        columns = columns_of(X, inputs, what)
        if lacking := [name for name in inputs if name not in columns]:
            if len(inputs) < len(self.variables_):
                raise ValueError(
                    f"{what} lacks the column {lacking[0]!r}; if unknown, fill it with None"
                )
            for name in columns:  # an absent column is unobserved, unless it is only misspelt
                place_of(name, self.variables_, what)
        return columns

    def _codes(self, columns: Columns) -> NDArray[np.int32]:
        codes = np.full((length_of(columns), len(self._variables)), MISSING, np.int32)
        for k, variable in enumerate(self._variables):
            if variable.name in columns:
                codes[:, k] = variable.encode(columns[variable.name])
        return codes

    def _query(self, X: Any, targets: Any) -> tuple[NDArray[np.int32], list[int]]:
        self._check_fitted()
        codes = self._codes(self._columns(X))
        if not (places := self._places(self.targets_ if targets is None else targets)):
            raise ValueError("this network has no fixed targets: name some, or use impute")
        return codes, places

    def _slices(self, codes: NDArray[np.int32], is_target: NDArray[np.bool_]) -> Slices:
        roles = np.where(is_target, TARGET, np.where(codes < 0, SUMMED, OBSERVED))
        return Slices.of(self._dag, codes, roles.astype(np.uint8), self._limit())

    def _decoder(
        self, codes: NDArray[np.int32], is_target: NDArray[np.bool_]
    ) -> Callable[[Weights], NDArray[np.int32]]:
        """Return a function from weights to the codes, with predictions for the targets."""
        slices, n_threads = self._slices(codes, is_target), count_threads(self.n_jobs)

        def decode(weights: Weights) -> NDArray[np.int32]:
            found = codes.copy()
            found[is_target] = predict_labels(slices, slices.network, weights, n_threads)
            return found

        return decode

    def _scorer(
        self, X: Any, y: Any, suffix: str, sample_weight: Any = None
    ) -> Callable[[Weights], float]:
        columns, outputs = self._columns(X, f"X{suffix}"), self._outputs(y.y, self.targets_)
        for name in outputs:
            place_of(name, self.variables_, f"y{suffix}")
        codes = self._codes(joined(columns, outputs))
        is_target = self._target_mask(None, len(codes))
        shares = (is_target & (codes != MISSING)) * as_importance(sample_weight, len(codes))[
            :, None
        ]
        if not shares.any():
            raise ValueError(f"neither X{suffix} nor y{suffix} holds a value of the targets")
        decode = self._decoder(codes, is_target)
        return lambda weights: float(np.average(decode(weights) == codes, weights=shares))


def _in_every_row(places: list[int], codes: NDArray[Any]) -> NDArray[np.bool_]:
    return np.broadcast_to(np.isin(np.arange(codes.shape[1]), places), codes.shape)
