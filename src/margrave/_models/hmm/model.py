"""The hidden Markov model of symbols: a chain whose weights are the logarithms of its tables."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.distributions import Distributions
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.arguments import as_generator
from margrave._models.base import Data, State
from margrave._models.hmm.base import MarkovModel, lengths_for_hmmlearn
from margrave._models.hmm.cells import count_uses, given_logs, lay_out
from margrave._models.hmm.observations import Observations, read_training
from margrave._models.hmm.tables import Tables
from margrave._models.labels import checked_classes
from margrave._models.tables import Counts, checked_tables, distance_from_ml, temperature_of
from margrave.features.rows import Rows
from margrave.features.symbols import Alphabets, Streams
from margrave.formats.limits import PAIRED_LABELS


class HMMModel(MarkovModel):
    observations: Observations
    counts: Counts
    distance_from_ml = distance_from_ml

    def log_likelihood(self, X: Any) -> Float64s:
        """Return the logarithm of each sequence's probability, under the tables as they are.

        With Gaussians, it is a density.

        Parameters
        ----------
        X : iterable of sequences

        Returns
        -------
        ndarray of shape (n_sequences,)
        """
        packed = self._pack(self.observations.read(X))
        return self.predictor.marginals(packed, self.weights, n_jobs=self.n_jobs).log_sums

    def to_hmmlearn(self) -> Any:
        """Return an hmmlearn model with the same posteriors and best paths.

        Its tables include ``temperature_``, so the likelihoods are the same only if that is 1.
        If mass is missing it goes to one more state and one more symbol, both last, which no real
        sequence uses. Several streams become one. `encode` prepares that model's input.
        With Gaussians, that state lies far from all readings. Where several paths are equally
        probable, hmmlearn may choose another of them.

        Returns
        -------
        hmmlearn.hmm.CategoricalHMM or GaussianHMM
            Its state k is ``classes_[k]``.
        """
        from hmmlearn.hmm import CategoricalHMM

        tables = self._tables().tempered(temperature_of(self))
        start, transitions, (emissions,) = tables.joined().with_sink()
        model = CategoricalHMM(len(start), n_features=emissions.shape[1], init_params="")
        model.startprob_, model.transmat_, model.emissionprob_ = start, transitions, emissions
        return model

    def encode(self, X: Any) -> tuple[Int64s, Int64s]:
        """Number sequences for the model that `to_hmmlearn` returns.

        Parameters
        ----------
        X : iterable of sequences
            hmmlearn takes no empty sequence, and no unknown or missing symbol.

        Returns
        -------
        symbols : ndarray of shape (n_tokens, 1)
            With Gaussians, the readings, of shape (n_tokens, n_streams).
        lengths : ndarray of shape (n_sequences,)
        """
        streams = self.observations.read(X)
        numbers = self.observations.number(streams)
        lengths = lengths_for_hmmlearn(streams.batch, numbers < 0, "unknown or missing symbol")
        sizes = np.diff(self.alphabets.starts).tolist()
        return np.reshape(np.ravel_multi_index(tuple(numbers.T), sizes), (-1, 1)), lengths

    def normalized_tables(self, length: int) -> tuple[Float64s, Float64s, Any]:
        """Return tables whose rows sum to 1, with the tables' p(states | symbols) at this length.

        Parameters
        ----------
        length : int

        Returns
        -------
        startprob : ndarray of shape (n_states,)
        transmats : ndarray of shape (length - 1, n_states, n_states)
            One for each step.
        emissionprob : ndarray, or a list with one for each stream
            With Gaussians, the pair (``means_``, ``covars_``).
        """
        start, transitions, emissions = self._tables().at_length(checks.integer("length", length))
        return start, transitions, _alone_or_all(emissions)

    def sample(
        self, n_sequences: int, length: int, random_state: Any = None
    ) -> tuple[list[list[Any]], list[list[Any]]]:
        """Draw sequences from `normalized_tables`, so each in proportion to its probability.

        Parameters
        ----------
        n_sequences, length : int
        random_state : int, RandomState or Generator, optional

        Returns
        -------
        X, y : lists of lists
            Tokens and states, as `fit` takes them. A bin's symbol is its middle reading.
        """
        sizes = checks.integer("n_sequences", n_sequences), checks.integer("length", length)
        numbers, states = self._tables().sample(*sizes, as_generator(random_state))
        return self.observations.tokens(numbers), self.classes_[states].tolist()

    def strongest_weights(self, n: int = 20) -> list[tuple[str, Any, float]]:
        """Return the largest cells of the tables.

        Parameters
        ----------
        n : int, default=20

        Returns
        -------
        list of (event, state, log-probability)
            The state "emits" a symbol, is the "start", or comes "after" another. Gaussians have no
            cells.
        """
        streams = self.alphabets.symbols
        names = [f"stream {k} " if len(streams) > 1 else "" for k in range(len(streams))]
        events = [f"{name}emits {s}" for name, own in zip(names, streams, strict=True) for s in own]
        return self._strongest(events, self.weights.values, n)

    @property
    def emissionprob_(self) -> Any:
        return _alone_or_all(self._tables().emissions)

    @property
    def symbols_(self) -> Any:
        return _alone_or_all([list(symbols) for symbols in self.alphabets.symbols])

    @property
    def bins_(self) -> dict[int, list[float]]:
        return {k: list(cuts) for k, cuts in enumerate(self.observations.cuts) if cuts is not None}

    @property
    def missing_mass_(self) -> dict[str, Any]:
        missing, n_states = self.counts.missing_mass(self.weights), len(self.classes_)
        *emissions, transitions = missing[1:].reshape(-1, n_states)
        return {
            "startprob": float(missing[0]),
            "transmat": transitions,
            "emissionprob": _alone_or_all(emissions),
        }

    def take_tables(self, tables: Tables) -> None:
        """Become the model with these tables, whose states and symbols are their numbers."""
        alphabets = Alphabets([range(table.shape[1]) for table in tables.emissions])
        rows = self._lay_out(np.arange(len(tables.start)), Observations(alphabets))
        self.counts = Counts(rows, np.empty(0))
        self.finish(Weights.of(given_logs(rows, tables.flatten())))

    def count(self, data: Data) -> tuple[Packed, Int32s, Float64s]:
        """Learn states, symbols and counts; return the sequences, states (or -1) and weights."""
        settings = self.settings
        if getattr(settings, "covariance_type", "diag") != "diag":
            raise ValueError("covariance_type is only for emissions='gaussian'")
        streams, names = read_training(data.X)
        batch, (classes, truth, importance) = streams.batch, self._states(streams.batch, data)
        by_token = importance.repeat(np.diff(batch.starts))
        # A regulariser's own tables have a column for each symbol of the data.
        is_fixed = settings.bins == "auto" and not isinstance(settings.regularizer, str)
        bins = None if is_fixed else settings.bins
        cells = self._lay_out(classes, Observations.learn(streams, names, truth, by_token, bins))
        self._costs()  # checks the loss now, though counting has no use for it
        rows = self.observations.rows(streams)
        count = functools.partial(count_uses, self.layout, rows, batch.starts, truth)
        self.counts = Counts.of(cells, count, importance, settings.smoothing)
        return self._join(rows, batch.starts), truth, importance

    def flatten_tables(self, tables: Any) -> Float64s:
        """Check the shapes of a user's tables, and lay them out as the weights are."""
        if not isinstance(tables, list | tuple) or len(tables) != 3:
            raise ValueError(
                "regularizer must be 'ml', 'uniform', 'l2' or (startprob, transmat, emissionprob)"
            )
        given = Tables.of(*tables)
        shapes = [table.shape for table in given.emissions]
        needed = [(len(self.classes_), len(symbols)) for symbols in self.alphabets.symbols]
        if shapes != needed:
            raise ValueError(
                f"the regularizer's emissions have shapes {shapes}, but the data's states and "
                f"symbols need {needed}"
            )
        return given.flatten()

    def saved_settings(self) -> dict[str, Any]:
        self.alphabets.check_plain()
        return super().saved_settings()

    def state(self) -> State:
        names = {"labels": self.classes_.tolist()} | self.observations.state()
        return names | {"weights": self.weights.values, "counts": self.counts.values}

    def restore(self, state: State) -> None:
        classes = checked_classes(state["labels"], PAIRED_LABELS)
        rows = self._lay_out(classes, Observations.from_state(state))
        self.weights, self.counts = checked_tables(rows, state)

    def _lay_out(self, classes: NDArray[Any], observations: Observations) -> Distributions:
        self.classes_, self.observations = classes, observations
        self.alphabets, self.n_columns_ = observations.alphabets, len(observations.symbols)
        self.layout, distributions = lay_out(len(classes), np.diff(self.alphabets.starts))
        return distributions

    def _tables(self) -> Tables:
        cells = np.exp(self.weights.values)
        return Tables.unflatten(cells, len(self.classes_), self.alphabets.starts)

    def _pack(self, streams: Streams) -> Packed:
        return self._join(self.observations.rows(streams), streams.batch.starts)

    def _join(self, rows: Rows, starts: Int64s) -> Packed:
        chain = self._chain(starts)
        return Packed(self.layout.features(chain.blocks(), {LABELS: rows}), chain)


def _alone_or_all(streams: list[Any]) -> Any:
    return streams[0] if len(streams) == 1 else streams
