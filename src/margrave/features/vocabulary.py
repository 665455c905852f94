"""Number strings and integer keys in order of first sight, in compiled hash tables."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.hashing import mix
from margrave._jit import Ints, Record, append, compiled, fresh, helper, inline, kernel, resize
from margrave._jit.arrays import Bytes, Int32s, Int64s, aligned_zeros, signed, unsigned
from margrave._jit.buffers import Text
from margrave._jit.decorators import kernel_with_gil
from margrave._jit.objects import LIST, append_text, bytes_at, is_short, item, utf8, word_at
from margrave._jit.simd import choose, prefetch, span

_LONG = -(1 << 63)  # marks the key of a string too long to be its own key
_LOOK_AHEAD = 16  # keys


class KeyTable(Record):
    """Numbers for 64-bit keys, by open addressing."""

    keys: Ints = fresh(Ints)  # by number
    slots: Int64s = fresh(lambda: np.zeros(16, np.int64))  # a key, then its number + 1

    @classmethod
    def of(cls, keys: Int64s) -> "KeyTable":
        table = cls()
        table.keys.fill(keys)
        table.reserve(len(keys))
        return table

    def reserve(self, n_keys: int) -> None:
        """Make room for so many keys in all."""
        self.slots = aligned_zeros(max(16, 4 << n_keys.bit_length()), np.int64)
        _place_keys(self)


@inline
def _slot_of(slots: Int64s, key: int) -> Any:
    mask = len(slots) - 2
    slot = unsigned(mix(key) & mask)
    while (slots[slot] != key) & (slots[slot + unsigned(1)] != 0):
        slot = unsigned((signed(slot) + 2) & mask)
    return signed(slot)


@inline
def prefetch_key(table: KeyTable, key: int) -> None:
    prefetch(table.slots, mix(key) & (len(table.slots) - 2))


@kernel
def _place_keys(table: KeyTable) -> None:
    slots, keys = table.slots, table.keys.data
    for number in range(table.keys.size):
        prefetch_key(table, keys[min(number + _LOOK_AHEAD, table.keys.size - 1)])
        slot = _slot_of(slots, keys[number])
        slots[slot], slots[slot + 1] = keys[number], number + 1


@kernel
def _reorder_keys(table: KeyTable, order: Int64s, places: Int32s) -> None:
    """Give key ``order[k]`` the number k. Each keeps its slot."""
    slots, keys = table.slots, table.keys.data
    for number in range(len(order)):
        places[order[number] + 1] = number + 1
    for slot in range(0, len(slots), 2):
        place = slots[slot + 1] = places[unsigned(slots[slot + 1])]
        keys[unsigned(choose(place > 0, place - 1, len(order)))] = slots[slot]  # or in a spare one


@inline
def number_key(table: KeyTable, key: int, learn: bool) -> Any:
    """Return a key's number; a new key gets the next one if ``learn``, and otherwise -1."""
    slots = table.slots
    slot = _slot_of(slots, key)
    if learn and slots[slot + 1] == 0:
        return _add_key(table, key, slot)
    return slots[slot + 1] - 1


@helper
def _add_key(table: KeyTable, key: int, slot: int) -> int:
    append(table.keys, key)
    table.slots[slot], table.slots[slot + 1] = key, table.keys.size
    if 4 * table.keys.size > len(table.slots):
        table.reserve(table.keys.size)
    return table.keys.size - 1


