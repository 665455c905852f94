"""Choose the pairs of a wide table that need weights.

A rare attribute can say little about the labels that it never came with, and with hundreds of
labels such pairs are nearly all of a table. The numbers here were chosen on development data.
"""

from collections.abc import Mapping

import numpy as np

from margrave._jit.arrays import Int32s
from margrave.features.rows import Rows
from margrave.features.tables.layout import Shape
from margrave.features.tables.pairs import Pairs

_NARROW = 64  # columns, with which full rows are small, and faster than lists
_FEW_WEIGHTS = 2**24  # in a model; below that, the memory is not worth any accuracy
_COLUMNS_A_USE = 16  # an attribute keeps a full row if that has at most so many for each use


def wide_tables(shapes: Mapping[str, Shape]) -> list[str]:
    """Name the tables of a model that are worth thinning."""
    is_large = sum(shape.size for shape in shapes.values()) > _FEW_WEIGHTS
    return [name for name, shape in shapes.items() if is_large and shape.width > _NARROW]


def needed_pairs(shape: Shape, rows: Rows, truth: Int32s) -> Pairs | None:
    """Take ranked rows, and the true column of each or -1. Return None if little would be saved."""
    width, fewest_uses = shape.width, shape.width / _COLUMNS_A_USE
    frequent = np.flatnonzero(rows.counts(shape.n_attributes) >= fewest_uses)
    n_complete, columns = int(frequent.max(initial=-1)) + 1, truth.repeat(np.diff(rows.indptr))
    is_listed = (rows.indices >= n_complete) & (columns >= 0)
    cells = np.unique(rows.indices[is_listed] * np.int64(width) + columns[is_listed])
    if shape.intercept:
        own = np.arange(width) if len(rows) >= fewest_uses else np.unique(truth[truth >= 0])
        cells = np.append(cells, shape.n_attributes * width + own.astype(np.int64))
    if 4 * (n_complete * width + len(cells)) > shape.size:
        return None
    return Pairs.of(cells, shape.n_rows, width, n_complete)
