"""What HMMs and networks share in turning a column's values into discrete states."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._jit.arrays import Int64s
from margrave.features.text.composition import composed

MOST_LEVELS = 20  # more distinct whole numbers than this may be measurements


def quantile_ends(masses: NDArray[Any], n_bins: int) -> Int64s:
    """Cut sorted levels with these weights into bins; return each one's last, but for the last bin.

    Each level has a bin of its own if there are enough of those.
    """
    if len(masses) <= n_bins:
        return np.arange(len(masses) - 1)
    reached = masses.cumsum()
    wanted = np.arange(1, n_bins) / n_bins * (reached[-1] - min(masses.min(), 1))
    return np.unique(reached.searchsorted(wanted, "right").clip(max=len(masses) - 2))


def refuse_dtype(dtype: Any, what: str) -> None:
    if (kind := getattr(dtype, "kind", "O")) == "c":
        raise ValueError(f"Complex data not supported: give the parts of {what} as real numbers")
    if kind in "mM":
        raise TypeError(f"{what} holds {dtype}: give times as numbers, or as categories")


def one_form(values: Iterable[Any]) -> list[Any]:
    """Of distinct values, drop text that is also there with its accents composed."""
    distinct = dict.fromkeys(values)
    return [x for x in distinct if composed(x) == x or composed(x) not in distinct]
