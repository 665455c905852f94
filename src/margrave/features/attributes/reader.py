"""Number each token's attributes, and collect them as rows."""

import functools
import itertools
from collections.abc import Callable
from typing import Any

from margrave._core.threads import pipeline, stretches
from margrave._jit import EMPTY, Floats, Ids, Ints, Record, fresh, helper, inline, objects, resize
from margrave._jit.arrays import Bytes, Float64s, Int64s, signed, unsigned
from margrave._jit.decorators import kernel, kernel_with_gil
from margrave._jit.simd import span
from margrave.features.attributes.flattening import (
    FLAG,
    NAME,
    NUMBER,
    VECTOR,
    Attributes,
    attribute_at,
    clear,
    flatten,
)
from margrave.features.categories import Categories
from margrave.features.encoder import Batch
from margrave.features.text import composition
from margrave.features.vocabulary import Vocabulary, find_each, number_text

_AT_ONCE = 200  # attributes; enough for their look-ups to wait for memory together
_AHEAD, _SAMPLE, _A_PIECE = 2, 4000, 2048  # tokens


def component_names(key: str, length: int) -> list[str]:
    return [f"{key}:{k}" for k in range(length)]


class Reader(Record):
    """The kernel calls its public methods for the attributes that it cannot number itself."""

    found: Attributes
    vocabulary: Vocabulary
    learn: bool
    keeps_zeros: bool
    respells: bool  # values as its `categories` say
    categorical: Vocabulary  # their keys
    expects_vectors: bool  # under some keys, which training settled
    classes: Bytes = EMPTY  # of characters; fetched when some text needs them
    vector_keys: Vocabulary = fresh(Vocabulary)  # those met so far, as they were spelled
    vector_starts: Ints = fresh(Ints)  # for each, where its attributes begin and end in the next
    vector_attributes: Ids = fresh(Ids)
    numbers: Ints = fresh(Ints)  # of the attributes found
    n_numbered: int = 0  # of those
    n_components: int = 0  # of their vectors
    indices: Ids = fresh(Ids)
    values: Floats = fresh(Floats)  # stays empty while all are 1

    def __init__(self, encoder: Any, learn: bool) -> None:
        self.vector_lengths: dict[str, int] = encoder.vector_lengths
        categories: Categories | None = None if learn else encoder.categories
        self.categories = categories or Categories({}, ())
        as_trained = functools.partial(self.categories.as_trained, attributes=encoder.vocabulary)
        as_category = as_trained if self.categories.has_numerals else None
        self.new_found = functools.partial(
            Attributes, encoder.keeps_zeros, encoder.composes, as_category
        )
        super().__init__(
            found=self.new_found(),
            vocabulary=encoder.vocabulary,
            learn=learn,
            keeps_zeros=encoder.keeps_zeros,
            respells=categories is not None,
            categorical=self.categories.keys,
            expects_vectors=bool(self.vector_lengths) and not learn,
        )

    def read(self, batch: Batch, indptr: Int64s) -> None:
        """Replace the rows by those of a batch."""
        self.found.batch, sequences, starts = batch, batch.sequences, batch.starts
        if len(sequences) == 1:  # the same, sooner
            return _read_sequences(self, id(sequences), starts, 0, 1, indptr)
        if batch.n_threads > 1 and starts[-1] > _A_PIECE:
            return self._read_on_threads(batch, indptr)
        for first, last in stretches(0, len(sequences)):
            _read_sequences(self, id(sequences), starts, first, last, indptr)
            self._make_room(starts, last)

    def _read_on_threads(self, batch: Batch, indptr: Int64s) -> None:
        """One thread holds the GIL and flattens a piece, while the other numbers the one before."""

        def flattened(found: Attributes, cut: tuple[int, int]) -> Callable[[], None]:
            found.batch = batch
            _flatten_sequences(found, id(batch.sequences), batch.starts, *cut, indptr)
            return functools.partial(number, found, *cut)

        def number(found: Attributes, first: int, last: int) -> None:
            self.found = found
            _number_sequences(self, batch.starts, first, last, indptr)
            self._make_room(batch.starts, last)

        buffers = itertools.cycle([self.found, self.new_found()])
        pipeline(map(flattened, buffers, batch.cuts(_A_PIECE)))

    def _make_room(self, starts: Int64s, n_read: int) -> None:
        expected = self.indices.size * int(starts[-1]) // max(int(starts[n_read]), _SAMPLE)
        if expected > len(self.indices.data):  # at once, as doubling would copy it all again
            self.indices.grow(expected)

    def fetch_classes(self) -> None:
        self.classes = composition.combining_classes()

    def number_composed(self, k: int) -> int:
        return self._number(self.found.name(k).decode())

    def number_respelled(self, k: int) -> int:
        """Hold a dict's entry to training, which may change both its name and its value."""
        found = self.found
        name, origin, number = found.name(k), found.origins.data[k], float(found.values.data[k])
        given: Any = bool(number) if origin == FLAG else number
        if origin >= 0:
            name, given = name[:origin], name[origin + 1 :].decode()
        key = composition.composed(name.decode())
        value = self.categories.as_trained(key, given, self.vocabulary)
        is_text = isinstance(value, str)
        found.values.data[k] = 1.0 if is_text else value
        return self._number(f"{key}:{value}" if is_text else key)

    def meet_vector(self, k: int) -> int:
        """Note the attributes of a new key's vector, and return the key's number, or -1."""
        given, length = self.found.name(k).decode(), int(self.found.values.data[k])
        key = composition.composed(given) if self.found.composes else given
        if self.learn:
            self.vector_lengths.setdefault(key, length)
        if key not in self.vector_lengths:
            return -1
        if length != self.vector_lengths[key]:
            raise ValueError(
                f"{self.found.place()}, key {key!r} has {length} numbers, but the first such "
                f"vector in training had {self.vector_lengths[key]}"
            )
        first = self.vector_attributes.size
        self.vector_attributes.extend(
            self.vocabulary.number(component_names(key, length), self.learn)
        )
        self.vector_starts.extend([first, first + length])
        return int(self.vector_keys.number([given], learn=True)[0])

    def require_no_vector(self, k: int) -> None:
        """Refuse a number that has no attribute, if its key had vectors."""
        if (key := composition.composed(self.found.name(k).decode())) in self.vector_lengths:
            raise ValueError(
                f"{self.found.place()}, key {key!r} is a number, but in training it was a vector "
                f"of {self.vector_lengths[key]}"
            )

    def _number(self, name: str) -> int:
        return int(self.vocabulary.number([composition.composed(name)], self.learn)[0])


