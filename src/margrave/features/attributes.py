"""The user's own features: a dict, or a list of attribute strings, for each token.

Compiled code reads strings and numbers. Whatever else it meets, it hands to Python, which flattens
it or says what is wrong with it.
"""

import contextlib
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any, Self

import numpy as np

from margrave._core.threads import stretches
from margrave._jit import Floats, Ids, Record, append, fresh, helper, objects, resize
from margrave._jit.arrays import Bytes, Float64s, Int32s, Int64s, signed
from margrave._jit.buffers import Text
from margrave._jit.decorators import kernel_with_gil
from margrave._jit.simd import span
from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import LARGEST_VALUE, VALUE_RULE, Rows, is_usable
from margrave.features.vocabulary import Vocabulary, extend, number_text

_COLON = ord(":")
_DEEPEST = 32  # dicts within dicts
_REAL = numbers.Real | np.bool_


class AttributeEncoder(Encoder):
    keeps_zeros = False  # rows list the attributes whose value is 0 too

    def __init__(self, vocabulary: Vocabulary, vector_lengths: dict[str, int]) -> None:
        self.vocabulary, self.vector_lengths = vocabulary, vector_lengths

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        reader, indptr = _Reader(self, learn), np.zeros(batch.starts[-1] + 1, np.int64)
        reader.batch = batch
        for first, last in stretches(0, len(batch.sequences)):
            _read_sequences(reader, id(batch.sequences), batch.starts, first, last, indptr)
        return [Rows(indptr=indptr, indices=reader.indices.used(), values=reader.values.used())]

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        reader, rows = _Reader(self, learn=False), Rows.blank(most_tokens).but(is_refilled=True)

        def refill(batch: Batch) -> None:
            reader.batch, reader.indices.size, reader.values.size = batch, 0, 0
            sequences, starts, _ = batch
            _read_sequences(reader, id(sequences), starts, 0, len(sequences), rows.indptr)
            if rows.indices is not reader.indices.data:
                rows.indices = reader.indices.data
            if reader.values.size or len(rows.values):
                rows.values = reader.values.used()

        return [rows], refill

    def n_attributes(self) -> list[int]:
        return [len(self.vocabulary)]

    def rank(self, encoded: list[Rows], min_count: int, n_fixed: list[int]) -> None:
        kept = encoded[0].rank(len(self.vocabulary), min_count, *n_fixed)
        self.vocabulary = self.vocabulary.subset(kept)

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return self.vocabulary.strings(attributes)

    def state(self) -> dict[str, Any]:
        return self.vocabulary.state() | {"vector_lengths": self.vector_lengths}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Vocabulary.from_state(state), dict(state["vector_lengths"].items()))


class _Reader(Record):
    """Collects rows. The kernel calls its public methods for what it cannot read itself."""

    vocabulary: Vocabulary
    learn: bool
    keeps_zeros: bool
    indices: Ids = fresh(Ids)
    values: Floats = fresh(Floats)  # stays empty while all are 1
    name: Text = fresh(Text)
    cursor: Int64s = fresh(lambda: np.zeros(3, np.int64))
    sequence: int = 0
    token: int = 0

    def __init__(self, encoder: AttributeEncoder, learn: bool) -> None:
        vocabulary, self.vector_lengths = encoder.vocabulary, encoder.vector_lengths
        super().__init__(vocabulary=vocabulary, learn=learn, keeps_zeros=encoder.keeps_zeros)
        self.batch: Batch
        self.vectors: dict[str, Int32s] = {}  # the attributes of each embedding

    def read_other_token(self, address: int) -> None:
        token = objects.object_at(address)
        if isinstance(token, Mapping):
            for key, value in token.items():
                self._read(key, value)
        elif isinstance(token, Set | np.ndarray):
            for name in sorted(token, key=str):
                self._add(name, 1.0)
        else:
            raise TypeError(
                f"{self._place()} is {token!r:.40}, but this model takes a dict or a list of "
                "attribute strings for each token (a tuple would be columns of text)"
            )

    def read_other_entry(self, key: int, value: int) -> None:
        self._read(objects.object_at(key), objects.object_at(value))

    def refuse_name(self, address: int) -> None:
        raise TypeError(
            f"{self._place()}: an attribute's name must be a string of valid Unicode, not "
            f"{objects.object_at(address)!r:.40}"
        )

    def _read(self, key: Any, value: Any, depth: int = 1) -> None:
        key = str(key) if isinstance(key, numbers.Integral) else key
        if not isinstance(key, str):
            self.refuse_name(id(key))
        if isinstance(value, str):
            self._add(f"{key}:{value}", 1.0)
        elif isinstance(value, Mapping):
            if depth == _DEEPEST:
                raise ValueError(f"{self._place()}, key {key!r:.40}: dicts nest over {depth} deep")
            for inner_key, inner_value in value.items():
                self._read(f"{key}:{inner_key}", inner_value, depth + 1)
        elif isinstance(value, Iterable) and getattr(value, "shape", None) != ():
            items = sorted(value, key=str) if isinstance(value, Set) else value
            items = items if hasattr(items, "__len__") else list(items)
            if all(isinstance(word, str) for word in items):
                for word in items:
                    self._add(f"{key}:{word}", 1.0)
            else:
                self._add_vector(key, self._numbers(key, items))
        else:
            self._add(key, float(self._numbers(key, value)))

    def _numbers(self, key: str, value: Any) -> Any:
        array = np.asarray(value, dtype=getattr(value, "dtype", object))
        is_real = array.dtype.kind in "biuf" or all(isinstance(x, _REAL) for x in array.flat)
        with contextlib.suppress(OverflowError):
            if is_real and array.ndim <= 1 and is_usable(array.astype(np.float64)).all():
                return array
        raise ValueError(f"{self._place()}, key {key!r} is {value!r:.60}: {VALUE_RULE}")

    def _add(self, name: Any, value: float) -> None:
        _add_name(self, id(name), value)

    def _add_vector(self, key: str, vector: Any) -> None:
        if self.learn:
            self.vector_lengths.setdefault(key, len(vector))
        if key not in self.vector_lengths:
            return
        if len(vector) != self.vector_lengths[key]:
            raise ValueError(
                f"{self._place()}, key {key!r} has {len(vector)} numbers, but the first such "
                f"vector in training had {self.vector_lengths[key]}"
            )
        if key not in self.vectors:
            self._add(key, 0.0)  # checks the name
            names = [f"{key}:{k}" for k in range(len(vector))]
            self.vectors[key] = self.vocabulary.number(names, self.learn)
        _add_numbered(self, self.vectors[key], np.array(vector, np.float64))

    def _place(self) -> str:
        return self.batch.place(self.sequence, self.token)


