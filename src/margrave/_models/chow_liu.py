"""The tree that keeps the most of variables' dependence (Chow and Liu 1968)."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from margrave._jit.arrays import Float64s, Int64s


def chow_liu_tree(information: Float64s) -> Int64s:
    """Return the spanning tree whose edges have the most mutual information in all."""
    ceiling = np.floor(information.max(initial=0) + 1e-3) + 1  # a cost of 0 would mean no edge
    tree = minimum_spanning_tree(np.triu(ceiling - information, 1))
    return np.unique(np.sort(np.transpose(tree.nonzero())), axis=0).astype(np.int64)
