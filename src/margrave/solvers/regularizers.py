"""What an objective adds to the slacks: a convex function of the weights, with their constraints.

`rsd` trains any `Regularizer`; the other solvers know only the base class, ½‖w‖².
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
import scipy.special
from numpy.typing import NDArray

from margrave._core.distributions import Distributions
from margrave._core.threads import stretches
from margrave._jit import inline, kernel
from margrave._jit.arrays import Float64s, Int64s

_ROUNDING = 1e-12  # relative, of an objective and its bound
_FULL_SHARE = 0.15  # of a sparse matrix's rows


class Proximal(NamedTuple):
    """The minimiser θ of Ω(θ) + ½γ‖θ − v‖², where Ω leaves out the regulariser's ½κ‖θ‖²."""

    weights: Float64s
    value: float  # Ω(θ)
    curvature: Callable[[Any], Float64s] | None  # from A to A (∂θ/∂v) Aᵀ; None if ∂θ/∂v = I


class Regularizer:
    """½κ‖w‖², with free weights.

    A subclass adds a convex Ω, never negative, in `value` and `proximal`. Its `start` must obey
    any constraints.
    """

    kappa = 1.0  # if it is 0, the solver adds a proximal term of its own, and needs `lower_bound`
    least = 0.0  # its minimum: a constant in the objective, which no training can reduce
    _recount: "Recount | None" = None  # if it was made from the examples

    def start(self, n_weights: int) -> Float64s:
        return np.zeros(n_weights)

    def value(self, weights: Any) -> float:
        return self.kappa / 2 * float(np.einsum("i,i", weights, weights, dtype=np.float64))

    def without(self, held_out: NDArray[np.bool_]) -> "Regularizer":
        """Return the regulariser for a run that must learn nothing of these examples."""
        return self if self._recount is None else self._recount(held_out)

    def gap(self, primal: float, dual: float) -> float:
        """Return primal − dual, as a share of the part of the objective that can be reduced."""
        if primal - dual <= _ROUNDING * self.least or primal <= self.least:
            return 0.0
        return 1 - max(dual - self.least, 0.0) / (primal - self.least)

    def proximal(self, point: Float64s, gamma: float) -> Proximal:
        return Proximal(point, 0.0, None)

    def first_gamma(self, pull: Float64s) -> float:
        """Suggest a proximal weight, given the slacks' descent direction at the start."""
        return self.kappa

    def lower_bound(self, pull: Float64s, offset: float) -> float:
        """Bound the optimum, given that the slacks' term is at least offset − pull·θ everywhere."""
        raise NotImplementedError


Recount = Callable[[NDArray[np.bool_]], Regularizer]


def project(tables: Distributions, point: Float64s) -> tuple[Float64s, Callable[[Any], Float64s]]:
    """Return the nearest weights that obey the rows, and their `Proximal.curvature`."""
    weights, multipliers = np.empty(len(point)), np.zeros(len(tables.sizes))
    for first, last in stretches(0, len(multipliers)):
        _project(point, tables.order, tables.starts[first:], weights, multipliers[first:last])

    def curvature(matrix: Any) -> Float64s:
        # The Jacobian of a tight row is E − (Ep)(Ep)ᵀ / pᵀEp, with E = diag(1 / (1 + ρp)).
        p, rho = np.exp(weights), multipliers[tables.rows]
        slopes = 1 / (1 + rho * p)
        normals = (
            (rho > 0) * slopes * p / np.sqrt(tables.sums(slopes * p * p) + 1e-300)[tables.rows]
        )
        by_row = scipy.sparse.csr_array((normals, tables.rows, np.arange(len(p) + 1)))
        return _gram(matrix, slopes) - _gram(matrix @ by_row, np.ones(by_row.shape[1]))

    return weights, curvature


