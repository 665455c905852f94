"""Upper bounds on the outputs of a chain that leave a given one."""

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._jit import inline, kernel
from margrave._jit.arrays import Float64s, Int32s
from margrave._jit.simd import span
from margrave.structures.chain.offsets import cost_of_step, edge_into, offsets_of
from margrave.structures.chain.structure import Chain


class ChainBounds:
    def __init__(self, chain: Chain, scores: Float64s, n_tokens: int, work: Workspace) -> None:
        self._given = chain, scores, np.empty(n_tokens * chain.mask.n_labels)
        _look_ahead(*self._given, work)

    def of_leaving(self, labels: Int32s, first: int, mask: Float64s) -> Float64s:
        """Bound those that leave these labels at each token from the first, which has a mask."""
        _bound(*self._given, labels, first, mask, bounds := np.empty(len(labels)))
        return bounds


@inline
def _transitions_into(
    chain: Chain, scores: Float64s, n_tokens: int, token: int, source: int
) -> tuple[Float64s, Float64s]:
    """Return the scores and the penalties of reaching each of a token's labels from a source."""
    n_labels = chain.mask.n_labels
    at, row = offsets_of(n_tokens, n_labels, chain.pairs_per_edge), source * n_labels
    if token == 0:
        return span(scores, at.first, n_labels), span(chain.mask.first, 0, n_labels)
    return span(scores, edge_into(at, token) + row, n_labels), span(chain.mask.pairs, row, n_labels)


@kernel
def _look_ahead(chain: Chain, scores: Float64s, ahead: Float64s, work: Workspace) -> None:
    """Find the best score of the rest of the chain, from each label on each token inclusive."""
    n_labels = chain.mask.n_labels
    n_tokens, last = len(ahead) // n_labels, len(ahead) - n_labels
    at = offsets_of(n_tokens, n_labels, chain.pairs_per_edge)
    for label in range(n_labels):
        ending = scores[at.last + label] + chain.mask.last[label]
        ahead[last + label] = scores[last + label] + ending
    for token in range(n_tokens - 1, 0, -1):
        spend(pulse_of(work), 8 * cost_of_step(n_labels))
        later = span(ahead, token * n_labels, n_labels)
        for source in range(n_labels):
            steps, penalties = _transitions_into(chain, scores, n_tokens, token, source)
            part, best = (token - 1) * n_labels + source, -np.inf
            for label in range(n_labels):
                best = max(best, steps[label] + penalties[label] + later[label])
            ahead[part] = scores[part] + best


@kernel
def _bound(
    chain: Chain,
    scores: Float64s,
    ahead: Float64s,
    labels: Int32s,
    first: int,
    mask: Float64s,
    bounds: Float64s,
) -> None:
    n_tokens, n_labels, behind, source = len(labels), len(mask), 0.0, 0
    for token in range(n_tokens):
        steps, penalties = _transitions_into(chain, scores, n_tokens, token, source)
        source, best = labels[token], -np.inf
        for label in range(n_labels if token >= first else 0):
            if label != source and (token > first or mask[label] == 0):
                best = max(best, steps[label] + penalties[label] + ahead[token * n_labels + label])
        bounds[token] = behind + best
        behind += steps[source] + scores[token * n_labels + source]
