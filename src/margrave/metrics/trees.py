"""Scores for dependency trees."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from margrave.metrics.counts import Sequences, as_lists
from margrave.metrics.tagging import token_accuracy


def uas(y_true: Sequences, y_pred: Sequences) -> float:
    """Return the unlabelled attachment score: the share of words with the right head.

    Punctuation counts. A word whose true head is None does not.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of (head, relation), or of heads

    Returns
    -------
    float
        From 0 to 1.
    """
    return token_accuracy(_arcs(y_true, "y_true", False), _arcs(y_pred, "y_pred", False))


def las(y_true: Sequences, y_pred: Sequences) -> float:
    """Return the labelled attachment score: the share of words with the right head and relation.

    As in the CoNLL 2018 shared task, punctuation counts, and subtypes do not: ``nmod:poss`` is
    taken as ``nmod``.

    Parameters
    ----------
    y_true, y_pred : iterable of sequences of (head, relation)

    Returns
    -------
    float
        From 0 to 1.
    """
    return token_accuracy(_arcs(y_true, "y_true", True), _arcs(y_pred, "y_pred", True))


def _arcs(y: Sequences, name: str, labelled: bool) -> list[list[Hashable]]:
    def counted(arc: Any, i: int) -> Hashable:
        is_pair = isinstance(arc, tuple | list) and len(arc) == 2
        head: Hashable = arc[0] if is_pair else arc
        if head is None and name == "y_true":
            return None
        if not isinstance(head, int | np.integer) or (labelled and not is_pair):
            wanted = "pairs (head, relation)" + ("" if labelled else " or heads")
            raise TypeError(f"{name}[{i}] has {arc!r:.40}; give {wanted}, with integers as heads")
        return (head, str(arc[1]).partition(":")[0]) if labelled else head

    return [[counted(arc, i) for arc in tree] for i, tree in enumerate(as_lists(y, name))]
