"""A sparse matrix while it is being read, which needs no SciPy."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._core.sparse import csr
from margrave.formats.pieces import Piece

_FEW_CELLS = 1 << 20


class Entries(NamedTuple):
    """No two entries have the same row and column."""

    rows: Any
    columns: Any
    values: Any
    shape: tuple[int, int]

    @classmethod
    def of_column(cls, values: Any) -> Self:
        rows = np.flatnonzero(values)
        return cls(rows, np.zeros_like(rows), values[rows], (len(values), 1))

    @classmethod
    def side_by_side(cls, blocks: Sequence["Entries"]) -> Self:
        starts = np.cumsum([0, *(block.shape[1] for block in blocks)]).tolist()
        columns = [block.columns + start for block, start in zip(blocks, starts, strict=False)]
        return cls(
            np.concatenate([block.rows for block in blocks], dtype=np.int32),
            np.concatenate(columns, dtype=np.int32),
            np.concatenate([block.values for block in blocks]),
            (blocks[0].shape[0], starts[-1]),
        )

    def window(self, first: int, width: int) -> "Entries":
        """Return `width` columns from `first` on; any beyond the last are empty."""
        is_kept = (self.columns >= first) & (self.columns < first + width)
        kept = slice(None) if is_kept.all() else is_kept
        shape = self.shape[0], width
        return Entries(self.rows[kept], self.columns[kept] - first, self.values[kept], shape)

    def matrix(self, name: str = "") -> Any:
        """Return a CSR array; but for a small piece a dense one, as SciPy is slow to import."""
        if not isinstance(name, Piece) or self.shape[0] * self.shape[1] > _FEW_CELLS:
            return csr((self.values, (self.rows, self.columns)), self.shape)
        dense = np.zeros(self.shape)
        dense[self.rows, self.columns] = self.values
        return dense