@kernel_with_gil
def _read_sequences(
    reader: _Reader, sequences: int, starts: Int64s, first: int, last: int, indptr: Int64s
) -> None:
    for index in range(first, last):
        sequence, start = objects.item(sequences, objects.LIST, index), starts[index]
        for position in range(starts[index + 1] - start):
            reader.sequence, reader.token = index, position
            token = objects.item(sequence, objects.LIST, position)
            kind = objects.kind_of(token)
            if kind == objects.DICT:
                reader.cursor[0] = 0
                while objects.next_entry(token, reader.cursor):
                    _read_entry(reader, reader.cursor[1], reader.cursor[2])
            elif kind == objects.LIST:
                for k in range(objects.length(token, kind)):
                    _read_name(reader, objects.item(token, kind, k), 1.0)
            else:
                reader.read_other_token(token)
            indptr[start + position + 1] = reader.indices.size


@helper
def _read_entry(reader: _Reader, key: int, value: int) -> None:
    valid, name = objects.utf8(key)
    if valid and objects.kind_of(value) == objects.STRING:
        valid, word = objects.utf8(value)
        if valid:
            reader.name.size = 0
            extend(reader.name, name)
            append(reader.name, _COLON)
            extend(reader.name, word)
            _read_text(reader, span(reader.name.data, 0, reader.name.size), 1.0)
            return
    elif valid:
        number = objects.as_number(value)
        if abs(number) <= LARGEST_VALUE:
            _read_text(reader, name, number)
            return
    reader.read_other_entry(key, value)


@helper
def _read_name(reader: _Reader, name: int, value: float) -> None:
    valid, text = objects.utf8(name)
    if not valid:
        reader.refuse_name(name)
    _read_text(reader, text, value)


@helper
def _read_text(reader: _Reader, text: Bytes, value: float) -> None:
    if value != 0 or reader.keeps_zeros:
        _store(reader, number_text(reader.vocabulary, text, reader.learn), value)


@helper
def _store(reader: _Reader, attribute: int, value: float) -> None:
    if attribute < 0:
        return
    append(reader.indices, attribute)
    if value != 1 or reader.values.size:
        n_stored = reader.values.size
        values = resize(reader.values, reader.indices.size)
        for k in range(n_stored, reader.indices.size - 1):
            values[k] = 1.0
        values[reader.indices.size - 1] = value


@kernel_with_gil
def _add_name(reader: _Reader, name: int, value: float) -> None:
    _read_name(reader, name, value)


@kernel_with_gil
def _add_numbered(reader: _Reader, attributes: Int32s, values: Float64s) -> None:
    for k in range(len(attributes)):
        _store(reader, signed(attributes[k]), values[k])
