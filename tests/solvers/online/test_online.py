"""The solvers that CRFsuite also has; tests/compat compares their steps with its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import margrave as mg
from margrave.solvers import AROW, L2SGD, LBFGS, PassiveAggressive

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=(40, 8))
X = np.eye(3, 6)[Y] + RNG.normal(size=(40, 8, 6))


def test_l2sgd_minimises_the_objective_of_lbfgs():
    importance = np.arange(len(X)) % 3
    exact, found = (
        mg.SequenceTagger(solver=solver, C=0.5, tol=1e-9, max_iter=300)
        for solver in (LBFGS(l2=3), L2SGD(l2=3, period=300))
    )
    optimum = exact.fit(X, Y, sample_weight=importance).objective_
    assert optimum < found.fit(X, Y, sample_weight=importance).objective_ < 1.001 * optimum
    assert found.temperature_ == 1


@pytest.mark.parametrize("solver", [PassiveAggressive(), AROW(), L2SGD(l2=0)], ids=repr)
def test_a_stream_goes_on_as_further_passes_would(solver):
    whole = mg.SequenceTagger(solver=solver, max_iter=3).fit(X[:1], Y[:1])
    stream = mg.SequenceTagger(solver=solver)
    for _ in range(3):
        stream.partial_fit(X[:1], Y[:1])
    assert_allclose(stream.coef_, whole.coef_)
