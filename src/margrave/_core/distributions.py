"""Weights that are the logarithms of probability tables."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._jit.arrays import Float64s, Int64s, offsets


def narrowed(rows: Any, n_rows: int) -> NDArray[np.integer[Any]]:
    """Return rows' numbers in the fewest bytes, or they would take as much room as the weights."""
    return np.asarray(rows, np.min_scalar_type(n_rows))


class Distributions:
    """Groups weights into rows, in each of which their exponentials sum to at most 1."""

    def __init__(self, rows: NDArray[np.integer[Any]]) -> None:
        """Take the row, numbered from 0, of each weight."""
        n_rows = int(rows.max()) + 1 if len(rows) else 0
        self.rows, self.sizes = narrowed(rows, n_rows), np.zeros(n_rows, np.int64)
        np.add.at(self.sizes, self.rows, 1)  # `bincount` would widen them first
        self.starts = offsets(self.sizes)

    @functools.cached_property
    def order(self) -> Int64s:
        return np.argsort(self.rows, kind="stable")

    def sums(self, values: Float64s) -> Float64s:
        return np.bincount(self.rows, values, len(self.sizes)).astype(np.float64)

    def normalised(self, values: Float64s) -> Float64s:
        return np.asarray(values / self.sums(values)[self.rows])
