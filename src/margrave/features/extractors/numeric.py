"""Measurements, with their squares and their neighbours'."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from margrave._core import checks
from margrave._core.public import public
from margrave._core.sparse import is_sparse
from margrave._jit.arrays import Float64s
from margrave.features.encoder import Batch
from margrave.features.extractors.base import Column, Extractor, Input, checked_column
from margrave.features.extractors.fixed import FixedEncoder
from margrave.features.extractors.windows import windowed
from margrave.features.mixed import columns_of_numbers
from margrave.features.readings import checked_readings
from margrave.features.rows import DenseRows

_WIDEST = 100
_FARTHEST = 10  # standard deviations; a square of more would drown all else
_SQUARED_NORM = 10  # the most that a token's numbers come to, as in the scaling of a matrix


@public("margrave.features")
@dataclass(frozen=True)
class Numeric(Extractor):
    """Standardised numbers: the columns of arrays or data frames, or those beside text.

    A missing number counts as its column's mean, and one beyond ten standard deviations as ten.

    Parameters
    ----------
    columns : list of int or str, optional
        By default, every column that holds numbers. Tokens that are dicts need their keys.
    squares : bool, default=False
        Add each number's square, with which a label can lie between others.
    window : int, default=0
        Add the same for so many tokens on each side.

    Examples
    --------
    >>> features = Numeric(squares=True, window=2)
    """

    columns: Sequence[Column] | None = None
    squares: bool = False
    window: int = 0

    def __post_init__(self) -> None:
        checks.flag("squares", self.squares)
        checks.integer("window", self.window, 0, _WIDEST)
        if self.columns is not None:
            given = [self.columns] if isinstance(self.columns, str | int) else self.columns
            object.__setattr__(self, "columns", tuple(map(checked_column, given)))

    def _encoder(self, given: Input) -> "NumericEncoder":
        columns = list(map(given.place_of, self.columns or _numbers_in(given)))
        if not columns:
            raise ValueError(f"Numeric finds no column of numbers in {given.first_token!r:.60}")
        readings = _read(given.batch, columns)
        counts = np.maximum((~np.isnan(readings)).sum(axis=0), 1)
        means = np.nansum(readings, axis=0) / counts
        spreads = np.sqrt(np.nansum((readings - means) ** 2, axis=0) / counts)
        spreads[spreads <= 1e-13 * np.abs(means)] = np.inf  # a constant, but for rounding
        names = [
            k if isinstance(k, str) else given.names[k] if given.names else f"x{k}" for k in columns
        ]
        return NumericEncoder(
            columns, list(map(str, names)), means, 1 / spreads, self.squares, self.window
        )


def _numbers_in(given: Input) -> list[int]:
    if (token := given.first_token) is None:
        return list(range(next(s.shape[1] for s in given.batch.sequences if type(s) is not list)))
    if isinstance(token, str | Mapping):
        return []
    return [k for k, _ in columns_of_numbers(given.batch, _cells(token))] if np.ndim(token) else [0]


def _cells(token: Any) -> Any:
    return token if isinstance(token, tuple | list | np.ndarray | Mapping) else (token,)


def _read(batch: Batch, columns: list[Any]) -> Float64s:
    """Return tokens × columns, with NaN for what is missing."""
    given = [s.toarray() if is_sparse(s) else s for s in batch.sequences]
    filled = [s for s in given if len(s)]
    are_arrays = {np.ndarray} == set(map(type, filled)) and len({s.shape[1] for s in filled}) == 1
    tokens: Any = (
        np.concatenate(filled) if are_arrays else list(map(_cells, itertools.chain(*filled)))
    )

    def read(k: Any) -> Float64s:
        try:
            cells = tokens[:, k] if are_arrays else [_cell(token, k) for token in tokens]
        except (IndexError, TypeError):
            raise ValueError(f"some tokens have no column {k!r}, which Numeric reads") from None
        return checked_readings(cells, lambda row: f"{batch.place_of_row(row)}, column {k!r}")

    return np.column_stack(list(map(read, columns)))


def _cell(token: Any, column: Any) -> Any:
    return token.get(column) if isinstance(token, Mapping) else token[column]


class NumericEncoder(FixedEncoder):
    kind = "numeric"
    takes_matrices = True

    def __init__(
        self,
        columns: list[Column],
        column_names: list[str],
        means: Float64s,
        factors: Float64s,
        squares: bool,
        window: int,
    ) -> None:
        self.columns, self.column_names = columns, column_names
        self.means, self.factors, self.squares, self.window = means, factors, squares, window
        own = column_names + [f"{name}²" for name in column_names] * squares
        self.shifts = range(-window, window + 1)
        self.titles = [f"{name}[{shift}]" for shift in self.shifts for name in own]

    def rows(self, batch: Batch) -> DenseRows:
        with np.errstate(over="ignore"):
            scores = np.nan_to_num((_read(batch, self.columns) - self.means) * self.factors)
        scores = scores.clip(-_FARTHEST, _FARTHEST)
        if self.squares:
            scores = np.hstack([scores, scores**2 / np.sqrt(3)])  # a mean square of 1, if normal
        scores *= min(1, np.sqrt(_SQUARED_NORM / len(self.titles)))
        widths = dict.fromkeys(self.shifts, int(scores.shape[1]))
        return windowed(scores.astype(np.float32), np.arange(len(scores)), batch.starts, widths)

    def state(self) -> dict[str, Any]:
        names = "columns", "column_names", "means", "factors", "squares", "window"
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        columns, names = list(map(checked_column, state["columns"])), list(state["column_names"])
        means, factors = state["means"], state["factors"]
        is_sound = means.shape == factors.shape == (len(names),) == (len(columns),)
        if not (is_sound and columns and np.isfinite([means, factors]).all()):
            raise ValueError("its means do not fit its columns")
        window = checks.integer("its window", state["window"], 0, _WIDEST)
        return cls(columns, names, means, factors, bool(state["squares"]), window)