@kernel_with_gil
def _read_sequences(
    reader: Reader, sequences: int, starts: Int64s, first: int, last: int, indptr: Int64s
) -> None:
    found = reader.found
    reader.indices.size = indptr[starts[first]]
    reader.values.size = min(reader.values.size, reader.indices.size)
    for index in range(first, last):
        sequence = _open_sequence(found, sequences, index)
        ends, done = span(indptr, starts[index] + 1, starts[index + 1] - starts[index]), 0
        clear(found)
        for position in range(len(ends)):
            _flatten_token(found, sequence, position, ends)
            if found.ends.size >= _AT_ONCE or position + 1 == len(ends):
                reader.n_numbered = reader.n_components = 0
                _number_tokens(reader, ends, done, position + 1)
                clear(found)
                done = position + 1


@kernel_with_gil
def _flatten_sequences(
    found: Attributes, sequences: int, starts: Int64s, first: int, last: int, indptr: Int64s
) -> None:
    clear(found)
    for index in range(first, last):
        sequence = _open_sequence(found, sequences, index)
        ends = span(indptr, starts[index] + 1, starts[index + 1] - starts[index])
        for position in range(len(ends)):
            _flatten_token(found, sequence, position, ends)


@kernel
def _number_sequences(
    reader: Reader, starts: Int64s, first: int, last: int, indptr: Int64s
) -> None:
    reader.n_numbered = reader.n_components = 0
    for index in range(first, last):
        reader.found.sequence = index
        ends, done = span(indptr, starts[index] + 1, starts[index + 1] - starts[index]), 0
        for position in range(len(ends)):
            if ends[position] - reader.n_numbered >= _AT_ONCE or position + 1 == len(ends):
                _number_tokens(reader, ends, done, position + 1)
                done = position + 1


@inline
def _open_sequence(found: Attributes, sequences: int, index: int) -> Any:
    sequence = objects.item(sequences, objects.LIST, index)
    sequence = objects.steady_list(sequence, found.held, objects.SEQUENCE)
    found.sequence = index
    objects.prefetch_items(sequence)
    return sequence


