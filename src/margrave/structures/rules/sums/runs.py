"""The probabilities of runs of a chain's labels, which under rules are not products of steps."""

from margrave._core.contract import Workspace
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._jit import kernel, resize
from margrave._jit.arrays import Int32s, Int64s
from margrave.structures.rules.sums.steps import steps_in
from margrave.structures.rules.sums.trellis import step_back, trellis_in

_scratch = scratch_for(__name__, Scratch)


@kernel
def share_of_run(labels: Int32s, first: int, end: int, joined: Int64s, work: Workspace) -> float:
    """Return the probability that these tokens have their labels, and are joined to no others.

    ``work`` holds the chain's trellis, and ``joined`` marks pairs of labels, from × to.
    """
    trellis, scratch, n_labels = trellis_in(work), _scratch(work), steps_in(work).n_labels.data[1]
    last, starts, most = min(end, len(labels) - 1), trellis.node_starts.data, 0
    for layer in range(first + 1, last + 3):  # token t is step t + 1
        most = max(most, starts[layer + 1] - starts[layer])
    floats, allowed = resize(scratch.floats, 2 * most), resize(scratch.ints, n_labels**2)
    after, before = floats[:most], floats[most:]
    copy(trellis.shares.data[starts[last + 2] :], after, starts[last + 3] - starts[last + 2])
    for token in range(last, first - 1, -1):
        for left in range(n_labels if token else 1):
            for right in range(n_labels):
                is_joined = token > 0 and joined[left * n_labels + right] != 0
                has_label = token == end or right == labels[token]
                is_edge_of_run = token in (first, end)
                allowed[left * n_labels + right] = has_label and not (is_edge_of_run and is_joined)
        step_back(token + 1, allowed, after, before, work)
        after, before = before, after
    return min(after[: starts[first + 2] - starts[first + 1]].sum(), 1.0)
