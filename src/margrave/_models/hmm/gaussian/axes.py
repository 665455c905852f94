"""Gaussians as weights, so that a state's log-density is linear in them.

Each state has axes of its own, on which its maximum-likelihood Gaussian is the standard one. At z
on an axis, three weights give the log-density a + bz − ½cz². So training is equally well
conditioned in any units, however narrow a state is. It moves the means, and stretches the axes, but
does not turn them. Like a table's row, an axis may have a mass below 1.
"""

import numpy as np

from margrave._jit import EMPTY
from margrave._jit.arrays import Float64s
from margrave._models.hmm.gaussian.densities import LOG_ROOT_TAU, Gaussians


class Axes:
    def __init__(self, origin: Gaussians) -> None:
        self.origin, self.log_widths = origin, origin.log_widths()
        self.is_turned = origin.correlations is not None
        self.turns = origin.power(-0.5) if self.is_turned else EMPTY  # from standardised readings
        self.size = 3 * origin.means.size

    def terms(self, weights: Float64s) -> Float64s:
        """Return a, b and c, each states × axes, from the front of a model's weights."""
        return weights[: self.size].reshape(*self.log_widths.shape, 3).transpose(2, 0, 1)

    def weights(self, means: Float64s, variances: Float64s) -> Float64s:
        """Return the weights of these Gaussians on the axes, with all their mass."""
        slopes, precisions = means / variances, 1 / variances
        return np.stack([-self._log_sums(slopes, precisions), slopes, precisions], -1).ravel()

    def log_masses(self, weights: Float64s) -> Float64s:
        levels, slopes, precisions = self.terms(weights)
        return np.asarray(levels + self._log_sums(slopes, precisions))

    def gaussians(self, weights: Float64s) -> Gaussians:
        """Return what weights stand for, in the readings' units."""
        _, slopes, precisions = self.terms(weights)
        means, covars = slopes / precisions, 1 / precisions
        if self.is_turned:
            means, covars = _turned(self.origin.power(0.5), means, _diagonal(covars))
        own, origin = Gaussians.with_covariances(means, covars), self.origin
        return own._replace(
            means=origin.means + origin.scales * means, scales=origin.scales * own.scales
        )

    def view(self, other: Gaussians) -> tuple[Float64s, Float64s]:
        """Return the means and variances of other Gaussians on these axes."""
        means = (other.means - self.origin.means) / self.origin.scales
        scales = other.scales / self.origin.scales
        if not self.is_turned:
            return means, scales**2
        means, covars = _turned(self.turns, means, other._replace(scales=scales).covariances())
        return means, covars.diagonal(axis1=1, axis2=2)

    def _log_sums(self, slopes: Float64s, precisions: Float64s) -> Float64s:
        """Return log ∫ exp(bz − ½cz²), over the readings' units."""
        own = (slopes**2 / precisions - np.log(precisions)) / 2
        return np.asarray(own + LOG_ROOT_TAU + self.log_widths)


def _turned(turns: Float64s, means: Float64s, covars: Float64s) -> tuple[Float64s, Float64s]:
    return np.einsum("kij,kj->ki", turns, means), turns @ covars @ turns


def _diagonal(variances: Float64s) -> Float64s:
    return variances[:, :, None] * np.eye(variances.shape[1])
