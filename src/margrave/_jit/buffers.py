"""Arrays that compiled code can grow."""

from typing import Any

from margrave._jit.arrays import Bytes, Float32s, Float64s, Int32s, Int64s, aligned_zeros
from margrave._jit.decorators import helper, inline, intrinsic
from margrave._jit.records import EMPTY, Record, fresh
from margrave._jit.simd import LANES


class Buffer(Record):
    """An array ``data``, of which the first ``size`` items are in use."""

    size: int = 0

    def grow(self, size: int) -> None:
        """Move to a larger array, zero past the old one. Views of the old one become invalid."""
        old = vars(self)["data"]
        # The eighth spares a large buffer from doubling for the next, slightly longer example.
        new = aligned_zeros(max(size + size // 8 + LANES, 2 * len(old), 256), old.dtype)
        new[: len(old)] = old
        setattr(self, "data", new)  # noqa: B010 (each subclass declares its own type)

    def fill(self, values: Any) -> None:
        """Replace the content, from Python."""
        self.size = 0
        self.extend(values)

    def extend(self, values: Any) -> None:
        """Add to the content, from Python."""
        at = self.size
        if at + len(values) + LANES > len(vars(self)["data"]):
            self.grow(at + len(values))
        self.size += len(values)
        self.used()[at:] = values

    def used(self) -> Any:
        """Return a view of the content, from Python."""
        return vars(self)["data"][: self.size]


class Floats(Buffer):
    data: Float64s = EMPTY


class Singles(Buffer):
    data: Float32s = EMPTY


class Ints(Buffer):
    data: Int64s = EMPTY


class Ids(Buffer):
    data: Int32s = EMPTY


class Text(Buffer):
    data: Bytes = EMPTY


@intrinsic  # because a helper may not return an array that it was not given
def resize(buffer: Any, size: int) -> Any:
    """Set a buffer's size and return its array, which has a spare vector past that size."""


@inline
def append(buffer: Any, value: float) -> None:
    size = buffer.size
    resize(buffer, size + 1)[size] = value


class Parts(Record):
    """Amounts of parts: an output, or the difference of two. A part may be listed twice."""

    ids: Ints = fresh(Ints)
    amounts: Floats = fresh(Floats)


@inline
def resize_parts(parts: Parts, size: int) -> tuple[Int64s, Float64s]:
    return resize(parts.ids, size), resize(parts.amounts, size)


@helper
def copy_parts(source: Parts, first: int, count: int, target: Parts, at: int) -> None:
    """Write some of the source's parts at a place in the target, which then ends with them."""
    ids, amounts = resize_parts(target, at + count)
    for k in range(count):
        ids[at + k], amounts[at + k] = source.ids.data[first + k], source.amounts.data[first + k]
