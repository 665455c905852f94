"""What every way of turning sequences into rows has in common."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from margrave._jit.arrays import Int64s, runs_of
from margrave.features.rows import AnyRows, Rows
from margrave.formats.memory import require_memory

TOKENS, EDGES, SPANS = range(3)


class Batch(NamedTuple):
    """Some sequences, each a list of tokens or a matrix."""

    sequences: list[Any]
    starts: Int64s  # of each sequence's tokens
    first: int = 0  # the first sequence's index in the user's input
    breaks: Int64s | None = None  # the tokens that begin a further sentence within a sequence
    n_threads: int = 1  # on which an encoder may learn from it
    segments: Int64s | None = None  # the first token and the end of each true one, to learn from

    def slice(self, first: int, last: int) -> "Batch":
        begin, end, breaks = self.starts[first], self.starts[last], self.breaks
        if breaks is not None:
            breaks = breaks[breaks.searchsorted(begin) : breaks.searchsorted(end)] - begin
        starts = self.starts[first : last + 1] - begin
        return Batch(self.sequences[first:last], starts, self.first + first, breaks)

    def by_sentence(self) -> "Batch":
        """Return the same tokens as features see them: each sentence is a sequence."""
        if self.breaks is None or not len(self.breaks):
            return self
        starts = np.sort(np.append(self.starts, self.breaks))
        tokens = list(itertools.chain.from_iterable(self.sequences))
        return self._replace(sequences=runs_of(tokens, starts), starts=starts, breaks=None)

    def cuts(self, n_tokens: int) -> list[tuple[int, int]]:
        """Return ranges of sequences, each with about so many tokens."""
        ends = self.starts.searchsorted(np.arange(n_tokens, self.starts[-1], n_tokens))
        return list(itertools.pairwise(sorted({0, *ends.tolist(), len(self.sequences)})))

    def count_spans(self, longest: int) -> int:
        """Return the number of rows of SPANS, unless there is no room for them."""
        n_rows = int(self.starts[-1]) * longest
        require_memory(8 * n_rows, f"describing {n_rows:,} spans", "lower max_segment")
        return n_rows

    def place(self, sequence: int, token: int) -> str:
        return f"sequence {self.first + sequence}, token {token}"

    def place_of_row(self, row: int) -> str:
        sequence = int(self.starts.searchsorted(row, side="right")) - 1
        return self.place(sequence, row - self.starts[sequence])


class Encoder(Protocol):
    """Gives each token a row of attributes, and perhaps each edge between two tokens as well."""

    kind: str = ""  # what a model's file calls it
    n_columns: int | None = None  # of text, where tokens are text
    scores_label_pairs: bool = True  # whatever the input
    takes_matrices: bool = False  # for sequences, besides lists of tokens
    is_scaled: bool = False  # training is to take its values as they are
    longest: int = 0  # the most tokens in a span, if it has rows of SPANS

    def sources(self) -> "list[tuple[Encoder, int]]":
        """Return the encoder behind each of its sets of rows, and TOKENS, EDGES or SPANS."""
        return [(self, kind) for kind in range(len(self.n_attributes()))]

    def encode(self, batch: Batch, learn: bool) -> Sequence[AnyRows]:
        """Return the rows of TOKENS, and of EDGES if they have any.

        With ``learn``, new attributes join the vocabulary. Without, they are left out, and many
        threads may call at once.
        """

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        """Return rows, and a function that encodes a batch into them, for one thread.

        That saves the making of new objects, which costs more than a short sequence does.
        """
        return refilled_by(lambda batch: self.encode(batch, learn=False)[0].compressed())

    def n_attributes(self) -> list[int]:
        """Return the size of each vocabulary, in the order of `encode`."""

    def rank(self, encoded: list[Any], min_count: int, n_fixed: list[int]) -> None:
        """Apply `Rows.rank` to the rows that `encode` returned, and to the vocabularies."""

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        """Spell out attributes of one of its sets of rows."""

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        """Return the distinct names in a batch with their attributes, if those are hash buckets."""
        return []

    def keys(self) -> Sequence[Int64s | None]:
        """Return, for each vocabulary, a hash of each attribute that its number does not affect.

        None stands for attributes that keep their places, such as the input's own columns.
        """
        return [None] * len(self.n_attributes())

    def subset(self, kept: Sequence[Int64s]) -> Self:
        """Return an encoder with these of the attributes that have `keys`, in this order.

        Its `state` holds no trace of any other, nor of the order in which text was first seen.
        """
        return self

    def state(self) -> dict[str, Any]:
        """Return what a model file must hold."""

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """Rebuild an encoder, checking all that a kernel would trust."""


def require_tokens(encoder: Encoder, batch: Batch) -> None:
    """Make sure that kernels which expect lists get them."""
    if not encoder.takes_matrices and set(map(type, batch.sequences)) - {list}:
        k = next(k for k, sequence in enumerate(batch.sequences) if type(sequence) is not list)
        raise TypeError(f"sequence {batch.first + k} is a matrix, but the model takes tokens")


def refilled_by(pack: Callable[[Batch], Rows]) -> tuple[list[Rows], Callable[[Batch], None]]:
    """Make a `refiller` for an encoder that packs each batch into new arrays."""
    rows = Rows.blank(0).but(is_refilled=True)

    def refill(batch: Batch) -> None:
        new = pack(batch)
        rows.indptr, rows.indices, rows.values = new.indptr, new.indices, new.values

    return [rows], refill
