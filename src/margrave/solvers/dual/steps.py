"""Exact steps on a small dual problem, given its Gram matrix and each output's violation.

Each step updates ``duals`` and ``violations`` in place, and returns its gain in dual value. Under
linear slack the truth, numbered -1, has no violation and holds the rest of the penalty.
"""

from margrave._jit import helper, inline
from margrave._jit.arrays import Float64s, unsigned
from margrave._jit.simd import add_scaled, choose, dot, span


@inline
def mass_of(duals: Float64s) -> float:
    mass = 0.0
    for value in duals:
        mass += value
    return mass


@inline
def gap_of(duals: Float64s, violations: Float64s, penalty: float, squared: bool) -> float:
    """Return the duality gap of the problem restricted to these outputs."""
    slack = 0.0
    for output in range(len(duals)):
        slack = max(slack, violations[output])
    primal = (
        penalty * slack**2 + mass_of(duals) ** 2 / (4 * penalty) if squared else penalty * slack
    )
    return primal - dot(duals, violations)  # type: ignore[no-any-return]


@inline
def _shift(duals: Float64s, gram: Float64s, violations: Float64s, output: int, step: float) -> None:
    duals[output] += step
    add_scaled(violations, -step, span(gram, output * len(duals), len(duals)))


@helper
def step_one(duals: Float64s, gram: Float64s, violations: Float64s, penalty: float) -> float:
    """Maximise over the one dual that gains most (squared slack)."""
    ridge, best, best_gain = 0.5 / penalty, 0, 0.0
    shift = mass_of(duals) * ridge
    for output in range(len(duals)):
        gain = _best_step(duals, gram, violations, output, shift, ridge)[1]
        best, best_gain = choose(gain > best_gain, output, best), max(best_gain, gain)
    if best_gain > 0:
        step = _best_step(duals, gram, violations, best, shift, ridge)[0]
        _shift(duals, gram, violations, best, step)
    return best_gain


@inline
def _best_step(
    duals: Float64s, gram: Float64s, violations: Float64s, output: int, shift: float, ridge: float
) -> tuple[float, float]:
    """Return the step on one dual, and its gain."""
    slope = violations[unsigned(output)] - shift
    curvature = max(gram[unsigned(output * (len(duals) + 1))], 0.0) + ridge
    step = max(-duals[unsigned(output)], slope / curvature)
    return step, step * (slope - step * curvature / 2)


@helper
def step_pair(duals: Float64s, gram: Float64s, violations: Float64s, penalty: float) -> float:
    """Move mass to the most violated output from the one that gains most (linear slack)."""
    n_outputs, target, highest = len(duals), -1, 0.0
    for output in range(n_outputs):
        if violations[output] > highest:
            target, highest = output, violations[output]
    own = gram[target * (n_outputs + 1)] if target >= 0 else 0.0

    source, best_step, best_gain = -1, 0.0, 0.0
    for output in range(-1, n_outputs):
        if output < 0:
            available, slope, curvature = penalty - mass_of(duals), highest, own
        else:
            available, slope = duals[output], highest - violations[output]
            shared = gram[target * n_outputs + output] if target >= 0 else 0.0
            curvature = own - 2 * shared + gram[output * (n_outputs + 1)]
        if available > 0 and slope > 0:
            step = available if slope >= available * curvature else slope / curvature
            gain = step * (slope - step * curvature / 2)
            if gain > best_gain:
                source, best_step, best_gain = output, step, gain

    for output, step in ((target, best_step), (source, -best_step)):
        if output >= 0:
            _shift(duals, gram, violations, output, step)
    return best_gain


@helper
def overshoot(
    duals: Float64s,
    opening: Float64s,
    violations: Float64s,
    gain: float,
    penalty: float,
    squared: bool,
    factor: float,
) -> float:
    """Lengthen the move from the opening duals, which had this gain, as far as is feasible.

    That is successive over-relaxation. It leaves ``violations`` stale, and returns the change in
    dual value.
    """
    mass, growth, slope, further = mass_of(duals), 0.0, 0.0, factor - 1
    shift = mass * 0.5 / penalty if squared else 0.0
    for output in range(len(duals)):
        move = duals[output] - opening[output]
        growth, slope = growth + move, slope + move * (violations[output] - shift)
        if move < 0:
            further = min(further, duals[output] / -move)
    if not squared and growth > 1e-12 * penalty:
        further = min(further, (penalty - mass) / growth)
    curvature = 2 * (gain - slope)
    if slope < 0:  # the move has passed the best point on its line already
        further = min(further, factor * (1 + slope / curvature) - 1)
    if not further > 0:
        return 0.0
    for output in range(len(duals)):
        duals[output] = max(duals[output] + further * (duals[output] - opening[output]), 0.0)
    return further * (slope - further * curvature / 2)


@helper
def step_to_corner(
    duals: Float64s, gram: Float64s, violations: Float64s, penalty: float, corner: int
) -> float:
    """Move all the mass part of the way to one output: Frank and Wolfe's step (linear slack)."""
    n_outputs, slope, curvature = len(duals), -dot(duals, violations), 0.0
    for output in range(n_outputs):
        product = dot(duals, span(gram, output * n_outputs, n_outputs))
        curvature += duals[output] * product
        if output == corner:
            slope += penalty * violations[corner]
            curvature += penalty * (penalty * gram[corner * (n_outputs + 1)] - 2 * product)
    if slope <= 0:
        return 0.0
    share = 1.0 if slope >= curvature else slope / curvature
    for output in range(n_outputs):
        _shift(
            duals, gram, violations, output, share * (penalty * (output == corner) - duals[output])
        )
    return share * (slope - share * curvature / 2)  # type: ignore[no-any-return]
