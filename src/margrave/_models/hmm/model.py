"""The hidden Markov model: a chain whose weights are the logarithms of its tables."""

import functools
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.distributions import Distributions
from margrave._core.losses import LabelLoss, cost_matrix
from margrave._core.missing import mark_unknown
from margrave._core.oracles.partial import PartialOracle
from margrave._core.oracles.parts import ORACLES
from margrave._core.prediction import Packed
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.arguments import as_generator, as_importance, weigh_variables
from margrave._models.base import Data, Labelled, Model, Scorer, SolverTraits, State, TrainingSet
from margrave._models.hmm.cells import count_uses, lay_out
from margrave._models.hmm.observations import Observations, read_training, spelled_out
from margrave._models.hmm.tables import Tables
from margrave._models.labels import (
    checked_classes,
    held_out_labels,
    learn_classes,
    named,
    number_labels,
    split,
)
from margrave._models.partial import allowing_unknown
from margrave._models.tables import Counts, checked_tables, distance_from_ml, temperature_of
from margrave.features.rows import Rows
from margrave.features.sequences import flat_labels, require_scores
from margrave.features.symbols import Alphabets, Streams
from margrave.formats.limits import PAIRED_LABELS
from margrave.structures.chain.by_loss import ChainByLoss
from margrave.structures.chain.mask import TransitionMask
from margrave.structures.chain.structure import Chain

_DECODERS = ("viterbi", "min-risk")
_SINGLE_PRECISION = 1e-5  # by which a given row's sum may pass 1


