"""Wapiti's regular expressions, matched in time proportional to expression × word."""

import functools
import re
import unicodedata
from collections.abc import Callable

_Test = Callable[[str], bool]
_CLASSES: dict[str, _Test] = {
    "a": str.isalpha,
    "d": str.isdecimal,
    "l": str.islower,
    "p": lambda character: unicodedata.category(character)[0] in "PS",
    "s": str.isspace,
    "u": str.isupper,
    "w": str.isalnum,
}
_ITEM = re.compile(r"(\\.|.)([*?]?)", re.DOTALL)


class Regex:
    """A row of tests on one character, each taken once, perhaps (``?``) or repeatedly (``*``)."""

    def __init__(self, text: str) -> None:
        items = _ITEM.findall(text.removeprefix("^"))
        if any(atom in ("*", "?", "\\") for atom, _ in items):
            raise ValueError(f"the regular expression {text!r:.40} has a stray *, ? or backslash")
        self.at_start, self.at_end = text.startswith("^"), items[-1:] == [("$", "")]
        self.items = [(_test(atom), times) for atom, times in items[: len(items) - self.at_end]]
        # Words that differ only where no test can tell share one search.
        self._stand_ins = _StandIns([test for test, _ in self.items])
        self._cached_span = functools.lru_cache(maxsize=4096)(self._span)

    def search(self, word: str) -> str | None:
        """Return the leftmost match, in which ``?`` takes all it can and ``*`` the least."""
        span = self._cached_span(word.translate(self._stand_ins))
        return None if span is None else word[span]

    def _span(self, word: str) -> slice | None:
        # ends[k] is where the items so far, taken from the last, end if they start at k; or -1.
        n = len(word)
        ends = [*[-1] * n, n] if self.at_end else list(range(n + 1))
        for test, times in reversed(self.items):
            rest, ends = ends, ends.copy() if times else [-1] * (n + 1)
            for k in reversed(range(n)):
                if times == "*":
                    if ends[k] < 0 and test(word[k]):
                        ends[k] = ends[k + 1]
                elif rest[k + 1] >= 0 and test(word[k]):
                    ends[k] = rest[k + 1]
        starts = range(1 if self.at_start else n + 1)
        return next((slice(k, ends[k]) for k in starts if ends[k] >= 0), None)


class _StandIns(dict[int, str]):
    """Maps a character to the first one seen that passes the same tests."""

    def __init__(self, tests: list[_Test]) -> None:
        self.tests = tests
        self.firsts: dict[tuple[bool, ...], str] = {}

    def __missing__(self, code: int) -> str:
        results = tuple(test(chr(code)) for test in self.tests)
        return self.setdefault(code, self.firsts.setdefault(results, chr(code)))


def _test(atom: str) -> _Test:
    if atom == ".":
        return lambda character: True
    if len(atom) == 2 and atom.isascii() and (is_in := _CLASSES.get(atom[1].lower())):
        return is_in if atom.islower() else lambda character: not is_in(character)
    return lambda character: character == atom[-1]
