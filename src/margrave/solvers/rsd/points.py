"""The retained points of the dual, each block's on a simplex of its own.

A point is a plane under the slacks' term: that term is at least offset − pull·θ for every θ. It is
as long as the weights, whatever the number of examples and outputs.
"""

from typing import Any

import numpy as np
import scipy.sparse

from margrave._core import checks
from margrave._jit.arrays import Float64s, Int64s
from margrave.solvers.regularizers import dense
from margrave.solvers.state import keys

_PATIENCE = 30  # passes without a share, after which a point is dropped
_LONGEST_DENSE = 5000


class Points:
    checkpoint_keys = keys("pulls", "offsets", "shares", "blocks", "idle", "_gram")

    def __init__(self, n_blocks: int, n_weights: int, most_points: int, budget: float) -> None:
        """Begin with the origin in every block; the budget is in bytes."""
        self.most_points, self.budget = most_points, budget
        self.is_dense = n_weights <= _LONGEST_DENSE
        shape = n_blocks, n_weights
        self.pulls: Any = np.zeros(shape) if self.is_dense else scipy.sparse.csr_array(shape)
        self.offsets: Float64s = np.zeros(n_blocks)
        self.shares: Any = np.ones(n_blocks)
        self.blocks: Int64s = np.arange(n_blocks)
        self.idle: Float64s = np.zeros(n_blocks)
        self._gram = np.zeros((0, 0))  # of the leading points

    def after_loading(self) -> None:
        n_points, n_known = self.pulls.shape[0], len(self._gram)
        checks.indices("its blocks", self.blocks, n_points)
        shapes = {own.shape for own in (self.offsets, self.shares, self.blocks, self.idle)}
        if shapes != {(n_points,)} or self._gram.shape != (min(n_known, n_points),) * 2:
            raise ValueError("its points' arrays do not fit each other")
        if (self.shares < 0).any() or not np.allclose(np.bincount(self.blocks, self.shares), 1):
            raise ValueError("its points' shares do not sum to 1 in each block")

    def add(self, pulls: Any, offsets: Float64s, blocks: Int64s) -> None:
        """Take new points, as sparse rows, with no share yet."""
        if self.is_dense:
            self.pulls = np.vstack([self.pulls, pulls.toarray()])
        else:
            self.pulls = scipy.sparse.vstack([self.pulls, pulls], format="csr")
        self.offsets, self.blocks = np.append(self.offsets, offsets), np.append(self.blocks, blocks)
        self.shares, self.idle = (np.pad(x, (0, len(blocks))) for x in (self.shares, self.idle))

    def gram(self) -> Float64s:
        """Return the pulls' products with each other, computing only those of new points."""
        n_known = len(self._gram)
        if n_known < len(self.shares):
            self._gram = np.pad(self._gram, (0, len(self.shares) - n_known))
            for new in range(n_known, len(self.shares)):
                self._gram[new] = self._gram[:, new] = self.pulls @ dense(self.pulls[[new]])[0]
        return self._gram

    def scale(self, factor: float) -> None:
        self.pulls, self.offsets = factor * self.pulls, factor * self.offsets
        self._gram = factor**2 * self._gram

    def thin(self) -> None:
        """Drop idle points. In a full block, merge the lightest, so that the iterate survives."""
        self.idle = (self.idle + 1) * (self.shares == 0)
        size = self.pulls.nbytes if self.is_dense else 12 * self.pulls.nnz
        counts = np.bincount(self.blocks)
        most = min(self.most_points, max(2, int(counts.max() * self.budget / max(size, 1))))
        # Rank each block's points from the heaviest down; those that do not fit join the last.
        order = np.lexsort((self.idle, -self.shares, self.blocks))
        firsts = (counts.cumsum() - counts)[self.blocks[order]]
        homes = np.empty(len(order), np.int64)
        homes[order] = order[np.minimum(np.arange(len(order)), firsts + most - 2)]
        is_moved = homes != np.arange(len(homes))
        kept = np.flatnonzero(~is_moved & (self.idle <= _PATIENCE))
        if len(kept) == len(homes):
            return
        totals = np.bincount(homes, self.shares, len(homes))
        mix = np.divide(self.shares, totals[homes], out=1.0 - is_moved, where=totals[homes] > 0)
        # With wider indices here, the product would widen those of every point.
        cells = np.array([homes, np.arange(len(homes))], np.int32)
        merge = scipy.sparse.csr_array((mix, tuple(cells)), (len(homes),) * 2)[kept]
        is_gram_whole = len(self._gram) == len(homes)
        self._gram = merge @ (merge @ self._gram).T if is_gram_whole else np.zeros((0, 0))
        self.pulls, self.offsets = merge @ self.pulls, merge @ self.offsets
        self.shares, self.blocks, self.idle = totals[kept], self.blocks[kept], self.idle[kept]
