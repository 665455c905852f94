"""The weight vector, and the sparse vectors that read and change it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._jit import EMPTY, Floats, Ints, Record, fresh, helper, inline, kernel
from margrave._jit.arrays import Float32s, Float64s, aligned_zeros, unsigned
from margrave._jit.simd import LANES, add_atomically, span


class Weights(Record):
    """A vector stored in one of two precisions, with a spare SIMD vector at its end.

    Arithmetic is float64 either way; float32 storage only halves the memory traffic.
    """

    single: Float32s = EMPTY
    double: Float64s = EMPTY
    is_shared: bool = False  # several threads add to it; only in float64

    @classmethod
    def zeros(cls, size: int, dtype: Any = np.float64) -> "Weights":
        storage = aligned_zeros(size + LANES, dtype)
        return cls(single=storage) if storage.dtype == np.float32 else cls(double=storage)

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
def _dot_each(vectors: Vectors, weights: NDArray[Any], products: Float64s) -> None:
    for row in range(vectors.indptr.size - 1):
        indices, values = vector_at(vectors, row)
        total = 0.0
        for k in range(len(indices)):
            total += values[k] * weights[unsigned(indices[k])]
        products[row] = total


@helper
def dot_each(vectors: Vectors, weights: Weights, products: Float64s) -> None:
    """Multiply each vector with the weights."""
    if len(weights.single):
        _dot_each(vectors, weights.single, products)
    else:
        _dot_each(vectors, weights.double, products)


@inline
def _add_each(vectors: Vectors, amounts: Float64s, step: float, weights: NDArray[Any]) -> None:
    for row in range(vectors.indptr.size - 1):
        amount = step * amounts[row]
        if amount != 0:
            indices, values = vector_at(vectors, row)
            for k in range(len(indices)):
                weights[unsigned(indices[k])] += amount * values[k]


@helper
def add_each(vectors: Vectors, amounts: Float64s, step: float, weights: Weights) -> None:
    """Add ``step`` times its amount of each vector to the weights."""
    if weights.is_shared:
        for row in range(vectors.indptr.size - 1):
            indices, values = vector_at(vectors, row)
            for k in range(len(indices) if amounts[row] != 0 else 0):
                add_atomically(weights.double, indices[k], step * amounts[row] * values[k])
    elif len(weights.single):
        _add_each(vectors, amounts, step, weights.single)
    else:
        _add_each(vectors, amounts, step, weights.double)


@kernel
def dot_all(vectors: Vectors, weights: Weights, products: Float64s) -> None:
    """Call `dot_each` from Python."""
    dot_each(vectors, weights, products)


@kernel
def add_all(vectors: Vectors, amounts: Float64s, weights: Weights) -> None:
    """Call `add_each` from Python."""
    add_each(vectors, amounts, 1.0, weights)
