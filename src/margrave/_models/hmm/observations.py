"""What an HMM's streams were in training, so that later sequences are read in the same way."""

import functools
import numbers
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from margrave._core import checks, enums
from margrave._core.doubts import doubt
from margrave._core.missing import is_missing
from margrave._core.spelling import ENOUGH_TO_DOUBT, loosely, none_known
from margrave._jit.arrays import Float64s, Int32s, offsets
from margrave._models.base import State
from margrave._models.hmm.bins import Bins, learn_bins
from margrave._models.values import MOST_LEVELS, one_form, refuse_dtype
from margrave.features.frames import Name, checked_column_names, names_of
from margrave.features.readings import checked_readings
from margrave.features.rows import Rows
from margrave.features.sequences import as_sequences
from margrave.features.symbols import Alphabets, Streams, read_streams

_ENOUGH_WORDS = 200  # a shorter text may be all new to a model with many symbols


def read_training(X: Any) -> tuple[Streams, list[Name]]:
    """Return the streams, and their names if the sequences are data frames or came from a file."""
    names = stream_names(X := listed(X))
    return read_streams(aligned(spelled_out(X), names, "X")), names


def stream_names(X: Any) -> list[Name]:
    return names_of(X[0], "X[0]") if isinstance(X, list) and X else []


def spelled_out(sequences: Any) -> Any:
    """Turn each string into a list of its characters. Lone characters are one sequence's tokens."""
    sequences = listed(sequences)
    if isinstance(sequences, list) and any(isinstance(s, str) and len(s) > 1 for s in sequences):
        return [list(s) if isinstance(s, str) else s for s in sequences]
    return sequences


class Observations:
    """The streams' symbols. Those of a stream that has cuts stand for bins of measurements."""

    def __init__(
        self, alphabets: Alphabets, cuts: Iterable[Any] | None = None, names: Iterable[Name] = ()
    ) -> None:
        self.alphabets, self.symbols, self.names = alphabets, alphabets.symbols, list(names)
        self.cuts = [None] * len(self.symbols) if cuts is None else list(cuts)
        self._spellings: dict[int, tuple[Callable[[Any], str], dict[str, int]]] = {}

    @classmethod
    def learn(
        cls, streams: Streams, names: list[Name], states: Int32s, importance: Float64s, bins: Any
    ) -> Self:
        """Take each token's state and weight, and the setting ``bins``."""
        importance = importance * (states >= 0)
        is_auto = isinstance(bins, str) and checks.one_of("bins", bins, ["auto"])
        n_bins = None if is_auto or bins is None else checks.integer("bins", bins, least=2)
        symbols: list[list[Any]] = []
        cuts: list[list[float] | None] = []
        for stream, own in enumerate(Alphabets.learn(streams).symbols):
            found = None
            if bins is not None and _may_be_measured(own):
                found = _bins_of(streams, stream, states, importance, n_bins, type(own[0]) is float)
            symbols.append(found.symbols if found else one_form(own))
            cuts.append(found.cuts if found else None)
        return cls(Alphabets(symbols), cuts, names)

    def read(self, X: Any, what: str = "X") -> Streams:
        X = listed(X)
        if isinstance(X, list) and X and isinstance(X[0], str) and self._are_characters:
            X = [list(X[0])] if len(X) == 1 else spelled_out(X)
        return read_streams(aligned(X, self.names, what), what, len(self.symbols))

    def number(self, streams: Streams) -> Int32s:
        """Return tokens × streams: each symbol's place in its alphabet, or -1."""
        found = self.alphabets.number(streams)
        for stream, (cuts, own) in enumerate(zip(self.cuts, found.T, strict=True)):
            if cuts is not None:
                readings = _readings(streams, stream)
                own[:] = np.where(np.isnan(readings), -1, np.searchsorted(cuts, readings))
            elif len(tokens := (own < 0).nonzero()[0]):
                self._match(stream, streams.columns[stream], tokens, own)
        return found

    def rows(self, streams: Streams) -> Rows:
        """Return each token's attributes, without the symbols that are unknown or missing."""
        found = self.number(streams)
        is_known, attributes = found >= 0, found + self.alphabets.starts[:-1].astype(np.int32)
        if is_known.all():  # the same, sooner
            indptr = np.arange(0, found.size + 1, len(self.symbols))
            return Rows(indptr=indptr, indices=attributes.ravel())
        indptr = offsets(is_known.ravel().view(np.uint8))[:: len(self.symbols)]
        return Rows(indptr=np.ascontiguousarray(indptr), indices=attributes[is_known])

    def tokens(self, numbers: list[Any]) -> list[list[Any]]:
        """Return sequences of tokens, given each stream's symbols as sequences × positions."""
        streams = [
            np.fromiter(symbols, object)[own].tolist()
            for symbols, own in zip(self.symbols, numbers, strict=True)
        ]
        if len(streams) == 1 and not any(isinstance(symbol, tuple) for symbol in self.symbols[0]):
            return list(streams[0])
        return [list(zip(*sequence, strict=True)) for sequence in zip(*streams, strict=True)]

    def state(self) -> State:
        return {"symbols": self.alphabets.state(), "cuts": self.cuts, "streams": self.names}

    @classmethod
    def from_state(cls, state: State) -> Self:
        alphabets = Alphabets.from_state(state["symbols"])
        names = checked_column_names(state.get("streams", []), len(alphabets.symbols))
        found = cls(alphabets, state.get("cuts"), names)
        for symbols, cuts in zip(found.symbols, found.cuts, strict=True):
            if cuts is not None and cuts != sorted(map(float, cuts))[: len(symbols) - 1]:
                raise ValueError("its bins do not fit its symbols")
        return found

    @functools.cached_property
    def _are_characters(self) -> bool:
        return self.cuts == [None] and all(len(str(symbol)) == 1 for symbol in self.symbols[0])

    def _match(self, stream: int, column: Any, tokens: Any, found: Int32s) -> None:
        """Of these tokens, number the ones that are only spelled in another way, in place."""
        if stream not in self._spellings:
            self._spellings[stream] = _by_spelling(self.symbols[stream])
        spell, known = self._spellings[stream]
        is_array = isinstance(column, np.ndarray)
        values = column[tokens].tolist() if is_array else [column[k] for k in tokens.tolist()]
        spelled = ((value, known.get(spell(value), -1)) for value in set(values))
        if matched := {value: k for value, k in spelled if k >= 0 and not is_missing(value)}:
            found[tokens] = [matched.get(value, -1) for value in values]
        elif len(tokens) == len(found):
            given = [value for value in values if not is_missing(value)]
            if len(given) >= min(max(len(known), ENOUGH_TO_DOUBT), _ENOUGH_WORDS):
                place = f"stream {self.names[stream] if self.names else stream!r}"
                doubt(none_known(place, given, self.symbols[stream]))


