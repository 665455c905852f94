"""How an example's parts are laid out: in named blocks, one after another.

A structure declares its blocks, and all other code asks it. A block is a stack of rows, such as a
row of labels for each token, or a square of label pairs for each edge.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from margrave._jit.arrays import Int64s, offsets

LABELS = "labels"  # by convention, the block with a row for each variable and a part for each label
BREACHES = "breaches"  # the block of the rules with learned penalties


class Block(NamedTuple):
    shape: tuple[int, ...]  # of a row's parts; empty if the block is ragged
    starts: Int64s | None = None  # of each example's rows; None if every example has one
    part_starts: Int64s | None = None  # of each row's parts, if the block is ragged

    @classmethod
    def ragged(cls, starts: Int64s, widths: Sequence[int] | Int64s) -> "Block":
        """Take the width of every row. The values of such a block come as one flat array."""
        return cls((), starts, offsets(widths))

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def sizes(self, examples: Int64s) -> Int64s:
        """Count the parts that each of these examples has in this block."""
        if self.starts is None:
            return np.full(len(examples), self.width)
        first, last = self.starts[examples], self.starts[examples + 1]
        if self.part_starts is None:
            return (last - first) * self.width
        return self.part_starts[last] - self.part_starts[first]


Blocks: TypeAlias = dict[str, Block]


def first_parts(blocks: Blocks, examples: Int64s) -> dict[str, Int64s]:
    """Return where each block begins among the parts of each of these examples."""
    firsts, at = {}, np.zeros(len(examples), np.int64)
    for name, block in blocks.items():
        firsts[name], at = at, at + block.sizes(examples)
    return firsts
