"""The first term of the objective, for a model whose weights are free or are log-probabilities."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._core import checks
from margrave._core.distributions import Distributions
from margrave._jit.arrays import Float64s
from margrave.solvers.regularizers import Divergence, Regularizer, SquaredLogs

_ZERO_SHARE = 1e-3  # of its row's mean, for a zero in a user's table: the bound needs c > 0


def regularizer_of(model: Any, held_out: NDArray[np.bool_] | None = None) -> Regularizer:
    """A model with the setting ``regularizer`` has ``counts``, and ``flatten_tables``.

    A run that holds examples out must name them, or it would learn them from the counts.
    """
    if not hasattr(model.settings, "regularizer"):
        return Regularizer()
    wanted, rows = model.settings.regularizer, model.counts.rows
    counts = model.counts.values if held_out is None else model.counts.without(held_out)
    start = np.log(rows.normalised(counts))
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
