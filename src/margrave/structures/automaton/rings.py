"""The semirings in which paths are scored. Each is a constant, so its branches compile away."""

import math

from margrave._core.scores import add_logs
from margrave._jit import inline

MAX, PRODUCT, LOG = range(3)  # the best score; a sum of exp(score); the logarithm of that sum


@inline
def zero(ring: int) -> float:
    return 0.0 if ring == PRODUCT else -math.inf


@inline
def one(ring: int) -> float:
    return 1.0 if ring == PRODUCT else 0.0


@inline
def times(ring: int, left: float, right: float) -> float:
    return left * right if ring == PRODUCT else left + right


@inline
def inverse(ring: int, value: float) -> float:
    return 1 / value if ring == PRODUCT else -value


@inline
def plus(ring: int, left: float, right: float) -> float:
    if ring == PRODUCT:
        return left + right
    if ring == MAX:
        return left if left > right else right
    return add_logs(left, right)


@inline
def as_number(ring: int, value: float) -> float:
    return value if ring == PRODUCT else math.exp(value)
