"""The steps of L-BFGS that visit every weight. Each takes a range, for a thread."""

import numpy as np

from margrave._core.weights import Weights
from margrave._jit import Record, inline, kernel
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import add_scaled, dot, span
from margrave.solvers.state import keys

_BLOCK = 2048  # weights; their share of the direction stays in the cache while pairs stream by


class Point(Record):
    """The weights, and what is known of the objective around them."""

    size: int
    l1: float
    l2: float
    trial: Weights  # the weights being tried
    risk_gradients: tuple[Weights, ...]  # there, from each thread's examples
    position: Weights
    gradient: Weights  # of the objective without its L1 term
    direction: Weights
    pairs: Weights  # float32 rows: a change in position, that in gradient, and so on

    checkpoint_keys = keys("position", "gradient", "pairs")


@inline
def _subgradient(weight: float, gradient: float, l1: float) -> float:
    """Return the objective's subgradient of least magnitude: OWL-QN's pseudo-gradient."""
    if weight != 0:
        return gradient + (l1 if weight > 0 else -l1)
    return max(gradient - l1, 0.0) + min(gradient + l1, 0.0)


@kernel
def multiply_pairs(point: Point, newest: int, first: int, last: int, sums: Float64s) -> None:
    """Set the steepest descent direction; add each row's products with it and row ``newest``."""
    position, gradient, l1 = point.position.double, point.gradient.double, point.l1
    pairs, size = point.pairs.single, point.size
    for at in range(first, last, _BLOCK):
        count = min(_BLOCK, last - at)
        descent = span(point.direction.double, at, count)
        for k in range(count):
            descent[k] = -_subgradient(position[unsigned(at + k)], gradient[unsigned(at + k)], l1)
        for row in range(len(sums) // 2):
            values = span(pairs, row * size + at, count)
            sums[2 * row] += dot(values, descent)
            sums[2 * row + 1] += dot(values, span(pairs, newest * size + at, count))


@kernel
def combine_pairs(
    point: Point, factor: float, amounts: Float64s, first: int, last: int, sums: Float64s
) -> None:
    """Multiply the direction by a factor, and add each row times its amount."""
    position, gradient, l1 = point.position.double, point.gradient.double, point.l1
    pairs, size = point.pairs.single, point.size
    for at in range(first, last, _BLOCK):
        count = min(_BLOCK, last - at)
        direction = span(point.direction.double, at, count)
        for k in range(count):
            direction[k] *= factor
        for row in range(len(amounts)):
            add_scaled(direction, amounts[row], span(pairs, row * size + at, count))
        for k in range(count if l1 else 0):
            if direction[k] * _subgradient(position[at + k], gradient[at + k], l1) >= 0:
                direction[k] = 0.0


@kernel
def try_step(point: Point, step: float, first: int, last: int, sums: Float64s) -> None:
    """Set the trial. Add its penalty, the first-order change to it, and its squared distance."""
    position, gradient, l1, l2 = point.position.double, point.gradient.double, point.l1, point.l2
    direction, trial = point.direction.double, point.trial.double
    penalty = change = distance = 0.0
    for k in range(first, last):
        weight = position[k] + step * direction[k]
        if l1 and weight * position[k] < 0:  # a weight stops at 0, where the slope jumps
            weight = 0.0
        trial[k] = weight
        penalty += l1 * abs(weight) + 0.5 * l2 * weight * weight
        change += _subgradient(position[k], gradient[k], l1) * (weight - position[k])
        distance += (weight - position[k]) ** 2
    sums[0] += penalty
    sums[1] += change
    sums[2] += distance


@kernel
def accept(point: Point, row: int, units: Float64s, first: int, last: int, sums: Float64s) -> None:
    """Move to the trial, and note the pair of changes in these units; clear the risk's gradients.

    Add the squared norms of the new subgradient and position.
    """
    position, gradient, trial = point.position.double, point.gradient.double, point.trial.double
    pairs, size = point.pairs.single, point.size
    s, y = span(pairs, row * size, size), span(pairs, (row + 1) * size, size)
    l1, l2, gradient_square, weight_square = point.l1, point.l2, 0.0, 0.0
    for k in range(first, last):
        weight, slope = trial[k], l2 * trial[k]
        for thread in range(len(point.risk_gradients)):
            risk = point.risk_gradients[thread].double
            slope, risk[k] = slope + risk[k], 0.0
        s[k] = np.float32((weight - position[k]) / units[0])
        y[k] = np.float32((slope - gradient[k]) / units[1])
        position[k], gradient[k] = weight, slope
        gradient_square += _subgradient(weight, slope, l1) ** 2
        weight_square += weight * weight
    sums[0] += gradient_square
    sums[1] += weight_square
