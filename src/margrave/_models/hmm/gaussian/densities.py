"""A Gaussian for each state, kept apart from its units so that no scale overflows or cancels."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from margrave._jit.arrays import Float64s, Int64s
from margrave.features.rows import LARGEST_VALUE

LOG_ROOT_TAU = math.log(2 * math.pi) / 2
NARROWEST = 1e-300  # a scale whose reciprocal is still finite
FARTHEST = 1e100  # in standard deviations; sums of such squares are still finite
_SINGULAR = 1e-14  # an eigenvalue of correlations that rounding alone could give
_CELLS_AT_ONCE = 2**20


class Gaussians(NamedTuple):
    means: Float64s  # states × streams
    scales: Float64s  # standard deviations, likewise
    correlations: Any = None  # states × streams × streams, if there are any

    @classmethod
    def of(cls, means: Any, covars: Any) -> Self:
        """Check a user's means, and variances or covariances."""
        means, covars = np.array(means, np.float64), np.array(covars, np.float64)
        if means.ndim == covars.ndim == 1:  # one stream
            means, covars = means[:, None], covars[:, None]
        shapes = means.shape, means.shape + means.shape[1:]
        if means.ndim != 2 or not means.size or covars.shape not in shapes:
            raise ValueError(
                f"means and covars have shapes {means.shape} and {covars.shape}, but means need "
                "(n_states, n_streams), and covars the same or (n_states, n_streams, n_streams)"
            )
        with np.errstate(all="ignore"):  # the check reports what comes of it
            found = cls.with_covariances(means, covars)
        return found.checked()

    @classmethod
    def with_covariances(cls, means: Float64s, covars: Float64s) -> Self:
        if covars.ndim == 2:
            return cls(means, np.sqrt(covars))
        scales = np.sqrt(covars.diagonal(axis1=1, axis2=2))
        return cls(means, scales, covars / scales[:, :, None] / scales[:, None, :])

    def checked(self) -> Self:
        is_sound = (np.abs(self.means) <= LARGEST_VALUE) & (self.scales >= NARROWEST)
        for state, own in enumerate(is_sound & np.isfinite(self.scales)):
            if not (
                own.all() and (self.correlations is None or _is_definite(self.correlations[state]))
            ):
                raise ValueError(
                    f"state {state} needs a mean within ±{LARGEST_VALUE:g}, and a covariance that "
                    "is finite, symmetric and positive definite"
                )
        return self

    @property
    def covariance_type(self) -> str:
        return "diag" if self.correlations is None else "full"

    def covariances(self) -> Float64s:
        inner = np.eye(self.means.shape[1]) if self.correlations is None else self.correlations
        return np.asarray(inner * (self.scales[:, :, None] * self.scales[:, None, :]))

    def power(self, exponent: float) -> Float64s:
        """Return the correlations to this power. A symmetric root favours no order of streams."""
        values, vectors = np.linalg.eigh(self.correlations)
        return np.asarray((vectors * values[:, None, :] ** exponent) @ vectors.swapaxes(1, 2))

    def log_widths(self) -> Float64s:
        """Return half of each covariance's log-determinant, shared out among the streams."""
        logs = np.log(self.scales)
        if self.correlations is not None and logs.size:
            logs += np.linalg.slogdet(self.correlations)[1][:, None] / (2 * logs.shape[1])
        return np.asarray(logs)

    def standardised(self, readings: Float64s, state: int) -> Float64s:
        with np.errstate(over="ignore"):
            points = (readings - self.means[state]) / self.scales[state]
        return np.asarray(points.clip(-FARTHEST, FARTHEST))

    def log_densities(self, readings: Float64s) -> Float64s:
        """Return tokens × states, with the readings that are NaN integrated out."""
        found, is_seen = np.empty((len(readings), len(self.means))), ~np.isnan(readings)
        for state, scales in enumerate(self.scales):
            points = self.standardised(readings, state)
            if self.correlations is None:
                squares = np.nansum(points**2, axis=1)
            else:
                precision = np.linalg.inv(self.correlations[state])
                squares = np.full(len(points), np.linalg.slogdet(self.correlations[state])[1])
                for tokens, _, spreads in complete(points, precision):
                    squares[tokens] -= np.linalg.slogdet(spreads)[1]
                squares += ((points @ precision) * points).sum(axis=1)
            found[:, state] = -squares / 2 - is_seen @ (np.log(scales) + LOG_ROOT_TAU)
        return found

    def sample(self, states: Int64s, rng: "np.random.Generator") -> Float64s:
        points = rng.standard_normal((*states.shape, self.means.shape[1]))
        for state, root in enumerate(() if self.correlations is None else self.power(0.5)):
            points[states == state] = points[states == state] @ root
        return np.asarray(self.means[states] + self.scales[states] * points)


def complete(points: Float64s, precision: Any) -> Iterator[tuple[Int64s, Any, Any]]:
    """Replace each NaN by its expectation under a centred Gaussian, in place.

    Yield some tokens at a time, with the streams that each lacked and the covariance of those.
    """
    is_gap = np.isnan(points)
    points[is_gap], n_gaps = 0, is_gap.sum(axis=1)
    for n in np.unique(n_gaps[n_gaps > 0]).tolist():
        alike = np.flatnonzero(n_gaps == n)
        for tokens in np.array_split(alike, 1 + len(alike) * n * n // _CELLS_AT_ONCE):
            gaps = is_gap[tokens].nonzero()[1].reshape(-1, n)
            spreads = np.linalg.inv(precision[gaps[:, :, None], gaps[:, None, :]])
            slopes = np.take_along_axis(points[tokens] @ precision, gaps, axis=1)
            points[tokens[:, None], gaps] = -np.einsum("tij,tj->ti", spreads, slopes)
            yield tokens, gaps, spreads


def _is_definite(matrix: Float64s) -> bool:
    is_symmetric = np.isfinite(matrix).all() and np.allclose(matrix, matrix.T, atol=1e-6)
    return bool(is_symmetric and np.linalg.eigvalsh(matrix).min(initial=1) > _SINGULAR)
