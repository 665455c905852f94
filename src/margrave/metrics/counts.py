"""What the metrics share: pairing up two labellings, and scoring counts of matches."""

from collections import Counter
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

Sequences = Iterable[Iterable[Hashable]]
Tally = Counter[Any]  # all that scores need to know of some examples; tallies add up


def match_scores(n_right: int, n_true: int, n_predicted: int) -> dict[str, float]:
    return {
        "precision": n_right / max(n_predicted, 1),
        "recall": n_right / max(n_true, 1),
        "f1": 2 * n_right / max(n_true + n_predicted, 1),
        "support": n_true,
    }


def tally_facts(true: set[Any], predicted: set[Any], group: str = "") -> Tally:
    """Count right, true and predicted facts by type. A fact is a tuple that ends in its type."""
    sides = enumerate((true & predicted, true, predicted))
    return Counter((group, fact[-1], side) for side, facts in sides for fact in facts)


def fact_scores(tally: Tally, group: str = "") -> dict[str, Any]:
    """Score a group of facts, overall and in "types"."""
    kinds = sorted({key[1] for key in +tally if type(key) is tuple and key[0] == group}, key=str)
    counts = [[tally[group, kind, side] for kind in kinds] for side in range(3)]
    types = dict(zip(kinds, map(match_scores, *counts), strict=True))
    return {**match_scores(*map(sum, counts)), "types": types}


def paired(y_true: Sequences, y_pred: Sequences) -> tuple[list[Any], list[Any]]:
    true, predicted = as_lists(y_true, "y_true"), as_lists(y_pred, "y_pred")
    if len(true) != len(predicted):
        raise ValueError(f"y_true has {len(true)} sequences, but y_pred has {len(predicted)}")
    for i, (left, right) in enumerate(zip(true, predicted, strict=True)):
        if len(left) != len(right):
            raise ValueError(
                f"sequence {i} has {len(left)} labels in y_true, but {len(right)} in y_pred"
            )
    return true, predicted


def as_lists(sequences: Sequences, name: str) -> list[list[Hashable]]:
    lists = []
    for i, labels in enumerate(sequences):
        if isinstance(labels, str | bytes) or not isinstance(labels, Iterable):
            raise TypeError(
                f"{name} must be a list of sequences of labels, but item {i} is {labels!r}; "
                f"to score one sequence, pass [{name}]"
            )
        lists.append(labels.tolist() if isinstance(labels, np.ndarray) else list(labels))
    return lists
