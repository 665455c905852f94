"""The best tree for arc scores from any model."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.contract import Workspace
from margrave._core.prediction import SHARED
from margrave._jit import kernel, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave.structures.trees.tree import MOST_WORDS, Tree, trees

_LARGEST_SCORE = 1e300
_FOUND, _NO_TREE = -1, -2


def decode_tree(
    scores: Any, *, projective: bool = False, single_root: bool = True
) -> NDArray[np.int64]:
    """Return the dependency tree whose arcs have the highest total score.

    Parameters
    ----------
    scores : array of shape (n_words + 1, n_words + 1)
        The score of each [head, dependent] pair. Index 0 is the root; column 0 and the diagonal
        are not read. Minus infinity forbids an arc.
    projective : bool, default=False
        Let no two arcs cross, by Eisner's algorithm, in cubic time. Otherwise Chu-Liu-Edmonds
        finds the best of all trees, in quadratic time.
    single_root : bool, default=True
        Attach exactly one word to the root.

    Returns
    -------
    ndarray of shape (n_words,)
        Each word's head: 0 for the root, or a word counted from 1.

    Examples
    --------
    >>> decode_tree([[0, 1, 9], [0, 0, 2], [0, 5, 0]])
    array([2, 0])
    """
    given = np.asarray(scores)
    if given.dtype.kind not in "biuf" or given.ndim != 2 or not 0 < len(given) == given.shape[1]:
        raise ValueError(
            "scores must be a square matrix of numbers, [head, dependent] with the root at 0, "
            f"not {given.dtype} of shape {given.shape}"
        )
    if (n_words := len(given) - 1) > MOST_WORDS:
        raise ValueError(f"scores are for {n_words:,} words; a tree may have {MOST_WORDS:,}")
    flags = checks.flag("projective", projective), checks.flag("single_root", single_root)
    arcs, heads = given.T[1:].astype(np.float64, order="C").ravel(), np.empty(n_words, np.int64)
    work = SHARED.take()
    outcome = _decode(arcs, _one_tree(n_words, *flags), work, heads)
    SHARED.give_back(work)
    if outcome == _NO_TREE:
        raise ValueError("every such tree has an arc whose score is -inf")
    if outcome != _FOUND:
        word, head = divmod(outcome, n_words + 1)
        raise ValueError(
            f"scores[{head}, {word + 1}] is {arcs[outcome]}: a score must be -inf, or a "
            f"number within ±{_LARGEST_SCORE:g}"
        )
    return heads


@functools.cache  # building one takes longer than decoding a short sentence
def _one_tree(n_words: int, projective: bool, single_root: bool) -> Tree:
    return trees(np.array([0, n_words]), projective, single_root)


@kernel
def _decode(arcs: Float64s, tree: Tree, work: Workspace, heads: Int64s) -> int:
    """Fill ``heads``; return _FOUND, _NO_TREE or the place of the first score that is unusable."""
    size, scores = len(heads) + 1, resize(work.scores, len(arcs))
    for word in range(len(heads)):
        arcs[word * size + word + 1] = 0.0
    for arc, score in enumerate(arcs):
        if not (abs(score) <= _LARGEST_SCORE or score == -math.inf):
            return arc
        scores[arc] = score
    tree.decode(0, work)
    n_roots = 0
    for word in range(len(heads)):
        head = heads[word] = work.labels.data[word]
        n_roots += head == 0
        if arcs[word * size + head] == -math.inf or (tree.single_root and n_roots > 1):
            return _NO_TREE
    return _FOUND
