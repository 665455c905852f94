"""Tokens whose columns hold both text and measurements.

Every tagger loads this module, so what reads numbers is imported on first use.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.missing import is_missing
from margrave._jit.arrays import Float64s, Int64s, runs_of
from margrave.features.encoder import TOKENS, Batch, Encoder, refilled_by
from margrave.features.means import Means
from margrave.features.rows import Rows
from margrave.features.text.columns import ColumnEncoder

_ROW = tuple, list, np.ndarray


def measured_columns(batch: Batch, first: Sequence[Any]) -> list[int]:
    """Return the columns that hold floats and no text, given the first token."""
    from decimal import Decimal

    return [
        k
        for k, cells in columns_of_numbers(batch, first)
        if any(issubclass(kind, float | np.floating | Decimal) for kind in set(map(type, cells)))
    ]


def whole_measurements(batch: Batch, first: Sequence[Any], labels: Sequence[Any]) -> list[int]:
    """Return the columns of integers that are no symbols, as a file's reader would judge them."""
    from margrave.formats.tokens.measurements import are_magnitudes

    found = []
    for k, cells in columns_of_numbers(batch, first):
        if len(cells) == len(labels) and all(_is_integer(c) or is_missing(c) for c in cells):
            values = [int(cell) if _is_integer(cell) else None for cell in cells]
            if are_magnitudes(values, labels, batch.starts.tolist()):
                found.append(k)
    return found


def columns_of_numbers(batch: Batch, first: Sequence[Any]) -> Iterator[tuple[int, list[Any]]]:
    for k in (k for k, cell in enumerate(first) if not isinstance(cell, str)):
        tokens = chain.from_iterable(s for s in batch.sequences if type(s) is list)
        cells = [token[k] for token in tokens if isinstance(token, _ROW) and len(token) > k]
        if not any(issubclass(kind, str) for kind in set(map(type, cells))):
            yield k, cells


def _is_integer(cell: Any) -> bool:
    return type(cell) is int or (isinstance(cell, np.integer) and cell.dtype.kind != "m")


