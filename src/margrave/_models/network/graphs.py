"""Choose a network's edges, and the variables that each row is to predict."""

from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray
from scipy.sparse.csgraph import breadth_first_order
from scipy.special import entr

from margrave._jit.arrays import Float64s
from margrave._models.chow_liu import chow_liu_tree

_N_COVERS = 8  # few, because each set of targets needs a plan of its own


def classifier_edges(
    kind: str, codes: NDArray[Any], importance: Float64s, label: int
) -> list[tuple[int, int]]:
    """Return naive Bayes, or for "tan" that and a tree (Friedman, Geiger and Goldszmidt 1997)."""
    others = [variable for variable in range(codes.shape[1]) if variable != label]
    edges = [(label, other) for other in others]
    if kind == "naive" or len(others) < 2:
        return edges
    information = np.zeros((len(others), len(others)))
    for i, j in combinations(range(len(others)), 2):
        information[i, j] = _information(codes[:, [label, others[i], others[j]]], importance)
    tree = chow_liu_tree(information)
    links = scipy.sparse.csr_matrix((np.ones(len(tree)), tree.T), information.shape)
    _, parents = breadth_first_order(links, 0, directed=False)
    return edges + [(others[parents[k]], others[k]) for k in range(1, len(others))]


def _information(codes: NDArray[Any], importance: Float64s) -> float:
    """Return the mutual information of the last two columns given the first, where known."""
    is_known = (codes >= 0).all(axis=1) & (importance > 0)
    if not is_known.any():
        return 0.0
    codes, shares = codes[is_known], importance[is_known] / importance[is_known].sum()

    def entropy(*columns: int) -> float:
        cells = np.ravel_multi_index(tuple(codes.T[list(columns)]), codes.max(0)[list(columns)] + 1)
        if cells.max() > 16 * len(cells):
            cells = np.unique(cells, return_inverse=True)[1]
        return float(entr(np.bincount(cells, shares)).sum())

    return entropy(0, 1) + entropy(0, 2) - entropy(0, 1, 2) - entropy(0)


def covering_targets(n_rows: int, n_variables: int, size: int, rng: Any) -> NDArray[np.bool_]:
    """Draw ``size`` targets for each row, so that all variables get about the same number."""
    n_sets = -(-n_variables // size)
    orders = [np.resize(rng.permutation(n_variables), (n_sets, size)) for _ in range(_N_COVERS)]
    sets = np.concatenate(orders)
    mask = np.zeros((n_rows, n_variables), bool)
    np.put_along_axis(mask, sets[rng.permutation(n_rows) % len(sets)], True, axis=1)
    return mask
