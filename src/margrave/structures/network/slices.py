"""Join rows to a network's weights: only the cells that a row's observed values leave are read."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core.contract import Features, Loss, Workspace
from margrave._core.prediction import SHARED
from margrave._core.weights import Vectors, Weights
from margrave._jit import Ints, compiled, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave.structures.network.dag import Dag
from margrave.structures.network.elimination import Network, score_labels
from margrave.structures.network.plan import OBSERVED, EliminationPlan, TableLimit


class Slices(Features):
    """A part is one weight, which is float64, or none."""

    network: Network
    n_variables: int
    corners: Int64s  # for each row and table, the first cell of its slice; -1 leaves the table out

    @classmethod
    def of(cls, dag: Dag, codes: NDArray[Any], roles: NDArray[np.uint8], limit: TableLimit) -> Self:
        """A table is left out of a row in which one of its observed variables has the code -1."""
        return cls(
            n_weights=int(dag.starts[-1]),
            largest_value=1.0,
            network=Network.of(dag, roles, limit),
            n_variables=len(dag.sizes),
            corners=dag.cells(np.where(roles == OBSERVED, codes, 0)).ravel(),
        )

    def label_scores(self, weights: Weights, n_labels: int, n_jobs: int) -> Float64s:
        """Return rows × labels of the one target: log-probabilities, up to a constant a row."""
        scores = np.empty((len(self.network.patterns), n_labels))

        def fill(first: int, last: int, work: Workspace) -> None:
            score_labels(self, self.network, weights, first, last, work, scores.ravel())

        SHARED.share(fill, len(scores), n_jobs)
        return scores

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        plan = self.network.plans[self.network.patterns[example]]
        scores = resize(work.scores, len(plan.owners))
        for part in range(len(plan.owners)):
            weight = _weight_of(self, plan, example, part)
            scores[part] = weights.double[weight] if weight >= 0 else 0.0

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        plan = self.network.plans[self.network.patterns[example]]
        indptr = resize(vectors.indptr, parts.size + 1)
        indices, values = resize(vectors.indices, parts.size), resize(vectors.values, parts.size)
        indptr[0] = size = 0
        for k in range(parts.size):
            indices[size], values[size] = _weight_of(self, plan, example, parts.data[k]), 1.0
            size += indices[size] >= 0
            indptr[k + 1] = size
        vectors.indices.size = vectors.values.size = size


@inline
def _weight_of(slices: Slices, plan: EliminationPlan, example: int, part: int) -> int:
    owner = plan.owners[part]
    corner = slices.corners[example * slices.n_variables + owner] if owner >= 0 else -1
    return corner + plan.shifts[part] if corner >= 0 else -1


class ScaledLoss(Loss):
    """Another loss, times a factor for each example."""

    loss: Loss
    scales: Float64s

    @compiled
    def price(self, example: int, work: Workspace) -> None:
        self.loss.price(example, work)
        for part in range(work.costs.size):
            work.costs.data[part] *= self.scales[example]
