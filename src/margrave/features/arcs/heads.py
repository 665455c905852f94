"""The features of every possible arc, hashed as they are needed and never stored.

A template joins a description of the head to one of the dependent. Their hash picks a run of
weights, of which an arc has two: one for its direction, and one for its direction and length.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core.contract import Features, Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit import Ints, compiled, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s, signed, unsigned
from margrave._jit.simd import span
from margrave.features.arcs.words import ParserWords
from margrave.features.hashing import hash_text, mixed

# Each is "head / dependent".
_TEMPLATES = """
word / word; word / tag; tag / word; word tag / tag; tag / word tag
tag / tag; fine / fine; kind / kind; morph / morph
stem / kind; kind / stem; tag suffix / tag suffix; tag case / tag case
tag tag+1 / tag-1 tag; tag-1 tag / tag-1 tag; tag tag+1 / tag tag+1; tag-1 tag / tag tag+1
fine fine+1 / fine-1 fine; fine-1 fine / fine-1 fine
fine fine+1 / fine fine+1; fine-1 fine / fine fine+1
tag / tag-1 tag; tag / tag tag+1; tag-1 tag / tag; tag tag+1 / tag
tag / tag-2 tag-1 tag; tag / tag tag+1 tag+2; tag-2 tag-1 tag / tag; tag tag+1 tag+2 / tag
"""
_PAIRS = [tuple(map(str.strip, pair.split("/"))) for pair in re.split("[;\n]", _TEMPLATES.strip())]
_SIDES = list(dict.fromkeys(["tag", *(side for pair in _PAIRS for side in pair)]))
_SIDE_NUMBERS = np.array([_SIDES.index(side) for pair in _PAIRS for side in pair])
_FACTORS = mixed(hash_text(map(repr, _PAIRS))[:, None], np.arange(2, dtype=np.uint64)) | 1  # odd
_LENGTHS = np.array([0, 1, 2, 3, 4, 5, 5, 6, 6, 6, 6, 6, 7])  # in bins; the last holds all longer
RUN = 16  # weights: the left bins from the longest, left, right, and the right bins
_MOST_BETWEEN = 10  # distinct tags, the nearest to the dependent
_VALUE = 0.375  # of every feature; an arc has so many that the usual C and rates then suit
_ODD = 0x9E3779B97F4A7C15


class ArcFeatures(Features):
    """The parts are dependents × heads."""

    starts: Int64s  # of each sentence's root, which its words follow
    sides: Int64s  # descriptions × positions
    agreeing: Int64s
    repeats: Int64s  # positions × 2: how far back, and ahead, the same tag comes again
    templates: Int64s  # for each: where the head's and the dependent's descriptions start
    factors: Int64s  # that their hashes are multiplied by
    shift: int  # from a hash to its run's place

    @classmethod
    def of(cls, words: ParserWords, bits: int, n_weights: int) -> "ArcFeatures":
        """Use the first 2 ** bits + RUN of a model's weights."""
        return cls(
            n_weights=n_weights,
            largest_value=1.0,
            starts=words.starts,
            sides=np.concatenate([words.describe(side) for side in _SIDES]).view(np.int64),
            repeats=_repeats(words.describe("tag")),
            agreeing=words.agreeing.view(np.int64),
            templates=_SIDE_NUMBERS * words.starts[-1],
            factors=_FACTORS.view(np.int64).ravel(),
            shift=64 - bits,
        )

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        root, size = self.starts[example], self.starts[example + 1] - self.starts[example]
        scores, scratch = resize(work.scores, (size - 1) * size), work.vectors.indices
        for word in range(1, size):
            row = span(scores, (word - 1) * size, size)
            if len(weights.single):
                _score_heads(self, root, word, weights.single, row, scratch)
            else:
                _score_heads(self, root, word, weights.double, row, scratch)

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        root, size = self.starts[example], self.starts[example + 1] - self.starts[example]
        n_templates, tags = len(self.templates) // 2, span(self.sides, root, size)
        indptr = resize(vectors.indptr, parts.size + 1)
        indices = resize(vectors.indices, parts.size * (2 * n_templates + 2 + _MOST_BETWEEN))
        shift, indptr[0], at = unsigned(self.shift), 0, 0
        for position in range(parts.size):
            word, head = parts.data[position] // size + 1, parts.data[position] % size
            direction, length = _columns(head, word)
            for k in range(n_templates + 1):
                if k < n_templates:
                    key = _side(self, 2 * k, root + head) + _side(self, 2 * k + 1, root + word)
                else:
                    key = _agreement(self, root + head, root + word)
                run = signed(key >> shift)
                indices[at], indices[at + 1], at = run + direction, run + length, at + 2
            step, last = 1 if head > word else -1, at + _MOST_BETWEEN
            for inner in range(word + step, head, step):
                if at < last and _is_new(self, root + inner, root + word):
                    key = _pair(tags[head], tags[word]) + unsigned(tags[inner])
                    indices[at], at = signed(key >> shift) + _reach(head, word), at + 1
            indptr[position + 1] = at
        vectors.indices.size = indptr[parts.size]
        values = resize(vectors.values, vectors.indices.size)
        for k in range(vectors.values.size):
            values[k] = _VALUE


