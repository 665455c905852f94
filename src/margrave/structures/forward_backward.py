"""Sum over a chain's paths, where a path's probability is proportional to exp(its score)."""

import math

import numpy as np

from margrave._core.arrays import Float64s
from margrave._core.buffers import resize
from margrave._core.contract import Features, Workspace
from margrave._core.jit import helper, inline, kernel
from margrave._core.simd import span
from margrave._core.threads import share_range
from margrave._core.weights import Weights
from margrave.structures.chain import Chain

_SAFE_SUM = 1e-280  # above this, terms that underflowed are far below a rounding error


def marginals(
    features: Features, chain: Chain, weights: Weights, n_threads: int = 1
) -> tuple[Float64s, Float64s]:
    """Return the probabilities of tokens × labels, and each example's log Σ exp(score).

    Only allowed moves count. An example without any path gets minus infinity, and zeros.
    """
    if len(weights.values) != features.n_weights:
        raise RuntimeError("the model was refitted while it was predicting")
    n_labels, n_examples = chain.moves.n_labels, len(chain.starts) - 1
    probabilities, log_sums = np.zeros(chain.starts[-1] * n_labels), np.zeros(n_examples)

    def run(thread: int, first: int, last: int) -> None:
        _marginals(features, chain, weights, first, last, Workspace(), probabilities, log_sums)

    share_range(run, n_examples, n_threads)
    return probabilities.reshape(-1, n_labels), log_sums


@kernel
def _marginals(
    features: Features,
    chain: Chain,
    weights: Weights,
    first: int,
    last: int,
    work: Workspace,
    probabilities: Float64s,
    log_sums: Float64s,
) -> None:
    n_labels = chain.moves.n_labels
    for example in range(first, last):
        start, n_tokens = chain.starts[example], chain.starts[example + 1] - chain.starts[example]
        if n_tokens:
            features.score(example, weights, work)
            own = span(probabilities, start * n_labels, n_tokens * n_labels)
            log_sums[example] = forward_backward(chain, n_tokens, work, own)


@helper
def forward_backward(chain: Chain, n_tokens: int, work: Workspace, out: Float64s) -> float:
    """Fill ``out`` with the marginals that ``work.scores`` give; return log Σ exp(score)."""
    moves, scores, n = chain.moves, work.scores.data, chain.moves.n_labels
    ends, pairs_at = n_tokens * n, (n_tokens + 2) * n
    stride = n * n if chain.pairs_per_edge else 0
    scratch = resize(work.floats, 2 * n * n + 3 * n)
    message, reached = span(scratch, 0, n), span(scratch, n, n)
    shares, pairs = span(scratch, 2 * n, n), span(scratch, 3 * n, 2 * n * n)

    # Messages are logarithms, shifted to a largest of 0 so that long chains lose no precision.
    log_sum = top = 0.0
    for label in range(n):
        reached[label] = scores[ends + label] + moves.first[label]
    for token in range(n_tokens):
        if token:
            if token == 1 or stride:
                top = _load_pairs(chain, scores, pairs_at + (token - 1) * stride, False, pairs)
            _step(message, pairs, shares, reached)
        for label in range(n):
            out[token * n + label] = reached[label]
            message[label] = reached[label] + scores[token * n + label]
        log_sum += top + _shift(message)

    for label in range(n):
        reached[label] = scores[ends + n + label] + moves.last[label]
        message[label] += reached[label]
    log_sum += _normalise(message)
    for token in range(n_tokens - 1, -1, -1):
        if token < n_tokens - 1:
            if token == n_tokens - 2 or stride:
                _load_pairs(chain, scores, pairs_at + token * stride, True, pairs)
            _step(message, pairs, shares, reached)
        for label in range(n):
            message[label] = reached[label] + scores[token * n + label]
            out[token * n + label] += message[label]
        _shift(message)
        _normalise(span(out, token * n, n))
    return log_sum


@helper
def _load_pairs(chain: Chain, scores: Float64s, at: int, backward: bool, pairs: Float64s) -> float:
    """Write an edge's shifted scores, target × source, and then their exponentials."""
    n = chain.moves.n_labels
    for left in range(n):
        for right in range(n):
            pair = left * n + right
            pairs[pair if backward else right * n + left] = (
                scores[at + pair] + chain.moves.pairs[pair]
            )
    top = _shift(span(pairs, 0, n * n))
    for pair in range(n * n):
        pairs[n * n + pair] = math.exp(pairs[pair])
    return top


@helper
def _step(message: Float64s, pairs: Float64s, shares: Float64s, reached: Float64s) -> None:
    """Cross an edge by multiplying, or by the far slower sum of logs where that underflows."""
    n = len(message)
    for source in range(n):
        shares[source] = math.exp(message[source])
    for target in range(n):
        logs, factors, total = span(pairs, target * n, n), span(pairs, (n + target) * n, n), 0.0
        for source in range(n):
            total += shares[source] * factors[source]
        top = 0.0
        if total < _SAFE_SUM:
            top, total = -math.inf, 0.0
            for source in range(n):
                top = max(top, message[source] + logs[source])
            for source in range(n if top > -math.inf else 0):
                total += math.exp(message[source] + logs[source] - top)
        reached[target] = top + math.log(total) if total > 0 else -math.inf


@inline
def _shift(logs: Float64s) -> float:
    """Subtract the largest, unless all are minus infinity, and return it."""
    top = -math.inf
    for k in range(len(logs)):
        top = max(top, logs[k])
    for k in range(len(logs) if top > -math.inf else 0):
        logs[k] -= top
    return top


@helper
def _normalise(logs: Float64s) -> float:
    """Turn logarithms into shares of their sum, and return the logarithm of that."""
    top, total = _shift(logs), 0.0
    for k in range(len(logs)):
        logs[k] = math.exp(logs[k])
        total += logs[k]
    total = max(total, 1.0)  # it is 0 if nothing is possible
    for k in range(len(logs)):
        logs[k] /= total
    return top + math.log(total)
