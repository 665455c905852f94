"""Flatten a token into attributes: names with values.

Compiled code reads strings and numbers, and dicts, lists and sets of them. Whatever else it meets,
or has no room for, it hands to Python, which flattens it or says what is wrong with it.

Holding every string and number would cost a tenth of the time. So only containers are held, and no
Python runs while one of their items is borrowed.
"""

import contextlib
import numbers
from collections.abc import Callable, Iterable, Mapping, Set
from typing import Any

import numpy as np

from margrave._core.missing import has_mask, is_masked
from margrave._jit import EMPTY, Floats, Ints, Record, fresh, helper, inline, objects, resize
from margrave._jit.arrays import Bytes, Float32s, Int64s, unsigned
from margrave._jit.buffers import Text
from margrave._jit.decorators import kernel_with_gil
from margrave._jit.simd import LANES, span
from margrave.features.encoder import Batch
from margrave.features.rows import LARGEST_VALUE, VALUE_RULE, is_usable
from margrave.features.text.composition import composed, spelled

# An attribute's origin. That of a dict's "key:word" is the size of its key, which is not negative.
# The value of a VECTOR is its length.
NAME, NUMBER, FLAG, VECTOR = -1, -2, -3, -4

_COLON = ord(":")
_DEEPEST = 32  # dicts within dicts
_FRAME = 5  # numbers for each open dict: a cursor's three, the dict, and the size of its prefix
# The kernel converts only these, as ``float`` also takes NumPy's complex numbers and dates.
_NUMBERS = bool, np.bool_, float, int, *(np.dtype(code).type for code in "dflqiehbLQIHB")
_NUMBER_TYPES = np.array(list(map(id, _NUMBERS)), np.int64)


