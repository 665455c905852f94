"""Find which labels of a multilabel problem go together."""

import math
import time
from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.sparse import csr
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave.features.graphs import checked_edges
from margrave.formats.memory import require_memory

_MOST_FULLY_JOINED = 10  # labels, past which the search for the best row gets slow
_GRAPHS = ("independent", "tree", "full")
_BYTES_AN_EDGE = 200  # its weights, and its share of a decoder's workspace
_SHARE_OF_TIME = 0.25  # of max_time, that finding a tree may take


def label_edges(graph: Any, flags: Int32s, importance: Float64s, max_time: float | None) -> Int64s:
    """Return the pairs of labels that the ``graph`` parameter joins."""
    n_labels = flags.shape[1]
    if not isinstance(graph, str):
        return checked_edges(graph, n_labels, "graph")
    if checks.one_of("graph", graph, ("auto", *_GRAPHS)) == "auto":
        graph = "full" if n_labels <= _MOST_FULLY_JOINED else "tree"
    if graph == "tree":
        deadline = time.monotonic() + _SHARE_OF_TIME * (max_time or math.inf)
        return _chow_liu_tree(flags, importance / importance.sum(), deadline)
    n_joined = n_labels if graph == "full" else 0
    advice = "keep fewer labels, or use graph='tree'"
    require_memory(
        _BYTES_AN_EDGE * math.comb(n_joined, 2), f"a graph of {n_labels:,} labels", advice
    )
    return np.transpose(np.triu_indices(n_joined, 1))


def _chow_liu_tree(flags: Int32s, shares: Float64s, deadline: float) -> Int64s:
    """Grow the tree by Prim's algorithm, which needs the information of one label at a time.

    At the deadline, each label that is still outside joins its best neighbour so far.
    """
    from scipy.special import entr

    present = csr(flags == 1, dtype=np.float64)
    rows_of, each = present.tocsc(), shares @ present
    entropies = entr(each) + entr(np.maximum(1 - each, 0))
    latest, outside = 0, np.arange(1, len(each))
    parents, most = np.zeros(len(each), np.int64), np.full(len(each), -np.inf)
    while len(outside) and time.monotonic() < deadline:
        rows = rows_of.indices[rows_of.indptr[latest] : rows_of.indptr[latest + 1]]
        both, own, other = (shares[rows] @ present[rows])[outside], each[latest], each[outside]
        cells = both, own - both, other - both, 1 - own - other + both
        joint = sum(entr(np.maximum(cell, 0)) for cell in cells)
        information = entropies[latest] + entropies[outside] - joint
        is_better = information > most[outside]
        parents[outside[is_better]], most[outside[is_better]] = latest, information[is_better]
        best = most[outside].argmax()
        latest, outside = outside[best], np.delete(outside, best)
    return np.unique(np.sort(np.column_stack([parents, np.arange(len(each))])[1:]), axis=0)
