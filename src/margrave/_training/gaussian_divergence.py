"""The regulariser of an HMM of Gaussians: the log-likelihood that it gives up.

It is `Divergence`, with integrals for sums. On an axis, the weights (a, b, c) give the log-density
a + bz − ½cz², whose mass may be at most 1: a + A(b, c) ≤ 0, with A = ½(b²/c − log c) + a constant.
That set is convex, and the negative log-likelihood is linear in the weights.
"""

import math
from typing import Any

import numpy as np
import scipy.sparse

from margrave._jit import inline, kernel
from margrave._jit.arrays import Float64s
from margrave._models.hmm.gaussian.counts import GaussianCounts
from margrave._models.hmm.gaussian.densities import LOG_ROOT_TAU
from margrave.solvers.regularizers import Divergence, Proximal, Regularizer, dense

# Of a plane, for the bound. The best is just short of leaving some axis with no variance.
_SHARES = np.concatenate([[1], 1 - 2.0 ** -np.arange(1, 24), 2.0 ** -np.arange(2, 8), [0]])
_LEAST_MULTIPLIER = 1e-60  # its reciprocal's powers stay finite


class GaussianDivergence(Regularizer):
    kappa = 0.0

    def __init__(self, counts: GaussianCounts) -> None:
        self._start, self.size = counts.ml_weights(), counts.axes.size
        self.chain = Divergence(counts.chain.rows, self._start[self.size :], counts.chain.values)
        self.totals, self.constants = counts.totals(), counts.axes.log_widths.ravel() + LOG_ROOT_TAU
        # A density's logarithm depends on the units, so it is measured from its best.
        self.entropy, self.least = self._entropy(self.totals), self.chain.least
        if counts.recount:
            self._recount = lambda held_out: GaussianDivergence(counts.recount(held_out))

    def start(self, n_weights: int) -> Float64s:
        return self._start

    def value(self, weights: Any) -> float:
        moved = weights[: self.size] - self._start[: self.size]
        return self.chain.value(weights[self.size :]) - float(self.totals @ moved)

    def proximal(self, point: Float64s, gamma: float) -> Proximal:
        own, roots = point[: self.size] + self.totals / gamma, np.empty((self.size // 3, 3, 3))
        _project(own, self.constants, roots.reshape(-1))
        chain = self.chain.proximal(point[self.size :], gamma)

        def curvature(matrix: Any) -> Float64s:
            assert chain.curvature
            blocks = roots, np.arange(len(roots)), np.arange(len(roots) + 1)
            root = scipy.sparse.bsr_array(blocks, (self.size, self.size))
            half = root @ dense(matrix[:, : self.size]).T
            return np.asarray(half.T @ half + chain.curvature(matrix[:, self.size :]))

        weights = np.append(own, chain.weights)
        return Proximal(weights, self.value(weights), curvature)

    def first_gamma(self, pull: Float64s) -> float:
        own = np.abs(pull[: self.size] + self.totals).max(initial=0)
        return max(float(own), self.chain.first_gamma(pull[self.size :]))

    def lower_bound(self, pull: Float64s, offset: float) -> float:
        own, rest = pull[: self.size], pull[self.size :]
        most = 1 / max((-rest / self.chain.counts).max(), 1)  # beyond it, a count is negative

        def bound(share: float) -> float:
            gaussians = self._entropy(self.totals + share * own) - self.entropy
            return gaussians + self.chain.lower_bound(share * rest, share * offset)

        return max(map(bound, most * _SHARES))

    def _entropy(self, totals: Float64s) -> float:
        """Return the least value of −totals·θ; minus infinity if they are no data's totals."""
        uses, sums, squares = totals.reshape(-1, 3).T
        if not ((uses > 0).all() and (sums**2 < -2 * squares * uses).all()):
            return -math.inf
        variances = (-2 * squares * uses - sums**2) / uses**2
        return float(uses @ (self.constants + (1 + np.log(variances)) / 2))


@inline
def _precision(slope: float, precision: float, rho: float) -> float:
    """Return the projection's c for a multiplier ρ, by Newton's method, which rises steadily."""
    root = math.sqrt(precision * precision + 2 * rho)
    c = (precision + root) / 2 if precision > 0 else rho / (root - precision)
    for _ in range(200):
        square = (slope / (c + rho)) ** 2  # of the mean
        excess = precision + rho * (square + 1 / c) / 2 - c
        step = excess / (1 + rho * (square / (c + rho) + 0.5 / (c * c)))
        c += step
        if step <= 1e-10 * c:  # the next error is this one squared
            break
    return c


@kernel
def _project(point: Float64s, constants: Float64s, roots: Float64s) -> None:
    """Project each axis's weights in place, and write R, where RᵀR is the projection's Jacobian.

    With a multiplier ρ, a falls by ρ and the mean is b / (c + ρ). The logarithm of the mass falls
    as ρ rises; Newton's method finds its zero, within a bracket.
    """
    for axis in range(len(constants)):
        at, root = 3 * axis, roots[9 * axis : 9 * axis + 9]
        a, b, c = point[at] + constants[axis], point[at + 1], point[at + 2]
        root[:] = 0.0
        if c > 0 and a + (b * b / c - math.log(c)) / 2 <= 0:
            root[0] = root[4] = root[8] = 1.0
            continue
        # The standard Gaussian is feasible, and no nearer than the projection.
        low, high = _LEAST_MULTIPLIER, math.sqrt(a * a + b * b + (c - 1) ** 2) + _LEAST_MULTIPLIER
        rho = high
        for _ in range(200):
            precision = _precision(b, c, rho)
            mean, variance = b / (precision + rho), 1 / precision
            log_sum = (mean * mean * precision - math.log(precision)) / 2
            # I + ρ∇²A = LLᵀ, with L = [[p, 0], [q, r]]; and (1, u, v) is the normal, over L.
            p = math.sqrt(1 + rho * variance)
            q = -rho * variance * mean / p
            r = math.sqrt(1 + rho * variance * ((mean / p) ** 2 + variance / 2))
            u = mean / p
            v = (-(mean * mean + variance) / 2 - q * u) / r
            excess, norm = a - rho + log_sum, 1 + u * u + v * v
            if excess > 0:
                low = rho
            else:
                high = rho
            if abs(excess) <= 1e-14 * (1 + abs(a) + rho) or high - low <= 1e-15 * high:
                break
            rho += excess / norm
            if not low < rho < high:
                rho = math.sqrt(low * high)
        point[at] = min(a - rho, -log_sum) - constants[axis]
        point[at + 1], point[at + 2] = mean * precision, precision
        # R is L⁻¹, less its part along the normal.
        root[0], root[4], root[7], root[8] = 1.0, 1 / p, -q / (p * r), 1 / r
        for k in range(3):
            along = (root[k] + u * root[3 + k] + v * root[6 + k]) / norm
            root[k] -= along
            root[3 + k] -= along * u
            root[6 + k] -= along * v