def _gram(matrix: Any, scales: Float64s) -> Float64s:
    """Return A diag(scales) Aᵀ. Columns that most rows have are multiplied much faster as dense."""
    if not scipy.sparse.issparse(matrix):
        return np.asarray((scaled := matrix * np.sqrt(scales)) @ scaled.T)
    is_full = np.bincount(matrix.indices, minlength=len(scales)) > _FULL_SHARE * matrix.shape[0]
    rest = matrix[:, ~is_full]
    rest.data *= np.sqrt(scales[~is_full])[rest.indices]
    return dense(rest @ rest.T) + _gram(dense(matrix[:, is_full]), scales[is_full])


def dense(matrix: Any) -> Float64s:
    return np.asarray(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix)


class SquaredLogs(Regularizer):
    """½‖θ‖² on log-probabilities."""

    def __init__(
        self, distributions: Distributions, start: Float64s, recount: Recount | None = None
    ) -> None:
        self.distributions, self._start, self._recount = distributions, start, recount
        self.least = self.value(-np.log(distributions.sizes[distributions.rows]))  # at even rows

    def start(self, n_weights: int) -> Float64s:
        return self._start

    def proximal(self, point: Float64s, gamma: float) -> Proximal:
        weights, curvature = project(self.distributions, point)
        return Proximal(weights, 0.0, curvature)


class Divergence(Regularizer):
    """−c·θ: up to a constant, each row's KL divergence from its normalised c, times Σ c.

    Every c must be positive, or the optimum may not be attained and the bound is weak.
    """

    kappa = 0.0

    def __init__(
        self,
        distributions: Distributions,
        start: Float64s,
        counts: Float64s,
        recount: Recount | None = None,
    ) -> None:
        self.distributions, self._start, self._recount = distributions, start, recount
        self.counts, self.least = counts, self._entropy(counts)

    def start(self, n_weights: int) -> Float64s:
        return self._start

    def value(self, weights: Any) -> float:
        return -float(self.counts @ weights)

    def proximal(self, point: Float64s, gamma: float) -> Proximal:
        weights, curvature = project(self.distributions, point + self.counts / gamma)
        return Proximal(weights, self.value(weights), curvature)

    def first_gamma(self, pull: Float64s) -> float:
        return float(max(np.abs(pull + self.counts).max(), self.counts.mean()))

    def lower_bound(self, pull: Float64s, offset: float) -> float:
        # The bound is finite only while no count goes negative. Slacks are never below 0, so any
        # share of the given plane is a valid one too.
        is_negative = pull < -self.counts
        share = (self.counts[is_negative] / -pull[is_negative]).min(initial=1.0)
        return float(share * offset) + self._entropy(np.maximum(self.counts + share * pull, 0))

    def _entropy(self, counts: Float64s) -> float:
        """Return the least value of −counts·θ."""
        totals = self.distributions.sums(counts)
        return float(scipy.special.entr(counts).sum() - scipy.special.entr(totals).sum())


@inline
def _wright_omega(x: float) -> float:
    """Solve w + ln w = x."""
    if x < -36:
        return math.exp(x)
    w = x - math.log(x) if x > 1 else 1 / (1 + math.exp(-x))
    for _ in range(8):
        earlier, w = w, w * (1 + x - math.log(w)) / (1 + w)
        if abs(w - earlier) <= 1e-9 * w:  # the next error is this one squared
            break
    return w


@kernel
def _project(
    point: Float64s, order: Int64s, starts: Int64s, weights: Float64s, multipliers: Float64s
) -> None:
    """Project each row, by Newton's method on the reciprocal of its sum, which rises steadily."""
    for row in range(len(multipliers)):
        members, rho = order[starts[row] : starts[row + 1]], 0.0
        for j in members:
            rho += max(point[j], 0.0)
        for _ in range(50):
            total, slope, log_rho = 0.0, 0.0, math.log(rho) if rho > 0 else -math.inf
            for j in members:
                w = _wright_omega(point[j] + log_rho)
                weights[j] = math.log(w) - log_rho if w > 1 else point[j] - w  # or it would cancel
                p = math.exp(weights[j])
                total, slope = total + p, slope + p * p / (1 + rho * p)
            if total - 1 < 1e-14:
                break
            rho += total * (total - 1) / slope
        if rho > 0:
            for j in members:
                weights[j] -= math.log(total)
        multipliers[row] = rho
