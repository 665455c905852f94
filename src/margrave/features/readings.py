"""Read a column of measurements, whatever its cells' types."""

import contextlib
import numbers
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from margrave._core.missing import is_missing
from margrave._jit.arrays import Float64s
from margrave.features.rows import LARGEST_VALUE
from margrave.formats.tabular.values import finite_number
from margrave.formats.tokens.measurements import BLANKS
from margrave.formats.tokens.spelled import SpelledNumber

# NumPy converts these rightly, but would also take complex numbers and dates.
_PLAIN = {float, int, bool, type(None), SpelledNumber, np.float64, np.float32, np.int64, np.int32}


def as_readings(cells: Any) -> Float64s:
    """Return floats, with NaN for what is missing, and infinity for what is no number."""
    is_numeric = type(cells) is np.ndarray and cells.dtype.kind in "biuf"
    if is_numeric or _PLAIN.issuperset(map(type, cells)):
        with contextlib.suppress(OverflowError):
            return np.array(cells, np.float64)
    return np.fromiter(map(_reading, cells), np.float64, len(cells))


def checked_readings(cells: Any, place: Callable[[int], str], advice: str = "") -> Float64s:
    """Return `as_readings`, naming by ``place(row)`` any cell that is no usable number."""
    readings = as_readings(cells)
    if (is_wrong := np.abs(readings) > LARGEST_VALUE).any():
        row = int(is_wrong.argmax())
        raise ValueError(
            f"{place(row)} is {cells[row]!r:.40}, but that column holds measurements: numbers "
            f"within ±{LARGEST_VALUE:g}, or NaN or None if missing{advice}"
        )
    return readings


def _reading(cell: Any) -> float:
    if isinstance(cell, str):  # a later file may be too short to show that it holds numbers
        number = np.nan if cell in BLANKS else finite_number(cell)
        return np.inf if number is None else number
    if is_missing(cell):
        return np.nan
    if isinstance(cell, numbers.Real | Decimal | np.bool_) and not isinstance(cell, np.timedelta64):
        with contextlib.suppress(OverflowError):
            return float(cell)
    return np.inf
