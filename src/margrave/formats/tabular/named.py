"""Matrices that carry their features' names, so that a model can match them to its own.

Selecting rows, copying and pickling keep the names. Anything else drops them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from margrave.formats.tabular import alignment
from margrave.formats.tabular.label_sets import LabelSets
from margrave.formats.tabular.rows import restore_layout
from margrave.formats.tabular.schema import Schema
from margrave.formats.tabular.sheet import Sheet


class _Origin(NamedTuple):
    names: list[str]
    layout: dict[str, Any] | None  # how the file was read, as JSON
    gaps: Any  # a sparse matrix that marks the numbers which were filled in, if any were


class _Named:
    shape: Any
    _state: tuple[Any, ...] = ([], None, None)  # a plain `_Origin`, as pickles hold it

    @property
    def feature_names(self) -> list[str]:
        """The columns' names, such as "height", "colour=red" or "feature 3"; or none."""
        return self._origin.names

    @property
    def file_layout(self) -> dict[str, Any] | None:
        """How the file was read, which a model keeps as ``file_layout_``."""
        return self._origin.layout

    def aligned_to(self, names: Sequence[str]) -> Any:
        """Return the matrix with these features: zeros for absent categories and indices."""
        own, _, gaps = self._origin
        return named(alignment.select(self, own, gaps, list(names)), list(names))

    def filled_like(self, layout: dict[str, Any]) -> Any:
        """Return the matrix with its numbers filled in and scaled as a training table's were."""
        names, own, gaps = self._origin
        if own is None or own == layout:
            return self
        schemas = restore_layout(own), restore_layout(layout)
        if not (isinstance(schemas[0], Schema) and isinstance(schemas[1], Schema)):
            return self
        alignment.check_order(schemas[0], schemas[1])
        return named(alignment.restate(self, gaps, schemas[0], schemas[1]), names, None, gaps)

    def labelled_like(self, layout: dict[str, Any]) -> Any:
        """Return a file's 0/1 labels with a training file's columns, if both name theirs."""
        own, trained = (self.file_layout or {}).get("label_names"), layout.get("label_names")
        if not (own and trained):
            return self
        return LabelSets(np.asarray(self), own).spelled_like(trained, "y").select(trained).flags

    def __getitem__(self, key: Any) -> Any:
        found = super().__getitem__(key)  # type: ignore[misc]
        rows, *columns = key if isinstance(key, tuple) and key else (key,)
        is_whole = all(k is ... or (isinstance(k, slice) and k == slice(None)) for k in columns)
        is_rows = isinstance(rows, slice) or np.ndim(rows) == 1
        if not (is_whole and is_rows and np.ndim(found) == 2):
            return np.asarray(found) if isinstance(found, np.ndarray) else found
        names, layout, gaps = self._origin
        return named(found, names, layout, gaps if gaps is None else gaps[rows])

    def copy(self, *args: Any, **options: Any) -> Any:
        return self._kept(super().copy(*args, **options))  # type: ignore[misc]

    def astype(self, *args: Any, **options: Any) -> Any:
        return self._kept(super().astype(*args, **options))  # type: ignore[misc]

    @property
    def _origin(self) -> _Origin:
        origin = _Origin(*self._state)  # a sparse matrix can be resized in place
        is_intact = not origin.names or self.shape[1:] == (len(origin.names),)
        return origin if is_intact else _Origin(*_Named._state)

    def _kept(self, matrix: Any) -> Any:
        return named(matrix, *self._origin)


class NamedArray(_Named, np.ndarray):
    """An array with ``feature_names``."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.shape == () else np.asarray(array)

    def __reduce__(self) -> Any:
        return named, (np.asarray(self), *self._origin)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return repr(np.asarray(self))


class NamedSparse(_Named, sparse.csr_array):  # type: ignore[misc]
    """A sparse array with ``feature_names``."""

    def toarray(self, *args: Any, **options: Any) -> Any:
        return self._kept(super().toarray(*args, **options))


def named(
    matrix: Any, names: list[str], layout: dict[str, Any] | None = None, gaps: Any = None
) -> Any:
    """Return a matrix, not copied, with these names."""
    result = NamedSparse(matrix) if sparse.issparse(matrix) else np.asarray(matrix).view(NamedArray)
    result._state = (names, layout, gaps)
    return result


def find_gaps(sheet: Sheet, schema: Schema, inputs: Sequence[int]) -> Any:
    """Return which features of which rows stand for missing numbers, or None if none does."""
    found, feature = {}, 0
    for field, column in zip(schema.fields, inputs, strict=True):
        if field.categories is None and len(rows := sheet.gaps(column)):
            found[feature] = rows
        feature += field.width
    if not found:
        return None
    rows = np.concatenate(list(found.values()))
    features = np.repeat(list(found), list(map(len, found.values())))
    shape = len(sheet.row_lines), feature
    return sparse.csr_array((np.ones(len(rows), bool), (rows, features)), shape)
