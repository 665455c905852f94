"""Scratch memory that belongs to one module, and of which each workspace has its own.

A module declares ``_scratch = scratch_for(__name__, Kind)``, and its compiled code then calls
``_scratch(work)``. The record is made on first use, and lasts as long as the workspace.
"""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from margrave._jit import EMPTY, Floats, Ints, Record, fresh, inline
from margrave._jit.arrays import Int64s
from margrave._jit.records import Downcast

Kind = TypeVar("Kind", bound=Record)

_KINDS: dict[int, type[Record]] = {}


class Scratch(Record):
    """For an owner that cuts all its arrays from two buffers."""

    floats: Floats = fresh(Floats)
    ints: Ints = fresh(Ints)


class Scratches(Record):
    """One workspace's records, each under its owner's key."""

    keys: Int64s = EMPTY
    records: tuple[Record, ...] = ()

    def add(self, key: int) -> Record:
        self.keys, self.records = np.append(self.keys, key), (*self.records, _KINDS[key]())
        return self.records[-1]


def scratch_for(owner: str, kind: type[Kind]) -> Callable[[Any], Kind]:
    """Return the compiled function that finds a module's record of this kind in a workspace."""
    key = zlib.crc32(f"{owner}:{kind.__name__}".encode())  # cached kernels hold it, so not `hash`
    _KINDS[key], as_kind = kind, cast(Any, Downcast(kind))

    @inline
    def find(work: Any) -> Any:
        return as_kind(_find(work.scratches, key))

    return find


@inline
def _find(scratches: Scratches, key: int) -> Record:
    for k in range(len(scratches.keys)):
        if scratches.keys[k] == key:
            return scratches.records[k]
    return scratches.add(key)


@inline
def copy(source: NDArray[Any], target: NDArray[Any], size: int) -> None:
    for k in range(size):
        target[k] = source[k]
