"""The hidden Markov model."""

from typing import Any, Self

from margrave._models.hmm.model import HMMModel
from margrave._models.hmm.tables import Tables
from margrave._training.fit import fit_tables
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated


@completed
class HMM(Estimator):
    """A hidden Markov model, trained on labelled sequences to predict well.

    A token is any hashable symbol or a measurement, or a tuple with one for each stream; streams
    are independent given the state. One that is None, NaN or unknown is left out of the product.
    A state may be unknown too: None, NaN or -100.

    Parameters
    ----------
    solver : "rsd", "ml" or `margrave.solvers.RSD`, default="rsd"
        "rsd" trains for a large margin, and "ml" counts.
    C : float, list of float or "auto", default=1.0
        The objective is the regulariser + C Σ ξ, or C Σ ξ², summed over sequences.
    cv : int or a splitter of scikit-learn's, optional
        Cross-validate, and choose among a list of values or for "auto", as for `SequenceTagger`.
    regularizer : "ml", "uniform", "l2" or (startprob, transmat, emissionprob), default="ml"
        −Σ c log p over all cells, where c is the smoothed counts, 1 / the row's length, or the
        tables given; or ½ Σ (log p)².
    smoothing : float, default=1.0
        Added to every count.
    loss : "hamming" or array of shape (n_states, n_states), default="hamming"
        The cost of each [true, predicted] pair of states, in the order of ``classes_``.
    slack : "linear" or "squared", default="linear"
    rescale : "margin" or "slack", default="margin"
        Whether an output's loss sets the margin that it must lose by, or multiplies its slack.
    states : list, optional
        States to include even if the training data lacks them.
    bins : "auto", int or None, default="auto"
        "auto" cuts measurements where the states differ. An integer gives that many quantile bins
        to each stream with fractions or over 20 distinct numbers. With None, numbers are symbols.
    decoder : "viterbi" or "min-risk", default="viterbi"
        Predict the most probable path, or the states of least expected ``loss``.
    tol : float, default=0.001
        Stop at this certified gap, (primal − dual) / (primal − the regulariser's minimum).
    {probability parameters}
    max_iter, max_time, patience, warm_start, n_jobs, random_state, verbose
        As in `SequenceTagger`, but by default development data stops nothing early.

    Attributes
    ----------
    classes_ : ndarray of shape (n_states,)
        The states, sorted.
    symbols_ : list
        Sorted; a bin's is its middle reading. With several streams, a list for each.
    bins_ : dict
        The cuts between the bins of each stream of measurements, by the stream's number.
    startprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
    emissionprob_ : ndarray of shape (n_states, n_symbols)
        With several streams, a list of them. Any table's rows may sum to less than 1.
    missing_mass_ : dict
        What each row of those lacks: a number for "startprob", and one for each state in
        "transmat" and "emissionprob".
    n_columns_ : int
        The number of streams.
    {probability attributes}
    {training attributes}

    Examples
    --------
    >>> HMM().fit([["walk", "walk", "read"]], [["sun", "sun", "rain"]]).predict([["walk", "read"]])
    [['sun', 'rain']]
    """

    _models = (HMMModel,)
    _train = staticmethod(fit_tables)

    solver: Any = "rsd"
    C: Any = 1.0
    regularizer: Any = "ml"
    smoothing: float = 1.0
    loss: Any = "hamming"
    slack: str = "linear"
    rescale: str = "margin"
    states: Any = None
    bins: Any = "auto"
    decoder: str = "viterbi"
    tol: float = 1e-3
    patience: int | None = None
    auto_calibrate: bool = True

    predict = delegated(HMMModel.predict)
    predict_proba = delegated(HMMModel.predict_proba)
    calibrate = calibrate
    log_likelihood = delegated(HMMModel.log_likelihood)
    sample = delegated(HMMModel.sample)
    normalized_tables = delegated(HMMModel.normalized_tables)
    distance_from_ml = delegated(HMMModel.distance_from_ml)
    strongest_weights = delegated(HMMModel.strongest_weights)
    to_hmmlearn = delegated(HMMModel.to_hmmlearn)
    encode = delegated(HMMModel.encode)

    @classmethod
    def from_tables(
        cls, startprob: Any, transmat: Any, emissionprob: Any, **parameters: Any
    ) -> Self:
        """Return a model with these tables, whose states and symbols are 0, 1, and so on.

        Parameters
        ----------
        startprob : array of shape (n_states,)
        transmat : array of shape (n_states, n_states)
        emissionprob : array of shape (n_states, n_symbols), or a list with one for each stream
        **parameters
            Those of the constructor, such as ``loss``.

        Returns
        -------
        HMM
        """
        estimator = cls(**parameters)
        estimator._model = estimator._new_model()
        estimator._model.take_tables(Tables.of(startprob, transmat, emissionprob))
        return estimator

    @classmethod
    def from_hmmlearn(cls, model: Any, **parameters: Any) -> Self:
        """Return a copy of an hmmlearn model.

        Parameters
        ----------
        model : hmmlearn.hmm.CategoricalHMM
        **parameters
            Those of the constructor, such as ``loss``.

        Returns
        -------
        HMM
        """
        from hmmlearn.hmm import CategoricalHMM

        if not (isinstance(model, CategoricalHMM) and hasattr(model, "emissionprob_")):
            raise TypeError(f"expected a fitted CategoricalHMM, not {model!r:.60}")
        return cls.from_tables(model.startprob_, model.transmat_, model.emissionprob_, **parameters)
