"""Estimate each state's Gaussian by maximum likelihood, smoothed so that none is degenerate."""

import numpy as np

from margrave._jit.arrays import Float64s, Int32s
from margrave._models.hmm.gaussian.densities import NARROWEST, Gaussians, complete

_MOST_STEPS, _SETTLED = 200, 1e-6  # of EM; in standard deviations
_LEAST_SHRINKAGE = 1e-9  # of correlations, which keeps equal streams from being singular
_STEADY = 0.1  # of a stream's spread: the states' own, if it varies only between them


def estimate(
    readings: Float64s,
    states: Int32s,
    importance: Float64s,
    n_states: int,
    is_full: bool,
    smoothing: float,
) -> tuple[Gaussians, Float64s]:
    """Return the Gaussians, and how many readings each state has of each stream."""
    is_used = (states >= 0) & (importance > 0) & ~np.isnan(readings).all(axis=1)
    members = [np.flatnonzero(is_used & (states == state)) for state in range(n_states)]
    each = [moments(readings[own], importance[own]) for own in members]
    uses, means, scales = map(np.array, zip(*each, strict=True))
    _, middle, spread = moments(readings[is_used], importance[is_used])
    spread = np.where(spread > 0, spread, 1.0)
    found = Gaussians(np.where(uses > 0, means, middle), _smoothed(scales, uses, spread, smoothing))
    if not is_full:
        return found, uses
    correlations = np.empty((*means.shape, means.shape[1]))
    for state, own in enumerate(members):
        points = found.standardised(readings[own], state)
        shift, stretch, correlations[state] = _correlate(points, importance[own], smoothing)
        found.means[state] += shift * found.scales[state]
        found.scales[state] *= stretch
    return found._replace(correlations=correlations), uses


def moments(readings: Float64s, importance: Float64s) -> tuple[Float64s, Float64s, Float64s]:
    """Return each stream's count, mean and standard deviation; zeros if it has no readings.

    Readings are mapped to [0, 1] first, which is exact for a constant and sound in any unit.
    """
    is_seen = ~np.isnan(readings)
    uses = importance @ is_seen
    least = np.where(uses > 0, np.fmin.reduce(readings, initial=np.inf), 0)
    rises = np.where(is_seen, readings - least, 0)
    width, total = rises.max(axis=0, initial=NARROWEST), np.where(uses > 0, uses, 1)
    rises /= width
    mean = importance @ rises / total
    variance = importance @ ((rises - mean) * is_seen) ** 2 / total
    return uses, least + width * mean, width * np.sqrt(variance)


def _smoothed(scales: Float64s, uses: Float64s, spread: Float64s, smoothing: float) -> Float64s:
    """Draw the states' scales towards their mean, as logarithms: a wide one swamps no narrow one.

    A state with no readings gets the stream's whole spread.
    """
    varies = scales > 0
    logs, evidence = np.log(np.where(varies, scales, 1)), uses * varies
    is_steady = ~varies.any(axis=0)
    usual = (evidence * logs).sum(axis=0) / (evidence.sum(axis=0) + is_steady)
    usual = np.where(is_steady, np.log(_STEADY * spread), usual)
    share = smoothing / (uses + smoothing)
    logs = np.where(varies, logs + share * (usual - logs), usual + np.log(share) / 2)
    return np.where(uses > 0, np.exp(logs), spread).clip(NARROWEST)


def _correlate(
    points: Float64s, importance: Float64s, smoothing: float
) -> tuple[Float64s, Float64s, Float64s]:
    """Return one state's correlations, after what they change in its means and scales.

    Without gaps they change nothing. With gaps, EM lets the other streams speak for a missing one.
    """
    n, total = points.shape[1], importance.sum()
    shift, stretch, correlations = np.zeros(n), np.ones(n), np.eye(n)
    if not points.size:
        return shift, stretch, correlations
    seen_scales = moments(points, importance)[2]
    varies = seen_scales > 0
    shrinkage = max(n * smoothing / (total + n * smoothing), _LEAST_SHRINKAGE)
    scales = np.where(varies, seen_scales, 1)
    for _ in range(_MOST_STEPS if np.isnan(points).any() else 1):
        filled, scatter = (points - shift) / (scales * stretch), np.zeros(n * n)
        for tokens, gaps, spreads in complete(filled, np.linalg.inv(correlations)):
            cells = gaps[:, :, None] * n + gaps[:, None, :]
            amounts = spreads * importance[tokens, None, None]
            scatter += np.bincount(cells.ravel(), amounts.ravel(), n * n)
        step = importance @ filled / total * varies
        filled -= step
        covariance = ((filled.T * importance) @ filled + scatter.reshape(n, n)) / total
        growth = np.sqrt(np.where(varies, covariance.diagonal(), 1))
        earlier = correlations
        correlations = (1 - shrinkage) * covariance * np.outer(varies / growth, varies / growth)
        np.fill_diagonal(correlations, 1)
        shift, stretch = shift + step * scales * stretch, stretch * growth
        if np.abs(np.vstack([step, growth - 1, correlations - earlier])).max() < _SETTLED:
            break
    return shift, stretch, correlations
