"""The best tree for arc scores from any model."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.inference import borrowed_workspace
from margrave.structures.trees.tree import MOST_WORDS, trees

_LARGEST_SCORE = 1e300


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
    arcs, words = given.T[1:].astype(np.float64, order="C"), np.arange(n_words)
    arcs[words, words + 1] = 0
    if (wrong := ~((np.abs(arcs) <= _LARGEST_SCORE) | (arcs == -np.inf))).any():
        word, head = np.argwhere(wrong)[0]
        raise ValueError(
            f"scores[{head}, {word + 1}] is {arcs[word, head]}: a score must be -inf, or a "
            f"number within ±{_LARGEST_SCORE:g}"
        )
    flags = checks.flag("projective", projective), checks.flag("single_root", single_root)
    with borrowed_workspace() as work:
        work.scores.fill(arcs.ravel())
        trees(np.array([0, n_words]), *flags).decode(0, work)
        heads: NDArray[np.int64] = work.labels.used().astype(np.int64)
    if (arcs[words, heads] == -np.inf).any() or (single_root and (heads == 0).sum() > 1):
        raise ValueError("every such tree has an arc whose score is -inf")
    return heads
