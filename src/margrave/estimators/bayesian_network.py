"""The Bayesian network."""

import os
from dataclasses import field
from typing import Any, Self

from sklearn.base import ClassifierMixin

from margrave._models.network.model import Goal, NetworkModel
from margrave._training.fit import fit_tables
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated
from margrave.formats.bif import read_bif
from margrave.formats.files import Source


@completed
class BayesianNetwork(ClassifierMixin, Estimator):  # type: ignore[misc]
    """A discrete Bayesian network, whose tables are trained to predict some of its variables.

    A table of data is a 2-D array, a data frame or a dict of columns. An array's columns are named
    0, 1, …, or after a BIF file's variables. None, NaN and masked values are missing.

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
    C : float, list of float or "auto", default=1.0
        The weight of the summed slacks against the regulariser.
    cv : int or a splitter of scikit-learn's, optional
        Cross-validate, and choose among a list of values or for "auto", as for `SequenceTagger`.
    slack : "linear" or "squared", default="linear"
    tol : float, default=0.001
        Stop at this certified gap, (primal − dual) / (primal − the regulariser's minimum).
    {probability parameters}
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
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> X = [["sun", "calm"], ["sun", "wind"], ["rain", "calm"], ["rain", "wind"]]
    >>> BayesianNetwork().fit(X, ["out", "out", "in", "in"]).predict([["rain", None]])
    array(['in'], dtype=object)
    """

    _models = (NetworkModel,)
    _train = staticmethod(fit_tables)

    graph: Any = field(default="tan", kw_only=False)
    targets: Any = None
    states: Any = None
    bins: int | None = 4
    loss: Any = "hamming"
    rescale: str = "margin"
    selection: float | None = None
    regularizer: Any = "ml"
    smoothing: float = 1.0
    inference: str = "exact"
    max_cells: int | None = None
    solver: Any = "rsd"
    C: Any = 1.0
    slack: str = "linear"
    tol: float = 1e-3
    patience: int | None = None
    auto_calibrate: bool = True

    predict = delegated(NetworkModel.predict)
    predict_proba = delegated(NetworkModel.predict_proba)
    impute = delegated(NetworkModel.impute)
    score = delegated(NetworkModel.score)
    sample = delegated(NetworkModel.sample)
    distance_from_ml = delegated(NetworkModel.distance_from_ml)
    strongest_weights = delegated(NetworkModel.strongest_weights)
    to_bif = delegated(NetworkModel.to_bif)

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

    def calibrate(self, X: Any, y: Any = None) -> Self:
        """Fit ``temperature_``, so that probabilities match how often the targets are right.

        Parameters
        ----------
        X : table
            Rows that the network was not trained on.
        y : column or table, optional
            The targets, unless X holds them.

        Returns
        -------
        self
        """
        calibrate(self, X, Goal(y))
        return self

    @classmethod
    def from_bif(cls, path: Source, **parameters: Any) -> Self:
        """Return a network that has a BIF file's probabilities, ready to predict and sample.

        Parameters
        ----------
        path : str, path-like or file
        **parameters
            Those of the constructor, such as ``targets``.

        Returns
        -------
        BayesianNetwork
        """
        bif = read_bif(path)
        estimator = cls(graph=bif.edges if hasattr(path, "read") else os.fspath(path), **parameters)
        estimator._model = estimator._new_model()
        estimator._model.take_bif(bif)
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
        return tags
