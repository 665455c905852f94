"""Compose accents (Unicode's form NFC), so that a word has one spelling however it was saved."""

import functools
import unicodedata
from enum import Enum
from typing import Any

import numpy as np

from margrave._jit import helper, inline
from margrave._jit.arrays import Bytes, signed

_DOUBTFUL = 255  # above every combining class
_FIRST_MARK = 0xCC  # the first byte of U+0300, below which nothing composes or moves
_END = 0x2FA1E  # past the last character that does
_JAMO_AFTER_FIRST = slice(0x1161, 0x11C3)  # they compose by rule, not by table


def spelled(value: Any) -> str:
    """Spell a string or an integer as what it equals, which an Enum's own ``str`` does not."""
    if isinstance(value, str):
        return str.__str__(value)
    return str(int(value) if isinstance(value, Enum) and isinstance(value, int) else value)


def composed(value: Any) -> Any:
    """Return text as a plain string with its accents composed, and anything else as it is."""
    return unicodedata.normalize("NFC", str.__str__(value)) if isinstance(value, str) else value


@functools.cache
def combining_classes() -> Bytes:
    """Return each character's combining class, or `_DOUBTFUL` if composing may replace it."""
    characters = np.arange(_END, dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    classes = np.fromiter(map(unicodedata.combining, characters), np.uint8)
    classes[_JAMO_AFTER_FIRST] = _DOUBTFUL
    for character in filter(unicodedata.decomposition, characters):
        if composed(character) != character:
            classes[ord(character)] = _DOUBTFUL
        else:
            classes[list(map(ord, unicodedata.normalize("NFD", character)[1:]))] = _DOUBTFUL
    return classes


@inline
def is_latin(text: Bytes) -> bool:
    """Say whether all of a text's characters come before the first combining mark."""
    highest = 0
    for byte in text:
        highest = max(highest, signed(byte))
    return highest < _FIRST_MARK


@helper
def is_surely_composed(text: Bytes, classes: Bytes) -> bool:
    """Apply Unicode's quick check to valid UTF-8, given `combining_classes`."""
    at = before = 0
    while at < len(text):
        code = signed(text[at])
        size = 1 + (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0)
        if size > 1:
            code &= 0x7F >> size
            for k in range(1, size):
                code = code << 6 | signed(text[at + k]) & 0x3F
        own = signed(classes[code]) if code < len(classes) else 0
        if own == _DOUBTFUL or 0 < own < before:
            return False
        at, before = at + size, own
    return True
