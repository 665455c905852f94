"""Read users' tables as columns."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core.missing import has_mask
from margrave._core.sparse import is_sparse
from margrave._core.spelling import match
from margrave._models.labels import as_array
from margrave._models.values import refuse_dtype

Columns = dict[Any, NDArray[Any]]


def has_names(table: Any) -> bool:
    return isinstance(table, Mapping) or hasattr(table, "columns")


def columns_of(table: Any, names: Sequence[Any] | None, what: str) -> Columns:
    """Return a table's columns by name. An array's have these names, or else their numbers."""
    if is_sparse(table):
        raise TypeError(f"{what} is sparse, but a network needs a dense table: use .toarray()")
    if has_names(table):
        keys = list(getattr(table, "columns", table))
        if len(set(keys)) < len(keys):
            raise ValueError(f"{what} has two columns named {max(keys, key=keys.count)!r}")
        columns = {key: _column(table[key], f"{what}[{key!r}]") for key in keys}
        if len(shapes := {column.shape for column in columns.values()}) != 1:
            raise ValueError(f"{what} needs columns of one length, but has {sorted(shapes)}")
        return columns if names is None else _renamed(columns, names)
    array = unmasked(table)
    if array.ndim == 2 and not array.shape[1]:
        raise ValueError(
            f"{what} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if array.ndim != 2:
        raise ValueError(
            f"{what} must be a table, with rows of one length, but has shape {array.shape}. "
            "Reshape your data: a single row goes in a list of its own"
        )
    names = range(array.shape[1]) if names is None else names
    if array.shape[1] != len(names):
        raise ValueError(
            f"{what} has {array.shape[1]} features, but BayesianNetwork is expecting "
            f"{len(names)} features as input"
        )
    refuse_dtype(array.dtype, what)
    return dict(zip(names, array.T, strict=True))


def unmasked(values: Any) -> NDArray[Any]:
    """Return an array, with None for what is masked."""
    if has_mask(values) and values.dtype.kind not in "cmM":
        return np.array(values.tolist(), object)
    return as_array(values)


def _column(values: Any, what: str) -> NDArray[Any]:
    # Going through a string would give its letters, and through a dict its keys.
    is_listed = np.iterable(values) and not isinstance(values, str | bytes | Mapping | Set)
    if not is_listed or (column := unmasked(values)).ndim != 1:
        raise ValueError(f"{what} must be a list with a value for each row, not {values!r:.40}")
    return column


def _renamed(columns: Columns, names: Sequence[Any]) -> Columns:
    """Give columns the names that they stand for; by position, if one side has only numbers."""
    keys, places = list(columns), match(set(names) - set(columns), columns)
    wanted = {keys[k]: name for name, k in places.items() if k >= 0 and keys[k] not in names}
    is_unrelated = not wanted and columns.keys().isdisjoint(names) and len(keys) == len(names)
    if is_unrelated and list(range(len(keys))) in (keys, list(names)):
        wanted = dict(zip(keys, names, strict=True))
    return {wanted.get(key, key): column for key, column in columns.items()}


def length_of(columns: Columns) -> int:
    return len(next(iter(columns.values())))