class Attributes(Record):
    """Those of some tokens. The kernel calls the public methods for what it cannot read itself."""

    keeps_zeros: bool
    has_numerals: bool  # a number may stand for a category, so its every digit counts
    composes: bool  # or else nested subclasses of `str` are spelled as `format` does
    text: Text = fresh(lambda: Text(data=np.empty(2**14, np.uint8)))  # all names, in UTF-8
    ends: Ints = fresh(lambda: Ints(data=np.empty(2**9, np.int64)))
    origins: Ints = fresh(lambda: Ints(data=np.empty(2**9, np.int64)))
    values: Floats = fresh(lambda: Floats(data=np.empty(2**9)))
    components: Floats = fresh(Floats)  # of all vectors
    sequence: int = 0  # the token's place in the batch
    token: int = 0
    prefix: Text = fresh(lambda: Text(data=np.empty(2**10, np.uint8)))  # the outer dicts' keys
    frames: Int64s = fresh(lambda: np.zeros(_FRAME * _DEEPEST, np.int64))
    held: int  # the id of `holder`
    # Cached code cannot hold these addresses.
    number_types: Int64s = _NUMBER_TYPES
    str_type: int = id(str)
    dict_type: int = id(dict)
    list_type: int = id(list)
    tuple_type: int = id(tuple)
    set_type: int = id(set)
    frozenset_type: int = id(frozenset)
    array_type: int = id(np.ndarray)
    double_type: int = id(np.dtype(np.float64))
    single_type: int = id(np.dtype(np.float32))
    no_singles: Float32s = EMPTY
    plain_type: int = id(dict)  # of the latest token that `is_plain`

    def __init__(self, keeps_zeros: bool, composes: bool, as_category: Any = None) -> None:
        """``as_category(key, number)`` gives the text that a number stands for, or the number."""
        self.holder, self.as_category = objects.holder(_DEEPEST), as_category
        super().__init__(
            keeps_zeros=keeps_zeros or bool(as_category),
            has_numerals=bool(as_category),
            composes=composes,
            held=id(self.holder),
        )
        self.batch: Batch
        self.spell: Callable[[Any], str] = spelled if composes else format

    def place(self) -> str:
        return self.batch.place(self.sequence, self.token)

    def name(self, k: int) -> bytes:
        return bytes(self.text.data[self.ends.data[k - 1] if k else 0 : self.ends.data[k]])

    def is_plain(self, address: int) -> bool:
        """Say whether a token is a dict or a list whose class leaves the reading of it alone."""
        kind = type(objects.object_at(address))
        base, reader = (dict, "items") if issubclass(kind, dict) else (list, "__iter__")
        if getattr(kind, reader, None) is not getattr(base, reader):
            return False
        self.plain_type, self.plain_class = id(kind), kind  # which keeps the id its own
        return True

    def read_token(self, address: int) -> None:
        token = objects.object_at(address)
        if isinstance(token, Mapping):
            for key, value in token.items():
                self._read(key, value)
        elif self.is_plain(address):
            for name in list(token):
                self._add(name)
        elif isinstance(token, list | Set | np.ndarray):
            for name in sorted(token, key=self.spell):
                if not is_masked(name):
                    self._add(name)
        else:
            raise TypeError(
                f"{self.place()} is {token!r:.40}, but this model takes a dict or a list of "
                "attribute strings for each token (a tuple would be columns of text)"
            )

    def read_entry(self, key: int, value: int, depth: int) -> None:
        name = objects.object_at(key)
        name = self.prefix.used().tobytes().decode() + self.spell(name) if depth else name
        given = objects.object_at(value)
        if not depth and isinstance(name, str) and isinstance(given, str):  # as the kernel would
            name, given = spelled(name), spelled(given)
        self._read(name, given, depth + 1)

    def _read(self, key: Any, value: Any, depth: int = 1) -> None:
        if not isinstance(key, str | numbers.Integral):
            self._add(key)  # which refuses it
        spell = self.spell
        if self.as_category and isinstance(value, numbers.Real):
            value = self.as_category(composed(spell(key)), value)
        if isinstance(value, str):
            size = len(spell(key).encode(errors="replace"))
            self._add(f"{spell(key)}:{spell(value)}", 1.0, size)
        elif isinstance(value, Mapping):
            if depth == _DEEPEST:
                raise ValueError(f"{self.place()}, key {key!r:.40}: dicts nest over {depth} deep")
            for inner_key, inner_value in value.items():
                self._read(f"{spell(key)}:{spell(inner_key)}", inner_value, depth + 1)
        elif isinstance(value, Iterable) and getattr(value, "shape", None) != ():
            items: Any = sorted(value, key=spell) if isinstance(value, Set) else value
            items = items if hasattr(items, "__len__") else list(items)
            if all(isinstance(word, str) or is_masked(word) for word in items):
                for word in items:
                    self._read(key, word)
            else:
                self.components.extend(self._numbers(key, items))
                self._add(spell(key), len(items), VECTOR)
        elif not (has_mask(value) and np.ma.is_masked(value)):
            origin = FLAG if isinstance(value, bool | np.bool_) else NUMBER
            self._add(spelled(key), float(self._numbers(key, value)), origin)

    def _numbers(self, key: Any, value: Any) -> Any:
        place, array = f"{self.place()}, key {key!r}", None
        with contextlib.suppress(OverflowError):
            array = _as_floats(value)
        if array is None or array.ndim > 1:
            others = "; or text, a dict, or a flat list of all text or all numbers"
            raise ValueError(f"{place} is {value!r:.60}: {VALUE_RULE}{others}")
        if not (is_fine := is_usable(array)).all():
            place += f", item {is_fine.argmin()}" * array.ndim
            raise ValueError(f"{place} is {array.flat[is_fine.argmin()]}: {VALUE_RULE}")
        return array

    def _add(self, name: Any, value: float = 1.0, origin: int = NAME) -> None:
        if not _add_held(self, id(name), value, origin):
            raise TypeError(
                f"{self.place()}: an attribute's name must be a string of valid Unicode, not "
                f"{name!r:.40}"
            )


def _as_floats(value: Any) -> Any:
    """Copy a number or a vector, or return None. What is masked is missing, and counts as 0."""
    filled, dtype = value.filled(0) if has_mask(value) else value, getattr(value, "dtype", None)
    array = np.asarray(filled, dtype if isinstance(dtype, np.dtype) else object)
    if array.dtype == object and any(masked := list(map(is_masked, array.flat))):
        array = np.where(np.reshape(masked, array.shape), 0, array)
    is_real = array.dtype.kind in "biuf" or all(map(_is_real, array.flat))
    return array.astype(np.float64) if is_real else None


