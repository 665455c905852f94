"""An HMM as a set of tables: reading, sampling, exchanging and saving them."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.distributions import Distributions
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int64s
from margrave.estimators.arguments import as_generator
from margrave.estimators.engine import Layout
from margrave.estimators.generative import GenerativeModel
from margrave.estimators.hmm_tables import Tables
from margrave.estimators.labels import checked_classes
from margrave.features.symbols import Alphabets, Streams, read_streams
from margrave.features.tables import Shape
from margrave.formats.limits import PAIRED_LABELS
from margrave.formats.memory import require_weights
from margrave.solvers.loop import Result

_SINGLE_PRECISION = 1e-5  # by which a given row's sum may pass 1


class HMMModel(GenerativeModel):
    """The part of `HMM` that neither trains nor decodes."""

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
        tables, model = Tables.of(startprob, transmat, emissionprob), cls(**parameters)
        alphabets = Alphabets([range(table.shape[1]) for table in tables.emissions])
        model._lay_out(np.arange(len(tables.start)), alphabets)
        cells, rows = tables.flatten(), model._distributions
        if not ((cells >= 0).all() and (rows.sums(cells) <= 1 + _SINGLE_PRECISION).all()):
            raise ValueError("the tables must hold probabilities, and no row may sum to over 1")
        with np.errstate(divide="ignore"):
            logs = np.log(cells / np.maximum(rows.sums(cells), 1)[rows.rows])
        model._counts = np.empty(0)
        model._adopt(Result(Weights.of(logs)))
        return model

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

    def to_hmmlearn(self) -> Any:
        """Return an hmmlearn model with the same posteriors, best paths and likelihoods.

        If mass is missing it goes to one more state and one more symbol, both last, which no real
        sequence uses. Several streams become one. `encode` prepares that model's input.
        Where several paths are equally probable, hmmlearn may choose another of them.

        Returns
        -------
        hmmlearn.hmm.CategoricalHMM
            Its state k is ``classes_[k]``.
        """
        from hmmlearn.hmm import CategoricalHMM

        start, transitions, (emissions,) = self._tables().joined().with_sink()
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
        streams = self._read(X)
        numbers, lengths = self._alphabets.number(streams), np.diff(streams.batch.starts)
        if (numbers < 0).any():
            place = streams.batch.place_of_row(int(numbers.min(axis=1).argmin()))
            raise ValueError(f"{place}: hmmlearn takes no unknown or missing symbol")
        if not lengths.all():
            raise ValueError(f"sequence {lengths.argmin()} is empty, which hmmlearn does not take")
        sizes = np.diff(self._alphabets.starts).tolist()
        return np.reshape(np.ravel_multi_index(tuple(numbers.T), sizes), (-1, 1)), lengths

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
        self._check_fitted()
        return _alone_or_all([list(symbols) for symbols in self._alphabets.symbols])

    @property
    def missing_mass_(self) -> dict[str, Any]:
        missing, n_states = self._missing_mass(), len(self.classes_)
        *emissions, transitions = missing[1:].reshape(-1, n_states)
        return {
            "startprob": float(missing[0]),
            "transmat": transitions,
            "emissionprob": _alone_or_all(emissions),
        }

    def normalized_tables(self, length: int) -> tuple[Float64s, Float64s, Any]:
        """Return tables whose rows sum to 1, with the same p(states | symbols) at this length.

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
            Symbols and states, as `fit` takes them.
        """
        sizes = checks.integer("n_sequences", n_sequences), checks.integer("length", length)
        numbers, states = self._tables().sample(*sizes, as_generator(random_state))
        streams = [
            np.fromiter(symbols, object)[drawn].tolist()
            for symbols, drawn in zip(self._alphabets.symbols, numbers, strict=True)
        ]
        X = streams[0]
        if len(streams) > 1 or any(isinstance(s, tuple) for s in self._alphabets.symbols[0]):
            X = [list(zip(*sequence, strict=True)) for sequence in zip(*streams, strict=True)]
        return X, self.classes_[states].tolist()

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
        self._check_fitted()
        states, logs, streams = (
            self.classes_.tolist(),
            self._weights.values,
            self._alphabets.symbols,
        )
        names = [f"stream {k} " if len(streams) > 1 else "" for k in range(len(streams))]
        events = [f"{name}emits {s}" for name, own in zip(names, streams, strict=True) for s in own]
        events += ["start", *(f"after {state}" for state in states)]
        return [
            (events[k // len(states)], states[k % len(states)], float(logs[k]))
            for k in np.argsort(-logs, kind="stable")[:n]
            if logs[k] > -np.inf
        ]

    def _read(self, X: Any) -> Streams:
        self._check_fitted()
        return read_streams(X, "X", self.n_columns_)

    def _tables(self) -> Tables:
        self._check_fitted()
        cells = np.exp(self._weights.values)
        return Tables.unflatten(cells, len(self.classes_), self._alphabets.starts)

    def _lay_out(self, classes: NDArray[Any], alphabets: Alphabets) -> None:
        self.classes_, self._alphabets, self.n_columns_ = classes, alphabets, len(alphabets.symbols)
        n, sizes = len(classes), np.diff(alphabets.starts)
        self._layout = Layout(
            Shape(int(sizes.sum()), n, False),
            Shape(0, n, True),
            Shape(0, n, False),  # a chain's last state has no weight here
            Shape(0, n * n, True),
        )
        require_weights(self._layout.size, 24)  # each with its count and its row
        # Row 0 is the start; then each stream has a row for each state, and so have transitions.
        *emissions, transitions = 1 + np.arange((len(sizes) + 1) * n).reshape(-1, n)
        rows = [np.repeat(emissions, sizes, axis=0), np.zeros(n, np.int64), transitions.repeat(n)]
        self._distributions = Distributions(np.concatenate(rows, None))

    def _state(self) -> dict[str, Any]:
        names = {"labels": self.classes_.tolist(), "symbols": self._alphabets.state()}
        return names | self._table_state()

    def _restore(self, state: dict[str, Any]) -> None:
        classes = checked_classes(state["labels"], PAIRED_LABELS)
        self._lay_out(classes, Alphabets.from_state(state["symbols"]))
        self._restore_tables(state)


def _alone_or_all(streams: list[Any]) -> Any:
    return streams[0] if len(streams) == 1 else streams
