"""Features of whole spans of words, for a model that scores segments.

A span has a row: that of its last token times the longest length, plus its own length less 1. Only
the names of true segments are learned. Any other span is looked up by a polynomial hash of its
name, which follows from the hashes of its words, so that the name is never spelled.
"""

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._jit import Ids, append, inline, kernel
from margrave._jit.arrays import Bytes, Int64s, offsets, signed, unsigned
from margrave.features.encoder import SPANS, Batch, Encoder
from margrave.features.extractors.words import distinct
from margrave.features.rows import Rows
from margrave.features.text.views import VIEWS
from margrave.features.vocabulary import KeyTable, Vocabulary, number_key

# A template lists (place, column, view). Saved models name these places, so they must not change.
PLACES = ("before", "first", "each", "last", "after")
_BEFORE, _FIRST, _EACH, _LAST, _AFTER = range(len(PLACES))
_BASE = unsigned(0x9E3779B97F4A7C15)
_NONE = np.empty(0, np.int32)
_NO_WORD = "<edge>"

Template = Sequence[tuple[str, int, str]]
_ON_WORDS = [
    "each:lower",
    "each:case",
    "before:case each:case after:case",
    "first:lower last:lower",
    "before:lower after:lower",
    "before:lower each:case",
    "each:case after:lower",
]


def span_templates(n_columns: int) -> list[Template]:
    """Return the built-in ones, for a word in column 0 and tags in any further columns."""
    steps = ([step.split(":") for step in template.split()] for template in _ON_WORDS)
    on_words: list[Template] = [[(place, 0, view) for place, view in own] for own in steps]
    return on_words + [[("each", column, "text")] for column in range(1, n_columns)]


def _title(template: Template) -> str:
    steps = (
        f"{f'column{column}' if column else view}[{place}]" for place, column, view in template
    )
    return "|".join(steps) + "="


