"""Sequences of symbols, in one stream or several, as rows with one attribute for each symbol."""

import contextlib
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._jit.arrays import Int32s, offsets
from margrave.features.encoder import Batch
from margrave.features.sequences import as_batch

_WIDEST_RANGE = 1024  # of integers that are looked up one by one rather than sorted


class Streams(NamedTuple):
    """Sequences, and each stream's symbols in all of them: an array of integers, or a list."""

    batch: Batch
    columns: list[Any]


def read_streams(X: Any, name: str = "X", n_streams: int | None = None) -> Streams:
    """Split sequences into streams: as many as the first token has, unless that is given."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.shape[1] == 1 < len(X):
        raise ValueError(
            f"{name} is one column of {len(X)} symbols, but must be a list of sequences: pass "
            f"[{name}] for one sequence, or np.split({name}, np.cumsum(lengths)[:-1]) for several"
        )
    if streams := _read_integers(X, n_streams):
        return streams
    batch = as_batch(X, name)
    rows = (s.tolist() if isinstance(s, np.ndarray) else s for s in batch.sequences)
    if any(not isinstance(s, list | np.ndarray) for s in batch.sequences):
        raise TypeError(f"{name} must hold sequences of symbols, not sparse matrices")
    tokens = list(itertools.chain.from_iterable(rows))
    has_rows = any(issubclass(kind, tuple | list | np.ndarray) for kind in set(map(type, tokens)))
    if not has_rows and n_streams in (None, 1):
        columns: list[Any] = [tokens]
    else:
        tokens = [t if isinstance(t, tuple | list | np.ndarray) else (t,) for t in tokens]
        n_streams = n_streams or max(len(tokens[0]), 1)
        if set(map(len, tokens)) - {n_streams}:
            at = next(k for k, token in enumerate(tokens) if len(token) != n_streams)
            raise ValueError(
                f"{name}, {batch.place_of_row(at)}: expected a value for each of {n_streams} "
                f"streams, but found {len(tokens[at])}; None stands for a missing one, and a "
                "single sequence goes in a list"
            )
        columns = [[token[stream] for token in tokens] for stream in range(n_streams)]
    for column in columns:
        for at, symbol in enumerate(column):
            try:
                hash(symbol)
            except TypeError as error:
                place = batch.place_of_row(at)
                raise TypeError(f"{name}, {place}: a symbol must be hashable ({error})") from None
    return Streams(batch, columns)


def _read_integers(X: Any, n_streams: int | None) -> Streams | None:
    """Join arrays of integers without a look at each symbol; leave all else to the slow way."""
    if type(X) is np.ndarray and X.ndim > 1 and X.size:
        symbols, lengths = X.reshape(-1, *X.shape[2:]), [X.shape[1]] * len(X)
    elif isinstance(X, list | tuple) and set(map(type, X)) == {np.ndarray}:
        if len({(s.dtype, s.ndim, s.shape[1:]) for s in X}) > 1 or X[0].ndim == 0:
            return None
        symbols, lengths = np.concatenate(X), list(map(len, X))
    else:
        return None
    if symbols.dtype.kind not in "iu" or symbols.ndim > 2 or not symbols.size:
        return None
    columns = list(np.atleast_2d(symbols.T))
    if n_streams not in (None, len(columns)):
        return None
    return Streams(Batch(list(X), offsets(lengths)), columns)


class Alphabets:
    """Each stream's known symbols. Attributes number them, one stream after another."""

    def __init__(self, symbols: Sequence[Iterable[Any]]) -> None:
        self.symbols = [list(stream) for stream in symbols]
        self.starts = offsets(list(map(len, self.symbols)))
        self._numbers = [{symbol: k for k, symbol in enumerate(s)} for s in self.symbols]
        if not self.symbols or list(map(len, self._numbers)) != list(map(len, self.symbols)):
            raise ValueError("there must be a list of distinct symbols for each stream")
        if [] in self.symbols:
            raise ValueError(f"every symbol of stream {self.symbols.index([])} is missing")

    @classmethod
    def learn(cls, streams: Streams) -> Self:
        return cls([_distinct(column) for column in streams.columns])

    def number(self, streams: Streams) -> Int32s:
        """Return tokens × streams: each symbol's place in its alphabet, or -1."""
        return np.column_stack(list(map(_look_up, streams.columns, self._numbers)))

    def check_plain(self) -> None:
        """Refuse symbols that a model file cannot hold."""
        for symbol in itertools.chain(*self.symbols):
            if not _can_be_saved(symbol):
                raise TypeError(
                    f"a model file cannot hold the symbol {symbol!r:.40}, only strings, integers, "
                    "floats and tuples of them: use pickle"
                )

    def state(self) -> list[list[Any]]:
        return self.symbols

    @classmethod
    def from_state(cls, state: list[list[Any]]) -> Self:
        return cls([map(_as_symbol, stream) for stream in state])


def _distinct(column: Any) -> list[Any]:
    """Return the symbols sorted, if need be by their text: first sight would spell the data."""
    found = np.unique(column) if isinstance(column, np.ndarray) else dict.fromkeys(column)
    symbols = [s.item() if isinstance(s, np.number | np.str_ | np.bool_) else s for s in found]
    symbols = [symbol for symbol in symbols if not _is_missing(symbol)]
    with contextlib.suppress(TypeError):
        return sorted(symbols)
    return sorted(symbols, key=repr)


def _is_missing(symbol: Any) -> bool:
    try:
        return symbol is None or bool(symbol != symbol)
    except TypeError:  # pandas' NA is neither equal to itself nor unequal
        return True


def _look_up(column: Any, numbers: dict[Any, int]) -> Int32s:
    if not isinstance(column, np.ndarray):
        return np.fromiter(map(numbers.get, column, itertools.repeat(-1)), np.int32, len(column))
    if len(column) and column.min() >= 0 and column.max() < _WIDEST_RANGE:
        return np.asarray(_look_up(range(int(column.max()) + 1), numbers).take(column))
    distinct, places = np.unique(column, return_inverse=True)
    return _look_up(distinct.tolist(), numbers)[places]


def _can_be_saved(symbol: Any) -> bool:
    if isinstance(symbol, tuple):
        return all(map(_can_be_saved, symbol))
    return symbol is None or isinstance(symbol, str | int | float | np.integer | np.floating)


def _as_symbol(saved: Any) -> Any:
    return tuple(map(_as_symbol, saved)) if isinstance(saved, list) else saved
