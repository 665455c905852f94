"""Read users' tables as columns, and number each column's values."""

import math
import numbers
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from margrave._jit.arrays import Float64s, Int32s
from margrave._models.labels import as_array, learn_classes

Columns = dict[Any, NDArray[Any]]
MISSING, UNKNOWN = -1, -2
_MOST_LEVELS = 20  # a column of whole numbers with more is binned


def has_names(table: Any) -> bool:
    return isinstance(table, Mapping) or hasattr(table, "columns")


def columns_of(table: Any, names: Sequence[Any] | None, what: str) -> Columns:
    """Return a table's columns by name. An array's have these names, or else their numbers."""
    if scipy.sparse.issparse(table):
        raise TypeError(f"{what} is sparse, but a network needs a dense table: use .toarray()")
    if has_names(table):
        keys = list(getattr(table, "columns", table))
        if len(set(keys)) < len(keys):
            raise ValueError(f"{what} has two columns named {max(keys, key=keys.count)!r}")
        columns = {key: _column(table[key], f"{what}[{key!r}]") for key in keys}
        if len(shapes := {column.shape for column in columns.values()}) != 1:
            raise ValueError(f"{what} needs columns of one length, but has {sorted(shapes)}")
        return columns
    array = as_array(table)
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
    return dict(zip(names, array.T, strict=True))


def _column(values: Any, what: str) -> NDArray[Any]:
    # Going through a string would give its letters, and through a dict its keys.
    is_listed = np.iterable(values) and not isinstance(values, str | bytes | Mapping | Set)
    if not is_listed or (column := as_array(values)).ndim != 1:
        raise ValueError(f"{what} must be a list with a value for each row, not {values!r:.40}")
    return column


def length_of(columns: Columns) -> int:
    return len(next(iter(columns.values())))


@dataclass(frozen=True)
class Variable:
    name: Any
    states: list[Any]
    cuts: list[float] | None = None  # between the states, if those are bins; a cut ends its bin

    @classmethod
    def learn(cls, name: Any, column: NDArray[Any], n_bins: int | None) -> Self:
        distinct, places = _distinct(name, column)
        known = [value for value in distinct if not _is_missing(value)]
        if not known:
            raise ValueError(f"{name!r} has no value in any row; drop it, or list its states")
        if all(isinstance(value, numbers.Real) for value in known):
            values = _numbers(name, distinct)[places]
            values = values[~np.isnan(values)]
            if n_bins and (len(known) > _MOST_LEVELS or (values % 1).any()):
                return cls._binned(name, values, n_bins)
            if (values % 1).any():
                raise ValueError(f"{name!r} is continuous, but is not binned: it needs states")
        known = [int(v) if isinstance(v, float) and v.is_integer() else v for v in known]
        return cls(name, learn_classes(known, lambda _: f"column {name!r}").tolist())

    @classmethod
    def _binned(cls, name: Any, values: Float64s, n_bins: int) -> Self:
        """Cut at quantiles, but give each value a bin if there are enough of those."""
        levels = np.unique(values)
        wanted = np.quantile(values, np.arange(1, n_bins) / n_bins, method="lower")
        wanted = np.minimum(wanted, levels[-2]) if len(levels) > n_bins else levels[:-1]
        cuts = np.unique(wanted).tolist()
        if not cuts:
            return cls(name, ["any"], cuts)
        inner = [f"{low}_to_{high}" for low, high in pairwise(cuts)]
        return cls(name, [f"up_to_{cuts[0]}", *inner, f"over_{cuts[-1]}"], cuts)

    @classmethod
    def checked(cls, name: Any, states: Any, cuts: Any = None) -> Self:
        """Check what a user or a model file declares."""
        states = [] if isinstance(states, str) else as_array(states).tolist()
        if not states or len(learn_classes(states, lambda _: f"{name!r}")) < len(states):
            raise ValueError(f"the states of {name!r} must be a list of distinct values")
        if cuts is not None and (len(cuts) != len(states) - 1 or cuts != sorted(map(float, cuts))):
            raise ValueError(f"the bins of {name!r} do not fit its states")
        return cls(name, states, cuts)

    @property
    def labels(self) -> NDArray[Any]:
        """The states as an array, of objects unless all are whole numbers."""
        labels = np.array(self.states)
        return labels if labels.dtype.kind in "biu" else np.array(self.states, object)

    def encode(self, column: NDArray[Any]) -> Int32s:
        """Return each value's state, `MISSING` or `UNKNOWN`."""
        if self.cuts is not None and column.dtype.kind in "fiu" and np.isfinite(column).all():
            return np.searchsorted(self.cuts, column).astype(np.int32)
        distinct, places = _distinct(self.name, column)
        # A BIF file's states are text, even where the data has numbers or booleans.
        index = {str(state): k for k, state in enumerate(self.states)}
        index |= {state: k for k, state in enumerate(self.states)}
        codes = np.array([_look_up(value, index) for value in distinct], np.int32)
        if self.cuts is not None and len(others := np.flatnonzero(codes == UNKNOWN)):
            values = _numbers(self.name, [distinct[k] for k in others])
            codes[others] = np.searchsorted(self.cuts, values)
        return np.asarray(codes[places])

    def encode_known(self, column: NDArray[Any]) -> Int32s:
        codes = self.encode(column)
        if (codes == UNKNOWN).any():
            row = int(codes.argmin())
            raise ValueError(
                f"row {row}: {column.tolist()[row]!r:.40} is not a state of {self.name!r}, "
                f"which has {self.states!r:.200}"
            )
        return codes


def _look_up(value: Any, index: dict[Any, int]) -> int:
    if _is_missing(value):
        return MISSING
    texts = [str(int(value) if isinstance(value, float) and value.is_integer() else value)]
    if isinstance(value, bool | np.bool_):  # pandas reads TRUE and true as True
        texts += [texts[0].upper(), texts[0].lower(), str(int(value))]
    return next((index[key] for key in (value, *texts) if key in index), UNKNOWN)


def _is_missing(value: Any) -> bool:
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _distinct(name: Any, column: NDArray[Any]) -> tuple[list[Any], Any]:
    """Return a column's distinct values, and each row's place among them."""
    if column.dtype.kind in "biuf":
        distinct, places = np.unique(column, return_inverse=True)
        return distinct.tolist(), places
    values = column.tolist()
    try:
        index = {value: k for k, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError(f"column {name!r} must hold strings or numbers: {error}") from None
    return list(index), np.fromiter(map(index.__getitem__, values), np.int64, len(values))


def _numbers(name: Any, values: list[Any]) -> Float64s:
    for value in values:
        if not _is_missing(value) and not (
            isinstance(value, numbers.Real) and math.isfinite(value)
        ):
            raise ValueError(f"column {name!r} needs finite numbers, not {value!r:.40}")
    return np.array([np.nan if _is_missing(value) else value for value in values], np.float64)
