"""Scale, add up and compare scores, and turn them into probabilities ∝ exp(score)."""

import math

from margrave._core.contract import Features, Workspace
from margrave._core.weights import Weights
from margrave._jit import helper, inline
from margrave._jit.arrays import Float64s
from margrave._jit.simd import span


@inline
def score_scaled(
    features: Features, example: int, weights: Weights, scale: float, work: Workspace
) -> None:
    features.score(example, weights, work)
    scores = span(work.scores.data, 0, work.scores.size if scale != 1 else 0)
    for part in range(len(scores)):
        scores[part] *= scale


@inline
def score_of_output(work: Workspace) -> float:
    score = 0.0
    for k in range(work.output.ids.size):
        score += work.output.amounts.data[k] * work.scores.data[work.output.ids.data[k]]
    return score


@inline
def add_logs(left: float, right: float) -> float:
    """Return log(exp(left) + exp(right))."""
    high, low = max(left, right), min(left, right)
    return high + math.log1p(math.exp(low - high)) if low > high - 40 else high


@inline
def first_best(scores: Float64s) -> int:
    """Return the place of the highest score; of equal ones, the first."""
    best = 0
    for k in range(len(scores)):
        if scores[k] > scores[best]:
            best = k
    return best


@helper
def softmax(logs: Float64s) -> float:
    """Turn logarithms into shares of their sum, and return the logarithm of that sum."""
    top, total = -math.inf, 0.0
    for value in logs:
        top = max(top, value)
    for k in range(len(logs)):
        logs[k] = math.exp(logs[k] - top) if logs[k] > -math.inf else 0.0
        total += logs[k]
    total = max(total, 1.0)  # it is 0 if nothing is possible
    for k in range(len(logs)):
        logs[k] /= total
    return top + math.log(total)
