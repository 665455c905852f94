"""A pretrained vector for each word. The sizes here were chosen on development data."""

import contextlib
import functools
import io
import os
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core import checks
from margrave._core.public import public
from margrave._core.warnings import warn
from margrave._jit import kernel, store
from margrave._jit.arrays import Bytes, Float32s, Int32s
from margrave._jit.simd import span
from margrave.features.encoder import Batch
from margrave.features.extractors import hub
from margrave.features.extractors.base import Column, Extractor, Input, checked_column
from margrave.features.extractors.fixed import FixedEncoder
from margrave.features.extractors.windows import windowed
from margrave.features.extractors.words import distinct_words
from margrave.features.rows import DenseRows
from margrave.features.text.composition import composed
from margrave.features.vocabulary import Vocabulary
from margrave.formats.model_file import read_model, write_model

_RECIPE = 1  # counts the changes to `_reduced`
_LENGTH = 2.0  # of a word's vector, beside about 5 for its flags
_NEIGHBOURS = 8  # the components that the word before and the word after add
_SAMPLED_ROWS, _ROWS_AT_ONCE = 8192, 4096
_ZERO, _MOST = 128, 127  # a component is stored in a byte
_LONGEST_WORD = 24  # characters; the rest of an address says nothing, and is slow to cut
_MOST_REMEMBERED = 2**16  # words


@public("margrave.features")
@dataclass(frozen=True)
class Vectors(Extractor):
    """Give each word a pretrained vector, and the leading components of its neighbours'.

    A model keeps the vectors' principal components, at a byte each. So it predicts with no
    network and no neural runtime.

    Parameters
    ----------
    source : str or path-like
        A word2vec or GloVe file; or a Hugging Face model, by its name or its folder. A word's
        vector is then the mean of its pieces' rows in that model's input table.
    size : int, default=96
        The most components to keep.
    max_words : int, default=200_000
        Of a file, keep the first so many words, and any others that the training data has.
    revision : str, optional
        A branch, tag or commit of the Hugging Face model.
    column : int or str, default=0
        Where tokens have their words, if they are tuples, rows of a data frame or dicts.

    Examples
    --------
    >>> features = Vectors("sentence-transformers/all-MiniLM-L6-v2")
    """

    source: Any
    size: int = 96
    max_words: int = 200_000
    revision: str | None = None
    column: Column = 0

    def __post_init__(self) -> None:
        if not isinstance(self.source, str | os.PathLike):
            raise TypeError(f"Vectors takes a path or a model's name, not {self.source!r:.40}")
        object.__setattr__(self, "source", os.fspath(self.source))
        checks.integer("size", self.size)
        checks.integer("max_words", self.max_words)
        checked_column(self.column)

    def _encoder(self, given: Input) -> "VectorEncoder":
        column = given.place_of(self.column)
        if not os.path.isfile(self.source):
            model = hub.Pretrained.named(self.source, self.revision)
            read = _of_model if model.revision else _of_model.__wrapped__  # a folder may change
            return VectorEncoder(*read(model, self.size), column, model if model.revision else None)
        from margrave.formats.word_vectors import read_word_vectors

        seen = set(distinct_words(given.batch, column)[0])
        wanted = seen.union(map(str.lower, seen))
        words, vectors = read_word_vectors(self.source, self.max_words, wanted)
        rows = dict(reversed(list(zip(map(composed, words), range(len(words)), strict=True))))
        if wanted.union(map(str.capitalize, seen)).isdisjoint(rows):
            warn(f"{self.source} has a vector for no word of the training data")
        (vocabulary := Vocabulary()).number(list(rows), learn=True)
        return VectorEncoder(
            _reduced(vectors[list(rows.values())], self.size), _Listed(vocabulary), column
        )


class _Table(NamedTuple):
    codes: Any  # rows × components
    steps: Float32s  # of each row's codes


class _Pieces:
    """Finds a word's rows with a model's tokeniser."""

    def __init__(self, text: str) -> None:
        self.text, self.tokenizer = text, hub.piece_tokenizer(text)
        self.n_rows: int = 1 + max(self.tokenizer.get_vocab().values())

    def __reduce__(self) -> Any:
        return type(self), (self.text,)

    def rows_of(self, words: list[str]) -> tuple[Any, Any]:
        return hub.pieces_of(self.tokenizer, [word[:_LONGEST_WORD] for word in words])

    def state(self) -> dict[str, Any]:
        return {"tokenizer": np.frombuffer(self.text.encode(), np.uint8)}


class _Listed:
    """Finds a word's row in a list: as it is spelled, or else in lower case, or with a capital."""

    def __init__(self, words: Vocabulary) -> None:
        self.words, self.n_rows = words, len(words)

    def rows_of(self, words: list[str]) -> tuple[Any, Any]:
        rows = self.words.number(words, learn=False)
        for respell in str.lower, str.capitalize:
            lost = np.flatnonzero(rows < 0)
            rows[lost] = self.words.number([respell(words[k]) for k in lost.tolist()], learn=False)
        return rows[rows >= 0], np.flatnonzero(rows >= 0)

    def state(self) -> dict[str, Any]:
        return {"words": self.words.state()}


