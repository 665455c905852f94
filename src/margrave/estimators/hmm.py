"""The hidden Markov model."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.contract import Features, Oracle
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.oracles.parts import ORACLES
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.estimators.arguments import as_importance
from margrave.estimators.engine import marginals, predict_labels
from margrave.estimators.hmm_model import HMMModel
from margrave.estimators.hmm_tables import Tables
from margrave.estimators.labels import learn_classes, number_labels
from margrave.features.rows import Rows
from margrave.features.sequences import flat_labels, require_scores
from margrave.features.symbols import Alphabets, Streams, read_streams
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.chain.by_loss import ChainByLoss
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain

_DECODERS = ("viterbi", "min-risk")


class HMM(HMMModel):
    """A hidden Markov model of discrete symbols, trained on labelled sequences to predict well.

    A token is any hashable symbol, or a tuple with a symbol for each stream; streams are
    independent given the state. A symbol that is None, NaN or unknown is left out of the product.

    Parameters
    ----------
    solver : "rsd", "ml" or `margrave.solvers.RSD`, default="rsd"
        "rsd" trains for a large margin, and "ml" counts.
    C : float, default=1.0
        The objective is the regulariser + C Σ ξ, or C Σ ξ², summed over sequences.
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
    decoder : "viterbi" or "min-risk", default="viterbi"
        Predict the most probable path, or the states of least expected ``loss``.
    tol : float, default=0.001
        Stop at this certified relative gap, (primal − dual) / primal.
    max_iter, max_time, patience, warm_start, n_jobs, random_state, verbose
        As in `SequenceTagger`, but by default development data stops nothing early.

    Attributes
    ----------
    classes_ : ndarray of shape (n_states,)
        The states, sorted.
    symbols_ : list
        Sorted, if they can be. With several streams, a list for each.
    startprob_ : ndarray of shape (n_states,)
    transmat_ : ndarray of shape (n_states, n_states)
    emissionprob_ : ndarray of shape (n_states, n_symbols)
        With several streams, a list of them. Any table's rows may sum to less than 1.
    missing_mass_ : dict
        What each row of those lacks: a number for "startprob", and one for each state in
        "transmat" and "emissionprob".
    n_columns_ : int
        The number of streams.
    {training attributes}

    Examples
    --------
    >>> HMM().fit([["walk", "walk", "read"]], [["sun", "sun", "rain"]]).predict([["walk", "read"]])
    [['sun', 'rain']]
    """

    def __init__(
        self,
        *,
        solver: Any = "rsd",
        C: float = 1.0,
        regularizer: Any = "ml",
        smoothing: float = 1.0,
        loss: Any = "hamming",
        slack: str = "linear",
        rescale: str = "margin",
        states: Any = None,
        decoder: str = "viterbi",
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

    def predict(self, X: Any, decoder: str | None = None) -> list[list[Any]]:
        """Return the states of each sequence.

        Parameters
        ----------
        X : iterable of sequences
            Arrays of integers are the fastest.
        decoder : "viterbi" or "min-risk", optional
            In place of the model's own.

        Returns
        -------
        list of lists of states
        """
        streams = self._read(X)
        chosen = self._chooser(streams, self.decoder if decoder is None else decoder)(self._weights)
        return _cut(self.classes_[chosen].tolist(), streams.batch.starts)

    def predict_proba(self, X: Any) -> list[Float64s]:
        """Return the probability of each state at each position, given the whole sequence.

        Parameters
        ----------
        X : iterable of sequences

        Returns
        -------
        list of ndarrays of shape (length, n_states)
        """
        streams = self._read(X)
        return _cut(self._posteriors(*self._pack(streams), self._weights), streams.batch.starts)

    def log_likelihood(self, X: Any) -> Float64s:
        """Return the logarithm of each sequence's probability, under the tables as they are.

        Parameters
        ----------
        X : iterable of sequences

        Returns
        -------
        ndarray of shape (n_sequences,)
        """
        packed = self._pack(self._read(X))
        return self._marginals(*packed, self._weights)[1]

    def _prepare(self, X: Any, y: Any, sample_weight: Any, earlier: Any) -> tuple[Oracle, Float64s]:
        checks.one_of("decoder", self.decoder, _DECODERS)
        if isinstance(self.states, str):
            raise TypeError(f"states must be a list, not {self.states!r:.40}")
        streams = read_streams(X)
        batch, declared = streams.batch, [] if self.states is None else list(self.states)
        labels = flat_labels(batch, y, "")
        importance = as_importance(sample_weight, len(batch.sequences))
        classes = learn_classes(labels, batch.place_of_row, declared, limit=PAIRED_LABELS)
        self._lay_out(classes, Alphabets.learn(streams))
        truth, rows = number_labels(labels, self.classes_), self._alphabets.rows(streams)
        self._counts = self._count(rows, batch.starts, truth, importance)
        costs = cost_matrix(self.loss, self.classes_.tolist())
        features, chain = self._join(rows, batch.starts)
        if checks.one_of("rescale", self.rescale, ORACLES) == "slack":
            chain = ChainByLoss.of(chain, costs)
        return ORACLES[self.rescale].of(features, chain, LabelLoss.of(costs), truth), importance

    def _count(self, rows: Rows, starts: Int64s, truth: Int32s, importance: Float64s) -> Float64s:
        # The weights are a matrix with a column for each state, and a row for each symbol, for
        # the start, and for each previous state.
        lengths, start_row = np.diff(starts), self._alphabets.starts[-1]
        origins = start_row + 1 + np.roll(truth, 1).astype(np.int64)
        origins[starts[:-1][lengths > 0]] = start_row
        tokens = np.arange(len(truth))
        tokens = np.append(tokens.repeat(np.diff(rows.indptr)), tokens)
        cells = np.append(rows.indices, origins) * len(self.classes_) + truth[tokens]
        amounts = importance.repeat(lengths)[tokens]
        return np.bincount(cells, amounts, self._layout.size).astype(np.float64)

    def _flatten_tables(self, tables: Any) -> Float64s:
        if not isinstance(tables, list | tuple) or len(tables) != 3:
            raise ValueError(
                "regularizer must be 'ml', 'uniform', 'l2' or (startprob, transmat, emissionprob)"
            )
        given = Tables.of(*tables)
        shapes = [table.shape for table in given.emissions]
        needed = [(len(self.classes_), len(symbols)) for symbols in self._alphabets.symbols]
        if shapes != needed:
            raise ValueError(
                f"the regularizer's emissions have shapes {shapes}, but the data's states and "
                f"symbols need {needed}"
            )
        return given.flatten()

    def _pack(self, streams: Streams) -> tuple[Features, Chain]:
        return self._join(self._alphabets.rows(streams), streams.batch.starts)

    def _join(self, rows: Rows, starts: Int64s) -> tuple[Features, Chain]:
        require_scores(starts, len(self.classes_))
        features = self._layout.features([(rows, starts), None, None, None])
        return features, Chain(starts=starts, mask=TransitionMask.free(len(self.classes_)))

    def _marginals(
        self, features: Features, chain: Chain, weights: Weights
    ) -> tuple[Float64s, Float64s]:
        sizes, n_threads = np.diff(chain.starts) * len(self.classes_), count_threads(self.n_jobs)
        return marginals(features, chain, weights, sizes, n_threads=n_threads)

    def _posteriors(self, features: Features, chain: Chain, weights: Weights) -> Any:
        posteriors, log_sums = self._marginals(features, chain, weights)
        if np.isneginf(log_sums).any():
            raise ValueError(f"sequence {log_sums.argmin()} has probability 0 under this model")
        return posteriors.reshape(-1, len(self.classes_))

    def _chooser(self, streams: Streams, decoder: str) -> Callable[[Weights], Any]:
        """Return a function from weights to each token's state."""
        packed, n_threads = self._pack(streams), count_threads(self.n_jobs)
        if checks.one_of("decoder", decoder, _DECODERS) == "viterbi":
            return lambda weights: predict_labels(*packed, weights, n_threads)
        costs = cost_matrix(self.loss, self.classes_.tolist())
        return lambda weights: (self._posteriors(*packed, weights) @ costs).argmin(axis=1)

    def _scorer(self, X: Any, y: Any, suffix: str) -> Callable[[Weights], float]:
        streams = read_streams(X, f"X{suffix}", self.n_columns_)
        truth = number_labels(flat_labels(streams.batch, y, suffix), self.classes_)
        choose = self._chooser(streams, self.decoder)
        return lambda weights: float(np.mean(choose(weights) == truth))


def _cut(items: Any, starts: Int64s) -> list[Any]:
    return [items[first:end] for first, end in itertools.pairwise(starts.tolist())]
