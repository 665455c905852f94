"""Train a model of probability tables: by counting, or for a large margin."""

from typing import Any

from margrave._core import checks
from margrave._core.weights import Weights
from margrave._models.base import Data
from margrave._training.fit import fit
from margrave._training.options import Options


def fit_tables(model: Any, data: Data, options: Options) -> None:
    """Take a model that has ``count``, which sets its ``counts``."""
    if options.client is not None:
        raise ValueError(f"{model.kind} cannot train on a cluster")
    solver = model.settings.solver
    is_able = getattr(solver, "takes_regularizer", False)
    if is_able or checks.one_of("solver", solver, ("rsd", "ml")) != "ml":
        fit(model, data, options)
    else:
        model.count(data)
        model.finish(Weights.of(model.counts.ml_weights()))
