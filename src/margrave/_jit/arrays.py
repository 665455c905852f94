"""The one-dimensional arrays that kernels work on."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray

Bytes: TypeAlias = NDArray[np.uint8]
Int32s: TypeAlias = NDArray[np.int32]
Int64s: TypeAlias = NDArray[np.int64]
Float32s: TypeAlias = NDArray[np.float32]
Float64s: TypeAlias = NDArray[np.float64]

DTYPES: dict[Any, np.dtype[Any]] = {
    Bytes: np.dtype(np.uint8),
    Int32s: np.dtype(np.int32),
    Int64s: np.dtype(np.int64),
    Float32s: np.dtype(np.float32),
    Float64s: np.dtype(np.float64),
}

# Casts for compiled code. An unsigned index skips the test for negative ones, and only unsigned
# arithmetic may overflow: LLVM assumes that signed arithmetic never does.
signed: Callable[[Any], int] = cast(Any, np.int64)
unsigned: Callable[[Any], int] = cast(Any, np.uint64)

_CACHE_LINE = 64


def aligned_zeros(size: int, dtype: Any) -> NDArray[Any]:
    """Return zeros that begin on a cache line."""
    itemsize = np.dtype(dtype).itemsize
    room = np.zeros(size + _CACHE_LINE // itemsize, dtype)
    skip = -room.ctypes.data % _CACHE_LINE // itemsize
    return room[skip : skip + size]


def offsets(lengths: Sequence[int] | NDArray[np.integer[Any]]) -> Int64s:
    """Return where consecutive runs of these lengths start, and where the last one ends."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])
    return starts


def runs_of(items: Any, starts: Int64s) -> list[Any]:
    """Cut a list or an array into the runs that start there."""
    return [items[first:end] for first, end in itertools.pairwise(starts.tolist())]


def followers(starts: Int64s) -> Int64s:
    """Return the items of these runs that are not their run's first, as are the ends of edges."""
    follows = np.ones(starts[-1] + 1, bool)
    follows[starts] = False
    return np.flatnonzero(follows)
