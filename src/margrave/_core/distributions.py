"""Weights that are the logarithms of probability tables."""

import functools

import numpy as np

from margrave._jit.arrays import Float64s, Int64s, offsets


class Distributions:
    """Groups weights into rows, in each of which their exponentials sum to at most 1."""

    def __init__(self, rows: Int64s) -> None:
        """Take the row, numbered from 0, of each weight."""
        self.rows, self.sizes = rows, np.bincount(rows)
        self.starts = offsets(self.sizes)

    @functools.cached_property
    def order(self) -> Int64s:
        return np.argsort(self.rows, kind="stable")

    def sums(self, values: Float64s) -> Float64s:
        return np.bincount(self.rows, values, len(self.sizes)).astype(np.float64)

    def normalised(self, values: Float64s) -> Float64s:
        return values / self.sums(values)[self.rows]
