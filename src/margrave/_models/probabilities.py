"""Probabilities of labels: an output's is proportional to exp(its score / ``temperature_``)."""

from typing import Any

import numpy as np

from margrave._core import checks
from margrave._core.blocks import LABELS
from margrave._core.prediction import Packed
from margrave._core.warnings import warn
from margrave._jit.arrays import Float64s


def checked_temperature(temperature: float | None) -> float:
    """Return what to divide scores by, with a warning if nothing has been fitted."""
    if temperature is not None:
        return checks.positive("temperature_", temperature)
    warn(
        "these probabilities are not calibrated: the model was trained by margin, and has no "
        "temperature yet. Fit it with auto_calibrate=True, or call calibrate"
    )
    return 1.0


def label_probabilities(model: Any, packed: Packed) -> Float64s:
    """Return variables × labels."""
    temperature = checked_temperature(model.temperature_)
    found = model.predictor.marginals(packed, model.weights, [LABELS], temperature, model.n_jobs)
    check_possible(found.log_sums)
    return np.asarray(found.blocks[LABELS].clip(0, 1))


def check_possible(log_sums: Float64s, first: int = 0) -> None:
    if np.isneginf(log_sums).any():
        raise ValueError(f"example {first + log_sums.argmin()}: no output can meet the rules")
