"""The encoder of dicts and lists of attribute strings."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

import numpy as np

from margrave._jit.arrays import Int64s
from margrave.features.attributes.reader import Reader, component_names
from margrave.features.categories import Categories
from margrave.features.encoder import Batch, Encoder
from margrave.features.rows import Rows
from margrave.features.vocabulary import Vocabulary


class AttributeEncoder(Encoder):
    kind = "attributes"
    keeps_zeros = False  # rows list the attributes whose value is 0 too
    categories: Categories | None = None  # `rank` finds them; CRFsuite's models and 0.1's have none

    def __init__(
        self, vocabulary: Vocabulary, vector_lengths: dict[str, int], composes: bool = True
    ) -> None:
        """Unless it ``composes``, names are taken as 0.1 and CRFsuite take them."""
        self.vocabulary, self.vector_lengths, self.composes = vocabulary, vector_lengths, composes

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        reader, indptr = Reader(self, learn), np.zeros(batch.starts[-1] + 1, np.int64)
        reader.read(batch, indptr)
        return [Rows(indptr=indptr, indices=reader.indices.used(), values=reader.values.used())]

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        reader, rows = Reader(self, learn=False), Rows.blank(most_tokens).but(is_refilled=True)

        def refill(batch: Batch) -> None:
            reader.read(batch, rows.indptr)
            if rows.indices is not reader.indices.data:
                rows.indices = reader.indices.data
            if reader.values.size or len(rows.values):
                rows.values = reader.values.used()

        return [rows], refill

    def n_attributes(self) -> list[int]:
        return [len(self.vocabulary)]

    def rank(self, encoded: list[Rows], min_count: int, n_fixed: list[int]) -> None:
        (rows,), size = encoded, len(self.vocabulary)
        if self.composes and not self.vocabulary.bucket_mask:  # a hashed model keeps no text
            earlier = self.categories or Categories({}, ())
            counts = rows.counts(size)
            self.categories = earlier.including(self.vocabulary, counts, *n_fixed)
        kept = rows.rank(size, min_count, *n_fixed)
        self.vocabulary = self.vocabulary.into(kept)

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        return self.vocabulary.strings(attributes)

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        if not self.vocabulary.bucket_mask:
            return []
        exact = AttributeEncoder(Vocabulary(), dict(self.vector_lengths), self.composes)
        exact.encode(batch, learn=True)
        names = exact.names(table, range(len(exact.vocabulary)))
        return list(zip(self.vocabulary.number(names, learn=False).tolist(), names, strict=True))

    def keys(self) -> list[Int64s]:
        return [self.vocabulary.keys()]

    def subset(self, kept: Sequence[Int64s]) -> Self:
        vocabulary = self.vocabulary.subset(kept[0])
        vector_lengths = {
            key: length
            for key, length in sorted(self.vector_lengths.items())
            if (vocabulary.number(component_names(key, length), learn=False) >= 0).any()
        }
        new = type(self)(vocabulary, vector_lengths, self.composes)
        new.categories = self.categories.among(vocabulary) if self.categories else None
        return new

    def state(self) -> dict[str, Any]:
        own = {"vector_lengths": self.vector_lengths, "composes": self.composes}
        categories = {"categories": self.categories.state()} if self.categories else {}
        return self.vocabulary.state() | own | categories

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        vector_lengths, composes = dict(state["vector_lengths"].items()), state.get("composes")
        self = cls(Vocabulary.from_state(state), vector_lengths, bool(composes))
        if "categories" in state:
            self.categories = Categories.from_state(state["categories"])
        return self
