"""Features of which only some weights may be learned; the others stay 0."""

import numpy as np

from margrave._core.contract import Features, Workspace
from margrave._core.weights import Vectors, Weights
from margrave._jit.arrays import Bytes, Int64s, unsigned
from margrave._jit.buffers import Ints
from margrave._jit.decorators import compiled


class RestrictedFeatures(Features):
    """Scores are the inner features' own, since no update ever reaches a weight that is shut."""

    inner: Features
    is_free: Bytes  # for each weight

    @classmethod
    def of(cls, inner: Features, is_free: Bytes) -> "RestrictedFeatures":
        if is_free.shape != (inner.n_weights,):
            raise ValueError(f"{is_free.shape} flags do not fit {inner.n_weights} weights")
        size, largest = inner.n_weights, inner.largest_value
        return cls(n_weights=size, largest_value=largest, inner=inner, is_free=is_free)

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        self.inner.score(example, weights, work)

    @compiled
    def prefetch(self, example: int) -> None:
        self.inner.prefetch(example)

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        self.inner.expand(example, parts, vectors)
        indptr, indices, values = vectors.indptr.data, vectors.indices.data, vectors.values.data
        is_free, size, first = self.is_free, 0, 0
        for row in range(1, vectors.indptr.size):
            for k in range(first, indptr[row]):  # copies every entry, to avoid a branch
                index = indices[unsigned(size)] = indices[unsigned(k)]
                values[unsigned(size)] = values[unsigned(k)]
                size += is_free[unsigned(index)] != 0
            first, indptr[row] = indptr[row], size
        vectors.indices.size = vectors.values.size = size

    def support(self) -> tuple[Int64s, Features]:
        return np.flatnonzero(self.is_free), self.inner
