"""Chains under slack rescaling: Viterbi's algorithm with the loss so far as part of the state."""

import numpy as np

from margrave._core.contract import Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._core.scratch import Scratch, scratch_for
from margrave._jit import compiled, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s, signed
from margrave._jit.simd import LANES, padded, span
from margrave.structures.chain.mask import advance, mask_pairs
from margrave.structures.chain.offsets import cost_of_step, edge_into, offsets_of
from margrave.structures.chain.structure import Chain

_MOST_STATES = 2**27  # tokens × losses × labels: 1 GB
_MOST_UNITS = 100  # in the largest cost
_scratch = scratch_for(__name__, Scratch)


class ChainByLoss(Chain):
    unit: float  # every cost is a whole multiple of it

    @classmethod
    def of(cls, chain: Chain, costs: Float64s) -> "ChainByLoss":
        largest = costs.max() or 1.0
        for n_units in range(1, _MOST_UNITS + 1):
            units = costs * n_units / largest
            if np.allclose(units, units.round(), rtol=0, atol=1e-12):
                break
        else:
            raise ValueError(
                "slack rescaling on sequences needs costs that are whole multiples of one unit, "
                f"with at most {_MOST_UNITS} units in the largest: round the loss matrix"
            )
        lengths = np.diff(chain.starts)
        if float(lengths.max()) ** 2 * n_units * (len(costs) + LANES) > _MOST_STATES:
            raise ValueError(
                f"sequence {lengths.argmax()} has {lengths.max()} tokens, too many for slack "
                "rescaling, whose memory grows with their square: split it, or use rescale='margin'"
            )
        return cls(**chain.fields(), unit=largest / n_units)

    @compiled
    def decode_rescaled(self, example: int, threshold: float, work: Workspace) -> None:
        n_tokens = self.starts[example + 1] - self.starts[example]
        resize(work.labels, n_tokens)
        if n_tokens:
            _search(self, n_tokens, threshold, work)
        self.encode(example, work)


@inline
def _count_units(chain: ChainByLoss, n_tokens: int, work: Workspace) -> tuple[Int64s, int]:
    """Return each label's cost in units, and how many totals a path could have."""
    n_labels, n_totals = chain.mask.n_labels, 1
    units = resize(_scratch(work).ints, n_tokens * n_labels)
    for token in range(n_tokens):
        largest = 0
        for part in range(token * n_labels, (token + 1) * n_labels):
            units[part] = signed(work.costs.data[part] / chain.unit + 0.5)
            largest = max(largest, units[part])
        n_totals += largest
    return units, n_totals


@helper
def _search(chain: ChainByLoss, n_tokens: int, threshold: float, work: Workspace) -> None:
    mask, scores, labels = chain.mask, work.scores.data, work.labels.data
    n_labels, width = mask.n_labels, padded(mask.n_labels)
    at = offsets_of(n_tokens, n_labels, chain.pairs_per_edge)
    units, n_totals = _count_units(chain, n_tokens, work)
    layer = n_totals * n_labels  # a token's best scores, for each total loss × label
    scratch = resize(_scratch(work).floats, (n_labels + 1) * width + n_tokens * layer)
    pairs, reached = span(scratch, 0, n_labels * width), span(scratch, n_labels * width, width)
    forward = span(scratch, (n_labels + 1) * width, n_tokens * layer)
    forward[:] = -np.inf

    for label in range(n_labels):
        score = scores[label] + scores[at.first + label] + mask.first[label]
        forward[units[label] * n_labels + label] = score
    for token in range(1, n_tokens):
        mask_pairs(scores, edge_into(at, token), mask, pairs)
        spend(pulse_of(work), n_totals * (cost_of_step(n_labels) + n_labels))
        for total in range(n_totals):
            before = span(forward, (token - 1) * layer + total * n_labels, n_labels)
            advance(before, pairs, scores, token * n_labels, reached)
            for label in range(n_labels):
                after = total + units[token * n_labels + label]
                if after < n_totals:
                    forward[token * layer + after * n_labels + label] = reached[label]

    total, label, highest = 0, 0, -np.inf
    for state in range(layer):
        loss, last = divmod(state, n_labels)
        score = forward[(n_tokens - 1) * layer + state] + scores[at.last + last] + mask.last[last]
        if score > -np.inf and loss * (score - threshold) > highest:
            total, label, highest = loss, last, loss * (score - threshold)
    labels[n_tokens - 1] = label
    for token in range(n_tokens - 1, 0, -1):
        mask_pairs(scores, edge_into(at, token), mask, pairs)
        total = max(total - units[token * n_labels + label], 0)
        before = span(forward, (token - 1) * layer + total * n_labels, n_labels)
        best, highest = 0, -np.inf
        for source in range(n_labels):
            if before[source] + pairs[source * width + label] > highest:
                best, highest = source, before[source] + pairs[source * width + label]
        label = labels[token - 1] = best