def _repeats(tags: Any) -> Int64s:
    order, gaps = np.argsort(tags, kind="stable"), np.full((len(tags), 2), len(tags))
    is_same = np.diff(tags[order]) == 0
    earlier, later = order[:-1][is_same], order[1:][is_same]
    gaps[later, 0] = gaps[earlier, 1] = later - earlier
    return gaps.ravel()


@inline
def _side(features: ArcFeatures, side: int, position: int) -> int:
    described = features.sides[unsigned(features.templates[side] + position)]
    return unsigned(described) * unsigned(features.factors[side])


@inline
def _columns(head: int, word: int) -> tuple[int, int]:
    length = _LENGTHS[min(abs(head - word), len(_LENGTHS) - 1)]
    return (7, 7 - length) if head > word else (8, 8 + length)


@inline
def _reach(head: int, word: int) -> int:
    """Return the one weight of a tag in between: by direction, and near, middling or far."""
    distance = abs(head - word)
    return 3 * (head > word) + (distance > 3) + (distance > 9)


@inline
def _pair(head_tag: int, tag: int) -> int:
    return (unsigned(head_tag) * unsigned(_ODD) + unsigned(tag)) * unsigned(_ODD)


@inline
def _agreement(features: ArcFeatures, head: int, word: int) -> int:
    """Hash the two tags with whether each agreeing feature is equal, unequal or absent."""
    pattern, left, right = 0, features.agreeing[head], features.agreeing[word]
    for shift in range(0, 32, 8):
        a, b = left >> shift & 255, right >> shift & 255
        pattern = 3 * pattern + (a * b != 0) * (1 + (a == b))
    return _pair(features.sides[head] ^ pattern, features.sides[word])


@inline
def _is_new(features: ArcFeatures, inner: int, word: int) -> bool:
    """Say whether a position is the first with its tag on the way out from a word."""
    return features.repeats[2 * inner + (inner < word)] >= abs(inner - word)  # type: ignore[no-any-return]


@inline
def _add_two(weights: NDArray[Any], run: int, direction: int, length: int) -> Any:
    return 0.0 + weights[run + unsigned(direction)] + weights[run + unsigned(length)]  # in float64


@helper
def _score_heads(
    features: ArcFeatures, root: int, word: int, weights: NDArray[Any], row: Float64s, scratch: Ints
) -> None:
    size, shift, n_templates = len(row), unsigned(features.shift), len(features.templates) // 2
    ints = resize(scratch, size + _MOST_BETWEEN + 1)
    lengths, between = span(ints, 0, size), span(ints, size, _MOST_BETWEEN + 1)
    tags = span(features.sides, root, size)
    row[word] = 0.0
    for step in -1, 1:
        n_between = 0
        for head in range(word + step, size if step > 0 else -1, step):
            direction, lengths[head] = _columns(head, word)
            run = _agreement(features, root + head, root + word) >> shift
            total = _add_two(weights, run, direction, lengths[head])
            pair, column = _pair(tags[head], tags[word]), unsigned(_reach(head, word))
            for tag in span(between, 0, n_between):
                total += weights[(pair + unsigned(tag) >> shift) + column]
            row[head], between[n_between] = total, tags[head]
            n_between = min(n_between + _is_new(features, root + head, root + word), _MOST_BETWEEN)

    for k in range(n_templates):  # no look-up waits for another, so their cache misses overlap
        heads = span(features.sides, features.templates[2 * k] + root, size)
        factor, own = unsigned(features.factors[2 * k]), _side(features, 2 * k + 1, root + word)
        for first, last, direction in (0, word, 8), (word + 1, size, 7):
            for head in range(unsigned(first), unsigned(last)):
                run = (unsigned(heads[head]) * factor + own) >> shift
                row[head] += _add_two(weights, run, direction, lengths[head])
    for head in range(size):
        row[head] *= _VALUE