def _is_real(value: Any) -> bool:
    kind = getattr(getattr(value, "dtype", None), "kind", "f")
    return kind in "biuf" and hasattr(value, "__float__") and getattr(value, "shape", ()) == ()


@inline
def attribute_at(found: Attributes, k: int) -> tuple[Bytes, int]:
    """Return a name and its origin."""
    first = found.ends.data[k - 1] if k else 0
    return span(found.text.data, first, found.ends.data[k] - first), found.origins.data[k]


@inline
def clear(found: Attributes) -> None:
    found.ends.size = found.text.size = found.components.size = 0


@inline
def flatten(found: Attributes, token: int) -> None:
    """Add the attributes of a token that the caller holds."""
    found.prefix.size, own, kind = 0, objects.type_of(token), objects.kind_of(token)
    is_set = own in (found.set_type, found.frozenset_type)
    if not (is_set or own == found.plain_type or found.is_plain(token)):
        found.read_token(token)
    elif kind == objects.DICT:
        _read_dict(found, token)
    elif not _read_words(found, token, is_set, True):
        found.read_token(token)


@helper
def _read_dict(found: Attributes, token: int) -> None:
    depth = 0
    _open(found, token, depth)
    while depth >= 0:
        frame = span(found.frames, _FRAME * depth, _FRAME)
        if not objects.next_entry(frame[3], frame):
            depth -= 1
            continue
        key, value, found.prefix.size = frame[1], frame[2], frame[4]
        own, is_lenient = objects.type_of(value), found.composes or depth == 0
        has_name, name = _text_of(found, key, is_lenient)
        if has_name and _read_single(found, name, value, is_lenient):
            continue
        has_name &= found.composes or objects.type_of(key) == found.str_type  # as a prefix
        if has_name and _read_vector(found, name, value):
            continue
        if has_name and own == found.dict_type and depth + 1 < _DEEPEST and _nest(found, name):
            depth += 1
            _open(found, value, depth)
            continue
        is_set = own in (found.set_type, found.frozenset_type)
        has_words = is_set or own in (found.list_type, found.tuple_type)
        has_words = has_name and has_words and _nest(found, name)
        objects.hold_entry(frame, found.held)
        if not (has_words and _read_words(found, value, is_set, found.composes)):
            found.prefix.size = frame[4]
            found.read_entry(key, value, depth)


@inline
def _open(found: Attributes, mapping: int, depth: int) -> None:
    frame = span(found.frames, _FRAME * depth, _FRAME)
    frame[0], frame[4] = 0, found.prefix.size
    frame[3] = objects.steady_dict(mapping, found.held, objects.NESTED + depth)


@inline
def _nest(found: Attributes, key: Bytes) -> bool:
    """Add a key to the prefix, if there is room."""
    prefix, end = found.prefix.data, found.prefix.size + len(key)
    if end >= len(prefix):
        return False
    objects.append_text(prefix, found.prefix.size, key)
    prefix[unsigned(end)], found.prefix.size = _COLON, end + 1
    return True


@inline
def _read_single(found: Attributes, key: Bytes, value: int, is_lenient: bool) -> Any:
    """Read an entry whose value is a number or a string, and say whether it was."""
    own, types = objects.type_of(value), found.number_types
    number = np.nan if own == found.str_type else objects.as_number(value, types)
    if abs(number) <= LARGEST_VALUE:
        origin = FLAG if own in (types[0], types[1]) else NUMBER
        is_whole = number == np.floor(number) and abs(number) < 2.0**53
        if found.has_numerals and not (is_whole or own == types[2]):  # float64 spells it otherwise
            return False
        return (number == 0 and not found.keeps_zeros) or _write(found, key, number, origin)
    is_text, word = _text_of(found, value, is_lenient)
    text, origin = found.text, found.prefix.size + len(key)
    end = text.size + origin + 1 + len(word)
    if not (is_text and end + LANES <= len(text.data) and _write(found, key, 1.0, origin)):
        return False
    text.data[unsigned(text.size)] = _COLON
    objects.append_text(text.data, text.size + 1, word)
    text.size = found.ends.data[unsigned(found.ends.size - 1)] = end
    return True


