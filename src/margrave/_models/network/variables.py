"""A network's variables: learn the states of a column, and number its values."""

import contextlib
import numbers
from dataclasses import dataclass
from enum import Enum
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core.doubts import doubt
from margrave._core.enums import plain
from margrave._core.missing import is_missing
from margrave._core.spelling import ENOUGH_TO_DOUBT, match, none_known
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.labels import as_array, learn_classes
from margrave._models.values import MOST_LEVELS, one_form, quantile_ends, refuse_dtype
from margrave.features.readings import as_readings
from margrave.features.text.composition import composed

MISSING, UNKNOWN = -1, -2


@dataclass(frozen=True)
class Variable:
    name: Any
    states: list[Any]
    cuts: list[float] | None = None  # between the states, if those are bins; a cut ends its bin

    @classmethod
    def learn(
        cls, name: Any, column: NDArray[Any], importance: Float64s, n_bins: int | None
    ) -> Self:
        if _are_numbers(column):
            values = _numbers(name, column)
            levels, places = np.unique(values[~np.isnan(values)], return_inverse=True)
            if n_bins and (len(levels) > MOST_LEVELS or (levels % 1).any()):
                ends = quantile_ends(np.bincount(places, importance[~np.isnan(values)]), n_bins)
                return cls.binned(name, levels[ends].tolist())
            if (levels % 1).any():
                raise ValueError(f"{name!r} is continuous, but is not binned: it needs states")
        known = [value for value in _distinct(name, column)[0] if not is_missing(value)]
        if not known:
            raise ValueError(f"{name!r} has no value in any row; drop it, or list its states")
        if all(map(_is_interval, known)):
            return cls(name, list(map(str, sorted(known))))
        states = one_form(map(_as_state, known))
        classes = learn_classes(states, lambda _: f"column {name!r}", may_be_unknown=True)
        return cls(name, classes.tolist())

    @classmethod
    def binned(cls, name: Any, cuts: list[float]) -> Self:
        """Without cuts, any value has the one state, so the column tells nothing."""
        if not cuts:
            return cls(name, ["any"], cuts)
        inner = [f"{low}_to_{high}" for low, high in pairwise(cuts)]
        return cls(name, [f"up_to_{cuts[0]}", *inner, f"over_{cuts[-1]}"], cuts)

    @classmethod
    def declared(cls, name: Any, states: Any) -> Self:
        """Check a user's or a BIF file's states. Those that `binned` named are bins again."""
        listed = [] if isinstance(states, str) else list(map(_as_state, as_array(states).tolist()))
        with contextlib.suppress(AttributeError, ValueError):
            cuts = sorted(float(state.rpartition("_to_")[2]) for state in listed[:-1])
            if (variable := cls.binned(name, cuts)).states == listed:
                return variable
        return cls.checked(name, listed)

    @classmethod
    def checked(cls, name: Any, states: Any, cuts: Any = None) -> Self:
        """Check what a model file declares."""
        states = [] if isinstance(states, str) else as_array(states).tolist()
        if not states or len(learn_classes(states, lambda _: f"{name!r}")) < len(states):
            raise ValueError(f"the states of {name!r} must be a list of distinct values")
        if cuts is not None and (len(cuts) != len(states) - 1 or cuts != sorted(map(float, cuts))):
            raise ValueError(f"the bins of {name!r} do not fit its states")
        return cls(name, states, cuts)

    @property
    def is_ignored(self) -> bool:
        return self.cuts == []

    @property
    def labels(self) -> NDArray[Any]:
        """The states as an array, of objects unless all are whole numbers."""
        labels = np.array(self.states)
        is_whole = labels.dtype.kind in "biu" and not isinstance(self.states[0], Enum)
        return labels if is_whole else np.array(self.states, object)

    def encode(self, column: NDArray[Any]) -> Int32s:
        """Return each value's state, `MISSING` or `UNKNOWN`."""
        if self.is_ignored:
            return np.zeros(len(column), np.int32)
        if self.cuts is not None and _are_numbers(column):
            # Cuts are training values, so they must round as the column's own did.
            cuts = np.array(self.cuts, np.float32 if column.dtype == np.float32 else np.float64)
            values = _numbers(self.name, column)
            return np.where(np.isnan(values), MISSING, cuts.searchsorted(values)).astype(np.int32)
        distinct, places = _distinct(self.name, column)
        index = {state: k for k, state in enumerate(self.states)}
        codes = np.array(
            [MISSING if is_missing(value) else index.get(value, UNKNOWN) for value in distinct],
            np.int32,
        )
        if others := [distinct[k] for k in np.flatnonzero(codes == UNKNOWN)]:
            codes[codes == UNKNOWN] = (
                self._spelled_otherwise(others)
                if self.cuts is None
                else np.searchsorted(self.cuts, _numbers(self.name, np.fromiter(others, object)))
            )
        return np.asarray(codes[places])

    def encode_later(self, column: NDArray[Any], what: str) -> Int32s:
        """Like `encode`, but refuse a column that is not of this variable."""
        codes = self.encode(column)
        if codes.max(initial=MISSING) < 0 and (codes == UNKNOWN).sum() >= ENOUGH_TO_DOUBT:
            values = column[codes == UNKNOWN].tolist()
            doubt(none_known(f"column {self.name!r} of {what}", values, self.states))
        return codes

    def encode_known(self, column: NDArray[Any], importance: Float64s) -> Int32s:
        codes = self.encode(column)
        if (is_wrong := (codes == UNKNOWN) & (importance > 0)).any():
            row = int(is_wrong.argmax())
            raise ValueError(
                f"row {row}: {column.tolist()[row]!r:.40} is not a state of {self.name!r}, "
                f"which has {self.states!r:.200}"
            )
        return codes.clip(MISSING)

    def _spelled_otherwise(self, values: list[Any]) -> list[int]:
        spellings = list(map(_spellings, values))
        known = [composed(plain(state)) for state in self.states]
        found = match((one for own in spellings for one in own), known)
        return [next((found[one] for one in own if found[one] >= 0), UNKNOWN) for own in spellings]


