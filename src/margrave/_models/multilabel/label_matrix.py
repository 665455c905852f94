"""The 0/1 matrix of a multilabel problem: checking it, and finding which labels go together."""

from collections import Counter
from typing import Any

import numpy as np
import scipy.sparse
from scipy.special import entr

from margrave._core import checks
from margrave._jit.arrays import Float64s, Int32s, Int64s
from margrave._models.arguments import rereadable
from margrave._models.chow_liu import chow_liu_tree
from margrave._models.labels import learn_classes, number_labels
from margrave.features.graphs import checked_edges
from margrave.features.matrices import as_matrix
from margrave.formats.memory import require_memory

_MOST_FULLY_JOINED = 10  # labels, past which the search for the best row gets slow
_GRAPHS = ("independent", "tree", "full")


def as_flags(y: Any, n_rows: int, suffix: str) -> Int32s:
    """Return a user's dense or sparse matrix as an array of 0 and 1."""
    name, hint = f"y{suffix}", "scikit-learn's MultiLabelBinarizer makes one from lists of labels"
    try:
        matrix = as_matrix(rereadable(y), name)
    except ValueError as error:
        raise ValueError(f"{error}. It must be a 0/1 matrix; {hint}") from None
    flags = matrix.toarray() if scipy.sparse.issparse(matrix) else matrix
    if len(flags) != n_rows:
        raise ValueError(f"X{suffix} has {n_rows} rows, but {name} has {len(flags)}")
    if not flags.shape[1]:
        raise ValueError(f"{name} has no columns; it needs one for each label")
    if (wrong := (flags != 0) & (flags != 1)).any():
        row, column = np.argwhere(wrong)[0]
        raise ValueError(
            f"{name}[{row}, {column}] is {flags[row, column]:g}, but {name} must be a 0/1 matrix; "
            f"{hint}"
        )
    return np.ascontiguousarray(flags, np.int32)


def checked_names(given: Any) -> Any:
    """Return the names of a matrix's columns as an array, in their own order."""
    if isinstance(given, str) or not (names := list(given)):
        raise ValueError(f"label names must be a list, not {given!r:.40}")
    classes = learn_classes(names, "label name {}".format)
    if len(classes) < len(names):
        raise ValueError(f"two labels are named {Counter(names).most_common(1)[0][0]!r}")
    return classes[number_labels(names, classes)]


def in_order(flags: Int32s, y: Any, labels: list[Any], suffix: str) -> Int32s:
    """Match a data frame's columns to the labels by name, if both have names."""
    if flags.shape[1] != len(labels):
        raise ValueError(
            f"y{suffix} has {flags.shape[1]} columns, but the model has {len(labels)} labels"
        )
    columns, numbers = list(getattr(y, "columns", labels)), list(range(len(labels)))
    if set(columns) == set(labels):
        places = dict(zip(columns, numbers, strict=True))
        return flags[:, [places[label] for label in labels]]
    if numbers not in (columns, labels):
        missing = next(label for label in labels if label not in columns)
        raise ValueError(f"y{suffix} has no column for the label {missing!r}")
    return flags


def label_edges(graph: Any, flags: Int32s, importance: Float64s) -> Int64s:
    """Return the pairs of labels that the ``graph`` parameter joins."""
    n_labels = flags.shape[1]
    if not isinstance(graph, str):
        return checked_edges(graph, n_labels, "graph")
    if checks.one_of("graph", graph, ("auto", *_GRAPHS)) == "auto":
        graph = "full" if n_labels <= _MOST_FULLY_JOINED else "tree"
    if graph in ("tree", "full"):  # either starts from all pairs
        advice = "keep fewer labels, or give graph the pairs to join"
        require_memory(32 * n_labels**2, f"a graph of {n_labels:,} labels", advice)
    if graph == "tree":
        return chow_liu_tree(_mutual_information(flags, importance))
    return np.transpose(np.triu_indices(n_labels if graph == "full" else 0, 1))


def _mutual_information(flags: Int32s, importance: Float64s) -> Float64s:
    present = scipy.sparse.csr_array(flags)
    both = (present.T @ present.multiply(importance[:, None] / importance.sum())).toarray()
    each = both.diagonal()
    cells = both, each - both, each[:, None] - both, 1 - each - each[:, None] + both
    entropies = sum(entr(np.maximum(cell, 0)) for cell in cells)  # of each pair
    return np.asarray(np.add.outer(*[np.diagonal(entropies)] * 2) - entropies)
