"""Lists of known names."""

import bisect
import functools
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.public import public
from margrave._core.warnings import warn
from margrave._jit.arrays import offsets
from margrave.features.encoder import SPANS, TOKENS, Batch, Encoder
from margrave.features.extractors.base import Column, Extractor, Input, checked_column
from margrave.features.extractors.fixed import FixedEncoder
from margrave.features.extractors.words import words_in
from margrave.features.rows import Rows

_ROLES = ("alone", "first", "inside", "last", "before", "after", "any", "as spelled")
_ALONE, _FIRST, _INSIDE, _LAST, _BEFORE, _AFTER, _ANY, _AS_SPELLED = range(len(_ROLES))
_SPAN_ROLES = ("whole span", "whole span as spelled")
_ENOUGH_TOKENS = 500  # to expect a match for each list


@public("margrave.features")
@dataclass(frozen=True, repr=False)
class Gazetteer(Extractor):
    """Mark the tokens that form a name in a list, and the tokens beside them.

    Case and the way in which a name is cut into tokens do not matter. Training learns how far
    to trust each list, so a match is evidence and not a rule. With ``max_segment``, each span
    that is a name is marked too.

    Parameters
    ----------
    lists : dict
        For each list's title, its names: strings, or lists of tokens.
    column : int or str, default=0
        Where tokens have their words, if they are tuples, rows of a data frame or dicts.

    Examples
    --------
    >>> Gazetteer({"city": ["Oslo", "New York"]})
    Gazetteer({'city': 2 names})
    """

    lists: Mapping[str, Any]
    column: Column = 0

    def __post_init__(self) -> None:
        checked_column(self.column)
        if not (isinstance(self.lists, Mapping) and self.lists):
            raise ValueError('Gazetteer takes a dict of lists, such as {"city": ["Oslo", "Rome"]}')
        lists = {str(title): _names(title, names) for title, names in self.lists.items()}
        object.__setattr__(self, "lists", lists)

    def __repr__(self) -> str:
        sizes = (f"{title!r}: {len(names):,} names" for title, names in self.lists.items())
        return f"Gazetteer({{{', '.join(sizes)}}})"

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def _encoder(self, given: Input) -> "GazetteerEncoder":
        return GazetteerEncoder(self.lists, given.place_of(self.column), given.max_segment)


def _names(title: Any, given: Any) -> list[str]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise TypeError(f"the gazetteer's {title!r} must be a list of names, not {given!r:.40}")
    names = set()
    for k, name in enumerate(given):
        words = name if isinstance(name, list | tuple) else [name]
        if not all(isinstance(word, str) for word in words):
            raise TypeError(f"name {k} in the gazetteer's {title!r} is {name!r:.40}, not a string")
        names.add(" ".join(" ".join(words).split()))
    if not (names := names - {""}):
        raise ValueError(f"the gazetteer's {title!r} has no names")
    return sorted(names)


def _joined(text: str) -> str:
    return unicodedata.normalize("NFC", "".join(text.split()))


