"""The first term of the objective, for a model whose weights are free or are log-probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.distributions import Distributions
from margrave._jit.arrays import Float64s
from margrave._models.hmm.gaussian.counts import GaussianCounts
from margrave._models.tables import Counts
from margrave._training.gaussian_divergence import GaussianDivergence
from margrave.solvers.regularizers import Divergence, Regularizer, SquaredLogs

_ZERO_SHARE = 1e-3  # of its row's mean, for a zero in a user's table: the bound needs c > 0


def regularizer_of(model: Any) -> Regularizer:
    """A model with the setting ``regularizer`` has ``counts``, and ``flatten_tables``."""
    if not hasattr(model.settings, "regularizer"):
        return Regularizer()
    if isinstance(model.counts, GaussianCounts):
        return GaussianDivergence(model.counts)
    if isinstance(wanted := model.settings.regularizer, str):
        return _of_tables(
            checks.one_of("regularizer", wanted, ("uniform", "ml", "l2")), model.counts
        )
    return _of_tables(_without_zeros(model.counts.rows, model.flatten_tables(wanted)), model.counts)


def _of_tables(wanted: Any, counts: Counts) -> Regularizer:
    def recount(held_out: NDArray[np.bool_]) -> Regularizer:
        return _of_tables(wanted, counts.without(held_out))

    rows, start = counts.rows, counts.ml_weights()
    if not isinstance(wanted, str):
        return Divergence(rows, start, wanted, recount)
    if wanted == "l2":
        return SquaredLogs(rows, start, recount)
    even = rows.normalised(np.ones(len(start)))
    return Divergence(rows, start, counts.values if wanted == "ml" else even, recount)


def _without_zeros(rows: Distributions, counts: Float64s) -> Float64s:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise ValueError("the regularizer's tables must be finite and not negative")
    totals = rows.sums(counts)
    means = np.where(totals > 0, totals, 1)[rows.rows] / rows.sizes[rows.rows]
    return np.where(counts > 0, counts, _ZERO_SHARE * means)
