"""The summed constraints of the one-slack formulation, with their small dual problem."""

import numpy as np
import scipy.sparse

from margrave._core.weights import Vectors, Weights, add_all, dot_all
from margrave._jit import kernel
from margrave._jit.arrays import Float64s
from margrave.solvers.dual.steps import gap_of, step_pair
from margrave.solvers.state import keys

_PATIENCE = 30  # solutions without a plane, after which it may be dropped
_MOST_PLANES = 400


class Planes:
    """Sparse constraints w · plane ≥ loss − ξ. Their duals sum to at most C."""

    checkpoint_keys = keys("vectors", "losses", "duals", "idle", "gram")

    def __init__(self, budget_bytes: float, n_weights: int) -> None:
        self.budget = budget_bytes / 16  # entries, of an index and a value each
        self.vectors, self.n_weights = Vectors(), n_weights
        self.vectors.indptr.fill([0])
        for buffer in self.vectors.indices, self.vectors.values:  # growing would hold two copies
            buffer.grow(int(min(self.budget, _MOST_PLANES * n_weights)) + n_weights)
        self.losses, self.duals, self.idle = np.zeros(0), np.zeros(0), np.zeros(0)
        self.gram = np.zeros((0, 0))

    def after_loading(self) -> None:
        vectors, n_planes = self.vectors, len(self.duals)
        rows = vectors.values.used(), vectors.indices.used(), vectors.indptr.used()
        scipy.sparse.csr_array(rows, (n_planes, self.n_weights)).check_format()
        self.gram = self.gram.reshape(n_planes, n_planes)
        self.losses, self.idle = self.losses.reshape(n_planes), self.idle.reshape(n_planes)

    def add(self, plane: Weights, loss: float, dual: float = 0.0) -> None:
        """Store a plane that is given as a dense vector, and set that vector to zero."""
        vectors, indices = self.vectors, np.flatnonzero(plane.values != 0)
        vectors.indices.extend(indices)
        vectors.values.extend(plane.values[indices])
        vectors.indptr.extend([vectors.indices.size])
        products = np.empty(len(self.duals) + 1)
        dot_all(vectors, plane, products)
        plane.values[indices] = 0
        self.gram = np.pad(self.gram, (0, 1))
        self.gram[-1] = self.gram[:, -1] = products
        self.losses, self.duals = np.append(self.losses, loss), np.append(self.duals, dual)
        self.idle = np.append(self.idle, 0)

    def solve(self, C: float, gap: float) -> None:
        """Optimise the duals until the restricted problem's gap is this small."""
        _solve(self.duals, self.gram.ravel(), self.losses - self.gram @ self.duals, C, gap)
        self.idle = (self.idle + 1) * (self.duals == 0)

    def value(self) -> float:
        return float(self.duals @ (self.losses - self.gram @ self.duals / 2))

    def combine(self, weights: Weights) -> None:
        """Set the weights to what the duals give."""
        weights.values[:] = 0
        add_all(self.vectors, self.duals, weights)

    def thin(self, zeros: Weights) -> None:
        """Drop idle planes. If the rest are too large, merge the lighter half of them into one."""
        if not self._is_full():
            if self.idle.max() > 2 * _PATIENCE:
                self._keep(self.idle < _PATIENCE)
            return
        self._keep(self.duals > 0)
        if self._is_full(0.75) and len(self.duals) > 2:
            is_light = self.duals <= np.median(self.duals)
            mass = self.duals[is_light].sum()
            shares = self.duals * is_light / mass
            add_all(self.vectors, shares, zeros)
            loss = float(shares @ self.losses)
            self._keep(~is_light)
            self.add(zeros, loss, mass)

    def _is_full(self, share: float = 1.0) -> bool:
        size = max(self.vectors.indices.size / self.budget, len(self.duals) / _MOST_PLANES)
        return size > share

    def _keep(self, is_kept: np.ndarray) -> None:
        vectors, bounds = self.vectors, self.vectors.indptr.used().copy()
        vectors.indptr.size, vectors.indices.size, vectors.values.size = 1, 0, 0
        for plane in np.flatnonzero(is_kept):
            for buffer in vectors.indices, vectors.values:
                buffer.extend(buffer.data[bounds[plane] : bounds[plane + 1]])
            vectors.indptr.extend([vectors.indices.size])
        self.losses, self.duals = self.losses[is_kept], self.duals[is_kept]
        self.idle, self.gram = self.idle[is_kept], self.gram[np.ix_(is_kept, is_kept)].copy()


@kernel
def _solve(duals: Float64s, gram: Float64s, violations: Float64s, C: float, gap: float) -> None:
    for step in range(200 * len(duals)):
        if step % 8 == 1 and gap_of(duals, violations, C, False) <= gap:
            break
        if step_pair(duals, gram, violations, C) == 0:
            break
