"""What labelled sequences say of a Gaussian HMM's weights."""

from typing import Any, NamedTuple, Self

import numpy as np

from margrave._jit.arrays import Float64s
from margrave._models.hmm.gaussian.axes import Axes
from margrave._models.tables import Counts


class GaussianCounts(NamedTuple):
    chain: Counts  # of the start and the transitions
    axes: Axes
    # Each is states × axes:
    uses: Float64s  # with the smoothing; only during a fit
    means: Float64s
    variances: Float64s
    recount: Any = None  # only during a fit: from a mask of examples to the counts without them

    @classmethod
    def standard(cls, chain: Counts, axes: Axes) -> Self:
        """Return those of the data that the axes came from, but for their number."""
        ones = np.ones(axes.log_widths.shape)
        return cls(chain, axes, ones, 0 * ones, ones)

    def ml_weights(self) -> Float64s:
        return np.append(self.axes.weights(self.means, self.variances), self.chain.ml_weights())

    def totals(self) -> Float64s:
        """Return the sums of 1, z and −½z² on each axis, in the order of the weights."""
        each = np.ones_like(self.means), self.means, -(self.means**2 + self.variances) / 2
        return np.asarray(np.stack(each, -1) * self.uses[..., None]).ravel()
