"""Choose a network's edges, and the variables that each row is to predict."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._jit.arrays import Float64s, offsets

_N_COVERS = 8  # few, because each set of targets needs a plan of its own
_PAIRS_A_SECOND = 5e7  # of values, counted for each second of max_time: about a quarter of it
_FEWEST_ROWS = 200
_BLOCK = 2**20  # values, and counts, held at once


def classifier_edges(
    kind: str,
    codes: NDArray[Any],
    importance: Float64s,
    label: int,
    others: list[int],
    max_time: float | None,
) -> list[tuple[int, int]]:
    """Return naive Bayes, or for "tan" that and a tree (Friedman, Geiger and Goldszmidt 1997).

    If all rows would take too much of ``max_time``, a sample of them chooses the tree.
    """
    edges = [(label, other) for other in others]
    if kind == "naive" or len(others) < 2:
        return edges
    rows = np.flatnonzero((codes[:, label] >= 0) & (importance > 0))
    if max_time is not None:
        n_rows = checks.positive("max_time", max_time) * _PAIRS_A_SECOND * 2 / len(others) ** 2
        if (n_rows := max(n_rows, _FEWEST_ROWS)) < len(rows):
            rows = np.random.default_rng(0).choice(rows, int(n_rows), replace=False)
    columns = np.ascontiguousarray(codes[rows][:, others].T)
    tree = _chow_liu_tree(columns, codes[rows, label], importance[rows])
    return edges + [(others[parent], others[child]) for parent, child in tree]


def _chow_liu_tree(
    columns: NDArray[Any], classes: NDArray[Any], importance: Float64s
) -> list[tuple[int, int]]:
    """Return the tree with the most conditional information, by Prim's algorithm.

    The root is the column that tells most of the class, and ties also go to the column that tells
    more. Only between identical columns does their order decide.
    """
    information = conditional_information(columns, classes, importance)
    information += information.T

    def rank(k: int) -> tuple[float, float, bytes]:
        pair = np.stack([classes, columns[k] + 1])  # with a state for missing values
        of_class = conditional_information(pair, np.zeros_like(classes), importance)[0, 1]
        return -of_class, -math.fsum(information[k].tolist()), columns[k].tobytes()

    ranked = np.array(sorted(range(len(columns)), key=rank))
    latest, outside, edges = ranked[0], ranked[1:], []
    parents, most = np.zeros(len(columns), np.int64), np.full(len(columns), -np.inf)
    while len(outside):
        nearer = outside[information[latest, outside] > most[outside]]
        parents[nearer], most[nearer] = latest, information[latest, nearer]
        latest = outside[most[outside].argmax()]
        outside = outside[outside != latest]
        edges.append((int(parents[latest]), int(latest)))
    return edges


def conditional_information(
    columns: NDArray[Any], classes: NDArray[Any], importance: Float64s
) -> Float64s:
    """Return, above the diagonal, each pair's mutual information given the class.

    A pair counts the rows in which neither has a negative code.
    """
    sizes = columns.max(axis=1, initial=0) + 2  # the first state is that of a missing value
    starts, information = offsets(sizes), np.zeros((len(columns),) * 2)
    states = columns + 1 + starts[:-1, None]
    for one, own in enumerate(columns[:-1]):
        # Number the pairs of a class and a state of this variable that occur, by class.
        pairs, groups = np.unique(classes * sizes[one] + own.clip(0), return_inverse=True)
        firsts = np.flatnonzero(np.diff(pairs // sizes[one], prepend=-1))
        width = max(_BLOCK // max(len(own), len(pairs) * int(sizes[one + 1 :].max()), 1), 1)
        weights = np.tile(importance * (own >= 0), min(width, len(columns) - one))
        for first in range(one + 1, len(columns), width):
            last = min(first + width, len(columns))
            bounds = starts[first : last + 1] - starts[first]
            cells = (states[first:last] + (groups * bounds[-1] - starts[first])).ravel()
            counts = np.bincount(cells, weights[: len(cells)], len(pairs) * bounds[-1])
            counts = counts.reshape(-1, bounds[-1])
            counts[:, bounds[:-1]] = 0
            gains = _entropies(np.add.reduceat(counts, firsts), bounds) - _entropies(counts, bounds)
            totals = np.add.reduceat(counts.sum(axis=0), bounds[:-1])
            information[one, first:last] = gains / np.where(totals > 0, totals, 1)
    return information.round(12)  # so that rounding breaks no tie


def _entropies(counts: NDArray[Any], bounds: NDArray[Any]) -> Any:
    """Return each variable's entropy given the row, times its count; its columns lie in bounds."""
    from scipy.special import entr

    totals = np.add.reduceat(counts, bounds[:-1], axis=1)
    return np.add.reduceat(entr(counts).sum(axis=0), bounds[:-1]) - entr(totals).sum(axis=0)


def covering_targets(n_rows: int, n_variables: int, size: int, rng: Any) -> NDArray[np.bool_]:
    """Draw ``size`` targets for each row, so that all variables get about the same number."""
    n_sets = -(-n_variables // size)
    orders = [np.resize(rng.permutation(n_variables), (n_sets, size)) for _ in range(_N_COVERS)]
    sets = np.concatenate(orders)
    mask = np.zeros((n_rows, n_variables), bool)
    np.put_along_axis(mask, sets[rng.permutation(n_rows) % len(sets)], True, axis=1)
    return mask
