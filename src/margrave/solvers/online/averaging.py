"""Average the iterates lazily, so that a step costs only what it touches."""

import numpy as np

from margrave._core.contract import Features, Workspace
from margrave._core.weights import Weights
from margrave._jit import Floats, Record, inline
from margrave.solvers.state import keys


class Average(Record):
    """The weighted mean of iterates of the form scale × vector.

    Their sum is ``scale_sum`` times the last vector, less a correction: each update is in the last
    vector, but not in the iterates before it.
    """

    correction: Weights  # Σ (scale_sum before an update) × update; empty if averaging is off
    is_on: bool
    scale_sum: float = 0.0  # Σ share × scale
    share_sum: float = 0.0  # Σ share

    checkpoint_keys = keys(lateness="correction", reach="scale_sum", mass="share_sum")

    @classmethod
    def beside(cls, vector: Weights, is_on: bool) -> "Average":
        return cls(correction=Weights.zeros(len(vector.values) * is_on, vector.dtype), is_on=is_on)

    def of(self, vector: Weights, scale: float = 1.0, into: Weights | None = None) -> Weights:
        """Return the mean, or the last iterate if there is none."""
        if not (self.is_on and self.share_sum):
            return vector if scale == 1 else Weights.of(scale * vector.values)
        mean = into or Weights.zeros(len(vector.values), vector.dtype)
        values = np.divide(self.correction.values, self.scale_sum, out=mean.values)
        np.subtract(vector.values, values, out=values)
        if self.scale_sum != self.share_sum:
            values *= self.scale_sum / self.share_sum
        return mean


@inline
def note_update(
    average: Average, features: Features, amounts: Floats, step: float, work: Workspace
) -> None:
    """Take the arguments with which `Features.add_gathered` changed the vector."""
    if average.is_on:
        features.add_gathered(amounts, step * average.scale_sum, average.correction, work)


@inline
def note_iterate(average: Average, share: float, scale: float) -> None:
    average.scale_sum += share * scale
    average.share_sum += share
