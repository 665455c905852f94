"""The encoder of a sum of features."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self

from margrave._core import checks
from margrave._jit.arrays import Int64s
from margrave.features.encoder import Batch, Encoder, require_tokens
from margrave.features.rows import AnyRows, Rows
from margrave.features.text.columns import ColumnEncoder


def encoder_of(kind: str, state: dict[str, Any]) -> Encoder:
    """Rebuild an encoder from its ``kind`` and its `state`, importing no other."""
    cls: Any
    match kind:
        case "attributes":
            from margrave.features.attributes import AttributeEncoder as cls
        case "columns":
            cls = ColumnEncoder
        case "function":
            from margrave.features.extractors.function import FunctionEncoder as cls
        case "gazetteer":
            from margrave.features.extractors.gazetteer import GazetteerEncoder as cls
        case "lexicon":
            from margrave.features.extractors.lexicon import LexiconEncoder as cls
        case "matrices":
            from margrave.features.matrices import MatrixEncoder as cls
        case "mixed":
            from margrave.features.mixed import MixedEncoder as cls
        case "numeric":
            from margrave.features.extractors.numeric import NumericEncoder as cls
        case "spans":
            from margrave.features.text.spans import SpanEncoder as cls
        case "sum":
            cls = SumEncoder
        case "transformer":
            from margrave.features.extractors.transformer import TransformerEncoder as cls
        case "vectors":
            from margrave.features.extractors.vectors import VectorEncoder as cls
        case _:
            raise ValueError(f"its features, {kind!r:.40}, need a newer Margrave")
    return cls.from_state(state)  # type: ignore[no-any-return]


class SumEncoder(Encoder):
    """Its rows are those of each term, one after another."""

    kind = "sum"
    takes_matrices = True  # or a term says otherwise

    def __init__(self, terms: list[Encoder], n_columns: int | None, unread: list[int]) -> None:
        """Templates read every column as text, so they get blanks for the ``unread`` numbers."""
        self.terms, self.n_columns, self.unread = terms, n_columns, unread
        self.scores_label_pairs = any(term.scores_label_pairs for term in terms)
        self._sources = [source for term in terms for source in term.sources()]
        self._ends = list(itertools.accumulate(len(term.sources()) for term in terms))

    def sources(self) -> list[tuple[Encoder, int]]:
        return self._sources

    def encode(self, batch: Batch, learn: bool) -> list[AnyRows]:
        return [rows for own in self.terms for rows in own.encode(self._for(own, batch), learn)]

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        encoded, refills = zip(*(term.refiller(most_tokens) for term in self.terms), strict=True)

        def refill(batch: Batch) -> None:
            for term, own in zip(self.terms, refills, strict=True):
                own(self._for(term, batch))

        return list(itertools.chain(*encoded)), refill

    def _for(self, term: Encoder, batch: Batch) -> Batch:
        require_tokens(term, batch)
        if not (self.unread and isinstance(term, ColumnEncoder)):
            return batch

        def blanked(token: Any) -> Any:
            cells = enumerate([token] if isinstance(token, str) else token)
            return tuple("" if k in self.unread else cell for k, cell in cells)

        return batch._replace(sequences=[list(map(blanked, own)) for own in batch.sequences])

    def _dealt(self, items: Sequence[Any]) -> list[Any]:
        """Give each term its own of some items, of which there is one for each table."""
        return [items[first:end] for first, end in itertools.pairwise([0, *self._ends])]

    def n_attributes(self) -> list[int]:
        return [size for term in self.terms for size in term.n_attributes()]

    def rank(self, encoded: list[Any], min_count: int, n_fixed: list[int]) -> None:
        for term, rows, own in zip(
            self.terms, self._dealt(encoded), self._dealt(n_fixed), strict=True
        ):
            term.rank(rows, min_count, own)

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        term, own = self._sources[table]
        return term.names(own, attributes)

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        term, own = self._sources[table]
        return term.bucket_names(own, self._for(term, batch))

    def keys(self) -> Sequence[Int64s | None]:
        return [keys for term in self.terms for keys in term.keys()]  # noqa: SIM118 (no dict)

    def subset(self, kept: Sequence[Int64s]) -> Self:
        terms = [term.subset(own) for term, own in zip(self.terms, self._dealt(kept), strict=True)]
        return type(self)(terms, self.n_columns, self.unread)

    def state(self) -> dict[str, Any]:
        terms = [[term.kind, term.state()] for term in self.terms]
        return {"terms": terms, "n_columns": self.n_columns, "unread": self.unread}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        terms = [encoder_of(kind, own) for kind, own in state["terms"] if kind != "sum"]
        if not terms:
            raise ValueError("its sum of features is empty")
        n_columns = state["n_columns"] and checks.integer("its columns", state["n_columns"])
        return cls(terms, n_columns, list(state["unread"]))