class SpanEncoder(Encoder):
    kind = "spans"
    scores_label_pairs = False
    _true = _NONE  # the attributes of the latest true segments, until they are ranked

    def __init__(self, templates: list[Template], longest: int, vocabulary: Vocabulary) -> None:
        self.templates, self.longest, self.vocabulary = templates, longest, vocabulary
        self._views = sorted({step[1:] for template in templates for step in template})
        steps = [
            (PLACES.index(place), self._views.index((column, view)))
            for place, column, view in itertools.chain(*templates)
        ]
        self._steps, self._ends = np.ravel(steps), offsets(list(map(len, templates)))
        self._titles = _hashes(list(map(_title, templates)))

    def sources(self) -> list[tuple[Encoder, int]]:
        return [(self, SPANS)]

    @functools.cached_property
    def _table(self) -> KeyTable:
        text, ends = self.vocabulary.text.used(), np.append(0, self.vocabulary.ends.used())
        _hash_each(text, ends, hashes := np.empty(2 * len(ends) - 2, np.int64))
        return KeyTable.of(hashes[::2])

    def _take(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        vars(self).pop("_table", None)

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        n_rows, (pieces, uses) = batch.count_spans(self.longest), self._pieces(batch)
        if learn and batch.segments is not None:
            names = self._spell(batch, np.array(pieces, object)[uses].tolist())
            self._true = self.vocabulary.number(list(names), learn=True)
            self._take(self.vocabulary)
        indptr, found = np.zeros(n_rows + 1, np.int64), Ids()
        hashes = _hashes(pieces).reshape(-1, 2)[uses].ravel()
        given = self._table, self._titles, self._steps, self._ends, hashes
        _look_up(*given, batch.starts, self.longest, indptr, found)
        return [Rows(indptr=indptr, indices=found.used())]

    def _pieces(self, batch: Batch) -> tuple[list[str], Any]:
        """Return pieces of names, and for each view the piece of each token and of none."""
        tokens = list(itertools.chain.from_iterable(batch.sequences))
        pieces, uses = [f" {_NO_WORD}"], np.zeros((len(self._views), len(tokens) + 1), np.int64)
        for column, views in itertools.groupby(enumerate(self._views), lambda item: item[1][0]):
            cells = [token if isinstance(token, str) else str(token[column]) for token in tokens]
            words, numbers = distinct(cells, batch)
            for k, (_, view) in views:
                uses[k, :-1] = len(pieces) + numbers
                pieces += [f" {value or ''}" for value in VIEWS[view](words)]
        return pieces, uses

    def _spell(self, batch: Batch, views: list[list[str]]) -> Iterable[str]:
        """Name the features of the batch's true segments."""
        first, end = np.asarray(batch.segments).T
        owners = batch.starts.searchsorted(first, "right")
        is_kept = (end - first <= self.longest) & (end <= batch.starts[owners])
        before = np.where(first > batch.starts[owners - 1], first - 1, -1)
        after = np.where(end < batch.starts[owners], end, -1)
        places = [own[is_kept].tolist() for own in (before, first, end, end - 1, after)]
        for template in self.templates:
            columns: list[Iterable[str]] = [itertools.repeat(_title(template))]
            for place, column, view in template:
                pieces = views[self._views.index((column, view))]
                spans = map(slice, places[_FIRST], places[_EACH])
                each = map("".join, map(pieces.__getitem__, spans))
                single = map(pieces.__getitem__, places[PLACES.index(place)])
                columns.append(each if place == "each" else single)
            yield from map("".join, zip(*columns, strict=False))

    def n_attributes(self) -> list[int]:
        return [len(self.vocabulary)]

    def rank(self, encoded: list[Any], min_count: int, n_fixed: list[int]) -> None:
        # A word that came once lies in many spans, so only true ones count.
        counts, self._true = np.bincount(self._true, minlength=len(self.vocabulary)), _NONE
        kept = encoded[0].rank(len(self.vocabulary), min_count, n_fixed[0], counts)
        self._take(self.vocabulary.into(kept))

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return self.vocabulary.strings(attributes)

    def keys(self) -> list[Int64s]:
        return [self.vocabulary.keys()]

    def subset(self, kept: Sequence[Int64s]) -> Self:
        return type(self)(self.templates, self.longest, self.vocabulary.subset(kept[0]))

    def state(self) -> dict[str, Any]:
        templates = [list(map(list, template)) for template in self.templates]
        return self.vocabulary.state() | {"templates": templates, "longest": self.longest}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        templates: list[Template] = [
            [
                (place, checks.integer("a column", column, 0), checks.one_of("a view", view, VIEWS))
                for place, column, view in template
            ]
            for template in state["templates"]
        ]
        if not (templates and all(templates)) or state["bucket_mask"]:
            raise ValueError("its features of spans are damaged")
        longest = checks.integer("its max_segment", state["longest"])
        return cls(templates, longest, Vocabulary.from_state(state))


def _hashes(strings: list[str]) -> Int64s:
    encoded = [string.encode() for string in strings]
    hashes, text = np.empty(2 * len(strings), np.int64), bytearray().join(encoded)
    _hash_each(np.frombuffer(text, np.uint8), offsets(list(map(len, encoded))), hashes)
    return hashes


@kernel
def _hash_each(text: Bytes, starts: Int64s, hashes: Int64s) -> None:
    """Give each string its hash, and the factor by which it shifts a hash that it is put after."""
    for k in range(len(starts) - 1):
        code, shift = unsigned(0), unsigned(1)
        for byte in text[starts[k] : starts[k + 1]]:
            code, shift = code * _BASE + unsigned(byte + 1), shift * _BASE
        hashes[2 * k], hashes[2 * k + 1] = signed(code), signed(shift)


@inline
def _followed_by(code: Any, hashes: Int64s, piece: int) -> Any:
    return code * unsigned(hashes[unsigned(2 * piece + 1)]) + unsigned(hashes[unsigned(2 * piece)])


@kernel
def _look_up(
    table: KeyTable,
    titles: Int64s,
    steps: Int64s,
    ends: Int64s,
    hashes: Int64s,
    starts: Int64s,
    longest: int,
    indptr: Int64s,
    found: Ids,
) -> None:
    no_token = starts[-1]
    for sequence in range(len(starts) - 1):
        begin, end = starts[sequence], starts[sequence + 1]
        for last in range(begin, end):
            for first in range(last, last - longest, -1):
                for template in range(len(ends) - 1 if first >= begin else 0):
                    code = unsigned(titles[2 * template])
                    for step in range(ends[template], ends[template + 1]):
                        place, view = steps[2 * step], steps[2 * step + 1] * (no_token + 1)
                        token = last if place == _LAST else first
                        if place == _BEFORE:
                            token = first - 1 if first > begin else no_token
                        elif place == _AFTER:
                            token = last + 1 if last + 1 < end else no_token
                        for piece in range(token, (last if place == _EACH else token) + 1):
                            code = _followed_by(code, hashes, view + piece)
                    number = number_key(table, signed(code), False)
                    if number >= 0:
                        append(found, number)
                indptr[last * longest + last - first + 1] = found.size
