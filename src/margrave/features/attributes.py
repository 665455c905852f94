"""The user's own features: a dict, or a list of attribute strings, for each token.

Compiled code reads strings and numbers. Whatever else it meets, it hands to Python, which flattens
it or says what is wrong with it.
"""

import contextlib
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from typing import Any, Self

import numpy as np

from margrave._core.missing import has_mask, is_masked
from margrave._core.threads import stretches
from margrave._jit import EMPTY, Floats, Ids, Record, append, fresh, helper, inline, objects, resize
from margrave._jit.arrays import Bytes, Float64s, Int32s, Int64s, signed
from margrave._jit.buffers import Text
from margrave._jit.decorators import kernel_with_gil
from margrave._jit.simd import LANES, span
from margrave.features.categories import Categories
from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import LARGEST_VALUE, VALUE_RULE, Rows, is_usable
from margrave.features.text import composition
from margrave.features.vocabulary import Vocabulary, extend, number_text

_COLON = ord(":")
_DEEPEST = 32  # dicts within dicts
_LONGEST = 4096  # bytes of a name that is read without holding it
# The kernel converts only these, as ``float`` also takes NumPy's complex numbers and dates.
_NUMBERS = float, bool, int, *(np.dtype(code).type for code in "df?lqiehbLQIHB")
_NUMBER_TYPES = np.array(list(map(id, _NUMBERS)), np.int64)


class AttributeEncoder(Encoder):
    keeps_zeros = False  # rows list the attributes whose value is 0 too
    categories: Categories | None = None  # `rank` finds them; CRFsuite's models and 0.1's have none

    def __init__(
        self, vocabulary: Vocabulary, vector_lengths: dict[str, int], composes: bool = True
    ) -> None:
        """Unless it ``composes``, names are taken as 0.1 and CRFsuite take them."""
        self.vocabulary, self.vector_lengths, self.composes = vocabulary, vector_lengths, composes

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
        (rows,), size = encoded, len(self.vocabulary)
        if self.composes and not self.vocabulary.bucket_mask:  # a hashed model keeps no text
            earlier = self.categories or Categories({}, ())
            counts = np.bincount(rows.indices, minlength=size)
            self.categories = earlier.including(self.vocabulary, counts, *n_fixed)
        kept = rows.rank(size, min_count, *n_fixed)
        self.vocabulary = self.vocabulary.subset(kept)

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return self.vocabulary.strings(attributes)

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        if not self.vocabulary.bucket_mask:
            return []
        exact = AttributeEncoder(Vocabulary(), dict(self.vector_lengths), self.composes)
        exact.encode(batch, learn=True)
        names = exact.names(table, range(len(exact.vocabulary)))
        return list(zip(self.vocabulary.number(names, learn=False).tolist(), names, strict=True))

    def keys(self) -> list[Int64s]:
        return [self.vocabulary.keys()]

    def subset(self, kept: Sequence[Int64s]) -> Self:
        vocabulary = self.vocabulary.subset(kept[0])
        vector_lengths = {
            key: length
            for key, length in sorted(self.vector_lengths.items())
            if (vocabulary.number(_component_names(key, length), learn=False) >= 0).any()
        }
        new = type(self)(vocabulary, vector_lengths, self.composes)
        new.categories = self.categories.among(vocabulary) if self.categories else None
        return new

    def state(self) -> dict[str, Any]:
        own = {"vector_lengths": self.vector_lengths, "composes": self.composes}
        categories = {"categories": self.categories.state()} if self.categories else {}
        return self.vocabulary.state() | own | categories

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vector_lengths, composes = dict(state["vector_lengths"].items()), state.get("composes")
        self = cls(Vocabulary.from_state(state), vector_lengths, bool(composes))
        if "categories" in state:
            self.categories = Categories.from_state(state["categories"])
        return self


def _component_names(key: str, length: int) -> list[str]:
    return [f"{key}:{k}" for k in range(length)]