def _by_spelling(symbols: list[Any]) -> tuple[Callable[[Any], str], dict[str, int]]:
    """Return how to spell an unseen symbol, and the known ones by that spelling.

    Where training told "Bush" from "bush", case has a meaning, so "ROSE" is not "rose".
    """
    spell: Callable[[Any], str] = loosely
    if len(set(map(loosely, symbols))) < len(symbols):
        spell = _with_case
    return spell, {spell(symbol): k for k, symbol in enumerate(symbols)}


def _with_case(symbol: Any) -> str:
    text = symbol if type(symbol) is str else str(enums.plain(symbol))
    return unicodedata.normalize("NFC", text.strip())


def _may_be_measured(symbols: list[Any]) -> bool:
    """A stray word among many fractions makes them no symbols; `_readings` reports it."""
    if all(issubclass(kind, numbers.Real) for kind in set(map(type, symbols))):
        return len(symbols) > MOST_LEVELS or any(symbol % 1 > 0 for symbol in symbols)
    n_fractions = sum(isinstance(symbol, float) and symbol % 1 > 0 for symbol in symbols)
    return n_fractions > max(MOST_LEVELS, len(symbols) / 2)


def _bins_of(
    streams: Streams,
    stream: int,
    states: Int32s,
    importance: Float64s,
    n_bins: int | None,
    are_floats: bool,
) -> Bins | None:
    readings = _readings(streams, stream)
    if len(streams.columns) > 1 and readings[0] in (0, 1) and (np.diff(readings) == 1).all():
        return Bins([], [0.0])  # it only counts the tokens
    if not (is_used := ~np.isnan(readings) & (importance > 0)).any():
        return None
    return learn_bins(readings[is_used], states[is_used], importance[is_used], n_bins, are_floats)


def _readings(streams: Streams, stream: int) -> Float64s:
    """Return a stream's measurements, with NaN for those that are missing."""
    return checked_readings(
        streams.columns[stream],
        lambda row: f"{streams.batch.place_of_row(row)}, stream {stream}",
        ". With bins=None, numbers are symbols",
    )


def listed(sequences: Any) -> Any:
    """Return a list, unless the sequences are one array of tokens, or are no sequences at all."""
    is_column = getattr(sequences, "ndim", None) == 1
    return list(sequences) if is_column or isinstance(sequences, tuple | Iterator) else sequences


def aligned(X: Any, names: list[Name], what: str) -> Any:
    """Put named columns in this order. Plain lists and arrays stay as they are, which is fast."""
    if isinstance(X, np.ndarray):
        refuse_dtype(X.dtype, what)
    if not isinstance(X, list) or (kinds := set(map(type, X))) <= {list}:
        return X
    X = X if kinds == {np.ndarray} else as_sequences(X, what, names)
    for dtype in {sequence.dtype for sequence in X if isinstance(sequence, np.ndarray)}:
        refuse_dtype(dtype, what)
    return X
