"""A synthetic HMM whose states lie on a ring."""

from typing import TYPE_CHECKING

import numpy as np
import scipy.special

from margrave._core import checks

if TYPE_CHECKING:
    from margrave.estimators.hmm import HMM

_N_STATES, _N_SYMBOLS, _CLOCKWISE = 10, 7, 0.7


def make_ring_hmm(q: float = 1.5) -> "HMM":
    """Return an HMM with 10 states on a ring and 7 symbols; its ``sample`` method makes data.

    The start is uniform. A step is clockwise with probability 0.7, and otherwise to any state.

    Parameters
    ----------
    q : float, default=1.5
        How much symbols tell: p(o | s) is proportional to exp(q cos(2π (s / 10 − o / 7))).

    Returns
    -------
    HMM
        Its ``loss`` is the distance along the ring.
    """
    from margrave.estimators.hmm import HMM

    states, uniform = np.arange(_N_STATES), np.full(_N_STATES, 1 / _N_STATES)
    steps = (states - states[:, None]) % _N_STATES
    angles = 2 * np.pi * (states[:, None] / _N_STATES - np.arange(_N_SYMBOLS) / _N_SYMBOLS)
    emissions = scipy.special.softmax(checks.positive("q", q, or_zero=True) * np.cos(angles), 1)
    transitions = _CLOCKWISE * (steps == 1) + (1 - _CLOCKWISE) * uniform
    return HMM.from_tables(uniform, transitions, emissions, loss=np.minimum(steps, steps.T))