def _spellings(value: Any) -> list[Any]:
    if _is_interval(value) and isinstance(value.left, numbers.Real):
        # pandas makes the ends floats if the column has a missing value.
        ends = [(float(value.left), float(value.right)), map(_as_state, (value.left, value.right))]
        return [str(value), *(str(type(value)(*own, value.closed)) for own in ends)]
    # A BIF file's states are text, even where the data has booleans.
    return (
        [str(value), int(value)] if isinstance(value, bool | np.bool_) else [composed(plain(value))]
    )


def _is_interval(value: Any) -> bool:
    return type(value).__name__ == "Interval"


def _as_state(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return str(value) if _is_interval(value) else value


def _distinct(name: Any, column: NDArray[Any]) -> tuple[list[Any], Any]:
    """Return a column's distinct values, and each row's place among them."""
    if column.dtype.kind in "biuf":
        distinct, places = np.unique(column, return_inverse=True)
        return distinct.tolist(), places
    refuse_dtype(column.dtype, f"column {name!r}")
    values = column.tolist()
    try:
        index = {value: k for k, value in enumerate(dict.fromkeys(values))}
    except TypeError as error:
        raise TypeError(f"column {name!r} must hold strings or numbers: {error}") from None
    return list(index), np.fromiter(map(index.__getitem__, values), np.int64, len(values))


def _are_numbers(column: NDArray[Any]) -> bool:
    if column.dtype != object:
        return column.dtype.kind in "fiu"
    if len(column) and isinstance(column[0], str):
        return False
    samples = dict(zip(map(type, column), column, strict=True)).values()  # one of each type
    return all(isinstance(value, numbers.Real) or is_missing(value) for value in samples)


def _numbers(name: Any, column: NDArray[Any]) -> Float64s:
    """Return finite numbers, however they are typed, and NaN for what is missing."""
    values = as_readings(column)
    if (is_wrong := np.isinf(values)).any():
        wrong = column.tolist()[is_wrong.argmax()]
        raise ValueError(f"column {name!r} needs finite numbers, not {wrong!r:.40}")
    return values