@functools.lru_cache(maxsize=2)
def _of_model(model: hub.Pretrained, size: int) -> tuple[_Table, _Pieces]:
    """A commit's table takes a second to reduce, so it is kept beside the compiled code."""
    pieces, name = _Pieces(model.tokenizer()), f"vectors-{model.revision}-{size}-{_RECIPE}"
    if model.revision and (stored := store.read(name)):
        return _Table(**read_model(io.BytesIO(stored))), pieces
    table = _reduced(model.input_table(pieces.n_rows), size)
    if model.revision:
        write_model(file := io.BytesIO(), table._asdict())
        with contextlib.suppress(OSError):
            store.write(name, file.getvalue())
    return table, pieces


def _reduced(vectors: Any, size: int) -> _Table:
    """Centre vectors, keep their principal components, and round those."""
    sample = vectors[:: 1 + len(vectors) // _SAMPLED_ROWS].astype(np.float32)
    sample -= (mean := sample.mean(axis=0))
    axes = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, : -size - 1 : -1])
    table = _Table(
        np.empty((len(vectors), axes.shape[1]), np.uint8), np.empty(len(vectors), np.float32)
    )
    for first in range(0, len(vectors), _ROWS_AT_ONCE):
        own = slice(first, first + _ROWS_AT_ONCE)
        reduced = np.asarray(vectors[own], np.float32) @ axes - mean @ axes
        steps = table.steps[own] = np.abs(reduced).max(axis=1).clip(1e-20) / _MOST
        table.codes[own] = np.rint(reduced / steps[:, None]) + _ZERO
    return table


class VectorEncoder(FixedEncoder):
    kind = "vectors"

    def __init__(
        self, table: _Table, finder: _Pieces | _Listed, column: Column, source: Any = None
    ) -> None:
        self.table, self.finder, self.column, self.source = table, finder, column, source
        size = table.codes.shape[1]
        self.widths = {0: size} | dict.fromkeys((-1, 1), min(size, _NEIGHBOURS))
        self.titles = [f"vector[{shift}]:{k}" for shift, n in self.widths.items() for k in range(n)]
        self._recent: dict[str, bytes] = {}

    def rows(self, batch: Batch) -> DenseRows:
        words, numbers = distinct_words(batch, self.column)
        return windowed(self._vectors(words), numbers, batch.starts, self.widths)

    def _vectors(self, words: list[str]) -> Any:
        if len(recent := self._recent) > _MOST_REMEMBERED:
            recent = self._recent = {}  # other threads may be reading the old one
        size = self.widths[0]
        if new := list(set(words).difference(recent)):
            rows, owners = (np.array(own, np.int32) for own in self.finder.rows_of(new))
            checks.indices("the word pieces", rows, len(self.table.steps))
            sums = np.zeros((len(new), size), np.float32)
            _add_rows(self.table.codes.ravel(), self.table.steps, rows, owners, sums.ravel(), size)
            sums *= _LENGTH / np.sqrt(np.einsum("ij,ij->i", sums, sums)).clip(1e-20)[:, None]
            recent.update(zip(new, sums.view(f"V{4 * size}").ravel().tolist(), strict=True))
        joined = bytearray().join(map(recent.__getitem__, words))
        return np.frombuffer(joined, np.float32).reshape(-1, size)

    def state(self) -> dict[str, Any]:
        return (
            self.table._asdict()
            | self.finder.state()
            | {"column": self.column, "source": self.source}
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        table = _Table(
            np.ascontiguousarray(state["codes"], np.uint8), state["steps"].astype(np.float32)
        )
        finder: _Listed | _Pieces
        if "words" in state:
            finder = _Listed(Vocabulary.from_state(state["words"]))
        else:
            finder = _Pieces(state["tokenizer"].tobytes().decode())
        is_sound = table.codes.ndim == 2 and table.codes.size and np.isfinite(table.steps).all()
        if not (is_sound and table.steps.shape == table.codes.shape[:1] == (finder.n_rows,)):
            raise ValueError("its vectors do not fit their words")
        source = state["source"] and hub.Pretrained.from_state(state["source"])
        return cls(table, finder, checked_column(state["column"]), source)


@kernel
def _add_rows(
    codes: Bytes, steps: Float32s, rows: Int32s, owners: Int32s, sums: Float32s, size: int
) -> None:
    for k in range(len(rows)):
        source, target = span(codes, rows[k] * size, size), span(sums, owners[k] * size, size)
        step = steps[rows[k]]
        for component in range(size):
            target[component] += step * (np.float32(source[component]) - np.float32(_ZERO))