class Vocabulary(Record):
    """Numbers for strings: exact, unless ``bucket_mask`` makes those of equal hash share one."""

    bucket_mask: int = 0
    table: KeyTable = fresh(KeyTable)
    text: Text = fresh(Text)  # every string in UTF-8, one after another
    ends: Ints = fresh(Ints)

    def __len__(self) -> int:
        return self.ends.size

    def number(self, strings: Sequence[str | None], learn: bool) -> Int32s:
        """Return each string's number; -1 for None, and for a new string unless ``learn``."""
        return self.number_affixes([list(strings)], [0], learn)

    def number_affixes(self, columns: list[list[Any]], lengths: list[int], learn: bool) -> Int32s:
        """Do the same, row by row, for the first characters of each column's strings.

        A negative length takes the last, and 0 takes all. Too short a string counts as None.
        """
        numbers = np.empty(len(columns) * len(columns[0]), np.int32)
        _number_all(self, id(columns), np.array(lengths, np.int64), learn, numbers)
        return numbers

    @compiled
    def number_at(self, address: int, size: int, learn: bool) -> int:
        """Do `number_text`. As a method, it is compiled once for all its callers."""
        text = bytes_at(address, size)
        key, is_exact = _bucketed(self, key_of(text)), _is_exact(self, text)
        while True:
            number: int = number_key(self.table, key, learn)
            if number == self.ends.size:
                extend(self.text, text)
                append(self.ends, self.text.size)
                return number
            if is_exact or number < 0 or not _differs(self, number, text):
                return number
            key = mix(key) | _LONG  # another string has this hash

    def learn_pieces(self, text: Bytes, starts: Int64s, ends: Int64s) -> Int32s:
        """Learn these slices of some UTF-8, and return their numbers."""
        numbers = np.empty(len(starts), np.int32)
        _learn_pieces(self, text, starts, ends, numbers)
        return numbers

    def keys(self) -> Int64s:
        """Return each string's hash, or its bucket."""
        return np.asarray(self.table.keys.used())

    def strings(self, numbers: Iterable[int]) -> list[str]:
        """A bucket goes by the first string that fell into it, or if that is gone by its number."""
        wanted, ends = np.fromiter(numbers, np.int64), self.ends.used()
        text, pieces = (
            self.text.used().data,
            (wanted, ends[wanted - 1] * (wanted > 0), ends[wanted]),
        )
        return [
            str(text[start:end], errors="replace")
            or (f"#{self.table.keys.data[k]}" if self.bucket_mask else "")
            for k, start, end in zip(*(own.tolist() for own in pieces), strict=True)
        ]

    def subset(self, numbers: Int64s) -> "Vocabulary":
        kept = Vocabulary(bucket_mask=self.bucket_mask)
        if self.bucket_mask:  # the strings may be gone
            kept.table = KeyTable.of(self.keys()[numbers])
            _copy_strings(self, numbers, kept)
        else:  # a string's key may depend on those before it
            bounds = np.append(0, self.ends.used())
            kept.table.reserve(len(numbers))
            kept.learn_pieces(self.text.used(), bounds[numbers], bounds[numbers + 1])
        return kept

    def into(self, numbers: Int64s) -> "Vocabulary":
        """Do `subset`, at the cost of this vocabulary, whose table may serve the new one."""
        if len(numbers) < len(self) or not len(self):
            return self.subset(numbers)
        kept = Vocabulary(bucket_mask=self.bucket_mask, table=self.table)
        kept.text.grow(self.text.size)
        _copy_strings(self, numbers, kept)
        _reorder_keys(kept.table, numbers, np.zeros(len(numbers) + 1, np.int32))
        return kept

    def state(self) -> dict[str, Any]:
        if self.bucket_mask:
            return {"bucket_mask": self.bucket_mask, "buckets": self.keys()}
        lengths = np.diff(self.ends.used(), prepend=0).astype(np.int32)
        return {"bucket_mask": 0, "text": self.text.used(), "lengths": lengths}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Vocabulary":
        vocabulary = cls(bucket_mask=state["bucket_mask"])
        if "buckets" in state:
            buckets = checked_buckets(state["buckets"], vocabulary.bucket_mask)
            vocabulary.table = KeyTable.of(buckets)
            vocabulary.ends.fill(np.zeros_like(buckets))
            return vocabulary
        text, lengths = state["text"].astype(np.uint8), state["lengths"].astype(np.int32)
        if (lengths < 0).any() or lengths.sum(dtype=np.int64) != len(text):
            raise ValueError("a vocabulary's lengths do not fit its text")
        ends = np.cumsum(lengths, dtype=np.int64)
        vocabulary.table.reserve(len(lengths))
        vocabulary.learn_pieces(text, ends - lengths, ends)
        if len(vocabulary) != len(lengths):
            raise ValueError("a vocabulary repeats a string")
        return vocabulary


def checked_buckets(buckets: Any, bucket_mask: int) -> Int64s:
    """Return the hash buckets that a file lists."""
    checks.indices("buckets", buckets, bucket_mask + 1)
    if bucket_mask <= 0 or buckets.shape != np.unique(buckets).shape:
        raise ValueError("its hash buckets are not a list of distinct ones")
    return np.asarray(buckets, np.int64)


@inline
def number_text(vocabulary: Vocabulary, text: Bytes, learn: bool) -> Any:
    """Return a string's number; a new one gets the next if ``learn``, and otherwise -1."""
    return vocabulary.number_at(signed(text.ctypes.data), len(text), learn)


@inline
def find_keyed(vocabulary: Vocabulary, key: int, text: Bytes) -> Any:
    """Return a string's number or -1, given its `key_of`."""
    number = number_key(vocabulary.table, _bucketed(vocabulary, key), False)
    if _is_exact(vocabulary, text) or number < 0 or not _differs(vocabulary, number, text):
        return number
    return number_text(vocabulary, text, False)


@inline
def start_finding(vocabulary: Vocabulary, text: Bytes) -> Any:
    """Return a string's first key in the table, and start fetching its slot."""
    key = _bucketed(vocabulary, key_of(text))
    prefetch_key(vocabulary.table, key)
    return key


