"""From scores to probabilities, where an output's is proportional to exp(its score)."""

import math

from margrave._core.contract import Features, Workspace
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s
from margrave._jit.decorators import helper, inline
from margrave._jit.simd import span


@inline
def score_scaled(
    features: Features, example: int, weights: Weights, scale: float, work: Workspace
) -> None:
    features.score(example, weights, work)
    scores = span(work.scores.data, 0, work.scores.size if scale != 1 else 0)
    for part in range(len(scores)):
        scores[part] *= scale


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
