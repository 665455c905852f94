"""Maximise a concave quadratic over a product of simplices, by an active-set method.

In each simplex one point, its *anchor*, takes up what the others gain or lose. That leaves an
unconstrained problem on the other points in use, whose Cholesky factor is kept up row by row.
"""

import math

import numpy as np

from margrave._jit import Record, helper, inline, kernel
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import add_scaled, dot, span


class _Problem(Record):
    hessian: Float64s  # negated, and positive definite
    slopes: Float64s  # at the present shares
    shares: Float64s
    simplices: Int64s  # of each point
    anchors: Int64s
    free: Int64s  # the other points in use
    n_free: int
    n_factored: int = 0
    factor: Float64s  # lower triangular, row after row
    steps: Float64s
    direction: Float64s  # of every point


def maximise(
    hessian: Float64s, slopes: Float64s, shares: Float64s, simplices: Int64s, tolerance: float
) -> Float64s:
    """Return the shares s that maximise slopes·d − ½dᵀ hessian d, where d = s − shares."""
    n, by_share = len(shares), np.argsort(shares)
    anchors = np.zeros(simplices.max() + 1, np.int64)
    anchors[simplices[by_share]] = by_share
    free = np.flatnonzero((shares > 0) & (anchors[simplices] != np.arange(n)))
    problem = _Problem(
        hessian=hessian.ravel(),
        slopes=slopes.copy(),
        shares=shares.copy(),
        simplices=simplices,
        anchors=anchors,
        free=np.resize(free, n),
        n_free=len(free),
        factor=np.empty(n * (n + 1) // 2),
        steps=np.empty(n),
        direction=np.empty(n),
    )
    _maximise(problem, tolerance)
    return problem.shares / np.bincount(simplices, problem.shares)[simplices]


@inline
def _anchor_of(problem: _Problem, point: int) -> int:
    return problem.anchors[problem.simplices[point]]  # type: ignore[no-any-return]


@kernel
def _maximise(problem: _Problem, tolerance: float) -> None:
    shares, slopes, direction = problem.shares, problem.slopes, problem.direction
    n = len(shares)
    for _ in range(10 * n):
        _newton_direction(problem)
        length, blocking = 1.0, -1
        for point in range(n):
            if shares[point] + length * direction[point] < 0:
                length, blocking = -shares[point] / direction[point], point
        for point in range(n):
            if direction[point] != 0:
                shares[point] = max(shares[point] + length * direction[point], 0.0)
                add_scaled(slopes, -length * direction[point], span(problem.hessian, point * n, n))
        if blocking >= 0:
            if length == 0 and problem.n_free and blocking == problem.free[problem.n_free - 1]:
                return  # the newest point cannot move: its gain was rounding
            shares[blocking] = 0.0
            _retire(problem, blocking)
            continue
        entering, gain = -1, tolerance
        for point in range(n):
            if shares[point] == 0 and slopes[point] - slopes[_anchor_of(problem, point)] > gain:
                entering, gain = point, slopes[point] - slopes[_anchor_of(problem, point)]
        if entering < 0 or _place_of(problem, entering) >= 0:
            return
        problem.free[problem.n_free] = entering
        problem.n_free += 1


@helper
def _newton_direction(problem: _Problem) -> None:
    n, hessian, factor, steps = len(problem.shares), problem.hessian, problem.factor, problem.steps
    free = span(problem.free, 0, problem.n_free)
    for i in range(problem.n_factored, len(free)):
        row = span(factor, i * (i + 1) // 2, i + 1)
        own, anchor = free[i] * n, _anchor_of(problem, free[i]) * n
        for j in range(i + 1):
            other, other_anchor = free[j], _anchor_of(problem, free[j])
            entry = hessian[own + other] - hessian[own + other_anchor]
            entry -= hessian[anchor + other] - hessian[anchor + other_anchor]
            above = span(factor, j * (j + 1) // 2, j + 1)
            entry -= dot(span(above, 0, j), row)
            floor = 1e-15 * hessian[own + other]
            row[j] = entry / above[j] if j < i else math.sqrt(max(entry, floor))
    problem.n_factored = len(free)

    for i in range(len(free)):
        row = span(factor, i * (i + 1) // 2, i + 1)
        slope = problem.slopes[free[i]] - problem.slopes[_anchor_of(problem, free[i])]
        steps[i] = (slope - dot(span(row, 0, i), steps)) / row[i]
    for point in range(n):
        problem.direction[point] = 0.0
    for i in range(len(free) - 1, -1, -1):
        row = span(factor, i * (i + 1) // 2, i + 1)
        step = steps[i] / row[i]
        add_scaled(steps, -step, span(row, 0, i))
        problem.direction[free[i]] = step
        problem.direction[_anchor_of(problem, free[i])] -= step


@inline
def _place_of(problem: _Problem, point: int) -> int:
    for place in range(problem.n_free):
        if problem.free[place] == point:
            return place
    return -1


@helper
def _retire(problem: _Problem, point: int) -> None:
    """Stop using a point. An anchor hands over to the largest share in its simplex."""
    simplex, free, leaving = problem.simplices[point], problem.free, _place_of(problem, point)
    if leaving < 0:
        for place in range(problem.n_free):
            if problem.simplices[free[place]] == simplex:
                problem.n_factored = min(problem.n_factored, place)
                if leaving < 0 or problem.shares[free[place]] > problem.shares[free[leaving]]:
                    leaving = place
        problem.anchors[simplex] = free[leaving]
    problem.n_free -= 1
    problem.n_factored = min(problem.n_factored, leaving)
    for place in range(leaving, problem.n_free):
        free[place] = free[place + 1]
