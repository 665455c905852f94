"""The 0/1 matrix of a multilabel problem, in which -1 stands for an unknown value."""

from collections import Counter
from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core.missing import IGNORE_INDEX, has_mask
from margrave._jit.arrays import Int32s
from margrave._models.labels import learn_classes, number_labels
from margrave.features.matrices import as_matrix
from margrave.features.rows import Rows
from margrave.formats.memory import require_memory

_BYTES_A_FLAG = 9  # that training keeps for each label of each row, on or off
_HINT = "scikit-learn's MultiLabelBinarizer makes such a matrix from lists or sets of labels"


def as_flags(y: Any, n_rows: int, suffix: str) -> Int32s:
    """Return a user's dense or sparse matrix as an array of 0, 1 and -1."""
    name = f"y{suffix}"
    try:
        matrix = _numbers(_items(y), name)
    except ValueError as error:
        raise ValueError(f"{name} must be a 0/1 matrix; {_HINT}. Here {error}") from None
    if matrix.shape[0] != n_rows:
        raise ValueError(f"X{suffix} has {n_rows} rows, but {name} has {matrix.shape[0]}")
    if not (n_labels := matrix.shape[1]):
        raise ValueError(f"{name} has no columns; it needs one for each label")
    purpose = f"a matrix of {n_rows:,} rows and {n_labels:,} labels"
    require_memory(_BYTES_A_FLAG * n_rows * n_labels, purpose, "keep fewer labels or rows")
    nonzeros = Rows.of(matrix)
    rows = np.arange(n_rows).repeat(np.diff(nonzeros.indptr))
    columns, values = nonzeros.indices, nonzeros.amounts()
    is_unknown = np.isnan(values) | (values == IGNORE_INDEX)
    if (wrong := (values != 0) & (values != 1) & ~is_unknown).any():
        at = wrong.argmax()
        raise ValueError(
            f"{name}[{rows[at]}, {columns[at]}] is {values[at]:g}, but {name} must be a "
            f"0/1 matrix; {_HINT}"
        )
    if is_unknown.sum() == n_rows * n_labels:
        raise ValueError(f"every label in {name} is unknown")
    flags = np.zeros(matrix.shape, np.int32)
    flags[rows, columns] = np.where(is_unknown, -1, values)
    return flags


def _numbers(y: Any, name: str) -> Any:
    """Integers are not made floats first, which would take more memory than training does."""
    if hasattr(y, "__array__") and not has_mask(y):
        array = np.asarray(y)
        if array.dtype.kind in "biu" and array.ndim == 2:
            return array
    return as_matrix(y, name)


def is_one_column(y: Any) -> bool:
    """Say whether y has a class for each row, rather than a collection of flags or of labels."""
    items = _items(y)
    if isinstance(items, list | tuple):
        return not any(map(_is_collection, items))
    return len(y.shape if hasattr(y, "shape") else np.asarray(y).shape) == 1


def _items(y: Any) -> Any:
    """Return a column of objects, such as a data frame's column of lists, as a list."""
    if hasattr(y, "__array__") and getattr(y, "ndim", 1) == 1:
        column = np.asarray(y)
        return column.tolist() if column.dtype == object and column.ndim == 1 else y
    return y


def _is_collection(item: Any) -> bool:
    return isinstance(item, Sized) and not isinstance(item, str)


def two_classes(labels: list[Any], known: list[Any]) -> NDArray[Any]:
    """Return the classes of a y with one dimension: the second means that its label is on."""
    classes = learn_classes(labels, "row {}".format, known, may_be_unknown=True)
    if len(classes) != 2:
        count = "one class" if len(classes) == 1 else f"{len(classes)} classes"
        raise ValueError(
            f"Only binary classification is supported. y has one dimension and {count}: use "
            f"Classifier, or pass a 0/1 matrix with a column for each label; {_HINT}"
        )
    return classes


def checked_names(given: Any) -> Any:
    """Return the names of a matrix's columns as an array, in their own order."""
    if isinstance(given, str) or not (names := list(given)):
        raise ValueError(f"label names must be a list, not {given!r:.40}")
    classes = learn_classes(names, "label name {}".format)
    if len(classes) < len(names):
        raise ValueError(f"two labels are named {Counter(names).most_common(1)[0][0]!r}")
    return classes[number_labels(names, classes)]