@inline
def _flatten_token(found: Attributes, sequence: int, position: int, ends: Int64s) -> None:
    found.token, later = position, min(position + _AHEAD, len(ends) - 1)
    objects.prefetch_items(objects.item(sequence, objects.LIST, later))
    flatten(found, objects.item(sequence, objects.LIST, position))
    ends[position] = found.ends.size


@helper
def _number_tokens(reader: Reader, ends: Int64s, first: int, last: int) -> None:
    """Store some tokens' rows. Each one's end, among the attributes found, becomes its row's."""
    found, vocabulary, begin = reader.found, reader.vocabulary, reader.n_numbered
    numbers, size = resize(reader.numbers, ends[last - 1]), ends[last - 1] - begin
    at, name_ends = found.ends.data[begin - 1] if begin else 0, span(found.ends.data, begin, size)
    find_each(vocabulary, found.text.data, at, name_ends, span(numbers, begin, size))
    origins, is_hashed = found.origins.data, vocabulary.bucket_mask != 0
    for token in range(first, last):
        found.token, count = token, ends[token] - begin
        for k in range(unsigned(begin), unsigned(ends[token])):
            if origins[k] == VECTOR:
                reader.n_components += _store_vector(reader, signed(k), reader.n_components)
                numbers[k] = -1
            elif numbers[k] < 0 or is_hashed:  # a known name is composed; a bucket proves nothing
                numbers[k] = _number_new(reader, signed(k))
        values = span(found.values.data, begin, count)
        _store(reader, span(numbers, begin, count), values, reader.keeps_zeros)
        begin, ends[token] = ends[token], reader.indices.size
    reader.n_numbered = begin


@helper
def _store_vector(reader: Reader, k: int, first: int) -> int:
    """Take the place of its first component, and return its length."""
    found, starts = reader.found, reader.vector_starts
    key = number_text(reader.vector_keys, attribute_at(found, k)[0], False)
    length = signed(found.values.data[k])
    if key < 0 or starts.data[2 * key + 1] - starts.data[2 * key] != length:
        key = reader.meet_vector(k)
    if key >= 0:
        attributes = span(reader.vector_attributes.data, starts.data[2 * key], length)
        _store(reader, attributes, span(found.components.data, first, length), True)
    return length


@helper
def _number_new(reader: Reader, k: int) -> Any:
    found, vocabulary = reader.found, reader.vocabulary
    name, origin = attribute_at(found, k)
    is_lost = origin == NUMBER and reader.numbers.data[k] < 0 and found.values.data[k] != 0
    if is_lost and reader.expects_vectors:
        reader.require_no_vector(k)
    may_respell = reader.respells and origin != NAME
    if may_respell:
        is_text = origin >= 0
        key = span(name, 0, origin) if is_text else name
        if (is_text or found.has_numerals) and number_text(reader.categorical, key, False) >= 0:
            return reader.number_respelled(k)
        if is_text and number_text(vocabulary, key, False) >= 0:  # it had numbers
            return reader.number_respelled(k)
    if found.values.data[k] == 0 and not (reader.keeps_zeros or may_respell):
        return -1
    if found.composes and not composition.is_latin(name):
        if not len(reader.classes):
            reader.fetch_classes()
        if not composition.is_surely_composed(name, reader.classes):
            return reader.number_respelled(k) if may_respell else reader.number_composed(k)
    return number_text(vocabulary, name, True) if reader.learn else reader.numbers.data[k]


@inline
def _store(reader: Reader, attributes: Any, values: Float64s, keeps_zeros: bool) -> None:
    """Append the known attributes. The others are written too, to avoid a branch."""
    first, has_values = reader.indices.size, reader.values.size > 0
    indices, size = span(resize(reader.indices, first + len(attributes)), first, len(attributes)), 0
    for k in range(len(attributes)):
        is_kept = (attributes[k] >= 0) & ((values[k] != 0) | keeps_zeros)
        indices[unsigned(size)] = attributes[k]
        size, has_values = size + is_kept, has_values | (is_kept & (values[k] != 1))
    reader.indices.size = first + size
    if has_values:
        at, stored = reader.values.size, resize(reader.values, first + size)
        stored[at:first] = 1.0
        for k in range(len(attributes)):
            stored[unsigned(first)] = values[k]
            first += (attributes[k] >= 0) & ((values[k] != 0) | keeps_zeros)