class HMMModel(Model):
    kind = "HMM"
    stored = ("temperature_",)

    observations: Observations
    counts: Counts
    temperature_: float | None = 1.0  # as counted and given tables have it
    distance_from_ml = distance_from_ml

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
        streams = self.observations.read(X)
        choose = self._chooser(
            self._pack(streams), self.settings.decoder if decoder is None else decoder
        )
        return named(choose(self.weights), self.classes_, streams.batch.starts)

    def predict_proba(self, X: Any) -> list[Float64s]:
        """Return the probability of each state at each position, given the whole sequence.

        A path's probability is in proportion to the tables' to the power of 1 / ``temperature_``.

        Parameters
        ----------
        X : iterable of sequences

        Returns
        -------
        list of ndarrays of shape (length, n_states)
        """
        streams = self.observations.read(X)
        return split(self._posteriors(self._pack(streams), self.weights), streams.batch.starts)

    def log_likelihood(self, X: Any) -> Float64s:
        """Return the logarithm of each sequence's probability, under the tables as they are.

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
        Where several paths are equally probable, hmmlearn may choose another of them.

        Returns
        -------
        hmmlearn.hmm.CategoricalHMM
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
        lengths : ndarray of shape (n_sequences,)
        """
        streams = self.observations.read(X)
        numbers, lengths = self.observations.number(streams), np.diff(streams.batch.starts)
        if (numbers < 0).any():
            place = streams.batch.place_of_row(int(numbers.min(axis=1).argmin()))
            raise ValueError(f"{place}: hmmlearn takes no unknown or missing symbol")
        if not lengths.all():
            raise ValueError(f"sequence {lengths.argmin()} is empty, which hmmlearn does not take")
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
        """
        start, steps, emissions = self._tables().proper(checks.integer("length", length))
        transitions = np.reshape(list(steps), (length - 1, len(start), len(start)))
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
            Symbols and states, as `fit` takes them. A bin's symbol is its middle reading.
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
            The state "emits" a symbol, is the "start", or comes "after" another.
        """
        states, logs, streams = self.classes_.tolist(), self.weights.values, self.alphabets.symbols
        names = [f"stream {k} " if len(streams) > 1 else "" for k in range(len(streams))]
        events = [f"{name}emits {s}" for name, own in zip(names, streams, strict=True) for s in own]
        events += ["start", *(f"after {state}" for state in states)]
        return [
            (events[k // len(states)], states[k % len(states)], float(logs[k]))
            for k in np.argsort(-logs, kind="stable")[:n]
            if logs[k] > -np.inf
        ]

    @property
    def startprob_(self) -> Float64s:
        return self._tables().start

    @property
    def transmat_(self) -> Float64s:
        return self._tables().transitions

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
        cells = tables.flatten()
        if not ((cells >= 0).all() and (rows.sums(cells) <= 1 + _SINGLE_PRECISION).all()):
            raise ValueError("the tables must hold probabilities, and no row may sum to over 1")
        with np.errstate(divide="ignore"):
            logs = np.log(cells / np.maximum(rows.sums(cells), 1)[rows.rows])
        self.counts = Counts(rows, np.empty(0))
        self.finish(Weights.of(logs))

    def count(self, data: Data) -> tuple[Packed, Int32s, Float64s]:
        """Learn states, symbols and counts; return the sequences, states (or -1) and weights."""
        settings = self.settings
        checks.one_of("decoder", settings.decoder, _DECODERS)
        checks.one_of("rescale", settings.rescale, ORACLES)
        if isinstance(settings.states, str):
            raise TypeError(f"states must be a list, not {settings.states!r:.40}")
        streams, names = read_training(data.X)
        batch, declared = streams.batch, [] if settings.states is None else list(settings.states)
        labels = mark_unknown(flat_labels(batch, spelled_out(data.y), ""), declared)
        importance = as_importance(data.sample_weight, len(batch.sequences))
        classes = learn_classes(
            labels, batch.place_of_row, declared, may_be_unknown=True, limit=PAIRED_LABELS
        )
        truth, by_token = number_labels(labels, classes), importance.repeat(np.diff(batch.starts))
        # A regulariser's own tables have a column for each symbol of the data.
        is_fixed = settings.bins == "auto" and not isinstance(settings.regularizer, str)
        bins = None if is_fixed else settings.bins
        cells = self._lay_out(classes, Observations.learn(streams, names, truth, by_token, bins))
        cost_matrix(settings.loss, classes.tolist())  # now, though counting has no use for it
        rows = self.observations.rows(streams)
        count = functools.partial(count_uses, self.layout, rows, batch.starts, truth)
        self.counts = Counts.of(cells, count, importance, settings.smoothing)
        return self._join(rows, batch.starts), truth, importance

    def prepare(self, data: Data, earlier: None, solver: SolverTraits) -> TrainingSet:
        (features, chain), truth, importance = self.count(data)
        costs = cost_matrix(self.settings.loss, self.classes_.tolist())
        if self.settings.rescale == "slack":
            if (truth < 0).any():
                raise ValueError("rescale='slack' takes no unknown labels; use rescale='margin'")
            chain = ChainByLoss.of(cast(Chain, chain), costs)
        loss = LabelLoss.of(costs)
        oracle = ORACLES[self.settings.rescale].of(features, chain, loss, truth.clip(0))
        examples = allowing_unknown(TrainingSet(oracle, importance), chain, truth)
        if isinstance(partial := examples.oracle, PartialOracle):
            self.counts.slacks(partial)  # this inference fills in the likeliest states
            return examples._replace(oracle=partial.completed())
        return examples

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

    def labelled(self, data: Data) -> Labelled:
        streams = self.observations.read(data.X, f"X{data.suffix}")
        labels = flat_labels(streams.batch, spelled_out(data.y), data.suffix)
        truth, is_given = held_out_labels(labels, self.classes_, f"y{data.suffix}")
        return Labelled(self._pack(streams), truth, is_given)

    def scorer(self, data: Data) -> Scorer:
        packed, truth, is_given = self.labelled(data)
        importance = weigh_variables(data.sample_weight, packed.structure.starts, is_given)
        choose = self._chooser(packed, self.settings.decoder)
        return lambda weights: float(np.average(choose(weights) == truth, weights=importance))

    def finish(self, *results: Any, **named: Any) -> None:
        self.counts = self.counts._replace(recount=None)  # which holds the training data
        super().finish(*results, **named)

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
        require_scores(starts, len(self.classes_))
        chain = Chain(starts=starts, mask=TransitionMask.free(len(self.classes_)))
        return Packed(self.layout.features(chain.blocks(), {LABELS: rows}), chain)

    def _posteriors(self, packed: Packed, weights: Weights) -> Float64s:
        options = [LABELS], temperature_of(self), self.n_jobs
        blocks, log_sums = self.predictor.marginals(packed, weights, *options)
        if np.isneginf(log_sums).any():
            raise ValueError(f"sequence {log_sums.argmin()} has probability 0 under this model")
        return blocks[LABELS]

    def _chooser(self, packed: Packed, decoder: str) -> Callable[[Weights], Any]:
        """Return a function from weights to each token's state."""
        if checks.one_of("decoder", decoder, _DECODERS) == "viterbi":
            return lambda weights: self.predictor.best(packed, weights, self.n_jobs)[0]
        costs = cost_matrix(self.settings.loss, self.classes_.tolist())
        return lambda weights: (self._posteriors(packed, weights) @ costs).argmin(axis=1)


def _alone_or_all(streams: list[Any]) -> Any:
    return streams[0] if len(streams) == 1 else streams