def _is_real(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    return kind in "biuf" and hasattr(value, "__float__") and getattr(value, "shape", ()) == ()


class _Reader(Record):
    """Collects rows. The kernel calls its public methods for what it cannot read itself."""

    vocabulary: Vocabulary
    learn: bool
    keeps_zeros: bool
    composes: bool
    respells: bool  # values as its `categories` say; the next two fields are theirs
    categorical: Vocabulary
    has_numerals: bool
    classes: Bytes = EMPTY  # of characters; fetched when some text needs them
    number_types: Int64s = _NUMBER_TYPES
    plain_type: int = id(dict)  # of the latest token that `is_plain`
    held: int  # the id of `holder`
    indices: Ids = fresh(Ids)
    values: Floats = fresh(Floats)  # stays empty while all are 1
    name: Text = fresh(lambda: Text(data=np.empty(_LONGEST + LANES, np.uint8)))
    cursor: Int64s = fresh(lambda: np.zeros(3, np.int64))
    sequence: int = 0
    token: int = 0

    def __init__(self, encoder: AttributeEncoder, learn: bool) -> None:
        self.vector_lengths, self.holder = encoder.vector_lengths, objects.holder()
        self.categories = categories = None if learn else encoder.categories
        super().__init__(
            vocabulary=encoder.vocabulary,
            learn=learn,
            keeps_zeros=encoder.keeps_zeros,
            composes=encoder.composes,
            respells=categories is not None,
            categorical=categories.keys if categories else Vocabulary(),
            has_numerals=categories is not None and categories.has_numerals,
            held=id(self.holder),
        )
        self.batch: Batch
        self.spell: Callable[[Any], str] = composition.spelled if self.composes else format
        self.vectors: dict[str, Int32s] = {}  # the attributes of each embedding

    def is_plain(self, address: int) -> bool:
        """Say whether a token is a dict or a list whose class leaves the reading of it alone."""
        kind = type(objects.object_at(address))
        base, reader = (dict, "items") if issubclass(kind, dict) else (list, "__iter__")
        if getattr(kind, reader, None) is not getattr(base, reader):
            return False
        self.plain_type, self.plain_class = id(kind), kind  # which keeps the id its own
        return True

    def fetch_classes(self) -> None:
        self.classes = composition.combining_classes()

    def compose_name(self) -> None:
        name = composition.composed(self.name.used().tobytes().decode())
        self.name.fill(np.frombuffer(name.encode(), np.uint8))

    def read_other_token(self, address: int) -> None:
        token = objects.object_at(address)
        if isinstance(token, Mapping):
            for key, value in token.items():
                self._read(key, value)
        elif isinstance(token, list | Set | np.ndarray):
            for name in sorted(token, key=self.spell):
                if not is_masked(name):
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
        if not isinstance(key, str | numbers.Integral):
            self.refuse_name(id(key))
        spell = self.spell
        if self.categories and isinstance(value, str | numbers.Real | np.bool_):
            trained_key = composition.composed(spell(key))
            value = self.categories.as_trained(trained_key, value, self.vocabulary)
        if isinstance(value, str):
            self._add(f"{spell(key)}:{spell(value)}", 1.0)
        elif isinstance(value, Mapping):
            if depth == _DEEPEST:
                raise ValueError(f"{self._place()}, key {key!r:.40}: dicts nest over {depth} deep")
            for inner_key, inner_value in value.items():
                self._read(f"{spell(key)}:{spell(inner_key)}", inner_value, depth + 1)
        elif isinstance(value, Iterable) and getattr(value, "shape", None) != ():
            items: Any = sorted(value, key=spell) if isinstance(value, Set) else value
            items = items if hasattr(items, "__len__") else list(items)
            if all(isinstance(word, str) or is_masked(word) for word in items):
                for word in items:
                    self._read(key, word)
            else:
                self._add_vector(spell(key), self._numbers(key, items))
        elif not (has_mask(value) and np.ma.is_masked(value)):
            self._add(composition.spelled(key), float(self._numbers(key, value)))

    def _numbers(self, key: Any, value: Any) -> Any:
        """Return a number or a vector. One that is masked is missing, and so counts as 0."""
        filled = value.filled(0) if has_mask(value) else value
        dtype = getattr(value, "dtype", None)
        array = np.asarray(filled, dtype if isinstance(dtype, np.dtype) else object)
        if array.dtype == object and any(masked := list(map(is_masked, array.flat))):
            array = np.where(np.reshape(masked, array.shape), 0, array)
        is_real = array.dtype.kind in "biuf" or all(map(_is_real, array.flat))
        with contextlib.suppress(OverflowError):
            if is_real and array.ndim <= 1 and is_usable(array.astype(np.float64)).all():
                return array
        raise ValueError(f"{self._place()}, key {key!r} is {value!r:.60}: {VALUE_RULE}")

    def _add(self, name: Any, value: float) -> None:
        _add_name(self, id(name), value)

    def _add_vector(self, key: str, vector: Any) -> None:
        key = composition.composed(key) if self.composes else key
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
            names = _component_names(key, len(vector))
            self.vectors[key] = self.vocabulary.number(names, self.learn)
        _add_numbered(self, self.vectors[key], np.array(vector, np.float64))

    def _place(self) -> str:
        return self.batch.place(self.sequence, self.token)


@kernel_with_gil
def _read_sequences(
    reader: _Reader, sequences: int, starts: Int64s, first: int, last: int, indptr: Int64s
) -> None:
    held = reader.held
    for index in range(first, last):
        sequence, start = objects.item(sequences, objects.LIST, index), starts[index]
        sequence = objects.steady_list(sequence, held, objects.SEQUENCE)
        for position in range(starts[index + 1] - start):
            reader.sequence, reader.token = index, position
            token = objects.item(sequence, objects.LIST, position)
            kind = objects.kind_of(token)
            if objects.type_of(token) != reader.plain_type and not reader.is_plain(token):
                kind = 0
            if kind == objects.DICT:
                _read_dict(reader, objects.steady_dict(token, held, objects.TOKEN))
            elif kind == objects.LIST:
                _read_list(reader, token)
            else:
                reader.read_other_token(token)
            indptr[start + position + 1] = reader.indices.size


# Holding every name and value would cost a tenth of the time. So they are borrowed: no Python runs
# while one is in use, and one that needs Python is fetched again and held.


@inline
def _read_dict(reader: _Reader, token: int) -> None:
    cursor = reader.cursor
    position = cursor[0] = 0
    while objects.next_entry(token, cursor):
        if not _read_entry(reader, cursor[1], cursor[2]):
            cursor[0] = position
            if objects.next_held_entry(token, cursor, reader.held):
                reader.read_other_entry(cursor[1], cursor[2])
        position = cursor[0]


@inline
def _read_list(reader: _Reader, token: int) -> None:
    is_held = objects.MAY_LACK_GIL
    if is_held:
        token = objects.steady_list(token, reader.held, objects.TOKEN)
    for k in range(objects.length(token, objects.LIST)):
        valid, text = objects.utf8(objects.item(token, objects.LIST, k))
        if valid and len(text) <= _LONGEST:
            _read_text(reader, text, 1.0, 0)
        else:
            if not is_held:
                token, is_held = objects.steady_list(token, reader.held, objects.TOKEN), True
            _read_name(reader, objects.item(token, objects.LIST, k), 1.0)


@inline
def _read_entry(reader: _Reader, key: int, value: int) -> bool:
    """Read a string or a number, or say that Python must."""
    valid, name = objects.utf8(key)
    if not valid or len(name) > _LONGEST:
        return False
    key_size = len(name)
    if objects.kind_of(value) == objects.STRING:
        valid, word = objects.utf8(value)
        size = len(name) + 1 + len(word)
        if not valid or size > _LONGEST:
            return False
        joined, number = span(reader.name.data, 0, size), 1.0
        for k in range(len(name)):
            joined[k] = name[k]
        joined[len(name)], rest = _COLON, span(joined, len(name) + 1, len(word))
        for k in range(len(word)):
            rest[k] = word[k]
        name = joined
    else:
        number = objects.as_number(value, reader.number_types)
        if not abs(number) <= LARGEST_VALUE:
            return False
    return _read_text(reader, name, number, key_size)


@helper
def _read_name(reader: _Reader, name: int, value: float) -> None:
    valid, text = objects.utf8(name)
    if not valid:
        reader.refuse_name(name)
    _read_text(reader, text, value, 0)


@helper
def _read_text(reader: _Reader, text: Bytes, value: float, key_size: int) -> bool:
    """Store an attribute, unless it starts with a dict's key and Python may have to respell it."""
    attribute, is_stored = -1, value != 0 or reader.keeps_zeros
    # A known name is composed, so only a new one needs a look. A bucket proves nothing.
    if is_stored and (not reader.vocabulary.bucket_mask or composition.is_latin(text)):
        attribute = number_text(reader.vocabulary, text, False)
    if attribute < 0 and reader.respells and key_size:
        key, is_text = span(text, 0, key_size), key_size < len(text)
        if (is_text or reader.has_numerals) and number_text(reader.categorical, key, False) >= 0:
            return False
        if is_text and number_text(reader.vocabulary, key, False) >= 0:  # it had numbers
            return False
    if is_stored:
        _store(reader, attribute if attribute >= 0 else _number_new(reader, text), value)
    return True


@helper
def _number_new(reader: _Reader, borrowed: Bytes) -> Any:
    is_doubtful, name = reader.composes and not composition.is_latin(borrowed), reader.name
    if not (is_doubtful or reader.learn or reader.vocabulary.bucket_mask):
        return -1
    name.size = 0
    extend(name, borrowed)  # which may be there already
    if is_doubtful:
        if not len(reader.classes):
            reader.fetch_classes()
        if not composition.is_surely_composed(span(name.data, 0, name.size), reader.classes):
            reader.compose_name()
    return number_text(reader.vocabulary, span(name.data, 0, name.size), reader.learn)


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
