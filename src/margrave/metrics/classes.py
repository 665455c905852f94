"""Scores for rows that have one label each, or a set of labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.formats.tabular.values import as_labels
from margrave.metrics.counts import match_scores, set_scores


def class_report(truth: Sequence[str], predicted: Sequence[str]) -> dict[str, Any]:
    """Score labels given as text. Classes that are all integers are listed in numeric order."""
    found = set_scores(set(enumerate(truth)), set(enumerate(predicted)))
    names = list(found["types"])
    in_order = sorted(zip(as_labels(names), names, strict=True))
    classes = {name: found["types"][name] for _, name in in_order}
    return {
        "accuracy": found["recall"],
        "macro_f1": _macro_f1(classes),
        "n_rows": len(truth),
        "classes": classes,
    }


def label_set_report(
    truth: NDArray[np.bool_], predicted: NDArray[np.bool_], names: list[str]
) -> dict[str, Any]:
    """Score two matrices of shape (n_rows, n_labels)."""
    counts = [flags.sum(axis=0).tolist() for flags in (truth & predicted, truth, predicted)]
    labels = dict(zip(names, map(match_scores, *counts), strict=True))
    is_right = truth == predicted
    return {
        "accuracy": is_right.mean(),
        "hamming_loss": (~is_right).mean(),
        "exact_match": is_right.all(axis=1).mean(),
        "f1": match_scores(*map(sum, counts))["f1"],
        "macro_f1": _macro_f1(labels),
        "n_rows": len(truth),
        "labels": labels,
    }


def _macro_f1(types: dict[str, dict[str, float]]) -> float:
    return float(np.mean([scores["f1"] for scores in types.values()]))
