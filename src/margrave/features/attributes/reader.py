"""Number each token's attributes, and collect them as rows."""

from typing import Any

import numpy as np

from margrave._core.threads import stretches
from margrave._jit import EMPTY, Floats, Ids, Ints, Record, fresh, helper, inline, objects, resize
from margrave._jit.arrays import Bytes, Float64s, Int32s, Int64s, signed, unsigned
from margrave._jit.decorators import kernel_with_gil
from margrave._jit.simd import span
from margrave.features.attributes.flattening import (
    FLAG,
    NAME,
    VECTOR,
    Attributes,
    attribute_at,
    flatten,
)
from margrave.features.categories import Categories
from margrave.features.encoder import Batch
from margrave.features.text import composition
from margrave.features.vocabulary import Vocabulary, find_each, number_text


def component_names(key: str, length: int) -> list[str]:
    return [f"{key}:{k}" for k in range(length)]


class Reader(Record):
    """The kernel calls its public methods for the attributes that it cannot number itself."""

    found: Attributes
    vocabulary: Vocabulary
    learn: bool
    keeps_zeros: bool
    respells: bool  # values as its `categories` say; the next two fields are theirs
    categorical: Vocabulary
    has_numerals: bool
    classes: Bytes = EMPTY  # of characters; fetched when some text needs them
    numbers: Ints = fresh(Ints)  # of the token in hand
    indices: Ids = fresh(Ids)
    values: Floats = fresh(Floats)  # stays empty while all are 1

    def __init__(self, encoder: Any, learn: bool) -> None:
        self.vector_lengths: dict[str, int] = encoder.vector_lengths
        categories: Categories | None = None if learn else encoder.categories
        self.categories = categories or Categories({}, ())
        super().__init__(
            found=Attributes(encoder.keeps_zeros or self.categories.has_numerals, encoder.composes),
            vocabulary=encoder.vocabulary,
            learn=learn,
            keeps_zeros=encoder.keeps_zeros,
            respells=categories is not None,
            categorical=self.categories.keys,
            has_numerals=self.categories.has_numerals,
        )
        self.components: dict[str, Int32s] = {}  # the attributes of each key's vector

    def read(self, batch: Batch, indptr: Int64s) -> None:
        """Replace the rows by those of a batch."""
        sequences, starts, _ = self.found.batch = batch
        self.found.vectors.clear()  # which an error may have left
        if len(sequences) == 1:  # the same, sooner
            return _read_sequences(self, id(sequences), starts, 0, 1, indptr)
        for first, last in stretches(0, len(sequences)):
            _read_sequences(self, id(sequences), starts, first, last, indptr)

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

    def store_vector(self, k: int) -> None:
        key, vector = self.found.name(k).decode(), self.found.vectors.pop(0)
        key = composition.composed(key) if self.found.composes else key
        if self.learn:
            self.vector_lengths.setdefault(key, len(vector))
        if key not in self.vector_lengths:
            return
        if len(vector) != self.vector_lengths[key]:
            raise ValueError(
                f"{self.found.place()}, key {key!r} has {len(vector)} numbers, but the first such "
                f"vector in training had {self.vector_lengths[key]}"
            )
        if key not in self.components:
            if self.keeps_zeros:
                _store_all(self, self.vocabulary.number([key], self.learn), np.zeros(1))
            names = component_names(key, len(vector))
            self.components[key] = self.vocabulary.number(names, self.learn)
        _store_all(self, self.components[key], vector)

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
        sequence, start = objects.item(sequences, objects.LIST, index), starts[index]
        sequence = objects.steady_list(sequence, found.held, objects.SEQUENCE)
        for position in range(starts[index + 1] - start):
            found.sequence, found.token = index, position
            flatten(found, objects.item(sequence, objects.LIST, position))
            _number_token(reader)
            indptr[start + position + 1] = reader.indices.size


@helper
def _number_token(reader: Reader) -> None:
    found, vocabulary = reader.found, reader.vocabulary
    numbers = span(resize(reader.numbers, found.ends.size), 0, found.ends.size)
    find_each(vocabulary, found.text.data, found.ends.data, numbers)
    for k in range(len(numbers)):
        attribute = numbers[k]
        if found.origins.data[k] == VECTOR:
            reader.store_vector(k)
            continue
        # A known name is composed, so only a new one needs a look. A bucket proves nothing.
        if attribute < 0 or vocabulary.bucket_mask:
            attribute = _number_new(reader, k)
        if found.values.data[k] != 0 or reader.keeps_zeros:
            _store(reader, attribute, found.values.data[k])


@helper
def _number_new(reader: Reader, k: int) -> Any:
    found, vocabulary = reader.found, reader.vocabulary
    name, origin = attribute_at(found, k)
    if reader.respells and origin != NAME:
        is_text = origin >= 0
        key = span(name, 0, origin) if is_text else name
        if (is_text or reader.has_numerals) and number_text(reader.categorical, key, False) >= 0:
            return reader.number_respelled(k)
        if is_text and number_text(vocabulary, key, False) >= 0:  # it had numbers
            return reader.number_respelled(k)
    if found.values.data[k] == 0 and not reader.keeps_zeros:
        return -1
    if found.composes and not composition.is_latin(name):
        if not len(reader.classes):
            reader.fetch_classes()
        if not composition.is_surely_composed(name, reader.classes):
            return reader.number_composed(k)
    return number_text(vocabulary, name, True) if reader.learn else reader.numbers.data[k]


@inline
def _store(reader: Reader, attribute: int, value: float) -> None:
    if attribute < 0:
        return
    at = reader.indices.size
    resize(reader.indices, at + 1)[unsigned(at)] = attribute
    if value != 1 or reader.values.size:
        n_stored = reader.values.size
        values = resize(reader.values, at + 1)
        for k in range(n_stored, at):
            values[k] = 1.0
        values[unsigned(at)] = value


@kernel_with_gil
def _store_all(reader: Reader, attributes: Int32s, values: Float64s) -> None:
    for k in range(len(attributes)):
        _store(reader, signed(attributes[k]), values[k])