class MixedEncoder(Encoder):
    """Gives text its templates, and each measurement an attribute that has its value.

    The text's attributes take, in their own order, the numbers that the measurements leave.
    """

    kind = "mixed"
    n_columns: int

    def __init__(self, text: ColumnEncoder, columns: list[int], titles: list[str]) -> None:
        """Take the encoder of the other columns, and the measurements' places and names."""
        self.text, self.columns, self.titles = text, columns, titles
        self.n_columns = text.n_columns + len(columns)
        self.attributes = np.arange(len(columns))  # of the measurements; -1 if pruned
        self.means = Means()

    def encode(self, batch: Batch, learn: bool) -> list[Rows]:
        words, readings = self._split(batch)
        if learn:
            self.means = self.means.including(readings)
            pruned = np.flatnonzero(self.attributes < 0)
            self.attributes[pruned] = self.n_attributes()[TOKENS] + np.arange(len(pruned))
        return [self._join(self.text.encode(words, learn)[TOKENS], self.means.fill(readings))]

    def refiller(self, most_tokens: int) -> tuple[list[Rows], Callable[[Batch], None]]:
        return refilled_by(lambda batch: self.encode(batch, learn=False)[TOKENS])

    def _split(self, batch: Batch) -> tuple[Batch, Float64s]:
        """Return the tokens' text, and their measurements with NaN for the missing."""
        tokens = list(chain.from_iterable(batch.sequences))
        for row, token in enumerate(tokens):
            if not isinstance(token, _ROW) or len(token) != self.n_columns:
                raise ValueError(
                    f"{batch.place_of_row(row)} is {token!r:.60}, but the model's tokens are "
                    f"tuples of {self.n_columns} columns"
                )
        cells = [[token[k] for token in tokens] for k in range(self.n_columns)]

        def read(k: int) -> Float64s:
            from margrave.features.readings import checked_readings

            return checked_readings(cells[k], lambda row: f"{batch.place_of_row(row)}, column {k}")

        texts = list(zip(*(c for k, c in enumerate(cells) if k not in self.columns), strict=True))
        sequences = runs_of(texts, batch.starts)
        return batch._replace(sequences=sequences), np.column_stack(list(map(read, self.columns)))

    def _join(self, text: Rows, readings: Float64s) -> Rows:
        """End each row of the text's attributes with the token's measurements."""
        kept = np.flatnonzero(self.attributes >= 0)
        ends, own = text.indptr[1:].repeat(len(kept)), np.tile(self.attributes[kept], len(text))
        return Rows(
            indptr=text.indptr + len(kept) * np.arange(len(text) + 1),
            indices=np.insert(self._from_text(text.indices), ends, own),
            values=np.insert(np.ones(len(text.indices)), ends, readings[:, kept].ravel()),
        ).without_zeros()

    def _taken(self) -> Int64s:
        return np.sort(self.attributes[self.attributes >= 0])

    def _from_text(self, attributes: Any) -> Any:
        taken = self._taken()
        return attributes + (taken - np.arange(len(taken))).searchsorted(attributes, "right")

    def _to_text(self, attributes: Any) -> Any:
        """Return the text's own numbers for those of these attributes that are not measurements."""
        taken = self._taken()
        own = np.asarray(attributes, np.int64)[~np.isin(attributes, taken)]
        return own - taken.searchsorted(own)

    def n_attributes(self) -> list[int]:
        return [self.text.n_attributes()[TOKENS] + len(self._taken())]

    def rank(self, encoded: list[Rows], min_count: int, n_fixed: list[int]) -> None:
        (rows,), (size,) = encoded, self.n_attributes()
        matrix = rows.matrix(size)
        text = Rows.of(matrix[:, np.delete(np.arange(size), self.attributes)])
        self.text.rank([text], min_count, [len(self._to_text(np.arange(n_fixed[TOKENS])))])
        new = self._join(text, matrix[:, self.attributes].toarray())
        rows.indptr, rows.indices, rows.values = new.indptr, new.indices, new.values

    def names(self, table: int, attributes: Iterable[int]) -> list[str]:
        wanted = list(attributes)
        titles = dict(zip(self.attributes.tolist(), self.titles, strict=True))
        others = iter(self.text.names(table, self._to_text(wanted).tolist()))
        return [titles[k] if k in titles else next(others) for k in wanted]

    def bucket_names(self, table: int, batch: Batch) -> list[tuple[int, str]]:
        found = self.text.bucket_names(table, self._split(batch)[0])
        return [(int(self._from_text(k)), name) for k, name in found if k >= 0]

    def keys(self) -> list[Int64s]:
        keys, is_kept = np.empty(self.n_attributes()[TOKENS], np.int64), self.attributes >= 0
        keys[self.attributes[is_kept]] = ~np.flatnonzero(is_kept)  # no hash bucket is negative
        (of_text,) = self.text.keys()
        keys[self._from_text(np.arange(len(of_text)))] = of_text
        return [keys]

    def subset(self, kept: Sequence[Int64s]) -> Self:
        new, places = copy.copy(self), np.full(self.n_attributes()[TOKENS] + 1, -1)
        places[kept[TOKENS]] = np.arange(len(kept[TOKENS]))  # the last stays -1, for the pruned
        new.text = self.text.subset([self._to_text(kept[TOKENS])])
        new.attributes = places[self.attributes]
        return new

    def state(self) -> dict[str, Any]:
        return {
            "text": self.text.state(),
            "columns": self.columns,
            "titles": self.titles,
            "attributes": self.attributes,
            "means": self.means.state(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        text, columns = ColumnEncoder.from_state(state["text"]), list(state["columns"])
        self = cls(text, columns, list(map(str, state["titles"])))
        for column in columns:
            checks.integer("a measurement's column", column, 0, self.n_columns - 1)
        self.attributes = state["attributes"].astype(np.int64)
        self.means = Means.from_state(state["means"], len(columns))
        sizes = {len(columns), len(set(columns)), len(self.titles)}
        is_sound = {self.attributes.shape} == {(n,) for n in sizes} and np.diff(self._taken()).all()
        if not (is_sound and columns and self.means.n_rows and len(text.tables) == 1):
            raise ValueError("its measurements do not fit its features")
        checks.indices("measurements", self.attributes, self.n_attributes()[TOKENS], least=-1)
        return self
