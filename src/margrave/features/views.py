"""Views of a word, such as its suffix or its shape, which templates can read.

Saved models name their views, so a view must never change: add another instead.
"""

import functools
import re
import unicodedata
import zlib
from collections.abc import Callable

View = Callable[[list[str]], list[str | None]]
"""Maps words to their values, with None where a word has none."""


class _CharacterClasses(dict[int, str]):
    """Maps a character to X, x or d; a letter without case, to a private code for its script."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        category = unicodedata.category(character)
        if category in ("Lo", "Lm"):
            script = unicodedata.name(character, "?").split()[0]
            kind = chr(0xF0000 + zlib.crc32(script.encode()) % 0xFFFE)
        else:
            cased = {"Lu": "X", "Lt": "X", "Ll": "x", "Nd": "d", "Mn": "", "Mc": ""}
            kind = cased.get(category, character)
        self[code] = kind
        return kind


_CLASSES = _CharacterClasses()
_REPEATS = re.compile(r"(.)\1+", re.DOTALL)
_LONG_REPEATS = re.compile(r"(.)\1{4,}", re.DOTALL)


@functools.lru_cache(maxsize=4096)
def _shorten(classes: str) -> str:
    return _REPEATS.sub(r"\1", classes)


@functools.lru_cache(maxsize=4096)
def _limit(classes: str) -> str:
    return _LONG_REPEATS.sub(r"\1\1\1\1", classes)


def _prefix(n: int) -> View:
    return lambda words: [word[:n].lower() if len(word) >= n else None for word in words]


def _suffix(n: int) -> View:
    return lambda words: [word[-n:].lower() if len(word) >= n else None for word in words]


VIEWS: dict[str, View] = {
    "text": lambda words: [*words],
    "nothing": lambda words: [""] * len(words),
    "lower": lambda words: [word.lower() for word in words],
    "case": lambda words: [_shorten(word.translate(_CLASSES)) for word in words],
    "shape": lambda words: [_limit(word.translate(_CLASSES)) for word in words],
    **{f"prefix{n}": _prefix(n) for n in range(1, 6)},
    **{f"suffix{n}": _suffix(n) for n in range(1, 7)},
}
