"""Probabilities of parts, where an output's probability is proportional to exp(its score)."""

import math

import numpy as np

from margrave._core.arrays import Float64s, Int64s, offsets
from margrave._core.contract import Features, Structure, Workspace, visit
from margrave._core.inference import check_fit
from margrave._core.jit import helper, inline, kernel
from margrave._core.simd import span
from margrave._core.threads import share_range
from margrave._core.weights import Weights


def marginals(
    features: Features,
    structure: Structure,
    weights: Weights,
    sizes: Int64s,
    temperature: float = 1.0,
    n_threads: int = 1,
    examples: Int64s | None = None,
) -> tuple[Float64s, Float64s]:
    """Return the marginals of each example's first ``sizes`` parts, and its log Σ exp(score)."""
    check_fit(features.n_weights, weights)
    chosen, starts = np.arange(len(sizes)) if examples is None else examples, offsets(sizes)
    found, log_sums = np.empty(starts[-1]), np.empty(len(sizes))
    spaces = [Workspace(bonus_scale=1 / temperature) for _ in range(n_threads)]

    def run(thread: int, first: int, last: int) -> None:
        some = chosen[first:last], starts[first:], found, log_sums[first:]
        _sum_each(features, structure, weights, spaces[thread], *some)

    share_range(run, len(sizes), n_threads)
    return found, log_sums


@kernel
def _sum_each(
    features: Features,
    structure: Structure,
    weights: Weights,
    work: Workspace,
    examples: Int64s,
    starts: Int64s,
    found: Float64s,
    log_sums: Float64s,
) -> None:
    for k in range(len(examples)):
        example = visit(examples, k, work)
        score_scaled(features, example, weights, work.bonus_scale, work)
        log_sums[k] = structure.marginalise(example, work)
        for part in range(starts[k + 1] - starts[k]):
            found[starts[k] + part] = work.marginals.data[part]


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
