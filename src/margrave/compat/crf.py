"""The estimator of sklearn-crfsuite."""

import os
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from margrave._core.public import public
from margrave._models.arguments import as_importance
from margrave._models.tagger.model import TaggerModel
from margrave.compat.log import TrainingLog
from margrave.compat.metrics import flat_accuracy_score
from margrave.compat.models import as_tagger
from margrave.compat.parameters import Parameters
from margrave.compat.tagger import Tagger
from margrave.compat.tokens import as_tokens
from margrave.compat.training import train
from margrave.estimators.sequence_tagger import SequenceTagger
from margrave.features.sequences import as_batch, as_sequences, flat_labels
from margrave.formats.files import StrPath, check_writable
from margrave.solvers.loop import Entry


@public("margrave.compat")
@dataclass(repr=False, eq=False)
class CRF(BaseEstimator):  # type: ignore[misc]
    """A linear-chain CRF that stands in for ``sklearn_crfsuite.CRF``.

    None leaves a parameter at CRFsuite's default. `fit` refuses one that the algorithm lacks.

    Parameters
    ----------
    algorithm : "lbfgs", "l2sgd", "ap", "pa" or "arow", default="lbfgs"
    min_freq : float, optional
        Leave out an (attribute, label) or a pair of labels whose values sum to less than this.
        By default none is left out, where CRFsuite takes 0 and so drops negative sums.
    all_possible_states, all_possible_transitions : bool, default=False
        Also make the features that the training data never shows; their sum is 0.
    c1, c2 : float, default=0 and 1
        The penalty c1 ‖w‖₁ + c2 ‖w‖², for "lbfgs". "l2sgd" takes only ``c2``.
    max_iterations : int
        By default no limit for "lbfgs", 1,000 for "l2sgd" and 100 for the others.
    num_memories : int, default=6
        The steps that "lbfgs" remembers.
    epsilon : float
        "lbfgs" stops at a gradient of this length relative to the weights', by default 1e-5.
        "ap", "pa" and "arow" stop below this mean loss, by default 0.
    period : int, default=10
    delta : float
        Stop when ``period`` passes lower the objective by less than this share: by default 1e-5
        for "lbfgs", and 1e-6 for "l2sgd".
    linesearch, max_linesearch, keep_tempfiles, trainer_cls
        These have no effect, and `fit` warns of that.
    calibration_eta, calibration_rate : float
    calibration_samples, calibration_candidates, calibration_max_trials : int
        As in `margrave.solvers.L2SGD`.
    pa_type, c, error_sensitive, averaging
        As ``variant``, ``c``, ``error_sensitive`` and ``average`` in
        `margrave.solvers.PassiveAggressive`.
    variance, gamma : float
        As in `margrave.solvers.AROW`.
    verbose : bool, default=False
        Print a line for each pass.
    model_filename : str or path-like, optional
        A model to use without `fit`, in CRFsuite's format or Margrave's. `fit` replaces the file
        with one in Margrave's.
    n_jobs : int, optional
        Threads for "lbfgs" and for prediction; -1 for one a core.

    Attributes
    ----------
    classes_ : list
        The labels, in order of first sight. Like the rest, it is None before there is a model.
    attributes_ : list of str
        Those with a weight that is not 0.
    num_attributes_ : int
    state_features_, transition_features_ : dict
        The weights that are not 0, by (attribute, label) and by (from, to).
    size_ : int
        The bytes of the model's file, in Margrave's format.
    training_log_ : object
        Has ``iterations``, ``last_iteration``, ``training_seconds`` and ``featgen_num_features``.
    tagger_ : object
        A `margrave.compat.pycrfsuite.Tagger` that has the model open.

    Examples
    --------
    >>> X = [[{"word": "Ada", "title": True}, {"word": "left", "title": False}]]
    >>> CRF(c2=0.1).fit(X, [["PER", "O"]]).predict_single(X[0])
    ['PER', 'O']
    """

    algorithm: str | None = None
    min_freq: float | None = None
    all_possible_states: bool | None = None
    all_possible_transitions: bool | None = None
    c1: float | None = None
    c2: float | None = None
    max_iterations: int | None = None
    num_memories: int | None = None
    epsilon: float | None = None
    period: int | None = None
    delta: float | None = None
    linesearch: str | None = None
    max_linesearch: int | None = None
    calibration_eta: float | None = None
    calibration_rate: float | None = None
    calibration_samples: int | None = None
    calibration_candidates: int | None = None
    calibration_max_trials: int | None = None
    pa_type: int | None = None
    c: float | None = None
    error_sensitive: bool | None = None
    averaging: bool | None = None
    variance: float | None = None
    gamma: float | None = None
    verbose: bool = False
    model_filename: StrPath | None = None
    keep_tempfiles: bool = False
    trainer_cls: Any = None
    _: KW_ONLY
    n_jobs: int | None = None
    training_log_: TrainingLog | None = field(default=None, init=False)
    _tagger: Tagger | None = field(default=None, init=False)

    def fit(
        self, X: Any, y: Any = None, X_dev: Any = None, y_dev: Any = None, *, client: Any = None
    ) -> Self:
        """Learn from labelled sequences.

        Parameters
        ----------
        X, y : iterables of sequences
            For each token a dict or a list of attribute strings, and a label.
        X_dev, y_dev : iterables of sequences, optional
            Scored after each pass, for ``training_log_``. They do not change the model.
        client : distributed.Client, optional
            Train "lbfgs" or "ap" on this cluster. Without ``y``, ``X`` then lists functions that
            each return a shard's ``(X, y)``.

        Returns
        -------
        self
        """
        if (X_dev is None) != (y_dev is None):
            raise ValueError("X_dev and y_dev must be given together")
        parameters, log, dev = Parameters(self.get_params(deep=False)), TrainingLog(), None
        if self.model_filename is not None:
            check_writable(self.model_filename)
        if X_dev is not None:
            dev = as_tokens(X_dev, "X_dev"), as_sequences(y_dev, "y_dev")
            flat_labels(as_batch(dev[0]), dev[1], "_dev")

        def watch(model: TaggerModel, entry: Entry) -> None:
            log.note(model, entry, dev)
            if self.verbose:
                print(log.line(), flush=True)

        model = train(parameters, X, y, self.n_jobs, log.begin, watch, client=client)
        self._tagger, self.training_log_ = Tagger(model), log
        if self.model_filename is not None:
            self.to_tagger().save(self.model_filename)
        return self

    def predict(self, X: Any) -> NDArray[np.object_]:
        """Return each sequence's best labels: an array of lists, or 2-D if all are equally long.

        Parameters
        ----------
        X : iterable of sequences
        """
        return np.array(self._model().predict(as_tokens(X)), object)

    def predict_single(self, xseq: Any) -> list[Any]:
        """Return one sequence's best labels.

        Parameters
        ----------
        xseq : sequence of tokens
        """
        return self._opened()._best_of(_one(xseq))

    def predict_marginals(self, X: Any) -> NDArray[np.object_]:
        """Return a dict from label to probability for each token, in an array as `predict` does.

        Parameters
        ----------
        X : iterable of sequences
        """
        tables, labels = self._model().predict_proba(as_tokens(X)), self.classes_
        found = [[dict(zip(labels, row, strict=True)) for row in t.tolist()] for t in tables]
        return np.array(found, object)

    def predict_marginals_single(self, xseq: Any) -> list[dict[Any, float]]:
        """Return a dict from label to probability for each token of one sequence.

        Parameters
        ----------
        xseq : sequence of tokens
        """
        return self._opened()._marginals_of(_one(xseq))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of tokens that get the right label.

        Parameters
        ----------
        X, y : iterables of sequences
        sample_weight : array of shape (n_sequences,), optional
        """
        y = as_sequences(y, "y")
        weights = as_importance(sample_weight, len(y)).repeat(list(map(len, y)))
        return float(flat_accuracy_score(y, self.predict(X), sample_weight=weights))

    def to_tagger(self) -> SequenceTagger:
        """Return a copy of the model as a `SequenceTagger`, to save, rank outputs or explain them.

        Its labels are sorted, and its tokens must be dicts or lists.
        """
        return as_tagger(self._model())

    @property
    def tagger_(self) -> Any:
        path = self.model_filename  # which `fit` may have yet to write
        if self._tagger is None and path is not None and os.path.exists(path):
            self._opened()
        return self._tagger

    @property
    def classes_(self) -> Any:
        return self.tagger_ and self.tagger_.labels()

    @property
    def attributes_(self) -> Any:
        return self.tagger_ and list(self.tagger_.info().attributes)

    @property
    def num_attributes_(self) -> Any:
        return self.tagger_ and self.tagger_._crf.n_features_

    @property
    def state_features_(self) -> Any:
        return self.tagger_ and self.tagger_.info().state_features

    @property
    def transition_features_(self) -> Any:
        return self.tagger_ and self.tagger_.info().transitions

    @property
    def size_(self) -> Any:
        return self.tagger_ and self.tagger_._size

    def __sklearn_is_fitted__(self) -> bool:
        return self.tagger_ is not None

    def _opened(self) -> Tagger:
        if self._tagger is None:
            if self.model_filename is None:
                raise NotFittedError("this CRF is not fitted: call fit, or give a model_filename")
            (tagger := Tagger()).open(self.model_filename)
            self._tagger = tagger
        return self._tagger

    def _model(self) -> TaggerModel:
        model = self._opened()._crf
        model.settings.n_jobs = self.n_jobs
        return model


def _one(xseq: Any) -> Any:
    if isinstance(xseq, str | dict):
        raise TypeError(f"xseq must be a list with an item for each token, not {xseq!r:.40}")
    return xseq if type(xseq) is list else as_tokens([xseq])[0]
