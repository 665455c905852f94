"""How an example's parts are laid out: in named blocks, one after another.

A structure declares its blocks, and all other code asks it. A block is a stack of rows, such as a
row of labels for each token, or a square of label pairs for each edge.
"""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from margrave._jit.arrays import Int64s

LABELS = "labels"  # by convention, the block with a row for each variable and a part for each label


class Block(NamedTuple):
    shape: tuple[int, ...]  # of a row's parts
    starts: Int64s | None = None  # of each example's rows; None if every example has one

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def n_rows(self, examples: Int64s) -> Int64s:
        if self.starts is None:
            return np.ones(len(examples), np.int64)
        return self.starts[examples + 1] - self.starts[examples]

    def sizes(self, examples: Int64s) -> Int64s:
        """Count the parts that each of these examples has in this block."""
        return self.n_rows(examples) * self.width


Blocks: TypeAlias = dict[str, Block]


def first_parts(blocks: Blocks, examples: Int64s) -> dict[str, Int64s]:
    """Return where each block begins among the parts of each of these examples."""
    firsts, at = {}, np.zeros(len(examples), np.int64)
    for name, block in blocks.items():
        firsts[name], at = at, at + block.sizes(examples)
    return firsts
