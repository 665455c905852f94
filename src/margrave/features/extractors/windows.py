"""Set the vectors of a token and of its neighbours side by side."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from margrave._jit import kernel
from margrave._jit.arrays import Float32s, Int64s
from margrave._jit.simd import span
from margrave.features.rows import DenseRows


def windowed(vectors: Any, chosen: Any, starts: Int64s, widths: Mapping[int, int]) -> DenseRows:
    """Token t has vector ``chosen[t]``. ``widths`` says how much of each neighbour's it takes.

    Beyond a sequence's ends, vectors are zero.
    """
    rows = np.empty((len(chosen), sum(widths.values())), np.float32)
    shifts, sizes = np.array([list(widths), list(widths.values())], np.int64)
    flat, firsts = vectors.ravel(), chosen.astype(np.int64) * vectors.shape[1]
    _fill(flat, firsts, starts, shifts, sizes, rows.ravel())
    return DenseRows(rows, largest=float(np.abs(flat).max(initial=1)))


@kernel
def _fill(
    vectors: Float32s, firsts: Int64s, starts: Int64s, shifts: Int64s, sizes: Int64s, rows: Float32s
) -> None:
    at = 0
    for sequence in range(len(starts) - 1):
        for token in range(starts[sequence], starts[sequence + 1]):
            for k in range(len(shifts)):
                other, target = token + shifts[k], span(rows, at, sizes[k])
                if starts[sequence] <= other < starts[sequence + 1]:
                    source = span(vectors, firsts[other], sizes[k])
                    for component in range(len(target)):
                        target[component] = source[component]
                else:
                    target[:] = 0
                at += sizes[k]
