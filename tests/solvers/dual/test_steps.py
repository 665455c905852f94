"""Over-relaxation, against the dual value computed afresh."""

import numpy as np
import pytest

from margrave._jit.arrays import Float64s
from margrave._jit.compiler import compile_override
from margrave.solvers.dual.steps import overshoot


def call(d: Float64s, o: Float64s, v: Float64s, gain: float, C: float, squared: bool) -> float:
    return overshoot(d, o, v, gain, C, squared, 1.8)


@pytest.mark.parametrize("squared", [False, True])
def test_it_stays_feasible_keeps_a_gain_and_reports_its_loss(squared):
    rng, (compiled, _), n_moved = np.random.default_rng(0), compile_override(call), 0
    for _ in range(300):
        vectors, losses = rng.normal(size=(4, 3)), rng.uniform(0, 4, 4)
        opening, duals = rng.dirichlet(np.ones(5), 2)[:, :4] * 2

        def value(own, vectors=vectors, losses=losses):
            return own @ losses - np.sum((own @ vectors) ** 2) / 2 - squared * own.sum() ** 2 / 8

        if (gain := value(duals) - value(opening)) > 0:
            change = compiled(
                duals, opening, losses - vectors @ (duals @ vectors), gain, 2, squared
            )
            assert value(duals) - value(opening) == pytest.approx(gain + change)
            assert gain + change > 0 <= duals.min()
            assert squared or duals.sum() <= 2 + 1e-12
            n_moved += change != 0
    assert n_moved > 50
