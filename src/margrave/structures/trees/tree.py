"""Dependency trees. Each of n words chooses a head: 0 for the root, or a word counted from 1.

The parts are the arcs, as a matrix of n dependents × (n + 1) heads. A word never heads itself.
"""

import numpy as np

from margrave._core.blocks import LABELS, Block, Blocks
from margrave._core.contract import Loss, Structure, Workspace
from margrave._core.pulse import pulse_of, spend
from margrave._jit import compiled, helper, kernel, resize, resize_parts
from margrave._jit.arrays import Int32s, Int64s
from margrave._jit.simd import span
from margrave.structures.trees.chu_liu_edmonds import best_arborescence
from margrave.structures.trees.eisner import fill_chart, follow_chart
from margrave.structures.trees.matrix_tree import sum_over_arborescences

MOST_WORDS = 1000
PROJECTIVE, CROSSING, CYCLIC = 0, 1, 2
_ARC_NANOSECONDS = 200  # for a parser to score an arc


class Tree(Structure):
    """Any tree."""

    single_root: bool

    def blocks(self) -> Blocks:
        n_words = np.diff(self.starts)
        return {LABELS: Block.ragged(self.starts, (n_words + 1).repeat(n_words))}

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        n_words = self.starts[example + 1] - self.starts[example]
        spend(pulse_of(work), _ARC_NANOSECONDS * n_words**2)
        resize(work.labels, n_words)
        best_arborescence(n_words, self.single_root, work)
        self.encode(example, work)

    @compiled
    def encode(self, example: int, work: Workspace) -> None:
        n_words = work.labels.size
        ids, amounts = resize_parts(work.output, n_words)
        for word in range(n_words):
            ids[word], amounts[word] = word * (n_words + 1) + work.labels.data[word], 1.0

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        return _is_allowed(self, CROSSING, work)

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        n_words = self.starts[example + 1] - self.starts[example]
        return sum_over_arborescences(n_words, self.single_root, work)


class ProjectiveTree(Tree):
    """A tree in which no two arcs cross, with the root before the first word."""

    @compiled
    def decode(self, example: int, work: Workspace) -> None:
        n_words = self.starts[example + 1] - self.starts[example]
        spend(pulse_of(work), _ARC_NANOSECONDS * n_words**2)
        resize(work.labels, n_words)
        fill_chart(n_words, self.single_root, False, work)
        follow_chart(n_words, self.single_root, False, work)
        self.encode(example, work)

    @compiled
    def allows(self, example: int, work: Workspace) -> bool:
        return _is_allowed(self, PROJECTIVE, work)

    @compiled
    def marginalise(self, example: int, work: Workspace) -> float:
        n_words = self.starts[example + 1] - self.starts[example]
        log_sum = fill_chart(n_words, self.single_root, True, work)
        follow_chart(n_words, self.single_root, True, work)
        return log_sum


def trees(starts: Int64s, projective: bool, single_root: bool) -> Tree:
    return (ProjectiveTree if projective else Tree)(starts=starts, single_root=single_root)


class HeadLoss(Loss):
    """A wrong head costs 1."""

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        n_words = work.labels.size
        costs = resize(work.costs, n_words * (n_words + 1))
        costs[: work.costs.size] = 1.0
        for word in range(n_words):
            costs[word * (n_words + 1) + work.labels.data[word]] = 0.0


def shapes_of(heads: Int32s, starts: Int64s) -> Int32s:
    """Say whether each sentence's heads, all in range, are PROJECTIVE, CROSSING or CYCLIC."""
    shapes = np.empty(len(starts) - 1, np.int32)
    _find_shapes(heads, starts, shapes)
    return shapes


@kernel
def _find_shapes(heads: Int32s, starts: Int64s, shapes: Int32s) -> None:
    for k in range(len(shapes)):
        shapes[k] = _shape_of(span(heads, starts[k], starts[k + 1] - starts[k]))


@helper
def _shape_of(heads: Int32s) -> int:
    shape = PROJECTIVE
    for word in range(1, len(heads) + 1):
        above, depth = word, 0
        while above and depth <= len(heads):
            above, depth = heads[above - 1], depth + 1
        if above:
            return CYCLIC
        left, right = min(word, heads[word - 1]), max(word, heads[word - 1])
        for inner in range(left + 1, right):
            if not left <= heads[inner - 1] <= right:
                shape = CROSSING
    return shape


@helper
def _is_allowed(tree: Tree, worst_shape: int, work: Workspace) -> bool:
    heads, n_roots = span(work.labels.data, 0, work.labels.size), 0
    for head in heads:
        n_roots += head == 0
    return _shape_of(heads) <= worst_shape and not (tree.single_root and n_roots > 1)
