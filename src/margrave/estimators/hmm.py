"""The hidden Markov model."""

from typing import Any, Self

from margrave._core import checks
from margrave._models.hmm.gaussian.conversion import given_in
from margrave._models.hmm.gaussian.densities import Gaussians
from margrave._models.hmm.gaussian.model import GaussianModel
from margrave._models.hmm.model import HMMModel
from margrave._models.hmm.tables import Tables
from margrave._training.fit import fit_tables
from margrave.estimators.base import Estimator, calibrate
from margrave.estimators.decorators import completed, delegated

_BY_EMISSIONS = {"categorical": HMMModel, "gaussian": GaussianModel}


@completed
class HMM(Estimator):
    """A hidden Markov model, trained on labelled sequences to predict well.

    A token is any hashable symbol or a measurement, or a tuple with one for each stream; streams
    are independent given the state. One that is None, NaN or unknown is left out of the product.
    A state may be unknown too: None, NaN or -100.

    Parameters
    ----------
    emissions : "categorical" or "gaussian", default="categorical"
        Each state has a table for each stream, or a Gaussian over all streams, which must then be
        numbers.
    covariance_type : "diag" or "full", default="diag"
        Of Gaussians. With "full", streams are correlated given the state.
    solver : "rsd", "ml" or `margrave.solvers.RSD`, default="rsd"
        "rsd" trains for a large margin, and "ml" counts.
    C : float, list of float or "auto", default=1.0
        The objective is the regulariser + C Σ ξ, or C Σ ξ², summed over sequences.
    cv : int or a splitter of scikit-learn's, optional
        Cross-validate, and choose among a list of values or for "auto", as for `SequenceTagger`.
    regularizer : "ml", "uniform", "l2" or (startprob, transmat, emissionprob), default="ml"
        −Σ c log p over all cells, where c is the smoothed counts, 1 / the row's length, or the
        tables given; or ½ Σ (log p)². Gaussians take only "ml".
    smoothing : float, default=1.0
        Added to every count. A Gaussian's spread is drawn towards the other states' by as many
        readings.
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
    means_ : ndarray of shape (n_states, n_streams)
    covars_ : ndarray of shape (n_states, n_streams, n_streams)
        Gaussians have these two in place of ``symbols_``, ``bins_`` and ``emissionprob_``.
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

    _models = tuple(_BY_EMISSIONS.values())
    _train = staticmethod(fit_tables)

    emissions: str = "categorical"
    covariance_type: str = "diag"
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
        if (estimator := cls(**parameters)).emissions == "gaussian":
            raise ValueError("emissions='gaussian' has no tables of symbols: use from_gaussians")
        estimator._model = estimator._new_model()
        estimator._model.take_tables(Tables.of(startprob, transmat, emissionprob))
        return estimator

    @classmethod
    def from_gaussians(
        cls, startprob: Any, transmat: Any, means: Any, covars: Any, **parameters: Any
    ) -> Self:
        """Return a model with these Gaussians, whose states are 0, 1, and so on.

        Parameters
        ----------
        startprob : array of shape (n_states,)
        transmat : array of shape (n_states, n_states)
        means : array of shape (n_states, n_streams)
        covars : array of shape (n_states, n_streams) or (n_states, n_streams, n_streams)
            Variances, or covariance matrices.
        **parameters
            Those of the constructor, such as ``loss``.

        Returns
        -------
        HMM
        """
        gaussians = Gaussians.of(means, covars)
        own: dict[str, Any] = {
            "emissions": "gaussian",
            "covariance_type": gaussians.covariance_type,
        }
        if (estimator := cls(**own | parameters)).emissions != "gaussian":
            raise ValueError(f"Gaussians cannot have emissions={estimator.emissions!r}")
        estimator._model = estimator._new_model()
        estimator._model.take_gaussians(Tables.of(startprob, transmat, gaussians.means), gaussians)
        return estimator

    @classmethod
    def from_hmmlearn(cls, model: Any, **parameters: Any) -> Self:
        """Return a copy of an hmmlearn model.

        Parameters
        ----------
        model : hmmlearn.hmm.CategoricalHMM or GaussianHMM
            Spherical covariances become "diag", and tied ones "full".
        **parameters
            Those of the constructor, such as ``loss``.

        Returns
        -------
        HMM
        """
        from hmmlearn.hmm import CategoricalHMM, GaussianHMM

        if isinstance(model, GaussianHMM) and hasattr(model, "_covars_"):
            return cls.from_gaussians(*given_in(model), **parameters)
        if not (isinstance(model, CategoricalHMM) and hasattr(model, "emissionprob_")):
            raise TypeError(f"expected a fitted CategoricalHMM or GaussianHMM, not {model!r:.60}")
        return cls.from_tables(model.startprob_, model.transmat_, model.emissionprob_, **parameters)

    def _new_model(self) -> Any:
        emissions = checks.one_of("emissions", self.emissions, _BY_EMISSIONS)
        return _BY_EMISSIONS[emissions](self._settings())
