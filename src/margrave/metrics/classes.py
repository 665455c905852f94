"""Scores for rows that have one label each, or a set of labels."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave.formats.tabular.values import as_labels
from margrave.metrics.counts import Tally, fact_scores, match_scores, tally_facts


def tally_classes(truth: Sequence[str], predicted: Sequence[str]) -> Tally:
    return tally_facts(set(enumerate(truth)), set(enumerate(predicted)))


def class_scores(tally: Tally) -> dict[str, Any]:
    """Score labels given as text. Classes that are all integers are listed in numeric order."""
    found = fact_scores(tally)
    names = list(found["types"])
    in_order = sorted(zip(as_labels(names), names, strict=True))
    classes = {name: found["types"][name] for _, name in in_order}
    return {
        "accuracy": found["recall"],
        "macro_f1": _macro_f1(classes),
        "n_rows": found["support"],
        "classes": classes,
    }


def tally_label_sets(
    truth: NDArray[np.bool_], predicted: NDArray[np.bool_], names: list[str]
) -> Tally:
    """Compare two matrices of shape (n_rows, n_labels)."""
    tally: Tally = Counter(rows=len(truth), exact=int((truth == predicted).all(axis=1).sum()))
    for side, flags in enumerate((truth & predicted, truth, predicted)):
        for name, count in zip(names, flags.sum(axis=0).tolist(), strict=True):
            tally["", name, side] = count
    return tally


def label_set_scores(tally: Tally, names: list[str]) -> dict[str, Any]:
    counts = [[tally["", name, side] for name in names] for side in range(3)]
    labels = dict(zip(names, map(match_scores, *counts), strict=True))
    n_right, n_true, n_predicted = map(sum, counts)
    n_flags, n_wrong = tally["rows"] * len(names), n_true + n_predicted - 2 * n_right
    return {
        "accuracy": (n_flags - n_wrong) / n_flags,
        "hamming_loss": n_wrong / n_flags,
        "exact_match": tally["exact"] / tally["rows"],
        "f1": match_scores(n_right, n_true, n_predicted)["f1"],
        "macro_f1": _macro_f1(labels),
        "n_rows": tally["rows"],
        "labels": labels,
    }


def _macro_f1(types: dict[str, dict[str, float]]) -> float:
    return float(np.mean([scores["f1"] for scores in types.values()]))