@helper
def find_each(vocabulary: Vocabulary, text: Bytes, at: int, ends: Int64s, numbers: Int64s) -> None:
    """Give each of the strings that adjoin from ``at``, before a spare word, its number or -1.

    A look-up misses the cache up to three times in a row, so all strings take each step together.
    """
    table, own_ends, first = vocabulary.table, vocabulary.ends.data, at
    for k in range(len(numbers)):
        numbers[k], first = start_finding(vocabulary, span(text, first, ends[k] - first)), ends[k]
    for k in range(len(numbers)):
        numbers[k] = number_key(table, numbers[k], False)
        prefetch(own_ends, numbers[k])
    if vocabulary.bucket_mask or not vocabulary.ends.size:
        return
    for number in numbers:
        prefetch(vocabulary.text.data, own_ends[unsigned(max(number, 0))] - 8)
    first = at
    for k in range(len(numbers)):
        own, first = span(text, first, ends[k] - first), ends[k]
        # Short and unknown strings are compared too, as a branch for them would be mispredicted.
        if _differs(vocabulary, max(numbers[k], 0), own) & (len(own) >= 8) & (numbers[k] >= 0):
            numbers[k] = number_text(vocabulary, own, False)


@inline
def _bucketed(vocabulary: Vocabulary, key: int) -> Any:
    return mix(key) & vocabulary.bucket_mask if vocabulary.bucket_mask else key


@inline
def key_of(text: Bytes) -> Any:
    """Pack up to seven bytes and their count into a key, or hash a longer string."""
    size = len(text)
    if not is_short(text):
        return _key_of_any(text)
    key, head, tail = size << 56, word_at(text, 0), word_at(text, max(size - 8, 0))
    packed = key | head & (1 << 8 * (size & 7)) - 1
    hashed = mix(choose(size > 8, mix(key ^ head), key) ^ tail) | _LONG
    return choose(size < 8, packed, hashed)


@helper
def _key_of_any(text: Bytes) -> Any:
    key = len(text) << 56
    if len(text) < 8:
        for k in range(len(text)):
            key |= signed(text[k]) << 8 * k
        return key
    for k in range(0, len(text) - 8, 8):
        key = mix(key ^ word_at(text, k))
    return mix(key ^ word_at(text, len(text) - 8)) | _LONG


@inline
def _is_exact(vocabulary: Vocabulary, text: Bytes) -> bool:
    return len(text) < 8 or vocabulary.bucket_mask != 0


@inline
def string_at(vocabulary: Vocabulary, number: int) -> tuple[Bytes]:
    ends = vocabulary.ends.data
    first = choose(number > 0, ends[unsigned(max(number - 1, 0))], 0)
    return (span(vocabulary.text.data, first, ends[unsigned(number)] - first),)


@inline
def _differs(vocabulary: Vocabulary, number: int, text: Bytes) -> Any:
    """Compare a known string with one of at least eight bytes."""
    (known,) = string_at(vocabulary, number)
    last = max(min(len(known), len(text)) - 8, 0)
    differences = word_at(known, 0) ^ word_at(text, 0) | word_at(known, last) ^ word_at(text, last)
    for k in range(8, last, 8):
        differences |= word_at(known, k) ^ word_at(text, k)
    return differences | len(known) ^ len(text) != 0


@helper
def extend(buffer: Text, text: Bytes) -> None:
    at = buffer.size
    append_text(resize(buffer, at + len(text)), at, text)


@kernel
def _copy_strings(source: Vocabulary, numbers: Int64s, target: Vocabulary) -> None:
    ends = resize(target.ends, len(numbers))
    for k in range(len(numbers)):
        extend(target.text, string_at(source, numbers[k])[0])
        ends[k] = target.text.size


@kernel_with_gil
def _number_all(
    vocabulary: Vocabulary, columns: int, lengths: Int64s, learn: bool, numbers: Int32s
) -> None:
    for k in range(len(numbers)):
        row, column = divmod(k, len(lengths))
        valid, text = utf8(item(item(columns, LIST, column), LIST, row))
        first, end = _affix(text, lengths[column])
        is_there = valid and 0 <= first <= end <= len(text)
        numbers[k] = (
            number_text(vocabulary, span(text, first, end - first), learn) if is_there else -1
        )


@inline
def _affix(text: Bytes, length: int) -> tuple[int, int]:
    """Return its first byte and its end in some UTF-8, which lie outside if that is too short."""
    at, step = (0, 1) if length > 0 else (len(text), -1)
    for _ in range(abs(length)):
        at += step
        while 0 < at < len(text) and text[at] & 0xC0 == 0x80:  # within a character
            at += step
    return (0, at) if length >= 0 else (at, len(text))


@kernel
def _learn_pieces(
    vocabulary: Vocabulary, text: Bytes, starts: Int64s, ends: Int64s, numbers: Int32s
) -> None:
    for k in range(len(starts)):
        later = min(k + _LOOK_AHEAD, len(starts) - 1)
        prefetch(text, starts[min(later + _LOOK_AHEAD, len(starts) - 1)])
        start_finding(vocabulary, span(text, starts[later], ends[later] - starts[later]))
        numbers[k] = number_text(vocabulary, span(text, starts[k], ends[k] - starts[k]), True)
