"""The first term of the objective, for a model whose weights are free or are log-probabilities."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.distributions import Distributions
from margrave._jit.arrays import Float64s
from margrave.solvers.regularizers import Divergence, Regularizer, SquaredLogs

_ZERO_SHARE = 1e-3  # of its row's mean, for a zero in a user's table: the bound needs c > 0


def regularizer_of(model: Any) -> Regularizer:
    """A model with the setting ``regularizer`` has ``counts``, and ``flatten_tables``."""
    if not hasattr(model.settings, "regularizer"):
        return Regularizer()
    wanted, (rows, counts) = model.settings.regularizer, model.counts
    start = model.counts.ml_weights()
    if not isinstance(wanted, str):
        return Divergence(rows, start, _without_zeros(rows, model.flatten_tables(wanted)))
    if checks.one_of("regularizer", wanted, ("uniform", "ml", "l2")) == "l2":
        return SquaredLogs(rows, start)
    return Divergence(
        rows, start, counts if wanted == "ml" else rows.normalised(np.ones(len(start)))
    )


def _without_zeros(rows: Distributions, counts: Float64s) -> Float64s:
    if not (np.isfinite(counts) & (counts >= 0)).all():
        raise ValueError("the regularizer's tables must be finite and not negative")
    totals = rows.sums(counts)
    means = np.where(totals > 0, totals, 1)[rows.rows] / rows.sizes[rows.rows]
    return np.where(counts > 0, counts, _ZERO_SHARE * means)
