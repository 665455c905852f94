"""The weight vector, and the sparse vectors that read and change it."""

import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._jit import EMPTY, Floats, Ints, Record, fresh, helper, inline, kernel
from margrave._jit.arrays import Float32s, Float64s, aligned_zeros, unsigned
from margrave._jit.simd import LANES, span

Storage = tuple[Float32s, Float64s]


class Weights(Record):
    """A vector stored in one of two precisions, with a spare SIMD vector at its end.

    Float32 halves the traffic to memory, and may carry the sums that give scores too.
    """

    single: Float32s = EMPTY
    double: Float64s = EMPTY
    is_shared: bool = False  # several threads take turns to add to it
    is_precise: bool = False  # its sums must be float64, as for a certificate
    takes_spills: bool = False  # its owner calls `Features.mop_up` after adding to it

    @classmethod
    def zeros(cls, size: int, dtype: Any = np.float64) -> "Weights":
        storage = aligned_zeros(size + LANES, dtype)
        return cls(single=storage) if storage.dtype == np.float32 else cls(double=storage)

    @classmethod
    def for_one_sum(cls, size: int) -> "Weights":
        """Return float64 zeros on small pages. A virtual machine can be slow to find huge ones."""
        pages = mmap.mmap(-1, 8 * (size + LANES), access=mmap.ACCESS_COPY)
        return cls(double=np.frombuffer(pages, np.float64))

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Weights":
        """Copy an array."""
        weights = cls.zeros(len(values), values.dtype)
        weights.values[:] = values
        return weights

    @property
    def values(self) -> NDArray[Any]:
        return (self.single if len(self.single) else self.double)[:-LANES]

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    def astype(self, dtype: Any) -> "Weights":
        return self if dtype == self.dtype else Weights.of(self.values.astype(dtype))

    def squared_norm(self) -> float:
        return float(np.einsum("i,i", self.values, self.values, dtype=np.float64))


class Vectors(Record):
    """The feature vectors of some parts, as compressed sparse rows over the weights."""

    indptr: Ints = fresh(Ints)
    indices: Ints = fresh(Ints)
    values: Floats = fresh(Floats)


@inline
def vector_at(vectors: Vectors, row: int) -> tuple[Any, Any]:
    """Return the indices and values of one row."""
    first = vectors.indptr.data[row]
    count = vectors.indptr.data[row + 1] - first
    return span(vectors.indices.data, first, count), span(vectors.values.data, first, count)


@inline
def storage_of(weights: Weights) -> Storage:
    """Read a vector's fields once, before a loop that calls `weight_at` or `add_at`."""
    return weights.single, weights.double


@inline
def weight_at(storage: Storage, at: int) -> Any:
    single, double = storage
    return np.float64(single[unsigned(at)]) if len(single) else double[unsigned(at)]


@inline
def add_at(storage: Storage, at: int, amount: float) -> None:
    single, double = storage
    if len(single):
        single[unsigned(at)] += amount
    else:
        double[unsigned(at)] += amount


@helper
def dot_each(vectors: Vectors, weights: Weights, products: Float64s) -> None:
    """Multiply each vector with the weights."""
    storage = storage_of(weights)
    for row in range(vectors.indptr.size - 1):
        indices, values = vector_at(vectors, row)
        total = 0.0
        for k in range(len(indices)):
            total += values[k] * weight_at(storage, indices[k])
        products[row] = total


@helper
def add_each(vectors: Vectors, amounts: Float64s, step: float, weights: Weights) -> None:
    """Add ``step`` times its amount of each vector to the weights."""
    storage = storage_of(weights)
    for row in range(vectors.indptr.size - 1):
        (indices, values), amount = vector_at(vectors, row), step * amounts[row]
        for k in range(len(indices) if amount != 0 else 0):
            add_at(storage, indices[k], amount * values[k])


@kernel
def dot_all(vectors: Vectors, weights: Weights, products: Float64s) -> None:
    """Call `dot_each` from Python."""
    dot_each(vectors, weights, products)


@kernel
def add_all(vectors: Vectors, amounts: Float64s, weights: Weights) -> None:
    """Call `add_each` from Python."""
    add_each(vectors, amounts, 1.0, weights)