class GazetteerEncoder(FixedEncoder):
    """From left to right, each list takes its longest name that begins and ends with a token.

    Spans of up to ``longest`` tokens have rows too, which show every name, even inside another.
    """

    kind = "gazetteer"

    def __init__(self, lists: Mapping[str, list[str]], column: Column, longest: int = 0) -> None:
        self.lists, self.column, self.longest = lists, column, longest
        self.titles, self._span_titles = (
            [f"gazetteer {title}: {role}" for title in lists for role in roles]
            for roles in (_ROLES, _SPAN_ROLES)
        )

    def sources(self) -> list[tuple[Encoder, int]]:
        return [(self, kind) for kind in (TOKENS, SPANS)[: 1 + bool(self.longest)]]

    def n_attributes(self) -> list[int]:
        return [len(self.titles), len(self._span_titles)][: 1 + bool(self.longest)]

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return [(self._span_titles if table else self.titles)[k] for k in attributes]

    @functools.cached_property
    def _index(self) -> list[tuple[set[str], list[str]]]:
        """Return each list's names without spaces: as they are spelled, and sorted without case."""
        spelled = [set(map(_joined, names)) for names in self.lists.values()]
        return [(own, sorted(set(map(str.casefold, own)))) for own in spelled]

    def encode(self, batch: Batch, learn: bool) -> list[Any]:
        rows = self.rows(batch)
        if learn and batch.starts[-1] >= _ENOUGH_TOKENS:
            used = set((rows.indices // len(_ROLES)).tolist())
            for title, names in (own for k, own in enumerate(self.lists.items()) if k not in used):
                warn(f"the training data has no name of {title!r}, such as {names[0]!r:.40}")
        return [rows, self._on_spans(batch)] if self.longest else [rows]

    def _matches(self, batch: Batch, words: list[str]) -> Iterator[tuple[int, int, list[int]]]:
        """Yield for each list in turn its number, each token that starts names, and their ends."""
        folded = {word: _joined(word).casefold() for word in set(words)}
        keys, bounds = [folded[word] for word in words], batch.starts.tolist()
        for k, (_, names) in enumerate(self._index):
            begin = {key for key in folded.values() if key and _next_name(names, key)}
            for start in itertools.compress(range(len(keys)), map(begin.__contains__, keys)):
                if ends := _ends(names, keys, start, bounds[bisect.bisect_right(bounds, start)]):
                    yield k, start, ends

    def _is_as_spelled(self, k: int, words: list[str]) -> bool:
        return _joined("".join(words)) in self._index[k][0]

    def _on_spans(self, batch: Batch) -> Rows:
        words = words_in(batch, self.column)
        cells = sorted(
            ((end - 1) * self.longest + end - start - 1, len(_SPAN_ROLES) * k + role)
            for k, start, ends in self._matches(batch, words)
            for end in ends
            if end - start <= self.longest
            for role in range(1 + self._is_as_spelled(k, words[start:end]))
        )
        rows, attributes = np.array(cells, np.int64).reshape(-1, 2).T
        counts = np.bincount(rows, minlength=batch.count_spans(self.longest))
        return Rows(indptr=offsets(counts), indices=attributes.astype(np.int32))

    def rows(self, batch: Batch) -> Rows:
        words, bounds = words_in(batch, self.column), batch.starts.tolist()
        marks = np.zeros((len(words), len(self.lists), len(_ROLES)), bool)
        for k, start, (*_, end) in self._matches(batch, words):
            if not marks[start, k, _ANY]:
                own, sequence = marks[:, k], bisect.bisect_right(bounds, start)
                first, stop = bounds[sequence - 1], bounds[sequence]
                inner = [_FIRST, *[_INSIDE] * (end - start - 2), _LAST]
                own[range(start, end), inner if end - start > 1 else [_ALONE]] = True
                own[start:end, _ANY] = True
                own[start:end, _AS_SPELLED] = self._is_as_spelled(k, words[start:end])
                own[max(start - 1, first) : start, _BEFORE] = True
                own[end : min(end + 1, stop), _AFTER] = True
        return Rows.of(marks.reshape(len(words), len(self.titles)))

    def state(self) -> dict[str, Any]:
        lists = [[title, "\n".join(names)] for title, names in self.lists.items()]
        return {"lists": lists, "column": self.column} | (
            {"longest": self.longest} if self.longest else {}
        )

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        lists = {str(title): names.split("\n") for title, names in state["lists"]}
        longest = checks.integer("its max_segment", state.get("longest", 0), 0)
        return cls(lists, checked_column(state["column"]), longest)


def _next_name(names: list[str], start: str) -> str | None:
    """Return the first of some sorted names that starts so."""
    at = bisect.bisect_left(names, start)
    return names[at] if at < len(names) and names[at].startswith(start) else None


def _ends(names: list[str], keys: list[str], start: int, stop: int) -> list[int]:
    text, ends = "", []
    for token in range(start, stop):
        if (name := _next_name(names, text := text + keys[token])) is None:
            break
        ends += [token + 1] * (name == text)
    return ends
