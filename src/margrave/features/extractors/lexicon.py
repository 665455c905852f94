"""The type of entity that a word usually has in the training data.

A word's own weights fit its training examples, and say nothing of how far to trust a word that
was seen. So each part of the training data is described by what the other parts say of its words.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._jit.arrays import Int32s, Int64s
from margrave.features.encoder import Batch
from margrave.features.extractors.base import Extractor, Input
from margrave.features.extractors.fixed import FixedEncoder
from margrave.features.extractors.words import distinct_words
from margrave.features.rows import Rows
from margrave.features.vocabulary import Vocabulary

_PARTS = 10  # runs of sequences, as a name comes back within its own document
_SURE = 0.8  # the share of a word's uses


@dataclass(frozen=True)
class Lexicon(Extractor):
    types: list[Any]  # the first stands for no entity
    truth: Int32s  # each token's, or -1 if it is not to be learned from
    min_count: int

    def _encoder(self, given: Input) -> "LexiconEncoder":
        keys, uses = _keys(given.batch)
        (words := Vocabulary()).number(sorted(set(keys)), learn=True)  # which hides their order
        numbers, starts = words.number(keys, learn=False)[uses], given.batch.starts
        counts = np.bincount(numbers[self.truth >= 0], minlength=len(words))
        truth = np.where(counts[numbers] >= self.min_count, self.truth, -1)
        cells, places = np.unique(numbers * np.int64(len(self.types) + 1) + truth + 1, False, True)
        owners, types = np.divmod(cells, len(self.types) + 1)

        def usual(some: Any) -> Int32s:
            return _usual(owners, types - 1, np.bincount(some, None, len(cells)) * (types > 0))

        held_out = np.zeros(len(numbers), np.int32)
        bounds = starts[starts.searchsorted(np.linspace(0, len(numbers), _PARTS + 1))]
        for part in map(slice, bounds, bounds[1:]):
            held_out[part] = usual(np.delete(places, part))[numbers[part]]
        kept = np.flatnonzero(attributes := usual(places))
        encoder = LexiconEncoder(self.types, words.subset(kept), attributes[kept])
        encoder.held_out = held_out
        return encoder


def _usual(owners: Int64s, types: Int64s, counts: Int64s) -> Int32s:
    """Return each word's attribute, given its count with each type: 0 if it has none."""
    order = np.lexsort((-counts, owners))
    best = order[np.flatnonzero(np.diff(owners, prepend=-1))]
    is_sure = counts[best] > _SURE * np.bincount(owners, counts)
    return np.where(counts[best] > 0, 1 + 2 * types[best] + is_sure, 0).astype(np.int32)


def _keys(batch: Batch) -> tuple[list[str], Int32s]:
    words, places = distinct_words(batch, 0)
    return list(map(str.lower, words)), places


class LexiconEncoder(FixedEncoder):
    kind = "lexicon"
    held_out: Int32s | None = None  # the attributes of the first batch, until that is encoded

    def __init__(self, types: list[Any], words: Vocabulary, attributes: Int32s) -> None:
        self.types, self.words = list(map(str, types)), words
        self.attributes = np.append(attributes, 0).astype(np.int32)  # the last is a new word's
        usual = (f"{how} {kind}" for kind in self.types for how in ("often", "nearly always"))
        self.titles = [f"in training: {title}" for title in ("never seen", *usual)]

    def rows(self, batch: Batch) -> Rows:
        found, self.held_out = self.held_out, None
        if found is None:
            keys, places = _keys(batch)
            found = self.attributes[self.words.number(keys, learn=False)][places]
        return Rows(indptr=np.arange(len(found) + 1), indices=found)

    def state(self) -> dict[str, Any]:
        own = {"types": self.types, "attributes": self.attributes[:-1]}
        return self.words.state() | own

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        words, types = Vocabulary.from_state(state), list(state["types"])
        if state["attributes"].shape != (len(words),):
            raise ValueError("its lexicon does not fit its words")
        return cls(
            types, words, checks.indices("usual types", state["attributes"], 2 * len(types) + 1)
        )
