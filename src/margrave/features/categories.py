"""Hold the values in later tokens' dicts to the spelling and the type that training had.

A key is *categorical* if its text values were few and repeated, and no two differed only in case or
spaces. So "red" stands for a trained "Red", but the case of a word, or of a shape, is information.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from margrave._core.spelling import loosely
from margrave._jit import Ints, kernel, resize
from margrave._jit.arrays import Int32s, unsigned
from margrave._jit.simd import span
from margrave.features.vocabulary import Vocabulary, number_text, string_at

MOST_VALUES = 200
_MOST_NOVELTY = 0.1  # the share of uses whose value came once: Good–Turing's chance of a new one
_COLON = ord(":")
_FLAGS = {"false": 0.0, "true": 1.0}


class Categories:
    """The categorical keys' values, and the keys that had both numbers and text."""

    def __init__(self, values: Mapping[str, Iterable[str]], mixed: Iterable[str]) -> None:
        self.values = {key: sorted(own) for key, own in sorted(values.items())}
        self.mixed = frozenset(mixed)
        self._spelled = {(k, loosely(v)): v for k, own in self.values.items() for v in own}
        self.has_numerals = any(_as_number(text) is not None for _, text in self._spelled)
        self.keys = Vocabulary()  # for the kernel
        self.keys.number(list(self.values), learn=True)

    def including(self, attributes: Vocabulary, counts: Int32s, n_earlier: int) -> "Categories":
        """Judge the keys again, given how often a training batch used each attribute."""
        counts = counts.copy()
        counts[:n_earlier] += 1
        earlier = attributes.number(_names(self.values), learn=False)
        counts[earlier[earlier >= 0]] += 1  # they need not come again to count as repeated
        keys, owners, tallies = Vocabulary(), np.empty(len(counts), np.int32), Ints()
        _tally_keys(attributes, counts, keys, owners, tallies)
        names = keys.strings(range(len(keys)))
        n_values, n_single, n_uses = tallies.used().reshape(-1, 3).T
        is_mixed = attributes.number(names, learn=False) >= 0
        mixed = self.mixed.union(names[k] for k in np.flatnonzero(is_mixed))
        is_closed = (n_single <= _MOST_NOVELTY * n_uses) & (n_values <= MOST_VALUES)
        found: dict[str, list[str]] = {}
        chosen = np.flatnonzero(np.append(is_closed, False)[owners])
        for k, name in zip(owners[chosen].tolist(), attributes.strings(chosen), strict=True):
            found.setdefault(names[k], []).append(name[len(names[k]) + 1 :])
        values = {
            key: own
            for key, own in found.items()
            if key not in mixed and len(set(map(loosely, own))) == len(own)
        }
        return Categories(values, mixed)

    def among(self, attributes: Vocabulary) -> "Categories":
        """Return what concerns these attributes, with no trace of any other."""
        is_kept = iter(attributes.number(_names(self.values), learn=False) >= 0)
        values = {key: [v for v in own if next(is_kept)] for key, own in self.values.items()}
        mixed = list(self.mixed)
        return Categories(
            {key: own for key, own in values.items() if own},
            (mixed[k] for k in np.flatnonzero(attributes.number(mixed, learn=False) >= 0)),
        )

    def as_trained(self, key: str, value: Any, attributes: Vocabulary) -> Any:
        """Return the category or the number that a value stands for, or else the value."""
        if key in self.values:
            return self._spelled.get((key, loosely(value)), value)
        number = _as_number(value) if isinstance(value, str) and key not in self.mixed else None
        is_numeric = number is not None and attributes.number([key], learn=False)[0] >= 0
        return number if is_numeric else value

    def state(self) -> list[Any]:
        return [list(self.values.items()), sorted(self.mixed)]

    @classmethod
    def from_state(cls, state: list[Any]) -> "Categories":
        values, mixed = state
        return cls({str(key): map(str, own) for key, own in values}, map(str, mixed))


def _names(values: Mapping[str, list[str]]) -> list[str]:
    return [f"{key}:{value}" for key, own in values.items() for value in own]


def _as_number(text: str) -> float | None:
    from margrave.formats.tabular.values import finite_number  # slow to import, and seldom needed

    return _FLAGS.get(text.strip().lower(), finite_number(text))


@kernel
def _tally_keys(
    attributes: Vocabulary, counts: Int32s, keys: Vocabulary, owners: Int32s, tallies: Ints
) -> None:
    """Give each attribute its key's number, or -1 unless it is "key:value".

    Each key's three tallies are its values, those that came once, and their uses. Keys such as
    "-1:tag" hold colons, and a value may be one, so the last before the end divides.
    """
    for number in range(len(owners)):
        (name,) = string_at(attributes, number)
        cut = len(name) - 2
        while cut > 0 and name[unsigned(cut)] != _COLON:
            cut -= 1
        key = owners[number] = number_text(keys, span(name, 0, cut), True) if cut > 0 else -1
        if key >= 0:
            own = span(resize(tallies, 3 * keys.ends.size), 3 * key, 3)
            own[0], own[1] = own[0] + 1, own[1] + (counts[number] == 1)
            own[2] += counts[number]
