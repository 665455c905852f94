"""Views of a word, such as its suffix or its shape, which templates can read.

Saved models name their views, so a view must never change: add another instead.
"""

import functools
import re
import unicodedata
import zlib
from collections.abc import Callable
from typing import Any

from margrave.features.text.wapiti_regex import Regex

WAPITI_PADDINGS = 5  # distinct values on each side of a sequence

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


def _shape(longest_run: int) -> View:
    """Spell words in character classes, and cut each run of one class to this length."""
    runs = re.compile(rf"(.)\1{{{longest_run},}}", re.DOTALL)
    cut = functools.lru_cache(maxsize=4096)(functools.partial(runs.sub, r"\1" * longest_run))
    return lambda words: [cut(word.translate(_CLASSES)) for word in words]


def _prefix(n: int) -> View:
    return lambda words: [word[:n].lower() if len(word) >= n else None for word in words]


def _suffix(n: int) -> View:
    return lambda words: [word[-n:].lower() if len(word) >= n else None for word in words]


_AFFIXES = {f"prefix{n}": n for n in range(1, 6)} | {f"suffix{n}": -n for n in range(1, 7)}
VIEWS: dict[str, View] = {
    "text": lambda words: [*words],
    "nothing": lambda words: [""] * len(words),
    "lower": lambda words: [word.lower() for word in words],
    "case": _shape(1),
    "shape": _shape(4),
    **{name: _prefix(n) if n > 0 else _suffix(-n) for name, n in _AFFIXES.items()},
}


def views_of(words: list[str], names: list[str]) -> tuple[list[list[Any]], list[int]]:
    """Return the words under these views, in the form that `Vocabulary.number_affixes` takes.

    That spares building each affix, unless a letter's lower case is longer or depends on its place.
    """
    text = "".join(words)
    is_regular = "Σ" not in text and len(text.lower()) == len(text)
    lengths = [_AFFIXES.get(name, 0) * is_regular for name in names]
    names = ["lower" if length else name for name, length in zip(names, lengths, strict=True)]
    found = {name: view_named(name)(words) for name in set(names)}
    return [found[name] for name in names], lengths


@functools.lru_cache(maxsize=1024)
def view_named(name: str) -> View:
    """Return one of `VIEWS`, or a command of Wapiti's: "%x", or "%t" or "%m" and an expression."""
    if name in VIEWS:
        return VIEWS[name]
    if not isinstance(name, str) or not re.match("%([xX]$|[tTmM])", name):
        raise ValueError(f"a template cannot read the view {name!r:.40}")
    command, search = name[1], Regex(name[2:]).search
    readers: dict[str, Callable[[str], str]] = {
        "x": str,
        "t": lambda word: "false" if search(word) is None else "true",
        "m": lambda word: search(word) or "",
    }
    read, fold = readers[command.lower()], str.lower if command.isupper() else str
    return lambda words: [fold(read(word)) for word in words]


def paddings(view: str, reach: int) -> list[str | None]:
    """Return a view's values at the `reach` places before a sequence, then at those after it."""
    rows = [row for row in range(-reach, reach + 1) if row]
    if view in VIEWS:
        return [f"_B{row:+}" for row in rows]
    marks = [f"{row:+}" if abs(row) < WAPITI_PADDINGS else f"{row:+}"[0] + "#" for row in rows]
    return view_named(view)([f"_x{mark}" for mark in marks])  # Wapiti reads them like words
