"""Tell measurements from symbols, and cut them into bins where the states differ."""

from typing import NamedTuple

import numpy as np

from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.values import MOST_LEVELS, quantile_ends

_N_CANDIDATES = 64  # quantiles at which a bin may end
_FEWEST_BINS = 4  # so that even a stream that says little of the states has a distribution
_MANY_LEVELS = 100
_CUT_COST = 3.0  # in nats of evidence
_CLEAR_LEAD = 10.0  # likewise


class Bins(NamedTuple):
    cuts: list[float]  # each ends its bin, and lies midway between two training readings
    symbols: list[float]  # each bin's middle reading


def learn_bins(
    readings: Float64s, states: Int32s, importance: Float64s, n_bins: int | None, are_floats: bool
) -> Bins | None:
    """Return a stream's bins, or None if its numbers are symbols.

    Only the readings' order decides which share a bin, so their units do not matter. Whole numbers
    may name words; then each tells more of the state than its size does. Where the data does not
    show which it is, floats are measurements, and integers are only if they hardly repeat.
    """
    levels, places = np.unique(readings, return_inverse=True)
    masses, is_whole = np.bincount(places, importance), not (levels % 1).any()
    is_numbering = not are_floats and levels[0] in (0, 1) and len(levels) >= 0.9 * levels[-1]
    if is_whole and (len(levels) <= MOST_LEVELS or (is_numbering and not n_bins)):
        return None
    ends = quantile_ends(masses, n_bins or MOST_LEVELS)
    if not n_bins and len(levels) > MOST_LEVELS:
        states = np.unique(states, return_inverse=True)[1].astype(np.int32)
        prior = np.bincount(states, importance) / importance.sum()
        ends, evidence = _best_ends(places, states, importance, prior)
        if are_floats or len(levels) > max(_MANY_LEVELS, len(readings) / 2):
            evidence = max(evidence, importance @ np.log(prior[states])) + _CLEAR_LEAD  # or noise
        else:
            evidence -= _CLEAR_LEAD
        if is_whole and evidence < _evidence_apart(places, states, importance, prior):
            return None
        ends = np.union1d(ends, quantile_ends(masses, _FEWEST_BINS))
    middles = (np.append(0, ends + 1) + np.append(ends, len(levels) - 1)) // 2
    cuts = levels[ends] / 2 + levels[ends + 1] / 2
    cuts = np.where(cuts < levels[ends + 1], cuts, levels[ends])  # for neighbouring floats
    return Bins(cuts.tolist(), levels[middles].tolist())


def _best_ends(
    places: Int64s, states: Int32s, importance: Float64s, prior: Float64s
) -> tuple[Int64s, float]:
    """Partition the levels so that the states are likeliest, by dynamic programming.

    Return the last level of each bin but the last, and the states' log marginal likelihood.
    """
    ends = _candidates(places, states, importance)
    cells = (1 + ends.searchsorted(places)) * len(prior) + states
    totals = np.bincount(cells, importance, (len(ends) + 2) * len(prior))
    totals = totals.reshape(-1, len(prior)).cumsum(axis=0)
    best, firsts = np.zeros(len(totals)), np.zeros(len(totals), np.int64)
    for last in range(1, len(totals)):
        counts = totals[last] - totals[:last]
        gains = (_log_gamma(counts + prior) - _log_gamma(prior)).sum(axis=1)
        scores = best[:last] + gains - _log_gamma(counts.sum(axis=1) + 1) - _CUT_COST
        firsts[last], best[last] = scores.argmax(), scores.max()
    chosen, first = [], firsts[-1]
    while first:
        chosen.append(first - 1)
        first = firsts[first]
    return ends[chosen[::-1]], float(best[-1])


def _candidates(places: Int64s, states: Int32s, importance: Float64s) -> Int64s:
    """Return quantiles, and the edges of the states' ranges, which a rare state needs."""
    ends, last = quantile_ends(np.bincount(places, importance), _N_CANDIDATES), places.max()
    for state in range(states.max() + 1 if states.max() < _N_CANDIDATES else 0):
        own = places[states == state]
        ends = np.union1d(ends, [own.min() - 1, own.max()])
    return np.extract((ends >= 0) & (ends < last), ends)


def _evidence_apart(places: Int64s, states: Int32s, importance: Float64s, prior: Float64s) -> float:
    """Return the states' log marginal likelihood with a symbol for each level."""
    cells, owners = np.unique(places * len(prior) + states, return_inverse=True)
    own = prior[cells % len(prior)]
    gains = _log_gamma(np.bincount(owners, importance) + own) - _log_gamma(own)
    return float(gains.sum() - _log_gamma(np.bincount(places, importance) + 1).sum())


def _log_gamma(values: Int64s | Float64s) -> Float64s:
    from scipy.special import gammaln  # only training needs it

    return np.asarray(gammaln(values))
