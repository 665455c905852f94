"""Average the iterates lazily, so that a step costs only what it touches."""

import numpy as np

from margrave._core.weights import Vectors, Weights, add_each
from margrave._jit.arrays import Float64s
from margrave._jit.decorators import inline
from margrave._jit.records import Record


class Average(Record):
    """The weighted mean of iterates of the form scale × vector.

    Their sum is ``reach`` times the last vector, less what each update missed by coming late.
    """

    lateness: Weights  # Σ (the reach before an update) × update; empty when averaging is off
    is_on: bool
    reach: float = 0.0  # Σ share × scale
    mass: float = 0.0  # Σ share

    lasting = ("lateness", "reach", "mass")

    @classmethod
    def beside(cls, vector: Weights, is_on: bool) -> "Average":
        return cls(lateness=Weights.zeros(len(vector.values) * is_on, vector.dtype), is_on=is_on)

    def of(self, vector: Weights, scale: float = 1.0, into: Weights | None = None) -> Weights:
        """Return the mean, or the last iterate if there is none."""
        if not (self.is_on and self.mass):
            return vector if scale == 1 else Weights.of(scale * vector.values)
        mean = into or Weights.zeros(len(vector.values), vector.dtype)
        values = np.divide(self.lateness.values, self.reach, out=mean.values)
        np.subtract(vector.values, values, out=values)
        if self.reach != self.mass:
            values *= self.reach / self.mass
        return mean


@inline
def note_update(average: Average, vectors: Vectors, amounts: Float64s, step: float) -> None:
    if average.is_on:
        add_each(vectors, amounts, step * average.reach, average.lateness)


@inline
def note_iterate(average: Average, share: float, scale: float) -> None:
    average.reach += share * scale
    average.mass += share