@helper
def _read_vector(found: Attributes, key: Bytes, value: int) -> bool:
    """Do the same for an array or a list of numbers."""
    own, at, size = objects.type_of(value), found.components.size, 0
    room = span(found.components.data, at, len(found.components.data) - at)
    if own == found.array_type:
        (doubles,) = objects.vector_in(value, found.double_type, room)
        (singles,) = objects.vector_in(value, found.single_type, found.no_singles)
        size = _copy_usable(doubles, room) + _copy_usable(singles, room)
    elif own == found.tuple_type or (own == found.list_type and not objects.MAY_LACK_GIL):
        kind = objects.kind_of(value)
        size = objects.length(value) * (objects.length(value) <= len(room))
        for k in range(size):
            room[k] = objects.as_number(objects.item(value, kind, k), found.number_types)
            if not abs(room[k]) <= LARGEST_VALUE:
                return False
    if not (size and _write(found, key, size, VECTOR)):
        return False
    found.components.size += size
    return True


@inline
def _copy_usable(source: Any, target: Any) -> Any:
    """Return how many were copied: all, or 0."""
    is_fine = len(source) <= len(target)
    for k in range(len(source) if is_fine else 0):
        target[k] = source[k]
        is_fine &= abs(target[k]) <= LARGEST_VALUE
    return len(source) * is_fine


@helper
def _read_words(found: Attributes, words: int, is_set: bool, is_lenient: bool) -> bool:
    """Read all of a container's items if they are strings, and otherwise none."""
    n_before, origin = found.ends.size, found.prefix.size - 1  # with no prefix, that is NAME
    if is_set:  # whose own order differs from run to run
        words = objects.sorted_list(words, found.held, objects.TOKEN)
        if not words:
            return False
    kind = objects.kind_of(words)
    if objects.MAY_LACK_GIL and kind == objects.LIST:
        words = objects.steady_list(words, found.held, objects.TOKEN)
    for k in range(objects.length(words)):
        is_text, word = _text_of(found, objects.item(words, kind, k), is_lenient)
        if not (is_text and _write(found, word, 1.0, origin)):
            _go_back(found, n_before)
            return False
    return True


@inline
def _text_of(found: Attributes, value: int, is_lenient: bool) -> Any:
    is_text = objects.type_of(value) == found.str_type
    if is_text or (is_lenient and objects.kind_of(value) == objects.STRING):
        return objects.utf8(value)
    return False, span(found.text.data, 0, 0)


@inline
def _write(found: Attributes, name: Bytes, value: float, origin: int) -> bool:
    """Add an attribute, after the prefix, if there is room."""
    text, k, n_prefixed = found.text, found.ends.size, found.prefix.size
    end = text.size + n_prefixed + len(name)
    if end + LANES > len(text.data) or k >= len(found.ends.data):
        return False
    if n_prefixed:
        objects.append_text(text.data, text.size, span(found.prefix.data, 0, n_prefixed))
    objects.append_text(text.data, text.size + n_prefixed, name)
    text.size, found.ends.size, at = end, k + 1, unsigned(k)
    found.ends.data[at], found.origins.data[at], found.values.data[at] = end, origin, value
    return True


@inline
def _go_back(found: Attributes, n_kept: int) -> None:
    found.ends.size, found.text.size = n_kept, found.ends.data[n_kept - 1] if n_kept else 0


@kernel_with_gil
def _add_held(found: Attributes, name: int, value: float, origin: int) -> bool:
    """Make room for a whole name and add it, or say that it is no valid string."""
    is_text, text = objects.utf8(name)
    n_before, found.prefix.size = found.ends.size, 0
    resize(found.text, found.text.size + len(text))
    resize(found.ends, n_before + 1)
    resize(found.origins, n_before + 1)
    resize(found.values, n_before + 1)
    _go_back(found, n_before)
    return is_text and _write(found, text, value, origin)
