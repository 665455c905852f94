"""Hold the values in later tokens' dicts to the spelling and the type that training had.

A key is *categorical* if its text values were few and repeated, and no two differed only in case or
spaces. So "red" stands for a trained "Red", but the case of a word, or of a shape, is information.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from margrave._core.spelling import loosely
from margrave._jit.arrays import Int32s
from margrave.features.vocabulary import Vocabulary

MOST_VALUES = 200
_MOST_NOVELTY = 0.1  # the share of uses whose value came once: Good–Turing's chance of a new one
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
        counts = counts + (np.arange(len(counts)) < n_earlier)
        earlier = attributes.number(_names(self.values), learn=False)
        counts[earlier[earlier >= 0]] += 1  # they need not come again to count as repeated
        keys, named, owners = _keys_of(attributes)
        names, counts = keys.strings(range(len(keys))), counts[named]
        is_mixed = attributes.number(names, learn=False) >= 0
        mixed = self.mixed.union(names[k] for k in np.flatnonzero(is_mixed))
        is_closed = np.bincount(owners, counts == 1) <= _MOST_NOVELTY * np.bincount(owners, counts)
        is_closed &= np.bincount(owners) <= MOST_VALUES
        found: dict[str, list[str]] = {}
        chosen = is_closed[owners]
        for k, name in zip(owners[chosen].tolist(), attributes.strings(named[chosen]), strict=True):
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


def _keys_of(attributes: Vocabulary) -> tuple[Vocabulary, Any, Any]:
    """Return the keys, the attributes that are "key:value", and the number of each one's key.

    Keys such as "-1:tag" hold colons, and a value may be one, so the last before the end divides.
    """
    text, ends = attributes.text.used(), attributes.ends.used()
    starts, colons = np.append(0, ends)[:-1], np.append(-1, np.flatnonzero(text == ord(":")))
    cuts = colons[np.maximum(colons.searchsorted(ends - 1) - 1, 0)]
    keys, named = Vocabulary(), np.flatnonzero(cuts > starts)
    return keys, named, keys.learn_pieces(text, starts[named], cuts[named])
