"""The master problem: maximise the proximal dual over the retained points, by projected Newton.

    Q(pull, offset) = offset + min over θ of [Ω(θ) − pull·θ + ½γ‖θ − centre‖²]

Its slope towards a point is offset − pull·θ at the minimiser θ.
"""

from typing import NamedTuple

import numpy as np

from margrave._core.pulse import stop_if_due
from margrave._jit import kernel
from margrave._jit.arrays import Float64s
from margrave.solvers.regularizers import Proximal, Regularizer
from margrave.solvers.rsd.points import Points
from margrave.solvers.rsd.simplex_qp import maximise
from margrave.solvers.state import keys

_MOST_STEPS = 20
_SUFFICIENT_RISE = 1e-4  # Armijo's constant


class Iterate(NamedTuple):
    pull: Float64s
    offset: float
    proximal: Proximal
    value: float  # Q

    @property
    def plane(self) -> float:
        """Return what the points claim that the slacks' term is, at the minimiser."""
        return self.offset - float(self.pull @ self.proximal.weights)


class Master:
    checkpoint_keys = keys("centre", "gamma")

    def __init__(self, regularizer: Regularizer, centre: Float64s, gamma: float) -> None:
        self.regularizer, self.centre, self.gamma = regularizer, centre, gamma

    def evaluate(self, pull: Float64s, offset: float) -> Iterate:
        proximal = self.regularizer.proximal(self.centre + pull / self.gamma, self.gamma)
        distance = _squared_distance(proximal.weights, self.centre)
        rest = self.gamma / 2 * distance - pull @ proximal.weights
        return Iterate(pull, offset, proximal, offset + proximal.value + float(rest))

    def solve(self, points: Points, precision: float, iterate: Iterate) -> Iterate:
        """Change these points' shares, and no others', until little more could be gained."""
        pulls, offsets, blocks = points.pulls, points.offsets, points.blocks
        for _ in range(_MOST_STEPS):
            stop_if_due()
            slopes = offsets - pulls @ iterate.proximal.weights
            slopes -= np.bincount(blocks, points.shares * slopes)[blocks]
            gaps = np.zeros(blocks.max() + 1)
            np.maximum.at(gaps, blocks, slopes)
            if gaps.sum() <= precision:
                break
            curvature = iterate.proximal.curvature
            hessian = (points.gram() if curvature is None else curvature(pulls)) / self.gamma
            ridge = 1e-13 * np.abs(hessian.diagonal()) + 1e-11 * (np.abs(slopes) + gaps.sum())
            hessian[np.diag_indices(len(slopes))] += ridge
            target = maximise(hessian, slopes, points.shares, blocks, precision / len(gaps) / 4)

            direction = target - points.shares
            rise, length = slopes @ direction, 1.0
            while True:
                trial = self.evaluate(
                    pulls.T @ (length * direction) + iterate.pull,
                    iterate.offset + length * float(offsets @ direction),
                )
                due = _SUFFICIENT_RISE * length * rise - 1e-14 * abs(iterate.value)
                if rise > 0 and trial.value - iterate.value >= due:
                    break
                length /= 2
                if length < 1e-10 or not rise > 0:
                    return iterate
            points.shares, iterate = (1 - length) * points.shares + length * target, trial
        return iterate


@kernel
def _squared_distance(one: Float64s, other: Float64s) -> float:
    """Do without the difference, which would be one more copy of the weights."""
    total = 0.0
    for k in range(len(one)):
        total += (one[k] - other[k]) ** 2
    return total
